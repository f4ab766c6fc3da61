//! An open-addressing hash table with inline one-word keys. A lookup usually touches one cache
//! line, whose address is known early enough to prefetch.
//!
//! A key is stored in its initial slot group or, if that is full, in the next group with a free
//! slot, wrapping around.

use std::ops::Range;
use std::sync::OnceLock;

use super::MISS;
use super::bloom::BloomFilter;
use crate::kernel::parallelism::{CHUNK_ROWS, Parallelism};
use crate::kernel::simd;
use crate::kernel::simd::{ColumnPrefetcher, SimdLevel, SlotGroup};

/// A table of up to this many slot groups (512 KiB) stays in the CPU cache.
const MAX_CACHED_GROUPS: usize = 1 << 13;

/// Number of keys whose slot groups are prefetched together before they are inserted.
const INSERT_BLOCK_SIZE: usize = 64;

/// The first `SAMPLE_ROWS` keys of a batch estimate its hit rate. The Bloom filter is used if at
/// most `BLOOM_MAX_SAMPLE_HITS` of them hit, since a filter test costs about half a cached lookup.
const SAMPLE_ROWS: usize = 32;
const BLOOM_MAX_SAMPLE_HITS: usize = 6;

#[derive(Debug)]
pub struct InlineKeyTable {
    groups: Vec<SlotGroup>,
    distinct_count: usize,
    /// Built lazily, for the first batch in which most keys miss.
    bloom: OnceLock<BloomFilter>,
}

#[derive(Clone, Copy)]
struct PendingInsert {
    key: u64,
    row: u32,
    group_index: u32,
}

impl InlineKeyTable {
    pub fn new(keys: &[u64], parallelism: Parallelism) -> Self {
        // At 2.25 keys per group, under 2% of keys overflow their initial group. Small tables use a
        // lower load factor.
        let group_count = (keys.len() * 4 / 9).max(keys.len().min(MAX_CACHED_GROUPS / 2)) + 1;

        // Build by region: each region fits in the CPU cache and is written by a single thread.
        let groups_per_region = (group_count / 256)
            .max(MAX_CACHED_GROUPS / 2)
            .next_power_of_two();
        let chunks = parallelism.map_chunks(keys.len(), |row_range| {
            partition_by_region(keys, row_range, group_count, groups_per_region)
        });
        let (mut groups, regions) = SlotGroup::build_by_region(
            group_count,
            groups_per_region,
            parallelism,
            |region, groups| {
                let items = chunks.iter().map(|chunk| &chunk[region][..]);
                insert_keys(groups, region * groups_per_region, items)
            },
        );
        let mut distinct_count = 0;
        for (inserted_count, mut overflow) in regions {
            distinct_count += inserted_count;
            while !overflow.is_empty() {
                let (inserted_count, wrapped) =
                    insert_keys(&mut groups, 0, [&overflow[..]].into_iter());
                distinct_count += inserted_count;
                overflow = wrapped
                    .into_iter()
                    .map(|item| PendingInsert {
                        group_index: 0,
                        ..item
                    })
                    .collect();
            }
        }
        Self {
            groups,
            distinct_count,
            bloom: OnceLock::new(),
        }
    }

    pub fn find_entries(&self, keys: &[u64], prefetcher: &ColumnPrefetcher) -> Vec<u32> {
        let no_prefetch = &ColumnPrefetcher::default();
        let count_hits = |sample| {
            let entries = simd::probe_groups(&self.groups, sample, 0, no_prefetch);
            entries.iter().filter(|&&entry| entry != MISS).count()
        };
        if keys.len() < 16 * SAMPLE_ROWS || count_hits(&keys[..SAMPLE_ROWS]) > BLOOM_MAX_SAMPLE_HITS
        {
            return self.probe_keys(keys, prefetcher);
        }
        let build_bloom_filter = || {
            BloomFilter::new(
                self.groups
                    .iter()
                    .flat_map(SlotGroup::iter_occupied)
                    .map(|(key, _)| key),
                self.distinct_count,
            )
        };
        let candidate_rows = self
            .bloom
            .get_or_init(build_bloom_filter)
            .find_candidate_rows(keys);
        let found = self.probe_keys(&simd::gather(keys, &candidate_rows), no_prefetch);
        let mut entries = vec![MISS; keys.len()];
        for (&row, entry) in candidate_rows.iter().zip(found) {
            entries[row as usize] = entry;
        }
        entries
    }

    /// Keys whose initial group overflowed are probed in later passes, which keeps the main loop
    /// branch-free.
    fn probe_keys(&self, keys: &[u64], prefetcher: &ColumnPrefetcher) -> Vec<u32> {
        let find_overflows =
            |entries: &[u32]| simd::build_mask(entries, |entry| entry == SlotGroup::OVERFLOW);
        let mut entries = simd::probe_groups(&self.groups, keys, 0, prefetcher);
        let (mut pending_rows, mut probe_distance) =
            (simd::find_set_bits(&find_overflows(&entries)), 0);
        while !pending_rows.is_empty() {
            probe_distance += 1;
            let keys = simd::gather(keys, &pending_rows);
            let found = simd::probe_groups(
                &self.groups,
                &keys,
                probe_distance,
                &ColumnPrefetcher::default(),
            );
            for (&row, &entry) in pending_rows.iter().zip(&found) {
                entries[row as usize] = entry;
            }
            pending_rows = simd::compress(&pending_rows, &find_overflows(&found));
        }
        entries
    }

    /// Replaces each entry with `new_entries[entry]`.
    pub fn remap_entries(&mut self, new_entries: &[u32], parallelism: Parallelism) {
        let regions = self.groups.chunks_mut(CHUNK_ROWS / 2);
        parallelism.map(regions, |groups| {
            groups
                .iter_mut()
                .for_each(|group| group.remap_entries(new_entries))
        });
    }

    pub fn distinct_count(&self) -> usize {
        self.distinct_count
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.groups[..]) + self.distinct_count * BloomFilter::BYTES_PER_KEY
    }
}

fn partition_by_region(
    keys: &[u64],
    row_range: Range<usize>,
    group_count: usize,
    groups_per_region: usize,
) -> Vec<Vec<PendingInsert>> {
    let (keys, region_count) = (
        &keys[row_range.clone()],
        group_count.div_ceil(groups_per_region),
    );
    let capacity = keys.len() * groups_per_region.min(group_count) / group_count * 9 / 8 + 32;
    let mut items: Vec<_> = (0..region_count)
        .map(|_| Vec::with_capacity(capacity))
        .collect();
    let shift = groups_per_region.trailing_zeros();
    let group_indexes = simd::map(keys, move |key| {
        simd::initial_group_index(key, group_count as u32)
    });
    for ((&key, group_index), row) in keys.iter().zip(group_indexes).zip(row_range.start as u32..) {
        items[group_index as usize >> shift].push(PendingInsert {
            key,
            row,
            group_index,
        });
    }
    items
}

/// Inserts `items` into `groups`, a slice of the table that starts at `first_group_index`. Returns
/// the number of new keys and the items that overflowed past the end of the slice.
fn insert_keys<'a>(
    groups: &mut [SlotGroup],
    first_group_index: usize,
    items: impl Iterator<Item = &'a [PendingInsert]>,
) -> (usize, Vec<PendingInsert>) {
    let (mut inserted_count, mut overflow) = (0, Vec::new());
    SimdLevel::detect().run_specialized(
        #[inline(always)]
        |level| {
            for items in items.flat_map(|items| items.chunks(INSERT_BLOCK_SIZE)) {
                for item in items {
                    simd::prefetch(&groups[item.group_index as usize - first_group_index]);
                }
                'items: for item in items {
                    for group in &mut groups[item.group_index as usize - first_group_index..] {
                        if !matches!(
                            group.find_entry(level, item.key),
                            MISS | SlotGroup::OVERFLOW
                        ) {
                            continue 'items;
                        }
                        if group.try_insert(item.key, item.row) {
                            inserted_count += 1;
                            continue 'items;
                        }
                    }
                    overflow.push(*item);
                }
            }
        },
    );
    (inserted_count, overflow)
}
