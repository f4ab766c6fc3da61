//! Formats values and ends lines, for the encoder of every format of lines.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Date32Type, TimestampMicrosecondType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::lines::MAX_LINE_BYTES;
use super::options::{LineOptions, ValueSyntax};
use crate::format::calendar::MICROS_PER_DAY;

const HIVE_TIMESTAMP_FORMAT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
const HIVE_FORMAT_OPTIONS: FormatOptions = FormatOptions::new()
    .with_display_error(false)
    .with_timestamp_format(HIVE_TIMESTAMP_FORMAT)
    .with_timestamp_tz_format(HIVE_TIMESTAMP_FORMAT);
const SPARK_FORMAT_OPTIONS: FormatOptions = HIVE_FORMAT_OPTIONS
    .with_timestamp_format(Some("%Y-%m-%dT%H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.fZ"));

/// Appends the non-NULL value at a row index to a string.
pub type ValueFormatter<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

/// Creates a formatter that writes the values of `array` in Hive's text representation.
pub fn make_formatter(array: &dyn Array) -> Result<ValueFormatter<'_>> {
    make_default_formatter(array, &HIVE_FORMAT_OPTIONS)
}

/// Creates a formatter that follows `options`. `array` must not be nested.
pub fn make_value_formatter<'a>(
    array: &'a dyn Array,
    options: &'a LineOptions,
) -> Result<ValueFormatter<'a>> {
    let pattern = match array.data_type() {
        DataType::Date32 => options.date_pattern.as_ref(),
        DataType::Timestamp(..) => options.timestamp_pattern.as_ref(),
        _ => None,
    };
    let Some(pattern) = pattern else {
        return match options.syntax {
            ValueSyntax::Hive => make_formatter(array),
            _ => make_default_formatter(array, &SPARK_FORMAT_OPTIONS),
        };
    };
    Ok(Box::new(move |row, output| {
        let micros = match array.as_primitive_opt::<Date32Type>() {
            Some(days) => i64::from(days.value(row)).saturating_mul(MICROS_PER_DAY),
            None => array.as_primitive::<TimestampMicrosecondType>().value(row),
        };
        pattern.format(micros, output).ok_or_else(|| {
            let pattern = &pattern.java_pattern;
            exec_datafusion_err!("a value would lose digits if it were written as '{pattern}'")
        })
    }))
}

fn make_default_formatter<'a>(
    array: &'a dyn Array,
    options: &FormatOptions<'a>,
) -> Result<ValueFormatter<'a>> {
    if array.data_type() == &DataType::LargeBinary {
        return Ok(Box::new(|row, output| {
            BASE64_STANDARD.encode_string(array.as_binary::<i64>().value(row), output);
            Ok(())
        }));
    }
    let formatter = ArrayFormatter::try_new(array, options)?;
    let is_float = array.data_type().is_floating();
    Ok(Box::new(move |row, output| {
        formatter.value(row).write(output)?;
        if is_float && output.ends_with("inf") {
            output.replace_range(output.len() - 3.., "Infinity");
        }
        Ok(())
    }))
}

/// Ends the line at `output[start..]`. Fails if a reader would reject or change it.
pub fn end_line(
    output: &mut String,
    start: usize,
    is_first: bool,
    options: &LineOptions,
) -> Result<()> {
    let line = &output[start..];
    if line.len() >= MAX_LINE_BYTES || is_first && line.starts_with('\u{feff}') {
        return exec_err!(
            "a text table cannot contain a row longer than {} MiB, or start with a byte-order mark",
            MAX_LINE_BYTES >> 20
        );
    }
    output.push_str(options.line_ending.as_deref().unwrap_or("\n"));
    Ok(())
}

/// Fails for a `value` of `column` that would not be read back. `reason` follows "which".
pub fn reject_value<T>(column: &str, value: &str, reason: &str) -> Result<T> {
    let value_prefix: String = value.chars().take(60).collect();
    exec_err!(
        "column {column} contains {value_prefix:?}, which {reason}, or store the table as Parquet"
    )
}
