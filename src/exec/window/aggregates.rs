//! Aggregate functions over window frames.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, UInt32Array, make_comparator};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type,
    UInt64Type,
};
use datafusion::common::{Result, internal_err};
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use itertools::Itertools;

use super::frames::{Bound, Frame, PartitionedBatch};
use crate::common::expr::evaluate_exprs;
use crate::kernel::select::gather::{fill_nulls, take_rows};
use crate::kernel::simd;

/// A sliding frame of up to this many rows is summed in row order, so floats round as in Spark.
const MAX_RESUMMED_ROWS: usize = 32;

pub struct WindowAggregate {
    function: AggregateFunctionExpr,
    frame: Frame,
    method: Method,
}

enum Method {
    /// One value for each window partition.
    WholePartition,
    /// The function's state for a frame is the sum of the states of its rows.
    StateSums { is_count: bool },
    /// The value that sorts first in the frame.
    Extremum { descending: bool },
}

impl WindowAggregate {
    /// Returns `None` if no method supports `function` over `frame`.
    pub fn try_new(function: &AggregateFunctionExpr, frame: Frame) -> Option<Self> {
        if function.is_distinct() || !function.order_bys().is_empty() {
            return None;
        }
        let (builtin, field) = (function.fun().inner(), function.field());
        let is_count = builtin.is::<Count>() && function.expressions().len() == 1;
        let method = if builtin.is::<Min>() || builtin.is::<Max>() {
            let data_type = field.data_type();
            let is_supported =
                data_type.is_string() || data_type.is_primitive() && !data_type.is_floating();
            is_supported.then(|| Method::Extremum {
                descending: builtin.is::<Max>(),
            })?
        } else if !(is_count || builtin.is::<Sum>() || builtin.is::<Avg>())
            || !function.groups_accumulator_supported()
        {
            return None;
        } else if frame.start == Bound::Unbounded && frame.end == Bound::Unbounded {
            Method::WholePartition
        } else {
            use DataType::{Decimal128, Float64, Int64, UInt64};
            let is_additive = |data_type: &DataType| {
                matches!(data_type, Int64 | UInt64 | Decimal128(..) | Float64)
            };
            let states = function.state_fields().ok()?;
            (states.iter().all(|state| is_additive(state.data_type())))
                .then_some(Method::StateSums { is_count })?
        };
        Some(Self {
            function: function.clone(),
            frame,
            method,
        })
    }

    pub fn evaluate(&self, rows: &PartitionedBatch) -> Result<ArrayRef> {
        let arguments = evaluate_exprs(&self.function.expressions(), rows.batch)?;
        match self.method {
            Method::WholePartition => {
                let mut group_indexes = Vec::with_capacity(rows.batch.num_rows());
                for (index, partition) in rows.partitions.iter().enumerate() {
                    group_indexes.resize(partition.end, index);
                }
                let mut accumulator = self.function.create_groups_accumulator()?;
                accumulator.update_batch(
                    &arguments,
                    &group_indexes,
                    None,
                    rows.partitions.len(),
                )?;
                let indices = UInt32Array::from(simd::map(&group_indexes, |index| index as u32));
                Ok(take_rows(&accumulator.evaluate(EmitTo::All)?, &indices)?)
            }
            Method::StateSums { is_count } => {
                let (starts, ends) = self.frame.compute_bounds(rows)?;
                let mut accumulator = self.function.create_groups_accumulator()?;
                let sum_state = |state: &ArrayRef| {
                    let sums = match state.data_type() {
                        DataType::Int64 => sum_frames::<Int64Type>,
                        DataType::UInt64 => sum_frames::<UInt64Type>,
                        DataType::Decimal128(..) => sum_frames::<Decimal128Type>,
                        DataType::Float64 => sum_frames::<Float64Type>,
                        other => return internal_err!("cannot sum states of type {other}"),
                    };
                    let nulls = (!is_count).then(|| find_frames_with_values(state, &starts, &ends));
                    Ok(sums(state, &starts, &ends, nulls))
                };
                let states = accumulator.convert_to_state(&arguments, None)?;
                let states: Vec<_> = states.iter().map(sum_state).try_collect()?;
                accumulator.merge_batch(&states, &(0..starts.len()).collect_vec(), starts.len())?;
                accumulator.evaluate(EmitTo::All)
            }
            Method::Extremum { descending } => {
                let (starts, ends) = self.frame.compute_bounds(rows)?;
                find_frame_extrema(&arguments[0], descending, &starts, &ends)
            }
        }
    }
}

/// Returns whether each frame has a non-NULL value.
fn find_frames_with_values(values: &ArrayRef, starts: &[u32], ends: &[u32]) -> NullBuffer {
    let frames = starts.iter().zip(ends);
    let Some(nulls) = values.logical_nulls() else {
        return frames.map(|(start, end)| start < end).collect();
    };
    let mut valid_counts = vec![0u32; values.len() + 1];
    for (row, is_valid) in nulls.iter().enumerate() {
        valid_counts[row + 1] = valid_counts[row] + u32::from(is_valid);
    }
    frames
        .map(|(&start, &end)| valid_counts[start as usize] < valid_counts[end as usize])
        .collect()
}

/// Sums the non-NULL values of each frame in linear time.
///
/// A frame is split at `middle`, and its sum is a suffix sum of the rows before that plus a running
/// sum of the others. Nothing is subtracted, so a float outside a frame does not affect it.
fn sum_frames<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    starts: &[u32],
    ends: &[u32],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let mut values = array.as_primitive::<T>().values().to_vec();
    fill_nulls(&mut values, array.nulls(), T::Native::ZERO);
    let (mut middle, mut summed_end, mut running_sum) = (0, 0, T::Native::ZERO);
    let sum_frame = |(&start, &end): (&u32, &u32)| {
        let (start, end) = (start as usize, end as usize);
        if start > middle {
            // The rows from `middle` on still hold their own values.
            middle = match end - start <= MAX_RESUMMED_ROWS || start >= summed_end {
                true => start,
                false => summed_end,
            };
            for row in (start + 1..middle).rev() {
                values[row - 1] = values[row - 1].add_wrapping(values[row]);
            }
            (summed_end, running_sum) = (middle, T::Native::ZERO);
        }
        for &value in &values[summed_end..end] {
            running_sum = running_sum.add_wrapping(value);
        }
        summed_end = end;
        if start < middle {
            values[start].add_wrapping(running_sum)
        } else {
            running_sum
        }
    };
    let sums = starts.iter().zip(ends).map(sum_frame).collect();
    Arc::new(PrimitiveArray::<T>::new(sums, nulls).with_data_type(array.data_type().clone()))
}

/// Returns the non-NULL value that sorts first in each frame.
fn find_frame_extrema(
    values: &ArrayRef,
    descending: bool,
    starts: &[u32],
    ends: &[u32],
) -> Result<ArrayRef> {
    let compare = make_comparator(values, values, SortOptions::new(descending, false))?;
    // The rows that can still be the result of a frame, in both row order and sort order.
    let (mut candidates, mut next_row) = (VecDeque::new(), 0);
    let find_extremum = |(&start, &end): (&u32, &u32)| {
        for row in (next_row..end).filter(|&row| values.is_valid(row as usize)) {
            while candidates
                .pop_back_if(|last: &mut u32| compare(row as usize, *last as usize).is_le())
                .is_some()
            {}
            candidates.push_back(row);
        }
        next_row = end;
        while candidates.pop_front_if(|first| *first < start).is_some() {}
        candidates.front().copied()
    };
    let indices = starts.iter().zip(ends).map(find_extremum).collect();
    Ok(take_rows(values, &indices)?)
}
