//! Tracks which build rows one probe stream has matched.
//!
//! Each stream has its own bitmap, because writes to a shared one would cause cache line
//! contention.

use arrow::buffer::BooleanBuffer;

use crate::kernel::simd;

/// Up to this row count, each flag is a byte, which is faster to set than a bit.
const BYTE_FLAGS_MAX_ROWS: usize = 1 << 16;

/// One flag per build row, plus a trailing flag that absorbs writes for `MISS`.
#[derive(Debug)]
pub struct MatchBitmap {
    row_count: usize,
    flags: MatchFlags,
}

#[derive(Debug)]
enum MatchFlags {
    Bytes(Vec<bool>),
    Bits(Vec<u8>),
}

impl MatchBitmap {
    pub fn new(row_count: usize) -> Self {
        let flags = match row_count <= BYTE_FLAGS_MAX_ROWS {
            true => MatchFlags::Bytes(vec![false; row_count + 1]),
            false => MatchFlags::Bits(vec![0; row_count / 8 + 1]),
        };
        Self { row_count, flags }
    }

    /// Marks `row_indexes` as matched. `MISS` elements are ignored.
    pub fn mark_rows(&mut self, row_indexes: &[u32]) {
        let row_indexes = row_indexes
            .iter()
            .map(|&row| self.row_count.min(row as usize));
        match &mut self.flags {
            MatchFlags::Bytes(bytes) => row_indexes.for_each(|row| bytes[row] = true),
            MatchFlags::Bits(bits) => row_indexes.for_each(|row| bits[row / 8] |= 1 << (row % 8)),
        }
    }

    pub fn to_mask(&self) -> BooleanBuffer {
        match &self.flags {
            MatchFlags::Bytes(bytes) => simd::build_mask(&bytes[..self.row_count], |flag| flag),
            MatchFlags::Bits(bits) => BooleanBuffer::new(bits[..].into(), 0, self.row_count),
        }
    }
}
