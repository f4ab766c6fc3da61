//! Runs an [`Algorithm`] for groups, for a whole input, and for a sliding window frame.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Float64Type};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, internal_err};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::nulls::filter_to_nulls;

use super::algorithm::{Algorithm, Row, summarize_rows};

/// Up to this many rows, a sliding frame is summarized from its first row, as in Spark. That takes
/// quadratic time, so larger frames merge partial summaries, which can change the last digits.
const MAX_REPLAYED_ROWS: usize = 256;

/// The inputs and result of a call.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    /// The number of leading arguments that form a [`Row`].
    pub column_count: usize,
    pub returns_list: bool,
}

impl Layout {
    /// Calls `visit` with the index and values of each row that has no NULL and passes `filter`.
    fn visit_rows(
        self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
        mut visit: impl FnMut(usize, Row),
    ) {
        let columns = &columns[..self.column_count];
        let nulls = (columns.iter()).fold(filter.map(filter_to_nulls), |nulls, column| {
            NullBuffer::union(nulls.as_ref(), column.nulls())
        });
        let first = columns[0].as_primitive::<Float64Type>().values();
        let second = columns
            .get(1)
            .map(|column| column.as_primitive::<Float64Type>().values());
        let visit_row = |index: usize| {
            visit(
                index,
                [first[index], second.map_or(0.0, |values| values[index])],
            )
        };
        match nulls {
            Some(nulls) => nulls.valid_indices().for_each(visit_row),
            None => (0..first.len()).for_each(visit_row),
        }
    }

    fn evaluate<A: Algorithm>(self, algorithm: &A, states: &mut [A::State]) -> Result<ArrayRef> {
        let lists = build_lists(states, |state, output| algorithm.evaluate(state, output))?;
        if self.returns_list {
            return Ok(Arc::new(lists));
        }
        let values = lists.values().as_primitive::<Float64Type>();
        let get_result = |row| {
            lists
                .is_valid(row)
                .then(|| values.value(lists.value_offsets()[row] as usize))
        };
        Ok(Arc::new(
            (0..lists.len()).map(get_result).collect::<Float64Array>(),
        ))
    }
}

/// Builds one list for each state. A list to which `append` adds nothing is NULL.
fn build_lists<S>(
    states: &mut [S],
    append: impl Fn(&mut S, &mut Vec<f64>) -> Result<()>,
) -> Result<ListArray> {
    let (mut values, mut offsets) = (Vec::new(), vec![0]);
    for state in states {
        append(state, &mut values)?;
        let offset = i32::try_from(values.len());
        offsets.push(offset.map_err(|_| {
            exec_datafusion_err!("an aggregate's state exceeds {} values", i32::MAX)
        })?);
    }
    let nulls = offsets
        .array_windows()
        .map(|[start, end]| start < end)
        .collect();
    let field = Arc::new(Field::new_list_field(DataType::Float64, true));
    let values = Arc::new(Float64Array::from(values));
    Ok(ListArray::try_new(
        field,
        OffsetBuffer::new(offsets.into()),
        values,
        Some(nulls),
    )?)
}

fn encode_states<A: Algorithm>(algorithm: &A, states: &mut [A::State]) -> Result<ArrayRef> {
    let lists = build_lists(states, |state, output| {
        algorithm.encode_state(state, output);
        Ok(())
    })?;
    Ok(Arc::new(lists))
}

/// Creates the accumulators of a call, whatever its algorithm.
pub trait AccumulatorFactory {
    fn create_single(&self, layout: Layout) -> Box<dyn Accumulator>;
    fn create_grouped(&self, layout: Layout) -> Box<dyn GroupsAccumulator>;
    fn create_sliding(&self, layout: Layout) -> Box<dyn Accumulator>;
}

impl<A: Algorithm> AccumulatorFactory for A {
    fn create_single(&self, layout: Layout) -> Box<dyn Accumulator> {
        Box::new(Summaries::new(self, layout, 1))
    }

    fn create_grouped(&self, layout: Layout) -> Box<dyn GroupsAccumulator> {
        Box::new(Summaries::new(self, layout, 0))
    }

    fn create_sliding(&self, layout: Layout) -> Box<dyn Accumulator> {
        Box::new(SlidingFrame {
            algorithm: self.clone(),
            layout,
            rows: VecDeque::new(),
            suffixes: Vec::new(),
            tail: A::State::default(),
        })
    }
}

/// One state for each group. As an [`Accumulator`], it has exactly one group.
#[derive(Debug)]
struct Summaries<A: Algorithm> {
    algorithm: A,
    layout: Layout,
    states: Vec<A::State>,
    /// The total heap size of `states`.
    heap_size: usize,
}

impl<A: Algorithm> Summaries<A> {
    fn new(algorithm: &A, layout: Layout, group_count: usize) -> Self {
        Self {
            algorithm: algorithm.clone(),
            layout,
            states: vec![A::State::default(); group_count],
            heap_size: 0,
        }
    }

    fn update_state(&mut self, group: usize, update: impl FnOnce(&A, &mut A::State)) {
        let state = &mut self.states[group];
        let old_size = A::get_heap_size(state);
        update(&self.algorithm, state);
        self.heap_size = (self.heap_size + A::get_heap_size(state)).saturating_sub(old_size);
    }

    fn add_rows(
        &mut self,
        columns: &[ArrayRef],
        filter: Option<&BooleanArray>,
        get_group: impl Fn(usize) -> usize,
    ) {
        self.layout.visit_rows(columns, filter, |index, row| {
            self.update_state(get_group(index), |algorithm, state| {
                algorithm.add_row(state, row)
            });
        });
    }

    fn merge_states(&mut self, states: &ArrayRef, get_group: impl Fn(usize) -> usize) {
        let lists = states.as_list::<i32>();
        let values = lists.values().as_primitive::<Float64Type>().values();
        for (index, &[start, end]) in lists.value_offsets().array_windows().enumerate() {
            if lists.is_valid(index) {
                let encoded = &values[start as usize..end as usize];
                self.update_state(get_group(index), |algorithm, state| {
                    algorithm.merge_state(state, encoded)
                });
            }
        }
    }

    fn take_states(&mut self, emit_to: EmitTo) -> Vec<A::State> {
        let states = emit_to.take_needed(&mut self.states);
        self.heap_size = self
            .heap_size
            .saturating_sub(states.iter().map(A::get_heap_size).sum());
        states
    }

    fn get_size(&self) -> usize {
        self.states.capacity() * size_of::<A::State>() + self.heap_size
    }
}

impl<A: Algorithm> GroupsAccumulator for Summaries<A> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.states.resize_with(group_count, A::State::default);
        self.add_rows(values, filter, |index| groups[index]);
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.states.resize_with(group_count, A::State::default);
        self.merge_states(&states[0], |index| groups[index]);
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let mut states = self.take_states(emit_to);
        self.layout.evaluate(&self.algorithm, &mut states)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let mut states = self.take_states(emit_to);
        Ok(vec![encode_states(&self.algorithm, &mut states)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut summaries = Self::new(&self.algorithm, self.layout, values[0].len());
        summaries.add_rows(values, filter, |index| index);
        Ok(vec![encode_states(&self.algorithm, &mut summaries.states)?])
    }

    fn size(&self) -> usize {
        self.get_size()
    }
}

impl<A: Algorithm> Accumulator for Summaries<A> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add_rows(values, None, |_| 0);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.merge_states(&states[0], |_| 0);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.layout.evaluate(&self.algorithm, &mut self.states)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let states = encode_states(&self.algorithm, &mut self.states)?;
        Ok(vec![ScalarValue::try_from_array(&states, 0)?])
    }

    fn size(&self) -> usize {
        self.get_size()
    }
}

/// Keeps the rows of a frame, because subtracting a row that leaves it would keep its rounding
/// error, NaN or infinity.
#[derive(Debug)]
struct SlidingFrame<A: Algorithm> {
    algorithm: A,
    layout: Layout,
    rows: VecDeque<Row>,
    /// `suffixes[n]` summarizes the last `n + 1` of the first `suffixes.len()` rows.
    suffixes: Vec<A::State>,
    /// Summarizes the other rows, unless `suffixes` is empty.
    tail: A::State,
}

impl<A: Algorithm> SlidingFrame<A> {
    fn summarize_frame(&mut self) -> A::State {
        if !A::HAS_FIXED_SIZE || self.rows.len() <= MAX_REPLAYED_ROWS {
            return summarize_rows(&self.algorithm, &self.rows);
        }
        if self.suffixes.is_empty() {
            let mut suffix = A::State::default();
            self.suffixes.extend(self.rows.iter().rev().map(|&row| {
                self.algorithm.add_row(&mut suffix, row);
                suffix.clone()
            }));
            self.tail = A::State::default();
        }
        let (mut state, mut encoded) = (
            self.suffixes.last().cloned().unwrap_or_default(),
            Vec::new(),
        );
        self.algorithm.encode_state(&mut self.tail, &mut encoded);
        self.algorithm.merge_state(&mut state, &encoded);
        state
    }
}

impl<A: Algorithm> Accumulator for SlidingFrame<A> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.layout.visit_rows(values, None, |_, row| {
            self.rows.push_back(row);
            if !self.suffixes.is_empty() {
                self.algorithm.add_row(&mut self.tail, row);
            }
        });
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.layout.visit_rows(values, None, |_, _| {
            self.rows.pop_front();
            self.suffixes.pop();
        });
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut states = [self.summarize_frame()];
        ScalarValue::try_from_array(&self.layout.evaluate(&self.algorithm, &mut states)?, 0)
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("the state of a window frame cannot be merged")
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("the state of a window frame cannot be exported")
    }

    fn size(&self) -> usize {
        self.rows.capacity() * size_of::<Row>() + self.suffixes.capacity() * size_of::<A::State>()
    }
}
