//! Recognizes DataFusion's window functions, and evaluates them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt32Array, UInt64Array};
use arrow::compute::concat;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::lead_lag::WindowShift;
use datafusion::functions_window::rank::Rank;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{SlidingAggregateWindowExpr, StandardWindowFunctionExpr};
use datafusion::physical_plan::windows::{
    PlainAggregateWindowExpr, StandardWindowExpr, WindowExpr, WindowUDFExpr,
};
use itertools::Itertools;

use super::aggregates::WindowAggregate;
use super::frames::{Frame, PartitionedBatch};
use crate::kernel::select::gather::take_rows;

pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    /// `lead` or `lag`: the argument `offset` rows later, or `default`.
    Shift {
        offset: isize,
        default: ScalarValue,
    },
    Aggregate(Box<WindowAggregate>),
    /// Any function, evaluated by DataFusion for one window partition at a time.
    Builtin,
}

impl WindowFunction {
    /// Returns `None` if only [`Self::Builtin`] can evaluate `expr`.
    pub fn try_new(expr: &dyn WindowExpr) -> Option<Self> {
        let any = expr.as_any();
        if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
            let function = standard
                .get_standard_func_expr()
                .as_any()
                .downcast_ref::<WindowUDFExpr>()?;
            let builtin = function.fun().inner();
            return match builtin.name() {
                _ if builtin.is::<RowNumber>() => Some(Self::RowNumber),
                _ if builtin.is::<WindowShift>() => Self::try_new_shift(function),
                _ if !builtin.is::<Rank>() => None,
                "rank" => Some(Self::Rank),
                "dense_rank" => Some(Self::DenseRank),
                "percent_rank" => Some(Self::PercentRank),
                _ => None,
            };
        }
        let function = (any
            .downcast_ref()
            .map(PlainAggregateWindowExpr::get_aggregate_expr))
        .or_else(|| {
            any.downcast_ref()
                .map(SlidingAggregateWindowExpr::get_aggregate_expr)
        })?;
        let aggregate =
            WindowAggregate::try_new(function, Frame::try_from_builtin(expr.get_window_frame())?)?;
        // DataFusion has no accessor for the `FILTER` clause. If this text changes, every function is
        // assumed to have one.
        let has_no_filter = format!("{expr:?}").ends_with(" filter: None }");
        has_no_filter.then(|| Self::Aggregate(Box::new(aggregate)))
    }

    fn try_new_shift(function: &WindowUDFExpr) -> Option<Self> {
        let get_literal = |index: usize, default: ScalarValue| match function.args().get(index) {
            Some(argument) => Some(argument.downcast_ref::<Literal>()?.value().clone()),
            None => Some(default),
        };
        let offset = get_literal(1, 1i64.into())?
            .cast_to(&DataType::Int32)
            .ok()?;
        let row_count = i32::try_from(offset).ok()?.unsigned_abs() as usize;
        let default = get_literal(2, ScalarValue::Null)?
            .cast_to(function.field().ok()?.data_type())
            .ok()?;
        // The rows that the evaluator reads show its direction, and are unbounded for `IGNORE NULLS`.
        let evaluator = function.create_evaluator().ok()?;
        let row = usize::MAX / 2;
        let rows = evaluator.get_range(row, usize::MAX).ok()?;
        let is_supported =
            row_count > 0 && rows.len() <= row_count + 1 && !default.data_type().is_null();
        let offset = if evaluator.is_causal() {
            -(row_count as isize)
        } else {
            row_count as isize
        };
        is_supported.then_some(Self::Shift { offset, default })
    }

    pub fn evaluate(&self, expr: &dyn WindowExpr, rows: &PartitionedBatch) -> Result<ArrayRef> {
        let to_array = |numbers: Vec<u64>| Arc::new(UInt64Array::from(numbers)) as ArrayRef;
        Ok(match self {
            Self::RowNumber => {
                to_array(rows.map_rows(|partition, row| (row - partition.start + 1) as u64))
            }
            Self::Rank => to_array(rows.map_peer_groups(|partition, group, _| {
                (group.start - partition.start + 1) as u64
            })?),
            Self::DenseRank => to_array(rows.map_peer_groups(|_, _, index| index as u64 + 1)?),
            Self::PercentRank => Arc::new(Float64Array::from(rows.map_peer_groups(
                |partition, group, _| {
                    (group.start - partition.start) as f64 / (partition.len() - 1).max(1) as f64
                },
            )?)),
            Self::Shift { offset, default } => {
                let indices = UInt32Array::from(rows.map_rows(|partition, row| {
                    let source = row.checked_add_signed(*offset);
                    source
                        .filter(|row| partition.contains(row))
                        .map(|row| row as u32)
                }));
                let shifted = take_rows(&expr.evaluate_args(rows.batch)?[0], &indices)?;
                match indices.into_parts().2.filter(|_| !default.is_null()) {
                    Some(nulls) => zip(
                        &BooleanArray::from(nulls.into_inner()),
                        &shifted,
                        &default.to_scalar()?,
                    )?,
                    None => shifted,
                }
            }
            Self::Aggregate(aggregate) => aggregate.evaluate(rows)?,
            Self::Builtin => {
                let partitions = rows.partitions.iter();
                let results: Vec<_> = partitions
                    .map(|partition| {
                        expr.evaluate(&rows.batch.slice(partition.start, partition.len()))
                    })
                    .try_collect()?;
                concat(&results.iter().map(AsRef::as_ref).collect_vec())?
            }
        })
    }
}
