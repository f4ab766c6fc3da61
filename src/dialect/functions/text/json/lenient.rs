//! Accepts the deviations from JSON that Spark accepts and jiter does not. Valid JSON is parsed
//! once; other text is converted to JSON and parsed again.

use std::fmt::Write;

use datafusion::common::{Result, exec_err};
use jiter::{JiterErrorType, JiterResult, JsonErrorType};

#[derive(Clone, Copy)]
pub struct Leniency {
    /// Whether a string may contain unescaped control characters.
    pub allows_controls: bool,
    /// Replaces an escaped surrogate that has no partner.
    pub replace_surrogate: fn(u16) -> String,
}

/// Applies `parse` to `json`, and to its conversion if that fails. `None` means invalid JSON.
pub fn parse_leniently<T>(
    json: &str,
    leniency: Leniency,
    mut parse: impl FnMut(&str) -> JiterResult<T>,
) -> Result<Option<T>> {
    match parse(json) {
        Ok(value) => Ok(Some(value)),
        Err(error)
            if error.error_type
                == JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) =>
        {
            exec_err!("a JSON value is nested too deeply")
        }
        Err(_) => Ok(parse(&convert_to_json(json, leniency)).ok()),
    }
}

/// Replaces single quotes, and what `leniency` allows.
fn convert_to_json(text: &str, leniency: Leniency) -> String {
    let mut output = String::with_capacity(text.len());
    let (mut characters, mut quote) = (text.chars(), None);
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, '"' | '\'') => {
                quote = Some(character);
                output.push('"');
            }
            (None, _) => output.push(character),
            (Some(opening), _) if opening == character => {
                quote = None;
                output.push('"');
            }
            (_, '"') => output.push_str("\\\""),
            (_, '\\') => {
                let rest = characters.as_str();
                let length = match (
                    read_code_unit(rest),
                    rest.get(5..)
                        .and_then(|next| read_code_unit(next.strip_prefix('\\')?)),
                ) {
                    (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 11,
                    (Some(unit @ 0xd800..0xe000), _) => {
                        output.push_str(&(leniency.replace_surrogate)(unit));
                        characters = rest[5..].chars();
                        continue;
                    }
                    _ => rest.chars().next().map_or(0, char::len_utf8),
                };
                output.extend([
                    if rest.starts_with('\'') { "" } else { "\\" },
                    &rest[..length],
                ]);
                characters = rest[length..].chars();
            }
            (_, '\0'..' ') if leniency.allows_controls => {
                let _ = write!(output, "\\u{:04x}", u32::from(character));
            }
            _ => output.push(character),
        }
    }
    output
}

/// The value of the `uXXXX` at the start of `text`.
fn read_code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok()
}
