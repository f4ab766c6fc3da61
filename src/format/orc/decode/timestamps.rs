//! Reads timestamps: a stream of seconds since 2015 in the writer's time zone, and one of nanoseconds.
//!
//! The result is the local date and time that the writer was given, as in Hive and Spark.

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use jiff::tz::TimeZone;

use super::integers::IntegerDecoder;
use crate::common::time_zone::{is_utc, parse_zone};
use crate::format::calendar::{
    FIRST_GREGORIAN_DAY, FIRST_STANDARD_OFFSET_DAY, MICROS_PER_DAY, MICROS_PER_SECOND, rebase_day,
    to_local_micros,
};
use crate::format::orc::tail::FileTail;

/// 2015-01-01 00:00:00, in microseconds since 1970.
pub const ORC_EPOCH_MICROS: i64 = 1_420_070_400 * MICROS_PER_SECOND;

/// 2100-01-01 and 2100-07-01, in days since 1970.
const FUTURE_WINTER_AND_SUMMER_DAYS: [i64; 2] = [47_482, 47_663];

/// The factor that each three-bit code of a nanosecond value denotes.
const NANOSECOND_FACTORS: [i64; 8] = [
    1,
    100,
    1_000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];

pub struct TimestampDecoder {
    seconds: IntegerDecoder,
    nanos: IntegerDecoder,
    /// `None` for UTC.
    zone: Option<WriterZone>,
    is_hybrid_calendar: bool,
}

struct WriterZone {
    rules: TimeZone,
    /// The offset in microseconds that Java applies before 1900: the zone's latest standard offset.
    legacy_offset: Option<i64>,
}

impl WriterZone {
    fn new(zone_id: &str, is_java_writer: bool) -> Result<Self> {
        let rules = parse_zone(zone_id).map_err(|_| {
            exec_datafusion_err!("the writer's time zone is '{zone_id}', which is not a known zone")
        })?;
        let offsets = FUTURE_WINTER_AND_SUMMER_DAYS
            .map(|day| to_local_micros(&rules, day * MICROS_PER_DAY) - day * MICROS_PER_DAY);
        Ok(Self {
            legacy_offset: is_java_writer.then_some(offsets[0].min(offsets[1])),
            rules,
        })
    }

    fn to_local_micros(&self, micros: i64) -> i64 {
        match self.legacy_offset {
            Some(offset) if micros < i64::from(FIRST_STANDARD_OFFSET_DAY) * MICROS_PER_DAY => {
                micros.saturating_add(offset)
            }
            _ => to_local_micros(&self.rules, micros),
        }
    }

    /// Returns the instant at which 2015 began in this zone.
    fn get_epoch_micros(&self) -> i64 {
        let refine = |instant| ORC_EPOCH_MICROS - (self.to_local_micros(instant) - instant);
        refine(refine(ORC_EPOCH_MICROS))
    }
}

impl TimestampDecoder {
    /// An empty `zone_id` means UTC.
    pub fn new(
        seconds: IntegerDecoder,
        nanos: IntegerDecoder,
        zone_id: &str,
        tail: &FileTail,
    ) -> Result<Self> {
        let zone = (!zone_id.is_empty() && !is_utc(zone_id))
            .then(|| WriterZone::new(zone_id, tail.is_java_writer));
        Ok(Self {
            seconds,
            nanos,
            zone: zone.transpose()?,
            is_hybrid_calendar: tail.is_hybrid_calendar,
        })
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<i64>> {
        let epoch = (self.zone.as_ref()).map_or(ORC_EPOCH_MICROS, WriterZone::get_epoch_micros);
        let mut values = self.seconds.read(count, |seconds| seconds)?;
        let all_nanos = self.nanos.read(count, |encoded| {
            i64::from((encoded >> 3) as i32) * NANOSECOND_FACTORS[encoded as usize & 7]
        })?;
        for (value, nanos) in values.iter_mut().zip(all_nanos) {
            if nanos % 1000 != 0 {
                return exec_err!("a timestamp has nanoseconds, and TIMESTAMP holds microseconds");
            }
            let micros = i128::from(*value) * i128::from(MICROS_PER_SECOND) + i128::from(epoch);
            // Writers round the milliseconds of an instant before 1970 toward zero.
            let borrow = i64::from(micros < 0 && nanos > 999_999) * MICROS_PER_SECOND;
            let Ok(micros) = i64::try_from(micros + i128::from(nanos / 1000 - borrow)) else {
                return exec_err!("a timestamp is outside the range of TIMESTAMP");
            };
            *value = (self.zone.as_ref()).map_or(micros, |zone| zone.to_local_micros(micros));
            if self.is_hybrid_calendar && *value < i64::from(FIRST_GREGORIAN_DAY) * MICROS_PER_DAY {
                let day = value.div_euclid(MICROS_PER_DAY) as i32;
                *value = value.saturating_add(i64::from(rebase_day(day) - day) * MICROS_PER_DAY);
            }
        }
        Ok(values)
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        self.seconds.skip(count)?;
        self.nanos.skip(count)
    }

    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        self.seconds.seek(row_group)?;
        self.nanos.seek(row_group)
    }
}
