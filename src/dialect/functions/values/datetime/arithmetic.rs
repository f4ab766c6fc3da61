//! Functions that shift, subtract and truncate dates and timestamps.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, TimestampMicrosecondArray,
};
use arrow::datatypes::DataType::{self, Boolean, Date32, Float64, Int32, Int64};
use arrow::datatypes::{ArrowPrimitiveType, Date32Type, Int32Type, TimestampMicrosecondType};
use datafusion::common::Result;
use datafusion::functions::math::trunc;
use datafusion::logical_expr::ScalarUDF;
use itertools::Itertools;

use super::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, WEEKDAY_NAMES, Zone, get_weekday};
use super::row_cache::RowCache;
use crate::common::time_zone::parse_zone;
use crate::dialect::functions::scalar::{Call, Parameters, Returns, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{
    Column, RETURNS_FIRST_TYPE, RETURNS_INT, Rows, Strings, delegate_call,
};
use crate::dialect::functions::values::arguments::{
    coerce_strictly, collect_results, map_pairs, map_values, parameters,
};
use crate::dialect::timestamps::{
    MICROS_PER_SECOND, TIMESTAMP_TYPE, count_month_days, split_epoch_days, to_epoch_days,
};

pub const RETURNS_DATE: Returns = Returns::Fixed(Date32);
pub const RETURNS_TIMESTAMP: Returns = Returns::Fixed(TIMESTAMP_TYPE);

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let date_and_count = || parameters!([Date32, Int32], 2);
    let date_and_name = || parameters!([Date32, STRING_TYPE], 2);
    let timestamp_and_zone = || parameters!([TIMESTAMP_TYPE, STRING_TYPE], 2);
    vec![
        define_function(
            &["date_add", "dateadd"],
            date_and_count(),
            RETURNS_DATE,
            |call| {
                map_pairs::<Date32Type, Int32Type, Date32Type>(call, |days, count| {
                    Some(days.wrapping_add(count))
                })
            },
        ),
        define_function(&["date_sub"], date_and_count(), RETURNS_DATE, |call| {
            map_pairs::<Date32Type, Int32Type, Date32Type>(call, |days, count| {
                Some(days.wrapping_sub(count))
            })
        }),
        define_function(
            &["datediff", "date_diff"],
            parameters!([Date32, Date32], 2),
            RETURNS_INT,
            |call| {
                map_pairs::<Date32Type, Date32Type, Int32Type>(call, |end, start| {
                    Some(end.wrapping_sub(start))
                })
            },
        ),
        define_function(&["add_months"], date_and_count(), RETURNS_DATE, |call| {
            map_pairs::<Date32Type, Int32Type, Date32Type>(call, add_months)
        }),
        define_function(
            &["last_day"],
            parameters!([Date32], 1),
            RETURNS_DATE,
            |call| {
                map_values::<Date32Type, Date32Type>(call, |days| {
                    let (year, month, day) = split_epoch_days(days.into());
                    days.checked_add((count_month_days(year, month) - day) as i32)
                })
            },
        ),
        define_function(&["next_day"], date_and_name(), RETURNS_DATE, |call| {
            map_with_name::<Date32Type, _>(
                call,
                1,
                |name| Ok(parse_weekday(name)),
                |days, weekday| {
                    days.checked_add((((*weekday)? - get_weekday(days.into()) + 6) % 7 + 1) as i32)
                },
            )
        }),
        define_function(
            &["trunc"],
            Parameters::Custom(coerce_trunc),
            RETURNS_FIRST_TYPE,
            |call| match call.return_type {
                Date32 => map_with_name::<Date32Type, _>(
                    call,
                    1,
                    |name| Ok(Unit::parse(name)),
                    |days, unit| truncate_date(days.into(), (*unit)?)?.try_into().ok(),
                ),
                _ => delegate_call(call, &trunc()),
            },
        ),
        define_function(
            &["date_trunc"],
            parameters!([STRING_TYPE, TIMESTAMP_TYPE], 2),
            RETURNS_TIMESTAMP,
            |call| {
                let zone = Zone::from_session(call)?;
                map_with_name::<TimestampMicrosecondType, _>(
                    call,
                    0,
                    |name| Ok(Unit::parse(name)),
                    |instant, unit| truncate_timestamp(instant, (*unit)?, &zone),
                )
            },
        ),
        define_function(
            &["months_between"],
            parameters!([TIMESTAMP_TYPE, TIMESTAMP_TYPE, Boolean], 2),
            Returns::Fixed(Float64),
            count_months_between,
        ),
        define_function(
            &["from_utc_timestamp"],
            timestamp_and_zone(),
            RETURNS_TIMESTAMP,
            |call| shift_zones(call, Zone::to_local),
        ),
        define_function(
            &["to_utc_timestamp"],
            timestamp_and_zone(),
            RETURNS_TIMESTAMP,
            |call| shift_zones(call, Zone::to_instant),
        ),
    ]
}

/// Spark truncates only dates. Numbers go to DataFusion's function of the same name.
fn coerce_trunc(types: &[DataType]) -> Result<Vec<DataType>> {
    match types {
        [number, digits @ ..] if number.is_numeric() && digits.iter().all(DataType::is_integer) => {
            let number = if number.is_integer() {
                Float64
            } else {
                number.clone()
            };
            coerce_strictly(types, &[number, Int64], 1)
        }
        _ => coerce_strictly(types, &[Date32, STRING_TYPE], 2),
    }
}

/// Applies `operation` to two arguments: the parsed string at `name_index`, and the other one.
fn map_with_name<T: ArrowPrimitiveType, N>(
    call: &Call,
    name_index: usize,
    parse: fn(&str) -> Result<N>,
    operation: impl Fn(T::Native, &N) -> Option<T::Native>,
) -> Result<ArrayRef> {
    let array = call.get_array(1 - name_index)?;
    let values = array.as_primitive::<T>().values();
    if let Some(name) = call
        .get_constant(name_index)
        .and_then(|name| name.try_as_str()?)
    {
        let name = parse(name)?;
        let results = values.iter().map(|&value| operation(value, &name));
        return Ok(collect_results::<T>(call, results, array.nulls()));
    }
    let names = Strings::read(call, name_index)?;
    let (rows, mut names) = (Rows::new(call), RowCache::new(&names, parse));
    let results = (0..call.row_count).map(|row| match rows.is_valid(row) {
        true => Ok(operation(values[row], names.get(row)?)),
        false => Ok(None),
    });
    results.process_results(|results| collect_results::<T>(call, results, None))
}

fn shift_zones(call: &Call, shift: impl Fn(&Zone, i64) -> i64) -> Result<ArrayRef> {
    let parse = |zone_id: &str| parse_zone(zone_id).map(Zone::from);
    map_with_name::<TimestampMicrosecondType, _>(call, 1, parse, |micros, zone| {
        Some(shift(zone, micros))
    })
}

/// The day of the month is kept, unless the new month is shorter.
fn add_months(days: i32, month_count: i32) -> Option<i32> {
    let (year, month, day) = split_epoch_days(days.into());
    let months = year * 12 + month - 1 + i64::from(month_count);
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
    to_epoch_days(year, month, day.min(count_month_days(year, month)))
        .try_into()
        .ok()
}

/// Accepts a weekday's name, or its first two or three letters.
fn parse_weekday(name: &str) -> Option<i64> {
    let is_named = |weekday: &&str| {
        [&weekday[..2], &weekday[..3], weekday]
            .iter()
            .any(|form| form.eq_ignore_ascii_case(name))
    };
    Some(WEEKDAY_NAMES.iter().position(is_named)? as i64)
}

#[derive(Clone, Copy)]
enum Unit {
    /// A fraction of a day, in microseconds.
    Time(i64),
    Day,
    Week,
    /// The number of months in a month, quarter or year.
    Months(i64),
}

impl Unit {
    fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "microsecond" => Self::Time(1),
            "millisecond" => Self::Time(1000),
            "second" => Self::Time(MICROS_PER_SECOND),
            "minute" => Self::Time(MICROS_PER_MINUTE),
            "hour" => Self::Time(MICROS_PER_HOUR),
            "day" | "dd" => Self::Day,
            "week" => Self::Week,
            "month" | "mon" | "mm" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" | "yyyy" | "yy" => Self::Months(12),
            _ => return None,
        })
    }
}

/// Returns `None` for a unit below a week.
#[inline]
fn truncate_date(days: i64, unit: Unit) -> Option<i64> {
    match unit {
        Unit::Time(_) | Unit::Day => None,
        Unit::Week => Some(days - get_weekday(days)),
        Unit::Months(1) => Some(days - split_epoch_days(days).2 + 1),
        Unit::Months(count) => {
            let (year, month, _) = split_epoch_days(days);
            Some(to_epoch_days(year, month - (month - 1) % count, 1))
        }
    }
}

#[inline]
fn truncate_timestamp(instant: i64, unit: Unit, zone: &Zone) -> Option<i64> {
    let Unit::Time(length) = unit else {
        let days = zone.to_days(instant);
        return zone.find_day_start(truncate_date(days, unit).unwrap_or(days));
    };
    let local = zone.to_local(instant);
    let excess = local.rem_euclid(length);
    let (truncated, truncated_local) = (instant.checked_sub(excess)?, local.checked_sub(excess)?);
    // The offset is kept if it is valid, which matters in the hour that daylight saving time repeats.
    Some(if zone.to_local(truncated) == truncated_local {
        truncated
    } else {
        zone.to_instant(truncated_local)
    })
}

/// Dates on the same day of their months, or both on the last, are whole months apart. Otherwise a
/// month counts as 31 days.
fn count_months_between(call: &Call) -> Result<ArrayRef> {
    const SECONDS_PER_DAY: i64 = 86_400;
    let zone = Zone::from_session(call)?;
    let split = |instant: i64| {
        let days = zone.to_days(instant);
        let (year, month, day) = split_epoch_days(days);
        let seconds =
            instant.wrapping_sub(zone.find_day_start(days).unwrap_or(instant)) / MICROS_PER_SECOND;
        (
            year * 12 + month,
            day,
            day == count_month_days(year, month),
            day * SECONDS_PER_DAY + seconds,
        )
    };
    let (ends, starts) = (
        Column::<TimestampMicrosecondArray>::read(call, 0)?,
        Column::<TimestampMicrosecondArray>::read(call, 1)?,
    );
    let should_round = Column::<BooleanArray>::read_or(call, 2, true)?;
    Rows::new(call).map::<Float64Array, _>(|row| {
        let (end_month, end_day, is_end_last, end_seconds) = split(ends.get(row));
        let (start_month, start_day, is_start_last, start_seconds) = split(starts.get(row));
        let whole_months = (end_month - start_month) as f64;
        if end_day == start_day || is_end_last && is_start_last {
            return whole_months;
        }
        let months =
            whole_months + (end_seconds - start_seconds) as f64 / (31 * SECONDS_PER_DAY) as f64;
        if should_round.get(row) {
            (months * 1e8 + 0.5).floor() / 1e8
        } else {
            months
        }
    })
}
