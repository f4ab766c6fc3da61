//! Reads strings that are stored as a stream of lengths and one of their concatenated bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeStringArray, StringViewArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};

use super::integers::{IntegerDecoder, MAX_PREALLOCATED_COUNT};
use crate::format::convert::trim_padding;
use crate::format::orc::error::corrupt_file_error;
use crate::format::orc::stream::StreamReader;

pub struct StringDecoder {
    pub bytes: StreamReader,
    pub lengths: IntegerDecoder,
}

impl StringDecoder {
    /// Reads `value_count` strings, and inserts `nulls`. `data_type` is `Utf8View` for `CHAR`.
    pub fn read(
        &mut self,
        value_count: usize,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let offsets = read_offsets(&mut self.lengths, value_count, nulls.as_ref())?;
        let byte_count = offsets[offsets.len() - 1] as usize;
        let mut bytes = Vec::with_capacity(byte_count.min(MAX_PREALLOCATED_COUNT));
        (self.bytes).visit_elements(byte_count, 1, |slice| bytes.extend_from_slice(slice))?;
        let (offsets, bytes) = (OffsetBuffer::new(offsets.into()), bytes.into());
        if data_type == &DataType::LargeBinary {
            return Ok(Arc::new(LargeBinaryArray::try_new(offsets, bytes, nulls)?));
        }
        let strings = LargeStringArray::try_new(offsets, bytes, nulls)
            .map_err(|_| exec_datafusion_err!("a string is not valid UTF-8"))?;
        Ok(match data_type {
            DataType::Utf8View => trim_padding(&(Arc::new(StringViewArray::from(&strings)) as _)),
            _ => Arc::new(strings),
        })
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        let byte_count = self.lengths.skip_lengths(count)?;
        self.bytes.visit_elements(byte_count, 1, |_| {})
    }

    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        self.bytes.seek(row_group)?;
        self.lengths.seek(row_group)
    }
}

/// Reads `value_count` lengths as ascending offsets from 0. A NULL has no stored length, and is empty.
pub fn read_offsets(
    lengths: &mut IntegerDecoder,
    value_count: usize,
    nulls: Option<&NullBuffer>,
) -> Result<Vec<i64>> {
    let lengths = insert_nulls(lengths.read(value_count, |length| length)?, nulls);
    if lengths.iter().fold(0, |bits, length| bits | length) >> 31 != 0 {
        return Err(corrupt_file_error("a length is negative or exceeds 2 GiB"));
    }
    let (mut offsets, mut end) = (Vec::with_capacity(lengths.len() + 1), 0);
    offsets.push(0);
    offsets.extend(lengths.iter().map(|length| {
        end += length;
        end
    }));
    Ok(offsets)
}

/// Returns one element for each bit of `nulls`: the next of `values`, or the default for a NULL.
pub fn insert_nulls<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else {
        return values;
    };
    let mut output = vec![T::default(); nulls.len()];
    for (index, value) in nulls.valid_indices().zip(values) {
        output[index] = value;
    }
    output
}
