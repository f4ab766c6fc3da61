//! Reads and validates the options of the formats of lines, from a definition's properties.

use std::num::NonZeroUsize;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use super::storage::parse_delimiter;
use super::{Column, Format, TableDefinition};
use crate::format::csv::{CsvDialect, CsvFormat};
use crate::format::text::{DatePattern, LineOptions, NULL_UNREADABLE_KEY, TextFormat, ValueSyntax};

const HEADER_LINES: &str = "skip.header.line.count";
const FOOTER_LINES: &str = "skip.footer.line.count";
const ORIGINAL_COLUMN_COUNT: &str = "mapjoin.original.column.count";
const MAX_HEADER_LINES: usize = 1000;

/// The patterns that Spark uses by default, and that the default parser covers.
const DEFAULT_PATTERNS: [&str; 2] = ["yyyy-MM-dd", "yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]"];

/// The column in which Spark puts the text of a malformed record.
const CORRUPT_RECORD_COLUMN: &str = "_corrupt_record";

fn is_valid_separator(c: char) -> bool {
    c.is_ascii() && c != '\n' && c != '\r'
}

impl TableDefinition {
    /// Adds `columns` to a validated definition, which must then be validated again.
    ///
    /// In delimited files, the column count decides whether an empty line is a row and whether a line
    /// has too few fields, so the count that the existing files have is kept in a property.
    pub(crate) fn add_columns(&mut self, columns: &[Column]) {
        if matches!(
            self.format,
            Format::Text { .. } | Format::SparkCsv | Format::HiveCsv
        ) {
            let column_count = self.split_columns().0.len().to_string();
            self.properties
                .entry(ORIGINAL_COLUMN_COUNT.into())
                .or_insert(column_count);
        }
        self.columns.extend_from_slice(columns);
    }

    pub(super) fn build_line_options(&self) -> Result<LineOptions> {
        if self.get_property::<usize>(FOOTER_LINES, "a number")? > Some(0) {
            return plan_err!("the property {FOOTER_LINES} is not supported");
        }
        let header_line_count = self.get_property(HEADER_LINES, "a number")?;
        if header_line_count > Some(MAX_HEADER_LINES) {
            return plan_err!("the property {HEADER_LINES} must be at most {MAX_HEADER_LINES}");
        }
        let ignores_malformed_json =
            self.format == Format::HiveJson && self.get_bool_property("ignore.malformed.json")?;
        let mut options = LineOptions {
            header_line_count,
            original_column_count: self
                .get_property(ORIGINAL_COLUMN_COUNT, "a positive number")?
                .map(NonZeroUsize::get),
            is_lenient: self.get_bool_property(NULL_UNREADABLE_KEY)? || ignores_malformed_json,
            ..LineOptions::default()
        };
        if self.is_spark_table() {
            self.apply_spark_options(&mut options)?;
        }
        Ok(options)
    }

    fn apply_spark_options(&self, options: &mut LineOptions) -> Result<()> {
        if options.header_line_count > Some(0) {
            return plan_err!(
                "Spark ignores the property {HEADER_LINES}. In USING csv, use the option header"
            );
        }
        options.line_ending = self.get_raw_property("lineSep").map(str::to_owned);
        if !matches!(
            options.line_ending.as_deref(),
            None | Some("\n" | "\r\n" | "\r")
        ) {
            return plan_err!(r"the option lineSep must be '\n', '\r\n' or '\r'");
        }
        options.syntax = match self.format {
            Format::SparkCsv => ValueSyntax::SparkCsv,
            Format::SparkJson => ValueSyntax::SparkJson,
            _ => return Ok(()),
        };
        if self.format == Format::SparkCsv {
            let has_header = self.get_property::<bool>("header", "true or false")?;
            options.header_line_count = has_header.map(usize::from).or(options.header_line_count);
        }
        options.is_multi_line = self.get_bool_property("multiLine")?;
        options.is_lenient |= match self.get_property::<String>("mode", "a mode")?.as_deref() {
            None | Some("failfast") => false,
            Some("permissive") => true,
            Some(mode) => {
                return plan_err!("the option mode must be FAILFAST or PERMISSIVE, not '{mode}'");
            }
        };
        options.date_pattern = self.get_date_pattern("dateFormat")?;
        options.timestamp_pattern = self.get_date_pattern("timestampFormat")?;
        for column in &self.columns {
            if column.name == CORRUPT_RECORD_COLUMN {
                return plan_err!("the column {CORRUPT_RECORD_COLUMN} is not supported");
            }
            if options.timestamp_pattern.is_some() && column.column_type.contains_timestamp_ntz() {
                return plan_err!(
                    "the option timestampFormat is not supported with the TIMESTAMP_NTZ column {}",
                    column.name
                );
            }
        }
        Ok(())
    }

    fn get_date_pattern(&self, key: &str) -> Result<Option<DatePattern>> {
        let pattern = self
            .get_raw_property(key)
            .filter(|text| !DEFAULT_PATTERNS.contains(text));
        let translate = |pattern| {
            DatePattern::translate(pattern).ok_or_else(|| {
                plan_datafusion_err!(
                    "the option {key} '{pattern}' is not supported. It must have yyyy, a month and a \
                     day, and may have H, h, a, mm, ss, .SSS, .SSSSSS, XXX and Z"
                )
            })
        };
        pattern.map(translate).transpose()
    }

    pub(super) fn build_text_format(
        &self,
        delimiter: char,
        escape: Option<char>,
        null: &str,
    ) -> Result<TextFormat> {
        if !is_valid_separator(delimiter)
            || escape.is_some_and(|escape| !is_valid_separator(escape) || escape == delimiter)
        {
            return plan_err!(
                "FIELDS TERMINATED BY and ESCAPED BY require different ASCII characters that are not line breaks"
            );
        }
        if null.contains([delimiter, '\n', '\r'])
            || escape.is_some_and(|escape| null.ends_with(escape))
        {
            return plan_err!(
                "NULL DEFINED AS {null:?} must not contain the delimiter or a line break, or end with the escape character"
            );
        }
        let get_delimiter = |key| self.get_raw_property(key).and_then(parse_delimiter);
        let nested_delimiters = [
            // The second key is the spelling of Hive 2.
            get_delimiter("collection.delim")
                .or(get_delimiter("colelction.delim"))
                .unwrap_or('\x02'),
            get_delimiter("mapkey.delim").unwrap_or('\x03'),
        ];
        let format = TextFormat {
            delimiter: delimiter as u8,
            nested_delimiters: nested_delimiters.map(|c| u8::try_from(c).unwrap_or(u8::MAX)),
            escape: escape.map(|escape| escape as u8),
            null_marker: null.to_owned(),
            options: self.build_line_options()?,
        };
        for column in &self.columns {
            let name = &column.name;
            let Some(separators) = format.list_separators(&column.column_type.data_type()) else {
                return plan_err!("column {name} is nested too deeply for a text table");
            };
            let separators = separators.into_iter().map(char::from);
            let is_usable = |c: char| is_valid_separator(c) && !null.contains(c);
            if !separators.clone().all(is_usable)
                || !separators.chain([delimiter]).chain(escape).all_unique()
            {
                return plan_err!(
                    "column {name} requires COLLECTION ITEMS and MAP KEYS TERMINATED BY ASCII characters \
                     that are not line breaks, other delimiters, or part of the NULL marker"
                );
            }
        }
        Ok(format)
    }

    pub(super) fn build_spark_csv_format(&self) -> Result<CsvFormat> {
        let delimiter = match self
            .get_raw_property("sep")
            .or(self.get_raw_property("delimiter"))
        {
            None => ",",
            // Spark decodes escape sequences in this option a second time.
            Some(r"\t") => "\t",
            Some(r"\\") => r"\",
            Some(text) if text.contains('\\') => {
                return plan_err!("the option sep '{text}' has an unsupported escape sequence");
            }
            Some(text) => text,
        };
        let get_character = |key, default| match self.get_raw_property(key) {
            None => Ok(default),
            Some(text) => {
                (text.chars().at_most_one().map(|c| c.filter(|&c| c != '\0'))).map_err(|_| {
                    plan_datafusion_err!("the option {key} must be one character, not '{text}'")
                })
            }
        };
        check_csv_format(CsvFormat {
            dialect: CsvDialect::Spark,
            delimiter: delimiter.to_owned(),
            quote: to_ascii(get_character("quote", Some('"'))?, "quote")?,
            escape: to_ascii(get_character("escape", Some('\\'))?, "escape")?,
            comment: get_character("comment", None)?,
            null_marker: Some(
                self.get_raw_property("nullValue")
                    .unwrap_or_default()
                    .to_owned(),
            ),
            trims_start: self.get_bool_property("ignoreLeadingWhiteSpace")?,
            trims_end: self.get_bool_property("ignoreTrailingWhiteSpace")?,
            quotes_all: self.get_bool_property("quoteAll")?,
            options: self.build_line_options()?,
        })
    }

    pub(super) fn build_open_csv_format(&self) -> Result<CsvFormat> {
        let get_character = |key| self.get_raw_property(key)?.chars().next();
        let quote = to_ascii(get_character("quoteChar").or(Some('"')), "quoteChar")?;
        // A double quote is the SerDe's default, for which its reader uses a backslash.
        let escape = get_character("escapeChar").filter(|&escape| escape != '"');
        let escape = to_ascii(escape.or(Some('\\')), "escapeChar")?;
        if quote == escape {
            return plan_err!("the properties quoteChar and escapeChar must differ");
        }
        check_csv_format(CsvFormat {
            dialect: CsvDialect::OpenCsv,
            delimiter: get_character("separatorChar").unwrap_or(',').to_string(),
            quote,
            escape,
            comment: None,
            null_marker: None,
            trims_start: false,
            trims_end: false,
            quotes_all: true,
            options: self.build_line_options()?,
        })
    }
}

fn to_ascii(character: Option<char>, key: &str) -> Result<Option<u8>> {
    match character {
        Some(c) if !is_valid_separator(c) => {
            plan_err!("the property {key} must be an ASCII character that is not a line break")
        }
        _ => Ok(character.map(|c| c as u8)),
    }
}

fn check_csv_format(format: CsvFormat) -> Result<CsvFormat> {
    let mut reserved = [Some(b'\n'), Some(b'\r'), format.quote, format.escape]
        .into_iter()
        .flatten();
    if format.delimiter.is_empty()
        || reserved.any(|byte| format.delimiter.contains(char::from(byte)))
    {
        return plan_err!(
            "the CSV separator {:?} must not be empty, or contain a line break, the quote or the escape character",
            format.delimiter
        );
    }
    Ok(format)
}
