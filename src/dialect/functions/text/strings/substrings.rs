//! The functions that return a part of a string.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, StringViewArray};
use arrow::datatypes::DataType::{self, Int32};
use datafusion::common::{Result, exec_err};
use datafusion::functions::string;
use datafusion::logical_expr::ScalarUDF;

use super::offsets::{Searcher, count_characters, find_nth_backward, get_substring, resolve_range};
use crate::dialect::functions::scalar::{
    Call, Parameters, STRING_TYPE, coerce_arguments, define_function,
};
use crate::dialect::functions::text::rows::{
    BINARY_TYPE, Bytes, Ints, RETURNS_FIRST_TYPE, RETURNS_STRING, Rows, Strings, delegate_call,
    delegate_with_arguments,
};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define = |names, types: &[DataType], required_count, kernel| {
        let parameters = Parameters::Fixed(types.to_vec(), required_count);
        define_function(names, parameters, RETURNS_STRING, kernel)
    };
    let two_strings = [STRING_TYPE, STRING_TYPE];
    let delimited = [STRING_TYPE, STRING_TYPE, Int32];
    vec![
        define_function(
            &["substr", "substring"],
            Parameters::Custom(|types| {
                coerce_arguments(types, &[get_text_type(types), Int32, Int32], 2)
            }),
            RETURNS_FIRST_TYPE,
            compute_substr,
        ),
        define_function(
            &["left"],
            Parameters::Custom(|types| coerce_arguments(types, &[get_text_type(types), Int32], 2)),
            RETURNS_FIRST_TYPE,
            |call| select_substrings(call, &Ints::read_or(call, 2, 1)?, &Ints::read(call, 1)?),
        ),
        define_function(
            &["overlay"],
            Parameters::Custom(|types| {
                let text_type = get_text_type(types);
                coerce_arguments(types, &[text_type.clone(), text_type, Int32, Int32], 3)
            }),
            RETURNS_FIRST_TYPE,
            compute_overlay,
        ),
        define(&["right"], &[STRING_TYPE, Int32], 2, compute_right),
        define(&["substring_index"], &delimited, 3, compute_substring_index),
        define(&["split_part"], &delimited, 3, compute_split_part),
        define(&["btrim"], &two_strings, 1, |call| {
            delegate_call(call, &string::btrim())
        }),
        define(&["trim"], &two_strings, 1, |call| {
            trim_strings(call, &string::btrim())
        }),
        define(&["ltrim"], &two_strings, 1, |call| {
            trim_strings(call, &string::ltrim())
        }),
        define(&["rtrim"], &two_strings, 1, |call| {
            trim_strings(call, &string::rtrim())
        }),
    ]
}

/// `BINARY` if the first argument has that type, and otherwise `STRING`.
pub fn get_text_type(types: &[DataType]) -> DataType {
    match types.first() {
        Some(first) if first.is_binary() => BINARY_TYPE,
        _ => STRING_TYPE,
    }
}

/// Spark takes the characters to remove first, and DataFusion's `function` takes them last.
fn trim_strings(call: &Call, function: &ScalarUDF) -> Result<ArrayRef> {
    delegate_with_arguments(
        call,
        function,
        call.arguments.iter().rev().cloned().collect(),
    )
}

fn get_byte_range(bytes: &[u8], position: i32, length: i32) -> &[u8] {
    let range = resolve_range(position, length, || bytes.len());
    &bytes[range.start.min(bytes.len())..range.end.min(bytes.len())]
}

fn compute_substr(call: &Call) -> Result<ArrayRef> {
    select_substrings(
        call,
        &Ints::read(call, 1)?,
        &Ints::read_or(call, 2, i32::MAX)?,
    )
}

fn select_substrings(call: &Call, positions: &Ints, lengths: &Ints) -> Result<ArrayRef> {
    if call.return_type.is_binary() {
        let values = Bytes::read(call, 0)?;
        return Rows::new(call).map::<BinaryArray, _>(|row| {
            get_byte_range(values.get(row), positions.get(row), lengths.get(row))
        });
    }
    let texts = Strings::read(call, 0)?;
    Rows::new(call).map::<StringViewArray, _>(|row| {
        get_substring(texts.get(row), positions.get(row), lengths.get(row))
    })
}

fn compute_right(call: &Call) -> Result<ArrayRef> {
    let (texts, lengths) = (Strings::read(call, 0)?, Ints::read(call, 1)?);
    Rows::new(call).map::<StringViewArray, _>(|row| match lengths.get(row) {
        ..=0 => "",
        length => get_substring(texts.get(row), -length, length),
    })
}

fn compute_overlay(call: &Call) -> Result<ArrayRef> {
    let (positions, lengths) = (Ints::read(call, 2)?, Ints::read_or(call, 3, -1)?);
    let get_bounds = |row, replacement_length: usize| {
        let (position, length) = (positions.get(row), lengths.get(row));
        let length = if length < 0 {
            replacement_length as i32
        } else {
            length
        };
        (position.saturating_sub(1), position.saturating_add(length))
    };
    if call.return_type.is_binary() {
        let (values, replacements) = (Bytes::read(call, 0)?, Bytes::read(call, 1)?);
        return Rows::new(call).write_bytes(|row, output| {
            let (value, replacement) = (values.get(row), replacements.get(row));
            let (prefix_length, suffix_position) = get_bounds(row, replacement.len());
            output.extend(get_byte_range(value, 1, prefix_length));
            output.extend(replacement);
            output.extend(get_byte_range(value, suffix_position, i32::MAX));
            Ok(true)
        });
    }
    let (texts, replacements) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    Rows::new(call).write_strings(|row, output| {
        let (text, replacement) = (texts.get(row), replacements.get(row));
        let (prefix_length, suffix_position) = get_bounds(row, count_characters(replacement));
        let prefix = get_substring(text, 1, prefix_length);
        output.extend([
            prefix,
            replacement,
            get_substring(text, suffix_position, i32::MAX),
        ]);
        Ok(true)
    })
}

fn compute_substring_index(call: &Call) -> Result<ArrayRef> {
    let (texts, delimiters) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (counts, searcher) = (Ints::read(call, 2)?, Searcher::new(call, 1));
    Rows::new(call).map::<StringViewArray, _>(|row| {
        let (text, delimiter, count) = (texts.get(row), delimiters.get(row), counts.get(row));
        if delimiter.is_empty() || count == 0 {
            ""
        } else if count > 0 {
            let offset = searcher.find_nth(text, delimiter, 0, count.unsigned_abs());
            offset.map_or(text, |offset| &text[..offset])
        } else {
            let offset = find_nth_backward(text, delimiter, text.len(), count.unsigned_abs());
            offset.map_or(text, |offset| &text[offset + delimiter.len()..])
        }
    })
}

fn compute_split_part(call: &Call) -> Result<ArrayRef> {
    let (texts, delimiters) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (numbers, searcher) = (Ints::read(call, 2)?, Searcher::new(call, 1));
    Rows::new(call).try_map::<StringViewArray, _>(|row| {
        let (text, delimiter, number) = (texts.get(row), delimiters.get(row), numbers.get(row));
        let distance = number.unsigned_abs() as usize;
        let index = match number {
            0 => return exec_err!("split_part: the part number must not be 0"),
            _ if delimiter.is_empty() => return Ok(Some(if distance == 1 { text } else { "" })),
            1.. => Some(distance - 1),
            _ => (text.matches(delimiter).count() + 1).checked_sub(distance),
        };
        let find_delimiter = |start| searcher.find(text, delimiter, start);
        let start = index.and_then(|index| {
            (0..index).try_fold(0, |start, _| Some(find_delimiter(start)? + delimiter.len()))
        });
        Ok(Some(start.map_or("", |start| {
            &text[start..find_delimiter(start).unwrap_or(text.len())]
        })))
    })
}
