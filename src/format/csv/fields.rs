//! Splits CSV text into fields, and removes their quotes and escapes.

use std::borrow::Cow;
use std::ops::Range;

use arrow::datatypes::Schema;
use memchr::memchr2;

use super::options::{CsvDialect, CsvFormat};
use crate::format::text::{ParseError, is_header, skip_line};

/// The value of one field.
pub enum CsvField {
    Null,
    /// The value is this range of the text.
    Verbatim(Range<usize>),
    Unescaped(String),
}

pub enum CsvError {
    /// The line or the text ended within quotes, in the field that starts at this offset.
    UnclosedQuote(usize),
    /// The quote at this offset is within quotes, and is not escaped.
    StrayQuote(usize),
}

/// Iterates over the records of `text`, and over the fields of each.
pub struct FieldScanner<'a> {
    format: &'a CsvFormat,
    text: &'a str,
    /// Whether a CRLF within quotes is read as LF.
    normalizes_crlf: bool,
    pub offset: usize,
    /// Whether the current record has another field.
    has_field: bool,
    line_start: usize,
}

impl CsvField {
    pub fn into_text(self, text: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::Null => None,
            Self::Verbatim(range) => Some(text[range].into()),
            Self::Unescaped(value) => Some(value.into()),
        }
    }
}

impl CsvError {
    pub fn into_parse_error(self, dialect: CsvDialect) -> ParseError {
        match (self, dialect) {
            (Self::UnclosedQuote(offset), CsvDialect::Spark) => ParseError::new(
                offset,
                "a quote is not closed. If values contain line breaks, declare the option multiLine 'true'",
            ),
            (Self::UnclosedQuote(offset), CsvDialect::OpenCsv) => ParseError::new(
                offset,
                "a quote is not closed, and OpenCSVSerde cannot read a line break in a value. Declare \
                 the table with USING csv OPTIONS (multiLine 'true')",
            ),
            (Self::StrayQuote(offset), _) => ParseError::new(
                offset,
                "a quoted value contains a quote that is not escaped. If quotes are doubled, declare \
                 the option escape '\"'",
            ),
        }
    }
}

impl<'a> FieldScanner<'a> {
    pub fn new(format: &'a CsvFormat, text: &'a str, offset: usize, normalizes_crlf: bool) -> Self {
        Self {
            format,
            text,
            normalizes_crlf,
            offset,
            has_field: false,
            line_start: offset,
        }
    }

    /// Moves to the next record, and returns false if there is none. The fields of the current record
    /// must have been read.
    pub fn start_record(&mut self) -> bool {
        while self.offset < self.text.len()
            && self.format.is_ignored_line(&self.text[self.offset..])
        {
            self.end_line();
        }
        (self.has_field, self.line_start) = (self.offset < self.text.len(), self.offset);
        // `OpenCSVSerde` reads an empty line as a row without fields.
        if self.has_field && self.is_line_end(self.offset) {
            self.end_line();
            return true;
        }
        self.has_field
    }

    /// Skips the rest of the line.
    pub fn end_line(&mut self) {
        self.offset = self.text.len() - skip_line(&self.text[self.offset..]).len();
        self.has_field = false;
    }

    /// Returns `None` at the end of the record.
    #[inline]
    pub fn next_field(&mut self) -> Result<Option<CsvField>, CsvError> {
        if !self.has_field {
            return Ok(None);
        }
        let (field, end) = match self.format.dialect {
            CsvDialect::Spark => self.scan_spark_field()?,
            CsvDialect::OpenCsv => self.scan_open_csv_field()?,
        };
        self.offset = end;
        match self.is_line_end(end) {
            true => self.end_line(),
            false => self.offset += self.format.delimiter.len(),
        }
        let value = match &field {
            CsvField::Null => return Ok(Some(field)),
            CsvField::Verbatim(range) => &self.text[range.clone()],
            CsvField::Unescaped(value) => value,
        };
        let is_null = self.format.null_marker.as_deref() == Some(value);
        Ok(Some(if is_null { CsvField::Null } else { field }))
    }

    #[inline]
    fn is_line_end(&self, offset: usize) -> bool {
        matches!(self.text.as_bytes().get(offset), None | Some(b'\n' | b'\r'))
    }

    #[inline]
    fn is_field_end(&self, offset: usize) -> bool {
        let (bytes, delimiter) = (self.text.as_bytes(), self.format.delimiter.as_bytes());
        self.is_line_end(offset)
            || bytes[offset] == delimiter[0]
                && (delimiter.len() == 1 || bytes[offset..].starts_with(delimiter))
    }

    fn skip_padding(&self, mut offset: usize) -> usize {
        while !self.is_field_end(offset) && self.text.as_bytes()[offset] <= b' ' {
            offset += 1;
        }
        offset
    }

    /// Returns the field and the offset of its end.
    #[inline]
    fn scan_spark_field(&self) -> Result<(CsvField, usize), CsvError> {
        let start = match self.format.trims_start {
            true => self.skip_padding(self.offset),
            false => self.offset,
        };
        let first_byte = self.text.as_bytes().get(start).copied();
        if let Some(quote) = self.format.quote.filter(|&quote| first_byte == Some(quote)) {
            return self.scan_spark_quoted(start + 1, quote);
        }
        let mut end = start;
        while !self.is_field_end(end) {
            end += 1;
        }
        let length = match self.format.trims_end {
            true => self.text[start..end].trim_end_matches(|c| c <= ' ').len(),
            false => end - start,
        };
        Ok(match length {
            0 => (CsvField::Null, end),
            _ => (CsvField::Verbatim(start..start + length), end),
        })
    }

    /// `start` follows the opening quote.
    fn scan_spark_quoted(&self, start: usize, quote: u8) -> Result<(CsvField, usize), CsvError> {
        let (bytes, escape) = (self.text.as_bytes(), self.format.escape);
        // The value so far is `unescaped` followed by `text[pending_start..index]`.
        let (mut unescaped, mut pending_start, mut index) = (String::new(), start, start);
        loop {
            if index == bytes.len() || !self.format.options.is_multi_line && self.is_line_end(index)
            {
                return Err(CsvError::UnclosedQuote(start));
            }
            let (byte, next) = (bytes[index], bytes.get(index + 1).copied());
            if Some(byte) == escape && (next == Some(quote) || next == escape)
                || self.normalizes_crlf && (byte, next) == (b'\r', Some(b'\n'))
            {
                unescaped.push_str(&self.text[pending_start..index]);
                (pending_start, index) = (index + 1, index + 1);
            } else if byte == quote {
                break;
            }
            index += 1;
        }
        let end = self.skip_padding(index + 1);
        if !self.is_field_end(end) {
            return Err(CsvError::StrayQuote(index));
        }
        Ok(match pending_start == start {
            true => (CsvField::Verbatim(start..index), end),
            false => (
                CsvField::Unescaped(unescaped + &self.text[pending_start..index]),
                end,
            ),
        })
    }

    #[inline]
    fn scan_open_csv_field(&self) -> Result<(CsvField, usize), CsvError> {
        let (bytes, CsvFormat { quote, escape, .. }) = (self.text.as_bytes(), self.format);
        let get_byte = |offset: usize| bytes.get(offset).copied();
        let is_quoted = get_byte(self.offset) == *quote;
        let start = self.offset + usize::from(is_quoted);
        let mut end = start;
        while !(self.is_line_end(end) || !is_quoted && self.is_field_end(end))
            && ![*quote, *escape].contains(&get_byte(end))
        {
            end += 1;
        }
        match is_quoted {
            false if self.is_field_end(end) => Ok((CsvField::Verbatim(start..end), end)),
            true if get_byte(end) == *quote && self.is_field_end(end + 1) => {
                Ok((CsvField::Verbatim(start..end), end + 1))
            }
            _ => self.unescape_open_csv_field(),
        }
    }

    /// In opencsv, a quote opens or closes a quoted section anywhere in a field, and an escape
    /// character is dropped even if it escapes nothing.
    fn unescape_open_csv_field(&self) -> Result<(CsvField, usize), CsvError> {
        let (quote, escape) = (
            self.format.quote.map(char::from),
            self.format.escape.map(char::from),
        );
        let line = &self.text[self.offset..];
        let line = &line[..memchr2(b'\n', b'\r', line.as_bytes()).unwrap_or(line.len())];
        let (mut value, mut is_quoted, mut has_started) = (String::new(), false, false);
        let mut characters = line.char_indices().peekable();
        while let Some((index, character)) = characters.next() {
            let offset = self.offset + index;
            let mut take_escaped = |candidates: &[Option<char>]| {
                characters.next_if(|(_, next)| {
                    (is_quoted || has_started) && candidates.contains(&Some(*next))
                })
            };
            if Some(character) == escape {
                value.extend(take_escaped(&[quote, escape]).map(|(_, next)| next));
            } else if Some(character) == quote {
                if take_escaped(&[quote]).is_some() {
                    value.push(character);
                } else {
                    let preceding = &self.text[self.line_start..offset];
                    let is_interior = preceding.chars().nth(2).is_some()
                        && !preceding.ends_with(&self.format.delimiter)
                        && !self.is_field_end(offset + 1);
                    match is_interior {
                        true if !value.is_empty() && value.trim().is_empty() => value.clear(),
                        true => value.push(character),
                        false => {}
                    }
                    is_quoted = !is_quoted;
                }
                has_started = !has_started;
            } else if !is_quoted && self.is_field_end(offset) {
                return Ok((CsvField::Unescaped(value), offset));
            } else {
                value.push(character);
                has_started = true;
            }
        }
        match is_quoted {
            true => Err(CsvError::UnclosedQuote(self.offset)),
            false => Ok((CsvField::Unescaped(value), self.offset + line.len())),
        }
    }

    /// Reads the remaining fields of the record.
    pub fn collect_fields(&mut self) -> Result<Vec<Option<Cow<'a, str>>>, CsvError> {
        let mut fields = Vec::new();
        while let Some(field) = self.next_field()? {
            fields.push(field.into_text(self.text));
        }
        Ok(fields)
    }
}

/// Whether `text` starts with an undeclared header. The writer appends a delimiter to such a row.
pub fn is_header_record(format: &CsvFormat, schema: &Schema, text: &str) -> bool {
    let mut scanner = FieldScanner::new(format, text, 0, false);
    format.options.header_line_count.is_none()
        && scanner.start_record()
        && scanner.collect_fields().is_ok_and(|fields| {
            fields
                .last()
                .is_some_and(|last| last.as_ref().is_some_and(|last| !last.is_empty()))
                && is_header(
                    schema,
                    fields
                        .iter()
                        .map(|field| field.as_deref().unwrap_or_default()),
                )
        })
}
