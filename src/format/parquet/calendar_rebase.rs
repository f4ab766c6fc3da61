//! Rebases legacy dates and timestamps to the proleptic Gregorian calendar and to local time.
//!
//! Spark 2 and Hive count days in Java's hybrid calendar, which is Julian before 1582-10-15, so
//! their `0001-01-01` differs from Arrow's by two days. Hive also converts timestamps from the
//! writer's time zone to UTC, records the zone as `writer.time.zone`, and converts them back when it
//! reads.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit, TimestampMicrosecondType};
use datafusion::common::{Result, exec_err};
use parquet::file::metadata::FileMetaData;

use crate::common::time_zone::{is_utc, parse_zone};
use crate::format::calendar::{
    FIRST_GREGORIAN_DAY, FIRST_STANDARD_OFFSET_DAY, rebase_day, to_local_micros,
};

/// Converts one column's stored dates and timestamps to Arrow's. The default is a no-op.
#[derive(Clone, Debug, Default)]
pub struct CalendarRebaser {
    is_hybrid: bool,
    /// The earliest supported timestamp, as days since 1970 and as text. Earlier timestamps are
    /// rejected, because their values depend on tables in the writer's JVM.
    first_timestamp_day: Option<(i32, &'static str)>,
    /// The zone from which Hive converted the timestamps to UTC.
    writer_zone: Option<Arc<str>>,
}

fn get_property<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    let entry = file.key_value_metadata()?.iter().find(|e| e.key == key)?;
    Some(entry.value.as_deref().unwrap_or_default())
}

/// Returns the zone from which Hive converted the file's INT96 timestamps, or `None` if it is UTC
/// or not recorded.
pub fn get_writer_zone(file: &FileMetaData) -> Option<&str> {
    get_property(file, "writer.time.zone").filter(|zone| !zone.is_empty() && !is_utc(zone))
}

impl CalendarRebaser {
    /// Derives a column's conversion from the key-value metadata of `file`. `has_int96` and
    /// `has_non_int96` specify which physical types the column may contain.
    pub fn from_footer(file: &FileMetaData, has_int96: bool, has_non_int96: bool) -> Self {
        let lookup_property = |key| get_property(file, key);
        let is_spark_legacy = |marker_key, first_proleptic_version| {
            lookup_property(marker_key).is_some()
                || lookup_property("org.apache.spark.version").is_some_and(|version| {
                    let components = version.split('.').map_while(|n| n.parse::<u32>().ok());
                    components.take(2).lt(first_proleptic_version)
                })
        };
        let is_spark_hybrid = has_non_int96
            && is_spark_legacy("org.apache.spark.legacyDateTime", [3, 0])
            || has_int96 && is_spark_legacy("org.apache.spark.legacyINT96", [3, 1]);
        let is_hybrid =
            is_spark_hybrid || lookup_property("writer.date.proleptic") == Some("false");
        let writer_zone = get_writer_zone(file).filter(|_| has_int96);
        let has_legacy_offsets = is_spark_hybrid
            && lookup_property("org.apache.spark.timeZone").is_some_and(|zone| !is_utc(zone))
            || writer_zone.is_some()
                && lookup_property("writer.zone.conversion.legacy") == Some("true");
        Self {
            is_hybrid,
            first_timestamp_day: match has_legacy_offsets {
                true => Some((FIRST_STANDARD_OFFSET_DAY, "1900-01-01")),
                false => is_hybrid.then_some((FIRST_GREGORIAN_DAY, "1582-10-15")),
            },
            writer_zone: writer_zone.map(Arc::from),
        }
    }

    /// Rebases the dates and timestamps in `array`, including nested ones, so that their calendar
    /// fields equal those that the writer was given.
    pub fn rebase(&self, array: ArrayRef) -> Result<ArrayRef> {
        if !self.is_hybrid && self.writer_zone.is_none() {
            return Ok(array);
        }
        match array.data_type() {
            DataType::Date32 if self.is_hybrid => {
                let dates = array.as_primitive::<Date32Type>();
                Ok(Arc::new(dates.unary::<_, Date32Type>(rebase_day)))
            }
            DataType::Timestamp(unit, _) => {
                self.check_timestamp_range(&array, *unit)?;
                let micros = array.as_primitive_opt::<TimestampMicrosecondType>();
                let Some((zone, micros)) = self.writer_zone.as_ref().zip(micros) else {
                    return Ok(array);
                };
                let zone = parse_zone(zone)?;
                let local =
                    micros.unary::<_, TimestampMicrosecondType>(|m| to_local_micros(&zone, m));
                Ok(Arc::new(local.with_data_type(array.data_type().clone())))
            }
            nested if nested.is_nested() || matches!(nested, DataType::Dictionary(..)) => {
                let data = array.to_data();
                let child = |child| Ok(self.rebase(make_array(child))?.to_data());
                let children = data.child_data().iter().cloned().map(child);
                let children = children.collect::<Result<_>>()?;
                Ok(make_array(
                    data.into_builder().child_data(children).build()?,
                ))
            }
            _ => Ok(array),
        }
    }

    fn check_timestamp_range(&self, timestamps: &ArrayRef, unit: TimeUnit) -> Result<()> {
        let Some((first_day, date)) = self.first_timestamp_day else {
            return Ok(());
        };
        let units_per_second = match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        };
        let min_timestamp = min(cast(timestamps, &DataType::Int64)?.as_primitive::<Int64Type>());
        if min_timestamp
            .is_some_and(|value| value.div_euclid(86_400 * units_per_second) < first_day.into())
        {
            return exec_err!(
                "a timestamp before {date} was written in the legacy calendar; \
                 rewrite the file with Spark's rebase modes set to CORRECTED"
            );
        }
        Ok(())
    }
}
