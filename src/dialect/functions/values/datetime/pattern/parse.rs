//! Parses an instant by a pattern, strictly and ignoring case.

use datafusion::common::{Result, not_impl_err};

use super::elements::{Element, Field, Number, Sign, ZONE_ABBREVIATIONS, compile_pattern};
use crate::common::time_zone::parse_zone;
use crate::dialect::functions::values::datetime::calendar::{
    MICROS_PER_HOUR, MICROS_PER_MINUTE, Zone, to_valid_days,
};
use crate::dialect::timestamps::{MICROS_PER_DAY, MICROS_PER_SECOND, split_epoch_days};

const FIELD_COUNT: usize = Field::OffsetSeconds as usize + 1;
const MAX_OFFSET_SECONDS: i32 = 18 * 3600;
/// No field has this value, because a number's magnitude is at most `i32::MAX`.
const ABSENT: i32 = i32::MIN;

pub struct ParsePattern(Vec<Element>);

impl ParsePattern {
    pub fn compile(pattern: &str) -> Result<Self> {
        compile_pattern(pattern, true).map(Self)
    }

    /// Returns `None` unless all of `text` matches and is a valid time. `zone` applies if `text`
    /// has none.
    pub fn parse(&self, text: &str, zone: &Zone) -> Result<Option<i64>> {
        let mut parser = Parser {
            rest: text.as_bytes(),
            fields: [ABSENT; FIELD_COUNT],
            zone_id: None,
        };
        if parser.parse_elements(&self.0).is_none() || !parser.rest.is_empty() {
            return Ok(None);
        }
        let Some(local) = parser.resolve_local_time() else {
            return Ok(None);
        };
        Ok(
            match (parser.zone_id, parser.get_field(Field::OffsetSeconds)) {
                (Some(zone_id), _) => resolve_zone(zone_id)?.map(|zone| zone.to_instant(local)),
                (None, Some(offset)) => local.checked_sub(offset * MICROS_PER_SECOND),
                (None, None) => Some(zone.to_instant(local)),
            },
        )
    }
}

fn resolve_zone(zone_id: &str) -> Result<Option<Zone>> {
    let is_abbreviation =
        (3..=5).contains(&zone_id.len()) && zone_id.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_abbreviation
        && !["UTC", "GMT"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(zone_id))
    {
        return not_impl_err!("the time zone abbreviation '{zone_id}' cannot be parsed");
    }
    Ok(parse_zone(zone_id).ok().map(Zone::from))
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a [u8],
    fields: [i32; FIELD_COUNT],
    zone_id: Option<&'a str>,
}

impl<'a> Parser<'a> {
    fn parse_elements(&mut self, elements: &[Element]) -> Option<()> {
        for element in elements {
            match *element {
                Element::Literal(ref text) => self.skip_text(text)?,
                Element::Number(number) => {
                    let value = self.read_number(number)?;
                    self.set_field(number.field, value)?;
                }
                Element::ShortYear(field) => {
                    let year = 2000 + self.read_digits(2)?;
                    self.set_field(field, year)?;
                }
                Element::Name {
                    field,
                    names,
                    first_value,
                    max_length,
                } => {
                    let index = names.iter().position(|name| {
                        self.skip_text(&name[..max_length.min(name.len())])
                            .is_some()
                    })?;
                    self.set_field(field, first_value as i32 + index as i32)?;
                }
                Element::Fraction(max_width) => {
                    let width = self.count_digits(max_width).max(1);
                    let nanoseconds = self.read_digits(width)? * 10_i32.pow(9 - width as u32);
                    self.set_field(Field::Nanosecond, nanoseconds)?;
                }
                Element::Offset { style, is_zero_z } => {
                    let is_z = is_zero_z && self.skip_text("Z").is_some();
                    let offset = if is_z { 0 } else { self.read_offset(style)? };
                    self.set_field(Field::OffsetSeconds, offset)?;
                }
                Element::ZoneId => self.zone_id = Some(self.read_zone_id()?),
                Element::ZoneName { .. } => {
                    let text = self.read_zone_id()?;
                    let mut zones = ZONE_ABBREVIATIONS.iter();
                    let zone = zones.find(|(names, _)| {
                        names.iter().any(|name| name.eq_ignore_ascii_case(text))
                    });
                    self.zone_id = Some(zone.map_or(text, |(_, zone_id)| zone_id));
                }
                Element::Optional(ref elements) => {
                    _ = self.try_parse(|parser| parser.parse_elements(elements))
                }
                Element::LocalizedOffset { .. } => return None,
            }
        }
        Some(())
    }

    /// Has no effect if `parse` fails.
    fn try_parse<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut parser = *self;
        let result = parse(&mut parser)?;
        *self = parser;
        Some(result)
    }

    #[inline]
    fn skip_text(&mut self, text: &str) -> Option<()> {
        let (prefix, rest) = self.rest.split_at_checked(text.len())?;
        prefix
            .eq_ignore_ascii_case(text.as_bytes())
            .then(|| self.rest = rest)
    }

    #[inline]
    fn count_digits(&self, limit: usize) -> usize {
        self.rest
            .iter()
            .take(limit)
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    }

    /// Reads exactly `width` digits, of at most 19.
    #[inline]
    fn read_digits(&mut self, width: usize) -> Option<i32> {
        let digits = self.rest.split_off(..width)?;
        let append_digit = |value: u64, byte: &u8| {
            byte.is_ascii_digit()
                .then(|| value * 10 + u64::from(byte - b'0'))
        };
        digits.iter().try_fold(0, append_digit)?.try_into().ok()
    }

    #[inline]
    fn read_sign(&mut self) -> Option<i32> {
        let (&sign @ (b'+' | b'-'), rest) = self.rest.split_first()? else {
            return None;
        };
        self.rest = rest;
        Some(if sign == b'+' { 1 } else { -1 })
    }

    #[inline]
    fn read_number(&mut self, number: Number) -> Option<i32> {
        if number.min_width == number.max_width {
            return self.read_digits(number.min_width);
        }
        let sign = self.read_sign();
        let available_width = self.count_digits(number.max_width + number.reserved_width);
        let width = available_width
            .saturating_sub(number.reserved_width)
            .max(number.min_width);
        let value = self.read_digits(width)?;
        match (sign, number.sign) {
            (Some(-1), Sign::IfNegative | Sign::IfNegativeOrWide) => (value > 0).then_some(-value),
            (_, Sign::IfNegativeOrWide) => {
                (sign.is_some() == (width > number.min_width)).then_some(value)
            }
            _ => sign.is_none().then_some(value),
        }
    }

    fn read_offset(&mut self, style: usize) -> Option<i32> {
        let read_part = |parser: &mut Self| {
            parser.skip_text(if matches!(style, 3 | 5) { ":" } else { "" })?;
            parser.read_digits(2).filter(|&part| part < 60)
        };
        let (sign, hours) = (self.read_sign()?, self.read_digits(2)?);
        let minutes = self.try_parse(read_part).or((style == 1).then_some(0))?;
        let seconds = if style > 3 {
            self.try_parse(read_part).unwrap_or(0)
        } else {
            0
        };
        let magnitude = hours * 3600 + minutes * 60 + seconds;
        (magnitude <= MAX_OFFSET_SECONDS).then_some(sign * magnitude)
    }

    fn read_zone_id(&mut self) -> Option<&'a str> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let length = self.rest.iter().take_while(is_part).count();
        str::from_utf8(self.rest.split_off(..length.max(1))?).ok()
    }

    #[inline]
    fn get_field(&self, field: Field) -> Option<i64> {
        let value = self.fields[field as usize];
        (value != ABSENT).then_some(value.into())
    }

    /// Fails if `field` already has another value.
    #[inline]
    fn set_field(&mut self, field: Field, value: i32) -> Option<()> {
        let previous = std::mem::replace(&mut self.fields[field as usize], value);
        (previous == ABSENT || previous == value).then_some(())
    }

    /// Absent fields are those of 1970-01-01 00:00:00.
    fn resolve_local_time(&mut self) -> Option<i64> {
        let (minute, second) = (
            self.get_field(Field::Minute).unwrap_or(0),
            self.get_field(Field::Second).unwrap_or(0),
        );
        if !(0..60).contains(&minute) || !(0..60).contains(&second) {
            return None;
        }
        let time = self.resolve_hour()? * MICROS_PER_HOUR
            + minute * MICROS_PER_MINUTE
            + second * MICROS_PER_SECOND
            + self.get_field(Field::Nanosecond).unwrap_or(0) / 1000;
        self.resolve_date()?
            .checked_mul(MICROS_PER_DAY)?
            .checked_add(time)
    }

    fn resolve_date(&mut self) -> Option<i64> {
        let year = match (self.get_field(Field::YearOfEra), self.get_field(Field::Era)) {
            (Some(..1), _) => return None,
            (Some(year), Some(0)) => 1 - year,
            (Some(year), Some(_)) => year,
            _ => self.get_field(Field::Year).unwrap_or(1970),
        };
        if let Some(day_of_year) = self.get_field(Field::DayOfYear) {
            let (actual_year, month, day) =
                split_epoch_days(i64::from(to_valid_days(year, 1, 1)?) + day_of_year - 1);
            (actual_year == year).then_some(())?;
            self.set_field(Field::Month, month as i32)?;
            self.set_field(Field::Day, day as i32)?;
        }
        let (month, day) = (self.get_field(Field::Month), self.get_field(Field::Day));
        to_valid_days(year, month.unwrap_or(1), day.unwrap_or(1)).map(i64::from)
    }

    fn resolve_hour(&mut self) -> Option<i64> {
        let clocks = [
            (Field::ClockHour, Field::Hour, 24),
            (Field::ClockHourOfHalfDay, Field::HourOfHalfDay, 12),
        ];
        for (clock_field, field, period) in clocks {
            if let Some(hour) = self.get_field(clock_field) {
                self.set_field(
                    field,
                    (1..=period).contains(&hour).then_some(hour % period)? as i32,
                )?;
            }
        }
        if let Some(hour) = self.get_field(Field::Hour) {
            self.set_field(
                Field::HalfDay,
                (0..24).contains(&hour).then_some(hour / 12)? as i32,
            )?;
            self.set_field(Field::HourOfHalfDay, (hour % 12) as i32)?;
        }
        let hour = self.get_field(Field::HourOfHalfDay).unwrap_or(0);
        (0..12)
            .contains(&hour)
            .then(|| hour + 12 * self.get_field(Field::HalfDay).unwrap_or(0))
    }
}
