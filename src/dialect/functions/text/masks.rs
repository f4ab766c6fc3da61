//! Spark's `mask`, and Hive's functions that mask a part of a string.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::ScalarUDF;
use regex::RegexSet;

use super::rows::{Ints, RETURNS_STRING, Rows, Strings};
use crate::dialect::functions::scalar::{
    Call, Parameters, STRING_TYPE, coerce_arguments, define_function,
};

/// The categories that have their own replacement: upper case, lower case and digit.
static CATEGORIES: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"]).expect("the patterns are valid")
});

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define_partial = |names, kernel| {
        let parameters = Parameters::Custom(|types| coerce_mask(types, &[DataType::Int32]));
        define_function(names, parameters, RETURNS_STRING, kernel)
    };
    vec![
        define_function(
            &["mask"],
            Parameters::Custom(|types| coerce_mask(types, &[])),
            RETURNS_STRING,
            |call| mask_strings(call, 1, |_, _| 0..usize::MAX),
        ),
        define_partial(&["mask_first_n"], |call| {
            mask_part(call, |count, _| 0..count)
        }),
        define_partial(&["mask_last_n"], |call| {
            mask_part(call, |count, length| length - count..length)
        }),
        define_partial(&["mask_show_first_n"], |call| {
            mask_part(call, |count, length| count..length)
        }),
        define_partial(&["mask_show_last_n"], |call| {
            mask_part(call, |count, length| 0..length - count)
        }),
    ]
}

/// Hive masks numbers and dates by other rules, so they are not cast to strings.
fn coerce_mask(types: &[DataType], count_type: &[DataType]) -> Result<Vec<DataType>> {
    if let Some(first) = types
        .first()
        .filter(|first| first.is_numeric() || first.is_temporal())
    {
        return plan_err!("only a string can be masked, found {first}");
    }
    coerce_arguments(
        types,
        &[&[STRING_TYPE], count_type, &[STRING_TYPE; 4]].concat(),
        1,
    )
}

/// `select_range` maps the count argument and the length to the characters to mask.
fn mask_part(call: &Call, select_range: fn(usize, usize) -> Range<usize>) -> Result<ArrayRef> {
    let counts = Ints::read_or(call, 1, 4)?;
    mask_strings(call, 2, |row, text| {
        let length = text.chars().count();
        select_range(
            length.min(counts.get_optional(row).unwrap_or(4).max(0) as usize),
            length,
        )
    })
}

/// The replacements start at argument `first_index`. A NULL replacement keeps its characters.
fn mask_strings(
    call: &Call,
    first_index: usize,
    select_range: impl Fn(usize, &str) -> Range<usize>,
) -> Result<ArrayRef> {
    let (texts, arguments) = (
        Strings::read(call, 0)?,
        Strings::read_all(call, first_index)?,
    );
    Rows::with_strict_arguments(call, 1).write_strings(|row, output| {
        let mut replacements = [Some('X'), Some('x'), Some('n'), None];
        for (replacement, argument) in replacements.iter_mut().zip(&arguments) {
            *replacement = match argument.get_optional(row).map(|text| (text, text.parse())) {
                Some((_, Ok(character))) => Some(character),
                Some((text, Err(_))) => {
                    return exec_err!(
                        "{}: the replacement '{text}' is not one character",
                        call.name
                    );
                }
                None => None,
            };
        }
        let range = select_range(row, texts.get(row));
        for (index, character) in texts.get(row).chars().enumerate() {
            let replacement =
                replacements[get_category(character)].filter(|_| range.contains(&index));
            output.push(replacement.unwrap_or(character));
        }
        Ok(true)
    })
}

/// The index in [`CATEGORIES`], or 3 for any other character.
fn get_category(character: char) -> usize {
    match character {
        'A'..='Z' => 0,
        'a'..='z' => 1,
        '0'..='9' => 2,
        '\u{80}'.. => {
            let matches = CATEGORIES.matches(character.encode_utf8(&mut [0; 4]));
            matches.iter().next().unwrap_or(3)
        }
        _ => 3,
    }
}
