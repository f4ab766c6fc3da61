//! Converts a bit mask to row indexes or to the selected values.

use arrow::buffer::BooleanBuffer;
use bytemuck::Pod;

use super::{InstructionSet, SimdLevel, gather};

/// Returns the index of each set bit in `mask`.
pub fn find_set_bits(mask: &BooleanBuffer) -> Vec<u32> {
    find_set_bits_with_level(SimdLevel::detect(), mask)
}

/// Returns the elements of `values` whose bit in `mask` is set.
pub fn compress<T: Pod + Default>(values: &[T], mask: &BooleanBuffer) -> Vec<T> {
    compress_with_level(SimdLevel::detect(), values, mask)
}

/// For each byte, the indexes of its set bits.
pub static SET_BIT_INDEXES: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut remaining_bits, mut count) = (byte as u8, 0);
        while remaining_bits != 0 {
            table[byte][count] = remaining_bits.trailing_zeros() as u8;
            remaining_bits &= remaining_bits - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

/// Returns `mask` as 64-bit words, with the last one zero-padded.
pub(super) fn mask_to_words(mask: &BooleanBuffer) -> Vec<u64> {
    let chunks = mask.bit_chunks();
    chunks.iter().chain([chunks.remainder_bits()]).collect()
}

fn find_set_bits_with_level(level: SimdLevel, mask: &BooleanBuffer) -> Vec<u32> {
    let mask_words = mask_to_words(mask);
    level.run_specialized(
        #[inline(always)]
        |level| {
            let mut set_bit_count = 0;
            for word in &mask_words {
                set_bit_count += word.count_ones() as usize;
            }
            // Each step stores a full vector and advances by its number of set bits, so the output
            // needs one vector of padding.
            let mut output = vec![0u32; set_bit_count + 16];
            let mut end = 0;
            for (i, &word) in mask_words.iter().enumerate() {
                let (base, remaining_output) = (64 * i as u32, &mut output[end..]);
                match level.0 {
                    _ if word == 0 => {}
                    // SAFETY: `level` proves that the CPU supports these instructions.
                    #[cfg(target_arch = "x86_64")]
                    InstructionSet::Avx512 => unsafe {
                        avx512::write_set_bit_indexes(word, base, remaining_output)
                    },
                    _ => write_set_bit_indexes(word, base, remaining_output),
                }
                end += word.count_ones() as usize;
            }
            output.truncate(set_bit_count);
            output
        },
    )
}

#[inline(always)]
fn write_set_bit_indexes(word: u64, base: u32, output: &mut [u32]) {
    let mut end = 0;
    for (i, byte) in word.to_le_bytes().into_iter().enumerate() {
        let indexes =
            SET_BIT_INDEXES[usize::from(byte)].map(|bit| base + 8 * i as u32 + u32::from(bit));
        output[end..end + 8].copy_from_slice(&indexes);
        end += byte.count_ones() as usize;
    }
}

fn compress_with_level<T: Pod + Default>(
    level: SimdLevel,
    values: &[T],
    mask: &BooleanBuffer,
) -> Vec<T> {
    assert_eq!(
        values.len(),
        mask.len(),
        "values and mask must have the same length"
    );
    match level.0 {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 if matches!(size_of::<T>(), 4 | 8) => {
            // SAFETY: `level` proves CPU support, and the size of `T` and both lengths were checked
            // above.
            unsafe { avx512::compress(values, &mask_to_words(mask)) }
        }
        _ => gather(values, &find_set_bits_with_level(level, mask)),
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::{Pod, cast};

    #[inline]
    #[target_feature(enable = "avx512f,popcnt")]
    pub fn write_set_bit_indexes(word: u64, base: u32, output: &mut [u32]) {
        let mut end = 0;
        for quarter in 0..4 {
            let bits = (word >> (16 * quarter)) as u16;
            let rows: [u32; 16] = std::array::from_fn(|i| base + 16 * quarter + i as u32);
            let compressed: [u32; 16] = cast(_mm512_maskz_compress_epi32(bits, cast(rows)));
            output[end..end + 16].copy_from_slice(&compressed);
            end += bits.count_ones() as usize;
        }
    }

    /// # Safety
    /// `T` must be 4 or 8 bytes wide, and `words` must have no bit set past the end of `values`.
    #[target_feature(enable = "avx512f,popcnt")]
    pub unsafe fn compress<T: Pod>(values: &[T], words: &[u64]) -> Vec<T> {
        let lane_count = 64 / size_of::<T>();
        let set_bit_count: usize = words.iter().map(|word| word.count_ones() as usize).sum();
        let mut output = Vec::<T>::with_capacity(set_bit_count + lane_count);
        let mut end = 0;
        for (i, &word) in words.iter().enumerate().filter(|(_, word)| **word != 0) {
            for offset in (0..64).step_by(lane_count) {
                let bits = (word >> offset) & ((1 << lane_count) - 1);
                let source = values.as_ptr().wrapping_add(64 * i + offset);
                // SAFETY: a masked load reads only the lanes whose bit is set, and `output` has
                // capacity for one vector past its last value.
                unsafe {
                    let compressed = if lane_count == 16 {
                        let loaded = _mm512_maskz_loadu_epi32(bits as u16, source.cast());
                        _mm512_maskz_compress_epi32(bits as u16, loaded)
                    } else {
                        let loaded = _mm512_maskz_loadu_epi64(bits as u8, source.cast());
                        _mm512_maskz_compress_epi64(bits as u8, loaded)
                    };
                    _mm512_storeu_si512(output.as_mut_ptr().add(end).cast(), compressed);
                }
                end += bits.count_ones() as usize;
            }
        }
        // SAFETY: the loop initialized one value per set bit.
        unsafe { output.set_len(set_bit_count) };
        output
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_level_selects_the_set_bits() {
        let mut rng = StdRng::seed_from_u64(1);
        for level in SimdLevel::list_supported() {
            for density in [0.0, 0.02, 0.5, 1.0] {
                for len in [0, 1, 64, 77, 1000] {
                    let bits: BooleanBuffer =
                        (0..len + 3).map(|_| rng.random_bool(density)).collect();
                    let mask = bits.slice(3, len);
                    let expected: Vec<u32> = mask.set_indices_u32().collect();
                    assert_eq!(find_set_bits_with_level(level, &mask), expected);

                    let values_u32: Vec<u32> = (0..len as u32).collect();
                    assert_eq!(compress_with_level(level, &values_u32, &mask), expected);
                    let values_u64: Vec<u64> = (0..len as u64).collect();
                    let compressed = compress_with_level(level, &values_u64, &mask);
                    assert!(
                        compressed
                            .into_iter()
                            .eq(expected.iter().map(|&i| u64::from(i)))
                    );
                }
            }
        }
    }
}
