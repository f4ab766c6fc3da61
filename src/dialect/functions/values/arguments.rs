//! Implicit casts of arguments, and loops over primitive ones.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use crate::dialect::cast::{format_type, normalize_type};
use crate::dialect::coercion::find_wider_type;
use crate::dialect::functions::scalar::Call;

pub type CoerceTypes = fn(&[DataType]) -> Result<Vec<DataType>>;
pub type GetReturnType = fn(&[DataType]) -> Result<DataType>;

/// Parameters of the listed types, of which the first `$required` are required.
macro_rules! parameters {
    ([$($parameter:expr),*], $required:expr) => {
        $crate::dialect::functions::scalar::Parameters::Custom(|types| {
            $crate::dialect::functions::values::arguments::coerce_strictly(
                types,
                &[$($parameter),*],
                $required,
            )
        })
    };
}
pub(super) use parameters;

pub fn get_first_type(types: &[DataType]) -> Result<DataType> {
    Ok(types[0].clone())
}

pub fn is_datetime(data_type: &DataType) -> bool {
    matches!(
        normalize_type(data_type),
        DataType::Date32 | DataType::Timestamp(..)
    )
}

pub fn check_argument_count(types: &[DataType], minimum: usize, maximum: usize) -> Result<()> {
    match types.len() {
        count if count < minimum => plan_err!("expected at least {minimum} arguments, got {count}"),
        count if count > maximum => plan_err!("expected at most {maximum} arguments, got {count}"),
        _ => Ok(()),
    }
}

/// The type of each argument's parameter, if Spark casts the argument to it implicitly. That
/// excludes the casts between numbers, booleans and timestamps.
pub fn coerce_strictly(
    types: &[DataType],
    parameters: &[DataType],
    required: usize,
) -> Result<Vec<DataType>> {
    check_argument_count(types, required, parameters.len())?;
    for (index, (source, target)) in types.iter().zip(parameters).enumerate() {
        if !is_implicit_cast(&normalize_type(source), target) {
            let (source, target) = (format_type(source), format_type(target));
            return plan_err!("argument {} must be {target}, not {source}", index + 1);
        }
    }
    Ok(parameters[..types.len()].to_vec())
}

fn is_implicit_cast(source: &DataType, target: &DataType) -> bool {
    source == target
        || source.is_null()
        || target.is_numeric() && (source.is_numeric() || source.is_string())
        || is_datetime(target) && (is_datetime(source) || source.is_string())
        || target.is_string() && !source.is_nested()
}

pub fn coerce_nothing(types: &[DataType]) -> Result<Vec<DataType>> {
    coerce_values(types, 0, 0)
}

/// Accepts from `minimum` to `maximum` arguments of any type.
pub fn coerce_values(types: &[DataType], minimum: usize, maximum: usize) -> Result<Vec<DataType>> {
    check_argument_count(types, minimum, maximum)?;
    Ok(types.to_vec())
}

/// The parameter type for an argument of a function that accepts every numeric type.
pub fn coerce_numeric(data_type: &DataType) -> DataType {
    Some(normalize_type(data_type))
        .filter(|number| number.is_numeric() && !matches!(number, DataType::Decimal256(..)))
        .unwrap_or(DataType::Float64)
}

/// The type to which all of `types` are cast when they are alternatives for one value.
pub fn find_common_type(types: &[DataType]) -> Result<DataType> {
    find_wider_type(types).ok_or_else(|| {
        plan_datafusion_err!(
            "{} have no common type",
            types.iter().map(format_type).join(", ")
        )
    })
}

/// Applies `operation` to argument 0. `None` becomes NULL.
pub fn map_values<A: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    call: &Call,
    operation: impl Fn(A::Native) -> Option<R::Native>,
) -> Result<ArrayRef> {
    let array = call.get_array(0)?;
    let results = array.as_primitive::<A>().values().iter();
    let results = results.map(|&value| operation(value));
    Ok(collect_results::<R>(call, results, array.nulls()))
}

/// Applies `operation` to arguments 0 and 1. `None` becomes NULL.
pub fn map_pairs<A: ArrowPrimitiveType, B: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    call: &Call,
    operation: impl Fn(A::Native, B::Native) -> Option<R::Native>,
) -> Result<ArrayRef> {
    let (left, right) = (call.get_array(0)?, call.get_array(1)?);
    let pairs = (left.as_primitive::<A>().values().iter()).zip(right.as_primitive::<B>().values());
    let results = pairs.map(|(&left, &right)| operation(left, right));
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    Ok(collect_results::<R>(call, results, nulls.as_ref()))
}

/// Builds the result of `call`, which is NULL for each `None` and wherever `input_nulls` is.
pub fn collect_results<R: ArrowPrimitiveType>(
    call: &Call,
    results: impl Iterator<Item = Option<R::Native>>,
    input_nulls: Option<&NullBuffer>,
) -> ArrayRef {
    let mut validity = Vec::new();
    let unwrap_result = |(row, result): (usize, Option<R::Native>)| {
        result.unwrap_or_else(|| {
            validity.resize(call.row_count, true);
            validity[row] = false;
            R::Native::default()
        })
    };
    let values: Vec<_> = results.enumerate().map(unwrap_result).collect();
    let nulls = (!validity.is_empty()).then(|| NullBuffer::from(validity));
    let array = PrimitiveArray::<R>::new(
        values.into(),
        NullBuffer::union(input_nulls, nulls.as_ref()),
    );
    Arc::new(array.with_data_type(call.return_type.clone()))
}
