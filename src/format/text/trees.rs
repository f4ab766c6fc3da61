//! Converts span trees to arrays and record batches.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use arrow::error::ArrowError;

use super::column::{TextColumn, ValueContext};
use super::diagnostics::ParseError;
use super::line_format::Block;
use super::options::LineOptions;
use super::spans::{Span, SpanTree, get_child_fields};
use crate::kernel::select::gather::new_batch_with_row_count;

/// Returns the schema of the batches that are parsed from `block`.
pub fn project_schema(block: &Block<'_>) -> SchemaRef {
    let fields = block
        .columns
        .iter()
        .map(|&column| Arc::clone(&block.schema.fields()[column]));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

/// Converts `tree` to an array of the type of `field`.
pub fn build_array(
    context: ValueContext<'_>,
    tree: &SpanTree,
    field: &FieldRef,
) -> Result<ArrayRef, ParseError> {
    if !field.data_type().is_nested() {
        return TextColumn::new(context, &tree.spans, field).to_array();
    }
    let children = tree
        .children
        .iter()
        .zip(get_child_fields(field.data_type()));
    let children = children.map(|(child, child_field)| {
        // An error names the column, and not its part.
        let renamed = child_field.as_ref().clone().with_name(field.name());
        build_array(context, child, &Arc::new(renamed))
    });
    let array = assemble_nested(tree, field.data_type(), children.collect::<Result<_, _>>()?);
    array.map_err(|error| ParseError::new(0, error.to_string()))
}

fn assemble_nested(
    tree: &SpanTree,
    data_type: &DataType,
    mut children: Vec<ArrayRef>,
) -> Result<ArrayRef, ArrowError> {
    let nulls = NullBuffer::from_iter(tree.spans.iter().map(|span| !span.is_missing()));
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    let fields = Fields::from(get_child_fields(data_type));
    let mut offsets = OffsetBuffer::<i32>::from_lengths(tree.get_lengths().iter().copied());
    Ok(match data_type {
        DataType::List(element) => Arc::new(ListArray::try_new(
            Arc::clone(element),
            offsets,
            children.remove(0),
            nulls,
        )?),
        DataType::Map(entry, is_sorted) => {
            // As in Hive, an entry whose key is NULL is dropped.
            if children[0].null_count() > 0 {
                let has_key = is_not_null(&children[0])?;
                let count_keys = |bounds: &[i32]| {
                    has_key
                        .slice(bounds[0] as usize, (bounds[1] - bounds[0]) as usize)
                        .true_count()
                };
                offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(count_keys));
                let filtered = children.iter().map(|child| filter(child, &has_key));
                children = filtered.collect::<Result<_, _>>()?;
            }
            let entries = StructArray::try_new(fields, children, None)?;
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                offsets,
                entries,
                nulls,
                *is_sorted,
            )?)
        }
        _ => Arc::new(StructArray::try_new(fields, children, nulls)?),
    })
}

/// Collects the spans of a block one row at a time, for a format whose fields may need unescaping.
pub struct BatchBuilder<'a> {
    block: &'a Block<'a>,
    schema: SchemaRef,
    /// The values of the current batch, for each projected column.
    pub trees: Vec<SpanTree>,
    pub unescaped: UnescapedText,
    row_count: usize,
    /// The trees and the row count of each earlier batch.
    batches: Vec<(Vec<SpanTree>, usize)>,
}

/// The values that differ from their text in the block. Their spans continue after its end.
pub struct UnescapedText {
    block_length: usize,
    text: String,
    /// The start of each value, and its offset in the block.
    origins: Vec<(usize, usize)>,
}

impl UnescapedText {
    /// Returns a span for `value`, which is written at `origin` in the block.
    pub fn add(&mut self, value: &str, origin: usize) -> Span {
        let start = self.block_length + self.text.len();
        self.origins.push((start, origin));
        self.text.push_str(value);
        Span::new(start..start + value.len())
    }

    fn to_block_offset(&self, offset: usize) -> usize {
        let preceding =
            &self.origins[..self.origins.partition_point(|(start, _)| *start <= offset)];
        preceding.last().map_or(offset, |(_, origin)| *origin)
    }
}

impl<'a> BatchBuilder<'a> {
    pub fn new(block: &'a Block<'a>) -> Self {
        let schema = project_schema(block);
        Self {
            block,
            trees: create_trees(&schema),
            schema,
            unescaped: UnescapedText {
                block_length: block.text.len(),
                text: String::new(),
                origins: Vec::new(),
            },
            row_count: 0,
            batches: Vec::new(),
        }
    }

    /// Completes a row, whose values were pushed to `trees`.
    pub fn end_row(&mut self) {
        self.row_count += 1;
        if self.row_count == self.block.batch_size {
            self.end_batch();
        }
    }

    fn end_batch(&mut self) {
        let trees = std::mem::replace(&mut self.trees, create_trees(&self.schema));
        self.batches
            .push((trees, std::mem::take(&mut self.row_count)));
    }

    pub fn finish(mut self, options: &LineOptions) -> Result<Vec<RecordBatch>, ParseError> {
        if self.row_count > 0 {
            self.end_batch();
        }
        let text = match self.unescaped.text.as_str() {
            "" => Cow::Borrowed(self.block.text),
            unescaped => Cow::Owned([self.block.text, unescaped].concat()),
        };
        let context = ValueContext {
            text: &text,
            options,
            delimited: None,
        };
        let build = |(trees, row_count): &(Vec<SpanTree>, usize)| {
            let columns = trees.iter().zip(self.schema.fields());
            let arrays = columns.map(|(tree, field)| build_array(context, tree, field));
            build_batch(&self.schema, arrays, *row_count)
        };
        let batches = self.batches.iter().map(build).collect::<Result<_, _>>();
        batches.map_err(|error| {
            ParseError::new(self.unescaped.to_block_offset(error.offset), error.message)
        })
    }
}

fn create_trees(schema: &Schema) -> Vec<SpanTree> {
    let fields = schema.fields().iter();
    fields
        .map(|field| SpanTree::new(field.data_type()))
        .collect()
}

pub fn build_batch(
    schema: &SchemaRef,
    arrays: impl Iterator<Item = Result<ArrayRef, ParseError>>,
    row_count: usize,
) -> Result<RecordBatch, ParseError> {
    new_batch_with_row_count(
        Arc::clone(schema),
        arrays.collect::<Result<_, _>>()?,
        row_count,
    )
    .map_err(|error| ParseError::new(0, error.to_string()))
}
