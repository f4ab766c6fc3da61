//! Looks up sorted probe keys in sorted build keys by merging, without a hash table.

use arrow::array::Array;

use super::MISS;
use crate::kernel::key::{Keys, Word};
use crate::kernel::simd::{self, SimdLevel};

/// Above this ratio of build keys to probe keys, galloping search is faster than a linear merge.
const GALLOP_RATIO: usize = 16;

/// Number of independent merges that are interleaved, because each step of a merge depends on the
/// previous one.
const MERGE_INTERLEAVE: usize = 4;

/// Returns the index of each of `probe_keys` in `keys`, or [`MISS`]. `keys` must be distinct.
pub fn find_entries(keys: &Keys, probe_keys: Keys) -> Vec<u32> {
    match (keys, probe_keys) {
        (Keys::Words(keys), Keys::Words(probe_keys)) => {
            find_words(SimdLevel::detect(), keys, probe_keys.into())
        }
        (Keys::Wide(keys), Keys::Wide(probe_keys)) => find_packed(keys, probe_keys, |_, _, _, _| 0),
        (Keys::Bytes(keys), Keys::Bytes(probe_keys)) => {
            let mut key_index = 0;
            let mut find_key = |key: &[u8]| {
                key_index = gallop_search(key_index, keys.len(), |i| keys.value(i) < key);
                (key_index < keys.len() && keys.value(key_index) == key).then_some(key_index as u32)
            };
            probe_keys
                .iter()
                .map(|key| key.and_then(&mut find_key).unwrap_or(MISS))
                .collect()
        }
        // Not reached: build and probe keys come from one codec, so they have the same
        // representation.
        (_, probe_keys) => vec![MISS; probe_keys.len()],
    }
}

/// Returns the first index in `start..end` for which `is_before_target` is false, or `end`. The
/// time is logarithmic in the distance from `start`.
pub fn gallop_search(start: usize, end: usize, is_before_target: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high, mut step) = (start, start, 1);
    while high < end && is_before_target(high) {
        (low, high, step) = (high + 1, end.min(high + step), step * 2);
    }
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if is_before_target(middle) {
            (middle + 1, high)
        } else {
            (low, middle)
        };
    }
    low
}

fn find_words(level: SimdLevel, keys: &[u64], probe_keys: Vec<u64>) -> Vec<u32> {
    find_packed(keys, probe_keys, |keys, base_index, probe_keys, entries| {
        simd::merge_blocks(level, keys, base_index, probe_keys, entries)
    })
}

fn find_packed<W: Word>(
    keys: &[W],
    mut probe_keys: Vec<W>,
    merge_prefix: impl Fn(&[W], u32, &[W], &mut [u32]) -> usize,
) -> Vec<u32> {
    // `OUT_OF_RANGE` words break the sort order, so each is replaced with the preceding word and
    // its entry is reset to `MISS` at the end.
    let out_of_range_rows = simd::find_set_bits(&simd::build_mask(&probe_keys, |word| {
        word == W::OUT_OF_RANGE
    }));
    for row in out_of_range_rows.iter().map(|&row| row as usize) {
        probe_keys[row] = row
            .checked_sub(1)
            .map_or(W::default(), |previous_row| probe_keys[previous_row]);
    }
    let mut entries = vec![MISS; probe_keys.len()];
    if let (Some(first), Some(last)) = (probe_keys.first(), probe_keys.last()) {
        let start = keys.partition_point(|key| key < first);
        let keys = &keys[..keys.partition_point(|key| key <= last)];
        if keys.len() - start > probe_keys.len() * GALLOP_RATIO {
            find_by_galloping(keys, start, &probe_keys, &mut entries);
        } else {
            let merged_count =
                merge_prefix(&keys[start..], start as u32, &probe_keys, &mut entries);
            merge_interleaved(
                keys,
                &probe_keys[merged_count..],
                &mut entries[merged_count..],
            );
        }
    }
    out_of_range_rows
        .into_iter()
        .for_each(|row| entries[row as usize] = MISS);
    entries
}

fn find_by_galloping<W: Word>(
    keys: &[W],
    mut key_index: usize,
    probe_keys: &[W],
    entries: &mut [u32],
) {
    for (entry, word) in entries.iter_mut().zip(probe_keys) {
        key_index = gallop_search(key_index, keys.len(), |i| keys[i] < *word);
        *entry = if keys.get(key_index) == Some(word) {
            key_index as u32
        } else {
            MISS
        };
    }
}

/// A branchless two-pointer merge, interleaved over [`MERGE_INTERLEAVE`] segments of `probe_keys`.
fn merge_interleaved<W: Word>(keys: &[W], probe_keys: &[W], entries: &mut [u32]) {
    let segment_start = |segment: usize| probe_keys.len() * segment / MERGE_INTERLEAVE;
    let mut cursors: [(usize, usize); MERGE_INTERLEAVE] = std::array::from_fn(|segment| {
        let row = segment_start(segment);
        (
            row,
            probe_keys
                .get(row)
                .map_or(0, |word| keys.partition_point(|key| key < word)),
        )
    });
    loop {
        let count_safe_steps = |(segment, &(row, key_index)): (usize, &(usize, usize))| {
            (segment_start(segment + 1) - row).min(keys.len() - key_index)
        };
        let Some(step_count @ 1..) = cursors.iter().enumerate().map(count_safe_steps).min() else {
            break;
        };
        for _ in 0..step_count {
            for (row, key_index) in &mut cursors {
                let (word, key) = (probe_keys[*row], keys[*key_index]);
                entries[*row] =
                    std::hint::select_unpredictable(word == key, *key_index as u32, MISS);
                *row += usize::from(word <= key);
                *key_index += usize::from(word > key);
            }
        }
    }
    for (segment, (row, key_index)) in cursors.into_iter().enumerate() {
        let remaining_rows = row..segment_start(segment + 1);
        find_by_galloping(
            keys,
            key_index,
            &probe_keys[remaining_rows.clone()],
            &mut entries[remaining_rows],
        );
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_level_agrees_with_binary_search() {
        let mut rng = StdRng::seed_from_u64(2);
        for _ in 0..300 {
            let range = rng.random_range(1..2000);
            let mut generate_sorted = |max_len: usize| {
                let len = rng.random_range(0..max_len);
                let mut words: Vec<u64> = (0..len).map(|_| rng.random_range(0..range)).collect();
                words.sort();
                words
            };
            let (mut keys, mut probe_keys) = (generate_sorted(1000), generate_sorted(300));
            keys.dedup();
            probe_keys
                .iter_mut()
                .step_by(7)
                .for_each(|word| *word = u64::OUT_OF_RANGE);
            let search = |word| {
                keys.binary_search(word)
                    .map_or(MISS, |key_index| key_index as u32)
            };
            let expected: Vec<u32> = probe_keys.iter().map(search).collect();
            for level in SimdLevel::list_supported() {
                assert_eq!(find_words(level, &keys, probe_keys.clone()), expected);
            }
        }
    }
}
