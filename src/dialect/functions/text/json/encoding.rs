//! `to_json`. The JSON of a column is built from the JSON of its children.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::ScalarUDF;
use jiff::tz::TimeZone;

use super::writer::{write_separator, write_string};
use crate::dialect::cast::{cast_array, format_type, get_element_field, normalize_type};
use crate::dialect::functions::scalar::{Parameters, STRING_TYPE, define_function};
use crate::dialect::functions::text::collections::{Lists, coerce_list};
use crate::dialect::functions::text::rows::{RETURNS_STRING, Rows};
use crate::dialect::timestamps::{MICROS_PER_SECOND, to_local_micros};

pub fn define_to_json() -> Arc<ScalarUDF> {
    let parameters = Parameters::Custom(|types| match types {
        [value] if value.is_nested() => Ok(types.to_vec()),
        _ => plan_err!("to_json takes a struct, an array or a map, and no options"),
    });
    define_function(&["to_json"], parameters, RETURNS_STRING, |call| {
        Ok(Arc::new(encode_values(
            &call.get_array(0)?,
            &call.get_zone()?,
        )?))
    })
}

fn get_json(values: &StringViewArray, index: usize) -> &str {
    if values.is_valid(index) {
        values.value(index)
    } else {
        "null"
    }
}

fn format_values(array: &ArrayRef, zone: &TimeZone) -> Result<StringViewArray> {
    Ok(cast_array(array, &STRING_TYPE, zone)?
        .as_string_view()
        .clone())
}

/// The JSON of each value of `array`, or NULL where the value is.
fn encode_values(array: &ArrayRef, zone: &TimeZone) -> Result<StringViewArray> {
    let rows = Rows::from_array(array);
    let write = |write_value: &dyn Fn(usize, &mut String)| {
        let encoded = rows.write_strings(|row, output| {
            write_value(row, output);
            Ok(true)
        });
        Ok(encoded?.as_string_view().clone())
    };
    let data_type = normalize_type(array.data_type());
    match &data_type {
        DataType::Struct(fields) => {
            let columns = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| encode_values(column, zone));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            write(&|row, output| {
                output.push('{');
                for (field, column) in fields
                    .iter()
                    .zip(&columns)
                    .filter(|(_, column)| column.is_valid(row))
                {
                    write_field(field.name(), column.value(row), output);
                }
                output.push('}');
            })
        }
        DataType::Map(..) => {
            let maps = Lists::from_array(array)?;
            let (keys, values) = maps.get_entries();
            let key_type = normalize_type(keys.data_type());
            // Spark writes its internal representation of the other types.
            if key_type.is_temporal() || key_type.is_nested() || key_type.is_binary() {
                return plan_err!(
                    "to_json does not support map keys of type {}",
                    format_type(&key_type)
                );
            }
            let (keys, values) = (format_values(keys, zone)?, encode_values(values, zone)?);
            write(&|row, output| {
                output.push('{');
                for index in maps.get_range(row) {
                    write_field(keys.value(index), get_json(&values, index), output);
                }
                output.push('}');
            })
        }
        _ if let Some(element) = get_element_field(&data_type) => {
            let lists = Lists::from_array(&cast(
                array,
                &coerce_list(&data_type, element.data_type().clone()),
            )?)?;
            let elements = encode_values(&lists.elements, zone)?;
            write(&|row, output| {
                output.push('[');
                for index in lists.get_range(row) {
                    write_separator(output);
                    output.push_str(get_json(&elements, index));
                }
                output.push(']');
            })
        }
        DataType::Binary => {
            let values = cast(array, &data_type)?;
            write(&|row, output| {
                write_string(
                    &STANDARD.encode(values.as_binary::<i32>().value(row)),
                    false,
                    output,
                )
            })
        }
        DataType::Timestamp(..) => {
            let (texts, instants) = (
                format_values(array, zone)?,
                cast_array(array, &data_type, zone)?,
            );
            let instants = instants.as_primitive::<TimestampMicrosecondType>();
            write(&|row, output| {
                write_timestamp(texts.value(row), instants.value(row), zone, output)
            })
        }
        DataType::Null | DataType::Boolean => format_values(array, zone),
        _ if data_type.is_numeric() || data_type.is_string() || data_type == DataType::Date32 => {
            let texts = format_values(array, zone)?;
            write(&|row, output| match texts.value(row) {
                // NaN and the infinities are strings.
                text if data_type.is_numeric() && !text.ends_with(['N', 'y']) => {
                    output.push_str(text)
                }
                text => write_string(text, false, output),
            })
        }
        _ => plan_err!(
            "to_json does not support the type {}",
            format_type(&data_type)
        ),
    }
}

fn write_field(name: &str, json: &str, output: &mut String) {
    write_separator(output);
    write_string(name, false, output);
    output.push(':');
    output.push_str(json);
}

/// Appends `yyyy-MM-ddTHH:mm:ss.SSSXXX`. `text` is `instant` cast to a string.
fn write_timestamp(text: &str, instant: i64, zone: &TimeZone, output: &mut String) {
    let (datetime, fraction) = text.split_once('.').unwrap_or((text, ""));
    let _ = write!(output, "\"{}.{fraction:0<3.3}", datetime.replace(' ', "T"));
    let offset_minutes = (to_local_micros(instant, zone) - instant) / MICROS_PER_SECOND / 60;
    let (sign, minutes) = (
        if offset_minutes < 0 { '-' } else { '+' },
        offset_minutes.abs(),
    );
    let _ = match minutes {
        0 => write!(output, "Z\""),
        _ => write!(output, "{sign}{:02}:{:02}\"", minutes / 60, minutes % 60),
    };
}
