//! Locates the values of each column in a block of JSON.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef};
use chrono::DateTime;
use jiter::{Jiter, JiterError, JiterResult};

use crate::format::text::{
    BatchBuilder, Block, LineOptions, NULL_HINT, ParseError, Span, SpanTree, UnescapedText,
    ValueSyntax, get_child_fields, skip_line,
};

/// The strings that Spark reads as floats.
const NON_FINITE_FLOATS: [&str; 6] = ["NaN", "+INF", "-INF", "Infinity", "+Infinity", "-Infinity"];

/// The text of a JSON value in the block, without surrounding whitespace. Its syntax is valid.
type ValueRange = Range<usize>;

pub fn parse_block(
    block: &Block<'_>,
    options: &LineOptions,
) -> Result<Vec<RecordBatch>, ParseError> {
    let parser = ValueParser {
        text: block.text,
        options,
    };
    let (mut builder, mut remaining) = (BatchBuilder::new(block), &block.text[block.start..]);
    let (mut rows, mut slots) = (Vec::new(), Vec::new());
    while !remaining.is_empty() {
        let start = block.text.len() - remaining.len();
        remaining = if options.is_multi_line {
            ""
        } else {
            skip_line(remaining)
        };
        let record = block.text[start..block.text.len() - remaining.len()].trim_ascii_end();
        let record = start + record.len() - record.trim_ascii_start().len()..start + record.len();
        rows.clear();
        parser.find_rows(record, &mut rows)?;
        for row in rows.drain(..) {
            parser.read_row(row, block.schema.fields(), &mut slots)?;
            for (tree, &column) in builder.trees.iter_mut().zip(block.columns) {
                let (field, value) = (&block.schema.fields()[column], slots[column].take());
                parser.push_value(
                    tree,
                    (field.name(), field.data_type()),
                    value,
                    &mut builder.unescaped,
                )?;
            }
            builder.end_row();
        }
    }
    builder.finish(options)
}

struct ValueParser<'a> {
    text: &'a str,
    options: &'a LineOptions,
}

/// Why a record or a value cannot be read.
enum JsonError {
    /// The engine reads NULL.
    Malformed(ParseError),
    Fatal(ParseError),
}

impl<'a> ValueParser<'a> {
    fn is_spark(&self) -> bool {
        self.options.syntax != ValueSyntax::Hive
    }

    fn open(&self, range: &ValueRange) -> Jiter<'a> {
        Jiter::new(&self.text[range.clone()]).with_allow_inf_nan()
    }

    /// Adds the rows of `record` to `rows`. In Spark, an array holds several.
    fn find_rows(
        &self,
        record: Range<usize>,
        rows: &mut Vec<Range<usize>>,
    ) -> Result<(), ParseError> {
        if !(self.is_spark() && self.text[record.clone()].starts_with('[')) {
            rows.extend(Some(record).filter(|record| !record.is_empty()));
            return Ok(());
        }
        match self.list_elements(&record) {
            Ok(elements) => rows.extend(elements),
            Err(error) => {
                self.tolerate(error)?;
                rows.push(record);
            }
        }
        Ok(())
    }

    /// Sets `slots` to the value of each of `fields` in `row`.
    fn read_row(
        &self,
        row: Range<usize>,
        fields: &[FieldRef],
        slots: &mut Vec<Option<ValueRange>>,
    ) -> Result<(), ParseError> {
        self.match_fields(&row, fields, slots).or_else(|error| {
            slots.fill(None);
            self.tolerate(error)
        })
    }

    fn tolerate(&self, error: JsonError) -> Result<(), ParseError> {
        match error {
            JsonError::Malformed(_) if self.options.is_lenient => Ok(()),
            JsonError::Malformed(ParseError { offset, message }) => {
                Err(ParseError::new(offset, format!("{message}. {NULL_HINT}")))
            }
            JsonError::Fatal(error) => Err(error),
        }
    }

    #[cold]
    fn convert_error(&self, range: &ValueRange, error: &JiterError) -> JsonError {
        let (offset, reason) = (
            (range.start + error.index).min(range.end),
            &error.error_type,
        );
        let is_whole_line = self.is_spark() && !self.options.is_multi_line;
        match self.text.as_bytes()[..range.end].get(offset) {
            Some(b'\'') => JsonError::Fatal(ParseError::new(
                offset,
                "JSON strings in single quotes are not supported",
            )),
            None if is_whole_line => JsonError::Malformed(ParseError::new(
                range.start,
                "the line is not a whole JSON object. If one object or array fills the file, declare \
                 the option multiLine 'true'",
            )),
            _ => JsonError::Malformed(ParseError::new(
                offset,
                format!("the JSON is not valid: {reason}"),
            )),
        }
    }

    /// Runs `scan` on the value at `range`, which must end where `scan` stops.
    fn scan<T>(
        &self,
        range: &ValueRange,
        scan: impl FnOnce(&mut Jiter<'a>) -> JiterResult<T>,
    ) -> Result<T, JsonError> {
        let mut tokens = self.open(range);
        let result = scan(&mut tokens).map_err(|error| self.convert_error(range, &error))?;
        match tokens.finish() {
            Ok(()) => Ok(result),
            // Spark and Hive would silently drop the remainder.
            Err(error) => Err(JsonError::Fatal(ParseError::new(
                (range.start + error.index).min(range.end),
                "text follows the JSON value. Each row must be on a line of its own",
            ))),
        }
    }

    fn list_elements(&self, array: &ValueRange) -> Result<Vec<ValueRange>, JsonError> {
        self.scan(array, |tokens| {
            let (mut elements, mut next) = (Vec::new(), tokens.next_array()?);
            while next.is_some() {
                elements.push(skip_value(tokens, array.start)?);
                next = tokens.array_step()?;
            }
            Ok(elements)
        })
    }

    /// Passes the result of `read_key` and the value of each member of `object` to `visit`.
    fn visit_members<K>(
        &self,
        object: &ValueRange,
        mut read_key: impl FnMut(&str) -> K,
        mut visit: impl FnMut(K, ValueRange),
    ) -> Result<(), JsonError> {
        self.scan(object, |tokens| {
            let mut next = tokens.next_object()?.map(&mut read_key);
            while let Some(key) = next {
                visit(key, skip_value(tokens, object.start)?);
                next = tokens.next_key()?.map(&mut read_key);
            }
            Ok(())
        })
    }

    /// Sets `slots` to the value of each of `fields` in `object`. A key matches in any letter case,
    /// unless another key matches exactly.
    fn match_fields(
        &self,
        object: &ValueRange,
        fields: &[FieldRef],
        slots: &mut Vec<Option<ValueRange>>,
    ) -> Result<(), JsonError> {
        slots.clear();
        slots.resize(fields.len(), None);
        let (mut next_index, mut inexact_matches, mut has_lost_member) = (0, Vec::new(), false);
        let find_field = |key: &str| {
            // Keys are usually in the order of the fields.
            let mut indices = (next_index..fields.len()).chain(0..next_index);
            let exact = indices.find(|&index| fields[index].name() == key);
            let index = exact.or_else(|| self.find_inexact_field(fields, key))?;
            next_index = index + 1;
            Some((index, exact.is_some()))
        };
        self.visit_members(object, find_field, |field, value| match field {
            Some((index, true)) => has_lost_member |= slots[index].replace(value).is_some(),
            Some((index, false)) => inexact_matches.push((index, value)),
            None => has_lost_member = true,
        })?;
        for (index, value) in inexact_matches.into_iter().rev() {
            has_lost_member |= slots[index].is_some();
            slots[index].get_or_insert(value);
        }
        if has_lost_member && self.options.is_lossless {
            let message = "an object has a key that is repeated or not declared, and rewriting it would lose its value";
            return Err(JsonError::Fatal(ParseError::new(object.start, message)));
        }
        Ok(())
    }

    /// Hive also accepts its internal column names, such as `_col0`.
    fn find_inexact_field(&self, fields: &[FieldRef], key: &str) -> Option<usize> {
        let is_match = |field: &FieldRef| match key.is_ascii() {
            true => field.name().eq_ignore_ascii_case(key),
            false => field.name().to_lowercase() == key.to_lowercase(),
        };
        fields.iter().position(is_match).or_else(|| {
            let index = key
                .strip_prefix("_col")
                .filter(|_| !self.is_spark())?
                .parse()
                .ok()?;
            (index < fields.len()).then_some(index)
        })
    }

    /// Pushes `value`, which belongs to `column` and has `data_type`.
    fn push_value(
        &self,
        tree: &mut SpanTree,
        (column, data_type): (&str, &DataType),
        value: Option<ValueRange>,
        unescaped: &mut UnescapedText,
    ) -> Result<(), ParseError> {
        let Some(value) = value.filter(|value| &self.text[value.clone()] != "null") else {
            tree.push_null();
            return Ok(());
        };
        let (span, fields) = (Span::new(value.clone()), get_child_fields(data_type));
        let mut push_child = |tree: &mut SpanTree, index: usize, value| {
            let field = (column, fields[index].data_type());
            self.push_value(&mut tree.children[index], field, value, unescaped)
        };
        let into_parse_error = |(JsonError::Malformed(error) | JsonError::Fatal(error))| error;
        match (data_type, self.text.as_bytes()[value.start]) {
            (DataType::List(_), b'[') => {
                let elements = self.list_elements(&value).map_err(into_parse_error)?;
                tree.push_collection(span, elements.len());
                elements
                    .into_iter()
                    .try_for_each(|element| push_child(tree, 0, Some(element)))
            }
            (DataType::Struct(_), b'{') => {
                let mut slots = Vec::new();
                self.match_fields(&value, fields, &mut slots)
                    .map_err(into_parse_error)?;
                tree.spans.push(span);
                (slots.into_iter().enumerate())
                    .try_for_each(|(index, slot)| push_child(tree, index, slot))
            }
            (DataType::Map(..), b'{') if !fields[0].data_type().is_nested() => {
                let (mut keys, mut values) = (Vec::new(), Vec::new());
                let visit = |key, value| {
                    keys.push(key);
                    values.push(value);
                };
                self.visit_members(&value, str::to_owned, visit)
                    .map_err(into_parse_error)?;
                tree.push_collection(span, keys.len());
                values
                    .into_iter()
                    .try_for_each(|value| push_child(tree, 1, Some(value)))?;
                let keys = keys.iter().map(|key| unescaped.add(key, value.start));
                tree.children[0].spans.extend(keys);
                Ok(())
            }
            _ => {
                match self.locate_scalar(&value, column, data_type, unescaped) {
                    Ok(span) if !span.is_missing() => tree.spans.push(span),
                    result => {
                        result.map(drop).or_else(|error| self.tolerate(error))?;
                        tree.push_null();
                    }
                }
                Ok(())
            }
        }
    }

    /// Spells a timestamp that is given as `seconds` since 1970 like the table's other timestamps.
    fn format_epoch_seconds(&self, seconds: &str) -> Option<String> {
        let instant = DateTime::from_timestamp(seconds.parse().ok()?, 0)?;
        let Some(pattern) = &self.options.timestamp_pattern else {
            return Some(instant.to_rfc3339());
        };
        let mut text = String::new();
        pattern
            .format(instant.timestamp_micros(), &mut text)
            .map(|()| text)
    }

    /// Returns the text to convert to `data_type`, or fails if `value` is of another kind.
    fn locate_scalar(
        &self,
        value: &ValueRange,
        column: &str,
        data_type: &DataType,
        unescaped: &mut UnescapedText,
    ) -> Result<Span, JsonError> {
        let raw = &self.text[value.clone()];
        let string = raw
            .strip_prefix('"')
            .and_then(|text| text.strip_suffix('"'));
        let is_compatible = match (data_type, string) {
            (DataType::Utf8View, _) | (DataType::BinaryView, Some(_)) => true,
            (_, Some("")) => return Ok(Span::MISSING),
            (DataType::Timestamp(..), None) if self.is_spark() && raw.parse::<i64>().is_ok() => {
                let Some(text) = self.format_epoch_seconds(raw) else {
                    let message = format!(
                        "column {column} contains the timestamp {raw}, which is out of range or does not fit timestampFormat"
                    );
                    return Err(JsonError::Fatal(ParseError::new(value.start, message)));
                };
                return Ok(unescaped.add(&text, value.start));
            }
            _ if data_type.is_nested() || raw.starts_with(['[', '{']) => false,
            (DataType::Date32 | DataType::Timestamp(..) | DataType::BinaryView, _) => {
                string.is_some()
            }
            (_, None) | (DataType::Decimal128(..), _) => true,
            (_, Some(text)) => {
                !self.is_spark() || data_type.is_floating() && NON_FINITE_FLOATS.contains(&text)
            }
        };
        match string {
            _ if !is_compatible => Err(JsonError::Malformed(ParseError::new(
                value.start,
                format!("column {column} contains {raw:.60}, which is not of its type"),
            ))),
            None => Ok(Span::new(value.clone())),
            Some(text) if !text.contains('\\') => Ok(Span::new(value.start + 1..value.end - 1)),
            Some(_) => self.scan(value, |tokens| {
                Ok(unescaped.add(tokens.next_str()?, value.start))
            }),
        }
    }
}

/// Skips the next value, and returns its range. `base` is the offset of the input of `tokens`.
fn skip_value(tokens: &mut Jiter<'_>, base: usize) -> JiterResult<ValueRange> {
    let peek = tokens.peek()?;
    let start = tokens.current_index();
    tokens.known_skip(peek)?;
    Ok(base + start..base + tokens.current_index())
}
