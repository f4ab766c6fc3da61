//! Encodes record batches as one JSON object for each row.

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use itertools::Itertools;

use crate::format::text::{LineOptions, ValueFormatter, end_line, make_value_formatter};
use crate::format::traits::FileWriter;

pub struct JsonEncoder {
    options: LineOptions,
    has_started: bool,
}

impl JsonEncoder {
    pub fn new(options: LineOptions) -> Self {
        Self {
            options,
            has_started: false,
        }
    }
}

impl FileWriter for JsonEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (options, rows) = (&self.options, StructArray::from(batch.clone()));
        let (format_row, mut output) = (make_json_formatter(&rows, options)?, String::new());
        for row in 0..rows.len() {
            let is_first = !std::mem::replace(&mut self.has_started, true);
            if is_first {
                output += &"\n".repeat(options.header_line_count.unwrap_or(0));
            }
            let start = output.len();
            // A multi-line file is one array.
            if options.is_multi_line {
                output.push(if is_first { '[' } else { ',' });
            }
            format_row(row, &mut output)?;
            end_line(&mut output, start, is_first, options)?;
        }
        Ok(output.into_bytes())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(Vec::from(
            if self.options.is_multi_line && self.has_started {
                "]"
            } else {
                ""
            },
        ))
    }
}

/// Returns a formatter for all rows of `array`, NULLs included.
fn make_json_formatter<'a>(
    array: &'a dyn Array,
    options: &'a LineOptions,
) -> Result<ValueFormatter<'a>> {
    let format_value: ValueFormatter<'a> = match array.data_type() {
        DataType::Struct(fields) => {
            let children = array.as_struct().columns();
            let keys: Vec<_> = fields
                .iter()
                .map(|field| quote_string(field.name()))
                .try_collect()?;
            let formatters: Vec<_> = children
                .iter()
                .map(|child| make_json_formatter(child, options))
                .try_collect()?;
            Box::new(move |row, output| {
                // As in Spark, a NULL has no member.
                let indices = (0..children.len()).filter(|&index| children[index].is_valid(row));
                write_sequence(['{', '}'], indices, output, |index, output| {
                    output.extend([keys[index].as_str(), ":"]);
                    formatters[index](row, output)
                })
            })
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let format_element = make_json_formatter(lists.values(), options)?;
            make_collection_formatter(['[', ']'], lists.value_offsets(), format_element)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let format_key = make_scalar_formatter(maps.keys(), options, |_| true)?;
            let format_value = make_json_formatter(maps.values(), options)?;
            let format_entry = move |entry, output: &mut String| {
                format_key(entry, output)?;
                output.push(':');
                format_value(entry, output)
            };
            make_collection_formatter(['{', '}'], maps.value_offsets(), Box::new(format_entry))
        }
        DataType::Boolean => make_value_formatter(array, options)?,
        // NaN and the infinities are strings.
        data_type if data_type.is_numeric() => {
            make_scalar_formatter(array, options, |text| text.ends_with(char::is_alphabetic))?
        }
        _ => make_scalar_formatter(array, options, |_| true)?,
    };
    Ok(Box::new(move |row, output| {
        if array.is_null(row) {
            output.push_str("null");
            return Ok(());
        }
        format_value(row, output)
    }))
}

fn make_scalar_formatter<'a>(
    array: &'a dyn Array,
    options: &'a LineOptions,
    is_string: fn(&str) -> bool,
) -> Result<ValueFormatter<'a>> {
    let format_value = make_value_formatter(array, options)?;
    Ok(Box::new(move |row, output| {
        let start = output.len();
        format_value(row, output)?;
        if is_string(&output[start..]) {
            let quoted = quote_string(&output[start..])?;
            output.replace_range(start.., &quoted);
        }
        Ok(())
    }))
}

fn make_collection_formatter<'a>(
    brackets: [char; 2],
    offsets: &'a [i32],
    format_element: ValueFormatter<'a>,
) -> ValueFormatter<'a> {
    Box::new(move |row, output| {
        let elements = offsets[row] as usize..offsets[row + 1] as usize;
        write_sequence(brackets, elements, output, &format_element)
    })
}

fn write_sequence(
    [open, close]: [char; 2],
    indices: impl Iterator<Item = usize>,
    output: &mut String,
    write_item: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    output.push(open);
    for (position, index) in indices.enumerate() {
        output.extend((position > 0).then_some(','));
        write_item(index, output)?;
    }
    output.push(close);
    Ok(())
}

fn quote_string(text: &str) -> Result<String> {
    serde_json::to_string(text).map_err(|error| DataFusionError::External(error.into()))
}
