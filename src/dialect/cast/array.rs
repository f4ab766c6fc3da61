//! Selects the conversion for a pair of types.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, take};
use arrow::datatypes::*;
use datafusion::common::{Result, plan_err};
use jiff::tz::TimeZone;

use super::format::format_array;
use super::numbers::{cast_number, narrow_integers};
use super::parse_datetime::{parse_date, parse_timestamp};
use super::parse_number::{parse_boolean, parse_decimal, parse_float, parse_integer};
use super::types::{CastMode, format_type, get_element_field, normalize_type};
use crate::dialect::timestamps::{
    MICROS_PER_DAY, MICROS_PER_SECOND, to_instant_micros, to_local_micros,
};

/// Casts `array` to `target` as Spark does with ANSI mode off. `zone` is the session time zone.
///
/// Fails if Spark has no cast between the two types. Types that Spark lacks use Arrow's cast.
pub fn cast_array(array: &ArrayRef, target: &DataType, zone: &TimeZone) -> Result<ArrayRef> {
    cast_with_mode(array, target, zone, CastMode::Legacy)
}

/// Like [`cast_array`], with the given treatment of values that `target` cannot represent.
pub fn cast_with_mode(
    array: &ArrayRef,
    target: &DataType,
    zone: &TimeZone,
    mode: CastMode,
) -> Result<ArrayRef> {
    if array.data_type() == target {
        return Ok(Arc::clone(array));
    } else if array.data_type().is_null() {
        return Ok(new_null_array(target, array.len()));
    } else if let Some(dictionary) = array.as_any_dictionary_opt() {
        let (keys, values) = (dictionary.keys(), dictionary.values());
        return match values.len() < keys.len() {
            true => Ok(take(
                &cast_with_mode(values, target, zone, mode)?,
                keys,
                None,
            )?),
            false => cast_with_mode(&take(values, keys, None)?, target, zone, mode),
        };
    }
    let source = match (array.data_type(), target) {
        // The intermediate type would drop the nanoseconds.
        (&DataType::Timestamp(..), &DataType::Timestamp(unit, _)) => {
            return set_zone(&cast(array, &DataType::Timestamp(unit, None))?, target);
        }
        (source_type, _) => cast(array, &normalize_type(source_type))?,
    };
    let result = cast_normalized(&source, &normalize_type(target), zone, mode)?;
    match *target {
        DataType::Timestamp(unit, _) => {
            set_zone(&cast(&result, &DataType::Timestamp(unit, None))?, target)
        }
        _ => Ok(cast(&result, target)?),
    }
}

/// Annotates `timestamps` with the zone of `target`. Arrow's cast would also shift the values.
fn set_zone(timestamps: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let builder = timestamps.to_data().into_builder();
    Ok(make_array(builder.data_type(target.clone()).build()?))
}

fn cast_normalized(
    array: &ArrayRef,
    target: &DataType,
    zone: &TimeZone,
    mode: CastMode,
) -> Result<ArrayRef> {
    use DataType::*;
    let is_number =
        |data_type: &DataType| data_type.is_numeric() && !matches!(data_type, Decimal256(..));
    let is_foreign = |data_type: &DataType| {
        matches!(
            data_type,
            Time32(_) | Time64(_) | Decimal256(..) | Union(..) | RunEndEncoded(..)
        )
    };
    let source = array.data_type();
    Ok(match (source, target) {
        _ if source == target => Arc::clone(array),
        (_, Utf8View) => format_array(array, zone, mode)?,
        _ if is_foreign(source) || is_foreign(target) => cast(array, target)?,
        _ if source.is_nested() || target.is_nested() => cast_nested(array, target, zone, mode)?,
        (Utf8View, _) => parse_strings(array.as_string_view(), target, zone, mode)?,
        _ if is_number(source) && is_number(target) => cast_number(array, target, mode)?,
        (Boolean, _) if is_number(target) => cast_number(&cast(array, &Int8)?, target, mode)?,
        (_, Boolean) if is_number(source) => cast(&cast(array, &Float64)?, target)?,
        (Timestamp(..), Boolean) | (Boolean, Timestamp(..)) => cast(&cast(array, &Int64)?, target)?,
        (Date32, _) if is_number(target) || *target == Boolean => {
            new_null_array(target, array.len())
        }
        (Date32, Timestamp(..)) => Arc::new(
            (array.as_primitive::<Date32Type>()).unary_opt::<_, TimestampMicrosecondType>(|days| {
                Some(to_instant_micros(
                    MICROS_PER_DAY.checked_mul(days.into())?,
                    zone,
                ))
            }),
        ),
        (Timestamp(..), Date32) => Arc::new(
            (array.as_primitive::<TimestampMicrosecondType>()).unary::<_, Date32Type>(|instant| {
                to_local_micros(instant, zone).div_euclid(MICROS_PER_DAY) as i32
            }),
        ),
        (Timestamp(..), _) if target.is_integer() => {
            let instants = array.as_primitive::<TimestampMicrosecondType>();
            let seconds = instants.unary(|instant| instant.div_euclid(MICROS_PER_SECOND));
            narrow_integers(seconds, target, CastMode::Try)?
        }
        (Timestamp(..) | Duration(_), _) if is_number(target) => {
            let micros = cast(array, &Int64)?;
            let seconds =
                (micros.as_primitive::<Int64Type>()).unary::<_, Decimal128Type>(i128::from);
            let seconds: ArrayRef = Arc::new(seconds.with_data_type(Decimal128(19, 6)));
            cast_number(&seconds, target, CastMode::Try)?
        }
        (_, Timestamp(..)) if is_number(source) => Arc::new(convert_seconds(array)?),
        (Interval(IntervalUnit::YearMonth), _) if is_number(target) => {
            let months = array.as_primitive::<IntervalYearMonthType>();
            let months: ArrayRef = Arc::new(months.reinterpret_cast::<Int32Type>());
            cast_number(&months, target, CastMode::Try)?
        }
        (Interval(IntervalUnit::DayTime), _) if is_number(target) => {
            let intervals = array.as_primitive::<IntervalDayTimeType>();
            let days: ArrayRef =
                Arc::new(intervals.unary::<_, Int32Type>(|interval| interval.days));
            cast_number(&days, target, CastMode::Try)?
        }
        (Interval(IntervalUnit::DayTime), Duration(_)) => {
            let intervals = array.as_primitive::<IntervalDayTimeType>();
            Arc::new(
                intervals.unary_opt::<_, DurationMicrosecondType>(|interval| {
                    let micros = MICROS_PER_DAY.checked_mul(interval.days.into())?;
                    micros.checked_add(i64::from(interval.milliseconds) * 1000)
                }),
            )
        }
        (Int32, Interval(IntervalUnit::DayTime)) => Arc::new(
            (array.as_primitive::<Int32Type>())
                .unary::<_, IntervalDayTimeType>(|days| IntervalDayTime::new(days, 0)),
        ),
        (Interval(_) | Duration(_), Interval(_) | Duration(_)) => cast(array, target)?,
        (_, Binary) if source.is_integer() => {
            let (integers, width) = (cast(array, &Int64)?, source.primitive_width().unwrap_or(8));
            let mut builder = BinaryBuilder::new();
            for value in integers.as_primitive::<Int64Type>() {
                let bytes = value.map(i64::to_be_bytes);
                builder.append_option(bytes.as_ref().map(|bytes| &bytes[8 - width..]));
            }
            Arc::new(builder.finish())
        }
        _ => return reject_cast(source, target),
    })
}

fn reject_cast(source: &DataType, target: &DataType) -> Result<ArrayRef> {
    plan_err!(
        "cannot cast {} to {}",
        format_type(source),
        format_type(target)
    )
}

/// Converts numbers of seconds since 1970-01-01 00:00:00 UTC.
fn convert_seconds(array: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    Ok(match *array.data_type() {
        DataType::Decimal128(_, scale) => {
            let factor = 10i128.pow(scale.abs_diff(6).into());
            (array.as_primitive::<Decimal128Type>()).unary(|unscaled| match scale > 6 {
                true => (unscaled / factor) as i64,
                false => unscaled.wrapping_mul(factor) as i64,
            })
        }
        DataType::Float32 | DataType::Float64 => (cast(array, &DataType::Float64)?
            .as_primitive::<Float64Type>())
        .unary_opt(|seconds| seconds.is_finite().then_some((seconds * 1e6) as i64)),
        _ => (cast(array, &DataType::Int64)?.as_primitive::<Int64Type>())
            .unary(|seconds| seconds.saturating_mul(MICROS_PER_SECOND)),
    })
}

fn parse_strings(
    strings: &StringViewArray,
    target: &DataType,
    zone: &TimeZone,
    mode: CastMode,
) -> Result<ArrayRef> {
    fn parse_values<A: FromIterator<Option<T>>, T>(
        strings: &StringViewArray,
        parse_value: impl Fn(&str) -> Option<T>,
    ) -> A {
        strings.iter().map(|text| parse_value(text?)).collect()
    }
    use DataType::*;
    Ok(match *target {
        Boolean => Arc::new(
            strings
                .iter()
                .map(|text| parse_boolean(text?))
                .collect::<BooleanArray>(),
        ),
        Int8 | Int16 | Int32 | Int64 => {
            let integers = parse_values(strings, |text| parse_integer(text, mode));
            narrow_integers(integers, target, CastMode::Try)?
        }
        Float32 => Arc::new(parse_values::<Float32Array, f32>(strings, parse_float)),
        Float64 => Arc::new(parse_values::<Float64Array, f64>(strings, parse_float)),
        Decimal128(precision, scale) => Arc::new(
            parse_values::<Decimal128Array, _>(strings, |text| {
                parse_decimal(text, precision, scale)
            })
            .with_precision_and_scale(precision, scale)?,
        ),
        Date32 => Arc::new(parse_values::<Date32Array, _>(strings, parse_date)),
        Timestamp(..) => Arc::new(parse_values::<TimestampMicrosecondArray, _>(
            strings,
            |text| parse_timestamp(text, zone),
        )),
        Binary | Interval(IntervalUnit::MonthDayNano) => cast(strings, target)?,
        _ => return reject_cast(&Utf8View, target),
    })
}

/// Casts the elements of an array, the entries of a map, or the fields of a struct by position.
fn cast_nested(
    array: &ArrayRef,
    target: &DataType,
    zone: &TimeZone,
    mode: CastMode,
) -> Result<ArrayRef> {
    let cast_child =
        |child: &ArrayRef, field: &FieldRef| cast_with_mode(child, field.data_type(), zone, mode);
    Ok(match (array.data_type(), target) {
        (DataType::Struct(source_fields), DataType::Struct(fields))
            if source_fields.len() == fields.len() =>
        {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns = columns.map(|(column, field)| cast_child(column, field));
            let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls,
                array.len(),
            )?)
        }
        (DataType::Map(..), DataType::Map(field, is_sorted)) => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let entries = cast_child(&(Arc::new(entries) as ArrayRef), field)?;
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                Arc::clone(field),
                offsets,
                entries,
                nulls,
                *is_sorted,
            )?)
        }
        (source, _)
            if let Some(source_field) = get_element_field(source)
                && let Some(field) = get_element_field(target) =>
        {
            let list = cast(array, &DataType::List(Arc::clone(source_field)))?;
            let (_, offsets, elements, nulls) = list.as_list::<i32>().clone().into_parts();
            let elements = cast_child(&elements, field)?;
            Arc::new(ListArray::try_new(
                Arc::clone(field),
                offsets,
                elements,
                nulls,
            )?)
        }
        (source, _) => return reject_cast(source, target),
    })
}
