//! Sorts record batches: in memory if they fit, otherwise by external merge sort.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::sorts::streaming_merge::{SortedSpillFile, StreamingMergeBuilder};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use tokio::task::coop::consume_budget;

use super::memory::{BufferedBatches, MemoryBudget};
use super::tasks::spawn_blocking;
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::select::gather::Selection;
use crate::kernel::sort::sort_to_indices;

/// The maximum size of a sorted batch of rows of the average size.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// A merge buffers a few batches of each run, so a batch takes at most this fraction of the budget.
const BATCHES_PER_BUDGET: usize = 64;

/// A merge may always buffer this many batches, which suffices for four runs.
const MIN_MERGED_BATCHES: usize = 16;

/// Fewer rows are sorted faster than a blocking thread starts.
const MIN_ROWS_FOR_BLOCKING_THREAD: usize = 32_768;

/// Never fails for lack of memory: a smaller budget only makes more and shorter runs.
pub struct ExternalSorter {
    schema: SchemaRef,
    order: LexOrdering,
    buffer: BufferedBatches,
    spill_manager: SpillManager,
    runs: Vec<SortedSpillFile>,
    max_batch_row_count: usize,
    /// The smallest batch size of a run, which the merge uses.
    merge_batch_row_count: usize,
}

impl ExternalSorter {
    pub fn new(
        schema: SchemaRef,
        order: LexOrdering,
        budget: MemoryBudget,
        spill_metrics: SpillMetrics,
        context: &TaskContext,
    ) -> Self {
        let config = context.session_config();
        Self {
            spill_manager: SpillManager::new(
                context.runtime_env(),
                spill_metrics,
                Arc::clone(&schema),
            )
            .with_compression_type(config.spill_compression()),
            schema,
            order,
            buffer: BufferedBatches::new(budget),
            runs: Vec::new(),
            max_batch_row_count: config.batch_size(),
            merge_batch_row_count: config.batch_size(),
        }
    }

    pub async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 && !self.buffer.push(batch) {
            self.spill_run().await?;
        }
        Ok(())
    }

    /// Returns the rows in sort order.
    pub async fn finish(mut self) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (sorted, reserved_bytes) = if self.runs.is_empty() {
            let bytes = self.buffer.buffered_bytes() + self.buffer.row_count * size_of::<u32>();
            let (batches, _) = self.sort_buffered().await?;
            (stream::iter(batches).boxed(), bytes)
        } else {
            self.spill_run().await?;
            let run_batch_bytes = self.runs.iter().map(|run| run.max_record_batch_memory);
            let batch_bytes = run_batch_bytes.max().unwrap_or(0);
            let bytes = (self.buffer.budget.available_bytes() / 2)
                .clamp(
                    1,
                    (batch_bytes * MIN_MERGED_BATCHES * self.runs.len()).max(1),
                )
                .max(batch_bytes * MIN_MERGED_BATCHES);
            // The merge chooses its fan-in from its own pool, so other consumers cannot fail it.
            let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
            let merged = StreamingMergeBuilder::new()
                .with_spill_manager(self.spill_manager)
                .with_sorted_spill_files(self.runs)
                .with_schema(self.schema)
                .with_expressions(&self.order)
                .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
                .with_batch_size(self.merge_batch_row_count)
                .with_reservation(MemoryConsumer::new("sort merge").register(&pool))
                .build()?;
            (merged.boxed(), bytes)
        };
        let budget = self.buffer.budget;
        budget.resize(reserved_bytes);
        Ok(sorted.inspect(move |_| _ = &budget).boxed())
    }

    /// Takes the buffered batches. Returns their rows in sort order, and the rows per batch.
    async fn sort_buffered(
        &mut self,
    ) -> Result<(
        impl Iterator<Item = Result<RecordBatch>> + Send + use<>,
        usize,
    )> {
        let row_count = self.buffer.row_count;
        let row_bytes = self
            .buffer
            .buffered_bytes()
            .div_ceil(row_count.max(1))
            .max(1);
        let batch_bytes = MAX_BATCH_BYTES.min(self.buffer.budget.max_bytes() / BATCHES_PER_BUDGET);
        let batch_row_count = (batch_bytes / row_bytes).clamp(1, self.max_batch_row_count);
        let (schema, order, batches) = (
            Arc::clone(&self.schema),
            self.order.clone(),
            self.buffer.take_batches(),
        );
        let sort_batches = move || {
            let combined = concat_batches(&schema, &batches)?;
            drop(batches);
            let keys = order
                .iter()
                .map(|key| key.evaluate_to_sort_column(&combined));
            let indices = match row_count {
                0 => Vec::new(),
                _ => sort_to_indices(&keys.collect::<Result<Vec<_>>>()?)?,
            };
            Ok((combined, UInt32Array::from(indices)))
        };
        let (combined, indices) = match row_count < MIN_ROWS_FOR_BLOCKING_THREAD {
            true => sort_batches()?,
            false => spawn_blocking(sort_batches).await?,
        };
        let ranges = chunk_ranges(row_count, batch_row_count);
        let batches = ranges.map(move |rows| {
            Ok(Selection::Rows(indices.slice(rows.start, rows.len())).apply_to_batch(&combined)?)
        });
        Ok((batches, batch_row_count))
    }

    async fn spill_run(&mut self) -> Result<()> {
        if self.buffer.row_count == 0 {
            return Ok(());
        }
        let mut run = self.spill_manager.create_in_progress_file("sorting")?;
        let (batches, batch_row_count) = self.sort_buffered().await?;
        let mut max_record_batch_memory = 0;
        for batch in batches {
            max_record_batch_memory = max_record_batch_memory.max(run.append_batch(&batch?)?);
            consume_budget().await;
        }
        self.runs.extend(run.finish()?.map(|file| SortedSpillFile {
            file,
            max_record_batch_memory,
        }));
        self.merge_batch_row_count = self.merge_batch_row_count.min(batch_row_count);
        self.buffer.budget.resize(0);
        Ok(())
    }
}
