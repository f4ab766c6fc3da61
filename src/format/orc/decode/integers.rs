//! Reads a stream of run-length encoded integers.

use datafusion::common::Result;

use super::runs::{RUN_CAPACITY, decode_run_v1, decode_run_v2};
use crate::format::orc::error::corrupt_file_error;
use crate::format::orc::stream::{LOOKAHEAD_BYTES, StreamReader};

/// Runs are decoded until this many values are buffered, so that the buffer stays in the L1 cache.
const BUFFERED_VALUE_COUNT: usize = 512;

/// A count from a corrupt file may be huge, so no more than this many elements are allocated before
/// their data is read.
pub const MAX_PREALLOCATED_COUNT: usize = 1 << 20;

pub struct IntegerDecoder {
    stream: StreamReader,
    is_rle_v2: bool,
    is_signed: bool,
    /// `buffer[start..end]` holds the values that are decoded and not yet consumed.
    buffer: Vec<i64>,
    start: usize,
    end: usize,
}

impl IntegerDecoder {
    pub fn new(stream: StreamReader, is_rle_v2: bool, is_signed: bool) -> Self {
        Self {
            stream,
            is_rle_v2,
            is_signed,
            buffer: vec![0; BUFFERED_VALUE_COUNT + RUN_CAPACITY],
            start: 0,
            end: 0,
        }
    }

    pub fn read<T>(&mut self, count: usize, convert: impl Fn(i64) -> T) -> Result<Vec<T>> {
        let mut output = Vec::with_capacity(count.min(MAX_PREALLOCATED_COUNT));
        self.visit(count, |values| {
            output.extend(values.iter().map(|&value| convert(value)))
        })?;
        Ok(output)
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        self.visit(count, |_| {})
    }

    /// Skips `count` lengths, and returns their sum.
    pub fn skip_lengths(&mut self, count: usize) -> Result<usize> {
        let mut sum = 0usize;
        self.visit(count, |lengths| {
            sum = (lengths.iter()).fold(sum, |sum, &length| sum.saturating_add(length as usize));
        })?;
        Ok(sum)
    }

    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        let position = self.stream.seek(row_group)?;
        self.start = self.end;
        self.skip(position.value_count)
    }

    /// Passes the next `count` values to `visit`, in slices.
    #[inline]
    pub fn visit(&mut self, count: usize, mut visit: impl FnMut(&[i64])) -> Result<()> {
        let mut remaining_count = count;
        while remaining_count > 0 {
            if self.start == self.end {
                self.decode_runs(remaining_count.min(BUFFERED_VALUE_COUNT))?;
            }
            let length = remaining_count.min(self.end - self.start);
            visit(&self.buffer[self.start..][..length]);
            self.start += length;
            remaining_count -= length;
        }
        Ok(())
    }

    /// Refills the buffer with at least `min_count` values.
    fn decode_runs(&mut self, min_count: usize) -> Result<()> {
        (self.start, self.end) = (0, 0);
        while self.end < min_count {
            let (mut input, output) = (self.stream.peek_padded()?, &mut self.buffer[self.end..]);
            let count = match self.is_rle_v2 {
                true => decode_run_v2(&mut input, self.is_signed, output),
                false => decode_run_v1(&mut input, self.is_signed, output),
            };
            self.end += count.ok_or_else(|| corrupt_file_error("a run of integers is invalid"))?;
            let run_bytes = LOOKAHEAD_BYTES - input.len();
            self.stream.consume(run_bytes)?;
        }
        Ok(())
    }
}
