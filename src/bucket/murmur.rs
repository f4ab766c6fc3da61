//! Murmur3 (x86, 32 bits) as Spark and Hive compute it.
//!
//! Both process the trailing one to three bytes in different non-standard ways, so no Murmur3
//! library reproduces their hashes.

const HIVE_SEED: u32 = 104_729;

#[inline(always)]
fn mix_word(word: u32) -> u32 {
    (word.wrapping_mul(0xcc9e_2d51).rotate_left(15)).wrapping_mul(0x1b87_3593)
}

#[inline(always)]
fn apply_round(hash: u32, word: u32) -> u32 {
    ((hash ^ mix_word(word)).rotate_left(13).wrapping_mul(5)).wrapping_add(0xe654_6b64)
}

#[inline(always)]
fn finalize_hash(hash: u32, length: usize) -> u32 {
    let hash = hash ^ length as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}

/// Returns the hash state after all full 4-byte words of `bytes`, and the trailing bytes.
#[inline(always)]
fn hash_full_words(seed: u32, bytes: &[u8]) -> (u32, &[u8]) {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u32::from_le_bytes(*word));
    (words.fold(seed, apply_round), tail)
}

/// Sign-extends `byte`, as Java's conversion from `byte` to `int` does.
#[inline(always)]
pub fn sign_extend(byte: u8) -> u32 {
    byte as i8 as u32
}

#[inline(always)]
pub fn hash_spark_int(seed: u32, value: u32) -> u32 {
    finalize_hash(apply_round(seed, value), 4)
}

#[inline(always)]
pub fn hash_spark_long(seed: u32, value: u64) -> u32 {
    finalize_hash(
        apply_round(apply_round(seed, value as u32), (value >> 32) as u32),
        8,
    )
}

#[inline(always)]
pub fn hash_spark_bytes(seed: u32, bytes: &[u8]) -> u32 {
    let (hash, tail) = hash_full_words(seed, bytes);
    let tail = tail.iter().map(|&byte| sign_extend(byte));
    finalize_hash(tail.fold(hash, apply_round), bytes.len())
}

/// Sets each of `hashes` to [`hash_spark_bytes`] of its string, seeded with its current value.
/// Vectorized if all `strings` have the same length, as fixed-width identifiers do.
#[inline(always)]
pub fn hash_spark_strings<const N: usize>(hashes: &mut [u32; N], strings: [&[u8]; N]) {
    let length = strings[0].len();
    if strings.iter().any(|string| string.len() != length) {
        for (hash, string) in hashes.iter_mut().zip(strings) {
            *hash = hash_spark_bytes(*hash, string);
        }
        return;
    }
    let mut states = *hashes;
    let mut words = [0; N];
    for index in 0..length / 4 {
        for lane in 0..N {
            words[lane] = u32::from_le_bytes(strings[lane][..length].as_chunks().0[index]);
        }
        apply_round_to_lanes(&mut states, &words);
    }
    for index in length / 4 * 4..length {
        apply_round_to_lanes(
            &mut states,
            &strings.map(|string| sign_extend(string[index])),
        );
    }
    for (hash, state) in hashes.iter_mut().zip(states) {
        *hash = finalize_hash(state, length);
    }
}

#[inline(always)]
fn apply_round_to_lanes<const N: usize>(states: &mut [u32; N], words: &[u32; N]) {
    for (state, &word) in states.iter_mut().zip(words) {
        *state = apply_round(*state, word);
    }
}

#[inline(always)]
pub fn hash_hive_int(value: u32) -> u32 {
    hash_spark_int(HIVE_SEED, value.swap_bytes())
}

#[inline(always)]
pub fn hash_hive_long(value: u64) -> u32 {
    hash_spark_long(HIVE_SEED, value.swap_bytes())
}

#[inline(always)]
pub fn hash_hive_bytes(bytes: &[u8]) -> u32 {
    let (hash, tail) = hash_full_words(HIVE_SEED, bytes);
    let tail = (tail.iter().rev()).fold(0, |word, &byte| (word << 8) ^ sign_extend(byte));
    finalize_hash(hash ^ mix_word(tail), bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectorized_string_hash_matches_scalar_hash() {
        let bytes: Vec<u8> = (0..40u8).map(|i| i.wrapping_mul(97)).collect();
        for (length, length_step) in (0..20).flat_map(|length| [(length, 0), (length, 1)]) {
            let strings: [&[u8]; 4] =
                std::array::from_fn(|i| &bytes[i..][..length + i * length_step]);
            let mut hashes = [42, 43, 44, 45];
            let expected = std::array::from_fn(|i| hash_spark_bytes(hashes[i], strings[i]));
            hash_spark_strings(&mut hashes, strings);
            assert_eq!(hashes, expected);
        }
    }
}
