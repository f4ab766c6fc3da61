//! Diagnostics for text files that do not match their table's declared format.
//!
//! Hive reads all of these files without an error, as NULLs or as values in the wrong column.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use itertools::Itertools;

use super::delimited::TextFormat;
use super::options::LineOptions;

/// The number of leading lines used to detect the separator.
const SAMPLE_LINE_COUNT: usize = 100;

const COMMON_SEPARATORS: [char; 5] = [',', '\t', ';', '|', '\x01'];

const READ_AS_CSV_HINT: &str =
    "Hive's text format has no quoting. Declare the table with USING csv";
pub const DECLARE_HEADER_HINT: &str =
    "declare it with TBLPROPERTIES ('skip.header.line.count'='1')";

pub const NULL_HINT: &str =
    "To read it as NULL, declare TBLPROPERTIES ('mapjoin.unreadable.as.null'='true')";
pub const EXTRA_FIELDS_MESSAGE: &str = "the line has more fields than the table has columns, and rewriting it would lose them. Declare them first";

/// A parse error at byte `offset` of a block.
#[derive(Debug)]
pub struct ParseError {
    pub offset: usize,
    pub message: String,
}

impl ParseError {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { offset, message }
    }
}

/// Whether `fields` start with the names of the columns.
pub fn is_header<'a>(schema: &Schema, mut fields: impl Iterator<Item = &'a str>) -> bool {
    schema.fields().iter().all(|column| {
        let name = fields.next().map(|field| field.trim_matches([' ', '"']));
        name.is_some_and(|name| name.eq_ignore_ascii_case(column.name()))
    })
}

pub fn decode_utf8(block: &[u8]) -> Result<&str, ParseError> {
    str::from_utf8(block).map_err(|error| ParseError {
        offset: error.valid_up_to(),
        message: "the text is not UTF-8. Save the file as UTF-8, or declare its actual format"
            .into(),
    })
}

/// Returns an error message if a file's first `line` looks like a header or is fully quoted. The
/// check is skipped if `header_line_count` is `Some(0)`, or if the line has a trailing delimiter,
/// which the writer appends to such rows.
pub fn detect_header_or_quoting(
    format: &TextFormat,
    schema: &Schema,
    line: &str,
) -> Option<String> {
    let delimiter = char::from(format.delimiter);
    if line.ends_with(delimiter) || format.options.header_line_count == Some(0) {
        return None;
    }
    if is_header(schema, line.split(delimiter)) {
        return Some(format!(
            "the line is a header. To skip it, {DECLARE_HEADER_HINT}"
        ));
    }
    let is_quoted = |field: &str| field.len() > 1 && field.starts_with('"') && field.ends_with('"');
    line.split(delimiter)
        .all(is_quoted)
        .then(|| format!("every field is in quotes, and {READ_AS_CSV_HINT}"))
}

/// Returns a separator that fits `lines`, if most of them have too few fields with `declared`.
pub fn detect_other_separator(
    declared: char,
    column_count: usize,
    lines: impl Iterator<Item: AsRef<str>>,
) -> Option<char> {
    let lines = lines.take(SAMPLE_LINE_COUNT).collect_vec();
    let lines: Vec<&str> = lines.iter().map(AsRef::as_ref).collect();
    let count_lines_with_fields = |separator: char, min_field_count: usize| {
        lines
            .iter()
            .filter(|line| line.split(separator).count() >= min_field_count)
            .count()
    };
    // Rows written before `ADD COLUMNS` are also short, but their first field ends at `declared`.
    let has_plain_first_field = |line: &&&str| {
        line.split_once(declared).is_some_and(|(first_field, _)| {
            declared.is_control() || !first_field.contains(COMMON_SEPARATORS)
        })
    };
    if count_lines_with_fields(declared, column_count) * 2 > lines.len()
        || lines.iter().filter(has_plain_first_field).count() * 2 > lines.len()
    {
        return None;
    }
    let min_field_count = if count_lines_with_fields(declared, 2) == 0 {
        2
    } else {
        column_count
    };
    let matches_lines = |&other: &char| {
        other != declared && count_lines_with_fields(other, min_field_count) * 2 > lines.len()
    };
    let space_separator = (count_lines_with_fields(declared, 2) == 0
        && count_lines_with_fields(' ', column_count) == lines.len())
    .then_some(' ');
    COMMON_SEPARATORS
        .into_iter()
        .find(matches_lines)
        .or(space_separator)
}

/// Rejects a `line` with the wrong field count if a quoted field contains a delimiter or line
/// break.
pub fn check_quotes(format: &TextFormat, line: &str, offset: usize) -> Result<(), ParseError> {
    let delimiter = char::from(format.delimiter);
    let has_unclosed_quote =
        |field: &str| field.starts_with('"') && field.matches('"').count() % 2 == 1;
    // The writer appends a trailing delimiter to rows that would look like a header or a blank
    // line.
    if line.contains('"')
        && !line.ends_with(delimiter)
        && line.split(delimiter).any(has_unclosed_quote)
    {
        let message = format!(
            "a quoted field contains the delimiter or a line break, and {READ_AS_CSV_HINT}"
        );
        return Err(ParseError { offset, message });
    }
    Ok(())
}

/// `delimited` is `None` for a format other than Hive's delimited text.
pub fn invalid_value_error(
    (options, delimited): (&LineOptions, Option<&TextFormat>),
    field: &Field,
    value: &str,
    offset: usize,
) -> ParseError {
    let expected = match field.data_type() {
        DataType::Boolean => "true or false".into(),
        DataType::Date32 if let Some(pattern) = &options.date_pattern => {
            format!("a date in the format '{}'", pattern.java_pattern)
        }
        DataType::Timestamp(..) if let Some(pattern) = &options.timestamp_pattern => {
            format!("a timestamp in the format '{}'", pattern.java_pattern)
        }
        DataType::Date32 => "a date, as in 2024-01-31".into(),
        DataType::Timestamp(..) => "a timestamp, as in 2024-01-31 23:59:00".into(),
        DataType::BinaryView => "Base64".into(),
        DataType::Decimal128(precision, scale) => format!("a DECIMAL({precision},{scale})"),
        integer if integer.is_integer() => {
            format!(
                "a {}-bit integer",
                integer.primitive_width().unwrap_or(8) * 8
            )
        }
        _ => "a number".into(),
    };
    let value_prefix: String = value.chars().take(60).collect();
    let mut message = format!(
        "column {} contains {value_prefix:?}, which is not {expected}",
        field.name()
    );
    match delimited {
        Some(_) if value.starts_with('"') => message += &format!(". {READ_AS_CSV_HINT}"),
        Some(format) if value.contains(COMMON_SEPARATORS) => {
            let separator = format_char_literal(format.delimiter.into());
            message += &format!(" (the declared separator is {separator})");
        }
        _ if options.is_lossless => {}
        _ => message += &format!(". {NULL_HINT}"),
    }
    ParseError { offset, message }
}

/// Formats `c` as a HiveQL string literal.
pub fn format_char_literal(c: char) -> String {
    match c {
        '\t' => r"'\t'".into(),
        c if c.is_control() => format!(r"'\{:03o}'", c as u32),
        c => format!("'{c}'"),
    }
}
