//! The options that all formats of lines have.

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::pattern::DatePattern;

/// The table property that asks for NULL in place of an unreadable value.
pub const NULL_UNREADABLE_KEY: &str = "mapjoin.unreadable.as.null";

/// The engine whose spelling of values a file follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValueSyntax {
    #[default]
    Hive,
    /// Unlike in Hive's, an integer has no padding or fraction, and binary values are not encoded.
    SparkCsv,
    /// Like `SparkCsv`, but binary values are in Base64.
    SparkJson,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineOptions {
    /// The number of records before the first row. If `None`, a first row that equals the column
    /// names is reported as an undeclared header.
    pub header_line_count: Option<usize>,
    /// Whether a record may span lines, so that the file cannot be split.
    pub is_multi_line: bool,
    /// The declared line ending, which every line must then have.
    pub line_ending: Option<String>,
    pub syntax: ValueSyntax,
    pub date_pattern: Option<DatePattern>,
    pub timestamp_pattern: Option<DatePattern>,
    /// The number of columns before any were added. Older files have only that many fields.
    pub original_column_count: Option<usize>,
    /// Whether an unreadable value is NULL instead of an error.
    pub is_lenient: bool,
    /// Set when the file will be rewritten from the parsed rows. Extra fields and numbers that
    /// would be rounded are then errors.
    pub is_lossless: bool,
}

impl LineOptions {
    /// Returns the number of leading columns of `schema` that every file is expected to have.
    pub fn count_original_columns(&self, schema: &Schema) -> usize {
        let column_count = schema.fields().len();
        self.original_column_count
            .unwrap_or(column_count)
            .min(column_count)
    }
}
