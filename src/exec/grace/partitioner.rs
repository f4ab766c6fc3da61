//! Hash-partitions rows by their join keys into spill partitions.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::TryStreamExt;

use crate::common::expr::evaluate_exprs;
use crate::common::memory::MemoryBudget;
use crate::common::spill::{ChunkWriter, SpillPartition};
use crate::exec::join::{JoinMetrics, JoinSpec, decode_dictionaries};
use crate::kernel::key::normalize_for_equality;
use crate::kernel::select::gather::{Selection, compact_array, new_batch_with_row_count};

/// Rows are buffered up to this size before they are partitioned, if memory allows.
const MAX_BUFFER_BYTES: usize = 8 << 20;

/// Well below this size, a chunk's IPC framing costs more than copying its data.
const MIN_CHUNK_BYTES: usize = 16 << 10;

/// Partitions one stream of one join side.
pub struct HashPartitioner {
    keys: Vec<PhysicalExprRef>,
    nulls_match: bool,
    partition_count: usize,
    hasher: QualityRandomState,
    buffer: Vec<RecordBatch>,
    memory_counter: RecordBatchMemoryCounter,
    flush_threshold_bytes: usize,
    budget: MemoryBudget,
    /// Created on the first flush.
    writer: Option<ChunkWriter>,
    partitions: Vec<SpillPartition>,
    metrics: SpillMetrics,
    context: Arc<TaskContext>,
}

impl HashPartitioner {
    /// Equal keys of both sides get the same partition index if `partition_count` and `depth` are
    /// equal.
    pub fn new(
        spec: &JoinSpec,
        side: JoinSide,
        partition_count: usize,
        depth: u32,
        budget: MemoryBudget,
        metrics: &JoinMetrics,
        context: &Arc<TaskContext>,
    ) -> Self {
        Self {
            keys: spec.key_exprs(side),
            nulls_match: spec.nulls_match(),
            partition_count,
            hasher: QualityRandomState::with_seed(depth.into()),
            buffer: Vec::new(),
            memory_counter: RecordBatchMemoryCounter::new(),
            flush_threshold_bytes: Self::compute_flush_threshold(&budget),
            budget,
            writer: None,
            partitions: Vec::new(),
            metrics: metrics.spill.clone(),
            context: Arc::clone(context),
        }
    }

    /// The largest partition count that is efficient within `budget`.
    pub fn max_partition_count(budget: &MemoryBudget) -> usize {
        (Self::compute_flush_threshold(budget) / MIN_CHUNK_BYTES).clamp(8, 256)
    }

    /// A third of the budget: partitioning also needs a second copy of the rows, and their hashes.
    fn compute_flush_threshold(budget: &MemoryBudget) -> usize {
        (budget.max_bytes() / 3).min(MAX_BUFFER_BYTES)
    }

    pub async fn partition_stream(
        mut self,
        mut input: SendableRecordBatchStream,
    ) -> Result<Vec<SpillPartition>> {
        self.push_batch(&RecordBatch::new_empty(input.schema()))?;
        while let Some(batch) = input.try_next().await? {
            self.push_batch(&batch)?;
            tokio::task::consume_budget().await;
        }
        self.finish()
    }

    pub fn push_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = decode_dictionaries(batch)?;
        if self.partitions.is_empty() {
            self.partitions = vec![SpillPartition::empty(batch.schema()); self.partition_count];
        }
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = self.budget.compact_batch(batch);
        self.memory_counter.count_batch(&batch);
        self.buffer.push(batch);
        let bytes = self.memory_counter.memory_usage();
        if bytes >= self.flush_threshold_bytes || !self.budget.try_resize(3 * bytes) {
            self.flush_partitions()?;
        }
        Ok(())
    }

    /// Flushes and returns the partitions. At least one batch, possibly empty, must have been
    /// pushed.
    pub fn finish(mut self) -> Result<Vec<SpillPartition>> {
        self.flush_partitions()?;
        self.writer.map(ChunkWriter::finish).transpose()?;
        Ok(self.partitions)
    }

    fn flush_partitions(&mut self) -> Result<()> {
        let Some(first) = self.buffer.first() else {
            return Ok(());
        };
        let batch = concat_batches(first.schema_ref(), &self.buffer)?;
        self.buffer.clear();
        self.memory_counter = RecordBatchMemoryCounter::new();
        let partition_rows = self.assign_rows_to_partitions(&batch)?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(ChunkWriter::create(self.metrics.clone(), &self.context)?),
        };
        for (partition, partition_rows) in self.partitions.iter_mut().zip(partition_rows) {
            for chunk in partition_rows.chunks(self.context.session_config().batch_size()) {
                let chunk = Selection::from(chunk.to_vec());
                let columns = batch
                    .columns()
                    .iter()
                    .map(|column| Ok(compact_array(&chunk.apply_to_array(column)?)));
                writer.append(
                    &new_batch_with_row_count(
                        batch.schema(),
                        columns.collect::<Result<_>>()?,
                        chunk.len(),
                    )?,
                    partition,
                )?;
            }
        }
        self.budget.resize(0);
        Ok(())
    }

    fn assign_rows_to_partitions(&self, batch: &RecordBatch) -> Result<Vec<Vec<u32>>> {
        let keys = evaluate_exprs(&self.keys, batch)?
            .iter()
            .map(normalize_for_equality)
            .collect::<Result<Vec<_>, _>>()?;
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&keys, &self.hasher, &mut hashes)?;
        // NULL keys that match nothing can go to any partition. Spread them so that they do not
        // form a hot key.
        for nulls in keys
            .iter()
            .filter(|_| !self.nulls_match)
            .filter_map(|key| key.logical_nulls())
        {
            for row in (!nulls.inner()).set_indices() {
                hashes[row] = (row as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
        let capacity = batch.num_rows() / self.partition_count * 5 / 4 + 8;
        let mut partition_rows: Vec<_> = (0..self.partition_count)
            .map(|_| Vec::with_capacity(capacity))
            .collect();
        for (row, hash) in (0..).zip(hashes) {
            partition_rows[(((hash >> 32) * self.partition_count as u64) >> 32) as usize].push(row);
        }
        Ok(partition_rows)
    }
}
