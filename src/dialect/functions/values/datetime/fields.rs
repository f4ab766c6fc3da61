//! Functions that return one field of a date, timestamp or interval.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Decimal128Array, StringViewArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Decimal128, Int8, Int32};
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMicrosecondType, Int32Type, IntervalMonthDayNanoType,
    IntervalUnit, TimestampMicrosecondType,
};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions::datetime::date_part;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarUDF};

use super::calendar::{
    MICROS_PER_HOUR, MICROS_PER_MINUTE, MONTH_NAMES, WEEKDAY_NAMES, Zone, find_thursday,
    get_day_of_year, get_weekday, to_valid_days,
};
use crate::dialect::cast::{cast_array, format_type, normalize_type};
use crate::dialect::functions::scalar::{Call, Parameters, define_function};
use crate::dialect::functions::text::rows::{
    Column, RETURNS_INT, RETURNS_STRING, Rows, delegate_with_arguments,
};
use crate::dialect::functions::values::arguments::{check_argument_count, parameters};
use crate::dialect::functions::values::literal_typed::LiteralTypedFunction;
use crate::dialect::timestamps::{
    MICROS_PER_DAY, MICROS_PER_SECOND, TIMESTAMP_TYPE, split_epoch_days,
};

/// The type of `EXTRACT(SECOND FROM ..)`.
const SECONDS_TYPE: DataType = Decimal128(8, 6);

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Year,
    YearOfWeek,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
}

impl Field {
    fn parse(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "year" | "y" | "years" | "yr" | "yrs" => Self::Year,
            "yearofweek" => Self::YearOfWeek,
            "quarter" | "qtr" => Self::Quarter,
            "month" | "mon" | "mons" | "months" => Self::Month,
            "week" | "w" | "weeks" => Self::Week,
            "day" | "d" | "days" => Self::Day,
            "dayofweek" | "dow" => Self::DayOfWeek,
            "dayofweek_iso" | "dow_iso" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "hour" | "h" | "hours" | "hr" | "hrs" => Self::Hour,
            "minute" | "m" | "min" | "mins" | "minutes" => Self::Minute,
            "second" | "s" | "sec" | "seconds" | "secs" => Self::Second,
            _ => return None,
        })
    }
}

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    let date = || parameters!([Date32], 1);
    let timestamp = || parameters!([TIMESTAMP_TYPE], 1);
    let year = LiteralTypedFunction::new(
        &["year"],
        date(),
        |_| Ok(Int32),
        |call| extract_field(call, 0, Field::Year),
    );
    let part = LiteralTypedFunction::new(
        &["date_part", "datepart"],
        Parameters::Custom(coerce_part),
        get_part_type,
        extract_part,
    );
    vec![
        year.with_preimage(find_year_range).build(),
        part.with_preimage(find_year_range).build(),
        define_function(&["quarter"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Quarter)
        }),
        define_function(&["month"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Month)
        }),
        define_function(&["weekofyear"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Week)
        }),
        define_function(&["day", "dayofmonth"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Day)
        }),
        define_function(&["dayofweek"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::DayOfWeek)
        }),
        define_function(&["dayofyear"], date(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::DayOfYear)
        }),
        define_function(&["weekday"], date(), RETURNS_INT, |call| {
            map_days(call, 0, get_weekday)
        }),
        define_function(&["hour"], timestamp(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Hour)
        }),
        define_function(&["minute"], timestamp(), RETURNS_INT, |call| {
            extract_field(call, 0, Field::Minute)
        }),
        define_function(&["second"], timestamp(), RETURNS_INT, |call| {
            map_times(call, 0, |time| time % MICROS_PER_MINUTE / MICROS_PER_SECOND)
        }),
        define_function(&["dayname"], date(), RETURNS_STRING, |call| {
            abbreviate_names(call, |days| WEEKDAY_NAMES[get_weekday(days) as usize])
        }),
        define_function(&["monthname"], date(), RETURNS_STRING, |call| {
            abbreviate_names(call, |days| {
                MONTH_NAMES[split_epoch_days(days).1 as usize - 1]
            })
        }),
    ]
}

fn abbreviate_names(call: &Call, get_name: fn(i64) -> &'static str) -> Result<ArrayRef> {
    let dates = Column::<Date32Array>::read(call, 0)?;
    Rows::new(call).map::<StringViewArray, _>(|row| &get_name(dates.get(row).into())[..3])
}

fn extract_field(call: &Call, index: usize, field: Field) -> Result<ArrayRef> {
    match field {
        Field::Year => map_days(call, index, |days| split_epoch_days(days).0),
        Field::YearOfWeek => map_days(call, index, |days| split_epoch_days(find_thursday(days)).0),
        Field::Quarter => map_days(call, index, |days| (split_epoch_days(days).1 + 2) / 3),
        Field::Month => map_days(call, index, |days| split_epoch_days(days).1),
        Field::Week => map_days(call, index, |days| {
            (get_day_of_year(find_thursday(days)) + 6) / 7
        }),
        Field::Day => map_days(call, index, |days| split_epoch_days(days).2),
        Field::DayOfWeek => map_days(call, index, |days| get_weekday(days + 1) + 1),
        Field::IsoDayOfWeek => map_days(call, index, |days| get_weekday(days) + 1),
        Field::DayOfYear => map_days(call, index, get_day_of_year),
        Field::Hour => map_times(call, index, |time| time / MICROS_PER_HOUR),
        Field::Minute => map_times(call, index, |time| {
            time % MICROS_PER_HOUR / MICROS_PER_MINUTE
        }),
        Field::Second => {
            let micros = map_times(call, index, |time| time % MICROS_PER_MINUTE)?;
            let seconds = micros
                .as_primitive::<Int32Type>()
                .unary::<_, Decimal128Type>(i128::from);
            Ok(Arc::new(seconds.with_data_type(SECONDS_TYPE)))
        }
    }
}

/// Applies `extract` to argument `index` as a date.
fn map_days(call: &Call, index: usize, extract: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let dates = cast_array(&call.get_array(index)?, &Date32, &call.get_zone()?)?;
    let fields = dates
        .as_primitive::<Date32Type>()
        .unary::<_, Int32Type>(|days| extract(days.into()) as i32);
    Ok(Arc::new(fields))
}

/// Applies `extract` to the microseconds since local midnight of argument `index`.
fn map_times(call: &Call, index: usize, extract: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    let times = read_local_times(call, index)?;
    Ok(Arc::new(times.unary::<_, Int32Type>(|local| {
        extract(local.rem_euclid(MICROS_PER_DAY)) as i32
    })))
}

fn read_local_times(call: &Call, index: usize) -> Result<TimestampMicrosecondArray> {
    let instants = cast_array(&call.get_array(index)?, &TIMESTAMP_TYPE, &call.get_zone()?)?;
    let instants = instants.as_primitive::<TimestampMicrosecondType>();
    Ok(match Zone::from_session(call)? {
        Zone::Fixed(0) => instants.clone(),
        zone => instants.unary(|instant| zone.to_local(instant)),
    })
}

/// Leaves the field uncast, so that it remains a literal.
fn coerce_part(types: &[DataType]) -> Result<Vec<DataType>> {
    check_argument_count(types, 2, 2)?;
    match normalize_type(&types[1]) {
        DataType::Null => Ok(vec![types[0].clone(), TIMESTAMP_TYPE]),
        source if source.is_temporal() || source.is_string() => Ok(vec![types[0].clone(), source]),
        source => plan_err!("{} has no date or time fields", format_type(&source)),
    }
}

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// Returns `None` for a field or a source type that only DataFusion has.
fn find_spark_field(name: Option<&ScalarValue>, source: &DataType) -> Option<Field> {
    let is_time = matches!(source, DataType::Time32(_) | DataType::Time64(_));
    Field::parse(name?.try_as_str()??).filter(|_| !is_time)
}

fn get_part_type(arguments: &ReturnFieldArgs) -> Result<DataType> {
    let source = arguments.arg_fields[1].data_type();
    let Some(name) = arguments.scalar_arguments[0] else {
        return plan_err!("the field of date_part must be a string literal");
    };
    match find_spark_field(Some(name), source) {
        None if name.is_null() => Ok(DataType::Float64),
        None => Ok(date_part()
            .return_field_from_args(ReturnFieldArgs { ..*arguments })?
            .data_type()
            .clone()),
        Some(Field::Second) => Ok(SECONDS_TYPE),
        Some(Field::Month | Field::Hour | Field::Minute) if is_interval(source) => Ok(Int8),
        Some(_) => Ok(Int32),
    }
}

fn extract_part(call: &Call) -> Result<ArrayRef> {
    let (name, source) = (call.get_constant(0), call.arguments[1].data_type());
    match find_spark_field(name, &source) {
        Some(field) if is_interval(&source) => extract_interval_field(call, field),
        Some(field) => extract_field(call, 1, field),
        None if name.is_some_and(ScalarValue::is_null) => {
            Ok(new_null_array(call.return_type, call.row_count))
        }
        None => {
            let is_epoch = name
                .and_then(|name| name.try_as_str()?)
                .is_some_and(|name| name.eq_ignore_ascii_case("epoch"));
            let source: ArrayRef = match source {
                _ if !source.is_string() && source != TIMESTAMP_TYPE => call.get_array(1)?,
                _ if is_epoch => {
                    cast_array(&call.get_array(1)?, &TIMESTAMP_TYPE, &call.get_zone()?)?
                }
                _ => Arc::new(read_local_times(call, 1)?),
            };
            delegate_with_arguments(
                call,
                &date_part(),
                vec![call.arguments[0].clone(), source.into()],
            )
        }
    }
}

fn extract_interval_field(call: &Call, field: Field) -> Result<ArrayRef> {
    let extract: fn(i128, i128) -> i128 = match field {
        Field::Year => |months, _| months / 12,
        Field::Month => |months, _| months % 12,
        Field::Day => |_, micros| micros / i128::from(MICROS_PER_DAY),
        Field::Hour => |_, micros| micros / i128::from(MICROS_PER_HOUR) % 24,
        Field::Minute => |_, micros| micros / i128::from(MICROS_PER_MINUTE) % 60,
        Field::Second => |_, micros| micros % i128::from(MICROS_PER_MINUTE),
        _ => {
            return plan_err!(
                "an interval has only the fields YEAR, MONTH, DAY, HOUR, MINUTE and SECOND"
            );
        }
    };
    let intervals = call.get_array(1)?;
    let values: Decimal128Array = match intervals.as_primitive_opt::<DurationMicrosecondType>() {
        Some(durations) => durations.unary(|micros| extract(0, micros.into())),
        None => {
            let intervals = cast(&intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
            intervals
                .as_primitive::<IntervalMonthDayNanoType>()
                .unary(|interval| {
                    let micros = i128::from(interval.days) * i128::from(MICROS_PER_DAY)
                        + i128::from(interval.nanoseconds / 1000);
                    extract(interval.months.into(), micros)
                })
        }
    };
    let value_type = if field == Field::Second {
        SECONDS_TYPE
    } else {
        Decimal128(38, 0)
    };
    Ok(cast(&values.with_data_type(value_type), call.return_type)?)
}

/// Lets the optimizer turn a comparison with a date's year into a range of dates, which scans use
/// to skip files and partitions.
fn find_year_range(
    arguments: &[Expr],
    literal: &Expr,
    context: &SimplifyContext,
) -> Result<PreimageResult> {
    let source = match arguments {
        [source] => source,
        [name, source] if find_spark_field(name.as_literal(), &Date32) == Some(Field::Year) => {
            source
        }
        _ => return Ok(PreimageResult::None),
    };
    // The range repeats `source`, so a computed one would be evaluated twice.
    if let (Expr::Column(_), Date32) = (source, context.get_data_type(source)?)
        && let Some(&ScalarValue::Int32(Some(year))) = literal.as_literal()
        && let [start @ Some(_), end @ Some(_)] =
            [0, 1].map(|offset| to_valid_days(i64::from(year) + offset, 1, 1))
    {
        let interval = Interval::try_new(ScalarValue::Date32(start), ScalarValue::Date32(end))?;
        return Ok(PreimageResult::Range {
            expr: source.clone(),
            interval: Box::new(interval),
        });
    }
    Ok(PreimageResult::None)
}
