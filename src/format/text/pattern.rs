//! The patterns of Spark's `dateFormat` and `timestampFormat` options.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, Datelike, NaiveTime};
use serde::{Deserialize, Serialize};

use crate::format::calendar::MICROS_PER_SECOND;

/// A Java date pattern, translated to `strftime` syntax.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatePattern {
    pub java_pattern: String,
    input_pattern: String,
    output_pattern: String,
}

impl DatePattern {
    /// Returns `None` if `java_pattern` has an unsupported field or an optional section, or does not
    /// determine the day.
    pub fn translate(java_pattern: &str) -> Option<Self> {
        let (mut output, mut remaining) = (String::new(), java_pattern);
        while let Some(letter) = remaining.chars().next() {
            if letter == '\'' {
                let (literal, rest) = remaining[1..].split_once('\'')?;
                output += &if literal.is_empty() { "'" } else { literal }.replace('%', "%%");
                remaining = rest;
                continue;
            }
            let rest = remaining.trim_start_matches(letter);
            let field = &remaining[..remaining.len() - rest.len()];
            let specifier = match field {
                "yyyy" => "%Y",
                "M" => "%-m",
                "MM" => "%m",
                "MMM" => "%b",
                "MMMM" => "%B",
                "d" => "%-d",
                "dd" => "%d",
                "H" => "%-H",
                "HH" => "%H",
                "h" => "%-I",
                "hh" => "%I",
                "a" => "%p",
                "mm" => "%M",
                "ss" => "%S",
                "SSS" if output.pop()? == '.' => "%.3f",
                "SSSSSS" if output.pop()? == '.' => "%.6f",
                "XXX" => "%:z",
                "XX" | "Z" => "%z",
                _ if letter.is_ascii_alphabetic() || "[]{}#%".contains(letter) => return None,
                literal => literal,
            };
            output += specifier;
            remaining = rest;
        }
        // Spark also reads fewer digits of a fraction, and `Z` for an offset.
        let replacements = [
            ("%.3f", "%.f"),
            ("%.6f", "%.f"),
            ("%:z", "%#z"),
            ("%z", "%#z"),
        ];
        let pattern = Self {
            java_pattern: java_pattern.to_owned(),
            input_pattern: (replacements.iter())
                .fold(output.clone(), |text, (from, to)| text.replace(from, to)),
            output_pattern: output,
        };
        pattern.format(0, &mut String::new()).map(|()| pattern)
    }

    /// Returns microseconds since 1970.
    pub fn parse(&self, text: &str) -> Option<i64> {
        let mut fields = Parsed::new();
        parse(&mut fields, text, StrftimeItems::new(&self.input_pattern)).ok()?;
        // chrono accepts a year of any length.
        let date = (fields.to_naive_date().ok())
            .filter(|date| date.year() >= 1000 || text.contains(&format!("{:04}", date.year())))?;
        let time = match fields.hour_mod_12() {
            Some(_) => fields.to_naive_time().ok()?,
            None => NaiveTime::MIN,
        };
        let offset_micros = i64::from(fields.offset().unwrap_or(0)) * MICROS_PER_SECOND;
        Some(date.and_time(time).and_utc().timestamp_micros() - offset_micros)
    }

    /// Appends `micros` since 1970 to `output`. Returns `None` if the text would be read as another
    /// value.
    pub fn format(&self, micros: i64, output: &mut String) -> Option<()> {
        let start = output.len();
        let instant = DateTime::from_timestamp_micros(micros)?;
        instant.format(&self.output_pattern).write_to(output).ok()?;
        (self.parse(&output[start..]) == Some(micros)).then_some(())
    }
}
