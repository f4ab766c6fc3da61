//! Gives numeric and interval literals their types and values.

use arrow::compute::kernels::cast_utils::{
    IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config,
};
use arrow::datatypes::IntervalDayTime;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};

use crate::dialect::cast::parse_decimal;
use crate::dialect::timestamps::MICROS_PER_DAY;

/// Parses a number with an optional sign and an uppercase suffix.
pub(super) fn parse_number(text: &str) -> Result<ScalarValue> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let parse_double = || digits.parse::<f64>().ok().filter(|value| value.is_finite());
    let value = match &text[digits.len()..] {
        "Y" => digits.parse::<i8>().ok().map(Into::into),
        "S" => digits.parse::<i16>().ok().map(Into::into),
        "L" => digits.parse::<i64>().ok().map(Into::into),
        "F" => digits
            .parse::<f32>()
            .ok()
            .filter(|value| value.is_finite())
            .map(Into::into),
        "D" => parse_double().map(Into::into),
        "" if digits.contains(['e', 'E']) => parse_double().map(Into::into),
        "" if let Ok(value) = digits.parse::<i32>() => Some(value.into()),
        "" if let Ok(value) = digits.parse::<i64>() => Some(value.into()),
        _ => parse_exact_decimal(digits),
    };
    value.ok_or_else(|| plan_datafusion_err!("the number {text} is out of range for its type"))
}

/// Parses `text` as a decimal with the smallest precision that keeps every written digit.
fn parse_exact_decimal(text: &str) -> Option<ScalarValue> {
    let (significand, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let fraction_length = significand
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len());
    let scale = (fraction_length as i64 - i64::from(exponent.parse::<i32>().ok()?)).max(0);
    let scale = u8::try_from(scale).ok().filter(|&scale| scale <= 38)?;
    let unscaled = parse_decimal(text, 38, scale as i8)?;
    let digit_count = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    Some(ScalarValue::Decimal128(
        Some(unscaled),
        digit_count.max(scale),
        scale as i8,
    ))
}

/// Parses the text of an interval. One that mixes months with days keeps DataFusion's type.
pub(super) fn parse_interval(text: &str) -> Result<ScalarValue> {
    let interval =
        parse_interval_month_day_nano_config(text, IntervalParseConfig::new(IntervalUnit::Second));
    let interval =
        interval.map_err(|_| plan_datafusion_err!("'{text}' is not a valid interval"))?;
    let lowercase = text.to_lowercase();
    let has_time_unit = ["hour", "minute", "second"]
        .iter()
        .any(|unit| lowercase.contains(unit));
    let micros = (MICROS_PER_DAY.checked_mul(interval.days.into()))
        .and_then(|micros| micros.checked_add(interval.nanoseconds / 1000));
    Ok(
        match (interval.months, interval.days, interval.nanoseconds) {
            (months, 0, 0)
                if months != 0 || lowercase.contains("month") || lowercase.contains("year") =>
            {
                ScalarValue::IntervalYearMonth(Some(months))
            }
            (0, days, 0) if !has_time_unit => {
                ScalarValue::IntervalDayTime(Some(IntervalDayTime::new(days, 0)))
            }
            (0, _, nanoseconds) if nanoseconds % 1000 == 0 && micros.is_some() => {
                ScalarValue::DurationMicrosecond(micros)
            }
            _ => ScalarValue::IntervalMonthDayNano(Some(interval)),
        },
    )
}
