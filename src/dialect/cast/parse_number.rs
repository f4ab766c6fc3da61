//! Parses numbers and booleans as Spark's casts do. Each function returns `None` for invalid text.

use std::str::FromStr;

use super::types::CastMode;

/// Removes leading and trailing spaces and ASCII control characters.
pub(super) fn trim_text(text: &str) -> &str {
    let is_blank = |byte: &&u8| **byte <= b' ' || **byte == 0x7f;
    let text = &text[text.as_bytes().iter().take_while(is_blank).count()..];
    &text[..text.len() - text.as_bytes().iter().rev().take_while(is_blank).count()]
}

/// Returns whether `text` starts with `-`, and the text after its sign.
fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    let text = trim_text(text);
    let is_any = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_any(["true", "t", "yes", "y", "1"]);
    (is_true || is_any(["false", "f", "no", "n", "0"])).then_some(is_true)
}

pub(super) fn parse_integer(text: &str, mode: CastMode) -> Option<i64> {
    if let Ok(value) = text.parse() {
        return Some(value);
    }
    let text = trim_text(text);
    match text.split_once('.') {
        None => text.parse().ok(),
        Some((_, fraction))
            if mode == CastMode::Try || !fraction.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            None
        }
        Some(("" | "+" | "-", _)) => Some(0),
        Some((integer, _)) => integer.parse().ok(),
    }
}

/// Parses the syntax of Java's `Double.parseDouble`, and Spark's spellings of infinity and NaN.
pub(super) fn parse_float<T: FromStr + PartialEq>(text: &str) -> Option<T> {
    let text = trim_text(text);
    let (is_negative, unsigned) = split_sign(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        // Rust accepts a sign before any spelling of NaN, and Java only before this one.
        return match unsigned {
            "NaN" => unsigned.parse().ok(),
            _ if unsigned.len() < text.len() && unsigned.eq_ignore_ascii_case("nan") => None,
            _ => text.parse().ok(),
        };
    }
    let text = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    text.parse().ok().or_else(|| {
        let value = parse_hexadecimal_float(split_sign(text).1)?;
        let sign = if is_negative { "-" } else { "" };
        format!("{sign}{value:e}").parse().ok()
    })
}

/// Parses an unsigned literal such as `0x1.8p3`.
fn parse_hexadecimal_float(text: &str) -> Option<f64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"))?;
    let (significand, exponent) = digits.split_once(['p', 'P'])?;
    let (integer, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    let digits = format!("{integer}{fraction}");
    let value = u128::from_str_radix(&digits, 16).ok();
    let value = value.filter(|_| !digits.starts_with('+'))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    Some(value as f64 * exponent.exp2())
}

/// Returns the unscaled value of `text` at `scale`, rounded half up, if it has at most `precision`
/// digits.
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Option<i128> {
    let (is_negative, text) = split_sign(trim_text(text));
    let (significand, exponent) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
        Some(index) => (&text[..index], text[index + 1..].parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (integer, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    if integer.is_empty() && fraction.is_empty() {
        return None;
    }
    // The number of digits that precede the point of the unscaled value.
    let mut remaining_count = integer.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut rounds_up) = (0u128, false);
    for byte in integer.bytes().chain(fraction.bytes()) {
        let digit = char::from(byte).to_digit(10)?;
        if remaining_count > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        }
        rounds_up |= remaining_count == 0 && digit >= 5;
        remaining_count -= 1;
    }
    if remaining_count > 0 && value != 0 {
        value = value.checked_mul(10u128.checked_pow(remaining_count.try_into().ok()?)?)?;
    }
    let value = value.checked_add(rounds_up.into())?;
    let value = (value < 10u128.checked_pow(precision.into())?).then_some(value as i128)?;
    Some(if is_negative { -value } else { value })
}
