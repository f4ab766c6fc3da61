//! `from_json`. Each level of the schema splits a column of JSON values into the columns of its
//! children. A value of the wrong type makes the nearest enclosing struct field NULL.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Fields};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, plan_err};
use datafusion::logical_expr::ScalarUDF;
use jiff::tz::TimeZone;
use jiter::{Jiter, JiterResult, Peek};

use super::lenient::{Leniency, parse_leniently};
use super::schema::parse_schema;
use super::writer::copy_text;
use crate::dialect::cast::{cast_array, get_element_field, get_entry_fields};
use crate::dialect::functions::scalar::{
    Call, Parameters, Returns, STRING_TYPE, coerce_argument, define_function,
};
use crate::dialect::functions::text::collections::ListShape;
use crate::dialect::functions::text::rows::{Rows, Strings};
use crate::dialect::timestamps::split_epoch_days;

const LENIENCY: Leniency = Leniency {
    allows_controls: false,
    replace_surrogate: |_| "?".to_string(),
};

pub fn define_from_json() -> Arc<ScalarUDF> {
    let parameters = Parameters::Custom(|types| match types {
        // Without a cast, the schema remains a literal.
        [json, schema] => Ok(vec![coerce_argument(json, &STRING_TYPE)?, schema.clone()]),
        _ => plan_err!("from_json takes a string and a schema, and no options"),
    });
    let returns =
        Returns::FromLiterals(
            |literals| match literals[1].and_then(ScalarValue::try_as_str) {
                Some(Some(schema)) => parse_schema(schema),
                _ => plan_err!("the schema of from_json must be a string literal"),
            },
        );
    define_function(&["from_json"], parameters, returns, compute_from_json)
}

fn create_parser(json: &str) -> Jiter<'_> {
    Jiter::new(json).with_allow_inf_nan()
}

/// The valid JSON for the value that starts `text`.
fn validate_document(text: &str) -> Result<Option<Cow<'_, str>>> {
    if let Ok(json) = create_parser(text).next_raw() {
        return Ok(Some(json.get().into()));
    }
    parse_leniently(text, LENIENCY, |json| {
        Ok(create_parser(json).next_raw()?.get().to_string().into())
    })
}

fn compute_from_json(call: &Call) -> Result<ArrayRef> {
    let (texts, mut documents) = (Strings::read(call, 0)?, Vec::with_capacity(call.row_count));
    let has_struct_elements = matches!(call.return_type, DataType::List(field) if matches!(field.data_type(), DataType::Struct(_)));
    for row in 0..call.row_count {
        let text = texts
            .get_optional(row)
            .filter(|text| !text.trim_ascii().is_empty());
        documents.push(
            match (text.map(validate_document).transpose()?, call.return_type) {
                (None, _) => "null".into(),
                (Some(Some(json)), _) if json.starts_with('{') && has_struct_elements => {
                    format!("[{json}]").into()
                }
                (Some(json), DataType::Struct(_)) => json
                    .filter(|json| json.starts_with('{'))
                    .unwrap_or("{}".into()),
                (Some(json), _) => json.unwrap_or("null".into()),
            },
        );
    }
    let values: Vec<&str> = documents.iter().map(|json| &**json).collect();
    Decoder {
        zone: call.get_zone()?,
    }
    .decode(&values, call.return_type)
}

/// Calls `visit` with the name and the value of each field or element of `json`.
fn visit_children<'a>(json: &'a str, mut visit: impl FnMut(&str, &'a str)) -> Result<()> {
    let (mut parser, mut name) = (create_parser(json), String::new());
    let mut read_children = || -> JiterResult<()> {
        if parser.peek()? == Peek::Array {
            let mut element = parser.known_array()?;
            while element.is_some() {
                visit("", parser.next_raw()?.get());
                element = parser.array_step()?;
            }
            return Ok(());
        }
        let mut key = parser.next_object()?;
        while let Some(text) = key {
            text.clone_into(&mut name);
            visit(&name, parser.next_raw()?.get());
            key = parser.next_key()?;
        }
        Ok(())
    };
    read_children().map_err(|error| exec_datafusion_err!("from_json: {error}"))
}

struct Decoder {
    zone: TimeZone,
}

impl Decoder {
    /// `values` are valid JSON. Those that do not have `data_type` become NULL.
    fn decode(&self, values: &[&str], data_type: &DataType) -> Result<ArrayRef> {
        if let DataType::Struct(fields) = data_type {
            self.decode_structs(values, fields)
        } else if let Some(element) = get_element_field(data_type) {
            let (shape, _, elements) = self.decode_children(values, '[', element.data_type())?;
            shape.into_list(elements)
        } else if let Some((_, value)) = get_entry_fields(data_type) {
            let (shape, keys, values) = self.decode_children(values, '{', value.data_type())?;
            shape.into_map(data_type, keys, values)
        } else {
            self.decode_scalars(values, data_type)
        }
    }

    fn decode_structs(&self, values: &[&str], fields: &Fields) -> Result<ArrayRef> {
        let mut children = vec![vec!["null"; values.len()]; fields.len()];
        let validity: NullBuffer = values.iter().map(|json| json.starts_with('{')).collect();
        for row in validity.valid_indices() {
            visit_children(values[row], |name, value| {
                if let Some(index) = fields.iter().rposition(|field| field.name() == name) {
                    children[index][row] = value;
                }
            })?;
        }
        let columns = (fields.iter().zip(&children))
            .map(|(field, values)| self.decode(values, field.data_type()));
        Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            columns.collect::<Result<_>>()?,
            Some(validity),
        )?))
    }

    /// The shape, names and values of the children of the arrays or objects that start with `opening`.
    fn decode_children(
        &self,
        values: &[&str],
        opening: char,
        child_type: &DataType,
    ) -> Result<(ListShape, ArrayRef, ArrayRef)> {
        let (mut names, mut children, mut ranges) =
            (StringViewBuilder::new(), Vec::new(), Vec::new());
        let rows = Rows::from_validity(
            values
                .iter()
                .map(|json| json.starts_with(opening))
                .collect(),
        );
        for (row, json) in values.iter().enumerate() {
            let start = children.len();
            if rows.is_valid(row) {
                visit_children(json, |name, child| {
                    names.append_value(name);
                    children.push(child);
                })?;
            }
            ranges.push(start..children.len());
        }
        let decoded = self.decode(&children, child_type)?;
        let (decoded_rows, mut is_kept, mut count) =
            (Rows::from_array(&decoded), vec![false; children.len()], 0);
        let shape = ListShape::build(&rows, |row| {
            let is_valid = (ranges[row].clone())
                .all(|index| decoded_rows.is_valid(index) || children[index] == "null");
            is_kept[ranges[row].clone()].fill(is_valid);
            count += if is_valid { ranges[row].len() } else { 0 };
            Ok(is_valid.then_some(count))
        })?;
        let is_kept = is_kept.into();
        Ok((
            shape,
            filter(&names.finish(), &is_kept)?,
            filter(&decoded, &is_kept)?,
        ))
    }

    fn decode_scalars(&self, values: &[&str], data_type: &DataType) -> Result<ArrayRef> {
        let rows = Rows::from_validity(values.iter().map(|&json| json != "null").collect());
        let texts = rows.write_strings(|row, output| {
            write_scalar(values[row], data_type, output)
                .map_err(|error| exec_datafusion_err!("from_json: {error}"))
        })?;
        cast_array(&texts, data_type, &self.zone)
    }
}

/// Appends the text that a cast converts to the value of `json`. Returns false if Spark does not
/// read `json` as `data_type`.
fn write_scalar(json: &str, data_type: &DataType, output: &mut String) -> JiterResult<bool> {
    let mut parser = create_parser(json);
    let peek = parser.peek()?;
    if peek == Peek::String || data_type.is_string() {
        copy_text(&mut parser, output)?;
    } else {
        output.push_str(json);
    }
    Ok(match (data_type, peek) {
        // An integer that cannot be a year counts days.
        (DataType::Date32, Peek::String)
            if let Ok(days) = output.parse::<i32>()
                && !(4..=7).contains(&output.trim_start_matches(['+', '-']).len()) =>
        {
            let (year, month, day) = split_epoch_days(days.into());
            *output = format!("{year:+05}-{month}-{day}");
            true
        }
        (DataType::Utf8View, _) | (DataType::Date32 | DataType::Timestamp(..), Peek::String) => {
            true
        }
        (DataType::Boolean, _) => matches!(peek, Peek::True | Peek::False),
        (DataType::Float32 | DataType::Float64, Peek::String) => {
            matches!(
                output.as_str(),
                "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF"
            )
        }
        (DataType::Decimal128(..), Peek::String) => {
            output.retain(|character| character != ',');
            output.trim().len() == output.len()
        }
        (DataType::Float32 | DataType::Float64 | DataType::Decimal128(..), _) => peek.is_num(),
        // Jackson reads the bytes from 128 to 255 as negative.
        (DataType::Int8, _) if let Ok(byte) = json.parse::<u8>() => {
            *output = byte.cast_signed().to_string();
            true
        }
        // An integer counts seconds.
        (DataType::Timestamp(..), _)
            if let Some(instant) = json
                .parse()
                .ok()
                .and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()) =>
        {
            *output = instant.to_string();
            true
        }
        _ => data_type.is_integer() && json.parse::<i64>().is_ok(),
    })
}
