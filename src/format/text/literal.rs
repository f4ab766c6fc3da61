//! Detects text that has more digits than the type that it is parsed into.

use arrow::datatypes::DataType;

/// The number of significant digits that uniquely identifies any 64-bit float.
const FLOAT64_MAX_DIGITS: usize = 17;

/// Whether a value of `data_type` preserves every digit of `text`, which must parse as that type.
pub fn is_exact_literal(text: &str, data_type: &DataType) -> bool {
    let text = text.trim_ascii();
    match data_type {
        DataType::Decimal128(_, scale) => parse_digits(text)
            .is_none_or(|(digits, exponent)| digits.is_empty() || exponent >= -i64::from(*scale)),
        DataType::Float32 => text.parse::<f32>().ok().is_none_or(|value| {
            // Java and C print a float with up to 9 digits, which need not be the shortest form.
            is_rounded_form(text, value.into())
                || parse_digits(text) == parse_digits(&value.to_string())
        }),
        DataType::Float64 => text.parse::<f64>().ok().is_none_or(|value| {
            let digit_count = parse_digits(text).map_or(0, |(digits, _)| digits.len());
            is_rounded_form(text, value)
                || value.is_normal() && digit_count < FLOAT64_MAX_DIGITS - 1
        }),
        DataType::Timestamp(..) => get_fraction(text).len() <= 6,
        DataType::Date32 => {
            let time = text
                .split_once([' ', 'T', 't'])
                .map_or("", |(_, time)| time);
            !time.contains(|c| matches!(c, '1'..='9'))
        }
        _ => true,
    }
}

/// Whether `text` is `value` rounded to as many significant digits as `text` has.
fn is_rounded_form(text: &str, value: f64) -> bool {
    let Some(number) = parse_digits(text) else {
        return true;
    };
    let precision = number.0.len().saturating_sub(1).min(u16::MAX as usize - 1);
    parse_digits(&format!("{value:.precision$e}")) == Some(number)
}

/// The significant digits of a decimal number, and the power of ten of the last one.
fn parse_digits(text: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let mantissa = mantissa.trim_start_matches(['+', '-']);
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = [integer, fraction].concat();
    if !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = all_digits.trim_end_matches('0');
    let shift = (all_digits.len() - digits.len()) as i64 - fraction.len() as i64;
    let exponent = match digits.is_empty() {
        true => 0,
        false => exponent.parse::<i64>().ok()?.saturating_add(shift),
    };
    Some((digits.trim_start_matches('0').to_owned(), exponent))
}

/// The digits after a timestamp's decimal point, without trailing zeros.
fn get_fraction(text: &str) -> &str {
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let end = fraction.find(|c: char| !c.is_ascii_digit());
    fraction[..end.unwrap_or(fraction.len())].trim_end_matches('0')
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType::*;
    use arrow::datatypes::TimeUnit;

    use super::is_exact_literal;

    #[test]
    fn detects_digits_that_the_type_drops() {
        let timestamp = Timestamp(TimeUnit::Microsecond, None);
        for (data_type, exact, inexact) in [
            (
                Decimal128(3, 1),
                &["1.2", "01.200", "12e-1", "0E-10"][..],
                &["1.24", "1e-2"][..],
            ),
            (
                Float32,
                &["0.1", "0.100000001", "NaN", "-0.0"],
                &["16777217", "0.10000000001"],
            ),
            (
                Float64,
                &["0.1", "0.10000000000000001", "1e23"],
                &["9007199254740993", "1e400"],
            ),
            (
                timestamp,
                &["2024-01-01 00:00:00.123456000"],
                &["2024-01-01 00:00:00.1234567Z"],
            ),
            (
                Date32,
                &["2024-01-01", "2024-01-01 00:00:00.0"],
                &["2024-01-01T10:00:00"],
            ),
        ] {
            for text in exact {
                assert!(is_exact_literal(text, &data_type), "{text} as {data_type}");
            }
            for text in inexact {
                assert!(!is_exact_literal(text, &data_type), "{text} as {data_type}");
            }
        }
    }
}
