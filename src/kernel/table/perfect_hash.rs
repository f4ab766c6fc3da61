//! A perfect hash table for dense integer keys.
//!
//! A key's slot index is the key itself or, for sparser keys, its rank in a bitmap. If the build
//! keys are ascending, the slot index is the entry. Otherwise it indexes an array of entries.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{LookupMode, MISS};
use crate::kernel::parallelism::Parallelism;
use crate::kernel::simd::{gather, map, zip_in_place};

/// Up to this ratio of key range to key count, a ranked bitmap is no larger than an inline-key
/// table.
const BITMAP_RANGE_PER_KEY: u64 = 128;

/// Up to this key range, a bitmap stays in the CPU cache, so sparser keys are accepted.
const MAX_CACHED_RANGE: u64 = 1 << 20;

/// Below this ratio of key range to key count, an array with gaps is used, which avoids the
/// bitmap's extra load.
const ARRAY_RANGE_PER_KEY: u64 = 2;

#[derive(Debug)]
pub struct PerfectHashTable {
    max_key: u32,
    /// One block per 32 keys: presence bits in the low half, the number of preceding keys in the
    /// high half. The last block is empty.
    bitmap: Option<Vec<u64>>,
    /// The entry for each slot index, followed by one [`MISS`].
    entries: Option<Vec<u32>>,
    distinct_count: usize,
}

/// Returns the maximum key range for which `key_count` keys use a perfect hash table.
pub fn max_dense_range(key_count: usize) -> u64 {
    let key_count = key_count as u64;
    let max_range = (key_count * BITMAP_RANGE_PER_KEY).max(MAX_CACHED_RANGE.min(key_count * 4096));
    max_range.min(i32::MAX as u64)
}

impl PerfectHashTable {
    /// Returns `None` if the maximum key exceeds [`max_dense_range`].
    pub fn try_new(
        keys: &[u64],
        lookup_mode: LookupMode,
        parallelism: Parallelism,
    ) -> Option<Self> {
        let chunks = parallelism.map_chunks(keys.len(), |row_range| {
            let is_ascending =
                keys[row_range.start.saturating_sub(1)..row_range.end].is_sorted_by(|a, b| a < b);
            (
                keys[row_range]
                    .iter()
                    .fold(0, |max_key, &key| key.max(max_key)),
                is_ascending,
            )
        });
        let max_key = chunks.iter().map(|chunk| chunk.0).max().unwrap_or(0);
        let is_ascending = chunks.iter().all(|chunk| chunk.1);
        let key_count = keys.len() as u64;
        if max_key > max_dense_range(keys.len()) {
            return None;
        }
        let mut table = Self {
            max_key: max_key as u32,
            bitmap: None,
            entries: None,
            distinct_count: keys.len(),
        };
        if is_ascending && max_key + 1 == key_count {
            return Some(table);
        }
        let mut slot_count = max_key as usize + 1;
        if lookup_mode == LookupMode::Exists || max_key >= key_count * ARRAY_RANGE_PER_KEY {
            let (bitmap, distinct_count) = build_ranked_bitmap(keys, max_key, parallelism);
            (table.bitmap, table.distinct_count, slot_count) =
                (Some(bitmap), distinct_count, distinct_count);
        }
        if lookup_mode == LookupMode::RowIndex && !(is_ascending && table.bitmap.is_some()) {
            let entries: Vec<_> = (0..=slot_count).map(|_| AtomicU32::new(MISS)).collect();
            parallelism.map_chunks(keys.len(), |row_range| {
                for (slot_index, row) in table
                    .to_slot_indexes(saturate_to_u32(&keys[row_range.clone()]))
                    .into_iter()
                    .zip(row_range)
                {
                    entries[slot_index as usize].store(row as u32, Relaxed);
                }
            });
            let entries: Vec<_> = entries.into_iter().map(AtomicU32::into_inner).collect();
            table.distinct_count = entries.iter().filter(|&&entry| entry != MISS).count();
            table.entries = Some(entries);
        }
        Some(table)
    }

    /// Takes 32-bit `keys`, which halves the cost of encoding and reading them.
    pub fn find_entries(&self, keys: Vec<u32>) -> Vec<u32> {
        let slot_indexes = self.to_slot_indexes(keys);
        match &self.entries {
            Some(entries) => gather(entries, &slot_indexes),
            None => slot_indexes,
        }
    }

    /// Whether lookups already read an entry array, so that remapping entries adds no lookup cost.
    pub fn has_entries(&self) -> bool {
        self.entries.is_some()
    }

    /// Replaces each entry with `new_entries[entry]`.
    pub fn remap_entries(&mut self, new_entries: &[u32]) {
        self.entries = Some(match &self.entries {
            None => [&new_entries[..self.distinct_count], &[MISS]].concat(),
            Some(entries) => gather(&[new_entries, &[MISS]].concat(), entries),
        });
    }

    /// Keys above `max_key` are clamped by `gather` to the last block or entry, which is a miss.
    fn to_slot_indexes(&self, mut keys: Vec<u32>) -> Vec<u32> {
        let max_key = self.max_key;
        match (&self.bitmap, &self.entries) {
            (None, Some(_)) => keys,
            (None, None) => map(&keys, move |key| if key <= max_key { key } else { MISS }),
            (Some(bitmap), _) => {
                let blocks = gather(bitmap, &map(&keys, |key| key / 32));
                zip_in_place(&mut keys, &blocks, |key, block| {
                    let (bit, present, preceding_count) =
                        (key % 32, block as u32, (block >> 32) as u32);
                    let rank = preceding_count + (present & ((1 << bit) - 1)).count_ones();
                    if present >> bit & 1 == 1 { rank } else { MISS }
                });
                keys
            }
        }
    }

    pub fn distinct_count(&self) -> usize {
        self.distinct_count
    }

    pub fn kind_name(&self) -> &'static str {
        if self.bitmap.is_some() {
            "bitmap"
        } else {
            "array"
        }
    }

    pub fn memory_size(&self) -> usize {
        self.bitmap.as_deref().map_or(0, size_of_val)
            + self.entries.as_deref().map_or(0, size_of_val)
    }
}

pub fn saturate_to_u32(keys: &[u64]) -> Vec<u32> {
    map(keys, |key| key.min(MISS.into()) as u32)
}

/// Returns the ranked bitmap of `keys` and the number of distinct keys.
fn build_ranked_bitmap(keys: &[u64], max_key: u64, parallelism: Parallelism) -> (Vec<u64>, usize) {
    let blocks: Vec<_> = (0..max_key / 32 + 2).map(|_| AtomicU64::new(0)).collect();
    parallelism.map_chunks(keys.len(), |row_range| {
        for block_keys in keys[row_range].chunk_by(|a, b| a / 32 == b / 32) {
            let bits = block_keys
                .iter()
                .fold(0, |bits, key| bits | 1 << (key % 32));
            let block = &blocks[block_keys[0] as usize / 32];
            // An atomic read-modify-write costs several loads, and duplicate keys do not need one.
            if block.load(Relaxed) & bits != bits {
                block.fetch_or(bits, Relaxed);
            }
        }
    });
    let mut distinct_count = 0;
    let ranked = blocks
        .into_iter()
        .map(AtomicU64::into_inner)
        .map(|present| {
            let preceding_count = distinct_count;
            distinct_count += u64::from(present.count_ones());
            preceding_count << 32 | present
        });
    (ranked.collect(), distinct_count as usize)
}
