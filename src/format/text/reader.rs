//! Reads a file of lines as record batches.

use std::pin::pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err, internal_err};
use datafusion::execution::async_try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use memchr::{memchr2, memchr2_iter};

use super::diagnostics::{ParseError, decode_utf8};
use super::line_format::{Block, LineFormat};
use super::lines::{MAX_LINE_BYTES, TextFile};
use crate::format::input::{InputFile, ReadRequest};
use crate::format::traits::FileReader;
use crate::format::values::ColumnValues;

pub struct TextReader {
    batches: BoxStream<'static, Result<RecordBatch>>,
    /// The table column index of each column of `current_batch`.
    columns: Vec<usize>,
    current_batch: Option<RecordBatch>,
}

impl TextReader {
    /// Reads the rows whose lines start within `request.range`, which must cover the whole file if
    /// it is not splittable.
    pub fn new(format: impl LineFormat, file: &InputFile<'_>, request: &ReadRequest<'_>) -> Self {
        let text_file = TextFile::new(Arc::clone(&file.store), file.meta);
        let range = request.range.to_byte_range(file.meta.size);
        let header_line_count = format.get_options().header_line_count.unwrap_or(0);
        let mut parser = BlockParser {
            format,
            schema: Schema::new(file.get_stored_fields()),
            columns: request.columns.to_vec(),
            batch_size: request.window_row_count.max(1),
            remaining_header_count: range.contains(&0).then_some(header_line_count),
            has_crlf_endings: None,
            pending: Vec::new(),
            pending_offset: 0,
        };
        let batches = async_try_stream(move |mut emitter| async move {
            let path = &text_file.meta.location;
            let mut blocks = pin!(text_file.read_blocks(range.clone()));
            let mut is_last = false;
            while !is_last {
                match blocks.try_next().await? {
                    Some((offset, lines)) => parser.push_lines(offset, lines),
                    None => is_last = true,
                }
                let batches = match parser.parse_pending(is_last) {
                    Ok(batches) => batches,
                    Err(ParseError { offset, message }) => {
                        let file_offset = parser.pending_offset + offset as u64;
                        let line = text_file.find_line_number(file_offset).await?;
                        return exec_err!("{path}, line {line}: {message}");
                    }
                };
                for batch in batches {
                    emitter.emit(batch).await;
                }
            }
            if parser.remaining_header_count > Some(0) && range.end < text_file.meta.size {
                return exec_err!(
                    "{path}: skip.header.line.count is too large: the header extends past the first split"
                );
            }
            Ok(())
        });
        Self {
            batches: batches.boxed(),
            columns: request.columns.to_vec(),
            current_batch: None,
        }
    }
}

#[async_trait]
impl FileReader for TextReader {
    async fn next_window(&mut self) -> Result<Option<usize>> {
        self.current_batch = self.batches.try_next().await?;
        Ok(self.current_batch.as_ref().map(RecordBatch::num_rows))
    }

    fn read_column(&mut self, column_index: usize) -> Result<ColumnValues> {
        match (
            &self.current_batch,
            self.columns.binary_search(&column_index),
        ) {
            (Some(batch), Ok(index)) => Ok(ColumnValues::Plain(Arc::clone(batch.column(index)))),
            _ => internal_err!("column {column_index} is not in the current window"),
        }
    }
}

/// Parses successive blocks of lines, and carries a record that spans two blocks over.
struct BlockParser<F> {
    format: F,
    schema: Schema,
    columns: Vec<usize>,
    batch_size: usize,
    /// `None` once the first row of the file is past.
    remaining_header_count: Option<usize>,
    has_crlf_endings: Option<bool>,
    /// The lines that are not yet parsed, and their offset in the file.
    pending: Vec<u8>,
    pending_offset: u64,
}

impl<F: LineFormat> BlockParser<F> {
    fn push_lines(&mut self, offset: u64, lines: Vec<u8>) {
        if self.pending.is_empty() {
            (self.pending, self.pending_offset) = (lines, offset);
            return;
        }
        // The LF of a CRLF between two blocks is in neither.
        if self.pending_offset + (self.pending.len() as u64) < offset {
            self.pending.push(b'\n');
        }
        self.pending.extend(lines);
    }

    /// Parses the pending whole records. An error's offset is relative to `pending_offset`.
    fn parse_pending(&mut self, is_last: bool) -> Result<Vec<RecordBatch>, ParseError> {
        let (format, mut text) = (&self.format, decode_utf8(&self.pending)?);
        let options = format.get_options();
        check_line_endings(text, options.line_ending.as_deref())?;
        let mut start = match self.pending_offset {
            0 if self.remaining_header_count.is_some() => {
                text.len() - text.trim_start_matches('\u{feff}').len()
            }
            _ => 0,
        };
        if options.is_multi_line && !is_last {
            let length = format.find_records_end(&text[start..]);
            if length == 0 && text.len() > MAX_LINE_BYTES {
                let message = format!("a record exceeds the limit of {} MiB", MAX_LINE_BYTES >> 20);
                return Err(ParseError::new(0, message));
            } else if length == 0 {
                return Ok(Vec::new());
            }
            text = &text[..start + length];
        }
        let has_crlf_endings = *self.has_crlf_endings.get_or_insert_with(|| {
            let line_end = memchr2(b'\n', b'\r', text.as_bytes());
            options.is_multi_line && line_end.is_some_and(|end| text[end..].starts_with("\r\n"))
        });
        if let Some(remaining_count) = &mut self.remaining_header_count {
            let mut rows = format.skip_ignored_lines(&self.schema, &text[start..]);
            while *remaining_count > 0 && !rows.is_empty() {
                rows = format.skip_record(rows);
                *remaining_count -= 1;
            }
            start = text.len() - format.skip_ignored_lines(&self.schema, rows).len();
        }
        let block = Block {
            schema: &self.schema,
            columns: &self.columns,
            batch_size: self.batch_size,
            text,
            start,
            has_crlf_endings,
        };
        let mut batches = Vec::new();
        if start < text.len() {
            if self.remaining_header_count.take().is_some() {
                format.check_first_rows(&block)?;
            }
            batches = format.parse(&block)?;
        }
        let parsed_length = text.len();
        self.pending = self.pending[parsed_length..].to_vec();
        self.pending_offset += parsed_length as u64;
        Ok(batches)
    }
}

/// With a declared `line_ending`, Spark reads any other line break as data, so one is an error here.
fn check_line_endings(text: &str, line_ending: Option<&str>) -> Result<(), ParseError> {
    let Some(ending) = line_ending else {
        return Ok(());
    };
    // A block may end between the CR and the LF.
    let is_declared = |offset: usize| {
        text[offset..].starts_with(ending)
            || ending.starts_with(&text[offset..])
            || text[..=offset].ends_with(ending)
    };
    match memchr2_iter(b'\n', b'\r', text.as_bytes()).find(|&offset| !is_declared(offset)) {
        Some(offset) => Err(ParseError::new(
            offset,
            format!("the line does not end with {ending:?}. Remove the option lineSep"),
        )),
        None => Ok(()),
    }
}
