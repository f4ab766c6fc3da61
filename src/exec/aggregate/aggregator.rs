//! The groups and accumulators of one hash aggregation.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::aggregates::AggregateOutputMode;

use super::aggregation::{Accumulators, Aggregation};
use super::dictionary::KeyInterner;
use crate::common::expr::evaluate_exprs;
use crate::kernel::group::GroupTable;
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::simd;

pub fn create_reservation(partition: usize, context: &TaskContext) -> MemoryReservation {
    let consumer = MemoryConsumer::new(format!("HashAggregator[{partition}]"));
    consumer
        .with_can_spill(true)
        .register(context.memory_pool())
}

pub struct HashAggregator {
    interner: KeyInterner,
    accumulators: Accumulators,
}

impl HashAggregator {
    /// Groups by all key columns of `aggregation`, ignoring its grouping sets.
    pub fn new(aggregation: &Arc<Aggregation>) -> Result<Self> {
        Self::with_keys(aggregation, 0..aggregation.group_by.expr().len())
    }

    /// Groups by the key columns at `key_indexes`, which must not be empty.
    pub fn with_keys(
        aggregation: &Arc<Aggregation>,
        key_indexes: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let key_types = key_indexes.map(|index| aggregation.schema.field(index).data_type());
        Ok(Self {
            interner: KeyInterner::new(key_types.cloned().collect()),
            accumulators: Accumulators::new(aggregation)?,
        })
    }

    pub fn group_count(&self) -> usize {
        self.interner.group_count()
    }

    /// Accumulates raw input rows.
    pub fn update_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = evaluate_exprs(&self.accumulators.aggregation.group_by.input_exprs(), batch)?;
        let group_indexes = self.assign_groups(&keys)?;
        let group_count = self.group_count();
        self.accumulators
            .update_batch(batch, &group_indexes, group_count)
    }

    /// Accumulates partial `states`.
    pub fn merge_states(&mut self, keys: &[ArrayRef], states: &[ArrayRef]) -> Result<()> {
        let group_indexes = self.assign_groups(keys)?;
        let group_count = self.group_count();
        self.accumulators
            .merge_states(states, &group_indexes, group_count)
    }

    fn assign_groups(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        Ok(simd::map(&self.interner.intern(keys)?, |id| id as usize))
    }

    pub fn allocated_bytes(&self) -> usize {
        let states = self.accumulators.states.iter().map(|state| state.size());
        self.interner.allocated_bytes() + states.sum::<usize>()
    }

    /// Whether another batch could exhaust the group ids.
    pub fn is_full(&self) -> bool {
        self.group_count() >= GroupTable::MAX_GROUP_COUNT
    }

    /// Returns the key columns, followed by the states or final values, in chunks of at most
    /// `batch_size` groups.
    pub fn into_chunks(
        mut self,
        mode: AggregateOutputMode,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>> + Send + use<>> {
        let group_count = self.group_count();
        let read_keys = self.interner.into_table().into_key_reader()?;
        let values = match group_count {
            0 => Vec::new(),
            _ => self.accumulators.emit_all(mode)?,
        };
        let ranges = chunk_ranges(group_count, batch_size).filter(|groups| !groups.is_empty());
        Ok(ranges.map(move |groups| {
            let mut columns = read_keys(groups.clone())?;
            columns.extend(
                values
                    .iter()
                    .map(|column| column.slice(groups.start, groups.len())),
            );
            Ok(columns)
        }))
    }

    /// Like [`Self::into_chunks`], but returns batches with `schema`.
    pub fn into_batches(
        self,
        mode: AggregateOutputMode,
        schema: SchemaRef,
        batch_size: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let chunks = self.into_chunks(mode, batch_size)?;
        Ok(chunks.map(move |columns| Ok(RecordBatch::try_new(Arc::clone(&schema), columns?)?)))
    }
}
