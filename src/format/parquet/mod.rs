//! Parquet.
//!
//! The `parquet` crate reads footers and pages. `ChunkDecoder` decodes flat columns with common
//! encodings, so that dictionary-encoded columns stay encoded and skipped pages are not
//! decompressed. `ArrowFallbackDecoder` reads all other columns with the crate's Arrow reader.

mod arrow_fallback;
mod calendar_rebase;
mod chunk;
mod chunk_reader;
mod column;
mod dialect;
mod dictionary;
mod file;
mod footer;
mod format;
mod plain;
mod prune;
mod reader;
mod rle;
mod snappy;
mod statistics;
mod writer;
mod zone_maps;

pub use dialect::ParquetDialect;
pub use footer::Footer;
pub use format::ParquetFormat;

use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion::common::{DataFusionError, Result};
use parquet::errors::ParquetError;

fn corrupt_file_error(reason: &str) -> DataFusionError {
    ParquetError::General(format!("the file is corrupt: {reason}")).into()
}

/// Runs `call` and converts a panic to an error. The `parquet` crate panics on some corrupt files.
fn catch_decoder_panic<T, E: Into<DataFusionError>>(
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(corrupt_file_error("the Parquet decoder panicked")),
    }
}
