//! Calendar arithmetic on days since 1970-01-01, and on microseconds.

use datafusion::common::Result;
use jiff::tz::TimeZone;

use crate::dialect::functions::scalar::Call;
use crate::dialect::timestamps::{
    MICROS_PER_DAY, MICROS_PER_SECOND, count_month_days, split_epoch_days, to_epoch_days,
    to_instant_micros, to_local_micros,
};

pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;

pub const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAY_NAMES: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// Converts between instants and local times, by one addition if the zone's offset is fixed.
pub enum Zone {
    /// The offset in microseconds.
    Fixed(i64),
    Variable(TimeZone),
}

impl From<TimeZone> for Zone {
    fn from(zone: TimeZone) -> Self {
        match zone.to_fixed_offset() {
            Ok(offset) => Self::Fixed(i64::from(offset.seconds()) * MICROS_PER_SECOND),
            Err(_) => Self::Variable(zone),
        }
    }
}

impl Zone {
    pub fn from_session(call: &Call) -> Result<Self> {
        call.get_zone().map(Self::from)
    }

    #[inline]
    pub fn to_local(&self, instant: i64) -> i64 {
        match self {
            Self::Fixed(offset) => instant.wrapping_add(*offset),
            Self::Variable(zone) => to_local_micros(instant, zone),
        }
    }

    #[inline]
    pub fn to_instant(&self, local: i64) -> i64 {
        match self {
            Self::Fixed(offset) => local.wrapping_sub(*offset),
            Self::Variable(zone) => to_instant_micros(local, zone),
        }
    }

    /// The local date of `instant`.
    #[inline]
    pub fn to_days(&self, instant: i64) -> i64 {
        self.to_local(instant).div_euclid(MICROS_PER_DAY)
    }

    /// The first instant of a local date.
    #[inline]
    pub fn find_day_start(&self, days: i64) -> Option<i64> {
        Some(self.to_instant(days.checked_mul(MICROS_PER_DAY)?))
    }
}

/// Monday is 0.
#[inline]
pub fn get_weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

#[inline]
pub fn get_day_of_year(days: i64) -> i64 {
    days - to_epoch_days(split_epoch_days(days).0, 1, 1) + 1
}

/// The Thursday of the same week, which determines the week's number and year in ISO 8601.
#[inline]
pub fn find_thursday(days: i64) -> i64 {
    days - get_weekday(days) + 3
}

/// Returns the days since 1970-01-01, if the date exists and fits a `DATE`.
#[inline]
pub fn to_valid_days(year: i64, month: i64, day: i64) -> Option<i32> {
    let is_valid = i32::try_from(year).is_ok()
        && (1..=12).contains(&month)
        && (1..=count_month_days(year, month)).contains(&day);
    is_valid
        .then(|| to_epoch_days(year, month, day))?
        .try_into()
        .ok()
}
