//! The three representations of encoded keys.

use arrow::array::{Array, BinaryViewArray, UInt32Array};
use arrow::buffer::ScalarBuffer;

use super::word::{Wide, Word};
use crate::kernel::simd;

/// Encoded keys, one per row.
#[derive(Clone, Debug)]
pub enum Keys {
    Words(ScalarBuffer<u64>),
    Wide(Vec<Wide>),
    /// The bytes of a single string column, or Arrow's row format for other keys. A NULL element
    /// cannot match any build key.
    Bytes(BinaryViewArray),
}

impl Keys {
    pub fn len(&self) -> usize {
        match self {
            Self::Words(words) => words.len(),
            Self::Wide(words) => words.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub fn take_rows(&self, row_indexes: &[u32]) -> Self {
        match self {
            Self::Words(words) => Self::Words(simd::gather(words, row_indexes).into()),
            Self::Wide(words) => Self::Wide(simd::gather(words, row_indexes)),
            Self::Bytes(bytes) => Self::Bytes(simd::gather_views(bytes, row_indexes, None)),
        }
    }

    /// Returns the index of the first row of each run of equal keys.
    pub fn find_run_starts(&self) -> Vec<u32> {
        fn find_word_run_starts<W: Word>(words: &[W]) -> Vec<u32> {
            let mut is_run_start = vec![true; words.len()];
            let pairs = is_run_start
                .iter_mut()
                .skip(1)
                .zip(words.iter().zip(words.iter().skip(1)));
            simd::run_vectorized(
                #[inline(always)]
                || pairs.for_each(|(differs, (previous, word))| *differs = previous != word),
            );
            simd::find_set_bits(&simd::build_mask(&is_run_start, |differs| differs))
        }
        match self {
            Self::Words(words) => find_word_run_starts(words),
            Self::Wide(words) => find_word_run_starts(words),
            Self::Bytes(bytes) => {
                let starts_run =
                    |&row: &usize| row == 0 || bytes.value(row) != bytes.value(row - 1);
                (0..bytes.len())
                    .filter(starts_run)
                    .map(|row| row as u32)
                    .collect()
            }
        }
    }

    /// Returns the row indexes in key order. The sort is adaptive: it merges existing sorted runs.
    pub fn sort_to_indexes(&self) -> UInt32Array {
        fn sort_keys<K: Ord>(keys: impl Iterator<Item = K>) -> UInt32Array {
            let mut keyed_rows: Vec<(K, u32)> = keys.zip(0..).collect();
            keyed_rows.sort_by(|a, b| a.0.cmp(&b.0));
            keyed_rows
                .iter()
                .map(|row| row.1)
                .collect::<Vec<_>>()
                .into()
        }
        match self {
            Self::Words(words) => sort_keys(words.iter().copied()),
            Self::Wide(words) => sort_keys(words.iter().copied()),
            Self::Bytes(bytes) => sort_keys(bytes.bytes_iter()),
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::Words(words) => size_of_val(&words[..]),
            Self::Wide(words) => size_of_val(&words[..]),
            Self::Bytes(bytes) => bytes.get_buffer_memory_size(),
        }
    }
}
