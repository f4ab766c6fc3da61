//! Merges two sorted key lists in SIMD blocks.

use super::{InstructionSet, SimdLevel};

/// Looks up a prefix of `probe_keys` in `keys` and returns the prefix length, which is 0 if `level`
/// has no SIMD implementation. Both lists must be sorted, and `keys` must be distinct.
///
/// Each element of `entries` in the prefix becomes `base_index` plus the key's index, or `u32::MAX`
/// if the key is absent. Later elements are arbitrary. The caller's scalar merge is the fallback
/// and also handles the remaining keys.
pub fn merge_blocks(
    level: SimdLevel,
    keys: &[u64],
    base_index: u32,
    probe_keys: &[u64],
    entries: &mut [u32],
) -> usize {
    match level.0 {
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => unsafe {
            avx512::merge_blocks(keys, base_index, probe_keys, entries)
        },
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => 0,
        InstructionSet::Portable => {
            let _ = (keys, base_index, probe_keys, entries);
            0
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// Each iteration runs an in-register binary search for 8 probe keys among 16 build keys.
    #[target_feature(enable = "avx512f,avx512vl,popcnt")]
    pub fn merge_blocks(
        keys: &[u64],
        base_index: u32,
        probe_keys: &[u64],
        entries: &mut [u32],
    ) -> usize {
        let (mut probe_offset, mut key_offset) = (0, 0);
        while let (Some(probe_block), Some(key_block)) = (
            probe_keys[probe_offset..].first_chunk::<8>(),
            keys[key_offset..].first_chunk::<16>(),
        ) {
            let probe_vector: __m512i = cast(*probe_block);
            let [low, high]: [__m512i; 2] = cast(*key_block);
            let select_keys = |rank| _mm512_permutex2var_epi64(low, rank, high);
            let mut rank = _mm512_setzero_si512();
            for step in [8, 4, 2, 1] {
                let pivot = select_keys(_mm512_or_si512(rank, _mm512_set1_epi64(step - 1)));
                let pivot_is_less = _mm512_cmplt_epu64_mask(pivot, probe_vector);
                rank = _mm512_mask_or_epi64(rank, pivot_is_less, rank, _mm512_set1_epi64(step));
            }
            let found = _mm256_mask_add_epi32(
                _mm256_set1_epi32(-1),
                _mm512_cmpeq_epu64_mask(select_keys(rank), probe_vector),
                _mm512_cvtepi64_epi32(rank),
                _mm256_set1_epi32((base_index + key_offset as u32) as i32),
            );
            entries[probe_offset..probe_offset + 8].copy_from_slice(&cast::<_, [u32; 8]>(found));

            let last_key = _mm512_set1_epi64(key_block[15] as i64);
            let last_probe_key = _mm512_set1_epi64(probe_block[7] as i64);
            let count_less =
                |half| _mm512_cmplt_epu64_mask(half, last_probe_key).count_ones() as usize;
            probe_offset += _mm512_cmple_epu64_mask(probe_vector, last_key).count_ones() as usize;
            key_offset += count_less(low) + count_less(high);
        }
        probe_offset
    }
}
