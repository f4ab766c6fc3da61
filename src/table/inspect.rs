//! Reports on a table's files, for `CHECK TABLE` and `DESCRIBE FORMATTED`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array, UInt64Array};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::{SessionState, TaskContext};
use itertools::Itertools;

use super::definition::partition::PartitionSpec;
use super::layout::find_file_name_error;
use crate::scan::{TableFiles, ValidationMode, ValidationStatus, format_file_path, validate_files};

/// The statements that report on a table.
#[async_trait]
pub trait TableInspector {
    fn get_location(&self) -> String;

    /// Returns the names of the partitions that match `partition`.
    async fn list_partitions(
        &self,
        state: &SessionState,
        partition: &PartitionSpec,
    ) -> Result<Vec<String>>;

    /// Applies [`check_files`] to all files.
    async fn check_files(&self, state: &SessionState) -> Result<RecordBatch>;

    /// Applies [`summarize_files`] to all files.
    async fn summarize_files(&self, state: &SessionState) -> Result<Vec<(&'static str, String)>>;
}

/// Validates the keys of every file, ignoring cached results, and returns one row per file.
pub async fn check_files(
    table_files: &TableFiles,
    repair_hint: &str,
    context: Arc<TaskContext>,
) -> Result<RecordBatch> {
    let reports = validate_files(table_files, context, ValidationMode::ForceFull).await;
    let file_statuses = table_files
        .files
        .iter()
        .zip(&reports)
        .map(|(file, report)| {
            let validation = match report {
                Ok(report) => report.result,
                Err(error) => return ("unreadable", Some(error.strip_backtrace())),
            };
            let (status, reason) = if let Some(reason) = find_file_name_error(table_files, file) {
                ("misnamed", format!("it {reason}"))
            } else if let (ValidationStatus::InvalidAtRow(row), Ok(layout)) =
                (validation.bucket, &table_files.layout)
            {
                let bucketing = &layout.bucketing;
                (
                    "misplaced",
                    format!("row {row} belongs in another of {bucketing}"),
                )
            } else if let ValidationStatus::InvalidAtRow(row) = validation.order {
                ("unsorted", format!("row {row} is out of order"))
            } else {
                return ("ok", None);
            };
            (status, Some(format!("{reason}. {repair_hint}")))
        });
    let (statuses, details): (Vec<_>, Vec<_>) = file_statuses.unzip();
    let files = table_files.files.iter().map(format_file_path);
    let bucket_numbers = table_files.files.iter().map(|file| file.bucket);
    let row_counts = reports
        .iter()
        .map(|report| Some(report.as_ref().ok()?.row_count));
    let columns: [(_, ArrayRef); _] = [
        ("file", Arc::new(StringArray::from_iter_values(files))),
        ("bucket", Arc::new(UInt32Array::from_iter(bucket_numbers))),
        ("rows", Arc::new(UInt64Array::from_iter(row_counts))),
        ("status", Arc::new(StringArray::from(statuses))),
        ("detail", Arc::new(StringArray::from(details))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Returns the file statistics and layout, as label-value pairs.
pub fn summarize_files(table_files: &TableFiles) -> Vec<(&'static str, String)> {
    let total_bytes: u64 = table_files.files.iter().map(|file| file.meta.size).sum();
    let layout = match &table_files.layout {
        Ok(layout) => layout.bucketing.to_string(),
        Err(reason) => reason.clone(),
    };
    let mut order = table_files.order.iter().map(|key| {
        let direction = if key.options.descending {
            "DESC"
        } else {
            "ASC"
        };
        format!(
            "{} {direction}",
            table_files.schema.field(key.column).name()
        )
    });
    vec![
        ("Files", table_files.files.len().to_string()),
        ("Bytes", total_bytes.to_string()),
        ("Layout", layout),
        ("Files Sorted By", order.join(", ")),
    ]
}
