//! Writes rows to one file per bucket and partition, in parallel and within the memory limit.
//!
//! ```text
//! partition  each input stream groups its rows by output file, in memory or in a spill file
//! sort       each worker collects the rows of one output file from all streams and sorts them
//! encode     the worker encodes the sorted rows into that file
//! ```
//!
//! An output file holds one bucket of one partition. Regardless of the file count, each stream has
//! one buffer and one spill file, and each worker has one open file.

mod cast;
mod committer;
mod context;
mod exec;
mod file;
mod overwrite;
mod partition_registry;
mod partitioner;
mod sort;

pub use committer::{Committer, WriteInput, generate_write_id};
pub use context::{WriteTarget, WrittenFile};
pub(crate) use exec::TableWriteExec;
pub use overwrite::OverwriteMode;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{Field, Schema};
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics};
use futures::TryStreamExt;
use itertools::Itertools;

use super::definition::Column;
use crate::common::tasks::try_join_tasks;
use context::{OutputFileId, SyncTasks, WriteContext};
use file::BucketWriter;
use partition_registry::PartitionRegistry;
use partitioner::PartitionedRows;

/// The maximum number of files that one statement may write.
const MAX_FILE_COUNT: usize = 1_000_000;

/// The minimum memory per worker. Below it, additional workers only cause more spilling.
const MIN_WORKER_MEMORY_BYTES: usize = 16 << 20;

/// Writes the rows of `inputs`, which must have the table's columns, and returns the new files.
async fn write_files(
    target: WriteTarget,
    inputs: Vec<SendableRecordBatchStream>,
    task_context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<Vec<WrittenFile>> {
    let to_field =
        |column: &Column| Field::new(&column.name, column.column_type.stored_type(), true);
    let (data_columns, partition_columns) = target.definition.split_columns();
    let write_context = Arc::new(WriteContext {
        schema: Arc::new(Schema::new(data_columns.iter().map(to_field).collect_vec())),
        partitions: PartitionRegistry::new(partition_columns)?,
        task_context,
        rows_written: MetricBuilder::new(metrics).global_counter("rows_written"),
        buckets_written: MetricBuilder::new(metrics).global_counter("buckets_written"),
        spill_metrics: SpillMetrics::new(metrics, 0),
        sync_tasks: SyncTasks::default(),
        target,
    });
    let WriteTarget {
        layout,
        order,
        definition,
        ..
    } = &write_context.target;
    let files = if layout.is_none() && order.is_empty() && definition.partitioned_by.is_empty() {
        let memory_bytes = write_context.memory_limit() / 2 / inputs.len().max(1);
        let write_tasks = (0..)
            .zip(inputs)
            .map(|(n, input)| write_stream(Arc::clone(&write_context), n, input, memory_bytes));
        try_join_tasks(write_tasks).await?
    } else {
        write_partitioned(&write_context, inputs).await?
    };
    write_context.sync_tasks.wait_until_at_most(0).await?;
    Ok(files.into_iter().flatten().collect())
}

async fn write_partitioned(
    write_context: &Arc<WriteContext>,
    inputs: Vec<SendableRecordBatchStream>,
) -> Result<Vec<Vec<WrittenFile>>> {
    // The rest of the memory pool is left to the upstream operators.
    let memory_bytes = write_context.memory_limit() / 3 / inputs.len().max(1);
    let partition_tasks = inputs
        .into_iter()
        .map(|input| partitioner::partition_rows(Arc::clone(write_context), input, memory_bytes));
    let partitioned: Arc<[PartitionedRows]> = try_join_tasks(partition_tasks).await?.into();
    let file_ids: Arc<[OutputFileId]> = partitioned
        .iter()
        .map(PartitionedRows::file_ids)
        .kmerge()
        .dedup()
        .collect();
    if file_ids.len() > MAX_FILE_COUNT {
        return exec_err!(
            "a statement can write at most {MAX_FILE_COUNT} files, but this one requires {}",
            file_ids.len()
        );
    }

    let memory_bytes = (write_context.memory_limit() / 4 * 3).saturating_sub(
        partitioned
            .iter()
            .map(PartitionedRows::buffered_bytes)
            .sum(),
    );
    let worker_count = write_context
        .task_context
        .session_config()
        .target_partitions()
        .min(file_ids.len());
    let worker_count = worker_count
        .min(memory_bytes / MIN_WORKER_MEMORY_BYTES)
        .max(1);
    let next_index = Arc::new(AtomicUsize::new(0));
    let worker = |_| {
        let (write_context, partitioned) = (Arc::clone(write_context), Arc::clone(&partitioned));
        let (file_ids, next_index) = (Arc::clone(&file_ids), Arc::clone(&next_index));
        async move {
            let mut files = Vec::new();
            while let Some(&file_id) = file_ids.get(next_index.fetch_add(1, Ordering::Relaxed)) {
                files.extend(
                    write_output_file(
                        &write_context,
                        &partitioned,
                        file_id,
                        memory_bytes / worker_count,
                    )
                    .await?,
                );
            }
            Ok(files)
        }
    };
    try_join_tasks((0..worker_count).map(worker)).await
}

/// Writes `input` directly to a file, for a table without buckets, partitions or a sort order.
async fn write_stream(
    write_context: Arc<WriteContext>,
    stream_index: u32,
    mut input: SendableRecordBatchStream,
    memory_bytes: usize,
) -> Result<Vec<WrittenFile>> {
    let mut file = BucketWriter::new(
        &write_context,
        write_context.partitions.get(0),
        stream_index,
        memory_bytes,
    );
    while let Some(batch) = input.try_next().await? {
        file.write(&cast::cast_data_columns(&write_context, &batch)?)
            .await?;
    }
    file.finish().await
}

async fn write_output_file(
    write_context: &Arc<WriteContext>,
    partitioned: &[PartitionedRows],
    file_id: OutputFileId,
    memory_bytes: usize,
) -> Result<Vec<WrittenFile>> {
    let (partition, bucket) = (
        file_id / write_context.bucket_count(),
        file_id % write_context.bucket_count(),
    );
    let mut file = BucketWriter::new(
        write_context,
        write_context.partitions.get(partition as usize),
        bucket as u32,
        memory_bytes / 8,
    );
    let is_sorted = !write_context.target.order.is_empty();
    let mut sorter = is_sorted
        .then(|| sort::Sorter::try_new(write_context, memory_bytes / 8 * 7))
        .transpose()?;
    for partitioned in partitioned {
        let mut batches = partitioned.read_batches(file_id);
        while let Some(batch) = batches.try_next().await? {
            match &mut sorter {
                None => file.write(&batch).await?,
                Some(sorter) => sorter.push(batch).await?,
            }
            tokio::task::coop::consume_budget().await;
        }
    }
    if let Some(sorter) = sorter {
        let mut sorted = sorter.finish().await?;
        while let Some(batch) = sorted.try_next().await? {
            file.write(&batch).await?;
        }
    }
    write_context.buckets_written.add(1);
    file.finish().await
}
