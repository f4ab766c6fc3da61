//! Ranking and offset functions.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Int32, Int64};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, plan_err};
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::functions_window::nth_value::nth_value_udwf;
use datafusion::functions_window::ntile::ntile_udwf;
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, WindowUDF, cast, lit, when};

use super::basic::{define_first_value, define_last_value};
use super::call::AggregateCall;
use super::placeholder::Placeholder;
use crate::dialect::functions::values::arguments::{
    coerce_nothing, coerce_strictly, coerce_values, get_first_type,
};

pub fn create_functions() -> Vec<Arc<WindowUDF>> {
    let get_int = |_: &[DataType]| Ok(Int32);
    let functions = [
        Placeholder::new("row_number", coerce_nothing, get_int, |call| {
            expand_ranking(call, row_number_udwf())
        }),
        Placeholder::new("rank", coerce_nothing, get_int, |call| {
            expand_ranking(call, rank_udwf())
        }),
        Placeholder::new("dense_rank", coerce_nothing, get_int, |call| {
            expand_ranking(call, dense_rank_udwf())
        }),
        Placeholder::new(
            "ntile",
            |types| coerce_strictly(types, &[Int64], 1),
            get_int,
            |call| expand_ranking(call, ntile_udwf()),
        ),
        Placeholder::new("lag", coerce_shift, get_first_type, |call| {
            expand_shift(call, lag_udwf())
        }),
        Placeholder::new("lead", coerce_shift, get_first_type, |call| {
            expand_shift(call, lead_udwf())
        }),
        Placeholder::new(
            "nth_value",
            |types| coerce_offset(coerce_values(types, 2, 3)?),
            get_first_type,
            |call| {
                let call = call.with_ignore_nulls_argument(2)?;
                call.call_window_function(nth_value_udwf(), call.arguments.clone())
            },
        ),
        define_first_value(),
        define_last_value(),
    ];
    functions.map(Placeholder::into_window_function).into()
}

/// DataFusion's ranks are unsigned 64-bit integers.
fn expand_ranking(call: AggregateCall, function: Arc<WindowUDF>) -> Result<Expr> {
    Ok(cast(
        call.call_window_function(function, call.arguments.clone())?,
        Int32,
    ))
}

fn coerce_offset(mut types: Vec<DataType>) -> Result<Vec<DataType>> {
    match types.get_mut(1) {
        Some(offset) if offset.is_integer() => *offset = Int64,
        Some(offset) => return plan_err!("the offset must be an integer, not {offset}"),
        None => {}
    }
    Ok(types)
}

/// Casts the default to the type of the value.
fn coerce_shift(types: &[DataType]) -> Result<Vec<DataType>> {
    let mut types = coerce_offset(coerce_values(types, 1, 4)?)?;
    if let [value, _, default, ..] = &mut types[..] {
        match value.is_null() {
            true => *value = default.clone(),
            false => *default = value.clone(),
        }
    }
    Ok(types)
}

fn expand_shift(call: AggregateCall, function: Arc<WindowUDF>) -> Result<Expr> {
    let call = call.with_ignore_nulls_argument(3)?;
    let shift = |arguments| call.call_window_function(Arc::clone(&function), arguments);
    match &call.arguments[..] {
        // DataFusion accepts only a constant default.
        [value, offset, default] if !is_constant(default)? => {
            let shifted = shift(vec![value.clone(), offset.clone()])?;
            let marker = match call.null_treatment {
                Some(NullTreatment::IgnoreNulls) => {
                    when(value.clone().is_not_null(), lit(true)).end()?
                }
                _ => lit(true),
            };
            let is_missing = shift(vec![marker, offset.clone()])?.is_null();
            when(is_missing, default.clone()).otherwise(shifted)
        }
        arguments => shift(arguments.to_vec()),
    }
}

fn is_constant(expr: &Expr) -> Result<bool> {
    let is_variable = expr.exists(|expr| {
        Ok(expr.is_volatile_node()
            || matches!(
                expr,
                Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_)
            ))
    })?;
    Ok(!is_variable)
}
