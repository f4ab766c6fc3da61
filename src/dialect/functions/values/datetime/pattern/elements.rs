//! Compiles a pattern to the elements that format or parse its parts.

use std::iter::Peekable;
use std::str::Chars;

use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

use crate::dialect::functions::values::datetime::calendar::{MONTH_NAMES, WEEKDAY_NAMES};

/// Java's limit for a number of variable width.
const MAX_DIGITS: usize = 19;
/// Bounds the recursion over nested `[` sections.
const MAX_SECTION_DEPTH: usize = 32;

/// The abbreviations that `z` formats and parses, and the zone that Java parses them as.
pub const ZONE_ABBREVIATIONS: [(&[&str], &str); 6] = [
    (&["EST", "EDT"], "America/New_York"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["MST", "MDT"], "America/Denver"),
    (&["PST", "PDT"], "America/Los_Angeles"),
    (&["CET", "CEST"], "Europe/Paris"),
    (&["JST"], "Asia/Tokyo"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// 0 is BC.
    Era,
    Year,
    YearOfEra,
    Quarter,
    Month,
    Day,
    DayOfYear,
    /// Monday is 1.
    DayOfWeek,
    /// From 1 to 7, in weeks that start on the first of the month.
    AlignedDayOfWeek,
    /// 0 is AM.
    HalfDay,
    /// From 0 to 23.
    Hour,
    /// From 1 to 24.
    ClockHour,
    /// From 0 to 11.
    HourOfHalfDay,
    /// From 1 to 12.
    ClockHourOfHalfDay,
    Minute,
    Second,
    Nanosecond,
    OffsetSeconds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Never,
    IfNegative,
    /// Also `+` for a number that is longer than its minimum width.
    IfNegativeOrWide,
}

#[derive(Clone, Copy)]
pub struct Number {
    pub field: Field,
    pub min_width: usize,
    pub max_width: usize,
    pub sign: Sign,
    /// The digits that parsing leaves to the fixed-width numbers that directly follow.
    pub reserved_width: usize,
}

pub enum Element {
    Literal(String),
    Number(Number),
    /// The last two digits of a year, which are parsed as 2000 to 2099.
    ShortYear(Field),
    /// The name of value `first_value + i` is the first `max_length` letters of `names[i]`.
    Name {
        field: Field,
        names: &'static [&'static str],
        first_value: i64,
        max_length: usize,
    },
    /// The given number of digits of the second's fraction. Parsing also accepts fewer.
    Fraction(usize),
    /// `+HHmm`, `+HHMM`, `+HH:MM`, `+HHMMss` or `+HH:MM:ss` for a `style` from 1 to 5, where the
    /// lowercase parts are omitted if they are zero.
    Offset {
        style: usize,
        is_zero_z: bool,
    },
    /// `GMT+8`, or `GMT+08:00` if it is padded.
    LocalizedOffset {
        is_padded: bool,
    },
    ZoneId,
    ZoneName {
        is_full: bool,
    },
    Optional(Vec<Element>),
}

pub fn compile_pattern(pattern: &str, is_parsing: bool) -> Result<Vec<Element>> {
    let has_era = pattern
        .split('\'')
        .step_by(2)
        .any(|unquoted| unquoted.contains('G'));
    let mut compiler = Compiler {
        characters: pattern.chars().peekable(),
        year: if has_era {
            Field::YearOfEra
        } else {
            Field::Year
        },
        is_parsing,
    };
    compiler
        .compile_section(0)
        .map_err(|reason| plan_datafusion_err!("invalid datetime pattern '{pattern}': {reason}"))
}

struct Compiler<'a> {
    characters: Peekable<Chars<'a>>,
    /// The meaning of `y`.
    year: Field,
    is_parsing: bool,
}

impl Compiler<'_> {
    /// Compiles up to the end of the pattern, or of the optional section at `depth`.
    fn compile_section(&mut self, depth: usize) -> Result<Vec<Element>, String> {
        let mut elements = Vec::new();
        while let Some(character) = self.characters.next() {
            elements.push(match character {
                '[' if depth < MAX_SECTION_DEPTH => {
                    Element::Optional(self.compile_section(depth + 1)?)
                }
                ']' if depth > 0 => break,
                '[' | ']' | '{' | '}' | '#' => return Err(format!("unexpected '{character}'")),
                '\'' => Element::Literal(self.read_quoted_text()?),
                letter if letter.is_ascii_alphabetic() => {
                    let count = 1 + self
                        .characters
                        .peeking_take_while(|&next| next == letter)
                        .count();
                    let element = self.compile_letters(letter, count);
                    element.ok_or_else(|| self.describe_unsupported_letters(letter, count))?
                }
                other => Element::Literal(other.into()),
            });
        }
        reserve_adjacent_digits(&mut elements);
        Ok(elements)
    }

    /// Reads the text after an opening quote. Two quotes stand for one.
    fn read_quoted_text(&mut self) -> Result<String, String> {
        let mut text = String::new();
        loop {
            match self.characters.next().ok_or("a quote is not closed")? {
                '\'' if self.characters.next_if_eq(&'\'').is_none() => break,
                character => text.push(character),
            }
        }
        Ok(if text.is_empty() { "'".into() } else { text })
    }

    fn compile_letters(&self, letter: char, count: usize) -> Option<Element> {
        let number = |field, max_width, sign| {
            Element::Number(Number {
                field,
                min_width: count,
                max_width,
                sign,
                reserved_width: 0,
            })
        };
        let short_number = |field| match count {
            1 => number(field, MAX_DIGITS, Sign::IfNegative),
            _ => number(field, count, Sign::Never),
        };
        let name = |field, names, first_value, max_length| Element::Name {
            field,
            names,
            first_value,
            max_length,
        };
        let abbreviated_length = if count == 4 { usize::MAX } else { 3 };
        Some(match (letter, count) {
            ('E' | 'F' | 'Q' | 'q' | 'O', _) | ('Z' | 'z', 4) if self.is_parsing => return None,
            ('G', 1..=3) => name(Field::Era, &["BC", "AD"], 0, usize::MAX),
            ('G', 4) => name(Field::Era, &["Before Christ", "Anno Domini"], 0, usize::MAX),
            ('y', 2) => Element::ShortYear(self.year),
            ('y', 1 | 3) => number(self.year, MAX_DIGITS, Sign::IfNegative),
            ('y', 4..=6) => number(self.year, MAX_DIGITS, Sign::IfNegativeOrWide),
            ('Q' | 'q', 1..=2) => short_number(Field::Quarter),
            ('Q' | 'q', 3) => name(Field::Quarter, &["Q1", "Q2", "Q3", "Q4"], 1, usize::MAX),
            ('Q' | 'q', 4) => name(
                Field::Quarter,
                &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"],
                1,
                usize::MAX,
            ),
            ('M' | 'L', 1..=2) => short_number(Field::Month),
            ('M' | 'L', 3..=4) => name(Field::Month, &MONTH_NAMES, 1, abbreviated_length),
            ('d', 1..=2) => short_number(Field::Day),
            ('D', 1) => short_number(Field::DayOfYear),
            ('D', 2..=3) => number(Field::DayOfYear, 3, Sign::Never),
            ('E', 1..=4) => name(Field::DayOfWeek, &WEEKDAY_NAMES, 1, abbreviated_length),
            ('F', 1) => short_number(Field::AlignedDayOfWeek),
            ('a', 1) => name(Field::HalfDay, &["AM", "PM"], 0, usize::MAX),
            ('H', 1..=2) => short_number(Field::Hour),
            ('k', 1..=2) => short_number(Field::ClockHour),
            ('K', 1..=2) => short_number(Field::HourOfHalfDay),
            ('h', 1..=2) => short_number(Field::ClockHourOfHalfDay),
            ('m', 1..=2) => short_number(Field::Minute),
            ('s', 1..=2) => short_number(Field::Second),
            ('S', 1..=9) => Element::Fraction(count),
            ('V', 2) => Element::ZoneId,
            ('z', 1..=4) => Element::ZoneName {
                is_full: count == 4,
            },
            ('O', 1 | 4) | ('Z', 4) => Element::LocalizedOffset {
                is_padded: count == 4,
            },
            ('X' | 'x', 1..=5) | ('Z', 5) => Element::Offset {
                style: count,
                is_zero_z: letter != 'x',
            },
            ('Z', 1..=3) => Element::Offset {
                style: 2,
                is_zero_z: false,
            },
            _ => return None,
        })
    }

    fn describe_unsupported_letters(&self, letter: char, count: usize) -> String {
        let letters = letter.to_string().repeat(count);
        match letter {
            'Y' => format!(
                "'{letters}' is the week-based year, which Spark refuses; the year is 'yyyy'"
            ),
            'w' | 'W' | 'u' | 'e' | 'c' => {
                format!("'{letters}' is a week-based field, which Spark refuses; use EXTRACT")
            }
            _ if self.is_parsing => format!("'{letters}' is not supported for parsing"),
            _ => format!("'{letters}' is not supported"),
        }
    }
}

/// Lets a number of variable width precede numbers of fixed width, as in `yyyyMMdd`.
fn reserve_adjacent_digits(elements: &mut [Element]) {
    // The total width of the directly following fixed-width numbers. It is `None` if one of
    // variable width follows them, for which Java reserves nothing.
    let mut following_width = Some(0);
    for element in elements.iter_mut().rev() {
        following_width = match element {
            Element::Number(number) if number.min_width == number.max_width => {
                following_width.map(|width| width + number.max_width)
            }
            Element::Number(number) => {
                number.reserved_width = following_width.unwrap_or(0);
                None
            }
            Element::ShortYear(_) => following_width.map(|width| width + 2),
            Element::Fraction(1) => following_width.map(|width| width + 1),
            _ => Some(0),
        };
    }
}
