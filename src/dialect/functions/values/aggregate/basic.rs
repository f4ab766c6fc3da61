//! Aggregates that are computed by DataFusion's `sum`, `count`, `min`, `max` and collectors.

use std::sync::Arc;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use arrow::datatypes::DataType::{self, Boolean, Decimal128, Decimal256, Float64, Int64};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::functions::core::expr_fn::{coalesce, get_field, r#struct};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::{first_value_udaf, last_value_udaf};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::string_agg::string_agg_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit, try_cast};

use super::call::AggregateCall;
use super::finalizers::{DIVIDE_DECIMAL_SUM, NARROW_DECIMAL_SUM, SELECT_MODE};
use super::placeholder::{Clause, Placeholder};
use super::summary::{SLIDING_AVERAGE, SLIDING_SUM};
use crate::dialect::cast::normalize_type;
use crate::dialect::functions::scalar::STRING_TYPE;
use crate::dialect::functions::values::arguments::{
    check_argument_count, coerce_strictly, coerce_values, get_first_type,
};

/// The digits that a decimal sum has beyond those of its argument.
const EXTRA_SUM_DIGITS: u8 = 10;

pub fn create_functions() -> Vec<Arc<AggregateUDF>> {
    let (get_boolean, get_bigint) = (|_: &[DataType]| Ok(Boolean), |_: &[DataType]| Ok(Int64));
    let get_sum_type = |types: &[DataType]| sum_udaf().return_type(types);
    let get_list_type = |types: &[DataType]| Ok(DataType::new_list(types[0].clone(), true));
    let coerce_boolean = |types: &[DataType]| coerce_strictly(types, &[Boolean], 1);
    let coerce_value = |types: &[DataType]| coerce_values(types, 1, 1);
    let coerce_pair = |types: &[DataType]| coerce_values(types, 2, 2);

    let average = Placeholder::new(
        "avg",
        coerce_average,
        |types| avg_udaf().return_type(types),
        expand_average,
    );
    let all = Placeholder::new("bool_and", coerce_boolean, get_boolean, |call| {
        let function = if call.is_sliding() {
            min_udaf()
        } else {
            bool_and_udaf()
        };
        Ok(call.call_aggregate(function, call.arguments.clone()))
    });
    let any = Placeholder::new("bool_or", coerce_boolean, get_boolean, |call| {
        let function = if call.is_sliding() {
            max_udaf()
        } else {
            bool_or_udaf()
        };
        Ok(call.call_aggregate(function, call.arguments.clone()))
    });
    let list = Placeholder::new("collect_list", coerce_value, get_list_type, expand_collect)
        .with_clause(Clause::IgnoreNulls);
    let string_list = Placeholder::new(
        "string_agg",
        |types| coerce_strictly(types, &[STRING_TYPE, STRING_TYPE], 1),
        |_| Ok(STRING_TYPE),
        |call| expand_string_list(&call, &call.arguments),
    );
    let (first, last) = (define_first_value(), define_last_value());
    let functions = [
        Placeholder::new("sum", coerce_sum, get_sum_type, expand_sum),
        Placeholder::new("try_sum", coerce_sum, get_sum_type, expand_try_sum),
        average.with_name("mean"),
        average.with_name("try_avg"),
        average,
        Placeholder::new("count_if", coerce_boolean, get_bigint, |call| {
            let condition = call.get_argument(0);
            Ok(call
                .with_filter(condition.clone())
                .call_aggregate(count_udaf(), vec![condition]))
        }),
        Placeholder::new(
            "approx_count_distinct",
            |types| coerce_values(types, 1, 2),
            get_bigint,
            |mut call| {
                call.is_distinct = true;
                Ok(call.call_aggregate(count_udaf(), vec![call.get_argument(0)]))
            },
        ),
        all.with_name("every"),
        all,
        any.with_name("any"),
        any.with_name("some"),
        any,
        list.with_name("array_agg"),
        list,
        Placeholder::new("collect_set", coerce_value, get_list_type, |mut call| {
            call.is_distinct = true;
            expand_collect(call)
        })
        .with_clause(Clause::IgnoreNulls),
        string_list,
        Placeholder::new(
            "listagg",
            |types| coerce_strictly(types, &[STRING_TYPE, STRING_TYPE, STRING_TYPE], 1),
            |_| Ok(STRING_TYPE),
            |call| match call.arguments.split_at(call.order_by.len()).1 {
                // DataFusion drops the value from `listagg(value, delimiter ORDER BY key)`.
                [value] if !call.order_by.is_empty() && !value.any_column_refs() => {
                    plan_err!("listagg takes its order from WITHIN GROUP (ORDER BY ..)")
                }
                arguments => expand_string_list(&call, arguments),
            },
        )
        .with_clause(Clause::WithinGroup),
        first.with_name("first"),
        first.with_name("any_value"),
        first,
        last.with_name("last"),
        last,
        Placeholder::new("max_by", coerce_pair, get_first_type, |call| {
            expand_extreme_by(call, true)
        }),
        Placeholder::new("min_by", coerce_pair, get_first_type, |call| {
            expand_extreme_by(call, false)
        }),
        Placeholder::new(
            "mode",
            |types| coerce_values(types, 1, 2),
            get_first_type,
            expand_mode,
        )
        .with_clause(Clause::WithinGroup),
    ];
    functions.map(Placeholder::into_aggregate).into()
}

pub fn define_first_value() -> Placeholder {
    let expand = |call| expand_first_or_last(call, true);
    Placeholder::new(
        "first_value",
        |types| coerce_values(types, 1, 2),
        get_first_type,
        expand,
    )
    .with_clause(Clause::IgnoreNulls)
}

pub fn define_last_value() -> Placeholder {
    let expand = |call| expand_first_or_last(call, false);
    Placeholder::new(
        "last_value",
        |types| coerce_values(types, 1, 2),
        get_first_type,
        expand,
    )
    .with_clause(Clause::IgnoreNulls)
}

fn coerce_sum(types: &[DataType]) -> Result<Vec<DataType>> {
    check_argument_count(types, 1, 1)?;
    let parameter = match normalize_type(&types[0]) {
        same
        @ (Decimal128(..) | Decimal256(..) | DataType::Duration(_) | DataType::Interval(_)) => same,
        DataType::Timestamp(..) => return Ok(vec![Float64]),
        integer if integer.is_integer() => Int64,
        _ => Float64,
    };
    coerce_strictly(types, &[parameter], 1)
}

pub fn coerce_average(types: &[DataType]) -> Result<Vec<DataType>> {
    let types = coerce_sum(types)?;
    Ok(if types == [Int64] {
        vec![Float64]
    } else {
        types
    })
}

fn expand_sum(call: AggregateCall) -> Result<Expr> {
    Ok(match call.argument_types[0] {
        Decimal128(precision, scale) => sum_decimals(&call, precision, scale),
        Float64 if call.is_sliding() => {
            call.call_aggregate(Arc::clone(&SLIDING_SUM), call.arguments.clone())
        }
        _ => call.call_aggregate(sum_udaf(), call.arguments.clone()),
    })
}

fn expand_try_sum(call: AggregateCall) -> Result<Expr> {
    if call.return_type != Int64 {
        return expand_sum(call);
    }
    let value = cast(call.get_argument(0), Decimal128(20, 0));
    Ok(try_cast(
        call.call_aggregate(sum_udaf(), vec![value]),
        Int64,
    ))
}

/// A sum that is NULL if it has more than 38 digits.
fn sum_decimals(call: &AggregateCall, precision: u8, scale: i8) -> Expr {
    let mut value = call.get_argument(0);
    // Three stored values of 38 digits can wrap around to a valid sum in 128 bits. The precision
    // of an expression over several columns is only the bound of its type rules.
    if precision == DECIMAL128_MAX_PRECISION && value.column_refs().len() <= 1 {
        value = cast(value, Decimal256(precision, scale));
    }
    let sum = call.call_aggregate(sum_udaf(), vec![value]);
    match precision + EXTRA_SUM_DIGITS > DECIMAL128_MAX_PRECISION {
        true => NARROW_DECIMAL_SUM.call(vec![sum]),
        false => sum,
    }
}

/// The average of argument 0. DataFusion's `avg` truncates a decimal instead of rounding it.
pub fn expand_average(call: AggregateCall) -> Result<Expr> {
    let arguments = vec![call.get_argument(0)];
    Ok(match call.argument_types[0] {
        Decimal128(precision, scale) => DIVIDE_DECIMAL_SUM.call(vec![
            sum_decimals(&call, precision, scale),
            call.call_aggregate(count_udaf(), arguments),
            call.create_typed_null()?,
        ]),
        Float64 if call.is_sliding() => {
            call.call_aggregate(Arc::clone(&SLIDING_AVERAGE), arguments)
        }
        _ => call.call_aggregate(avg_udaf(), arguments),
    })
}

/// The array of argument 0, or NULL if there is no value.
fn collect_values(mut call: AggregateCall) -> Expr {
    let value = call.get_argument(0);
    if call.null_treatment.take() != Some(NullTreatment::RespectNulls) {
        call = call.with_filter(value.clone().is_not_null());
    }
    call.call_ordered_aggregate(array_agg_udaf(), vec![value], call.order_by.clone())
}

fn expand_collect(call: AggregateCall) -> Result<Expr> {
    let empty = ScalarValue::List(ScalarValue::new_list_nullable(&[], &call.argument_types[0]));
    Ok(coalesce(vec![collect_values(call), lit(empty)]))
}

fn expand_string_list(call: &AggregateCall, arguments: &[Expr]) -> Result<Expr> {
    let arguments = match arguments {
        [value] => vec![value.clone(), lit("")],
        [_, _] => arguments.to_vec(),
        _ => return plan_err!("{} takes a value and an optional delimiter", call.name),
    };
    let joined = call.call_ordered_aggregate(string_agg_udaf(), arguments, call.order_by.clone());
    Ok(cast(joined, STRING_TYPE))
}

fn expand_first_or_last(call: AggregateCall, is_first: bool) -> Result<Expr> {
    let call = call.with_ignore_nulls_argument(1)?;
    let (aggregate, window_function) = match is_first {
        true => (first_value_udaf(), first_value_udwf()),
        false => (last_value_udaf(), last_value_udwf()),
    };
    match call.window {
        Some(_) => call.call_window_function(window_function, call.arguments.clone()),
        None => Ok(call.call_ordered_aggregate(
            aggregate,
            call.arguments.clone(),
            call.order_by.clone(),
        )),
    }
}

fn expand_extreme_by(call: AggregateCall, is_max: bool) -> Result<Expr> {
    let (value, key) = (call.get_argument(0), call.get_argument(1));
    let mut call = call.with_filter(key.clone().is_not_null());
    call.is_distinct = false;
    if call.window.is_none() {
        return Ok(call.call_ordered_aggregate(
            last_value_udaf(),
            vec![value],
            vec![key.sort(is_max, true)],
        ));
    }
    let function = if is_max { max_udaf() } else { min_udaf() };
    let extreme = call.call_aggregate(function, vec![r#struct(vec![key, value])]);
    Ok(get_field(extreme, "c1"))
}

fn expand_mode(mut call: AggregateCall) -> Result<Expr> {
    if call.window.is_some() {
        return not_impl_err!("mode is not supported with OVER");
    }
    // As in Spark, `WITHIN GROUP (ORDER BY x)` resolves a tie to the lowest value.
    let is_descending = call.order_by.pop().is_some_and(|key| !key.asc);
    Ok(SELECT_MODE.call(vec![collect_values(call), lit(is_descending)]))
}
