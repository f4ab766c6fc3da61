//! Scalar functions that the replacements of aggregates apply to their inputs and results.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, ListArray, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, cast, partition, sort_to_indices, take};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DecimalType, FieldRef, Float64Type, Int64Type,
};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::ScalarUDF;
use jiff::tz::TimeZone;

use crate::dialect::cast::cast_array;
use crate::dialect::functions::scalar::{Call, Parameters, Returns, define_function};
use crate::dialect::functions::values::arguments::{map_pairs, map_values};

/// Spark averages decimals as doubles if the result has at most this precision.
const MAX_DOUBLE_DIGITS: u8 = 15;

type LazyFunction = LazyLock<Arc<ScalarUDF>>;

/// Converts a sum to 38 digits, or to NULL if it has more.
pub static NARROW_DECIMAL_SUM: LazyFunction = LazyLock::new(|| {
    let get_type = |types: &[DataType]| match types {
        [DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale)] => {
            Ok(DataType::Decimal128(38, *scale))
        }
        _ => report_invalid_types(),
    };
    define_finalizer("narrow_decimal_sum", get_type, |call| {
        let check = |sum: i128| Decimal128Type::is_valid_decimal_precision(sum, 38).then_some(sum);
        match call.arguments[0].data_type() {
            DataType::Decimal128(..) => map_values::<Decimal128Type, Decimal128Type>(call, check),
            _ => map_values::<Decimal256Type, Decimal128Type>(call, |sum| check(sum.to_i128()?)),
        }
    })
});

/// Computes an average from a sum, a count, and a NULL of the result type.
pub static DIVIDE_DECIMAL_SUM: LazyFunction = LazyLock::new(|| {
    let get_type = |types: &[DataType]| match types {
        [
            DataType::Decimal128(_, sum_scale),
            DataType::Int64,
            result @ DataType::Decimal128(_, scale),
        ] if (0..=4).contains(&scale.saturating_sub(*sum_scale)) => Ok(result.clone()),
        _ => report_invalid_types(),
    };
    define_finalizer("divide_decimal_sum", get_type, divide_decimal_sum)
});

/// Selects the most frequent element of an array: the lowest one, or the highest if argument 1 is true.
pub static SELECT_MODE: LazyFunction = LazyLock::new(|| {
    let get_type = |types: &[DataType]| match types {
        [DataType::List(element), DataType::Boolean] => Ok(element.data_type().clone()),
        _ => report_invalid_types(),
    };
    define_finalizer("select_mode", get_type, select_mode)
});

/// Converts a number, or the days or microseconds of a date or timestamp, to a double.
pub static ENCODE_DOUBLE: LazyFunction = LazyLock::new(|| {
    let get_type = |types: &[DataType]| match types {
        [_] => Ok(DataType::Float64),
        _ => report_invalid_types(),
    };
    define_finalizer("encode_double", get_type, |call| {
        let array = call.get_array(0)?;
        let numbers = cast(&array, get_storage_type(array.data_type()))?;
        cast_array(&numbers, &DataType::Float64, &TimeZone::UTC)
    })
});

/// Reverses [`ENCODE_DOUBLE`] for a double or an array of them, given a NULL of the result type.
pub static DECODE_DOUBLES: LazyFunction = LazyLock::new(|| {
    let get_type = |types: &[DataType]| match types {
        [_, result] => Ok(result.clone()),
        _ => report_invalid_types(),
    };
    define_finalizer("decode_doubles", get_type, |call| {
        decode_doubles(&call.get_array(0)?, call.return_type)
    })
});

/// The functions above, so that a worker can decode a plan that contains them.
pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let functions = [
        &NARROW_DECIMAL_SUM,
        &DIVIDE_DECIMAL_SUM,
        &SELECT_MODE,
        &ENCODE_DOUBLE,
        &DECODE_DOUBLES,
    ];
    functions.map(|function| Arc::clone(function)).into()
}

fn define_finalizer(
    name: &'static str,
    get_type: fn(&[DataType]) -> Result<DataType>,
    kernel: fn(&Call) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let parameters = Parameters::Custom(|types| Ok(types.to_vec()));
    define_function(&[name], parameters, Returns::Custom(get_type), kernel)
}

fn report_invalid_types() -> Result<DataType> {
    plan_err!("this function is only for the plans of aggregates")
}

fn divide_decimal_sum(call: &Call) -> Result<ArrayRef> {
    let (DataType::Decimal128(_, sum_scale), &DataType::Decimal128(precision, scale)) =
        (call.arguments[0].data_type(), call.return_type)
    else {
        return plan_err!("divide_decimal_sum needs decimals");
    };
    let factor = 10_i128.pow((scale - sum_scale) as u32);
    map_pairs::<Decimal128Type, Int64Type, Decimal128Type>(call, |sum, count| {
        let (magnitude, count) = (sum.checked_abs()?, i128::from(count));
        let whole = magnitude.checked_div(count)?;
        let scaled_remainder = (magnitude - whole * count) * factor;
        let fraction = scaled_remainder / count;
        let truncated = whole.checked_mul(factor)?.checked_add(fraction)?;
        let rounds_up = match (2 * (scaled_remainder - fraction * count)).cmp(&count) {
            // The error of Spark's two divisions can put a tie below its decimal value.
            Ordering::Equal if precision <= MAX_DOUBLE_DIGITS => {
                let average = magnitude as f64 / count as f64 / 10_f64.powi(sum_scale.into());
                average >= (truncated as f64 + 0.5) / 10_f64.powi(scale.into())
            }
            ordering => ordering.is_ge(),
        };
        let average = truncated.checked_add(rounds_up.into())? * sum.signum();
        Decimal128Type::is_valid_decimal_precision(average, precision).then_some(average)
    })
}

fn select_mode(call: &Call) -> Result<ArrayRef> {
    let options = SortOptions {
        descending: call.get_constant(1) == Some(&ScalarValue::from(true)),
        nulls_first: false,
    };
    let lists = call.get_array(0)?;
    let lists = lists.as_list::<i32>();
    let find_mode = |(values, &offset): (Option<ArrayRef>, &i32)| {
        let Some(values) = values else {
            return Ok(None);
        };
        let order = sort_to_indices(&values, Some(options), None)?;
        let runs = partition(&[take(&values, &order, None)?])?.ranges();
        let longest_run = runs.into_iter().rev().max_by_key(Range::len);
        Ok(longest_run.map(|run| offset as u64 + u64::from(order.value(run.start))))
    };
    let indices = lists.iter().zip(lists.value_offsets()).map(find_mode);
    Ok(take(
        lists.values(),
        &indices.collect::<Result<UInt64Array>>()?,
        None,
    )?)
}

fn get_storage_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Date32 => &DataType::Int32,
        DataType::Timestamp(..) => &DataType::Int64,
        data_type => data_type,
    }
}

/// An array of structs is decoded from the consecutive values of each struct's fields.
fn decode_doubles(doubles: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    match (
        target,
        doubles.as_list_opt::<i32>(),
        doubles.as_primitive_opt::<Float64Type>(),
    ) {
        (DataType::List(element), Some(lists), _) => {
            let width = match element.data_type() {
                DataType::Struct(fields) => fields.len().max(1) as i32,
                _ => 1,
            };
            let offsets = OffsetBuffer::new(
                lists
                    .offsets()
                    .iter()
                    .map(|offset| offset / width)
                    .collect(),
            );
            let values = decode_doubles(lists.values(), element.data_type())?;
            Ok(Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                values,
                lists.nulls().cloned(),
            )?))
        }
        (DataType::Struct(fields), _, Some(doubles)) => {
            let decode_field = |(index, field): (usize, &FieldRef)| {
                let values: Float64Array =
                    doubles.iter().skip(index).step_by(fields.len()).collect();
                decode_doubles(&(Arc::new(values) as ArrayRef), field.data_type())
            };
            let columns = fields
                .iter()
                .enumerate()
                .map(decode_field)
                .collect::<Result<_>>()?;
            Ok(Arc::new(StructArray::try_new(
                fields.clone(),
                columns,
                None,
            )?))
        }
        _ => Ok(cast(
            &cast_array(doubles, get_storage_type(target), &TimeZone::UTC)?,
            target,
        )?),
    }
}
