//! Memory accounting: limits a join's, sort's or window's use of the memory pool.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::ExecutionPlan;

use super::reservation::{PoolReservation, get_pool_limit};
use crate::kernel::select::gather::{compact_array, new_batch_with_row_count};
use crate::kernel::table::MAX_BUILD_ROWS;

/// Peak bytes to index one row: its packed key, its table slot, and the temporary lists that fill
/// the table.
const INDEX_BYTES_PER_ROW: usize = 64;

/// Upper bound on the bytes that a join is granted even when the pool is full.
const MAX_GUARANTEED_BYTES: usize = 4 << 20;

/// Leaves headroom for one more batch below the 2 GiB limit of 32-bit offsets.
const MAX_OFFSET_BYTES: usize = 3 << 29;

/// A reservation that leaves memory for the surrounding operators and for other joins.
///
/// One join takes at most half of the pool, and all joins together at most three quarters. Even
/// when the pool is full, a join proceeds with `min_bytes` and one batch, so queries that share a
/// pool never wait for each other.
#[derive(Debug)]
pub struct MemoryBudget {
    pool_reservation: PoolReservation,
    pool_limit: usize,
    max_bytes: usize,
}

impl MemoryBudget {
    /// Creates the budget for one of a join's `concurrency` concurrent streams.
    pub fn new(name: &str, concurrency: usize, context: &TaskContext) -> Self {
        let pool_limit = get_pool_limit(&**context.memory_pool());
        Self {
            pool_reservation: PoolReservation::new(
                MemoryConsumer::new(name).with_can_spill(true),
                context,
            ),
            pool_limit,
            max_bytes: pool_limit / 2 / concurrency.max(1),
        }
    }

    /// Creates the budget for `partition` of a sort or window. An input that has one partition for each
    /// bucket runs only `target_partitions` of them at once.
    pub fn for_partition(
        operator: &dyn ExecutionPlan,
        partition: usize,
        context: &TaskContext,
    ) -> Self {
        let partition_count = operator.properties().partitioning.partition_count();
        let concurrency = partition_count.min(context.session_config().target_partitions());
        Self::new(
            &format!("{}[{partition}]", operator.name()),
            concurrency,
            context,
        )
    }

    /// Replaces the maximum reservation.
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Creates an empty budget with the same limits.
    pub fn new_empty(&self) -> Self {
        Self {
            pool_reservation: self.pool_reservation.new_empty(),
            ..*self
        }
    }

    /// The maximum reservation, when the pool is otherwise empty.
    pub fn max_bytes(&self) -> usize {
        self.max_bytes
    }

    /// An estimate of the largest size that [`MemoryBudget::try_resize`] would grant now.
    pub fn available_bytes(&self) -> usize {
        // Leave a third of the remaining memory for later consumers.
        let grantable_bytes = self
            .pool_reservation
            .get_available_bytes(self.pool_limit / 4 * 3)
            / 3
            * 2;
        grantable_bytes.min(self.max_bytes).max(self.min_bytes())
    }

    pub fn try_resize(&self, bytes: usize) -> bool {
        if bytes
            <= self
                .min_bytes()
                .max(self.pool_reservation.reservation.size())
        {
            self.resize(bytes);
            return true;
        }
        bytes <= self.available_bytes()
            && self.pool_reservation.reservation.try_resize(bytes).is_ok()
    }

    /// Resizes without failing, to account for memory that is already allocated.
    pub fn resize(&self, bytes: usize) {
        self.pool_reservation.resize(bytes);
    }

    /// Compacts `batch` if the buffers that it references exceed a quarter of `available_bytes`.
    pub fn compact_batch(&self, batch: RecordBatch) -> RecordBatch {
        compact_if_larger(batch, self.available_bytes() / 4)
    }

    fn min_bytes(&self) -> usize {
        (self.max_bytes / 8)
            .min(self.pool_limit / 64)
            .min(MAX_GUARANTEED_BYTES)
    }
}

/// The size above which a batch should have fewer rows than `batch_size`. A query holds a few batches
/// in each operator of each partition, outside any reservation.
pub fn get_max_batch_bytes(context: &TaskContext) -> usize {
    let partition_count = context.session_config().target_partitions().max(1);
    (get_pool_limit(&**context.memory_pool()) / 32 / partition_count).clamp(1 << 20, 32 << 20)
}

/// Compacts a large `batch` for a downstream operator, which is charged for every buffer that the
/// batch references.
pub fn compact_for_output(batch: RecordBatch, context: &TaskContext) -> RecordBatch {
    compact_if_larger(batch, get_pool_limit(&**context.memory_pool()) / 256)
}

/// Copies the strings of `batch` into new buffers if it would otherwise retain more than
/// `max_bytes`.
fn compact_if_larger(batch: RecordBatch, max_bytes: usize) -> RecordBatch {
    if batch.get_array_memory_size() <= max_bytes {
        return batch;
    }
    let columns = batch.columns().iter().map(compact_array).collect();
    new_batch_with_row_count(batch.schema(), columns, batch.num_rows()).unwrap_or(batch)
}

/// Peak memory to build from `row_count` rows of `bytes` in total: they are copied once, then
/// indexed.
pub fn estimate_build_bytes(row_count: usize, bytes: usize) -> usize {
    bytes
        .saturating_mul(2)
        .saturating_add(row_count.saturating_mul(INDEX_BYTES_PER_ROW))
}

/// Buffered build input, with a reservation for the peak memory of building from it.
#[derive(Debug)]
pub struct BufferedBatches {
    pub batches: Vec<RecordBatch>,
    pub row_count: usize,
    pub budget: MemoryBudget,
    memory_counter: RecordBatchMemoryCounter,
}

impl BufferedBatches {
    pub fn new(budget: MemoryBudget) -> Self {
        Self {
            batches: Vec::new(),
            row_count: 0,
            budget,
            memory_counter: RecordBatchMemoryCounter::new(),
        }
    }

    /// Buffers `batch`, and returns whether a build side of all the buffered batches would fit.
    pub fn push(&mut self, batch: RecordBatch) -> bool {
        let batch = self.budget.compact_batch(batch);
        self.memory_counter.count_batch(&batch);
        self.row_count += batch.num_rows();
        let bytes = self.memory_counter.memory_usage();
        let addressable = self.row_count <= MAX_BUILD_ROWS / 2
            && (bytes <= MAX_OFFSET_BYTES
                || !batch.columns().iter().any(|c| has_offsets(c.data_type())));
        self.batches.push(batch);
        let fits = addressable && self.budget.try_resize(self.peak_bytes());
        if !fits {
            self.budget.resize(bytes);
        }
        fits
    }

    pub fn peak_bytes(&self) -> usize {
        estimate_build_bytes(self.row_count, self.buffered_bytes())
    }

    pub fn buffered_bytes(&self) -> usize {
        self.memory_counter.memory_usage()
    }

    /// Removes the batches. Their reservation stays until the next `push`.
    pub fn take_batches(&mut self) -> Vec<RecordBatch> {
        (self.row_count, self.memory_counter) = (0, RecordBatchMemoryCounter::new());
        std::mem::take(&mut self.batches)
    }
}

fn has_offsets(data_type: &DataType) -> bool {
    data_type.is_nested()
        || matches!(
            data_type,
            DataType::Utf8 | DataType::Binary | DataType::Dictionary(..)
        )
}
