//! Validates file layouts in a dedicated read, separate from a query's scan.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use futures::{StreamExt, stream};

use super::cache::{ValidationResult, ValidationStatus};
use super::fingerprint::LayoutFingerprint;
use super::validator::LayoutValidator;
use crate::common::tasks::flatten_join_result;
use crate::format::{FractionalRange, ReadRequest};
use crate::scan::file::DataFileReader;
use crate::scan::table::{DataFile, TableFiles};
use crate::scan::window::Window;

/// With a wrong hash function, bucket count or column, a row lands in the expected bucket with a
/// probability of at most 1/2, so a small sample detects the mismatch.
const SAMPLE_ROW_COUNT: usize = 1024;

const WINDOW_ROW_COUNT: usize = 8192;

/// How much of a file to validate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationMode {
    /// A sample of consecutive rows, unless any result is cached.
    Sample,
    /// Every row, unless a conclusive result is cached.
    Full,
    /// Every row, ignoring cached results.
    ForceFull,
}

/// The outcome of validating one file.
#[derive(Clone, Copy, Debug)]
pub struct FileReport {
    /// The number of rows read: 0 if the result was cached.
    pub row_count: u64,
    pub result: ValidationResult,
}

/// Validates each file of `table` against the declared layout, in parallel, and caches the results.
pub async fn validate_files(
    table: &TableFiles,
    context: Arc<TaskContext>,
    mode: ValidationMode,
) -> Vec<Result<FileReport>> {
    let (fingerprint, context) = (&LayoutFingerprint::from_table(table), &context);
    let table_metadata = &Arc::new(table.with_files(Vec::new()));
    let report = |index: usize| async move {
        let file = &table.files[index];
        let cached_result = fingerprint.get_result(&table.validation_cache, file);
        let is_sufficient = |result: &ValidationResult| match mode {
            ValidationMode::Sample => true,
            ValidationMode::Full => {
                ![result.bucket, result.order].contains(&ValidationStatus::SampleValid)
            }
            ValidationMode::ForceFull => file.meta.size == 0,
        };
        if let Some(result) = cached_result.filter(is_sufficient) {
            return Ok(FileReport {
                row_count: 0,
                result,
            });
        }
        let (table, owned_file, context) = (
            Arc::clone(table_metadata),
            file.clone(),
            Arc::clone(context),
        );
        let task =
            SpawnedTask::spawn(
                async move { validate_file(&table, &owned_file, mode, &context).await },
            );
        let report = flatten_join_result(task.join_unwind().await)?;
        fingerprint.record_result(&table_metadata.validation_cache, file, report.result);
        Ok(report)
    };
    let reports = stream::iter(0..table.files.len()).map(report);
    let concurrency = 2 * context.session_config().target_partitions();
    let reports = reports.buffered(concurrency).collect().await;
    table.validation_cache.save().await;
    reports
}

async fn validate_file(
    table: &TableFiles,
    file: &DataFile,
    mode: ValidationMode,
    context: &TaskContext,
) -> Result<FileReport> {
    let is_sample = mode == ValidationMode::Sample;
    let request = ReadRequest {
        columns: &LayoutValidator::get_required_columns(table, &[]),
        range: FractionalRange::FULL,
        window_row_count: if is_sample {
            SAMPLE_ROW_COUNT
        } else {
            WINDOW_ROW_COUNT
        },
        is_sample,
        pruner: None,
    };
    let mut reader = DataFileReader::open(table, file, request, context).await?;
    let mut validator = LayoutValidator::new(table, file, reader.get_start_row());
    while let Some(row_count) = reader.advance().await? {
        validator.validate_window(&mut Window::new(&mut reader, row_count))?;
        if is_sample && validator.row_count() >= SAMPLE_ROW_COUNT as u64 {
            let (row_count, result) = (validator.row_count(), validator.get_partial_result());
            return Ok(FileReport { row_count, result });
        }
    }
    let (row_count, result) = (validator.row_count(), validator.finish());
    Ok(FileReport { row_count, result })
}
