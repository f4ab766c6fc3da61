//! Parquet's RLE/bit-packing hybrid encoding, used for dictionary keys and definition levels.

use std::hint::select_unpredictable;

use arrow::buffer::{BooleanBuffer, NullBuffer};
use bytes::Bytes;
use datafusion::common::Result;

use super::corrupt_file_error;
use crate::kernel::simd::{self, SimdLevel};

/// If fewer than one in this many values is selected, they are unpacked individually.
const SPARSE_SELECTION_RATIO: usize = 32;

pub struct RleDecoder {
    bytes: Bytes,
    bit_width: usize,
    /// The unread part of the current run.
    run: RleRun,
}

/// Consecutive values of one run. The kind of run is a field, not an enum variant, so that short
/// runs are decoded without an unpredictable branch.
#[derive(Clone, Copy, Default)]
struct RleRun {
    /// If false, the run repeats one value.
    is_bit_packed: bool,
    /// Byte offset of the run's first value.
    start: usize,
    /// Byte offset of the next run's header.
    end: usize,
    /// Number of values in the run that precede these.
    consumed_count: usize,
    value_count: usize,
}

impl RleDecoder {
    /// The first byte of `bytes` is the keys' bit width. It may be absent in an all-NULL page.
    pub fn from_dictionary_keys(bytes: Bytes) -> Result<Self> {
        match bytes.first().map_or(0, |&bit_width| usize::from(bit_width)) {
            bit_width @ 0..=32 => Ok(Self::new(bytes, bit_width, 1)),
            _ => Err(corrupt_file_error(
                "the bit width of dictionary keys exceeds 32",
            )),
        }
    }

    /// Decodes `row_count` definition levels to a null buffer. Returns `None` if no row is NULL.
    pub fn decode_nulls(levels: Bytes, row_count: usize) -> Result<Option<NullBuffer>> {
        // One bit per row, set if the row is NULL. Allocated by the first run that may have a NULL.
        let (mut words, mut row) = (Vec::<u64>::new(), 0);
        Self::new(levels, 1, 0).for_each_run(row_count, |bytes, run| {
            if run.is_bit_packed || bytes[run.start] != 1 {
                if words.is_empty() {
                    words = vec![0; row_count / 64 + 2];
                }
                let mut offset = 0;
                while offset < run.value_count {
                    let valid_bits = match run.is_bit_packed {
                        true => simd::load_word(bytes, run.start + offset / 8),
                        false => 0,
                    };
                    let bit_count = (run.value_count - offset).min(64);
                    let null_bits = !valid_bits & u64::MAX >> (64 - bit_count);
                    let (index, shift) = ((row + offset) / 64, (row + offset) % 64);
                    words[index] |= null_bits << shift;
                    words[index + 1] |= null_bits >> 1 >> (63 - shift);
                    offset += 64;
                }
            }
            row += run.value_count;
        })?;
        if words.iter().all(|&word| word == 0) {
            return Ok(None);
        }
        words.iter_mut().for_each(|word| *word = !word.to_le());
        Ok(Some(BooleanBuffer::new(words.into(), 0, row_count).into()))
    }

    fn new(bytes: Bytes, bit_width: usize, header_offset: usize) -> Self {
        let run = RleRun {
            end: header_offset,
            ..RleRun::default()
        };
        Self {
            bytes,
            bit_width,
            run,
        }
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        self.for_each_run(count, |_, _| {})
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut values = Vec::with_capacity(count + simd::SHORT_RUN_LENGTH);
        let bit_width = self.bit_width;
        SimdLevel::detect().run_specialized(
            #[inline(always)]
            |level| {
                self.for_each_run(
                    count,
                    #[inline(always)]
                    |bytes, run| {
                        let is_unpacked = run.consumed_count == 0
                            && simd::try_unpack_short_run(
                                level,
                                &bytes[run.start..],
                                bit_width,
                                run.is_bit_packed,
                                run.value_count,
                                &mut values,
                            );
                        if !is_unpacked {
                            run.append_values(bytes, bit_width, &mut values);
                        }
                    },
                )
            },
        )?;
        Ok(values)
    }

    /// Consumes `count` values and returns those at the non-decreasing `indices`. An out-of-bounds
    /// index yields the last value or 0.
    pub fn read_at(&mut self, count: usize, indices: &[u32]) -> Result<Vec<u32>> {
        if indices.len() >= count / SPARSE_SELECTION_RATIO {
            return Ok(simd::gather(&self.read(count)?, indices));
        }
        let mut values = Vec::with_capacity(indices.len());
        let (bit_width, mut run_start) = (self.bit_width, 0);
        self.for_each_run(count, |bytes, run| {
            while let Some(&index) = indices.get(values.len())
                && (index as usize) < run_start + run.value_count
            {
                values.push(run.get_value(bytes, bit_width, index as usize - run_start));
            }
            run_start += run.value_count;
        })?;
        values.resize(indices.len(), 0);
        Ok(values)
    }

    /// Consumes `count` values, calling `visit` with the part of each run that holds them.
    #[inline(always)]
    fn for_each_run(
        &mut self,
        mut count: usize,
        mut visit: impl FnMut(&[u8], RleRun),
    ) -> Result<()> {
        let (bytes, bit_width, mut run) = (&self.bytes[..], self.bit_width, self.run);
        while count > 0 {
            while run.value_count == 0 {
                let Some(next_run) = RleRun::parse(bytes, run.end, bit_width) else {
                    return Err(corrupt_file_error("a page has too few values"));
                };
                run = next_run;
            }
            let value_count = count.min(run.value_count);
            visit(bytes, RleRun { value_count, ..run });
            run.consumed_count += value_count;
            run.value_count -= value_count;
            count -= value_count;
        }
        self.run = run;
        Ok(())
    }
}

impl RleRun {
    /// Parses the run whose header is at `header_offset`. Returns `None` if `bytes` is truncated.
    #[inline(always)]
    fn parse(bytes: &[u8], header_offset: usize, bit_width: usize) -> Option<Self> {
        let (mut header, mut start) = (0u32, header_offset);
        for shift in [0, 7, 14, 21, 28] {
            let byte = *bytes.get(start)?;
            start += 1;
            header |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let (is_bit_packed, length) = (header % 2 == 1, u64::from(header / 2));
        let mut byte_count = select_unpredictable(
            is_bit_packed,
            length * bit_width as u64,
            bit_width.div_ceil(8) as u64,
        );
        let mut value_count = select_unpredictable(is_bit_packed, length * 8, length);
        let remaining_byte_count = (bytes.len() - start) as u64;
        if byte_count > remaining_byte_count {
            if !is_bit_packed {
                return None;
            }
            // Some writers omit the padding of the last group of eight values.
            byte_count = remaining_byte_count;
            value_count = 8 * byte_count / bit_width as u64;
        }
        Some(Self {
            is_bit_packed,
            start,
            end: start + byte_count as usize,
            consumed_count: 0,
            value_count: usize::try_from(value_count).ok()?,
        })
    }

    /// Returns the value at `index` among these values.
    #[inline(always)]
    fn get_value(self, bytes: &[u8], bit_width: usize, index: usize) -> u32 {
        let index = select_unpredictable(self.is_bit_packed, self.consumed_count + index, 0);
        simd::read_packed_value(&bytes[self.start..], bit_width, index)
    }

    #[inline(always)]
    fn append_values(self, bytes: &[u8], bit_width: usize, output: &mut Vec<u32>) {
        if self.is_bit_packed {
            let range = self.consumed_count..self.consumed_count + self.value_count;
            simd::unpack_bits(&bytes[self.start..], bit_width, range, output);
        } else {
            output.resize(
                output.len() + self.value_count,
                self.get_value(bytes, bit_width, 0),
            );
        }
    }
}
