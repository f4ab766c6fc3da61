//! `sequence`, over integers and dates.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, IntervalMonthDayNanoArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::ScalarUDF;

use super::lists::ListShape;
use super::types::{create_list_type, find_common_type};
use crate::dialect::cast::{format_type, normalize_type};
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::text::rows::{Column, Rows, check_length};
use crate::dialect::timestamps::{count_month_days, split_epoch_days, to_epoch_days};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let returns = Returns::Custom(|types| Ok(create_list_type(types[0].clone())));
    vec![define_function(
        &["sequence"],
        Parameters::Custom(coerce_sequence),
        returns,
        compute_sequence,
    )]
}

fn coerce_sequence(types: &[DataType]) -> Result<Vec<DataType>> {
    use DataType::{Date32, Interval};
    match types {
        [Date32, Date32] | [Date32, Date32, Interval(_)] => Ok(types.to_vec()),
        [_, _] | [_, _, _] => match normalize_type(&find_common_type(types)?) {
            common_type if common_type.is_integer() => Ok(vec![common_type; types.len()]),
            other => plan_err!("sequence does not support the type {}", format_type(&other)),
        },
        _ => plan_err!("the function does not take {} arguments", types.len()),
    }
}

fn read_as<A: Array + Clone + 'static>(
    call: &Call,
    index: usize,
    data_type: &DataType,
) -> Result<Column<A>> {
    let column = Column::from_value(&call.arguments[index])?;
    column
        .with_array(cast(&column.array, data_type)?)
        .downcast()
}

/// The distance between two elements, in months or else in units: days or integers.
enum Step {
    Units(i64),
    Months(i64),
}

fn read_steps(call: &Call) -> Result<Box<dyn Fn(usize) -> Result<Step>>> {
    if call.arguments[2].data_type().is_integer() {
        let steps: Column<Int64Array> = read_as(call, 2, &DataType::Int64)?;
        return Ok(Box::new(move |row| Ok(Step::Units(steps.get(row)))));
    }
    let steps: Column<IntervalMonthDayNanoArray> =
        read_as(call, 2, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    Ok(Box::new(move |row| match steps.get(row) {
        IntervalMonthDayNano {
            months: 0,
            days,
            nanoseconds: 0,
        } => Ok(Step::Units(days.into())),
        IntervalMonthDayNano {
            months,
            days: 0,
            nanoseconds: 0,
        } => Ok(Step::Months(months.into())),
        _ => exec_err!("sequence: the step must be a number of days or a number of months"),
    }))
}

fn compute_sequence(call: &Call) -> Result<ArrayRef> {
    let starts: Column<Int64Array> = read_as(call, 0, &DataType::Int64)?;
    let stops: Column<Int64Array> = read_as(call, 1, &DataType::Int64)?;
    let get_step = (call.arguments.len() > 2)
        .then(|| read_steps(call))
        .transpose()?;
    let mut elements = Vec::new();
    let shape = ListShape::build(&Rows::new(call), |row| {
        let (start, stop) = (starts.get(row), stops.get(row));
        let step = match &get_step {
            Some(get_step) => get_step(row)?,
            None => Step::Units(if start <= stop { 1 } else { -1 }),
        };
        let (Step::Units(size) | Step::Months(size)) = step;
        if start != stop && size.cmp(&0) != stop.cmp(&start) {
            return exec_err!("sequence: the step {size} does not lead from the start to the stop");
        }
        let step_count = start.abs_diff(stop) / size.unsigned_abs().max(1);
        check_length(elements.len().saturating_add(step_count as usize))?;
        let offsets = (0..=step_count as i64).map(|index| index.wrapping_mul(size));
        let bounds = start.min(stop)..=start.max(stop);
        match step {
            Step::Units(_) => elements.extend(offsets.map(|offset| start.wrapping_add(offset))),
            Step::Months(_) => elements.extend(
                offsets
                    .map(|months| add_months(start, months))
                    .take_while(|days| bounds.contains(days)),
            ),
        }
        Ok(Some(elements.len()))
    })?;
    shape.into_list(cast(
        &Int64Array::from(elements),
        &call.arguments[0].data_type(),
    )?)
}

fn add_months(epoch_days: i64, months: i64) -> i64 {
    let (year, month, day) = split_epoch_days(epoch_days);
    let month_index = year * 12 + month - 1 + months;
    let (year, month) = (month_index.div_euclid(12), month_index.rem_euclid(12) + 1);
    to_epoch_days(year, month, day.min(count_month_days(year, month)))
}
