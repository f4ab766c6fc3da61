//! Bitmap lookups and rank computation.

use arrow::buffer::BooleanBuffer;

use super::select::mask_to_words;
use super::{InstructionSet, SimdLevel, build_mask, gather};

/// A bitmap in the representation that is fastest for random lookups on this CPU.
#[derive(Debug)]
pub struct BitTable(BitStorage);

#[derive(Debug)]
enum BitStorage {
    /// Constructed only if AVX-512 was detected.
    #[cfg(target_arch = "x86_64")]
    Registers(Box<[u8; avx512::TABLE_BYTES]>),
    /// Constructed only if AVX2 was detected.
    #[cfg(target_arch = "x86_64")]
    Register([u8; avx2::TABLE_BYTES]),
    Bytes(Vec<bool>),
}

impl BitTable {
    pub fn new(bits: &BooleanBuffer) -> Self {
        Self::with_level(SimdLevel::detect(), bits)
    }

    fn with_level(level: SimdLevel, bits: &BooleanBuffer) -> Self {
        let (bytes, byte_count) = (bits.sliced(), bits.len().div_ceil(8));
        Self(match level.0 {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 if byte_count <= avx512::TABLE_BYTES => {
                let mut table = Box::new([0; avx512::TABLE_BYTES]);
                table[..byte_count].copy_from_slice(&bytes[..byte_count]);
                BitStorage::Registers(table)
            }
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 if byte_count <= avx2::TABLE_BYTES => {
                let mut table = [0; avx2::TABLE_BYTES];
                table[..byte_count].copy_from_slice(&bytes[..byte_count]);
                BitStorage::Register(table)
            }
            _ => {
                let expand_byte = |byte: u8| std::array::from_fn::<_, 8, _>(|i| byte >> i & 1 == 1);
                BitStorage::Bytes(super::map(&bytes[..byte_count], expand_byte).into_flattened())
            }
        })
    }

    /// Returns the bit at each of `indexes`. An out-of-bounds index yields an arbitrary bit.
    pub fn gather_bits(&self, indexes: &[u32]) -> BooleanBuffer {
        match &self.0 {
            #[cfg(target_arch = "x86_64")]
            BitStorage::Registers(table) => {
                // SAFETY: this variant exists only if AVX-512 was detected.
                let words = unsafe { avx512::gather_bits(table, indexes) };
                BooleanBuffer::new(words.into(), 0, indexes.len())
            }
            #[cfg(target_arch = "x86_64")]
            BitStorage::Register(table) => {
                // SAFETY: this variant exists only if AVX2 was detected.
                let bytes = unsafe { avx2::gather_bits(table, indexes) };
                BooleanBuffer::new(bytes.into(), 0, indexes.len())
            }
            BitStorage::Bytes(table) => build_mask(&gather(table, indexes), |bit| bit),
        }
    }
}

/// Whether [`compress`](super::compress) is faster on this CPU than a gather with precomputed
/// indexes.
pub fn has_fast_compress() -> bool {
    match SimdLevel::detect().0 {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => true,
        _ => false,
    }
}

/// `BYTE_RANKS[byte][i]` is the number of set bits in `byte` below bit `i`.
static BYTE_RANKS: [[u8; 8]; 256] = {
    let (mut table, mut i) = ([[0; 8]; 256], 0);
    while i < 256 * 8 {
        table[i / 8][i % 8] = ((i / 8) & ((1 << (i % 8)) - 1)).count_ones() as u8;
        i += 1;
    }
    table
};

/// Returns the rank of each bit: the number of set bits before it.
pub fn compute_ranks(bits: &BooleanBuffer) -> Vec<u32> {
    let bytes = bits.sliced();
    let mut bit_ranks = vec![[0; 8]; bits.len().div_ceil(8)];
    super::run_vectorized(
        #[inline(always)]
        || {
            let mut preceding_count = 0;
            for (byte_ranks, &byte) in bit_ranks.iter_mut().zip(bytes.as_slice()) {
                for (rank, &rank_in_byte) in
                    byte_ranks.iter_mut().zip(&BYTE_RANKS[usize::from(byte)])
                {
                    *rank = preceding_count + u32::from(rank_in_byte);
                }
                preceding_count += byte.count_ones();
            }
        },
    );
    let mut bit_ranks = bit_ranks.into_flattened();
    bit_ranks.truncate(bits.len());
    bit_ranks
}

/// Returns the rank and the value of the bit at each of `indexes`, which must be in bounds.
pub fn compute_ranks_at(bits: &BooleanBuffer, indexes: &[u32]) -> (Vec<u32>, BooleanBuffer) {
    let words = &mask_to_words(bits)[..];
    let mut word_ranks = super::map(words, u64::count_ones);
    let mut preceding_count = 0;
    for rank in &mut word_ranks {
        preceding_count += std::mem::replace(rank, preceding_count);
    }
    let word_ranks = &word_ranks[..];
    let ranks = super::map(indexes, move |index| {
        let word_index = index as usize / 64;
        word_ranks[word_index] + (words[word_index] & ((1 << (index % 64)) - 1)).count_ones()
    });
    let get_bit = move |index: u32| words[index as usize / 64] >> (index % 64) & 1 == 1;
    (ranks, build_mask(indexes, get_bit))
}

/// Returns one element per bit of `mask`, with `values` at the set bits. The element at an unset
/// bit is the next of `values`, or 0 after the last.
pub fn expand(values: Vec<u32>, mask: &BooleanBuffer) -> Vec<u32> {
    expand_with_level(SimdLevel::detect(), values, mask)
}

fn expand_with_level(level: SimdLevel, mut values: Vec<u32>, mask: &BooleanBuffer) -> Vec<u32> {
    // Each byte of `mask` loads eight values, whatever its number of set bits.
    values.extend([0; 8]);
    let bytes = &mask.sliced()[..mask.len().div_ceil(8)];
    let mut groups = Vec::with_capacity(bytes.len());
    let (spare, mut rest) = (groups.spare_capacity_mut(), &values[..]);
    level.run_specialized(
        #[inline(always)]
        move |level| {
            for (slot, &byte) in spare.iter_mut().zip(bytes) {
                let group = rest.first_chunk().unwrap_or(&[0; 8]);
                let ranks = &BYTE_RANKS[usize::from(byte)];
                slot.write(match level.0 {
                    // SAFETY: `level` proves that the CPU supports AVX2.
                    #[cfg(target_arch = "x86_64")]
                    InstructionSet::Avx2 | InstructionSet::Avx512 => unsafe {
                        avx2::permute(group, ranks)
                    },
                    InstructionSet::Portable => ranks.map(|rank| group[usize::from(rank % 8)]),
                });
                rest = rest.get(byte.count_ones() as usize..).unwrap_or_default();
            }
        },
    );
    // SAFETY: the loop initialized one group per byte.
    unsafe { groups.set_len(bytes.len()) };
    let mut output = groups.into_flattened();
    output.truncate(mask.len());
    output
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// The size of one AVX2 register.
    pub const TABLE_BYTES: usize = 32;

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn permute(values: &[u32; 8], indexes: &[u8; 8]) -> [u32; 8] {
        let indexes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(*indexes)));
        cast(_mm256_permutevar8x32_epi32(cast(*values), indexes))
    }

    #[target_feature(enable = "avx2")]
    pub fn gather_bits(table: &[u8; TABLE_BYTES], indexes: &[u32]) -> Vec<u8> {
        let table: __m256i = cast(*table);
        let gather_8 = |indexes: [u32; 8]| {
            let indexes: __m256i = cast(indexes);
            let words = _mm256_permutevar8x32_epi32(table, _mm256_srli_epi32::<5>(indexes));
            // Shifts each selected bit to the sign bit.
            let shifts = _mm256_andnot_si256(indexes, _mm256_set1_epi32(31));
            _mm256_movemask_ps(cast(_mm256_sllv_epi32(words, shifts))) as u8
        };
        let (chunks, remainder) = indexes.as_chunks::<8>();
        let mut output = vec![0; chunks.len() + 1];
        for (bits, &indexes) in output.iter_mut().zip(chunks) {
            *bits = gather_8(indexes);
        }
        output[chunks.len()] = gather_8(std::array::from_fn(|i| *remainder.get(i).unwrap_or(&0)));
        output
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    /// The size of eight AVX-512 registers. Its 4,096 bits cover a decade of dates.
    pub const TABLE_BYTES: usize = 512;

    #[target_feature(enable = "avx512f")]
    pub fn gather_bits(table: &[u8; TABLE_BYTES], indexes: &[u32]) -> Vec<u16> {
        let table: [__m512i; 8] = cast(*table);
        let gather_16 = |indexes: [u32; 16]| {
            let indexes: __m512i = cast(indexes);
            let word = _mm512_srli_epi32::<5>(indexes);
            let permute_pair =
                |i: usize| _mm512_permutex2var_epi32(table[2 * i], word, table[2 * i + 1]);
            let blend_by_bit = |bit, clear, set| {
                let blend_mask = _mm512_test_epi32_mask(word, _mm512_set1_epi32(bit));
                _mm512_mask_blend_epi32(blend_mask, clear, set)
            };
            let words = blend_by_bit(
                64,
                blend_by_bit(32, permute_pair(0), permute_pair(1)),
                blend_by_bit(32, permute_pair(2), permute_pair(3)),
            );
            _mm512_test_epi32_mask(_mm512_rorv_epi32(words, indexes), _mm512_set1_epi32(1))
        };
        let (chunks, remainder) = indexes.as_chunks::<16>();
        let mut output = vec![0; chunks.len() + 1];
        for (bits, &indexes) in output.iter_mut().zip(chunks) {
            *bits = gather_16(indexes);
        }
        output[chunks.len()] = gather_16(std::array::from_fn(|i| *remainder.get(i).unwrap_or(&0)));
        output
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_level_expands_values_to_the_set_bits() {
        let mut rng = StdRng::seed_from_u64(1);
        for (len, density) in itertools::iproduct!([0, 1, 8, 77, 1000], [0.0, 0.5, 0.95, 1.0]) {
            let bits: BooleanBuffer = (0..len + 16).map(|_| rng.random_bool(density)).collect();
            for mask in [bits.slice(3, len), bits.slice(8, len)] {
                let values: Vec<u32> = (0..mask.count_set_bits()).map(|_| rng.random()).collect();
                let get_value = |rank| values.get(rank as usize).copied().unwrap_or(0);
                let expected: Vec<_> = compute_ranks(&mask).into_iter().map(get_value).collect();
                for level in SimdLevel::list_supported() {
                    assert_eq!(expand_with_level(level, values.clone(), &mask), expected);
                }
            }
        }
    }

    #[test]
    fn every_level_gathers_and_ranks_bits() {
        let mut rng = StdRng::seed_from_u64(1);
        for len in [1, 9, 256, 257, 1000, 4096, 4097, 20_000] {
            let bits: BooleanBuffer = (0..len + 3).map(|_| rng.random::<bool>()).collect();
            let bits = bits.slice(3, len);
            let indexes: Vec<u32> = (0..203).map(|_| rng.random_range(0..len as u32)).collect();
            let expected: BooleanBuffer = indexes.iter().map(|&i| bits.value(i as usize)).collect();
            for level in SimdLevel::list_supported() {
                assert_eq!(
                    BitTable::with_level(level, &bits).gather_bits(&indexes),
                    expected
                );
                assert_eq!(
                    BitTable::with_level(level, &bits)
                        .gather_bits(&[u32::MAX])
                        .len(),
                    1
                );
            }
            let selected_ranks = gather(&compute_ranks(&bits), &indexes);
            assert_eq!(
                compute_ranks_at(&bits, &indexes),
                (selected_ranks, expected)
            );
            let expected_ranks = (0..len).map(|i| bits.slice(0, i).count_set_bits() as u32);
            assert!(compute_ranks(&bits).into_iter().eq(expected_ranks));
        }
    }
}
