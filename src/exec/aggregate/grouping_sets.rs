//! `GROUPING SETS`, `ROLLUP` and `CUBE`. The input is aggregated once, by all key columns, and each
//! set is derived by merging the states of a finer set.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_plan::aggregates::AggregateOutputMode;
use itertools::Itertools;

use super::aggregation::{Accumulators, Aggregation};
use super::aggregator::HashAggregator;

/// The groups of one grouping set.
#[derive(Clone)]
struct SetStates {
    key_indexes: Vec<usize>,
    /// Each chunk has the columns at `key_indexes`, followed by the states.
    chunks: Vec<Vec<ArrayRef>>,
}

/// Yields the partial states of every grouping set.
pub struct GroupingSetExpander {
    aggregation: Arc<Aggregation>,
    batch_size: usize,
    finest: SetStates,
    current: SetStates,
    /// Indexes of the remaining sets, the finest last.
    pending_sets: Vec<usize>,
    pending_batches: Vec<RecordBatch>,
}

impl GroupingSetExpander {
    /// The finest set, the current one and the next one are in memory together.
    pub const MAX_COPY_COUNT: usize = 3;

    pub fn new(
        aggregation: &Arc<Aggregation>,
        aggregator: HashAggregator,
        batch_size: usize,
    ) -> Result<Self> {
        let finest = SetStates {
            key_indexes: (0..aggregation.group_by.expr().len()).collect(),
            chunks: aggregator
                .into_chunks(AggregateOutputMode::Partial, batch_size)?
                .try_collect()?,
        };
        let pending_sets = (0..aggregation.group_by.groups().len())
            .filter(|_| !finest.chunks.is_empty())
            .sorted_by_key(|&set_index| get_key_indexes(aggregation, set_index).len())
            .collect();
        Ok(Self {
            aggregation: Arc::clone(aggregation),
            batch_size,
            current: finest.clone(),
            finest,
            pending_sets,
            pending_batches: Vec::new(),
        })
    }

    fn compute_set(&mut self, set_index: usize) -> Result<()> {
        let key_indexes = get_key_indexes(&self.aggregation, set_index);
        if !key_indexes
            .iter()
            .all(|index| self.current.key_indexes.contains(index))
        {
            self.current = self.finest.clone();
        }
        if key_indexes != self.current.key_indexes {
            let chunks = self.merge_current_set(&key_indexes)?;
            self.current = SetStates {
                key_indexes,
                chunks,
            };
        }
        let batches = self.current.chunks.iter();
        let batches = batches.map(|chunk| create_batch(&self.aggregation, set_index, chunk));
        self.pending_batches = batches.try_collect()?;
        Ok(())
    }

    /// Regroups the current set by `key_indexes`, a subset of its keys.
    fn merge_current_set(&self, key_indexes: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        let source_indexes = &self.current.key_indexes;
        let chunks = self.current.chunks.iter();
        let chunks = chunks.map(|chunk| chunk.split_at(source_indexes.len()));
        if key_indexes.is_empty() {
            let mut accumulators = Accumulators::new(&self.aggregation)?;
            for (keys, states) in chunks {
                accumulators.merge_states(states, &vec![0; keys[0].len()], 1)?;
            }
            return Ok(vec![accumulators.emit_all(AggregateOutputMode::Partial)?]);
        }
        let mut aggregator =
            HashAggregator::with_keys(&self.aggregation, key_indexes.iter().copied())?;
        for (keys, states) in chunks {
            let keys = (keys.iter().zip(source_indexes))
                .filter(|(_, index)| key_indexes.contains(index))
                .map(|(key, _)| Arc::clone(key));
            aggregator.merge_states(&keys.collect_vec(), states)?;
        }
        aggregator
            .into_chunks(AggregateOutputMode::Partial, self.batch_size)?
            .collect()
    }
}

impl Iterator for GroupingSetExpander {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.pending_batches.is_empty() {
            let set_index = self.pending_sets.pop()?;
            if let Err(error) = self.compute_set(set_index) {
                return Some(Err(error));
            }
        }
        self.pending_batches.pop().map(Ok)
    }
}

/// Returns the initial state for each set without keys, which has one row even on empty input.
pub fn create_empty_input_states(
    aggregation: &Arc<Aggregation>,
    input_schema: &Schema,
) -> Result<Vec<RecordBatch>> {
    let mut accumulators = Accumulators::new(aggregation)?;
    let rejecting_filter = BooleanArray::from(vec![false]);
    for (state, function) in accumulators.states.iter_mut().zip(&aggregation.functions) {
        let arguments = (function.expressions().iter())
            .map(|argument| Ok(new_null_array(&argument.data_type(input_schema)?, 1)))
            .collect::<Result<Vec<_>>>()?;
        state.update_batch(&arguments, &[0], Some(&rejecting_filter), 1)?;
    }
    let states = accumulators.emit_all(AggregateOutputMode::Partial)?;
    (0..aggregation.group_by.groups().len())
        .filter(|&set_index| get_key_indexes(aggregation, set_index).is_empty())
        .map(|set_index| create_batch(aggregation, set_index, &states))
        .collect()
}

fn get_key_indexes(aggregation: &Aggregation, set_index: usize) -> Vec<usize> {
    let null_mask = &aggregation.group_by.groups()[set_index];
    null_mask.iter().positions(|is_null| !is_null).collect()
}

/// Adds the NULL key columns and the grouping id of a set to one of its chunks.
fn create_batch(
    aggregation: &Aggregation,
    set_index: usize,
    chunk: &[ArrayRef],
) -> Result<RecordBatch> {
    let (sets, schema) = (aggregation.group_by.groups(), &aggregation.schema);
    let (null_mask, row_count) = (
        &sets[set_index],
        chunk.first().map_or(1, |column| column.len()),
    );
    let mut columns = chunk.to_vec();
    // DataFusion's id is the number of earlier equal sets, followed by one bit per key.
    let mut grouping_id = sets[..set_index]
        .iter()
        .filter(|set| *set == null_mask)
        .count() as u64;
    for (index, &is_null) in null_mask.iter().enumerate() {
        grouping_id = grouping_id << 1 | u64::from(is_null);
        if is_null {
            columns.insert(
                index,
                new_null_array(schema.field(index).data_type(), row_count),
            );
        }
    }
    let id_type = schema.field(null_mask.len()).data_type();
    let grouping_ids = ScalarValue::from(grouping_id)
        .cast_to(id_type)?
        .to_array_of_size(row_count)?;
    columns.insert(null_mask.len(), grouping_ids);
    Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
}
