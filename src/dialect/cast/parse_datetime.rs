//! Parses dates and timestamps as Spark's casts do. Each function returns `None` for invalid text.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::parse_number::trim_text;
use crate::common::time_zone::parse_zone;
use crate::dialect::timestamps::{
    MICROS_PER_DAY, MICROS_PER_SECOND, count_month_days, to_epoch_days, to_instant_micros,
    to_local_micros,
};

/// The text that remains to be parsed.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn consume_char(&mut self, expected: char) -> bool {
        let rest = self.0.strip_prefix(expected);
        rest.inspect(|rest| self.0 = rest).is_some()
    }

    fn take_digits(&mut self) -> &[u8] {
        let digits;
        (digits, self.0) = (self.0).split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        digits.as_bytes()
    }

    fn parse_number(&mut self, digit_counts: RangeInclusive<usize>) -> Option<i64> {
        let digits = self.take_digits();
        (digit_counts.contains(&digits.len())).then(|| digits.iter().fold(0, append_digit))
    }

    /// Parses `[+-]yyyy[-[m]m[-[d]d]]` into days since 1970-01-01. Only a complete date may be
    /// followed by other text.
    fn parse_date(&mut self, max_year_digits: usize) -> Option<i64> {
        let is_negative = !self.consume_char('+') && self.consume_char('-');
        let year = self.parse_number(4..=max_year_digits)? * if is_negative { -1 } else { 1 };
        let mut parse_field = || match self.0.is_empty() {
            true => Some(1),
            false => self.consume_char('-').then(|| self.parse_number(1..=2))?,
        };
        let (month, day) = (parse_field()?, parse_field()?);
        ((1..=12).contains(&month) && (1..=count_month_days(year, month)).contains(&day))
            .then(|| to_epoch_days(year, month, day))
    }

    /// Parses `[h]h[:[m]m[:[s]s[.fraction]]]` into microseconds. Only a complete time may be
    /// followed by other text.
    fn parse_time(&mut self) -> Option<i64> {
        let hour = self.parse_number(1..=2)?;
        let mut parse_field = || match self.0.is_empty() {
            true => Some(0),
            false => self.consume_char(':').then(|| self.parse_number(1..=2))?,
        };
        let (minute, second) = (parse_field()?, parse_field()?);
        let fraction = match self.consume_char('.') {
            true => (self.take_digits().iter().chain(b"000000").take(6)).fold(0, append_digit),
            false => 0,
        };
        (hour < 24 && minute < 60 && second < 60)
            .then_some(((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + fraction)
    }
}

fn append_digit(value: i64, digit: &u8) -> i64 {
    value * 10 + i64::from(digit - b'0')
}

/// Returns the days since 1970-01-01. Any text after a space or `T` is ignored.
pub(super) fn parse_date(text: &str) -> Option<i32> {
    let mut cursor = Cursor(trim_text(text));
    let days = cursor.parse_date(7)?.try_into().ok()?;
    (cursor.0.is_empty() || cursor.0.starts_with([' ', 'T'])).then_some(days)
}

/// Returns the microseconds since 1970-01-01 00:00:00 UTC. `zone` applies unless `text` names one.
/// A time without a date is on the current day.
pub(super) fn parse_timestamp(text: &str, zone: &TimeZone) -> Option<i64> {
    let mut cursor = Cursor(trim_text(text));
    let has_date = !cursor.consume_char('T') && !cursor.0.bytes().take(3).any(|byte| byte == b':');
    let days = match has_date {
        true => Some(cursor.parse_date(6)?),
        false => None,
    };
    let time = match !has_date || cursor.consume_char(' ') || cursor.consume_char('T') {
        true => cursor.parse_time()?,
        false => cursor.0.is_empty().then_some(0)?,
    };
    let zone = match cursor.0.trim_start() {
        "" => zone,
        zone_id => &parse_zone(zone_id).ok()?,
    };
    let days = days.unwrap_or_else(|| {
        to_local_micros(Timestamp::now().as_microsecond(), zone).div_euclid(MICROS_PER_DAY)
    });
    let local = days.checked_mul(MICROS_PER_DAY)?.checked_add(time)?;
    Some(to_instant_micros(local, zone))
}
