//! Coalesces the selected rows of successive windows into output batches.

use std::mem;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;

use crate::common::memory::get_max_batch_bytes;
use crate::format::values::ColumnValues;
use crate::kernel::select::gather::new_batch_with_row_count;

/// Buffers rows, without decoding dictionaries, until there are enough for a batch.
pub struct OutputCoalescer<'a> {
    schema: &'a SchemaRef,
    /// For each column, whether it is emitted as a dictionary array.
    dictionary_encoded: &'a [bool],
    batch_size: usize,
    max_batch_bytes: usize,
    buffered_bytes: usize,
    columns: Vec<Vec<ColumnValues>>,
    row_count: usize,
    /// The number of rows that may still be emitted under the limit.
    remaining_limit: usize,
}

impl<'a> OutputCoalescer<'a> {
    pub fn new(
        schema: &'a SchemaRef,
        dictionary_encoded: &'a [bool],
        context: &TaskContext,
        limit: Option<usize>,
    ) -> Self {
        Self {
            schema,
            dictionary_encoded,
            batch_size: context.session_config().batch_size(),
            max_batch_bytes: get_max_batch_bytes(context),
            buffered_bytes: 0,
            columns: vec![Vec::new(); dictionary_encoded.len()],
            row_count: 0,
            remaining_limit: limit.unwrap_or(usize::MAX),
        }
    }

    pub fn has_reached_limit(&self) -> bool {
        self.row_count >= self.remaining_limit
    }

    /// Appends `row_count` rows, and returns any completed batches.
    pub fn push(
        &mut self,
        columns: Vec<ColumnValues>,
        row_count: usize,
    ) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        // A batch has one dictionary for each column, so a change of dictionary forces a flush.
        let mut pairs = self.columns.iter().zip(&columns);
        let has_same_encoding =
            pairs.all(|(parts, new)| parts.last().is_none_or(|old| old.has_same_encoding(new)));
        if !has_same_encoding || self.row_count + row_count > self.batch_size {
            batches.extend(self.flush()?);
        }
        for (parts, values) in self.columns.iter_mut().zip(columns) {
            self.buffered_bytes += values.estimate_string_bytes();
            parts.push(values);
        }
        self.row_count += row_count;
        // Flush at half of `batch_size`: filling the batch would copy every row again.
        if self.row_count > self.batch_size / 2 || self.buffered_bytes > self.max_batch_bytes / 2 {
            batches.extend(self.flush()?);
        }
        Ok(batches)
    }

    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        if self.row_count == 0 {
            return Ok(None);
        }
        self.buffered_bytes = 0;
        let build_array = |(parts, &dictionary_encoded): (&mut Vec<ColumnValues>, &bool)| {
            let values = ColumnValues::concat(mem::take(parts))?;
            match dictionary_encoded {
                true => values.into_dictionary(),
                false => values.to_plain(),
            }
        };
        let arrays = self
            .columns
            .iter_mut()
            .zip(self.dictionary_encoded)
            .map(build_array);
        let arrays = arrays.collect::<Result<_>>()?;
        let mut batch =
            new_batch_with_row_count(self.schema.clone(), arrays, mem::take(&mut self.row_count))?;
        if batch.num_rows() > self.remaining_limit {
            batch = batch.slice(0, self.remaining_limit);
        }
        self.remaining_limit -= batch.num_rows();
        Ok(Some(batch))
    }
}
