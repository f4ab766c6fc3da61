//! Converts the dates and timestamps of Java's legacy calendar and time zones.

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The Gregorian calendar, and so every recurring daylight saving rule, repeats after 400 years.
const GREGORIAN_CYCLE_SECONDS: i64 = 146_097 * 86_400;

/// 1582-10-15, in days since 1970.
pub const FIRST_GREGORIAN_DAY: i32 = -141_427;

/// 1900-01-01, in days since 1970. Before this date, the offsets of the legacy `java.util.TimeZone`
/// differ from those of the time zone database.
pub const FIRST_STANDARD_OFFSET_DAY: i32 = -25_567;

/// Converts `day` of the hybrid Julian and Gregorian calendar to the proleptic Gregorian day with
/// the same year, month and day of the month. Both count from 1970.
pub fn rebase_day(day: i32) -> i32 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Julian years that begin on 1 March, so that a leap day is the last of its year.
    const JULIAN_MARCH_OF_YEAR_0: i64 = -719_470;
    let year = (4 * (i64::from(day) - JULIAN_MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    // The calendars are equal in the third century, and diverge by one day at each leap day that
    // exists only in the Julian calendar.
    day + (2 - year.div_euclid(100) + year.div_euclid(400)) as i32
}

/// Converts the UTC instant `micros` to local time in `zone`. Both are in microseconds since 1970.
pub fn to_local_micros(zone: &TimeZone, micros: i64) -> i64 {
    let mut seconds = micros.div_euclid(MICROS_PER_SECOND);
    // jiff's range ends a day before 9999-12-31, which marks open intervals in many tables.
    if seconds >= 2 * GREGORIAN_CYCLE_SECONDS {
        seconds = GREGORIAN_CYCLE_SECONDS + seconds % GREGORIAN_CYCLE_SECONDS;
    }
    let instant = Timestamp::from_second(seconds).unwrap_or(Timestamp::MIN);
    micros.saturating_add(i64::from(zone.to_offset(instant).seconds()) * MICROS_PER_SECOND)
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Date32Type;
    use chrono::NaiveDate;

    use super::*;

    #[test]
    fn rebase_day_preserves_julian_year_month_and_day() {
        // Iterates backwards through the Julian calendar from its last day, 1582-10-04.
        let (mut year, mut month, mut date) = (1582, 10, 4);
        for day in (-720_000..FIRST_GREGORIAN_DAY).rev() {
            let expected = NaiveDate::from_ymd_opt(year, month, date)
                .or(NaiveDate::from_ymd_opt(year, 3, 1))
                .unwrap();
            assert_eq!(rebase_day(day), Date32Type::from_naive_date(expected));
            date -= 1;
            if date == 0 {
                (year, month) = if month == 1 {
                    (year - 1, 12)
                } else {
                    (year, month - 1)
                };
                date = match month {
                    2 => 28 + u32::from(year % 4 == 0),
                    4 | 6 | 9 | 11 => 30,
                    _ => 31,
                };
            }
        }
        assert_eq!(rebase_day(FIRST_GREGORIAN_DAY), FIRST_GREGORIAN_DAY);
    }
}
