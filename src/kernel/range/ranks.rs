//! Ranks values that do not fit a word, such as strings, among the distinct build values.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};

use super::sorted_words::SortedWords;
use crate::kernel::simd;

const KEY_BYTES: usize = size_of::<u128>();

/// The `i`th distinct build value has rank `2 * i + 1`, and the values between it and its
/// predecessor have rank `2 * i`.
#[derive(Debug)]
pub struct ValueRanks {
    /// The bytes that every build value starts with.
    common_prefix: Vec<u8>,
    /// The distinct build values, in ascending order.
    values: BinaryViewArray,
    /// The sort key of each of `values`.
    keys: Vec<u128>,
    leading_words: SortedWords,
    /// At index `i + 1`, the first position that has the leading word of position `i`.
    run_starts: Vec<u32>,
}

impl ValueRanks {
    /// `build` must not be a dictionary.
    pub fn new(build: &ArrayRef) -> Result<Self, ArrowError> {
        let build = to_ordered_bytes(build)?;
        let common_prefix = build.iter().flatten().reduce(|prefix, value| {
            &prefix[..prefix.iter().zip(value).take_while(|(a, b)| a == b).count()]
        });
        let common_prefix = common_prefix.unwrap_or_default().to_vec();
        let add_key = |value| (compute_sort_key(value, &common_prefix), value);
        let mut entries = Vec::from_iter(build.iter().flatten().map(add_key));
        entries.sort_unstable();
        entries.dedup();
        let keys = Vec::from_iter(entries.iter().map(|entry| entry.0));
        let words = simd::map(&keys, to_leading_word);
        let mut run_starts = vec![0];
        for run in words.chunk_by(u64::eq) {
            let start = run_starts.len() - 1;
            run_starts.resize(start + 1 + run.len(), start as u32);
        }
        Ok(Self {
            run_starts,
            values: BinaryViewArray::from_iter_values(entries.iter().map(|entry| entry.1)),
            leading_words: SortedWords::new(words, &[0, keys.len() as u32]),
            keys,
            common_prefix,
        })
    }

    pub fn get_max_rank(&self) -> u64 {
        2 * self.keys.len() as u64
    }

    /// Returns the rank of each of `values`. That of a NULL is arbitrary.
    pub fn find_ranks(&self, values: &ArrayRef) -> Result<Vec<u64>, ArrowError> {
        let values = to_ordered_bytes(values)?;
        let to_key = |row| compute_sort_key(values.value(row), &self.common_prefix);
        let keys = Vec::from_iter((0..values.len()).map(to_key));
        let words = simd::map(&keys, to_leading_word);
        let ends = self.leading_words.find_ends(&words, None);
        let starts = simd::gather(&self.run_starts, &ends);
        let find_rank = |(row, &key): (usize, &u128)| {
            let (mut start, mut end) = (starts[row] as usize, ends[row] as usize);
            start += self.keys[start..end].partition_point(|&other| other < key);
            if self.keys.get(start) != Some(&key) {
                return 2 * start as u64;
            }
            // Most keys belong to one value, so the first comparison is with `start`.
            let (value, mut middle) = (values.value(row), start);
            while start < end {
                match self.values.value(middle).cmp(value) {
                    std::cmp::Ordering::Less => start = middle + 1,
                    std::cmp::Ordering::Equal => return 2 * middle as u64 + 1,
                    std::cmp::Ordering::Greater => end = middle,
                }
                middle = start.midpoint(end);
            }
            2 * start as u64
        };
        Ok(keys.iter().enumerate().map(find_rank).collect())
    }

    pub fn memory_size(&self) -> usize {
        self.values.get_buffer_memory_size()
            + size_of_val(&self.keys[..])
            + size_of_val(&self.run_starts[..])
            + self.leading_words.memory_size()
    }
}

/// Returns the 16 bytes of `value` after `common_prefix`. A greater value never has a smaller key.
fn compute_sort_key(value: &[u8], common_prefix: &[u8]) -> u128 {
    // An empty prefix is common, and would otherwise cost a call to `memcmp`.
    let suffix = match common_prefix {
        [] => Some(value),
        _ => value.strip_prefix(common_prefix),
    };
    let Some(suffix) = suffix else {
        return if value < common_prefix { 0 } else { u128::MAX };
    };
    u128::from_be_bytes(suffix.first_chunk().copied().unwrap_or_else(|| {
        let mut bytes = [0; KEY_BYTES];
        bytes[..suffix.len()].copy_from_slice(suffix);
        bytes
    }))
}

fn to_leading_word(key: u128) -> u64 {
    (key >> 64) as u64
}

/// Converts `array` to byte strings that have the order of its values.
fn to_ordered_bytes(array: &ArrayRef) -> Result<BinaryViewArray, ArrowError> {
    Ok(match array.data_type() {
        data_type if data_type.is_string() => {
            let strings = cast(array, &DataType::Utf8View)?;
            strings.as_string_view().clone().to_binary_view()
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            cast(array, &DataType::BinaryView)?.as_binary_view().clone()
        }
        data_type => {
            let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
            let rows = converter.convert_columns(std::slice::from_ref(array))?;
            BinaryViewArray::from_iter_values(rows.iter().map(|row| row.data()))
        }
    })
}
