//! Formats an instant by a pattern.

use std::fmt::Write;

use datafusion::common::{Result, not_impl_err};
use jiff::Timestamp;

use super::elements::{Element, Field, Sign, ZONE_ABBREVIATIONS, compile_pattern};
use crate::dialect::functions::values::datetime::calendar::{Zone, get_day_of_year, get_weekday};
use crate::dialect::timestamps::{MICROS_PER_DAY, MICROS_PER_SECOND, split_epoch_days};

/// Java names a zone by its current abbreviations, which can differ from its earlier ones.
const FIRST_YEAR_OF_ZONE_NAMES: i64 = 2000;

pub struct FormatPattern(Vec<Element>);

impl FormatPattern {
    pub fn compile(pattern: &str) -> Result<Self> {
        compile_pattern(pattern, false).map(Self)
    }

    /// Appends `instant` to `output`, as a local time in `zone`.
    pub fn format(
        &self,
        instant: i64,
        zone: &Zone,
        zone_id: &str,
        output: &mut String,
    ) -> Result<()> {
        let local = zone.to_local(instant);
        let (days, time) = (
            local.div_euclid(MICROS_PER_DAY),
            local.rem_euclid(MICROS_PER_DAY),
        );
        let value = ZonedTime {
            instant,
            zone,
            zone_id,
            offset_micros: local.wrapping_sub(instant),
            days,
            date: split_epoch_days(days),
            seconds: (time / MICROS_PER_SECOND) as u32,
            micros: (time % MICROS_PER_SECOND) as u32,
        };
        value.write_elements(&self.0, output)
    }
}

struct ZonedTime<'a> {
    instant: i64,
    zone: &'a Zone,
    zone_id: &'a str,
    offset_micros: i64,
    days: i64,
    /// The year, month and day.
    date: (i64, i64, i64),
    /// Since midnight.
    seconds: u32,
    micros: u32,
}

impl ZonedTime<'_> {
    #[inline]
    fn get_field(&self, field: Field) -> i64 {
        let (year, month, day) = self.date;
        let get_hour = || i64::from(self.seconds / 3600);
        match field {
            Field::Era => (year > 0).into(),
            Field::Year => year,
            Field::YearOfEra => year.max(1 - year),
            Field::Quarter => (month + 2) / 3,
            Field::Month => month,
            Field::Day => day,
            Field::DayOfYear => get_day_of_year(self.days),
            Field::DayOfWeek => get_weekday(self.days) + 1,
            Field::AlignedDayOfWeek => (day - 1) % 7 + 1,
            Field::HalfDay => get_hour() / 12,
            Field::Hour => get_hour(),
            Field::ClockHour => (get_hour() + 23) % 24 + 1,
            Field::HourOfHalfDay => get_hour() % 12,
            Field::ClockHourOfHalfDay => (get_hour() + 11) % 12 + 1,
            Field::Minute => (self.seconds / 60 % 60).into(),
            Field::Second => (self.seconds % 60).into(),
            Field::Nanosecond => i64::from(self.micros) * 1000,
            Field::OffsetSeconds => self.offset_micros / MICROS_PER_SECOND,
        }
    }

    fn write_elements(&self, elements: &[Element], output: &mut String) -> Result<()> {
        for element in elements {
            match *element {
                Element::Literal(ref text) => match text.as_bytes() {
                    &[byte] => output.push(char::from(byte & 0x7f)),
                    _ => output.push_str(text),
                },
                Element::Number(number) => {
                    let value = self.get_field(number.field);
                    if value < 0 {
                        output.push('-');
                    } else if number.sign == Sign::IfNegativeOrWide
                        && value >= 10_i64.pow(number.min_width as u32)
                    {
                        output.push('+');
                    }
                    write_digits(value.unsigned_abs(), number.min_width, output);
                }
                Element::ShortYear(field) => {
                    write_digits(self.get_field(field).unsigned_abs() % 100, 2, output)
                }
                Element::Name {
                    field,
                    names,
                    first_value,
                    max_length,
                } => {
                    let name = names[(self.get_field(field) - first_value) as usize];
                    output.push_str(&name[..max_length.min(name.len())]);
                }
                Element::Fraction(width) => {
                    let nanoseconds = self.get_field(Field::Nanosecond).unsigned_abs();
                    write_digits(nanoseconds / 10_u64.pow(9 - width as u32), width, output);
                }
                Element::Offset {
                    is_zero_z: true, ..
                } if self.offset_micros == 0 => output.push('Z'),
                Element::Offset { style, .. } => {
                    let separator = if matches!(style, 3 | 5) { ":" } else { "" };
                    self.write_offset(2, separator, style > 1, style > 3, output);
                }
                Element::LocalizedOffset { is_padded } => {
                    output.push_str("GMT");
                    if self.offset_micros != 0 {
                        self.write_offset(1 + usize::from(is_padded), ":", is_padded, true, output);
                    }
                }
                Element::ZoneId => output.push_str(self.get_zone_id()?),
                Element::ZoneName { is_full } => output.push_str(self.get_zone_name(is_full)?),
                Element::Optional(ref elements) => self.write_elements(elements, output)?,
            }
        }
        Ok(())
    }

    fn write_offset(
        &self,
        hour_width: usize,
        separator: &str,
        requires_minutes: bool,
        allows_seconds: bool,
        output: &mut String,
    ) {
        let offset = self.get_field(Field::OffsetSeconds);
        let magnitude = offset.unsigned_abs();
        let (minutes, seconds) = (
            magnitude / 60 % 60,
            if allows_seconds { magnitude % 60 } else { 0 },
        );
        output.push(if offset < 0 { '-' } else { '+' });
        write_digits(magnitude / 3600, hour_width, output);
        let part_count = if seconds > 0 {
            2
        } else {
            usize::from(requires_minutes || minutes > 0)
        };
        for &part in &[minutes, seconds][..part_count] {
            output.push_str(separator);
            write_digits(part, 2, output);
        }
    }

    fn get_zone_id(&self) -> Result<&str> {
        if self.zone_id != "UTC" && !self.zone_id.contains('/') {
            return not_impl_err!(
                "the pattern 'VV' needs UTC or a region as the time zone, not {}",
                self.zone_id
            );
        }
        Ok(self.zone_id)
    }

    fn get_zone_name(&self, is_full: bool) -> Result<&str> {
        if self.zone_id == "UTC" {
            return Ok(if is_full {
                "Coordinated Universal Time"
            } else {
                "UTC"
            });
        }
        if let (Zone::Variable(zone), Ok(instant)) =
            (self.zone, Timestamp::from_microsecond(self.instant))
            && !is_full
            && self.date.0 >= FIRST_YEAR_OF_ZONE_NAMES
        {
            let offset = zone.to_offset_info(instant);
            let mut names = ZONE_ABBREVIATIONS.iter().flat_map(|(names, _)| *names);
            if let Some(name) = names.find(|name| **name == offset.abbreviation()) {
                return Ok(name);
            }
        }
        not_impl_err!(
            "the pattern 'z' has no name for the time zone {}; use 'XXX' or 'VV'",
            self.zone_id
        )
    }
}

/// Appends `value`, padded with zeros to `min_width`.
#[inline]
fn write_digits(value: u64, min_width: usize, output: &mut String) {
    let mut write_pair = |pair: u64| {
        output.push(char::from(b'0' + (pair / 10 % 10) as u8));
        output.push(char::from(b'0' + (pair % 10) as u8));
    };
    match (value, min_width) {
        (..100, 2) | (10..100, 1) => write_pair(value),
        (..10_000, 4) => {
            write_pair(value / 100);
            write_pair(value % 100);
        }
        // Writing to a string cannot fail.
        _ => _ = write!(output, "{value:0min_width$}"),
    }
}
