//! The functions that count or convert the characters of a string.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::string;
use datafusion::logical_expr::ScalarUDF;
use datafusion_spark::function::string as spark;
use hashbrown::HashMap;

use super::offsets::count_characters;
use super::substrings::get_text_type;
use crate::dialect::functions::scalar::{Call, Parameters, coerce_arguments, define_function};
use crate::dialect::functions::text::rows::{
    Bytes, Column, RETURNS_BOOLEAN, RETURNS_INT, RETURNS_STRING, Rows, Strings, delegate_call,
    take_strings,
};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define_length = |names, kernel| {
        let parameters =
            Parameters::Custom(|types| coerce_arguments(types, &[get_text_type(types)], 1));
        define_function(names, parameters, RETURNS_INT, kernel)
    };
    let define_conversion =
        |names, kernel| define_function(names, take_strings(1), RETURNS_STRING, kernel);
    vec![
        define_length(
            &["length", "len", "char_length", "character_length"],
            |call| measure_values(call, count_characters, 1),
        ),
        define_length(&["octet_length"], |call| measure_values(call, str::len, 1)),
        define_length(&["bit_length"], |call| measure_values(call, str::len, 8)),
        define_conversion(&["upper", "ucase"], |call| {
            delegate_call(call, &string::upper())
        }),
        define_conversion(&["lower", "lcase"], |call| {
            delegate_call(call, &string::lower())
        }),
        define_conversion(&["soundex"], |call| delegate_call(call, &spark::soundex())),
        define_conversion(&["quote"], |call| delegate_call(call, &spark::quote())),
        define_conversion(&["initcap"], compute_initcap),
        define_function(
            &["translate"],
            take_strings(3),
            RETURNS_STRING,
            compute_translate,
        ),
        define_function(&["ascii"], take_strings(1), RETURNS_INT, |call| {
            delegate_call(call, &string::ascii())
        }),
        define_function(&["luhn_check"], take_strings(1), RETURNS_BOOLEAN, |call| {
            delegate_call(call, &spark::luhn_check())
        }),
        define_function(
            &["chr", "char"],
            Parameters::Fixed(vec![DataType::Int64], 1),
            RETURNS_STRING,
            compute_chr,
        ),
    ]
}

/// `factor` times the result of `measure` for a string, or the byte count of a binary value.
fn measure_values(call: &Call, measure: impl Fn(&str) -> usize, factor: usize) -> Result<ArrayRef> {
    if call.arguments[0].data_type().is_binary() {
        let values = Bytes::read(call, 0)?;
        return Rows::new(call).map::<Int32Array, _>(|row| (values.get(row).len() * factor) as i32);
    }
    let texts = Strings::read(call, 0)?.array;
    Ok(Arc::new(Int32Array::from_unary(&texts, |text| {
        (measure(text) * factor) as i32
    })))
}

fn compute_chr(call: &Call) -> Result<ArrayRef> {
    let codes = Column::<Int64Array>::read(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        if codes.get(row) >= 0 {
            output.push(char::from(codes.get(row) as u8));
        }
        Ok(true)
    })
}

/// Only a space starts a word.
fn compute_initcap(call: &Call) -> Result<ArrayRef> {
    let texts = Strings::read(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        for word in texts.get(row).split_inclusive(' ') {
            if word.is_ascii() {
                let start = output.len();
                output.push_str(word);
                output[start..].make_ascii_lowercase();
                output[start..=start].make_ascii_uppercase();
            } else if let Some(first) = word.chars().next() {
                write_title_case(first, output);
                // The whole word determines whether a sigma is final.
                let lower_case = word.to_lowercase();
                output.extend(lower_case.chars().skip(first.to_lowercase().len()));
            }
        }
        Ok(true)
    })
}

/// Appends Unicode's title case mapping of `character`.
fn write_title_case(character: char, output: &mut String) {
    let code = u32::from(character);
    match character {
        'Ǆ'..='ǌ' => output.extend(char::from_u32(0x1c5 + (code - 0x1c4) / 3 * 3)),
        'Ǳ'..='ǳ' => output.push('ǲ'),
        'ŉ' => output.push_str("ʼN"),
        // Georgian has upper case but no title case.
        '\u{10d0}'..='\u{10ff}' => output.push(character),
        // Greek letters with a subscript iota.
        '\u{1f80}'..='\u{1faf}' => output.extend(char::from_u32(code | 8)),
        'ᾳ' | 'ῃ' | 'ῳ' => output.extend(char::from_u32(code + 9)),
        'ᾼ' | 'ῌ' | 'ῼ' => output.push(character),
        _ => {
            let mut upper_case = character.to_uppercase();
            output.extend(upper_case.next());
            output.extend(upper_case.flat_map(char::to_lowercase));
        }
    }
}

/// What `translate` replaces each character with. `None` removes it.
struct Translation<'a> {
    arguments: (&'a str, &'a str),
    ascii: [Option<char>; 128],
    others: HashMap<char, Option<char>>,
}

impl<'a> Translation<'a> {
    fn new(from: &'a str, to: &'a str) -> Self {
        let mut ascii = std::array::from_fn(|code| Some(char::from(code as u8)));
        let mut others = HashMap::new();
        let mut replacements = to.chars();
        let pairs: Vec<_> = (from.chars().map(|from| (from, replacements.next()))).collect();
        // The first occurrence of a character takes precedence.
        for (from, to) in pairs.into_iter().rev() {
            match ascii.get_mut(from as usize) {
                Some(entry) => *entry = to,
                None => drop(others.insert(from, to)),
            }
        }
        Self {
            arguments: (from, to),
            ascii,
            others,
        }
    }

    fn translate(&self, character: char) -> Option<char> {
        let entry = (self.ascii.get(character as usize)).or_else(|| self.others.get(&character));
        entry.copied().unwrap_or(Some(character))
    }
}

fn compute_translate(call: &Call) -> Result<ArrayRef> {
    let texts = Strings::read(call, 0)?;
    let (from, to) = (Strings::read(call, 1)?, Strings::read(call, 2)?);
    let mut translation = Translation::new("", "");
    Rows::new(call).write_strings(|row, output| {
        if translation.arguments != (from.get(row), to.get(row)) {
            translation = Translation::new(from.get(row), to.get(row));
        }
        let characters = texts.get(row).chars();
        output.extend(characters.filter_map(|character| translation.translate(character)));
        Ok(true)
    })
}
