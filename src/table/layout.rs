//! The bucketing and sort order that a table declares, and checks of its files against them.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;

use super::definition::name::TableName;
use super::definition::{BucketSpec, Column, SortKey, TableDefinition};
use crate::bucket::BucketHash;
use crate::format::SortColumn;
use crate::scan::{DataFile, Layout, TableFiles, ValidationMode, format_file_path, validate_files};

/// Returns the layout under `bucket_hash`, or the reason why the table has none.
pub fn build_layout(
    name: &TableName,
    buckets: Option<&BucketSpec>,
    bucket_hash: Option<BucketHash>,
) -> Result<Layout, String> {
    let (Some(buckets), Some(bucket_hash)) = (buckets, bucket_hash) else {
        return Err(format!("{name} is not bucketed"));
    };
    match buckets.find_unstable_key(bucket_hash) {
        Some(key_type) => Err(format!(
            "{name} is bucketed on {key_type}, for which {bucket_hash} is not stable"
        )),
        None => Ok(buckets.to_layout(bucket_hash)),
    }
}

pub fn resolve_sort_columns(definition: &TableDefinition, keys: &[SortKey]) -> Vec<SortColumn> {
    let to_sort_column = |key: &SortKey| {
        let options = SortOptions {
            descending: key.descending,
            nulls_first: !key.descending,
        };
        Some(SortColumn {
            column: Column::find_index(&definition.columns, &key.column)?,
            options,
        })
    };
    keys.iter().map_while(to_sort_column).collect()
}

/// If a partition has exactly one file per bucket and no file name has a bucket number, assigns
/// `file_buckets` in name order, as Hive and Trino do.
pub fn assign_buckets_by_position(
    definition: &TableDefinition,
    file_buckets: Vec<&mut Option<u32>>,
) {
    if let Some(buckets) = &definition.buckets
        && !definition.is_spark_table()
        && file_buckets.len() == buckets.count as usize
        && file_buckets.iter().all(|bucket| bucket.is_none())
    {
        for (file_bucket, bucket) in file_buckets.into_iter().zip(0..) {
            *file_bucket = Some(bucket);
        }
    }
}

/// Describes the first file whose name has no valid bucket number for `table`, if there is one.
pub fn find_misnamed_file(table: &TableFiles) -> Option<String> {
    table.files.iter().find_map(|file| {
        let reason = find_file_name_error(table, file)?;
        Some(format!("{} {reason}", format_file_path(file)))
    })
}

/// Fails if a file name does not contain a valid bucket number for `table`.
pub fn check_file_names(table: &TableFiles, repair_hint: &str) -> Result<()> {
    match find_misnamed_file(table) {
        Some(reason) => exec_err!("{reason}. {repair_hint}"),
        None => Ok(()),
    }
}

/// Fails unless every file contains only rows of its own bucket.
pub async fn check_buckets(
    table: &TableFiles,
    repair_hint: &str,
    context: &Arc<TaskContext>,
) -> Result<()> {
    let Ok(layout) = &table.layout else {
        return Ok(());
    };
    check_file_names(table, repair_hint)?;
    let reports = validate_files(table, Arc::clone(context), ValidationMode::Full).await;
    for (file, report) in table.files.iter().zip(reports) {
        if report?.result.bucket.is_invalid() {
            return exec_err!(
                "cannot add rows to {}: {} violates the declared layout of {}: a row does not fit its bucket. {repair_hint}",
                table.name,
                format_file_path(file),
                layout.bucketing
            );
        }
    }
    Ok(())
}

/// Returns the reason why the name of `file` has no valid bucket number for `table`, if it has
/// none.
pub(super) fn find_file_name_error(table: &TableFiles, file: &DataFile) -> Option<String> {
    let (name, bucket_count) = (
        &table.name,
        table.layout.as_ref().ok()?.bucketing.bucket_count,
    );
    match file.bucket {
        Some(bucket) if bucket < bucket_count => None,
        Some(bucket) => Some(format!(
            "is named for bucket {bucket}, but {name} has {bucket_count} buckets"
        )),
        None => Some(format!(
            "fits no bucket of {name}: its name has no bucket number"
        )),
    }
}
