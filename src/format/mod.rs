//! File formats: one file to and from record batches.
//!
//! A format is a directory that implements [`traits::FileFormat`], [`FileReader`] and [`FileWriter`], plus
//! one line in `spec`. It may also implement [`FileStatistics`] and [`ZoneMaps`], which the planner
//! and the [`Pruner`] consume. Calls are dispatched per file or per window, never per row.

mod byte_source;
mod calendar;
mod claims;
pub mod convert;
pub mod csv;
mod input;
pub mod json;
pub mod orc;
pub mod parquet;
mod pruning;
mod range;
mod spec;
mod statistics;
pub mod text;
mod traits;
pub mod values;
pub mod version;

pub use claims::RowGroupClaims;
pub use input::{InputFile, ReadRequest, is_engine_file_name};
pub use pruning::{
    Pruner, PruningMetrics, PruningPredicates, has_unprunable_cast, is_unsafe_to_unwrap,
};
pub use range::FractionalRange;
pub use spec::FileFormatSpec;
pub use statistics::{FileStatistics, ZoneMaps, contains_floats};
pub use traits::{FileReader, FileSchema, FileWriter, SortColumn};
