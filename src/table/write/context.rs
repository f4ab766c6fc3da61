//! The destination of a write, and the state that its tasks share.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::{Count, SpillMetrics};
use tokio::sync::Mutex;

use super::partition_registry::PartitionRegistry;
use crate::common::reservation::get_pool_limit;
use crate::common::tasks::flatten_join_result;
use crate::format::{FileFormatSpec, SortColumn};
use crate::scan::Layout;
use crate::table::definition::TableDefinition;
use crate::table::definition::partition::Partition;
use crate::table::directory::partitions::PartitionDirectories;
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

/// Identifies one bucket of one partition: `partition_index * bucket_count + bucket`.
pub type OutputFileId = u64;

/// The layout and destination of a write.
pub struct WriteTarget {
    pub definition: TableDefinition,
    pub format: FileFormatSpec,
    pub layout: Option<Layout>,
    pub order: Vec<SortColumn>,
    pub directory: Directory,
    pub directories: PartitionDirectories,
    /// Included in each file name to make it unique.
    pub write_id: String,
}

/// A data file produced by a write.
#[derive(Debug)]
pub struct WrittenFile {
    /// The path relative to [`WriteTarget::directory`].
    pub path: String,
    pub partition: Arc<Partition>,
    pub row_count: u64,
}

/// State shared by all tasks of a write.
pub struct WriteContext {
    pub target: WriteTarget,
    /// The data columns, with the writer's Arrow types.
    pub schema: SchemaRef,
    pub partitions: PartitionRegistry,
    pub task_context: Arc<TaskContext>,
    pub rows_written: Count,
    pub buckets_written: Count,
    pub spill_metrics: SpillMetrics,
    pub sync_tasks: SyncTasks,
}

impl WriteContext {
    pub fn bucket_count(&self) -> u64 {
        self.target
            .layout
            .as_ref()
            .map_or(1, |layout| layout.bucketing.bucket_count.into())
    }

    pub fn memory_limit(&self) -> usize {
        get_pool_limit(&**self.task_context.memory_pool())
    }

    pub fn register_reservation(&self, purpose: &str, can_spill: bool) -> MemoryReservation {
        let consumer = MemoryConsumer::new(format!("TableWriteExec[{purpose}]"));
        consumer
            .with_can_spill(can_spill)
            .register(self.task_context.memory_pool())
    }
}

/// Returns the memory size of the rows in `batch`, excluding buffer ranges outside a slice.
pub fn get_batch_bytes(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter();
    columns
        .map(|c| {
            c.to_data()
                .get_slice_memory_size()
                .unwrap_or_else(|_| c.get_array_memory_size())
        })
        .sum()
}

/// Background fsync tasks for finished files, which overlap with sorting the next ones.
#[derive(Default)]
pub struct SyncTasks(Mutex<JoinSet<Result<()>>>);

impl SyncTasks {
    pub async fn spawn_sync(&self, directory: &Directory, path: &str) -> Result<()> {
        let (directory, path) = (directory.clone(), path.to_owned());
        self.0
            .lock()
            .await
            .spawn(async move { directory.sync_file(&path).await });
        self.wait_until_at_most(CONCURRENT_REQUESTS).await
    }

    /// Waits until at most `max_running` tasks remain.
    pub async fn wait_until_at_most(&self, max_running: usize) -> Result<()> {
        let mut running = self.0.lock().await;
        while running.len() > max_running
            && let Some(join_result) = running.join_next().await
        {
            flatten_join_result(join_result)?;
        }
        Ok(())
    }
}
