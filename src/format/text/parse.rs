//! Parses lines into arrays: finds all separators in one pass, then converts one column at a time.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, SchemaRef};

use super::column::{TextColumn, ValueContext};
use super::delimited::TextFormat;
use super::diagnostics::{EXTRA_FIELDS_MESSAGE, ParseError, check_quotes};
use super::line_format::Block;
use super::nested::NestedSplitter;
use super::spans::Span;
use super::trees::{build_array, build_batch, project_schema};
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::simd;

pub struct Parser<'a> {
    format: &'a TextFormat,
    block: &'a Block<'a>,
    output_schema: SchemaRef,
    /// The output index of each stored column, or `None` if it is not projected.
    output_indices: Vec<Option<usize>>,
    /// Whether a line that is empty or contains only whitespace is a row.
    has_empty_rows: bool,
}

impl<'a> Parser<'a> {
    pub fn new(format: &'a TextFormat, block: &'a Block<'a>) -> Self {
        let find_output_index = |column| block.columns.binary_search(&column).ok();
        Self {
            format,
            block,
            output_schema: project_schema(block),
            output_indices: (0..block.schema.fields().len())
                .map(find_output_index)
                .collect(),
            has_empty_rows: format.has_empty_rows(block.schema),
        }
    }

    pub fn parse(&self) -> Result<Vec<RecordBatch>, ParseError> {
        let (format, text) = (self.format, self.block.text);
        let (spans, row_count) = self.split_fields(text, self.block.start)?;
        let context = ValueContext {
            text,
            options: &format.options,
            delimited: Some(format),
        };
        let parse_column = |field: &FieldRef, spans: &[Span]| match field.data_type() {
            nested if nested.is_nested() => {
                let tree = NestedSplitter { format, text }.split_column(spans, nested)?;
                build_array(context, &tree, field)
            }
            _ => TextColumn::new(context, spans, field).to_array(),
        };
        let parse_rows = |rows: Range<usize>| {
            let columns = self.output_schema.fields().iter().zip(&spans);
            let arrays = columns.map(|(field, spans)| parse_column(field, &spans[rows.clone()]));
            build_batch(&self.output_schema, arrays, rows.len())
        };
        chunk_ranges(row_count, self.block.batch_size)
            .map(parse_rows)
            .collect()
    }

    /// Returns the field spans of each projected column, and the row count.
    fn split_fields(
        &self,
        text: &str,
        start: usize,
    ) -> Result<(Vec<Vec<Span>>, usize), ParseError> {
        let (bytes, delimiter) = (text.as_bytes(), self.format.delimiter);
        let is_separator = |byte| (byte == delimiter) | (byte == b'\n') | (byte == b'\r');
        let mut separators = simd::find_set_bits(&simd::build_mask(bytes, is_separator));
        if self.format.escape.is_some() {
            separators.retain(|&offset| {
                bytes[offset as usize] != delimiter
                    || !self.format.is_escaped(bytes, offset as usize)
            });
        }
        separators.push(bytes.len() as u32);
        let skipped_count = separators.partition_point(|&offset| (offset as usize) < start);

        let estimated_row_count = separators.len() / self.output_indices.len();
        let mut spans: Vec<Vec<Span>> = (self.output_schema.fields().iter())
            .map(|_| Vec::with_capacity(estimated_row_count))
            .collect();
        let (mut row_count, mut field_index, mut line_start, mut start) =
            (0, 0, start, start as u32);
        for &end in &separators[skipped_count..] {
            let ends_line = bytes.get(end as usize) != Some(&delimiter);
            if !(ends_line && field_index == 0 && self.is_blank(bytes, line_start..end as usize)) {
                if let Some(&Some(output_index)) = self.output_indices.get(field_index) {
                    spans[output_index].push(Span { start, end });
                } else if self.format.options.is_lossless
                    && field_index >= self.output_indices.len()
                    && start < end
                {
                    return Err(ParseError::new(line_start, EXTRA_FIELDS_MESSAGE));
                }
                field_index += 1;
            }
            start = end + 1;
            if ends_line {
                if field_index != self.output_indices.len() && field_index > 0 {
                    check_quotes(self.format, &text[line_start..end as usize], line_start)?;
                    for &output_index in self.output_indices.iter().skip(field_index).flatten() {
                        spans[output_index].push(Span::MISSING);
                    }
                }
                row_count += usize::from(field_index > 0);
                (field_index, line_start) = (0, start as usize);
            }
        }
        Ok((spans, row_count))
    }

    /// Whether the range `line` of `block`, which contains no delimiter, is a blank line to skip.
    fn is_blank(&self, block: &[u8], line: Range<usize>) -> bool {
        if !self.has_empty_rows {
            return block[line].trim_ascii().is_empty();
        }
        let is_inside_crlf = || block[..line.start].ends_with(b"\r") && block[line.end] == b'\n';
        line.is_empty() && (line.end == block.len() || is_inside_crlf())
    }
}
