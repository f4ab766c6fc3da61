//! The error for a file that violates the ORC specification.

use datafusion::common::{DataFusionError, exec_datafusion_err};

#[cold]
pub fn corrupt_file_error(reason: &str) -> DataFusionError {
    exec_datafusion_err!("the ORC file is corrupt: {reason}")
}
