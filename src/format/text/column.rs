//! Converts the text fields of one column to an array.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewBuilder, BooleanBuilder, PrimitiveBuilder, StringViewBuilder,
};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::{Parser as ParseNative, parse_decimal};
use arrow::datatypes::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::Result;

use super::delimited::TextFormat;
use super::diagnostics::{ParseError, invalid_value_error};
use super::literal::is_exact_literal;
use super::options::{LineOptions, ValueSyntax};
use super::spans::Span;
use crate::common::fields::is_char;
use crate::format::calendar::MICROS_PER_DAY;
use crate::format::convert::trim_padding;

/// The text that spans refer to, and how to interpret it.
#[derive(Clone, Copy)]
pub struct ValueContext<'a> {
    pub text: &'a str,
    pub options: &'a LineOptions,
    /// Set if the fields are Hive's delimited text, with NULL markers and escapes.
    pub delimited: Option<&'a TextFormat>,
}

/// The unparsed fields of one column of one batch. The column is not nested.
pub struct TextColumn<'a> {
    text: &'a str,
    options: &'a LineOptions,
    delimited: Option<&'a TextFormat>,
    spans: &'a [Span],
    field: &'a Field,
}

impl<'a> TextColumn<'a> {
    pub fn new(context: ValueContext<'a>, spans: &'a [Span], field: &'a Field) -> Self {
        Self {
            text: context.text,
            options: context.options,
            delimited: context.delimited,
            spans,
            field,
        }
    }

    pub fn to_array(&self) -> Result<ArrayRef, ParseError> {
        let values = self.parse_values()?;
        self.check_digits(&values)?;
        Ok(match is_char(self.field) {
            true => trim_padding(&values),
            false => values,
        })
    }

    /// Rejects a value with more digits than its type can represent. Numbers are rounded as in
    /// Hive, unless `is_lossless` is set.
    fn check_digits(&self, values: &ArrayRef) -> Result<(), ParseError> {
        let data_type = self.field.data_type();
        let min_inexact_length = match data_type {
            DataType::Date32 if self.options.date_pattern.is_some() => return Ok(()),
            DataType::Date32 => "2024-1-1 1".len() as u32,
            DataType::Timestamp(..) if self.options.timestamp_pattern.is_some() => return Ok(()),
            DataType::Timestamp(..) => "2024-01-01 0000.0000001".len() as u32,
            _ if self.options.is_lossless && data_type.is_numeric() => 0,
            _ => return Ok(()),
        };
        let is_inexact = |&(row, span): &(usize, &Span)| {
            span.end.saturating_sub(span.start) > min_inexact_length
                && values.is_valid(row)
                && (self.get_field_text(*span))
                    .is_some_and(|text| !is_exact_literal(&text, data_type))
        };
        match self.spans.iter().enumerate().find(is_inexact) {
            Some((_, span)) => Err(ParseError {
                offset: span.start as usize,
                message: format!(
                    "column {} contains {:?}, which has more digits than its type. Declare it as STRING",
                    self.field.name(),
                    span.get_text(self.text).unwrap_or_default()
                ),
            }),
            None => Ok(()),
        }
    }

    fn parse_values(&self) -> Result<ArrayRef, ParseError> {
        match self.field.data_type() {
            DataType::Int8 => self.parse_primitives::<Int8Type>(),
            DataType::Int16 => self.parse_primitives::<Int16Type>(),
            DataType::Int32 => self.parse_primitives::<Int32Type>(),
            DataType::Int64 => self.parse_primitives::<Int64Type>(),
            DataType::Float32 => self.parse_primitives::<Float32Type>(),
            DataType::Float64 => self.parse_primitives::<Float64Type>(),
            DataType::Date32 if let Some(pattern) = &self.options.date_pattern => self
                .parse_with::<Date32Type>(|text| {
                    pattern
                        .parse(text)?
                        .div_euclid(MICROS_PER_DAY)
                        .try_into()
                        .ok()
                }),
            DataType::Timestamp(..) if let Some(pattern) = &self.options.timestamp_pattern => {
                self.parse_with::<TimestampMicrosecondType>(|text| pattern.parse(text))
            }
            DataType::Date32 => self.parse_primitives::<Date32Type>(),
            DataType::Boolean => {
                let mut builder = BooleanBuilder::with_capacity(self.spans.len());
                let parse = |text: &str| text.to_ascii_lowercase().parse().ok();
                self.parse_each(parse, |value| builder.append_option(value))?;
                Ok(Arc::new(builder.finish()))
            }
            DataType::BinaryView => {
                let mut builder = BinaryViewBuilder::with_capacity(self.spans.len());
                for &span in self.spans {
                    let Some(text) = self.get_field_text(span) else {
                        builder.append_null();
                        continue;
                    };
                    match (self.options.syntax, BASE64_STANDARD.decode(&*text)) {
                        (ValueSyntax::SparkCsv, _) => builder.append_value(&*text),
                        (_, Ok(bytes)) => builder.append_value(bytes),
                        // Hive reads text that is not Base64 as it is.
                        (ValueSyntax::Hive, _) if self.options.is_lenient => {
                            builder.append_value(&*text)
                        }
                        _ => builder.append_option(self.handle_unreadable::<&[u8]>(span)?),
                    }
                }
                Ok(Arc::new(builder.finish()))
            }
            DataType::Utf8View => {
                let mut builder = StringViewBuilder::with_capacity(self.spans.len());
                for &span in self.spans {
                    builder.append_option(self.get_field_text(span));
                }
                Ok(Arc::new(builder.finish()))
            }
            other => self.parse_by_cast(other),
        }
    }

    /// Returns the unescaped text of the field at `span`, or `None` if it is NULL.
    #[inline(always)]
    fn get_field_text(&self, span: Span) -> Option<Cow<'a, str>> {
        let text = span.get_text(self.text)?;
        let Some(format) = self.delimited else {
            return Some(text.into());
        };
        match format.escape.map(char::from) {
            _ if text == format.null_marker => None,
            Some(escape) if text.contains(escape) => Some(unescape(text, escape, format).into()),
            _ => Some(text.into()),
        }
    }

    /// Whether spaces around a value are ignored.
    fn allows_padding(&self) -> bool {
        let data_type = self.field.data_type();
        self.options.syntax == ValueSyntax::Hive
            || data_type.is_floating()
            || data_type.is_temporal()
    }

    /// Parses each field with `parse` and passes the result to `push`. An empty field is NULL.
    #[inline(always)]
    fn parse_each<T>(
        &self,
        parse: impl Fn(&str) -> Option<T>,
        mut push: impl FnMut(Option<T>),
    ) -> Result<(), ParseError> {
        let allows_padding = self.allows_padding();
        for &span in self.spans {
            let field = self.get_field_text(span);
            let text = field.as_deref().unwrap_or_default();
            push(match text.trim_ascii() {
                "" => None,
                trimmed => {
                    match parse(trimmed).filter(|_| allows_padding || trimmed.len() == text.len()) {
                        None => self.handle_unreadable(span)?,
                        value => value,
                    }
                }
            });
        }
        Ok(())
    }

    fn parse_with<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> Result<ArrayRef, ParseError> {
        let mut builder = PrimitiveBuilder::<T>::with_capacity(self.spans.len());
        self.parse_each(parse, |value| builder.append_option(value))?;
        Ok(Arc::new(builder.finish()))
    }

    fn parse_primitives<T: ParseNative>(&self) -> Result<ArrayRef, ParseError> {
        // Accept 1.0 as an integer, because tools that store numbers as floats write that form. Hive
        // drops any fraction.
        let parse_whole_number = |text: &str| {
            let (whole, fraction) = text.split_once('.')?;
            let is_dropped =
                |digit: u8| digit == b'0' || self.options.is_lenient && digit.is_ascii_digit();
            let is_allowed =
                self.options.syntax == ValueSyntax::Hive && fraction.bytes().all(is_dropped);
            T::parse(whole).filter(|_| is_allowed)
        };
        self.parse_with::<T>(|text| T::parse(text).or_else(|| parse_whole_number(text)))
    }

    /// Parses decimals and timestamps with Arrow's cast, which rounds as Hive does and returns NULL
    /// for invalid input.
    fn parse_by_cast(&self, target_type: &DataType) -> Result<ArrayRef, ParseError> {
        let mut strings = StringViewBuilder::with_capacity(self.spans.len());
        for &span in self.spans {
            let value = self.get_field_text(span);
            let text = value
                .as_deref()
                .map(str::trim_ascii)
                .filter(|text| !text.is_empty());
            // Spark ignores the commas in a decimal, wherever they are.
            let ignores_commas =
                self.options.is_lenient && self.options.syntax != ValueSyntax::Hive;
            let normalize = |text: &str| match ignores_commas && text.contains(',') {
                true => Some(text.replace(',', "")),
                false => expand_exponent(text),
            };
            match text
                .filter(|_| target_type.is_numeric())
                .and_then(normalize)
            {
                Some(plain) => strings.append_value(plain),
                None => strings.append_option(text),
            }
        }
        let strings = strings.finish();
        let values = cast(&strings, target_type).map_err(|error| ParseError {
            offset: self.find_first_offset(),
            message: error.to_string(),
        })?;
        if values.null_count() > strings.null_count()
            && let Some(row) =
                (0..strings.len()).find(|&row| values.is_null(row) && strings.is_valid(row))
        {
            self.handle_unreadable::<()>(self.spans[row])?;
        }
        Ok(values)
    }

    /// Returns the byte offset of the column's first field, for an error that no single row caused.
    fn find_first_offset(&self) -> usize {
        let first_span = self.spans.iter().find(|span| span.start <= span.end);
        first_span.map_or(0, |span| span.start as usize)
    }

    /// Returns NULL for the value at `span` if the table is lenient, and otherwise fails.
    #[cold]
    fn handle_unreadable<T>(&self, span: Span) -> Result<Option<T>, ParseError> {
        if self.options.is_lenient {
            return Ok(None);
        }
        let (format, value) = ((self.options, self.delimited), span.get_text(self.text));
        Err(invalid_value_error(
            format,
            self.field,
            value.unwrap_or_default(),
            span.start as usize,
        ))
    }
}

/// Rewrites a decimal in scientific notation, such as Java's `0E-10`, in the plain notation that
/// the cast requires.
fn expand_exponent(text: &str) -> Option<String> {
    let (precision, scale) = (DECIMAL256_MAX_PRECISION, DECIMAL128_MAX_SCALE);
    let (_, exponent) = text.split_once(['e', 'E']).filter(|_| text.len() <= 48)?;
    exponent
        .parse::<i8>()
        .ok()
        .filter(|exponent| exponent.unsigned_abs() <= 38)?;
    let unscaled = parse_decimal::<Decimal256Type>(text, precision, scale).ok()?;
    Some(Decimal256Type::format_decimal(unscaled, precision, scale))
}

fn unescape(text: &str, escape: char, format: &TextFormat) -> String {
    let mut chars = text.chars();
    let next_char = || {
        chars.next().map(|c| {
            if c == escape {
                chars
                    .next()
                    .map_or(c, |letter| format.unescape_letter(letter))
            } else {
                c
            }
        })
    };
    std::iter::from_fn(next_char).collect()
}
