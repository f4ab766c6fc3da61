//! Casts between numeric types.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray, Decimal128Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::*;
use datafusion::common::Result;

use super::format::write_float;
use super::parse_number::parse_decimal;
use super::types::CastMode;

/// Returns 10 to the power of `exponent`, which is at most 38.
pub fn get_power_of_ten(exponent: u8) -> i128 {
    Decimal128Type::MAX_FOR_EACH_PRECISION[usize::from(exponent)] + 1
}

/// Divides by a nonzero `divisor`, and rounds a tie away from zero.
pub fn divide_half_up<T: ArrowNativeTypeOp>(dividend: T, divisor: T) -> T {
    let get_magnitude = |value: T| match value.is_lt(T::ZERO) {
        true => value.neg_wrapping(),
        false => value,
    };
    let quotient = dividend.div_wrapping(divisor);
    let remainder = get_magnitude(dividend.sub_wrapping(quotient.mul_wrapping(divisor)));
    if remainder.is_lt(get_magnitude(divisor).sub_wrapping(remainder)) {
        quotient
    } else if dividend.is_lt(T::ZERO) == divisor.is_lt(T::ZERO) {
        quotient.add_wrapping(T::ONE)
    } else {
        quotient.sub_wrapping(T::ONE)
    }
}

/// Casts `array` to `target`. Both have normalized numeric types.
pub(super) fn cast_number(array: &ArrayRef, target: &DataType, mode: CastMode) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (array.data_type(), target) {
        (_, &Decimal128(precision, scale)) => {
            let decimals = cast_to_decimal(array, precision, scale)?;
            Arc::new(decimals.with_precision_and_scale(precision, scale)?)
        }
        (&Decimal128(_, scale), _) => {
            let decimals = array.as_primitive::<Decimal128Type>();
            let unit = get_power_of_ten(scale.unsigned_abs());
            match target {
                Float64 => Arc::new(decimals.unary::<_, Float64Type>(|unscaled| {
                    match unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
                        true => unscaled as i64 as f64 / unit as f64,
                        false => round_to_float(unscaled, scale),
                    }
                })),
                Float32 => Arc::new(
                    decimals.unary::<_, Float32Type>(|unscaled| round_to_float(unscaled, scale)),
                ),
                _ => {
                    let integers = decimals.unary_opt(|unscaled| match mode {
                        CastMode::Legacy => Some((unscaled / unit) as i64),
                        CastMode::Try => (unscaled / unit).try_into().ok(),
                    });
                    narrow_integers(integers, target, mode)?
                }
            }
        }
        _ if target.is_floating() || mode == CastMode::Try => cast(array, target)?,
        (Float32 | Float64, _) => {
            let doubles = cast(array, &Float64)?;
            // As in Java, a float saturates at the limits of INT before it wraps to a smaller type.
            let integers = (doubles.as_primitive::<Float64Type>()).unary(|value| match target {
                Int64 => value as i64,
                _ => (value as i32).into(),
            });
            narrow_integers(integers, target, mode)?
        }
        _ => narrow_integers(cast(array, &Int64)?.as_primitive().clone(), target, mode)?,
    })
}

fn round_to_float<T: FromStr + Default>(unscaled: i128, scale: i8) -> T {
    format!("{unscaled}e-{scale}").parse().unwrap_or_default()
}

/// Casts `integers` to the integer type `target`.
pub(super) fn narrow_integers(
    integers: Int64Array,
    target: &DataType,
    mode: CastMode,
) -> Result<ArrayRef> {
    Ok(match target {
        _ if mode == CastMode::Try => cast(&integers, target)?,
        DataType::Int8 => Arc::new(integers.unary::<_, Int8Type>(|value| value as i8)),
        DataType::Int16 => Arc::new(integers.unary::<_, Int16Type>(|value| value as i16)),
        DataType::Int32 => Arc::new(integers.unary::<_, Int32Type>(|value| value as i32)),
        _ => Arc::new(integers),
    })
}

fn cast_to_decimal(array: &ArrayRef, precision: u8, scale: i8) -> Result<Decimal128Array> {
    let limit = get_power_of_ten(precision).unsigned_abs();
    let check_precision = |unscaled: i128| (unscaled.unsigned_abs() < limit).then_some(unscaled);
    let unit = get_power_of_ten(scale.unsigned_abs());
    Ok(match *array.data_type() {
        DataType::Decimal128(_, source_scale) => {
            let factor = get_power_of_ten(scale.abs_diff(source_scale));
            (array.as_primitive::<Decimal128Type>()).unary_opt(|unscaled| {
                check_precision(match scale >= source_scale {
                    true => unscaled.checked_mul(factor)?,
                    false => divide_half_up(unscaled, factor),
                })
            })
        }
        DataType::Float32 | DataType::Float64 => {
            let (doubles, unit) = (cast(array, &DataType::Float64)?, unit as f64);
            doubles.as_primitive::<Float64Type>().unary_opt(|value| {
                // Spark rounds the decimal text of `value`. Below 1e12 the product differs from it
                // by less than 0.001, which matters only near a tie.
                let product = value * unit;
                if product.abs() < 1e12 && (product.abs().fract() - 0.5).abs() > 0.01 {
                    return check_precision((product.round() as i64).into());
                }
                let mut text = String::new();
                write_float(&mut text, value, f64::MANTISSA_DIGITS).ok()?;
                parse_decimal(&text, precision, scale)
            })
        }
        _ => (cast(array, &DataType::Int64)?.as_primitive::<Int64Type>())
            .unary_opt(|value| check_precision(i128::from(value).checked_mul(unit)?)),
    })
}
