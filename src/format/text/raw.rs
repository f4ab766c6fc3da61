//! Spark's `text` format: each line is the value of the only column.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use super::diagnostics::ParseError;
use super::line_format::{Block, LineFormat, skip_line};
use super::options::LineOptions;
use super::output::{end_line, reject_value};
use super::spans::Span;
use super::trees::BatchBuilder;
use crate::common::config::restrictions::AllowedValues::Values;
use crate::common::config::restrictions::{FALSE, Restrictions};
use crate::format::traits::FileWriter;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawTextFormat {
    pub options: LineOptions,
}

impl LineFormat for RawTextFormat {
    const NAME: &'static str = "lines";
    const EXTENSION: &'static str = ".txt";
    const SUPPORTS_NESTED_TYPES: bool = false;

    fn get_restrictions(&self) -> &'static Restrictions {
        &[
            ("encoding", Values(&["utf-8", "utf8"])),
            ("wholetext", FALSE),
        ]
    }

    fn get_options(&self) -> &LineOptions {
        &self.options
    }

    fn get_options_mut(&mut self) -> &mut LineOptions {
        &mut self.options
    }

    fn get_fixed_schema(&self) -> Option<Schema> {
        Some(Schema::new(vec![Field::new(
            "value",
            DataType::Utf8View,
            true,
        )]))
    }

    fn parse(&self, block: &Block<'_>) -> Result<Vec<RecordBatch>, ParseError> {
        let (mut builder, mut lines) = (BatchBuilder::new(block), &block.text[block.start..]);
        while !lines.is_empty() {
            let (start, rest) = (block.text.len() - lines.len(), skip_line(lines));
            let line = lines[..lines.len() - rest.len()].trim_end_matches(['\r', '\n']);
            if let Some(tree) = builder.trees.first_mut() {
                tree.spans.push(Span::new(start..start + line.len()));
            }
            builder.end_row();
            lines = rest;
        }
        builder.finish(&self.options)
    }

    fn create_encoder(&self) -> Box<dyn FileWriter> {
        Box::new(RawTextEncoder {
            options: self.options.clone(),
            has_started: false,
        })
    }
}

struct RawTextEncoder {
    options: LineOptions,
    has_started: bool,
}

impl FileWriter for RawTextEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let (name, mut output) = (batch.schema_ref().field(0).name(), String::new());
        for value in batch.column(0).as_string::<i64>() {
            let start = output.len();
            output += match value {
                None => reject_value(name, "NULL", "would be read as an empty line. Replace it")?,
                Some(line) if line.contains(['\r', '\n']) => {
                    reject_value(name, line, "has a line break. Replace it")?
                }
                Some(line) => line,
            };
            let is_first = !std::mem::replace(&mut self.has_started, true);
            end_line(&mut output, start, is_first, &self.options)?;
        }
        Ok(output.into_bytes())
    }
}
