//! Encodes record batches as CSV that parses back to the same rows.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use itertools::Itertools;

use super::fields::is_header_record;
use super::options::{CsvDialect, CsvFormat};
use crate::format::text::{end_line, make_value_formatter, reject_value};
use crate::format::traits::FileWriter;

pub struct CsvEncoder {
    format: CsvFormat,
    has_started: bool,
}

impl CsvEncoder {
    pub fn new(format: CsvFormat) -> Self {
        Self {
            format,
            has_started: false,
        }
    }

    fn write_header(&self, schema: &Schema, output: &mut String) -> Result<()> {
        for _ in 0..self.format.options.header_line_count.unwrap_or(0) {
            let start = output.len();
            for (index, field) in schema.fields().iter().enumerate() {
                output.extend((index > 0).then_some(self.format.delimiter.as_str()));
                self.write_value(field.name(), field.name(), output)?;
            }
            end_line(output, start, false, &self.format.options)?;
        }
        Ok(())
    }

    fn write_value(&self, column: &str, value: &str, output: &mut String) -> Result<()> {
        let format = &self.format;
        let (quote, is_padding) = (format.quote.map(char::from), |c: char| c <= ' ');
        let is_special =
            |c: char| c == '\n' || c == '\r' || Some(c) == quote || format.delimiter.contains(c);
        let is_ambiguous = value.is_empty()
            || value.contains(is_special)
            || format
                .comment
                .is_some_and(|comment| value.starts_with(comment));
        // Padding needs quotes only if the reader trims it, or if the line would be blank.
        let is_padded = value.starts_with(is_padding) || value.ends_with(is_padding);
        let is_trimmed = is_padded && (format.trims_start || format.trims_end || quote.is_some());
        match is_ambiguous || is_trimmed || format.quotes_all && quote.is_some() {
            true => self.write_quoted(column, value, output)?,
            false => output.push_str(value),
        }
        Ok(())
    }

    fn write_quoted(&self, column: &str, value: &str, output: &mut String) -> Result<()> {
        let (format, options) = (&self.format, &self.format.options);
        let Some(quote) = format.quote.map(char::from) else {
            return reject_value(column, value, "needs quotes. Declare the option quote");
        };
        let allows_line_feed = options.is_multi_line && options.line_ending.is_none();
        if value.contains('\r') || value.contains('\n') && !allows_line_feed {
            let reason = "has a line break. Only USING csv OPTIONS (multiLine 'true') can hold a \
                          line feed. Replace it";
            return reject_value(column, value, reason);
        }
        let escape = format.escape.map(char::from);
        output.push(quote);
        for character in value.chars() {
            match (format.dialect, escape) {
                _ if character != quote && Some(character) != escape => {}
                (CsvDialect::OpenCsv, _) => output.push(character),
                (CsvDialect::Spark, Some(escape)) => output.push(escape),
                (CsvDialect::Spark, None) => {
                    return reject_value(column, value, "has a quote. Declare the option escape");
                }
            }
            output.push(character);
        }
        output.push(quote);
        Ok(())
    }

    fn write_null(&self, column: &str, output: &mut String) -> Result<()> {
        match self.format.null_marker.as_deref() {
            Some("") => Ok(()),
            Some(marker) => self.write_value(column, marker, output),
            None => {
                let reason = "OpenCSVSerde would read as an empty string. Replace it";
                reject_value(column, "NULL", reason)
            }
        }
    }
}

impl FileWriter for CsvEncoder {
    /// Fails on a value that would not round-trip.
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (format, schema, arrays) = (&self.format, batch.schema_ref(), batch.columns());
        let formatters: Vec<_> = arrays
            .iter()
            .map(|array| make_value_formatter(array, &format.options))
            .try_collect()?;
        let (mut output, mut value) = (String::new(), String::new());
        for row in 0..batch.num_rows() {
            let is_first = !std::mem::replace(&mut self.has_started, true);
            if is_first {
                self.write_header(schema, &mut output)?;
            }
            let start = output.len();
            // Without a NULL marker, only a missing field is NULL.
            let field_count = match format.null_marker {
                Some(_) => arrays.len(),
                None => arrays
                    .iter()
                    .rposition(|array| array.is_valid(row))
                    .map_or(0, |i| i + 1),
            };
            for (index, format_value) in formatters[..field_count].iter().enumerate() {
                let name = schema.field(index).name();
                output.extend((index > 0).then_some(format.delimiter.as_str()));
                if arrays[index].is_null(row) {
                    self.write_null(name, &mut output)?;
                    continue;
                }
                value.clear();
                format_value(row, &mut value)?;
                if format.null_marker.as_ref() == Some(&value) {
                    let reason = "would be read as NULL. Declare a different option nullValue";
                    return reject_value(name, &value, reason);
                }
                self.write_value(name, &value, &mut output)?;
            }
            if format.is_ignored_line(&output[start..]) {
                // The first field is empty, unless the table has no quotes.
                let line = output.split_off(start);
                self.write_quoted(schema.field(0).name(), "", &mut output)?;
                output += &line;
            } else if is_first && is_header_record(format, schema, &output[start..]) {
                output += &format.delimiter;
            }
            end_line(&mut output, start, is_first, &format.options)?;
        }
        Ok(output.into_bytes())
    }
}
