//! Variances, regressions, percentiles and histograms.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Float64, Int32, Int64};
use arrow::datatypes::Field;
use datafusion::common::{Result, plan_err};
use datafusion::functions_aggregate::average::avg_udaf;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};

use super::basic::{coerce_average, expand_average};
use super::call::AggregateCall;
use super::finalizers::{DECODE_DOUBLES, ENCODE_DOUBLE};
use super::placeholder::{Clause, Placeholder};
use super::summary::{
    APPROXIMATE_PERCENTILE, EXACT_PERCENTILE, HISTOGRAM, create_summary_functions,
};
use crate::dialect::functions::values::arguments::{
    check_argument_count, coerce_numeric, coerce_strictly, is_datetime,
};
use crate::dialect::timestamps::TIMESTAMP_TYPE;

const DEFAULT_ACCURACY: i64 = 10_000;

pub fn create_functions() -> Vec<Arc<AggregateUDF>> {
    let coerce_ordered_set = |types: &[DataType]| coerce_percentile(types, Float64, 2);
    let get_exact_type = |types: &[DataType]| Ok(get_percentile_type(Float64, &types[1]));
    let approximate = Placeholder::new(
        "percentile_approx",
        |types| coerce_percentile(types, coerce_summarized_value(types), 3),
        |types| Ok(get_percentile_type(types[0].clone(), &types[1])),
        |call| {
            let accuracy = call
                .arguments
                .get(2)
                .cloned()
                .unwrap_or(lit(DEFAULT_ACCURACY));
            summarize_as_doubles(
                &call,
                &APPROXIMATE_PERCENTILE,
                vec![call.get_argument(1), accuracy],
            )
        },
    );
    let placeholders = [
        Placeholder::new(
            "percentile",
            |types| coerce_percentile(types, Float64, 3),
            get_exact_type,
            |call| Ok(expand_percentile(&call, call.get_argument(1), false)),
        ),
        Placeholder::new(
            "median",
            |types| coerce_strictly(types, &[Float64], 1),
            |_| Ok(Float64),
            |call| Ok(expand_percentile(&call, lit(0.5), false)),
        ),
        Placeholder::new(
            "percentile_cont",
            coerce_ordered_set,
            get_exact_type,
            |call| Ok(expand_percentile(&call, call.get_argument(1), false)),
        )
        .with_clause(Clause::WithinGroup),
        Placeholder::new(
            "percentile_disc",
            coerce_ordered_set,
            get_exact_type,
            |call| Ok(expand_percentile(&call, call.get_argument(1), true)),
        )
        .with_clause(Clause::WithinGroup),
        approximate.with_name("approx_percentile"),
        approximate,
        Placeholder::new(
            "histogram_numeric",
            |types| coerce_strictly(types, &[coerce_summarized_value(types), Int32], 2),
            |types| {
                let fields = vec![
                    Field::new("x", types[0].clone(), true),
                    Field::new("y", Float64, true),
                ];
                Ok(DataType::new_list(DataType::Struct(fields.into()), true))
            },
            |call| summarize_as_doubles(&call, &HISTOGRAM, vec![call.get_argument(1)]),
        ),
        Placeholder::new(
            "regr_count",
            coerce_regression,
            |_| Ok(Int64),
            |call| {
                let call = select_regression_argument(call, 0)?;
                Ok(call.call_aggregate(count_udaf(), vec![call.get_argument(0)]))
            },
        ),
        Placeholder::new(
            "regr_avgy",
            coerce_regression,
            |types| avg_udaf().return_type(&types[..1]),
            |call| expand_average(select_regression_argument(call, 0)?),
        ),
        Placeholder::new(
            "regr_avgx",
            coerce_regression,
            |types| avg_udaf().return_type(&types[1..]),
            |call| expand_average(select_regression_argument(call, 1)?),
        ),
    ];
    let placeholders = placeholders.into_iter().map(Placeholder::into_aggregate);
    placeholders.chain(create_summary_functions()).collect()
}

/// The parameter type for a first argument whose type the result keeps.
fn coerce_summarized_value(types: &[DataType]) -> DataType {
    match types.first() {
        Some(DataType::Timestamp(..)) => TIMESTAMP_TYPE,
        Some(date) if is_datetime(date) => DataType::Date32,
        other => other.map_or(Float64, coerce_numeric),
    }
}

/// Coerces a value, one percentage or an array of them, and an optional integer.
fn coerce_percentile(
    types: &[DataType],
    value: DataType,
    maximum_count: usize,
) -> Result<Vec<DataType>> {
    check_argument_count(types, 2, maximum_count)?;
    let mut element_types = types.to_vec();
    if let DataType::List(element) = &types[1] {
        element_types[1] = element.data_type().clone();
    }
    let mut parameters = coerce_strictly(&element_types, &[value, Float64, Int64], 2)?;
    parameters[1] = get_percentile_type(Float64, &types[1]);
    Ok(parameters)
}

fn get_percentile_type(value: DataType, percentages: &DataType) -> DataType {
    match percentages {
        DataType::List(_) => DataType::new_list(value, true),
        _ => value,
    }
}

fn expand_percentile(call: &AggregateCall, percentages: Expr, is_discrete: bool) -> Expr {
    let is_descending = call.order_by.first().is_some_and(|key| !key.asc);
    let mut arguments = vec![call.get_argument(0)];
    arguments.extend(
        call.arguments
            .get(2)
            .map(|frequency| cast(frequency.clone(), Float64)),
    );
    arguments.extend([percentages, lit(is_discrete), lit(is_descending)]);
    call.call_aggregate(Arc::clone(&EXACT_PERCENTILE), arguments)
}

/// Applies `function` to argument 0 as a double, and converts its result back.
fn summarize_as_doubles(
    call: &AggregateCall,
    function: &Arc<AggregateUDF>,
    mut parameters: Vec<Expr>,
) -> Result<Expr> {
    parameters.insert(0, ENCODE_DOUBLE.call(vec![call.get_argument(0)]));
    let summary = call.call_aggregate(Arc::clone(function), parameters);
    Ok(DECODE_DOUBLES.call(vec![summary, call.create_typed_null()?]))
}

fn coerce_regression(types: &[DataType]) -> Result<Vec<DataType>> {
    check_argument_count(types, 2, 2)?;
    Ok([coerce_average(&types[..1])?, coerce_average(&types[1..])?].concat())
}

/// Makes argument `index` the first, and restricts the call to rows that have both arguments.
fn select_regression_argument(mut call: AggregateCall, index: usize) -> Result<AggregateCall> {
    if call.is_distinct {
        return plan_err!("{} does not take DISTINCT", call.name);
    }
    call.arguments.swap(0, index);
    call.argument_types.swap(0, index);
    let is_complete = call
        .get_argument(0)
        .is_not_null()
        .and(call.get_argument(1).is_not_null());
    Ok(call.with_filter(is_complete))
}
