//! The representation of `TIMESTAMP` values, and conversions between instants and local times.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::common::config::get_session_zone_id;
use crate::common::time_zone::parse_zone;

/// Microseconds since 1970-01-01 00:00:00 UTC. The session time zone applies when a value is
/// parsed, formatted or split into fields.
pub const TIMESTAMP_TYPE: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The session time zone, which is UTC unless it was set.
pub fn get_session_zone(options: &ConfigOptions) -> Result<TimeZone> {
    get_session_zone_id(options).map_or(Ok(TimeZone::UTC), parse_zone)
}

/// Whether local times in `zone` equal instants.
pub fn is_utc_zone(zone: &TimeZone) -> bool {
    zone.to_fixed_offset().is_ok_and(Offset::is_zero)
}

/// Clamps `micros` to jiff's range, which ends before 9999-12-31.
fn clamp_timestamp(micros: i64) -> Timestamp {
    let nearest_limit = [Timestamp::MIN, Timestamp::MAX][usize::from(micros > 0)];
    Timestamp::from_second(micros.div_euclid(MICROS_PER_SECOND)).unwrap_or(nearest_limit)
}

/// Returns the local time of `instant` in `zone`, in microseconds since 1970-01-01 00:00:00.
pub fn to_local_micros(instant: i64, zone: &TimeZone) -> i64 {
    let offset = zone.to_offset(clamp_timestamp(instant));
    instant.saturating_add(i64::from(offset.seconds()) * MICROS_PER_SECOND)
}

/// The inverse of [`to_local_micros`]. In a gap or an overlap, the earlier offset applies.
pub fn to_instant_micros(local: i64, zone: &TimeZone) -> i64 {
    let datetime = Offset::UTC.to_datetime(clamp_timestamp(local));
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) =
        zone.to_ambiguous_timestamp(datetime).offset();
    local.saturating_sub(i64::from(offset.seconds()) * MICROS_PER_SECOND)
}

/// Returns the number of days in `month`, from 1 to 12, of `year`.
pub fn count_month_days(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The number of days in 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// The number of days from 0000-03-01 to 1970-01-01.
const EPOCH_OFFSET_DAYS: i64 = 719_468;

/// Returns the number of days from 1970-01-01 to a date of the proleptic Gregorian calendar.
pub fn to_epoch_days(year: i64, month: i64, day: i64) -> i64 {
    // Years start in March, so that a leap day is the last day of its year.
    let year = year - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    era * DAYS_PER_ERA + year * 365 + year / 4 - year / 100 + day_of_year - EPOCH_OFFSET_DAYS
}

/// The inverse of [`to_epoch_days`]. Returns the year, month and day.
///
/// This is Neri and Schneider's algorithm, whose divisions are all unsigned.
#[inline]
pub fn split_epoch_days(days: i64) -> (i64, i64, i64) {
    /// Makes every date and timestamp non-negative.
    const SHIFTED_ERAS: i64 = 1 << 20;
    let quarter_days = 4 * (days + EPOCH_OFFSET_DAYS + SHIFTED_ERAS * DAYS_PER_ERA) as u64 + 3;
    let century = quarter_days / DAYS_PER_ERA as u64;
    // The high half is the year of the century, and the low half is the fraction of that year.
    let years = 2_939_745 * ((quarter_days % DAYS_PER_ERA as u64) | 3);
    let day_of_year = years as u32 / 2_939_745 / 4;
    let months = 2141 * day_of_year + 197_913;
    let is_next_year = i64::from(day_of_year >= 306);
    (
        (100 * century + (years >> 32)) as i64 - 400 * SHIFTED_ERAS + is_next_year,
        i64::from(months >> 16) - 12 * is_next_year,
        i64::from((months & 0xffff) / 2141 + 1),
    )
}
