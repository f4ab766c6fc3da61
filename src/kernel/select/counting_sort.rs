//! Groups row indexes by an integer key.

use itertools::Itertools;

use crate::kernel::simd;

/// Row indexes grouped by key.
///
/// ```text
/// keys [2, 0, 2, 0, 3]  ->  distinct_keys [0,    2,    3]
///                           offsets       [0,    2,    4, 5]
///                           row_indexes   [1, 3, 0, 2, 4]
/// ```
#[derive(Debug, PartialEq, Eq)]
pub struct GroupedRows<K> {
    /// In ascending order.
    pub distinct_keys: Vec<K>,
    /// The rows of `distinct_keys[i]` are `row_indexes[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<u32>,
    /// Ordered by key, then by index.
    pub row_indexes: Vec<u32>,
}

/// Stably sorts the indexes of `keys` by key. `keys.len()` must fit in a `u32`.
///
/// Falls back to a comparison sort if the maximum key is `keys.len()` or more, so that memory use
/// is proportional to the row count.
pub fn counting_sort<K>(keys: &[K]) -> GroupedRows<K>
where
    K: Copy + Ord + From<u32> + Into<u64>,
{
    let max_key = simd::run_vectorized(
        #[inline(always)]
        || keys.iter().fold(K::from(0), |max, &key| max.max(key)),
    );
    if max_key.into() >= keys.len() as u64 {
        return sort_sparse_keys(keys);
    }
    let to_index = |key: K| key.into() as usize;
    let mut write_offsets = vec![0u32; to_index(max_key) + 1];
    for &key in keys {
        write_offsets[to_index(key)] += 1;
    }
    let distinct_keys = simd::find_set_bits(&simd::build_mask(&write_offsets, |count| count > 0));
    let mut offsets = Vec::with_capacity(distinct_keys.len() + 1);
    let mut end = 0;
    for &key in &distinct_keys {
        offsets.push(end);
        end += std::mem::replace(&mut write_offsets[key as usize], end);
    }
    offsets.push(end);
    let mut row_indexes = vec![0; keys.len()];
    for (row_index, &key) in (0..).zip(keys) {
        let offset = &mut write_offsets[to_index(key)];
        row_indexes[*offset as usize] = row_index;
        *offset += 1;
    }
    GroupedRows {
        distinct_keys: distinct_keys.into_iter().map(K::from).collect(),
        offsets,
        row_indexes,
    }
}

fn sort_sparse_keys<K: Copy + Ord>(keys: &[K]) -> GroupedRows<K> {
    let get_key = |row_index: &u32| keys[*row_index as usize];
    let mut row_indexes = Vec::from_iter(0..keys.len() as u32);
    row_indexes.sort_by_key(get_key);
    let (mut distinct_keys, mut offsets, mut end) = (Vec::new(), vec![0], 0);
    for (row_count, key) in row_indexes.iter().map(get_key).dedup_with_count() {
        end += row_count as u32;
        distinct_keys.push(key);
        offsets.push(end);
    }
    GroupedRows {
        distinct_keys,
        offsets,
        row_indexes,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_keys_are_grouped_stably() {
        for max_key in [3, 4, 5, u64::MAX] {
            let expected = GroupedRows {
                distinct_keys: vec![0, 2, max_key],
                offsets: vec![0, 2, 4, 5],
                row_indexes: vec![1, 4, 0, 3, 2],
            };
            assert_eq!(counting_sort(&[2, 0, max_key, 2, 0]), expected);
        }
    }

    #[test]
    fn empty_input_has_no_groups() {
        let expected = GroupedRows {
            distinct_keys: vec![],
            offsets: vec![0],
            row_indexes: vec![],
        };
        assert_eq!(counting_sort::<u32>(&[]), expected);
    }
}
