//! Compares a window of words with one threshold. The compiler does not vectorize this on its own.

use super::{InstructionSet, SimdLevel};

/// Returns the mask of the `words` that are at least `threshold`. Call it within
/// [`SimdLevel::run_specialized`].
#[inline(always)]
pub fn build_threshold_mask(level: SimdLevel, words: &[u64; 8], threshold: u64) -> u8 {
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;
    match level.0 {
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => unsafe {
            _mm512_cmpge_epu64_mask(bytemuck::cast(*words), _mm512_set1_epi64(threshold as i64))
        },
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => unsafe {
            // AVX2 compares only signed integers, so the sign bits are flipped.
            let sign_bits = _mm256_set1_epi64x(i64::MIN);
            let thresholds = _mm256_set1_epi64x(threshold as i64 ^ i64::MIN);
            let [low, high]: [__m256i; 2] = bytemuck::cast(*words);
            let low = _mm256_cmpgt_epi64(thresholds, _mm256_xor_si256(low, sign_bits));
            let high = _mm256_cmpgt_epi64(thresholds, _mm256_xor_si256(high, sign_bits));
            let low = _mm256_movemask_pd(_mm256_castsi256_pd(low));
            let high = _mm256_movemask_pd(_mm256_castsi256_pd(high));
            !((low | high << 4) as u8)
        },
        InstructionSet::Portable => {
            (words.iter().rev()).fold(0, |mask, &word| mask << 1 | u8::from(word >= threshold))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_compares_unsigned_words() {
        let words = [0, 5, u64::MAX, 1 << 63, 4, 6, (1 << 63) - 1, 5];
        for level in SimdLevel::list_supported() {
            let masks = [0, 5, 1 << 63, u64::MAX]
                .map(|threshold| build_threshold_mask(level, &words, threshold));
            assert_eq!(masks, [0xff, 0b1110_1110, 0b1100, 0b100]);
        }
    }
}
