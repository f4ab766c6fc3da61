//! Writes JSON as Jackson does for Spark.

use std::fmt::Write;

use jiter::{Jiter, JiterResult, Peek};

use crate::dialect::cast::write_float;

/// Appends `text` in quotes. Jackson's byte generator `escapes_supplementary` characters, and its
/// character generator does not.
pub fn write_string(text: &str, escapes_supplementary: bool, output: &mut String) {
    output.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => output.extend(['\\', character]),
            '\x08' => output.push_str("\\b"),
            '\t' => output.push_str("\\t"),
            '\n' => output.push_str("\\n"),
            '\x0c' => output.push_str("\\f"),
            '\r' => output.push_str("\\r"),
            _ if character < ' ' || escapes_supplementary && character > '\u{ffff}' => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(output, "\\u{unit:04X}");
                }
            }
            _ => output.push(character),
        }
    }
    output.push('"');
}

/// Appends the comma that precedes an element or a field, unless it is the first.
pub fn write_separator(output: &mut String) {
    if !matches!(output.as_bytes().last(), None | Some(b'[' | b'{')) {
        output.push(',');
    }
}

/// Appends the next value of `parser` without white space, and with normalized numbers and escapes.
pub fn copy_value(
    parser: &mut Jiter,
    escapes_supplementary: bool,
    output: &mut String,
) -> JiterResult<()> {
    // Skipping the value checks its depth, which bounds the recursion.
    copy_valid_value(
        &mut Jiter::new(parser.next_raw()?.get()).with_allow_inf_nan(),
        escapes_supplementary,
        output,
    )
}

fn copy_valid_value(
    parser: &mut Jiter,
    escapes_supplementary: bool,
    output: &mut String,
) -> JiterResult<()> {
    match parser.peek()? {
        Peek::String => write_string(parser.known_str()?, escapes_supplementary, output),
        Peek::Array => {
            output.push('[');
            let mut element = parser.known_array()?;
            while element.is_some() {
                write_separator(output);
                copy_valid_value(parser, escapes_supplementary, output)?;
                element = parser.array_step()?;
            }
            output.push(']');
        }
        Peek::Object => {
            output.push('{');
            let mut key = parser.known_object()?;
            while let Some(name) = key {
                write_separator(output);
                write_string(name, escapes_supplementary, output);
                output.push(':');
                copy_valid_value(parser, escapes_supplementary, output)?;
                key = parser.next_key()?;
            }
            output.push('}');
        }
        peek => match parser.next_raw()?.get() {
            "-0" => output.push('0'),
            text if peek.is_num() && text.contains(['.', 'e', 'E', 'N', 'I']) => {
                write_double(text.parse().unwrap_or(f64::NAN), output);
            }
            text => output.push_str(text),
        },
    }
    Ok(())
}

fn write_double(value: f64, output: &mut String) {
    let quote = if value.is_finite() { "" } else { "\"" };
    output.push_str(quote);
    let _ = write_float(output, value, f64::MANTISSA_DIGITS);
    output.push_str(quote);
}

/// Appends the next value of `parser` as text: a string without its quotes, or else JSON.
pub fn copy_text(parser: &mut Jiter, output: &mut String) -> JiterResult<()> {
    if parser.peek()? != Peek::String {
        return copy_value(parser, true, output);
    }
    output.push_str(parser.known_str()?);
    Ok(())
}
