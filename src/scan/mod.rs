//! File scans. [`TableScanExec`] reads both catalog tables and DataFusion's Parquet listing
//! tables.
//!
//! | Phase | Modules |
//! | --- | --- |
//! | Before planning | `table`, `prepare`, `statistics` |
//! | Planning | `exec`, `config`, `pushdown`, `splits`, `task_splits`, `output_statistics`, `sample`, `explain`, `remote` |
//! | Execution | `state`, `stream`, `work_stealing`, `file`, `window`, `output`, `metrics` |
//! | Row filtering | `predicate`, `row_filter` |
//! | Layout validation | `validation` |

mod config;
mod exec;
mod explain;
mod file;
mod metrics;
mod output;
mod output_statistics;
mod predicate;
mod prepare;
mod pushdown;
mod remote;
mod row_filter;
mod sample;
mod splits;
mod state;
mod statistics;
mod stream;
mod table;
#[cfg(feature = "distributed")]
mod task_splits;
#[cfg(test)]
mod tests;
mod validation;
mod window;
mod work_stealing;

pub(crate) use config::ScanConfig;
pub use exec::TableScanExec;
pub use file::format_file_path;
pub use pushdown::is_dynamic;
pub use remote::PinRemoteFiles;
#[cfg(feature = "distributed")]
pub(crate) use splits::FileSplit;
pub(crate) use statistics::TableStatistics;
pub use table::{
    BucketPartitioning, DataFile, Layout, SnapshotVersion, StorageDescriptor, TableFiles,
};
pub use validation::cache::{ValidationCache, ValidationRecord, ValidationStatus, ValidationStore};
pub use validation::files::{ValidationMode, validate_files};

#[cfg(feature = "distributed")]
pub use validation::violation::find_violating_file;
