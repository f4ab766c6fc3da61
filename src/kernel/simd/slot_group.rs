//! A cache-line-sized group of hash table slots, searched with one SIMD comparison.

use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};

use super::{InstructionSet, SimdLevel};
use crate::kernel::parallelism::Parallelism;

const SLOT_COUNT: usize = 5;

/// Five keys and their entries, in one cache line.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct SlotGroup {
    keys: [u64; SLOT_COUNT],
    /// The last element is the result for a key that is not in this group, so a search needs no
    /// branch.
    entries: [u32; SLOT_COUNT + 1],
}

impl SlotGroup {
    /// The entry of an empty slot, and the result for a key that is not in the table.
    const EMPTY: u32 = u32::MAX;

    /// The result for a key that is not in an overflowed group: probing continues in the next
    /// group.
    pub const OVERFLOW: u32 = u32::MAX - 1;

    const EMPTY_GROUP: Self = Self {
        keys: [0; SLOT_COUNT],
        entries: [Self::EMPTY; SLOT_COUNT + 1],
    };

    /// Allocates `group_count` groups. Each region of `groups_per_region` is initialized just
    /// before `fill_region` runs on it, so it is in the cache of the thread that fills it.
    pub fn build_by_region<R: Send>(
        group_count: usize,
        groups_per_region: usize,
        parallelism: Parallelism,
        fill_region: impl Fn(usize, &mut [Self]) -> R + Send + Sync,
    ) -> (Vec<Self>, Vec<R>) {
        let mut groups = Vec::with_capacity(group_count);
        let regions = groups.spare_capacity_mut()[..group_count].chunks_mut(groups_per_region);
        let results = parallelism.map(regions.enumerate(), |(index, region)| {
            region.fill(MaybeUninit::new(Self::EMPTY_GROUP));
            // SAFETY: the previous statement initialized `region`.
            fill_region(index, unsafe { region.assume_init_mut() })
        });
        // SAFETY: every region was initialized above.
        unsafe { groups.set_len(group_count) };
        (groups, results)
    }

    /// Returns the key and entry of each occupied slot.
    pub fn iter_occupied(&self) -> impl Iterator<Item = (u64, u32)> {
        let slots = self.keys.into_iter().zip(self.entries);
        slots.filter(|&(_, entry)| entry != Self::EMPTY)
    }

    /// Returns the entry of `key`, [`SlotGroup::OVERFLOW`] if it may be in the next group, or
    /// `u32::MAX` if it is not in the table.
    #[inline(always)]
    pub fn find_entry(&self, level: SimdLevel, key: u64) -> u32 {
        // Key 0 also matches an empty slot, whose `EMPTY` entry correctly reports a miss.
        self.entries[(self.match_slots(level, key) | 1 << SLOT_COUNT).trailing_zeros() as usize]
    }

    /// Computes [`SlotGroup::find_entry`] for each `keys[i]` in `groups[i]`.
    #[inline(always)]
    pub(super) fn find_16_entries(
        level: SimdLevel,
        groups: &[&Self; 16],
        keys: &[u64; 16],
    ) -> [u32; 16] {
        match level.0 {
            // SAFETY: `level` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => unsafe { x86::find_16_avx512(groups, keys) },
            // SAFETY: `level` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => unsafe { x86::find_16_avx2(groups, keys) },
            InstructionSet::Portable => {
                std::array::from_fn(|i| groups[i].find_entry(level, keys[i]))
            }
        }
    }

    /// Inserts `key`, which must not be in the group. If the group is full, marks it as overflowed
    /// and returns `false`.
    #[inline(always)]
    pub fn try_insert(&mut self, key: u64, entry: u32) -> bool {
        let occupied_count: usize = self.entries[..SLOT_COUNT]
            .iter()
            .map(|&entry| usize::from(entry != Self::EMPTY))
            .sum();
        if occupied_count < SLOT_COUNT {
            (self.keys[occupied_count], self.entries[occupied_count]) = (key, entry);
        } else {
            self.entries[SLOT_COUNT] = Self::OVERFLOW;
        }
        occupied_count < SLOT_COUNT
    }

    /// Replaces each occupied slot's entry with `new_entries[entry]`. `new_entries` must not be
    /// empty.
    #[inline]
    pub fn remap_entries(&mut self, new_entries: &[u32]) {
        for entry in &mut self.entries[..SLOT_COUNT] {
            let new_entry = new_entries[(*entry as usize).min(new_entries.len() - 1)];
            *entry = std::hint::select_unpredictable(*entry == Self::EMPTY, *entry, new_entry);
        }
    }

    /// Returns a bit mask of the slots that hold `key`. Bits from `SLOT_COUNT` up are arbitrary.
    #[inline(always)]
    fn match_slots(&self, level: SimdLevel, key: u64) -> u32 {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::*;
        match level.0 {
            // SAFETY: `level` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => unsafe {
                _mm512_cmpeq_epi64_mask(bytemuck::cast(*self), _mm512_set1_epi64(key as i64)).into()
            },
            // SAFETY: `level` proves that the CPU supports these instructions.
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => unsafe {
                let [first_four, _]: [__m256i; 2] = bytemuck::cast(*self);
                let equal = _mm256_cmpeq_epi64(first_four, _mm256_set1_epi64x(key as i64));
                _mm256_movemask_pd(_mm256_castsi256_pd(equal)) as u32
                    | u32::from(self.keys[4] == key) << 4
            },
            InstructionSet::Portable => (0..SLOT_COUNT).fold(0, |bits, slot| {
                bits | u32::from(self.keys[slot] == key) << slot
            }),
        }
    }
}

/// Replaces the entry of each non-matching slot with the group's last entry, so that the result is
/// the minimum entry. All data stays in vector registers, which is up to twice as fast as 16
/// separate searches.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::SlotGroup;

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn find_16_avx2(groups: &[&SlotGroup; 16], keys: &[u64; 16]) -> [u32; 16] {
        let to_vector = cast::<[u32; 8], __m256i>;
        let search_one = |i: usize| {
            let [front, back]: [__m256i; 2] = cast(*groups[i]);
            let equal = |half| cast(_mm256_cmpeq_epi64(half, _mm256_set1_epi64x(keys[i] as i64)));
            // Slots 0, 1 and 4 in the lower half, and 2 and 3 in the upper.
            let equal = _mm256_shuffle_ps::<0b10_00_10_00>(equal(front), equal(back));
            let offsets_from_last =
                _mm256_and_si256(cast(equal), to_vector([5, 4, 1, 0, 3, 2, 0, 0]));
            _mm256_permutevar8x32_epi32(
                back,
                _mm256_xor_si256(offsets_from_last, to_vector([7; 8])),
            )
        };
        let pairwise_min = |a: __m256i, b: __m256i| {
            let even = _mm256_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b));
            let odd = _mm256_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b));
            _mm256_min_epu32(cast(even), cast(odd))
        };
        let search_four = |i| {
            pairwise_min(
                pairwise_min(search_one(i), search_one(i + 1)),
                pairwise_min(search_one(i + 2), search_one(i + 3)),
            )
        };
        let mut found = [_mm256_setzero_si256(); 2];
        for (output, first) in found.iter_mut().zip([0, 8]) {
            let (a, b) = (search_four(first), search_four(first + 4));
            let lower = _mm256_permute2x128_si256::<0x20>(a, b);
            *output = _mm256_min_epu32(lower, _mm256_permute2x128_si256::<0x31>(a, b));
        }
        cast(found)
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn find_16_avx512(groups: &[&SlotGroup; 16], keys: &[u64; 16]) -> [u32; 16] {
        let to_vector = cast::<[u32; 16], __m512i>;
        let find_mismatches = |i: usize| {
            _mm512_cmpneq_epi64_mask(cast(*groups[i]), _mm512_set1_epi64(keys[i] as i64)).into()
        };
        // Produces eight lanes for each of groups `i` and `i + 1`.
        let search_two = |i: usize| {
            let entries = [
                10, 11, 12, 13, 14, 15, 15, 15, 26, 27, 28, 29, 30, 31, 31, 31,
            ];
            let last = [
                15, 15, 15, 15, 15, 15, 15, 15, 31, 31, 31, 31, 31, 31, 31, 31,
            ];
            let mismatch_mask = _mm512_kunpackb(find_mismatches(i + 1), find_mismatches(i));
            let lanes = _mm512_mask_blend_epi32(mismatch_mask, to_vector(entries), to_vector(last));
            _mm512_permutex2var_epi32(cast(*groups[i]), lanes, cast(*groups[i + 1]))
        };
        // Within each four lanes: the minimum of each adjacent pair of `a`, then of `b`.
        let pairwise_min = |a: __m512i, b: __m512i| {
            let even = _mm512_shuffle_ps::<0b10_00_10_00>(cast(a), cast(b));
            let odd = _mm512_shuffle_ps::<0b11_01_11_01>(cast(a), cast(b));
            _mm512_min_epu32(cast(even), cast(odd))
        };
        let search_eight = |i| {
            pairwise_min(
                pairwise_min(search_two(i), search_two(i + 2)),
                pairwise_min(search_two(i + 4), search_two(i + 6)),
            )
        };
        let (a, b) = (search_eight(0), search_eight(8));
        let first = [0, 8, 1, 9, 2, 10, 3, 11, 16, 24, 17, 25, 18, 26, 19, 27];
        let second = [4, 12, 5, 13, 6, 14, 7, 15, 20, 28, 21, 29, 22, 30, 23, 31];
        let select_lanes = |lanes| _mm512_permutex2var_epi32(a, to_vector(lanes), b);
        cast(_mm512_min_epu32(select_lanes(first), select_lanes(second)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_finds_inserted_keys() {
        let keys = [7, u64::MAX, 1, 0, 1 << 40, 9];
        // Group `n` receives inserts of the first `n` keys.
        let groups: [SlotGroup; 7] = std::array::from_fn(|n| {
            let mut group = SlotGroup::EMPTY_GROUP;
            for (entry, &key) in (0..).zip(&keys[..n]) {
                assert_eq!(group.try_insert(key, entry), entry < 5);
            }
            group
        });
        let expected_entry = |(group, key): (usize, usize)| match key < group.min(SLOT_COUNT) {
            true => key as u32,
            false if group > SLOT_COUNT => SlotGroup::OVERFLOW,
            false => SlotGroup::EMPTY,
        };
        for level in SimdLevel::list_supported() {
            for start in 0..42 {
                let lookups: [_; 16] = std::array::from_fn(|i| ((start + i) % 7, (start + i) % 6));
                let (groups, keys) = (lookups.map(|a| &groups[a.0]), lookups.map(|a| keys[a.1]));
                assert_eq!(
                    SlotGroup::find_16_entries(level, &groups, &keys),
                    lookups.map(expected_entry)
                );
                assert_eq!(
                    groups[0].find_entry(level, keys[0]),
                    expected_entry(lookups[0])
                );
            }
        }
    }
}
