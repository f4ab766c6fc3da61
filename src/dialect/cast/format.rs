//! Formats values as Spark's cast to `STRING` does.

use std::fmt::{self, LowerExp, Write};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, StringViewArray, StringViewBuilder,
};
use arrow::compute::cast;
use arrow::datatypes::*;
use datafusion::common::Result;
use jiff::tz::TimeZone;

use super::types::{CastMode, get_element_field, normalize_type};
use crate::dialect::timestamps::{
    MICROS_PER_DAY, MICROS_PER_SECOND, split_epoch_days, to_local_micros,
};

/// Returns `array` as a `Utf8View` array.
pub(super) fn format_array(array: &ArrayRef, zone: &TimeZone, mode: CastMode) -> Result<ArrayRef> {
    let array = &cast(array, &normalize_type(array.data_type()))?;
    match array.data_type() {
        DataType::Float32 => format_values::<Float32Type>(array, |output, value| {
            write_float(output, value, f32::MANTISSA_DIGITS)
        }),
        DataType::Float64 => format_values::<Float64Type>(array, |output, value| {
            write_float(output, value, f64::MANTISSA_DIGITS)
        }),
        &DataType::Decimal128(_, scale) => {
            format_values::<Decimal128Type>(array, |output, value| {
                write_decimal(output, value, scale.unsigned_abs().into(), mode)
            })
        }
        DataType::Date32 => {
            format_values::<Date32Type>(array, |output, days| write_date(output, days.into()))
        }
        DataType::Timestamp(..) => {
            format_values::<TimestampMicrosecondType>(array, |output, instant| {
                let local = to_local_micros(instant, zone);
                write_date(output, local.div_euclid(MICROS_PER_DAY))?;
                write_time(output, local.rem_euclid(MICROS_PER_DAY))
            })
        }
        DataType::Interval(IntervalUnit::YearMonth) => {
            format_values::<IntervalYearMonthType>(array, |output, months| {
                let (sign, months) = (get_sign(months < 0), months.unsigned_abs());
                let (years, months) = (months / 12, months % 12);
                write!(output, "INTERVAL '{sign}{years}-{months}' YEAR TO MONTH")
            })
        }
        DataType::Interval(IntervalUnit::DayTime) => {
            format_values::<IntervalDayTimeType>(array, |output, interval| {
                match i64::from(interval.milliseconds) * 1000 {
                    0 => write!(output, "INTERVAL '{}' DAY", interval.days),
                    micros => write_duration(
                        output,
                        micros.saturating_add(MICROS_PER_DAY.saturating_mul(interval.days.into())),
                    ),
                }
            })
        }
        DataType::Duration(_) => format_values::<DurationMicrosecondType>(array, write_duration),
        DataType::Binary => format_rows(array, |output, row| {
            output.write_str(&String::from_utf8_lossy(
                array.as_binary::<i32>().value(row),
            ))
        }),
        DataType::Struct(_) => {
            let columns = array.as_struct().columns().iter();
            let columns = columns.map(|column| format_child(column, zone, mode));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            format_rows(array, |output, row| {
                write_items(output, ['{', '}'], &columns, |output, column| {
                    output.write_str(get_item(column, row))
                })
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let keys = format_child(map.keys(), zone, mode)?;
            let values = format_child(map.values(), zone, mode)?;
            format_rows(array, |output, row| {
                let indices = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
                write_items(output, ['{', '}'], indices, |output, index| {
                    let (key, value) = (get_item(&keys, index), get_item(&values, index));
                    write!(output, "{key} -> {value}")
                })
            })
        }
        data_type if let Some(element) = get_element_field(data_type) => {
            let list = cast(array, &DataType::List(Arc::clone(element)))?;
            let list = list.as_list::<i32>();
            let elements = format_child(list.values(), zone, mode)?;
            format_rows(array, |output, row| {
                let indices = list.offsets()[row] as usize..list.offsets()[row + 1] as usize;
                write_items(output, ['[', ']'], indices, |output, index| {
                    output.write_str(get_item(&elements, index))
                })
            })
        }
        _ => Ok(cast(array, &DataType::Utf8View)?),
    }
}

fn format_child(array: &ArrayRef, zone: &TimeZone, mode: CastMode) -> Result<StringViewArray> {
    Ok(format_array(array, zone, mode)?.as_string_view().clone())
}

fn get_item(items: &StringViewArray, index: usize) -> &str {
    match items.is_null(index) {
        true => "null",
        false => items.value(index),
    }
}

fn format_rows(
    array: &ArrayRef,
    write_row: impl Fn(&mut String, usize) -> fmt::Result,
) -> Result<ArrayRef> {
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let (mut buffer, nulls) = (String::new(), array.nulls());
    for row in 0..array.len() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
        } else {
            buffer.clear();
            write_row(&mut buffer, row)?;
            builder.try_append_value(&buffer)?;
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn format_values<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    write_value: impl Fn(&mut String, T::Native) -> fmt::Result,
) -> Result<ArrayRef> {
    let values = array.as_primitive::<T>().values();
    format_rows(array, |output, row| write_value(output, values[row]))
}

fn write_items<T>(
    output: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write_item: impl Fn(&mut String, T) -> fmt::Result,
) -> fmt::Result {
    output.push(open);
    for (index, item) in items.into_iter().enumerate() {
        output.push_str(if index == 0 { "" } else { ", " });
        write_item(output, item)?;
    }
    output.write_char(close)
}

fn get_sign(is_negative: bool) -> &'static str {
    if is_negative { "-" } else { "" }
}

/// Writes `value`, which has `significand_bits` bits of precision, as Java's `toString` does.
pub fn write_float<T: Copy + Into<f64> + LowerExp + fmt::Display>(
    output: &mut String,
    value: T,
    significand_bits: u32,
) -> fmt::Result {
    let double: f64 = value.into();
    let (sign, magnitude) = (get_sign(double.is_sign_negative()), double.abs());
    if double.is_nan() {
        return output.write_str("NaN");
    } else if double.is_infinite() {
        return write!(output, "{sign}Infinity");
    } else if magnitude == 0.0 || (1e-3..1e7).contains(&magnitude) {
        let suffix = if double.fract() == 0.0 { ".0" } else { "" };
        return write!(output, "{value}{suffix}");
    }
    let text = if magnitude.fract() == 0.0 && magnitude < i64::MAX as f64 {
        // Java 17 writes each digit of an integer that exceeds its rounding error.
        let integer = magnitude as u64;
        let error_bits = integer.ilog2().saturating_sub(significand_bits + 1);
        let unit = 10u64.pow((1u64 << error_bits).ilog10());
        format!("{sign}{:e}", (integer + unit / 2) / unit * unit)
    } else {
        let shortest = format!("{value:e}");
        match shortest.contains('.') {
            true => shortest,
            false => format!("{value:.1e}"),
        }
    };
    let (significand, exponent) = text.split_once('e').ok_or(fmt::Error)?;
    let suffix = if significand.contains('.') { "" } else { ".0" };
    write!(output, "{significand}{suffix}E{exponent}")
}

/// In the legacy `mode`, a decimal below 1e-6 has an exponent, as in Java's `BigDecimal.toString`.
fn write_decimal(output: &mut String, unscaled: i128, scale: usize, mode: CastMode) -> fmt::Result {
    output.push_str(get_sign(unscaled < 0));
    let magnitude = unscaled.unsigned_abs();
    let exponent = magnitude.checked_ilog10().unwrap_or(0) as isize - scale as isize;
    if exponent < -6 && mode == CastMode::Legacy {
        let point_index = output.len() + 1;
        write!(output, "{magnitude}")?;
        if magnitude >= 10 {
            output.insert(point_index, '.');
        }
        return write!(output, "E{exponent}");
    }
    write!(output, "{magnitude:0width$}", width = scale + 1)?;
    if scale > 0 {
        output.insert(output.len() - scale, '.');
    }
    Ok(())
}

/// Appends `separator`, then `value`, which is below 100, as two digits.
fn push_field(output: &mut String, separator: char, value: i64) {
    let digits = [value / 10, value % 10].map(|digit| char::from(b'0' + digit as u8));
    output.push(separator);
    output.extend(digits);
}

fn write_date(output: &mut String, days: i64) -> fmt::Result {
    let (year, month, day) = split_epoch_days(days);
    let sign = if year > 9999 { "+" } else { get_sign(year < 0) };
    write!(output, "{sign}{:04}", year.abs())?;
    push_field(output, '-', month);
    push_field(output, '-', day);
    Ok(())
}

/// Writes a space and a time of day, without trailing zeros in its fraction.
fn write_time(output: &mut String, micros: i64) -> fmt::Result {
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND);
    push_field(output, ' ', seconds / 3600);
    push_field(output, ':', seconds / 60 % 60);
    push_field(output, ':', seconds % 60);
    if fraction != 0 {
        write!(output, ".{fraction:06}")?;
        output.truncate(output.trim_end_matches('0').len());
    }
    Ok(())
}

fn write_duration(output: &mut String, micros: i64) -> fmt::Result {
    let (sign, days) = (get_sign(micros < 0), (micros / MICROS_PER_DAY).abs());
    write!(output, "INTERVAL '{sign}{days}")?;
    write_time(output, (micros % MICROS_PER_DAY).abs())?;
    output.write_str("' DAY TO SECOND")
}
