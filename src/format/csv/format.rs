//! CSV as a [`LineFormat`].

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;

use super::encode::CsvEncoder;
use super::fields::{CsvError, CsvField, FieldScanner, is_header_record};
use super::options::{CsvDialect, CsvFormat};
use crate::common::config::restrictions::AllowedValues::Values;
use crate::common::config::restrictions::{NONE, NOT_LEGACY, Restrictions};
use crate::format::text::{
    BatchBuilder, Block, EXTRA_FIELDS_MESSAGE, LineFormat, LineOptions, ParseError, Span,
    detect_other_separator, format_char_literal, skip_line,
};
use crate::format::traits::FileWriter;

const SPARK_RESTRICTIONS: &Restrictions = &[
    ("charset", Values(&["utf-8", "utf8"])),
    ("chartoescapequoteescaping", NONE),
    ("columnnameofcorruptrecord", NONE),
    ("emptyvalue", Values(&[""])),
    ("enabledatetimeparsingfallback", NOT_LEGACY),
    ("encoding", Values(&["utf-8", "utf8"])),
    ("locale", Values(&["en-us", "en"])),
    ("nanvalue", Values(&["nan"])),
    ("negativeinf", Values(&["-inf"])),
    ("positiveinf", Values(&["inf"])),
    ("singlevariantcolumn", NONE),
    ("timestampntzformat", NONE),
];

const OPEN_CSV_RESTRICTIONS: &Restrictions = &[
    ("serialization.encoding", Values(&["utf-8", "utf8"])),
    ("textinputformat.record.delimiter", Values(&["\n"])),
];

impl LineFormat for CsvFormat {
    const NAME: &'static str = "csv";
    const EXTENSION: &'static str = ".csv";
    const SUPPORTS_NESTED_TYPES: bool = false;

    fn get_restrictions(&self) -> &'static Restrictions {
        match self.dialect {
            CsvDialect::Spark => SPARK_RESTRICTIONS,
            CsvDialect::OpenCsv => OPEN_CSV_RESTRICTIONS,
        }
    }

    fn get_options(&self) -> &LineOptions {
        &self.options
    }

    fn get_options_mut(&mut self) -> &mut LineOptions {
        &mut self.options
    }

    fn skip_ignored_lines<'a>(&self, _schema: &Schema, mut text: &'a str) -> &'a str {
        while !text.is_empty() && self.is_ignored_line(text) {
            text = skip_line(text);
        }
        text
    }

    fn skip_record<'a>(&self, text: &'a str) -> &'a str {
        let mut scanner = FieldScanner::new(self, text, 0, false);
        match self.options.is_multi_line
            && scanner.start_record()
            && scanner.collect_fields().is_ok()
        {
            true => &text[scanner.offset..],
            false => skip_line(text),
        }
    }

    fn find_records_end(&self, lines: &str) -> usize {
        let (mut scanner, mut end) = (FieldScanner::new(self, lines, 0, false), 0);
        while scanner.start_record() {
            match std::iter::from_fn(|| scanner.next_field().transpose()).find_map(Result::err) {
                None => end = scanner.offset,
                Some(CsvError::UnclosedQuote(_)) => return end,
                // Parsing reports the error.
                Some(CsvError::StrayQuote(_)) => break,
            }
        }
        lines.len()
    }

    /// Checks for a different separator or an undeclared header.
    fn check_first_rows(&self, block: &Block<'_>) -> Result<(), ParseError> {
        let (text, column_count) = (&block.text[block.start..], block.schema.fields().len());
        let (separator_key, header_hint) = match self.dialect {
            CsvDialect::Spark => ("the option sep", "the option header 'true'"),
            CsvDialect::OpenCsv => (
                "the SerDe property separatorChar",
                "TBLPROPERTIES ('skip.header.line.count'='1')",
            ),
        };
        let make_error = |message| Err(ParseError::new(block.start, message));
        let mut scanner = FieldScanner::new(self, text, 0, false);
        let original_count = self.options.count_original_columns(block.schema);
        let is_complete = scanner.start_record()
            && scanner
                .collect_fields()
                .is_ok_and(|fields| fields.len() >= original_count);
        let is_quote = |c: char| self.quote.map(char::from) == Some(c);
        let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
        let unquoted_lines = lines.map(|line| line.split(is_quote).step_by(2).join(""));
        if !is_complete
            && let Ok(delimiter) = self.delimiter.chars().exactly_one()
            && let Some(other) = detect_other_separator(delimiter, original_count, unquoted_lines)
        {
            return make_error(format!(
                "the fields are separated by {}, not {}. Declare that with {separator_key}",
                format_char_literal(other),
                format_char_literal(delimiter),
            ));
        }
        if is_header_record(self, block.schema, text) {
            return make_error(format!(
                "the line is a header. To skip it, declare {header_hint}"
            ));
        }
        let first_row = Block {
            columns: &(0..column_count).collect_vec(),
            text: &text[..scanner.offset],
            start: 0,
            ..*block
        };
        match self.parse(&first_row) {
            Err(ParseError { message, .. }) if is_complete => make_error(format!(
                "{message}. If the line is a header, declare {header_hint}"
            )),
            _ => Ok(()),
        }
    }

    fn parse(&self, block: &Block<'_>) -> Result<Vec<RecordBatch>, ParseError> {
        let mut builder = BatchBuilder::new(block);
        let mut scanner = FieldScanner::new(self, block.text, block.start, block.has_crlf_endings);
        while scanner.start_record() {
            let mut output_index = 0;
            for column in 0.. {
                let offset = scanner.offset;
                let field = match scanner.next_field() {
                    Ok(Some(field)) => field,
                    Ok(None) => break,
                    // Hive reads NULL for this field and the following ones.
                    Err(_) if self.options.is_lenient && self.dialect == CsvDialect::OpenCsv => {
                        scanner.end_line();
                        break;
                    }
                    Err(error) => return Err(error.into_parse_error(self.dialect)),
                };
                if block.columns.get(output_index) == Some(&column) {
                    builder.trees[output_index].spans.push(match field {
                        CsvField::Null => Span::MISSING,
                        CsvField::Verbatim(range) => Span::new(range),
                        CsvField::Unescaped(value) => builder.unescaped.add(&value, offset),
                    });
                    output_index += 1;
                } else if self.options.is_lossless
                    && column >= block.schema.fields().len()
                    && field
                        .into_text(block.text)
                        .is_some_and(|value| !value.is_empty())
                {
                    return Err(ParseError::new(offset, EXTRA_FIELDS_MESSAGE));
                }
            }
            builder.trees[output_index..]
                .iter_mut()
                .for_each(|tree| tree.push_null());
            builder.end_row();
        }
        builder.finish(&self.options)
    }

    /// Spark reads the bytes of a binary field as they are, which need not be text.
    fn can_encode(&self, data_type: &DataType) -> bool {
        data_type != &DataType::LargeBinary
    }

    fn create_encoder(&self) -> Box<dyn FileWriter> {
        Box::new(CsvEncoder::new(self.clone()))
    }
}
