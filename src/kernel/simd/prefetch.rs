//! Prefetches a batch's non-key columns during key lookup.
//!
//! Lookups are CPU-bound, and reading an uncached column is memory-bound. Overlapping the two takes
//! 25% less time than running them in sequence.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::{CACHE_LINE_BYTES, prefetch_l2};

/// Prefetching more bytes per row would take longer than the row's key lookup.
const MAX_BYTES_PER_ROW: usize = 32;

/// The value buffer of each column to prefetch, with its value width in bytes.
#[derive(Debug, Default)]
pub struct ColumnPrefetcher(Vec<(Buffer, usize)>);

impl ColumnPrefetcher {
    /// Selects the first fixed-width `columns` that together fit in [`MAX_BYTES_PER_ROW`].
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        let (mut buffers, mut remaining_bytes) = (Vec::new(), MAX_BYTES_PER_ROW);
        for column in columns {
            let width = match column.data_type() {
                DataType::Utf8View | DataType::BinaryView => Some(size_of::<u128>()),
                other => other.primitive_width(),
            };
            if let Some(width) = width.filter(|&width| width <= remaining_bytes) {
                buffers.push((column.to_data().buffers()[0].clone(), width));
                remaining_bytes -= width;
            }
        }
        Self(buffers)
    }

    /// Prefetches `row_count` rows starting at `start_row`.
    #[inline(always)]
    pub(super) fn prefetch_rows(&self, start_row: usize, row_count: usize) {
        for (values, width) in &self.0 {
            let start_address = values.as_ptr().wrapping_add(start_row * width);
            for line_index in 0..row_count * width / CACHE_LINE_BYTES {
                prefetch_l2(start_address.wrapping_add(line_index * CACHE_LINE_BYTES));
            }
        }
    }
}
