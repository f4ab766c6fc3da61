//! The functions that find, replace or compare strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, StringViewArray};
use arrow::datatypes::DataType::{self, Int32};
use datafusion::common::utils::datafusion_strsim::levenshtein;
use datafusion::common::{Result, exec_err};
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::ScalarUDF;

use super::offsets::{Searcher, count_characters, find_nth_backward, find_offset};
use crate::dialect::functions::scalar::{
    Call, Parameters, STRING_TYPE, coerce_arguments, define_function,
};
use crate::dialect::functions::text::rows::{
    Ints, RETURNS_BOOLEAN, RETURNS_INT, RETURNS_STRING, Rows, Strings, delegate_call, take_strings,
};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let take_strings_and_ints =
        |int_count| Parameters::Fixed([vec![STRING_TYPE; 2], vec![Int32; int_count]].concat(), 2);
    vec![
        define_function(
            &["instr"],
            take_strings_and_ints(2),
            RETURNS_INT,
            compute_instr,
        ),
        define_function(
            &["locate", "position"],
            take_strings_and_ints(1),
            RETURNS_INT,
            compute_locate,
        ),
        define_function(
            &["levenshtein"],
            take_strings_and_ints(1),
            RETURNS_INT,
            compute_levenshtein,
        ),
        define_function(&["find_in_set"], take_strings(2), RETURNS_INT, |call| {
            delegate_call(call, &unicode::find_in_set())
        }),
        define_function(
            &["contains"],
            take_strings(2),
            RETURNS_BOOLEAN,
            compute_contains,
        ),
        define_function(&["startswith"], take_strings(2), RETURNS_BOOLEAN, |call| {
            delegate_call(call, &string::starts_with())
        }),
        define_function(&["endswith"], take_strings(2), RETURNS_BOOLEAN, |call| {
            delegate_call(call, &string::ends_with())
        }),
        define_function(
            &["replace"],
            Parameters::Fixed(vec![STRING_TYPE; 3], 2),
            RETURNS_STRING,
            compute_replace,
        ),
        define_function(
            &["elt"],
            Parameters::Custom(|types| coerce_choices(types, Int32)),
            RETURNS_STRING,
            compute_elt,
        ),
        define_function(
            &["field"],
            Parameters::Custom(|types| coerce_choices(types, STRING_TYPE)),
            RETURNS_INT,
            compute_field,
        ),
    ]
}

/// A parameter of `first_type`, and one or more strings.
fn coerce_choices(types: &[DataType], first_type: DataType) -> Result<Vec<DataType>> {
    let parameter_types = [vec![first_type], vec![STRING_TYPE; types.len()]].concat();
    coerce_arguments(types, &parameter_types, 2)
}

/// The position from 1 of the character at the byte `offset`, or 0 for none.
fn get_position(text: &str, offset: Option<usize>) -> i32 {
    offset.map_or(0, |offset| count_characters(&text[..offset]) as i32 + 1)
}

fn compute_instr(call: &Call) -> Result<ArrayRef> {
    let (texts, needles) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (starts, numbers) = (Ints::read_or(call, 2, 1)?, Ints::read_or(call, 3, 1)?);
    let searcher = Searcher::new(call, 1);
    Rows::new(call).try_map::<Int32Array, _>(|row| {
        let (text, needle, start) = (texts.get(row), needles.get(row), starts.get(row));
        let Ok(number @ 1..) = u32::try_from(numbers.get(row)) else {
            return exec_err!("instr: the occurrence {} is not positive", numbers.get(row));
        };
        let distance = start.unsigned_abs() as usize;
        let offset = match start {
            _ if needle.is_empty() => Some(0),
            0 => None,
            1.. => searcher.find_nth(text, needle, find_offset(text, distance - 1), number),
            _ => (count_characters(text).checked_sub(distance)).and_then(|index| {
                find_nth_backward(text, needle, find_offset(text, index), number)
            }),
        };
        Ok(Some(get_position(text, offset)))
    })
}

fn compute_locate(call: &Call) -> Result<ArrayRef> {
    let (needles, texts) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (starts, searcher) = (Ints::read_or(call, 2, 1)?, Searcher::new(call, 0));
    let locate = |row| {
        let Some(start) = starts.get_optional(row) else {
            return Some(0);
        };
        let (needle, text) = (needles.get_optional(row)?, texts.get_optional(row)?);
        let offset = match start {
            ..=0 => None,
            _ if needle.is_empty() => Some(0),
            _ => searcher.find(text, needle, find_offset(text, start as usize - 1)),
        };
        Some(get_position(text, offset))
    };
    Ok(Arc::new(
        (0..call.row_count).map(locate).collect::<Int32Array>(),
    ))
}

fn compute_contains(call: &Call) -> Result<ArrayRef> {
    let (texts, needles) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let searcher = Searcher::new(call, 1);
    Rows::new(call)
        .map::<BooleanArray, _>(|row| searcher.find(texts.get(row), needles.get(row), 0).is_some())
}

fn compute_levenshtein(call: &Call) -> Result<ArrayRef> {
    let (left, right) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let thresholds = Ints::read_or(call, 2, i32::MAX)?;
    Rows::new(call).map::<Int32Array, _>(|row| {
        let distance = levenshtein(left.get(row), right.get(row)) as i32;
        if distance <= thresholds.get(row) {
            distance
        } else {
            -1
        }
    })
}

fn compute_replace(call: &Call) -> Result<ArrayRef> {
    let (texts, needles) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (replacements, searcher) = (Strings::read_or(call, 2, "")?, Searcher::new(call, 1));
    Rows::new(call).write_strings(|row, output| {
        let (text, needle, replacement) = (texts.get(row), needles.get(row), replacements.get(row));
        let mut start = 0;
        while !needle.is_empty()
            && let Some(offset) = searcher.find(text, needle, start)
        {
            output.push_str(&text[start..offset]);
            output.push_str(replacement);
            start = offset + needle.len();
        }
        output.push_str(&text[start..]);
        Ok(true)
    })
}

fn compute_elt(call: &Call) -> Result<ArrayRef> {
    let (numbers, choices) = (Ints::read(call, 0)?, Strings::read_all(call, 1)?);
    let choose = |row| {
        let index = usize::try_from(numbers.get_optional(row)?)
            .ok()?
            .checked_sub(1)?;
        choices.get(index)?.get_optional(row)
    };
    Ok(Arc::new(
        (0..call.row_count).map(choose).collect::<StringViewArray>(),
    ))
}

/// Hive's `field`: the position of the first argument among the others, or 0.
fn compute_field(call: &Call) -> Result<ArrayRef> {
    let (values, choices) = (Strings::read(call, 0)?, Strings::read_all(call, 1)?);
    Rows::with_strict_arguments(call, 0).map::<Int32Array, _>(|row| {
        let index = values.get_optional(row).and_then(|value| {
            (choices.iter()).position(|choice| choice.get_optional(row) == Some(value))
        });
        index.map_or(0, |index| index as i32 + 1)
    })
}
