//! The functions that return a part of a JSON string, or NULL if it is invalid.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;
use jiter::{Jiter, JiterResult, Peek};

use super::lenient::{Leniency, parse_leniently};
use super::path::{parse_path, select_values};
use super::writer::copy_text;
use crate::dialect::functions::scalar::{Call, Returns, STRING_TYPE, define_function};
use crate::dialect::functions::text::collections::{build_string_lists, create_list_type};
use crate::dialect::functions::text::rows::{
    RETURNS_INT, RETURNS_STRING, Rows, Strings, take_strings,
};

/// A noncharacter that stands for the `\u` of an unpaired surrogate while a document is parsed.
const SURROGATE_MARKER: char = '\u{ffff}';
const LENIENCY: Leniency = Leniency {
    allows_controls: true,
    replace_surrogate: |unit| format!("{SURROGATE_MARKER}{unit:04X}"),
};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_function(
            &["get_json_object"],
            take_strings(2),
            RETURNS_STRING,
            compute_get_json_object,
        ),
        define_function(
            &["get_json_field"],
            take_strings(2),
            RETURNS_STRING,
            compute_get_json_field,
        ),
        define_function(
            &["json_array_length"],
            take_strings(1),
            RETURNS_INT,
            compute_json_array_length,
        ),
        define_function(
            &["json_object_keys"],
            take_strings(1),
            Returns::Fixed(create_list_type(STRING_TYPE)),
            compute_json_object_keys,
        ),
    ]
}

/// Sets `output` to what `extract` writes for `json`. Returns false for NULL.
fn extract_text(
    json: &str,
    output: &mut String,
    mut extract: impl FnMut(&mut Jiter, &mut String) -> JiterResult<bool>,
) -> Result<bool> {
    let mut attempt_count = 0;
    let is_found = parse_leniently(json, LENIENCY, |json| {
        attempt_count += 1;
        output.clear();
        extract(&mut Jiter::new(json), output)
    })?;
    if attempt_count > 1 && output.contains(SURROGATE_MARKER) {
        // Spark escapes an unpaired surrogate in JSON, and returns NULL for a string that has one.
        if !output.starts_with(['{', '[']) {
            return Ok(false);
        }
        *output = output.replace(SURROGATE_MARKER, "\\u");
    }
    Ok(is_found == Some(true))
}

fn compute_get_json_object(call: &Call) -> Result<ArrayRef> {
    let (documents, paths) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (mut path, mut steps) = ("", None);
    Rows::new(call).write_strings(|row, output| {
        if path != paths.get(row) {
            path = paths.get(row);
            steps = parse_path(path);
        }
        let Some(steps) = &steps else {
            return Ok(false);
        };
        extract_text(documents.get(row), output, |parser, output| {
            select_values(parser, steps, output)
        })
    })
}

/// One column of `json_tuple`: the last top-level field with the given name that is not null.
fn compute_get_json_field(call: &Call) -> Result<ArrayRef> {
    let (documents, names) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    Rows::new(call).write_strings(|row, output| {
        let name = names.get(row);
        extract_text(documents.get(row), output, |parser, output| {
            let (mut key, mut is_found) = (parser.next_object()?, false);
            while let Some(other) = key {
                if other == name && parser.peek()? != Peek::Null {
                    output.clear();
                    copy_text(parser, output)?;
                    is_found = true;
                } else {
                    parser.next_skip()?;
                }
                key = parser.next_key()?;
            }
            Ok(is_found)
        })
    })
}

fn compute_json_array_length(call: &Call) -> Result<ArrayRef> {
    let documents = Strings::read(call, 0)?;
    Rows::new(call).try_map::<Int32Array, _>(|row| {
        parse_leniently(documents.get(row), LENIENCY, |json| {
            let mut parser = Jiter::new(json);
            let (mut element, mut length) = (parser.next_array()?, 0);
            while let Some(peek) = element {
                parser.known_skip(peek)?;
                (element, length) = (parser.array_step()?, length + 1);
            }
            Ok(length)
        })
    })
}

fn compute_json_object_keys(call: &Call) -> Result<ArrayRef> {
    let documents = Strings::read(call, 0)?;
    let leniency = Leniency {
        replace_surrogate: |_| "?".to_string(),
        ..LENIENCY
    };
    build_string_lists(call, |row, elements| {
        let keys = parse_leniently(documents.get(row), leniency, |json| {
            let (mut parser, mut keys) = (Jiter::new(json), Vec::new());
            let mut key = parser.next_object()?;
            while let Some(name) = key {
                keys.push(name.to_string());
                parser.next_skip()?;
                key = parser.next_key()?;
            }
            Ok(keys)
        })?;
        elements.extend(keys.iter().flatten().map(Some));
        Ok(keys.is_some())
    })
}
