//! The common types to which Spark implicitly casts values of different types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::cast::{
    DAY_INTERVAL_TYPE, TIME_INTERVAL_TYPE, get_element_field, get_entry_fields, normalize_type,
};
use super::timestamps::TIMESTAMP_TYPE;

/// Returns the type of a `CASE`, `coalesce`, `array` or `UNION` over values of `types`. A string
/// combines with a number, a date or a timestamp as a string.
pub fn find_wider_type(types: &[DataType]) -> Option<DataType> {
    // Strings come first, because two types without a common type may both combine with a string.
    let (strings, others): (Vec<_>, Vec<_>) =
        (types.iter()).partition(|data_type| normalize_type(data_type) == DataType::Utf8View);
    (strings.into_iter().chain(others))
        .try_fold(DataType::Null, |left, right| widen_pair(&left, right))
}

fn widen_pair(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    if left == right || right.is_null() {
        return Some(left.clone());
    } else if left.is_null() {
        return Some(right.clone());
    }
    let (left, right) = (&normalize_type(left), &normalize_type(right));
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Utf8View, other) | (other, Utf8View) => {
            (other.is_numeric() || other.is_temporal()).then_some(Utf8View)?
        }
        (Date32, Timestamp(..)) | (Timestamp(..), Date32) => TIMESTAMP_TYPE,
        (&DAY_INTERVAL_TYPE, Duration(_)) | (Duration(_), &DAY_INTERVAL_TYPE) => TIME_INTERVAL_TYPE,
        _ if left.is_numeric() && right.is_numeric() => widen_numbers(left, right)?,
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let fields = left
                .iter()
                .zip(right)
                .map(|(left, right)| widen_fields(left, right));
            Struct(fields.collect::<Option<Fields>>()?)
        }
        (Map(entries, _), Map(..)) => {
            let (left_key, left_value) = get_entry_fields(left)?;
            let (right_key, right_value) = get_entry_fields(right)?;
            let key = widen_fields(left_key, right_key)?.with_nullable(false);
            let fields = vec![key, widen_fields(left_value, right_value)?];
            Map(
                Arc::new(Field::new_struct(entries.name(), fields, false)),
                false,
            )
        }
        _ => List(Arc::new(widen_fields(
            get_element_field(left)?,
            get_element_field(right)?,
        )?)),
    })
}

fn widen_fields(left: &FieldRef, right: &FieldRef) -> Option<Field> {
    let data_type = widen_pair(left.data_type(), right.data_type())?;
    Some(Field::new(left.name(), data_type, true))
}

fn widen_numbers(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    if !left.is_decimal() && !right.is_decimal() {
        let mut by_precedence = [Float64, Float32, Int64, Int32, Int16].into_iter();
        return by_precedence.find(|candidate| candidate == left || candidate == right);
    } else if left.is_floating() || right.is_floating() {
        return Some(Float64);
    }
    let (left, right) = (get_decimal_digits(left)?, get_decimal_digits(right)?);
    let integer_digits = (left.0.saturating_sub(left.1)).max(right.0.saturating_sub(right.1));
    let scale = left.1.max(right.1).min(38 - integer_digits);
    Some(Decimal128(integer_digits + scale, scale as i8))
}

/// Returns the precision and scale with which a normalized integer or decimal type takes part in
/// decimal arithmetic.
pub fn get_decimal_digits(data_type: &DataType) -> Option<(u8, u8)> {
    Some(match *data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => (precision, scale.unsigned_abs()),
        _ => return None,
    })
}

/// Returns the type in which `=` and `<` compare two values. A string is converted to the type of
/// the other operand.
pub fn find_comparison_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    match (normalize_type(left), normalize_type(right)) {
        _ if left == right => Some(left.clone()),
        (Utf8View, Decimal128(..)) | (Decimal128(..), Utf8View) => Some(Float64),
        (Utf8View, other) | (other, Utf8View) if !other.is_nested() && !other.is_null() => {
            Some(other)
        }
        (Boolean, other) | (other, Boolean) if other.is_numeric() => Some(other),
        _ => widen_pair(left, right),
    }
}
