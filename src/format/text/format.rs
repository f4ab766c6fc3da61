//! Hive's delimited text as a [`LineFormat`].

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use itertools::Itertools;

use super::delimited::TextFormat;
use super::diagnostics::{
    DECLARE_HEADER_HINT, ParseError, detect_header_or_quoting, detect_other_separator,
    format_char_literal,
};
use super::encode::TextEncoder;
use super::line_format::{Block, LineFormat};
use super::options::LineOptions;
use super::parse::Parser;
use crate::common::config::restrictions::AllowedValues::{Any, Values};
use crate::common::config::restrictions::{FALSE, NONE, Restrictions, TRUE};
use crate::format::traits::FileWriter;

const PROPERTY_RESTRICTIONS: &Restrictions = &[
    ("hive.serialization.decode.binary.as.base64", TRUE),
    ("serialization.ddl", Any),
    ("serialization.encoding", Values(&["utf-8", "utf8"])),
    ("serialization.escape.crlf", Any),
    ("serialization.format", Any),
    ("serialization.last.column.takes.rest", FALSE),
    ("serialization.lib", Any),
    ("serialization.null.format", Any),
    ("serialization.", NONE),
    ("textinputformat.record.delimiter", Values(&["\n"])),
    ("timestamp.formats", NONE),
];

impl LineFormat for TextFormat {
    const NAME: &'static str = "text";
    const EXTENSION: &'static str = "";
    const SUPPORTS_NESTED_TYPES: bool = true;

    fn get_restrictions(&self) -> &'static Restrictions {
        PROPERTY_RESTRICTIONS
    }

    fn get_options(&self) -> &LineOptions {
        &self.options
    }

    fn get_options_mut(&mut self) -> &mut LineOptions {
        &mut self.options
    }

    fn skip_ignored_lines<'a>(&self, schema: &Schema, text: &'a str) -> &'a str {
        match self.has_empty_rows(schema) {
            true => text,
            false => text.trim_start_matches(['\r', '\n']),
        }
    }

    /// Checks for a different separator or an undeclared header.
    fn check_first_rows(&self, block: &Block<'_>) -> Result<(), ParseError> {
        let make_error = |message| Err(ParseError::new(block.start, message));
        let (schema, text) = (block.schema, &block.text[block.start..]);
        let mut lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
        let delimiter = char::from(self.delimiter);
        let original_count = self.options.count_original_columns(schema);
        if let Some(other) = detect_other_separator(delimiter, original_count, lines.clone()) {
            return make_error(format!(
                "the fields are separated by {}, not {}. Declare the table with ROW FORMAT DELIMITED \
                 FIELDS TERMINATED BY {0}",
                format_char_literal(other),
                format_char_literal(delimiter),
            ));
        }
        let Some(first_line) = lines.next() else {
            return Ok(());
        };
        if let Some(message) = detect_header_or_quoting(self, schema, first_line) {
            return make_error(message);
        }
        let first_row = Block {
            columns: &(0..schema.fields().len()).collect_vec(),
            text: first_line,
            start: 0,
            ..*block
        };
        match self.parse(&first_row) {
            Ok(_) => Ok(()),
            Err(ParseError { message, .. }) => make_error(format!(
                "{message}. If the line is a header, {DECLARE_HEADER_HINT}"
            )),
        }
    }

    fn parse(&self, block: &Block<'_>) -> Result<Vec<RecordBatch>, ParseError> {
        Parser::new(self, block).parse()
    }

    fn create_encoder(&self) -> Box<dyn FileWriter> {
        Box::new(TextEncoder::new(self.clone()))
    }
}
