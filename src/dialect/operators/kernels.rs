//! The kernels of the operator functions, except decimal arithmetic.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{SortOptions, binary, cast, nullif, take};
use arrow::datatypes::*;
use datafusion::common::{Result, ScalarValue, exec_datafusion_err, exec_err};
use jiff::tz::TimeZone;

use crate::dialect::cast::{CastMode, cast_array, cast_with_mode, format_type, get_element_field};
use crate::dialect::functions::scalar::Call;
use crate::dialect::timestamps::{MICROS_PER_DAY, to_instant_micros, to_local_micros};

pub fn cast_argument(call: &Call, mode: CastMode) -> Result<ArrayRef> {
    cast_with_mode(
        &call.get_array(0)?,
        call.return_type,
        &call.get_zone()?,
        mode,
    )
}

pub fn cast_for_storage(call: &Call) -> Result<ArrayRef> {
    let (source, result) = (call.get_array(0)?, cast_argument(call, CastMode::Try)?);
    let Some(value) = find_lost_value(&source, &result)? else {
        return Ok(result);
    };
    let text = cast_array(&value, &DataType::Utf8View, &call.get_zone()?)?;
    exec_err!(
        "cannot store '{:.60}' in the {} column {}. Use CAST to convert such values as Hive does",
        text.as_string_view().value(0),
        format_type(call.return_type),
        call.get_constant(2).unwrap_or(&ScalarValue::Null)
    )
}

/// Returns the first value of `source`, at any depth, that is NULL only in `result`.
fn find_lost_value(source: &ArrayRef, result: &ArrayRef) -> Result<Option<ArrayRef>> {
    if result.logical_null_count() > source.logical_null_count() {
        let source_nulls = source.logical_nulls();
        let was_valid = |row| {
            source_nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
        };
        let row = (0..source.len()).find(|&row| result.is_null(row) && was_valid(row));
        return Ok(row.map(|row| source.slice(row, 1)));
    }
    for (source, result) in get_children(source)?.iter().zip(&get_children(result)?) {
        if let Some(value) = find_lost_value(source, result)? {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// Returns the values that the non-NULL rows of a nested `array` contain.
fn get_children(array: &ArrayRef) -> Result<Vec<ArrayRef>> {
    if !array.data_type().is_nested() {
        return Ok(Vec::new());
    }
    let valid_rows = (0..array.len()).filter(|&row| array.is_valid(row));
    let array = take(
        array,
        &UInt64Array::from_iter_values(valid_rows.map(|row| row as u64)),
        None,
    )?;
    Ok(match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().to_vec(),
        DataType::Map(..) => array.as_map().entries().columns().to_vec(),
        _ => Vec::from_iter(to_list(&array)?.map(|list| Arc::clone(list.values()))),
    })
}

fn to_list(array: &ArrayRef) -> Result<Option<ListArray>> {
    let Some(field) = get_element_field(array.data_type()) else {
        return Ok(None);
    };
    Ok(Some(
        cast(array, &DataType::List(Arc::clone(field)))?
            .as_list()
            .clone(),
    ))
}

pub fn replace_zeros(call: &Call) -> Result<ArrayRef> {
    let array = call.get_array(0)?;
    // Arrow's comparison distinguishes -0.0 from 0.0.
    let is_zero = match array.data_type() {
        DataType::Float32 => {
            BooleanArray::from_unary(array.as_primitive::<Float32Type>(), |value| value == 0.0)
        }
        DataType::Float64 => {
            BooleanArray::from_unary(array.as_primitive::<Float64Type>(), |value| value == 0.0)
        }
        data_type => eq(&array, &ScalarValue::new_zero(data_type)?.to_scalar()?)?,
    };
    Ok(if is_zero.has_true() {
        nullif(&array, &is_zero)?
    } else {
        array
    })
}

/// Replaces -0.0 with 0.0, and every NaN with the same one, at any depth of `array`.
pub fn normalize_floats(array: &ArrayRef) -> Result<ArrayRef> {
    let normalize_value = |value: f64| {
        if value.is_nan() {
            f64::NAN
        } else {
            value + 0.0
        }
    };
    if array.data_type().is_floating() {
        let doubles = cast(array, &DataType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>();
        let normalized = doubles.unary::<_, Float64Type>(normalize_value);
        return Ok(cast(&normalized, array.data_type())?);
    }
    let data = array.to_data();
    let mut children = Vec::new();
    for child in data.child_data() {
        children.push(normalize_floats(&make_array(child.clone()))?.to_data());
    }
    Ok(make_array(
        data.into_builder().child_data(children).build()?,
    ))
}

pub fn divide_integers(call: &Call) -> Result<ArrayRef> {
    let (dividends, divisors) = (call.get_array(0)?, call.get_array(1)?);
    let pairs =
        (dividends.as_primitive::<Int64Type>().iter()).zip(divisors.as_primitive::<Int64Type>());
    let quotients = pairs.map(|(dividend, divisor)| {
        Some(dividend?.wrapping_div(divisor.filter(|&divisor| divisor != 0)?))
    });
    Ok(Arc::new(quotients.collect::<Int64Array>()))
}

pub fn get_elements(call: &Call) -> Result<ArrayRef> {
    let (list, indices) = (to_list(&call.get_array(0)?)?, call.get_array(1)?);
    let list = list.ok_or_else(|| exec_datafusion_err!("only an array has elements"))?;
    let indices = indices.as_primitive::<Int64Type>().iter().enumerate();
    let value_indices = indices.map(|(row, index)| {
        let index = i32::try_from(index?).ok()?;
        (list.is_valid(row) && (0..list.value_length(row)).contains(&index))
            .then(|| list.offsets()[row] + index)
    });
    Ok(take(
        list.values(),
        &value_indices.collect::<Int32Array>(),
        None,
    )?)
}

pub fn get_map_values(call: &Call) -> Result<ArrayRef> {
    let (map, keys) = (call.get_array(0)?, call.get_array(1)?);
    let map = map.as_map();
    let compare_keys = make_comparator(map.keys(), &keys, SortOptions::default())?;
    let value_indices = (0..map.len()).map(|row| {
        (map.is_valid(row) && keys.is_valid(row)).then_some(())?;
        (map.offsets()[row]..map.offsets()[row + 1])
            .find(|&index| compare_keys(index as usize, row).is_eq())
    });
    Ok(take(
        map.values(),
        &value_indices.collect::<Int32Array>(),
        None,
    )?)
}

pub fn pad_strings(call: &Call) -> Result<ArrayRef> {
    let (strings, lengths) = (call.get_array(0)?, call.get_array(1)?);
    let mut builder = StringViewBuilder::with_capacity(call.row_count);
    let mut buffer = String::new();
    for (text, &length) in
        (strings.as_string_view().iter()).zip(lengths.as_primitive::<Int64Type>().values())
    {
        builder.append_option(text.map(|text| {
            text.clone_into(&mut buffer);
            buffer.extend((text.chars().count()..length as usize).map(|_| ' '));
            &buffer
        }));
    }
    Ok(Arc::new(builder.finish()))
}

pub fn shift_timestamps(call: &Call, shift: fn(i64, &TimeZone) -> i64) -> Result<ArrayRef> {
    let (timestamps, zone) = (call.get_array(0)?, call.get_zone()?);
    let timestamps = timestamps.as_primitive::<TimestampMicrosecondType>();
    Ok(Arc::new(timestamps.unary::<_, TimestampMicrosecondType>(
        |micros| shift(micros, &zone),
    )))
}

pub fn add_durations(call: &Call) -> Result<ArrayRef> {
    let (instants, durations, zone) = (call.get_array(0)?, call.get_array(1)?, call.get_zone()?);
    let sums: TimestampMicrosecondArray = binary(
        instants.as_primitive::<TimestampMicrosecondType>(),
        durations.as_primitive::<DurationMicrosecondType>(),
        |instant, duration| {
            let time = duration % MICROS_PER_DAY;
            let local = to_local_micros(instant, &zone).saturating_add(duration - time);
            match duration == time {
                true => instant.saturating_add(time),
                false => to_instant_micros(local, &zone).saturating_add(time),
            }
        },
    )?;
    Ok(Arc::new(sums))
}

pub fn scale_intervals(call: &Call) -> Result<ArrayRef> {
    let (intervals, factors, divisors) =
        (call.get_array(0)?, call.get_array(1)?, call.get_array(2)?);
    let counts: Int64Array = match intervals.as_primitive_opt::<IntervalYearMonthType>() {
        Some(months) => months.unary(i64::from),
        None => intervals
            .as_primitive::<DurationMicrosecondType>()
            .reinterpret_cast(),
    };
    let rows = (counts.iter().zip(factors.as_primitive::<Float64Type>()))
        .zip(divisors.as_primitive::<Float64Type>());
    let scaled =
        rows.map(|((count, factor), divisor)| Some((count? as f64 * factor? / divisor?).round()));
    let scaled: Float64Array = scaled.collect();
    let result: ArrayRef = match call.return_type {
        DataType::Duration(_) => cast(&cast(&scaled, &DataType::Int64)?, call.return_type)?,
        _ => cast(&cast(&scaled, &DataType::Int32)?, call.return_type)?,
    };
    if result.null_count() > scaled.null_count() {
        return exec_err!("an interval was divided by zero, or overflowed");
    }
    Ok(result)
}
