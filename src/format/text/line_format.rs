//! The interface of a format whose records are lines of UTF-8 text.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};

use super::diagnostics::ParseError;
use super::options::LineOptions;
use crate::common::config::restrictions::Restrictions;
use crate::format::traits::FileWriter;

/// Consecutive whole records of a file, and the columns to read from them.
pub struct Block<'a> {
    /// The columns that are stored in files.
    pub schema: &'a Schema,
    /// The indices of the columns to read, ascending.
    pub columns: &'a [usize],
    pub batch_size: usize,
    pub text: &'a str,
    /// The byte offset of the first row in `text`.
    pub start: usize,
    /// Whether the first line of the file ends with CRLF. Set only if records may span lines.
    pub has_crlf_endings: bool,
}

/// A format of lines. Every implementation is also a `FileFormat`.
pub trait LineFormat: Clone + Send + Sync + 'static {
    /// The name that `EXPLAIN` shows.
    const NAME: &'static str;

    /// The extension of a new file, including the dot. May be empty.
    const EXTENSION: &'static str;

    const SUPPORTS_NESTED_TYPES: bool;

    /// The table properties that change the rows that Hive or Spark reads from this format.
    fn get_restrictions(&self) -> &'static Restrictions;

    fn get_options(&self) -> &LineOptions;

    fn get_options_mut(&mut self) -> &mut LineOptions;

    /// Returns the schema that every file has, if the format implies one.
    fn get_fixed_schema(&self) -> Option<Schema> {
        None
    }

    /// Returns `text` without its leading lines that are neither rows nor header lines.
    fn skip_ignored_lines<'a>(&self, _schema: &Schema, text: &'a str) -> &'a str {
        text
    }

    /// Returns `text` without its first record.
    fn skip_record<'a>(&self, text: &'a str) -> &'a str {
        skip_line(text)
    }

    /// If records may span lines, returns the length of the whole records at the start of `lines`,
    /// which the rest of the file continues.
    fn find_records_end(&self, _lines: &str) -> usize {
        0
    }

    /// Checks whether the first rows of a file match the declared format, whichever columns are read.
    fn check_first_rows(&self, _block: &Block<'_>) -> Result<(), ParseError> {
        Ok(())
    }

    fn parse(&self, block: &Block<'_>) -> Result<Vec<RecordBatch>, ParseError>;

    /// Whether the encoder accepts a column of `data_type`.
    fn can_encode(&self, _data_type: &DataType) -> bool {
        true
    }

    fn create_encoder(&self) -> Box<dyn FileWriter>;
}

/// Returns `text` without its first line and that line's ending.
pub fn skip_line(text: &str) -> &str {
    let ending = &text[memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())..];
    ending
        .strip_prefix("\r\n")
        .or(ending.get(1..))
        .unwrap_or(ending)
}
