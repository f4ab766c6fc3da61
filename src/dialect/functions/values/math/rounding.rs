//! `round`, `bround`, `floor` and `ceil`.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Decimal128, Float32, Float64, Int32, Int64};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{ReturnFieldArgs, ScalarUDF};

use crate::dialect::cast::{get_power_of_ten, normalize_type};
use crate::dialect::coercion::get_decimal_digits;
use crate::dialect::functions::scalar::{Call, Parameters};
use crate::dialect::functions::values::arguments::{
    check_argument_count, coerce_numeric, coerce_strictly, collect_results, map_values,
};
use crate::dialect::functions::values::literal_typed::LiteralTypedFunction;

const EXACT_POWERS_OF_TEN: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];
/// Below this bound, a tie has at most 15 digits, which a double preserves.
const MAX_SCALED_MAGNITUDE: f64 = 1e14;

#[derive(Clone, Copy)]
enum Mode {
    HalfUp,
    HalfEven,
    Floor,
    Ceiling,
}

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let nearest = || Parameters::Custom(|types| coerce_with_scale(types, coerce_numeric));
    let directed = || Parameters::Custom(coerce_directed);
    let functions = [
        LiteralTypedFunction::new(&["round"], nearest(), get_rounded_type, |call| {
            round_numbers(call, Mode::HalfUp)
        }),
        LiteralTypedFunction::new(&["bround"], nearest(), get_rounded_type, |call| {
            round_numbers(call, Mode::HalfEven)
        }),
        LiteralTypedFunction::new(&["floor"], directed(), get_directed_type, |call| {
            round_directed(call, Mode::Floor, f64::floor)
        }),
        LiteralTypedFunction::new(
            &["ceil", "ceiling"],
            directed(),
            get_directed_type,
            |call| round_directed(call, Mode::Ceiling, f64::ceil),
        ),
    ];
    functions.map(LiteralTypedFunction::build).into()
}

fn coerce_with_scale(
    types: &[DataType],
    coerce_value: fn(&DataType) -> DataType,
) -> Result<Vec<DataType>> {
    check_argument_count(types, 1, 2)?;
    coerce_strictly(types, &[coerce_value(&types[0]), Int32], 1)
}

fn coerce_directed(types: &[DataType]) -> Result<Vec<DataType>> {
    if types.len() == 1 {
        return coerce_with_scale(types, |value| match coerce_numeric(value) {
            Float32 => Float64,
            integer if integer.is_integer() => Int64,
            other => other,
        });
    }
    coerce_with_scale(types, |value| {
        let (precision, scale) = match normalize_type(value) {
            Float32 => (14, 7),
            Float64 => (30, 15),
            other => get_decimal_digits(&other).unwrap_or((38, 18)),
        };
        Decimal128(precision, scale as i8)
    })
}

fn get_rounded_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let value_type = arguments.arg_fields[0].data_type();
    let &Decimal128(precision, value_scale) = value_type else {
        return Ok(value_type.clone());
    };
    let scale = match arguments.scalar_arguments.get(1) {
        Some(Some(ScalarValue::Int32(Some(scale)))) => i64::from(*scale),
        // Any other literal is NULL, or has not been cast yet.
        None | Some(Some(_)) => 0,
        Some(None) => {
            return plan_err!("the scale to which a DECIMAL is rounded must be an integer literal");
        }
    };
    // Rounding up can add a digit.
    let integer_digits = i64::from(precision) - i64::from(value_scale) + 1;
    let new_scale = scale.min(value_scale.into()).max(0);
    let new_precision = (integer_digits + new_scale).max(1 - scale).min(38);
    Ok(Decimal128(new_precision as u8, new_scale as i8))
}

fn get_directed_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    match (
        arguments.arg_fields[0].data_type(),
        arguments.arg_fields.len(),
    ) {
        (integral @ Decimal128(_, 0), 1) => Ok(integral.clone()),
        (Decimal128(..), _) => get_rounded_type(arguments),
        _ => Ok(Int64),
    }
}

fn round_directed(call: &Call, mode: Mode, round: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    match call.arguments[0].data_type() {
        Float64 => map_values::<Float64Type, Int64Type>(call, |value| Some(round(value) as i64)),
        Int64 => call.get_array(0),
        _ => round_numbers(call, mode),
    }
}

fn round_numbers(call: &Call, mode: Mode) -> Result<ArrayRef> {
    let round_integer =
        move |value: i64, scale| round_decimal(value.into(), 0, scale, mode).unwrap_or(0);
    match (call.arguments[0].data_type(), call.return_type) {
        (Decimal128(_, value_scale), &Decimal128(precision, _)) => {
            map_with_scale::<Decimal128Type>(call, |value, scale| {
                let rounded = round_decimal(value, value_scale.into(), scale, mode)?;
                Decimal128Type::is_valid_decimal_precision(rounded, precision).then_some(rounded)
            })
        }
        (Float64, _) => map_with_scale::<Float64Type>(call, |value, scale| {
            Some(round_double(value, scale, mode))
        }),
        (Float32, _) => map_with_scale::<Float32Type>(call, |value, scale| {
            Some(round_double(value.into(), scale, mode) as f32)
        }),
        // A result that overflows wraps around.
        (DataType::Int8, _) => map_with_scale::<Int8Type>(call, |value, scale| {
            Some(round_integer(value.into(), scale) as i8)
        }),
        (DataType::Int16, _) => map_with_scale::<Int16Type>(call, |value, scale| {
            Some(round_integer(value.into(), scale) as i16)
        }),
        (Int32, _) => map_with_scale::<Int32Type>(call, |value, scale| {
            Some(round_integer(value.into(), scale) as i32)
        }),
        _ => map_with_scale::<Int64Type>(call, |value, scale| {
            Some(round_integer(value, scale) as i64)
        }),
    }
}

fn map_with_scale<T: ArrowPrimitiveType>(
    call: &Call,
    round: impl Fn(T::Native, i32) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let constant_scale = match call.get_constant(1) {
        Some(&ScalarValue::Int32(scale)) => scale,
        _ => (call.arguments.len() == 1).then_some(0),
    };
    if let Some(scale) = constant_scale {
        return map_values::<T, T>(call, |value| round(value, scale));
    }
    let (values, scales) = (call.get_array(0)?, call.get_array(1)?);
    let pairs = values
        .as_primitive::<T>()
        .values()
        .iter()
        .zip(scales.as_primitive::<Int32Type>());
    let results = pairs.map(|(&value, scale)| round(value, scale?));
    Ok(collect_results::<T>(call, results, values.nulls()))
}

impl Mode {
    /// Whether an inexact value rounds away from zero. `to_half` compares the dropped part with half a unit.
    #[inline]
    fn rounds_away(self, to_half: Ordering, is_negative: bool, is_odd: bool) -> bool {
        match self {
            Mode::HalfUp => to_half.is_ge(),
            Mode::HalfEven => to_half.is_gt() | (to_half.is_eq() & is_odd),
            Mode::Floor => is_negative,
            Mode::Ceiling => !is_negative,
        }
    }
}

/// Removes the last `digit_count` digits of `value`.
#[inline]
fn drop_digits(value: i128, digit_count: u64, mode: Mode) -> i128 {
    let magnitude = value.unsigned_abs();
    let unit = match digit_count {
        0..=38 => get_power_of_ten(digit_count as u8).unsigned_abs(),
        _ => u128::MAX,
    };
    let quotient = match (u64::try_from(magnitude), u64::try_from(unit)) {
        (Ok(magnitude), Ok(unit)) => (magnitude / unit).into(),
        _ => magnitude / unit,
    };
    let remainder = magnitude - quotient * unit;
    let rounds_away = (remainder != 0)
        & mode.rounds_away(
            remainder.cmp(&(unit - remainder)),
            value < 0,
            quotient % 2 == 1,
        );
    (quotient + u128::from(rounds_away))
        .cast_signed()
        .wrapping_mul(value.signum())
}

/// Returns the unscaled result, whose scale is `scale` limited to `0..=value_scale`.
#[inline]
fn round_decimal(value: i128, value_scale: i32, scale: i32, mode: Mode) -> Option<i128> {
    if scale >= value_scale {
        return Some(value);
    }
    match drop_digits(value, value_scale.abs_diff(scale).into(), mode) {
        rounded if scale >= 0 || rounded == 0 => Some(rounded),
        rounded => rounded.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?),
    }
}

/// Rounds the shortest decimal that identifies `value`, so 1.005 becomes 1.01 although the double
/// is less than 1.005. A result of zero is positive.
#[inline]
fn round_double(value: f64, scale: i32, mode: Mode) -> f64 {
    if let Some(factor) = usize::try_from(scale)
        .ok()
        .and_then(|scale| EXACT_POWERS_OF_TEN.get(scale))
        && value.abs() * factor < MAX_SCALED_MAGNITUDE
    {
        let truncated = (value.abs() * factor) as i64;
        // The division is correctly rounded, so `value` equals `tie` only if its decimal is the tie.
        let tie = (truncated as f64 + 0.5) / factor;
        let rounds_away =
            mode.rounds_away(value.abs().total_cmp(&tie), value < 0.0, truncated % 2 == 1);
        return ((truncated + i64::from(rounds_away)) as f64 / factor).copysign(value) + 0.0;
    }
    round_decimal_text(value, scale, mode).unwrap_or(value)
}

/// Returns `None` if `value` is not finite, or has no digit to drop.
fn round_decimal_text(value: f64, scale: i32, mode: Mode) -> Option<f64> {
    let text = format!("{value:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let value_scale = fraction.len() as i64 - exponent.parse::<i64>().ok()?;
    let digit_count = u64::try_from(value_scale - i64::from(scale)).ok()?;
    let rounded = drop_digits([whole, fraction].concat().parse().ok()?, digit_count, mode);
    format!("{rounded}e{}", -i64::from(scale)).parse().ok()
}
