//! Conversions of dates and timestamps from and to strings and numbers.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Decimal128Array, Int64Array, TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Decimal128, Int32, Int64};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ScalarUDF, lit};

use super::arithmetic::{RETURNS_DATE, RETURNS_TIMESTAMP};
use super::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, Zone, to_valid_days};
use super::current::get_start_time;
use super::pattern::{FormatPattern, ParsePattern};
use super::row_cache::RowCache;
use crate::common::config::get_session_zone_id;
use crate::common::time_zone::parse_zone;
use crate::dialect::cast::cast_array;
use crate::dialect::functions::scalar::{Call, Parameters, Returns, STRING_TYPE, define_function};
use crate::dialect::functions::text::rows::{
    Column, Ints, RETURNS_INT, RETURNS_STRING, Rows, Strings,
};
use crate::dialect::functions::values::arguments::{
    coerce_numeric, coerce_strictly, is_datetime, map_values, parameters,
};
use crate::dialect::functions::values::rewritten::define_rewritten_function;
use crate::dialect::timestamps::{MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMP_TYPE};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";
const RETURNS_BIGINT: Returns = Returns::Fixed(Int64);

type LazyFunction = LazyLock<Arc<ScalarUDF>>;

static PARSE_DATE: LazyFunction = LazyLock::new(|| {
    define_function(
        &["try_to_date"],
        Parameters::Custom(coerce_date_source),
        RETURNS_DATE,
        |call| match call.arguments.len() {
            1 if call.arguments[0].data_type() == Date32 => call.get_array(0),
            1 => {
                let texts = cast_array(&call.get_array(0)?, &STRING_TYPE, &call.get_zone()?)?;
                cast_array(&texts, &Date32, &call.get_zone()?)
            }
            _ => cast_array(&parse_timestamps(call)?, &Date32, &call.get_zone()?),
        },
    )
});

static PARSE_TIMESTAMP: LazyFunction = LazyLock::new(|| {
    define_function(
        &["try_to_timestamp"],
        Parameters::Custom(coerce_timestamp_source),
        RETURNS_TIMESTAMP,
        parse_timestamps,
    )
});

static PARSE_SECONDS: LazyFunction = LazyLock::new(|| {
    define_function(
        &["to_unix_timestamp"],
        Parameters::Custom(|types| coerce_source(types, 1)),
        RETURNS_BIGINT,
        |call| {
            let instants = parse_timestamps(call)?;
            let instants = instants.as_primitive::<TimestampMicrosecondType>();
            Ok(Arc::new(instants.unary::<_, Int64Type>(|micros| {
                micros / MICROS_PER_SECOND
            })))
        },
    )
});

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let timestamp = || parameters!([TIMESTAMP_TYPE], 1);
    let bigint = || parameters!([Int64], 1);
    vec![
        Arc::clone(&PARSE_DATE),
        Arc::clone(&PARSE_TIMESTAMP),
        Arc::clone(&PARSE_SECONDS),
        // DataFusion's functions of these names have other patterns, precisions and time zones.
        refuse_time_function("current_time"),
        refuse_time_function("make_time"),
        refuse_time_function("to_time"),
        define_rewritten_function(
            &["to_date"],
            coerce_date_source,
            |_| Ok(Date32),
            |arguments, context| call_unless_cast(&PARSE_DATE, arguments, context),
        ),
        define_rewritten_function(
            &["to_timestamp", "to_timestamp_ltz"],
            coerce_timestamp_source,
            |_| Ok(TIMESTAMP_TYPE),
            |arguments, context| call_unless_cast(&PARSE_TIMESTAMP, arguments, context),
        ),
        define_rewritten_function(
            &["unix_timestamp"],
            |types| coerce_source(types, 0),
            |_| Ok(Int64),
            |arguments, context| {
                Ok(match arguments.is_empty() {
                    true => lit(get_start_time(context)? / MICROS_PER_SECOND),
                    false => PARSE_SECONDS.call(arguments),
                })
            },
        ),
        define_function(
            &["date_format"],
            parameters!([TIMESTAMP_TYPE, STRING_TYPE], 2),
            RETURNS_STRING,
            format_instants,
        ),
        define_function(
            &["to_char", "to_varchar"],
            Parameters::Custom(|types| match types.first() {
                Some(value) if !is_datetime(value) => {
                    not_impl_err!("only dates and timestamps can be formatted")
                }
                _ => coerce_strictly(types, &[TIMESTAMP_TYPE, STRING_TYPE], 2),
            }),
            RETURNS_STRING,
            format_instants,
        ),
        define_function(
            &["from_unixtime"],
            parameters!([Int64, STRING_TYPE], 1),
            RETURNS_STRING,
            |call| {
                let seconds = Column::<Int64Array>::read(call, 0)?;
                format_timestamps(call, |row| seconds.get(row).wrapping_mul(MICROS_PER_SECOND))
            },
        ),
        define_function(
            &["unix_date"],
            parameters!([Date32], 1),
            RETURNS_INT,
            reinterpret_values,
        ),
        define_function(
            &["date_from_unix_date"],
            parameters!([Int32], 1),
            RETURNS_DATE,
            reinterpret_values,
        ),
        define_function(
            &["unix_micros"],
            timestamp(),
            RETURNS_BIGINT,
            reinterpret_values,
        ),
        define_function(
            &["unix_millis"],
            timestamp(),
            RETURNS_BIGINT,
            count_units::<1000>,
        ),
        define_function(
            &["unix_seconds"],
            timestamp(),
            RETURNS_BIGINT,
            count_units::<MICROS_PER_SECOND>,
        ),
        define_function(
            &["timestamp_micros"],
            bigint(),
            RETURNS_TIMESTAMP,
            reinterpret_values,
        ),
        define_function(&["timestamp_millis"], bigint(), RETURNS_TIMESTAMP, |call| {
            scale_to_micros(call, 1000)
        }),
        define_function(
            &["timestamp_seconds"],
            Parameters::Custom(|types| match types.first().map(coerce_numeric) {
                Some(fractional) if !fractional.is_integer() => {
                    coerce_strictly(types, &[fractional], 1)
                }
                _ => coerce_strictly(types, &[Int64], 1),
            }),
            RETURNS_TIMESTAMP,
            |call| match call.arguments[0].data_type() {
                Int64 => scale_to_micros(call, MICROS_PER_SECOND),
                _ => cast_array(&call.get_array(0)?, &TIMESTAMP_TYPE, &call.get_zone()?),
            },
        ),
        define_function(
            &["make_date"],
            parameters!([Int32, Int32, Int32], 3),
            RETURNS_DATE,
            |call| {
                let get_days = read_date_fields(call)?;
                Rows::new(call).try_map::<Date32Array, _>(|row| Ok(get_days(row)))
            },
        ),
        define_function(
            &["make_timestamp", "make_timestamp_ltz", "try_make_timestamp"],
            parameters!(
                [
                    Int32,
                    Int32,
                    Int32,
                    Int32,
                    Int32,
                    Decimal128(16, 6),
                    STRING_TYPE
                ],
                6
            ),
            RETURNS_TIMESTAMP,
            make_timestamps,
        ),
    ]
}

fn refuse_time_function(name: &'static str) -> Arc<ScalarUDF> {
    fn refuse<T>() -> Result<T> {
        not_impl_err!("the hive dialect has no TIME type")
    }
    define_rewritten_function(&[name], |_| refuse(), |_| refuse(), |_, _| refuse())
}

/// Coerces a value and an optional pattern, which applies only if the value is not a date or timestamp.
fn coerce_source(types: &[DataType], required_count: usize) -> Result<Vec<DataType>> {
    let source = if types.first().is_some_and(is_datetime) {
        TIMESTAMP_TYPE
    } else {
        STRING_TYPE
    };
    coerce_strictly(types, &[source, STRING_TYPE], required_count)
}

fn coerce_date_source(types: &[DataType]) -> Result<Vec<DataType>> {
    match types {
        // The kernel reads a number as text. If it were cast to a string here, the analyzer would
        // coerce the call again, with Arrow's cast to a date.
        [source] if source.is_numeric() => Ok(types.to_vec()),
        [_] => coerce_strictly(types, &[Date32], 1),
        _ => coerce_source(types, 1),
    }
}

fn coerce_timestamp_source(types: &[DataType]) -> Result<Vec<DataType>> {
    match types {
        [source] if source.is_numeric() => Ok(vec![TIMESTAMP_TYPE]),
        [_] => coerce_strictly(types, &[TIMESTAMP_TYPE], 1),
        _ => coerce_source(types, 1),
    }
}

/// Removes a call whose implicit cast has done the conversion, so that pruning sees a plain cast.
fn call_unless_cast(
    function: &ScalarUDF,
    mut arguments: Vec<Expr>,
    context: &SimplifyContext,
) -> Result<Expr> {
    Ok(match &arguments[..] {
        [source] if is_datetime(&context.get_data_type(source)?) => arguments.remove(0),
        _ => function.call(arguments),
    })
}

fn parse_timestamps(call: &Call) -> Result<ArrayRef> {
    if call.arguments[0].data_type() == TIMESTAMP_TYPE {
        return call.get_array(0);
    }
    let (texts, patterns) = (
        Strings::read(call, 0)?,
        Strings::read_or(call, 1, DEFAULT_PATTERN)?,
    );
    let (mut patterns, zone) = (
        RowCache::new(&patterns, ParsePattern::compile),
        Zone::from_session(call)?,
    );
    Rows::new(call).try_map::<TimestampMicrosecondArray, _>(|row| {
        patterns.get(row)?.parse(texts.get(row), &zone)
    })
}

fn format_instants(call: &Call) -> Result<ArrayRef> {
    let instants = Column::<TimestampMicrosecondArray>::read(call, 0)?;
    format_timestamps(call, |row| instants.get(row))
}

fn format_timestamps(call: &Call, get_instant: impl Fn(usize) -> i64) -> Result<ArrayRef> {
    let patterns = Strings::read_or(call, 1, DEFAULT_PATTERN)?;
    let mut patterns = RowCache::new(&patterns, FormatPattern::compile);
    let (zone, zone_id) = (
        Zone::from_session(call)?,
        get_session_zone_id(call.options).unwrap_or("UTC"),
    );
    Rows::new(call).write_strings(|row, output| {
        patterns
            .get(row)?
            .format(get_instant(row), &zone, zone_id, output)?;
        Ok(true)
    })
}

fn reinterpret_values(call: &Call) -> Result<ArrayRef> {
    Ok(cast(&call.get_array(0)?, call.return_type)?)
}

fn count_units<const UNIT_MICROS: i64>(call: &Call) -> Result<ArrayRef> {
    map_values::<TimestampMicrosecondType, Int64Type>(call, |micros| {
        Some(micros.div_euclid(UNIT_MICROS))
    })
}

fn scale_to_micros(call: &Call, unit_micros: i64) -> Result<ArrayRef> {
    let scale = |count: i64| {
        count
            .checked_mul(unit_micros)
            .ok_or_else(|| exec_datafusion_err!("{}({count}) is out of range", call.name))
    };
    let counts = call.get_array(0)?;
    Ok(Arc::new(
        counts
            .as_primitive::<Int64Type>()
            .try_unary::<_, TimestampMicrosecondType, _>(scale)?,
    ))
}

/// Returns a function from a row to the date in its first three arguments.
fn read_date_fields(call: &Call) -> Result<impl Fn(usize) -> Option<i32>> {
    let (years, months, days) = (
        Ints::read(call, 0)?,
        Ints::read(call, 1)?,
        Ints::read(call, 2)?,
    );
    Ok(move |row| {
        to_valid_days(
            years.get(row).into(),
            months.get(row).into(),
            days.get(row).into(),
        )
    })
}

fn make_timestamps(call: &Call) -> Result<ArrayRef> {
    let get_days = read_date_fields(call)?;
    let (hours, minutes, seconds) = (
        Ints::read(call, 3)?,
        Ints::read(call, 4)?,
        Column::<Decimal128Array>::read(call, 5)?,
    );
    let get_local_time = |row| {
        let (hour, minute, micros) = (
            i64::from(hours.get(row)),
            i64::from(minutes.get(row)),
            seconds.get(row) as i64,
        );
        // Exactly 60 seconds are the start of the next minute.
        let is_valid = (0..24).contains(&hour)
            && (0..60).contains(&minute)
            && (0..=MICROS_PER_MINUTE).contains(&micros);
        let time =
            is_valid.then(|| hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros)?;
        i64::from(get_days(row)?)
            .checked_mul(MICROS_PER_DAY)?
            .checked_add(time)
    };
    let zone_ids = Strings::read_or(call, 6, get_session_zone_id(call.options).unwrap_or("UTC"))?;
    let mut zones = RowCache::new(&zone_ids, |zone_id| parse_zone(zone_id).map(Zone::from));
    Rows::new(call).try_map::<TimestampMicrosecondArray, _>(|row| {
        let zone = zones.get(row)?;
        Ok(get_local_time(row).map(|local| zone.to_instant(local)))
    })
}
