//! Batched key lookup in a table of [`SlotGroup`]s.
//!
//! One software-pipelined loop overlaps the memory loads of keys, slot groups and other columns. In
//! successive iterations, a block of keys is prefetched, hashed, has its groups prefetched, and is
//! searched.

use super::{ColumnPrefetcher, SimdLevel, SlotGroup, prefetch, prefetch_l2};

const BLOCK_SIZE: usize = 32;

/// Number of blocks in flight: hashed but not yet searched.
const RING_SIZE: usize = 4;

/// Prefetch distance for the probe keys themselves, in keys.
const KEY_PREFETCH_DISTANCE: usize = 384;

/// Returns the index in `0..group_count` of the first slot group to probe for `key`.
///
/// The hash has two rounds because packed keys are far from uniform. It uses only 32-bit
/// multiplications, which AVX2 provides.
#[inline(always)]
pub fn initial_group_index(key: u64, group_count: u32) -> u32 {
    let low_32_bits = |word: u64| word & u64::from(u32::MAX);
    let hash = (low_32_bits(key) * 0x9e37_79b1) ^ ((key >> 32) * 0x85eb_ca6b);
    let hash = low_32_bits(hash ^ hash >> 32) * 0xc2b2_ae35;
    ((low_32_bits(hash) * u64::from(group_count)) >> 32) as u32
}

/// For each key, searches the group `probe_distance` after its initial group, wrapping around, and
/// returns the result of [`SlotGroup::find_entry`].
pub fn probe_groups(
    groups: &[SlotGroup],
    keys: &[u64],
    probe_distance: u32,
    prefetcher: &ColumnPrefetcher,
) -> Vec<u32> {
    probe_groups_with_level(
        SimdLevel::detect(),
        groups,
        keys,
        probe_distance,
        prefetcher,
    )
}

fn probe_groups_with_level(
    level: SimdLevel,
    groups: &[SlotGroup],
    keys: &[u64],
    probe_distance: u32,
    prefetcher: &ColumnPrefetcher,
) -> Vec<u32> {
    let group_count = groups.len() as u32;
    assert!(group_count > 0 && groups.len() <= i32::MAX as usize);
    let probe_distance = probe_distance % group_count;
    let get_group = move |key| {
        let group_index =
            u64::from(initial_group_index(key, group_count)) + u64::from(probe_distance);
        // SAFETY: `group_index < 2 * group_count`, so the minimum is less than `group_count`.
        unsafe {
            groups.get_unchecked(
                group_index.min(group_index.wrapping_sub(group_count.into())) as usize,
            )
        }
    };
    let (blocks, remaining_keys) = keys.as_chunks::<BLOCK_SIZE>();
    let mut entries = vec![0; keys.len()];
    let (entry_blocks, remaining_entries) = entries.as_chunks_mut::<BLOCK_SIZE>();
    level.run_specialized(
        #[inline(always)]
        move |level| {
            let mut ring = [[&groups[0]; BLOCK_SIZE]; RING_SIZE];
            for iteration in 0..blocks.len() + RING_SIZE {
                let (search_slot, prefetch_slot) = (
                    iteration % RING_SIZE,
                    (iteration + RING_SIZE - 1) % RING_SIZE,
                );
                for half in 0..BLOCK_SIZE / 16 {
                    for group in ring[prefetch_slot].as_chunks::<16>().0[half] {
                        prefetch(group);
                    }
                    if let Some(block) = iteration.checked_sub(RING_SIZE) {
                        let groups = &ring[search_slot].as_chunks().0[half];
                        let keys = &blocks[block].as_chunks().0[half];
                        entry_blocks[block].as_chunks_mut().0[half] =
                            SlotGroup::find_16_entries(level, groups, keys);
                    }
                }
                if let Some(keys) = blocks.get(iteration) {
                    for (group, &key) in ring[search_slot].iter_mut().zip(keys) {
                        *group = get_group(key);
                    }
                    for i in (0..BLOCK_SIZE).step_by(8) {
                        prefetch_l2(keys.as_ptr().wrapping_add(KEY_PREFETCH_DISTANCE + i));
                    }
                    prefetcher.prefetch_rows(iteration * BLOCK_SIZE, BLOCK_SIZE);
                }
            }
            for (entry, &key) in remaining_entries.iter_mut().zip(remaining_keys) {
                *entry = get_group(key).find_entry(level, key);
            }
        },
    );
    entries
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::kernel::parallelism::Parallelism;

    #[test]
    fn every_level_probes_the_expected_group() {
        let mut rng = StdRng::seed_from_u64(1);
        for (group_count, key_count) in [(1, 40), (3, 0), (7, 31), (50, 32), (50, 129), (200, 1000)]
        {
            let keys: Vec<u64> = (0..key_count).map(|_| rng.random_range(0..500)).collect();
            let (mut groups, _) = SlotGroup::build_by_region(
                group_count,
                group_count,
                Parallelism::Serial,
                |_, _| (),
            );
            for key in (0..500).step_by(2) {
                let group_index =
                    initial_group_index(key, group_count as u32) as usize + key as usize % 4 / 2;
                groups[group_index % group_count].try_insert(key, key as u32);
            }
            for (level, probe_distance) in
                itertools::iproduct!(SimdLevel::list_supported(), [0, 1, 201])
            {
                let group = |key| {
                    &groups[(initial_group_index(key, group_count as u32) + probe_distance)
                        as usize
                        % group_count]
                };
                let expected = keys.iter().map(|&key| group(key).find_entry(level, key));
                let actual = probe_groups_with_level(
                    level,
                    &groups,
                    &keys,
                    probe_distance,
                    &ColumnPrefetcher::default(),
                );
                assert_eq!(actual, Vec::from_iter(expected));
            }
        }
    }
}
