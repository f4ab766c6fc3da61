//! Batched search in groups of sorted words.
//!
//! The high bits of a value select a slot of a directory, which holds the position of the first word
//! with those bits. Few words share a slot unless they are skewed, so one comparison with the next
//! four ends most searches. The rest advance through a binary search together, one level at a time,
//! so that no step is a branch and their cache misses overlap.

use itertools::{Itertools, izip};

use crate::kernel::simd;

/// The number of words that are compared at once.
const LANE_COUNT: usize = 4;

/// A group's directory has between half of this many slots per word, and this many.
const MAX_SLOTS_PER_WORD: usize = 2;

/// The slots need not span this fraction of the words at either end, so that a sentinel such as the
/// year 9999 does not put all other words in one slot.
const OUTLIER_DIVISOR: usize = 32;

/// How many searches ahead a slot's words are prefetched.
const PREFETCH_DISTANCE: usize = 32;

#[derive(Debug)]
pub struct SortedWords {
    /// Followed by `LANE_COUNT` words of padding.
    words: Vec<u64>,
    /// Followed by an empty group, which out-of-range group indexes select.
    groups: Vec<Group>,
    /// The position of the first word in each slot, followed by the end of the last.
    directory: Vec<u32>,
}

/// Maps the values of one group to its slots.
#[derive(Clone, Copy, Debug)]
struct Group {
    min: u64,
    first_slot: u32,
    /// Relative to `first_slot`.
    last_slot: u32,
    shift: u32,
}

impl Group {
    fn new(words: &[u64], first_slot: usize) -> Self {
        let mut group = Self {
            min: 0,
            first_slot: first_slot as u32,
            last_slot: 0,
            shift: 0,
        };
        if words.len() > LANE_COUNT {
            // Rows that match nothing have the largest word, and may be most of the group.
            let words = &words[..words.partition_point(|&word| word < u64::MAX).max(3)];
            let outlier_count = words.len().div_ceil(OUTLIER_DIVISOR);
            let last = words.len() - 1;
            let (low, high) = (words[outlier_count], words[last - outlier_count]);
            let margin = (high - low) / 4;
            group.min = words[0].max(low.saturating_sub(margin));
            let span = words[last].min(high.saturating_add(margin)) - group.min;
            let slot_width = span / (words.len() * MAX_SLOTS_PER_WORD) as u64 + 1;
            group.shift = slot_width.next_power_of_two().ilog2();
            group.last_slot = (span >> group.shift) as u32;
        }
        group
    }

    #[inline(always)]
    fn find_slot(self, value: u64) -> u32 {
        let slot = value.saturating_sub(self.min) >> self.shift;
        self.first_slot + slot.min(self.last_slot.into()) as u32
    }
}

impl SortedWords {
    /// Group `i` is `words[offsets[i]..offsets[i + 1]]`, which must be sorted.
    pub fn new(mut words: Vec<u64>, offsets: &[u32]) -> Self {
        let (mut groups, mut directory) = (Vec::with_capacity(offsets.len()), Vec::new());
        let last_offset = offsets.last().copied();
        for (start, end) in offsets.iter().copied().chain(last_offset).tuple_windows() {
            let group_words = &words[start as usize..end as usize];
            let group = Group::new(group_words, directory.len());
            directory.resize(directory.len() + group.last_slot as usize + 1, 0);
            for &word in group_words {
                directory[group.find_slot(word) as usize] += 1;
            }
            groups.push(group);
        }
        directory.push(0);
        directory.shrink_to_fit();
        let mut position = 0;
        for slot in &mut directory {
            position += std::mem::replace(slot, position);
        }
        words.reserve_exact(LANE_COUNT);
        words.extend([u64::MAX; LANE_COUNT]);
        Self {
            words,
            groups,
            directory,
        }
    }

    pub fn get_words(&self) -> &[u64] {
        &self.words
    }

    /// Returns, for each of `values`, the position after the last word of its group that is at most
    /// that value. Without `groups`, all values belong to group 0.
    pub fn find_ends(&self, values: &[u64], groups: Option<&[u32]>) -> Vec<u32> {
        let slots = match groups {
            None => {
                let group = self.groups[0];
                simd::map(values, move |value| group.find_slot(value))
            }
            Some(groups) => {
                let get_group = |index| self.groups[(self.groups.len() - 1).min(index as usize)];
                izip!(values, groups)
                    .map(|(&value, &group)| get_group(group).find_slot(value))
                    .collect()
            }
        };
        let mut ends = simd::gather(&self.directory, &slots);
        let slot_ends = simd::gather(&self.directory[1..], &slots);
        let mut is_unfinished = vec![false; values.len()];
        let words = &self.words[..];
        simd::run_vectorized(
            #[inline(always)]
            || compare_lanes(words, values, &mut ends, &slot_ends, &mut is_unfinished),
        );
        let unfinished = simd::find_set_bits(&simd::build_mask(&is_unfinished, |flag| flag));
        self.search_slots(&unfinished, values, &mut ends, &slot_ends);
        ends
    }

    /// Completes the searches at `indexes`, whose `positions` follow a word that is at most their
    /// value.
    fn search_slots(&self, indexes: &[u32], values: &[u64], positions: &mut [u32], ends: &[u32]) {
        let create_search = |&index: &u32| {
            let (index, base) = (index as usize, positions[index as usize] - 1);
            (values[index], base, ends[index] - base)
        };
        let mut searches = Vec::from_iter(indexes.iter().map(create_search));
        let max_len = searches.iter().map(|search| search.2).max().unwrap_or(1);
        for _ in 0..max_len.next_power_of_two().ilog2() {
            for (value, base, len) in &mut searches {
                let middle = *base + *len / 2;
                let is_within = self.words[middle as usize] <= *value;
                *base = std::hint::select_unpredictable(is_within, middle, *base);
                *len -= *len / 2;
            }
        }
        for (&index, (_, base, _)) in indexes.iter().zip(searches) {
            positions[index as usize] = base + 1;
        }
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.words[..])
            + size_of_val(&self.groups[..])
            + size_of_val(&self.directory[..])
    }
}

/// Advances each of `positions` over up to `LANE_COUNT` of `words`, and flags those that may have to
/// advance further.
#[inline(always)]
fn compare_lanes(
    words: &[u64],
    values: &[u64],
    positions: &mut [u32],
    slot_ends: &[u32],
    is_unfinished: &mut [bool],
) {
    for (index, (&value, &slot_end, flag)) in izip!(values, slot_ends, is_unfinished).enumerate() {
        if let Some(&position) = positions.get(index + PREFETCH_DISTANCE) {
            let lanes = &words[position as usize..][..LANE_COUNT];
            simd::prefetch(&lanes[0]);
            simd::prefetch(&lanes[LANE_COUNT - 1]);
        }
        let position = positions[index];
        let mut greater_lanes = 1u32 << LANE_COUNT;
        for (lane, &word) in words[position as usize..][..LANE_COUNT].iter().enumerate() {
            greater_lanes |= u32::from(word > value) << lane;
        }
        let step = greater_lanes.trailing_zeros();
        positions[index] = slot_end.min(position + step);
        *flag = (step == LANE_COUNT as u32) & (position + step < slot_end);
    }
}
