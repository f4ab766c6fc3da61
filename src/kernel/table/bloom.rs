//! A Bloom filter with two bytes per key, used when most lookups miss.

use crate::kernel::simd;

/// Each key sets three bits in one word, for a false positive rate of about 2%.
#[derive(Debug)]
pub struct BloomFilter(Vec<u32>);

impl BloomFilter {
    pub const BYTES_PER_KEY: usize = 2;

    pub fn new(keys: impl Iterator<Item = u64>, key_count: usize) -> Self {
        let mut words = vec![0; key_count * Self::BYTES_PER_KEY / size_of::<u32>() + 1];
        let word_count = words.len() as u32;
        keys.map(hash_key).for_each(|hash| {
            words[compute_word_index(hash, word_count) as usize] |= compute_bit_mask(hash)
        });
        Self(words)
    }

    /// Returns the indexes of the `keys` that may be present.
    pub fn find_candidate_rows(&self, keys: &[u64]) -> Vec<u32> {
        let word_count = self.0.len() as u32;
        let mut missing_bits = simd::gather(
            &self.0,
            &simd::map(keys, move |key| {
                compute_word_index(hash_key(key), word_count)
            }),
        );
        simd::zip_in_place(&mut missing_bits, keys, |word, key| {
            compute_bit_mask(hash_key(key)) & !word
        });
        simd::find_set_bits(&simd::build_mask(&missing_bits, |missing_bits| {
            missing_bits == 0
        }))
    }
}

#[inline(always)]
fn hash_key(key: u64) -> u64 {
    (key ^ key >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[inline(always)]
fn compute_word_index(hash: u64, word_count: u32) -> u32 {
    (((hash >> 32) * u64::from(word_count)) >> 32) as u32
}

#[inline(always)]
fn compute_bit_mask(hash: u64) -> u32 {
    let low = hash as u32;
    1 << (low >> 27) | 1 << (low >> 22 & 31) | 1 << (low >> 17 & 31)
}
