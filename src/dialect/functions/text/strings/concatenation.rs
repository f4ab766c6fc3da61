//! The functions that concatenate, repeat, pad or reverse strings. `concat` and `reverse` also
//! take arrays.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::DataType::{self, Int32};
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

use super::offsets::{count_characters, find_offset};
use crate::dialect::functions::scalar::{
    Call, Parameters, Returns, STRING_TYPE, coerce_arguments, define_function,
};
use crate::dialect::functions::text::collections::{
    Lists, coerce_list, coerce_lists, concatenate_lists, create_list_type, get_element_type,
    reverse_lists,
};
use crate::dialect::functions::text::rows::{
    BINARY_TYPE, Bytes, Ints, RETURNS_FIRST_TYPE, RETURNS_STRING, Rows, Strings, check_length,
};

const RETURNS_CONCATENATION: Returns = Returns::Custom(|types| match types.first() {
    Some(list @ DataType::List(_)) => Ok(create_list_type(get_element_type(list)?)),
    first => Ok(first.cloned().unwrap_or(STRING_TYPE)),
});

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    let define = |names, types: &[DataType], required_count, kernel| {
        let parameters = Parameters::Fixed(types.to_vec(), required_count);
        define_function(names, parameters, RETURNS_STRING, kernel)
    };
    vec![
        define_function(
            &["concat"],
            Parameters::Custom(coerce_concat),
            RETURNS_CONCATENATION,
            compute_concat,
        ),
        define_function(
            &["concat_ws"],
            Parameters::Custom(coerce_concat_ws),
            RETURNS_STRING,
            compute_concat_ws,
        ),
        define_function(
            &["array_join"],
            Parameters::Custom(|types| {
                let list_type = coerce_string_list(types.first().unwrap_or(&DataType::Null))?;
                coerce_arguments(types, &[list_type, STRING_TYPE, STRING_TYPE], 2)
            }),
            RETURNS_STRING,
            compute_array_join,
        ),
        define_function(
            &["reverse"],
            Parameters::Custom(|types| match types {
                [list] if list.is_nested() => coerce_lists(types),
                _ => coerce_arguments(types, &[STRING_TYPE], 1),
            }),
            RETURNS_CONCATENATION,
            compute_reverse,
        ),
        define_function(
            &["lpad"],
            Parameters::Custom(coerce_padding),
            RETURNS_FIRST_TYPE,
            |call| pad_values(call, true),
        ),
        define_function(
            &["rpad"],
            Parameters::Custom(coerce_padding),
            RETURNS_FIRST_TYPE,
            |call| pad_values(call, false),
        ),
        define(&["repeat"], &[STRING_TYPE, Int32], 2, |call| {
            repeat_strings(call, &Strings::read(call, 0)?, &Ints::read(call, 1)?)
        }),
        define(&["space"], &[Int32], 1, |call| {
            repeat_strings(
                call,
                &Strings::read_or(call, 1, " ")?,
                &Ints::read(call, 0)?,
            )
        }),
    ]
}

fn coerce_concat(types: &[DataType]) -> Result<Vec<DataType>> {
    if types.iter().any(DataType::is_nested) {
        return coerce_lists(types);
    }
    let is_binary = types.iter().all(DataType::is_binary);
    Ok(vec![
        if is_binary { BINARY_TYPE } else { STRING_TYPE };
        types.len()
    ])
}

fn coerce_string_list(list_type: &DataType) -> Result<DataType> {
    coerce_arguments(&[get_element_type(list_type)?], &[STRING_TYPE], 1)?;
    Ok(coerce_list(list_type, STRING_TYPE))
}

fn coerce_concat_ws(types: &[DataType]) -> Result<Vec<DataType>> {
    let mut coerced = coerce_arguments(&types[..types.len().min(1)], &[STRING_TYPE], 1)?;
    for data_type in &types[1..] {
        coerced.push(if data_type.is_nested() {
            coerce_string_list(data_type)?
        } else {
            STRING_TYPE
        });
    }
    Ok(coerced)
}

fn coerce_padding(types: &[DataType]) -> Result<Vec<DataType>> {
    let is_binary = types.iter().step_by(2).all(DataType::is_binary);
    let text_type = if is_binary { BINARY_TYPE } else { STRING_TYPE };
    coerce_arguments(types, &[text_type.clone(), Int32, text_type], 2)
}

fn compute_concat(call: &Call) -> Result<ArrayRef> {
    if call.return_type.is_nested() {
        return concatenate_lists(call);
    }
    if call.return_type.is_binary() {
        let columns = Bytes::read_all(call, 0)?;
        return Rows::new(call).write_bytes(|row, output| {
            output.extend(columns.iter().flat_map(|column| column.get(row)));
            Ok(true)
        });
    }
    let columns = Strings::read_all(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        output.extend(columns.iter().map(|column| column.get(row)));
        Ok(true)
    })
}

/// Appends strings to `output`, with `separator` between them.
struct Joiner<'a> {
    output: &'a mut String,
    separator: &'a str,
    is_first: bool,
}

impl<'a> Joiner<'a> {
    fn new(output: &'a mut String, separator: &'a str) -> Self {
        Self {
            output,
            separator,
            is_first: true,
        }
    }

    #[inline]
    fn append(&mut self, text: Option<&str>) {
        let Some(text) = text else { return };
        if !std::mem::take(&mut self.is_first) {
            self.output.push_str(self.separator);
        }
        self.output.push_str(text);
    }

    fn append_list(&mut self, lists: &Lists, row: usize, null_replacement: Option<&str>) {
        let elements: &StringViewArray = lists.elements.as_string_view();
        for index in lists.get_range(row) {
            let is_valid = elements.is_valid(index);
            self.append(is_valid.then(|| elements.value(index)).or(null_replacement));
        }
    }
}

fn compute_concat_ws(call: &Call) -> Result<ArrayRef> {
    enum Part {
        String(Strings),
        List(Lists),
    }
    let read_part = |index: usize| match call.arguments[index].data_type() {
        DataType::List(_) => Lists::read(call, index).map(Part::List),
        _ => Strings::read(call, index).map(Part::String),
    };
    let parts = (1..call.arguments.len())
        .map(read_part)
        .collect::<Result<Vec<_>>>()?;
    let separators = Strings::read(call, 0)?;
    Rows::with_strict_arguments(call, 1).write_strings(|row, output| {
        let mut joiner = Joiner::new(output, separators.get(row));
        for part in &parts {
            match part {
                Part::String(texts) => joiner.append(texts.get_optional(row)),
                Part::List(lists) => joiner.append_list(lists, row, None),
            }
        }
        Ok(true)
    })
}

fn compute_array_join(call: &Call) -> Result<ArrayRef> {
    let (lists, separators) = (Lists::read(call, 0)?, Strings::read(call, 1)?);
    let replacements = Strings::read_all(call, 2)?;
    Rows::new(call).write_strings(|row, output| {
        let replacement = replacements.first().map(|column| column.get(row));
        Joiner::new(output, separators.get(row)).append_list(&lists, row, replacement);
        Ok(true)
    })
}

fn compute_reverse(call: &Call) -> Result<ArrayRef> {
    if call.return_type.is_nested() {
        return reverse_lists(call);
    }
    let texts = Strings::read(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        output.extend(texts.get(row).chars().rev());
        Ok(true)
    })
}

fn repeat_strings(call: &Call, texts: &Strings, counts: &Ints) -> Result<ArrayRef> {
    Rows::new(call).write_strings(|row, output| {
        let (text, count) = (texts.get(row), counts.get(row).max(0) as usize);
        check_length(text.len() * count)?;
        output.extend(repeat_n(text, if text.is_empty() { 0 } else { count }));
        Ok(true)
    })
}

fn pad_values(call: &Call, pads_start: bool) -> Result<ArrayRef> {
    let lengths = Ints::read(call, 1)?;
    if call.return_type.is_binary() {
        let (values, pads) = (Bytes::read(call, 0)?, Bytes::read_or(call, 2, [0u8])?);
        return Rows::new(call).write_bytes(|row, output| {
            let (value, length) = (values.get(row), lengths.get(row).max(0) as usize);
            let value = &value[..length.min(value.len())];
            output.extend(pads.get(row).iter().cycle().take(length - value.len()));
            let offset = if pads_start { output.len() } else { 0 };
            output.splice(offset..offset, value.iter().copied());
            Ok(true)
        });
    }
    let (texts, pads) = (Strings::read(call, 0)?, Strings::read_or(call, 2, " ")?);
    Rows::new(call).write_strings(|row, output| {
        let (text, length) = (texts.get(row), lengths.get(row).max(0) as usize);
        let text = &text[..find_offset(text, length)];
        let (prefix, suffix) = if pads_start { ("", text) } else { (text, "") };
        output.push_str(prefix);
        output.extend(
            pads.get(row)
                .chars()
                .cycle()
                .take(length - count_characters(text)),
        );
        output.push_str(suffix);
        Ok(true)
    })
}
