//! The options of a CSV file.

use serde::{Deserialize, Serialize};

use crate::format::text::LineOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CsvDialect {
    /// `USING csv`.
    Spark,
    /// `OpenCSVSerde`. Every column is a string, only a missing field is NULL, and every line is a row.
    OpenCsv,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsvFormat {
    pub dialect: CsvDialect,
    /// Not empty, and without line breaks.
    pub delimiter: String,
    /// ASCII, like `escape`.
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// The first character of the lines to skip.
    pub comment: Option<char>,
    /// The value that is NULL, with or without quotes. In Spark, so is an empty field without quotes.
    pub null_marker: Option<String>,
    pub trims_start: bool,
    pub trims_end: bool,
    /// Whether the writer quotes every value.
    pub quotes_all: bool,
    pub options: LineOptions,
}

impl CsvFormat {
    /// Whether the line at the start of `text` is blank or a comment, and is not a row.
    pub(super) fn is_ignored_line(&self, text: &str) -> bool {
        let is_line_break = |c: char| c == '\n' || c == '\r';
        let is_padding = |c: char| c <= ' ' && !is_line_break(c) && !self.options.is_multi_line;
        let is_blank = || {
            text.trim_start_matches(is_padding)
                .chars()
                .next()
                .is_none_or(is_line_break)
        };
        self.dialect == CsvDialect::Spark
            && (is_blank()
                || self
                    .comment
                    .is_some_and(|comment| text.starts_with(comment)))
    }
}
