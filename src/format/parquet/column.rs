//! A table column in a Parquet file, and the conversion of its values.

use arrow::array::ArrayRef;
use arrow::compute::CastOptions;
use arrow::datatypes::FieldRef;
use datafusion::common::nested_struct::cast_column;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

use super::calendar_rebase::CalendarRebaser;
use crate::format::convert::convert_exactly;

/// A table column that is present in a file.
#[derive(Clone, Debug)]
pub struct FileColumn {
    /// Index among the file's top-level fields.
    pub root_index: usize,
    /// Index of the column chunk. `None` for a nested column.
    pub leaf_index: Option<usize>,
    pub field: FieldRef,
    pub table_field: FieldRef,
    pub rebaser: CalendarRebaser,
    /// Whether a value that the table's type cannot represent is an error. If false, DataFusion's
    /// cast rounds it.
    pub is_exact: bool,
    pub has_int96: bool,
}

impl FileColumn {
    /// Converts `array` from the file's type to the table's type.
    pub fn convert_to_table_type(&self, array: ArrayRef) -> Result<ArrayRef> {
        let target_type = self.table_field.data_type();
        let convert = || {
            let array = self.rebaser.rebase(array)?;
            if self.is_exact {
                return convert_exactly(&array, &self.table_field);
            }
            if array.data_type() == target_type {
                return Ok(array);
            }
            let strict_options = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            cast_column(&array, target_type, &strict_options)
        };
        convert().map_err(|error| error.context(format!("column {}", self.table_field.name())))
    }

    /// Returns the error for an INT96 value that is not a whole number of microseconds.
    pub fn nanosecond_precision_error(&self) -> DataFusionError {
        exec_datafusion_err!(
            "column {} has a timestamp with nanoseconds, and TIMESTAMP holds microseconds. \
             Query the file by its path to read them",
            self.table_field.name()
        )
    }
}
