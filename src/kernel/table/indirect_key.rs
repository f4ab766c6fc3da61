//! A hash table for keys wider than one word.

use std::hash::Hasher;
use std::ops::Range;

use arrow::array::Array;
use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

use super::MISS;
use super::inline_key::InlineKeyTable;
use crate::kernel::key::{Keys, Wide};
use crate::kernel::parallelism::Parallelism;
use crate::kernel::select::gather::fill_nulls;
use crate::kernel::simd;
use crate::kernel::simd::ColumnPrefetcher;

/// Looks up a key's 64-bit hash in an inline-key table, then verifies it with one key comparison.
#[derive(Debug)]
pub struct IndirectKeyTable {
    table: InlineKeyTable,
    keys: Keys,
    seed: u64,
}

impl IndirectKeyTable {
    pub fn new(keys: Keys, parallelism: Parallelism) -> Self {
        // One comparison suffices only if no two distinct keys share a hash, so seeds are tried
        // until there is no collision.
        let mut seed = 0;
        loop {
            let hashes = parallelism.concat(
                parallelism.map_chunks(keys.len(), |row_range| hash_keys(&keys, row_range, seed)),
            );
            let table = InlineKeyTable::new(&hashes, parallelism);
            let has_collision = |row_range: Range<usize>| {
                let mut entries =
                    table.find_entries(&hashes[row_range.clone()], &ColumnPrefetcher::default());
                verify_key_equality(&keys, &mut entries, &keys, row_range.start);
                entries.contains(&MISS)
            };
            if table.distinct_count() == keys.len()
                || !parallelism
                    .map_chunks(keys.len(), has_collision)
                    .contains(&true)
            {
                return Self { table, keys, seed };
            }
            seed += 1;
        }
    }

    pub fn find_entries(
        &self,
        keys: &Keys,
        row_range: Range<usize>,
        prefetcher: &ColumnPrefetcher,
    ) -> Vec<u32> {
        let mut entries = self
            .table
            .find_entries(&hash_keys(keys, row_range.clone(), self.seed), prefetcher);
        verify_key_equality(&self.keys, &mut entries, keys, row_range.start);
        entries
    }

    pub fn distinct_count(&self) -> usize {
        self.table.distinct_count()
    }

    pub fn memory_size(&self) -> usize {
        self.table.memory_size() + self.keys.memory_size()
    }
}

fn hash_keys(keys: &Keys, row_range: Range<usize>, seed: u64) -> Vec<u64> {
    match keys {
        Keys::Words(words) => words[row_range].to_vec(),
        Keys::Wide(words) => simd::map(&words[row_range], move |Wide { low, high }| {
            let mixed = (high ^ seed).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let mixed = (mixed ^ mixed >> 32).wrapping_mul(0x94d0_49bb_1331_11eb);
            low ^ mixed ^ mixed >> 32
        }),
        Keys::Bytes(bytes) => {
            let bytes = bytes.slice(row_range.start, row_range.len());
            let seeds = SharedSeed::from_u64(seed);
            let hash_bytes = |key: &[u8]| {
                let mut hasher = FoldHasher::with_seed(seed, &seeds);
                hasher.write(key);
                hasher.finish().wrapping_add(key.len() as u64)
            };
            bytes.bytes_iter().map(hash_bytes).collect()
        }
    }
}

/// Sets `entries[i]` to [`MISS`] if its build key differs from probe key `first_row + i`.
fn verify_key_equality(keys: &Keys, entries: &mut [u32], probe_keys: &Keys, first_row: usize) {
    /// Prefetch distance for string bytes, in rows.
    const PREFETCH_ROWS: usize = 32;
    // Gathering the build keys first lets their cache misses overlap.
    match (keys.take_rows(entries), probe_keys) {
        (Keys::Wide(build_keys), Keys::Wide(probe_keys)) => {
            let pairs = build_keys.iter().zip(&probe_keys[first_row..]);
            simd::run_vectorized(
                #[inline(always)]
                || {
                    for (entry, (build_key, probe_key)) in entries.iter_mut().zip(pairs) {
                        let difference =
                            build_key.low ^ probe_key.low | build_key.high ^ probe_key.high;
                        *entry = if difference == 0 { *entry } else { MISS };
                    }
                },
            );
        }
        (Keys::Bytes(build_keys), Keys::Bytes(probe_keys)) => {
            let probe_keys = probe_keys.slice(first_row, entries.len());
            let mut prefetch_keys = build_keys.bytes_iter().skip(PREFETCH_ROWS);
            let pairs = build_keys.bytes_iter().zip(probe_keys.bytes_iter());
            for (entry, (build_key, probe_key)) in entries.iter_mut().zip(pairs) {
                if let Some([byte, ..]) = prefetch_keys.next() {
                    simd::prefetch(byte);
                }
                if *entry != MISS && !are_bytes_equal(build_key, probe_key) {
                    *entry = MISS;
                }
            }
            fill_nulls(entries, probe_keys.nulls(), MISS);
        }
        // A one-word key is its own hash, so it needs no verification.
        _ => {}
    }
}

/// Equivalent to `a == b`, but avoids the `memcmp` call, whose overhead exceeds the comparison time
/// for typical key lengths.
#[inline(always)]
fn are_bytes_equal(a: &[u8], b: &[u8]) -> bool {
    let (Some(a_last), Some(b_last)) = (a.last_chunk::<16>(), b.last_chunk::<16>()) else {
        return a == b;
    };
    let mut blocks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    a.len() == b.len() && a_last == b_last && blocks.all(|(a, b)| a == b)
}
