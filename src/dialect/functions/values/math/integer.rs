//! Exact functions of numbers: signs, remainders, bits and digits.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::DataType::{self, Decimal128, Float32, Int8, Int16, Int32, Int64};
use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, i256,
};
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;
use datafusion_spark::function::{bitwise, math};

use crate::dialect::cast::{get_power_of_ten, normalize_type};
use crate::dialect::coercion::get_decimal_digits;
use crate::dialect::functions::scalar::{Call, Parameters, Returns, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{
    Ints, RETURNS_FIRST_TYPE, RETURNS_INT, RETURNS_STRING, Rows, Strings, delegate_call,
};
use crate::dialect::functions::values::arguments::{
    check_argument_count, coerce_numeric, coerce_strictly, find_common_type, get_first_type,
    map_pairs, parameters,
};
use crate::dialect::functions::values::rewritten::define_rewritten_function;

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let number = || Parameters::Custom(coerce_number);
    let bits = || Parameters::Custom(coerce_bits);
    let operands = || Parameters::Custom(coerce_operands);
    let remainder = || Returns::Custom(get_remainder_type);
    vec![
        define_function(&["abs"], number(), RETURNS_FIRST_TYPE, |call| {
            delegate_call(call, &math::abs())
        }),
        define_function(&["negative"], number(), RETURNS_FIRST_TYPE, |call| {
            delegate_call(call, &math::negative())
        }),
        define_rewritten_function(
            &["positive"],
            coerce_number,
            get_first_type,
            |mut arguments, _| Ok(arguments.remove(0)),
        ),
        define_function(&["mod", "try_mod"], operands(), remainder(), |call| {
            compute_remainders(call, false)
        }),
        define_function(&["pmod"], operands(), remainder(), |call| {
            compute_remainders(call, true)
        }),
        define_function(
            &["factorial"],
            parameters!([Int32], 1),
            Returns::Fixed(Int64),
            |call| delegate_call(call, &math::factorial()),
        ),
        define_function(&["bin"], parameters!([Int64], 1), RETURNS_STRING, |call| {
            delegate_call(call, &math::bin())
        }),
        define_function(
            &["conv"],
            parameters!([STRING_TYPE, Int32, Int32], 3),
            RETURNS_STRING,
            convert_bases,
        ),
        define_function(&["shiftleft"], bits(), RETURNS_FIRST_TYPE, |call| {
            delegate_call(call, &bitwise::shiftleft())
        }),
        define_function(&["shiftright"], bits(), RETURNS_FIRST_TYPE, |call| {
            delegate_call(call, &bitwise::shiftright())
        }),
        define_function(
            &["shiftrightunsigned"],
            bits(),
            RETURNS_FIRST_TYPE,
            |call| delegate_call(call, &bitwise::shiftrightunsigned()),
        ),
        define_function(
            &["bit_get", "getbit"],
            bits(),
            Returns::Fixed(Int8),
            |call| delegate_call(call, &bitwise::bit_get()),
        ),
        define_function(
            &["bit_count"],
            Parameters::Fixed(vec![Int64], 1),
            RETURNS_INT,
            |call| delegate_call(call, &bitwise::bit_count()),
        ),
    ]
}

fn coerce_number(types: &[DataType]) -> Result<Vec<DataType>> {
    check_argument_count(types, 1, 1)?;
    match normalize_type(&types[0]) {
        same @ (DataType::Decimal256(..) | DataType::Interval(_) | DataType::Duration(_)) => {
            Ok(vec![same])
        }
        other => coerce_strictly(types, &[coerce_numeric(&other)], 1),
    }
}

/// Coerces an `INT` or `BIGINT`, and a bit position.
fn coerce_bits(types: &[DataType]) -> Result<Vec<DataType>> {
    let is_bigint = types.first().map(normalize_type) == Some(Int64);
    coerce_strictly(types, &[if is_bigint { Int64 } else { Int32 }, Int32], 2)
}

/// Decimal operands keep their own scales, and the others get one type.
fn coerce_operands(types: &[DataType]) -> Result<Vec<DataType>> {
    let typed: Vec<_> = types
        .iter()
        .filter(|data_type| !data_type.is_null())
        .map(coerce_numeric)
        .collect();
    let common = coerce_numeric(&find_common_type(&typed)?);
    let get_parameter = |data_type: &DataType| match get_decimal_digits(&normalize_type(data_type))
    {
        Some((precision, scale)) if common.is_decimal() => Decimal128(precision, scale as i8),
        _ => common.clone(),
    };
    check_argument_count(types, 2, 2)?;
    coerce_strictly(
        types,
        &[get_parameter(&types[0]), get_parameter(&types[1])],
        2,
    )
}

fn get_remainder_type(types: &[DataType]) -> Result<DataType> {
    let (Decimal128(left_precision, left_scale), Decimal128(right_precision, right_scale)) =
        (&types[0], &types[1])
    else {
        return get_first_type(types);
    };
    let integer_digits =
        (*left_precision as i8 - left_scale).min(*right_precision as i8 - right_scale);
    let scale = *left_scale.max(right_scale);
    Ok(Decimal128((integer_digits + scale) as u8, scale))
}

/// With `is_positive`, the result is not negative if the divisor is positive.
fn compute_remainder<T: ArrowNativeTypeOp>(
    dividend: T,
    divisor: T,
    is_positive: bool,
) -> Option<T> {
    let remainder = (!divisor.is_zero()).then(|| dividend.mod_wrapping(divisor))?;
    Some(match is_positive && remainder < T::ZERO {
        true => remainder.add_wrapping(divisor).mod_wrapping(divisor),
        false => remainder,
    })
}

fn compute_remainders(call: &Call, is_positive: bool) -> Result<ArrayRef> {
    fn compute<T: ArrowPrimitiveType>(call: &Call, is_positive: bool) -> Result<ArrayRef> {
        map_pairs::<T, T, T>(call, |dividend, divisor| {
            compute_remainder(dividend, divisor, is_positive)
        })
    }
    match *call.return_type {
        Int8 => compute::<Int8Type>(call, is_positive),
        Int16 => compute::<Int16Type>(call, is_positive),
        Int32 => compute::<Int32Type>(call, is_positive),
        Int64 => compute::<Int64Type>(call, is_positive),
        Float32 => compute::<Float32Type>(call, is_positive),
        Decimal128(precision, scale) => {
            let [dividend_factor, divisor_factor] = [0, 1].map(|index| {
                let digits = get_decimal_digits(&call.arguments[index].data_type());
                i256::from_i128(get_power_of_ten(
                    digits.map_or(0, |(_, own_scale)| scale as u8 - own_scale),
                ))
            });
            map_pairs::<Decimal128Type, Decimal128Type, Decimal128Type>(
                call,
                |dividend, divisor| {
                    let (dividend, divisor) = (
                        i256::from_i128(dividend) * dividend_factor,
                        i256::from_i128(divisor) * divisor_factor,
                    );
                    let remainder = compute_remainder(dividend, divisor, is_positive)?.to_i128()?;
                    Decimal128Type::is_valid_decimal_precision(remainder, precision)
                        .then_some(remainder)
                },
            )
        }
        _ => compute::<Float64Type>(call, is_positive),
    }
}

fn convert_bases(call: &Call) -> Result<ArrayRef> {
    let (texts, sources, targets) = (
        Strings::read(call, 0)?,
        Ints::read(call, 1)?,
        Ints::read(call, 2)?,
    );
    Rows::new(call).write_strings(|row, output| {
        let text = texts.get(row).trim_matches(' ');
        let (source, target) = (sources.get(row), targets.get(row));
        let is_valid = !text.is_empty()
            && (2..=36).contains(&source)
            && (2..=36).contains(&target.unsigned_abs());
        if is_valid {
            convert_base(text, source.unsigned_abs(), target, output);
        }
        Ok(is_valid)
    })
}

/// Converts the leading digits of `text`, saturating at 64 bits. The result is signed if `target`
/// is negative.
fn convert_base(text: &str, source: u32, target: i32, output: &mut String) {
    let (has_minus, digits) = text
        .strip_prefix('-')
        .map_or((false, text), |digits| (true, digits));
    let digits = digits.chars().map_while(|digit| digit.to_digit(source));
    let value = digits.fold(0_u64, |value, digit| {
        value
            .saturating_mul(source.into())
            .saturating_add(digit.into())
    });
    let has_sign_bit = value.cast_signed() < 0;
    let mut value = match (target < 0, has_minus, has_sign_bit) {
        (false, true, true) => u64::MAX,
        (false, true, false) | (true, _, true) => value.wrapping_neg(),
        _ => value,
    };
    if target < 0 && (has_minus || has_sign_bit) {
        output.push('-');
    }
    let base = u64::from(target.unsigned_abs());
    let mut unit = base.pow(value.checked_ilog(base).unwrap_or(0));
    while unit > 0 {
        output.extend(
            char::from_digit((value / unit) as u32, 36).map(|digit| digit.to_ascii_uppercase()),
        );
        (value, unit) = (value % unit, unit / base);
    }
}
