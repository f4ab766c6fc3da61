//! Prints rows as Hive's CLI does: tab-separated, with no quoting and no row limit.

use std::io::{BufWriter, Write};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;

const TIMESTAMP_FORMAT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.9f");
const FORMAT_OPTIONS: FormatOptions = FormatOptions::new()
    .with_timestamp_format(TIMESTAMP_FORMAT)
    .with_timestamp_tz_format(TIMESTAMP_FORMAT);

/// Prints the column names of `header`, if any, and then `batches`.
pub fn print_hive_rows(
    writer: impl Write,
    header: Option<&Schema>,
    batches: &[RecordBatch],
) -> Result<()> {
    let mut writer = BufWriter::new(writer);
    if let Some(schema) = header.filter(|schema| !schema.fields().is_empty()) {
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
        writeln!(writer, "{}", names.join("\t"))?;
    }
    for batch in batches {
        let columns = batch
            .columns()
            .iter()
            .map(|column| create_formatter(column, false));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        for row in 0..batch.num_rows() {
            let values: Vec<_> = columns
                .iter()
                .map(|format_value| format_value(row))
                .collect();
            writeln!(writer, "{}", values.join("\t"))?;
        }
    }
    Ok(writer.flush()?)
}

type Formatter<'a> = Box<dyn Fn(usize) -> String + 'a>;

/// Returns a function from a row index to its text. Nested values are formatted as JSON.
fn create_formatter(array: &dyn Array, is_nested: bool) -> Result<Formatter<'_>> {
    let format_value: Formatter = match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            let format_element = create_formatter(list.values(), true)?;
            Box::new(move |row| {
                format!(
                    "[{}]",
                    join_entries(list.value_offsets(), row, &format_element)
                )
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (format_key, format_value) = (
                create_formatter(map.keys(), true)?,
                create_formatter(map.values(), true)?,
            );
            let format_entry =
                move |index| format!("{}:{}", format_key(index), format_value(index));
            Box::new(move |row| {
                format!(
                    "{{{}}}",
                    join_entries(map.value_offsets(), row, &format_entry)
                )
            })
        }
        DataType::Struct(fields) => {
            let columns = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| create_formatter(column, true));
            let columns: Vec<_> = columns.collect::<Result<_>>()?;
            Box::new(move |row| {
                let entries = fields.iter().zip(&columns);
                let entries = entries.map(|(field, format_value)| {
                    format!("{}:{}", quote(field.name()), format_value(row))
                });
                format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
            })
        }
        data_type => {
            let formatter = ArrayFormatter::try_new(array, &FORMAT_OPTIONS)?;
            let is_quoted = is_nested && !data_type.is_numeric() && *data_type != DataType::Boolean;
            Box::new(move |row| {
                let mut text = formatter.value(row).to_string();
                if let DataType::Timestamp(..) = data_type {
                    text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
                }
                if is_quoted { quote(&text) } else { text }
            })
        }
    };
    let (nulls, null_text) = (
        array.logical_nulls(),
        if is_nested { "null" } else { "NULL" },
    );
    Ok(Box::new(move |row| {
        match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            true => null_text.to_owned(),
            false => format_value(row),
        }
    }))
}

fn join_entries(offsets: &[i32], row: usize, format_entry: &dyn Fn(usize) -> String) -> String {
    let entries = (offsets[row] as usize..offsets[row + 1] as usize).map(format_entry);
    entries.collect::<Vec<_>>().join(",")
}

fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
