//! Divides a table's files into splits, and assigns them to partitions.

use datafusion::common::{Result, internal_err};
use serde::{Deserialize, Serialize};

use super::table::{BucketPartitioning, DataFile, TableFiles};
use crate::format::FractionalRange;

/// The minimum row count that justifies another partition.
const MIN_ROWS_PER_PARTITION: usize = 16 * 1024;

/// The minimum file size that justifies another partition, which also applies without a row count.
const MIN_BYTES_PER_PARTITION: u64 = 256 * 1024;

/// Splits are assigned round-robin, so that every partition has work when statistics prune one end
/// of the table. Each boundary can cost a second read of a dictionary page, so the count is small.
const MAX_SPLITS_PER_PARTITION: u64 = 4;
const MIN_BYTES_PER_SPLIT: u64 = 16 << 20;

/// A range of rows in one file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FileSplit {
    pub file_index: usize,
    pub range: FractionalRange,
}

/// Divides `table` evenly by bytes among at most `target_partitions` partitions.
pub fn plan_splits(
    table: &TableFiles,
    row_count: Option<usize>,
    target_partitions: usize,
) -> Vec<Vec<FileSplit>> {
    let total_bytes: u64 = table.files.iter().map(|file| file.meta.size).sum();
    let mut max_partition_count = (row_count.unwrap_or(0) / MIN_ROWS_PER_PARTITION)
        .max((total_bytes / MIN_BYTES_PER_PARTITION) as usize);
    if !table.files.iter().any(is_splittable) {
        max_partition_count = max_partition_count.min(table.files.len());
    }
    assign_splits(table, max_partition_count.min(target_partitions).max(1))
}

fn is_splittable(file: &DataFile) -> bool {
    file.storage.format.is_splittable(&file.meta)
}

/// Divides `table` evenly by bytes among exactly `partition_count` partitions.
pub fn assign_splits(table: &TableFiles, partition_count: usize) -> Vec<Vec<FileSplit>> {
    let total_bytes: u64 = table.files.iter().map(|file| file.meta.size).sum();
    let splits_per_partition = (total_bytes / partition_count as u64 / MIN_BYTES_PER_SPLIT)
        .clamp(1, MAX_SPLITS_PER_PARTITION);
    let split_bytes = total_bytes
        .div_ceil(partition_count as u64 * splits_per_partition)
        .max(1);

    let mut partitions = vec![Vec::new(); partition_count];
    let mut start = 0;
    for (file_index, file) in table.files.iter().enumerate() {
        let meta = &file.meta;
        let end = start + meta.size;
        let mut add_split = |split_index: u64, range| {
            partitions[split_index as usize % partition_count].push(FileSplit { file_index, range })
        };
        if !is_splittable(file) || meta.size <= split_bytes / 16 {
            add_split(start.midpoint(end) / split_bytes, FractionalRange::FULL);
        } else {
            let fraction = |byte: u64| (byte.clamp(start, end) - start) as f64 / meta.size as f64;
            for split_index in start / split_bytes..end.div_ceil(split_bytes) {
                let range = FractionalRange {
                    start: fraction(split_index * split_bytes),
                    end: fraction((split_index + 1) * split_bytes),
                    tolerance: split_bytes as f64 / meta.size as f64 / 64.0,
                };
                add_split(split_index, range);
            }
        }
        start = end;
    }
    partitions
}

/// Assigns whole files to partitions by bucket, as `partitioning` specifies.
pub fn assign_buckets(
    files: &[DataFile],
    partitioning: &BucketPartitioning,
) -> Result<Vec<Vec<FileSplit>>> {
    let mut groups = vec![Vec::new(); partitioning.group_count as usize];
    for (file_index, DataFile { bucket, meta, .. }) in files.iter().enumerate() {
        let Some(bucket) = bucket else {
            return internal_err!("file {} has no bucket number", meta.location);
        };
        let range = FractionalRange::FULL;
        groups[(bucket % partitioning.group_count) as usize].push(FileSplit { file_index, range });
    }
    let mut partitions = Vec::new();
    for group in groups {
        for _ in 0..=partitioning.split_points.len() {
            match partitioning.run_count {
                None => partitions.push(group.clone()),
                Some(run_count) if run_count < group.len() => {
                    return internal_err!(
                        "a bucket group has {} files, but only {run_count} sorted runs",
                        group.len()
                    );
                }
                Some(run_count) => {
                    partitions
                        .extend((0..run_count).map(|i| Vec::from_iter(group.get(i).copied())));
                }
            }
        }
    }
    Ok(partitions)
}
