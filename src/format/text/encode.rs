//! Encodes record batches as delimited text that parses back to the same rows.

use std::fmt::Write;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

use super::delimited::TextFormat;
use super::diagnostics::detect_header_or_quoting;
use super::output::{ValueFormatter, end_line, make_formatter, reject_value};
use crate::format::traits::FileWriter;

/// Encodes the batches of one file.
#[derive(Debug)]
pub struct TextEncoder {
    format: TextFormat,
    has_started: bool,
}

/// Encodes the fields of one column.
struct ColumnEncoder<'a> {
    format: &'a TextFormat,
    name: &'a str,
    /// The separators of the levels of nesting, from the outermost.
    separators: Vec<u8>,
}

impl TextEncoder {
    pub fn new(format: TextFormat) -> Self {
        Self {
            format,
            has_started: false,
        }
    }

    fn write_header(&self, schema: &Schema, output: &mut String) -> Result<()> {
        let names = schema
            .fields()
            .iter()
            .map(|field| field.name().replace(['\r', '\n'], " "));
        let header = names
            .collect_vec()
            .join(&char::from(self.format.delimiter).to_string());
        for _ in 0..self.format.options.header_line_count.unwrap_or(0) {
            writeln!(output, "{header}")?;
        }
        Ok(())
    }
}

impl<'a> ColumnEncoder<'a> {
    /// Returns a formatter for all rows of `array`, NULLs included, at the nesting `level`.
    fn make_field_formatter(
        &'a self,
        array: &'a dyn Array,
        level: usize,
    ) -> Result<ValueFormatter<'a>> {
        let format_value = match array.data_type() {
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                let format_element = self.make_field_formatter(lists.values(), level + 1)?;
                self.make_collection_formatter(lists.value_offsets(), format_element, level)
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let format_entry = self.make_struct_formatter(maps.entries(), level + 1)?;
                self.make_collection_formatter(maps.value_offsets(), format_entry, level)
            }
            DataType::Struct(_) => self.make_struct_formatter(array, level)?,
            _ => {
                let format_value = make_formatter(array)?;
                Box::new(move |row, output: &mut String| {
                    let start = output.len();
                    format_value(row, output)?;
                    self.escape_value(output, start)
                })
            }
        };
        let null_marker = &self.format.null_marker;
        Ok(Box::new(move |row, output| {
            if array.is_null(row) {
                output.push_str(null_marker);
                return Ok(());
            }
            let start = output.len();
            format_value(row, output)?;
            if output[start..] == *null_marker {
                let reason =
                    "would be read as NULL. Declare a different marker with NULL DEFINED AS";
                return reject_value(self.name, null_marker, reason);
            }
            Ok(())
        }))
    }

    fn make_struct_formatter(
        &'a self,
        array: &'a dyn Array,
        level: usize,
    ) -> Result<ValueFormatter<'a>> {
        let children = array.as_struct().columns().iter();
        let formatters: Vec<_> = children
            .map(|child| self.make_field_formatter(child, level + 1))
            .try_collect()?;
        Ok(Box::new(move |row, output| {
            for (index, format_field) in formatters.iter().enumerate() {
                output.extend((index > 0).then_some(char::from(self.separators[level])));
                format_field(row, output)?;
            }
            Ok(())
        }))
    }

    fn make_collection_formatter(
        &'a self,
        offsets: &'a [i32],
        format_element: ValueFormatter<'a>,
        level: usize,
    ) -> ValueFormatter<'a> {
        Box::new(move |row, output| {
            let (start, elements) = (
                output.len(),
                offsets[row] as usize..offsets[row + 1] as usize,
            );
            for element in elements.clone() {
                output.extend(
                    (element > elements.start).then_some(char::from(self.separators[level])),
                );
                format_element(element, output)?;
            }
            if output.len() == start && !elements.is_empty() {
                let reason =
                    "is the only element of an array, and would be read as none. Replace it";
                return reject_value(self.name, "", reason);
            }
            Ok(())
        })
    }

    /// Escapes the special characters of the value at `output[start..]`.
    fn escape_value(&self, output: &mut String, start: usize) -> Result<()> {
        let TextFormat {
            delimiter, escape, ..
        } = self.format;
        let is_special = |byte: u8| {
            byte == *delimiter || Some(byte) == *escape || self.separators.contains(&byte)
        };
        let needs_escape = |byte| is_special(byte) | (byte == b'\n') | (byte == b'\r');
        if !output[start..].bytes().any(needs_escape) {
            return Ok(());
        }
        let value = output.split_off(start);
        let Some(escape) = escape else {
            let content = match value.contains(['\n', '\r']) {
                true => "a line break",
                false if value.contains(char::from(*delimiter)) => "the field delimiter in it",
                false => "the separator of a collection in it",
            };
            let reason = format!(r"has {content}. Declare the table with ESCAPED BY '\\'");
            return reject_value(self.name, &value, &reason);
        };
        for c in value.chars() {
            let letter = match c {
                '\n' => 'n',
                '\r' => 'r',
                _ if u8::try_from(c).is_ok_and(is_special) => c,
                _ => {
                    output.push(c);
                    continue;
                }
            };
            if self.format.unescape_letter(letter) != c {
                let reason = "has a line break that cannot be escaped. Replace it";
                return reject_value(self.name, &value, reason);
            }
            output.extend([char::from(*escape), letter]);
        }
        Ok(())
    }
}

impl FileWriter for TextEncoder {
    /// Encodes `batch` as lines. Fails on a value that would not round-trip.
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (format, schema) = (&self.format, batch.schema_ref());
        let encoders = schema.fields().iter().map(|field| {
            let (name, separators) = (field.name(), format.list_separators(field.data_type()));
            Result::<_>::Ok(ColumnEncoder {
                format,
                name,
                separators: separators
                    .ok_or_else(|| plan_datafusion_err!("column {name} is nested too deeply"))?,
            })
        });
        let encoders: Vec<_> = encoders.try_collect()?;
        let formatters: Vec<_> = (encoders.iter().zip(batch.columns()))
            .map(|(encoder, array)| encoder.make_field_formatter(array, 0))
            .try_collect()?;
        let mut output = String::new();
        for row in 0..batch.num_rows() {
            let is_first = !std::mem::replace(&mut self.has_started, true);
            if is_first {
                self.write_header(schema, &mut output)?;
            }
            let start = output.len();
            for format_field in &formatters {
                format_field(row, &mut output)?;
                output.push(char::from(format.delimiter));
            }
            // A trailing delimiter prevents the reader from skipping the row as blank or rejecting
            // it as a header.
            let line = &output[start..output.len() - 1];
            if !(line.is_empty() && !format.has_empty_rows(schema)
                || is_first && detect_header_or_quoting(format, schema, line).is_some())
            {
                output.pop();
            }
            end_line(&mut output, start, is_first, &format.options)?;
        }
        Ok(output.into_bytes())
    }
}
