//! Unpacks bit-packed integers in Parquet's layout, least significant bit first.

use std::ops::Range;

use super::{InstructionSet, SimdLevel};

/// Appends to `output` the `bit_width`-bit values of `packed` whose indexes are in `range`.
///
/// Bits past the end of `packed` read as zero. Trailing bytes after the last value let the fast
/// path cover the full range.
#[inline]
pub fn unpack_bits(packed: &[u8], bit_width: usize, range: Range<usize>, output: &mut Vec<u32>) {
    unpack_bits_with_level(SimdLevel::detect(), packed, bit_width, range, output);
}

#[inline]
fn unpack_bits_with_level(
    level: SimdLevel,
    packed: &[u8],
    bit_width: usize,
    range: Range<usize>,
    output: &mut Vec<u32>,
) {
    assert!(
        bit_width <= 32,
        "bit width {bit_width} exceeds the maximum of 32"
    );
    // Every eighth value starts on a byte boundary.
    let aligned_start = range.start.next_multiple_of(8).min(range.end);
    output.extend(
        (range.start..aligned_start).map(|index| read_packed_value(packed, bit_width, index)),
    );
    let (rest, value_count) = (
        packed
            .get(aligned_start / 8 * bit_width..)
            .unwrap_or_default(),
        range.end - aligned_start,
    );
    let unpacked_count = match level.0 {
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 if bit_width <= x86::MAX_BIT_WIDTH => unsafe {
            x86::unpack_avx512(rest, bit_width, value_count, output)
        },
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 if bit_width <= x86::MAX_BIT_WIDTH => unsafe {
            x86::unpack_avx2(rest, bit_width, value_count, output)
        },
        _ => unpack_portable(rest, bit_width, value_count, output),
    };
    output.extend(
        (unpacked_count..value_count).map(|index| read_packed_value(rest, bit_width, index)),
    );
}

/// The maximum number of values that [`try_unpack_short_run`] appends.
pub const SHORT_RUN_LENGTH: usize = 32;

/// Appends to `output` the first `value_count` values of `packed` if `is_bit_packed`, and otherwise
/// its first value `value_count` times. No branch depends on the kind or length of a short run.
///
/// Returns false and appends nothing if the run is long or near the end of `packed`, or if `level`
/// has no such kernel. Call it inside [`SimdLevel::run_specialized`], so that it is inlined.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables, clippy::ptr_arg))]
pub fn try_unpack_short_run(
    level: SimdLevel,
    packed: &[u8],
    bit_width: usize,
    is_bit_packed: bool,
    value_count: usize,
    output: &mut Vec<u32>,
) -> bool {
    match level.0 {
        // SAFETY: `level` proves that the CPU supports AVX2.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 | InstructionSet::Avx512 => unsafe {
            x86::try_unpack_short_run(packed, bit_width, is_bit_packed, value_count, output)
        },
        InstructionSet::Portable => false,
    }
}

/// Returns the `bit_width`-bit value at `index`. Bits past the end of `packed` read as zero.
#[inline]
pub fn read_packed_value(packed: &[u8], bit_width: usize, index: usize) -> u32 {
    let bit = index * bit_width;
    (load_word(packed, bit / 8) >> (bit % 8) & ((1 << bit_width) - 1)) as u32
}

/// Returns the little-endian word at byte `offset`. Bytes past the end of `bytes` read as zero.
#[inline]
pub fn load_word(bytes: &[u8], offset: usize) -> u64 {
    let rest = bytes.get(offset..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Scalar fallback. Like the SIMD versions, it appends a prefix of the first `value_count` values
/// and returns its length.
fn unpack_portable(
    packed: &[u8],
    bit_width: usize,
    value_count: usize,
    output: &mut Vec<u32>,
) -> usize {
    let mut unpacked_count = 0;
    while unpacked_count + 8 <= value_count
        && let Some(bytes) = packed[unpacked_count / 8 * bit_width..].first_chunk::<40>()
    {
        output.extend((0..8).map(|index| read_packed_value(bytes, bit_width, index)));
        unpacked_count += 8;
    }
    unpacked_count
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::SHORT_RUN_LENGTH;

    /// A value of up to this many bits spans at most four bytes at any bit offset.
    pub const MAX_BIT_WIDTH: usize = 25;

    /// For each bit width and each of 16 values: the indexes of the four bytes that contain the
    /// value, and its bit offset in the first byte.
    static SHUFFLE_TABLE: [([u32; 16], [u32; 16]); MAX_BIT_WIDTH + 1] = {
        let mut table = [([0; 16], [0; 16]); MAX_BIT_WIDTH + 1];
        let mut i = 0;
        while i < 16 * table.len() {
            let (bit_width, lane) = (i / 16, i % 16);
            let bit = (lane * bit_width) as u32;
            table[bit_width].0[lane] = bit / 8 * 0x0101_0101 + 0x0302_0100;
            table[bit_width].1[lane] = bit % 8;
            i += 1;
        }
        table
    };

    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    pub fn unpack_avx512(
        packed: &[u8],
        bit_width: usize,
        value_count: usize,
        output: &mut Vec<u32>,
    ) -> usize {
        let (bytes, shifts) = SHUFFLE_TABLE[bit_width];
        let mask = _mm512_set1_epi32((1 << bit_width) - 1);
        output.reserve(value_count + 16);
        let (spare, _) = output.spare_capacity_mut().as_chunks_mut::<16>();
        let (mut unpacked_count, mut rest) = (0, packed);
        for slot in &mut spare[..value_count.div_ceil(16)] {
            let Some(input) = rest.first_chunk::<64>() else {
                break;
            };
            let words = _mm512_permutexvar_epi8(cast(bytes), cast(*input));
            let values = _mm512_and_si512(_mm512_srlv_epi32(words, cast(shifts)), mask);
            // SAFETY: `slot` has the size of one vector.
            unsafe { _mm512_storeu_si512(slot.as_mut_ptr().cast(), values) };
            (unpacked_count, rest) = (unpacked_count + 16, &rest[2 * bit_width..]);
        }
        let unpacked_count = unpacked_count.min(value_count);
        // SAFETY: the loop initialized at least `unpacked_count` values.
        unsafe { output.set_len(output.len() + unpacked_count) };
        unpacked_count
    }

    /// Unpacks eight `bit_width`-bit values that start `stride` bits apart.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn unpack_group(input: &[u8; 32], bit_width: usize, stride: usize) -> __m256i {
        let [bytes, _]: [__m256i; 2] = cast(SHUFFLE_TABLE[stride].0);
        let [shifts, _]: [__m256i; 2] = cast(SHUFFLE_TABLE[stride].1);
        // The AVX2 byte shuffle stays within each 128-bit half, so the upper half is loaded from
        // the byte where its first value starts.
        let upper_half_offset = stride / 2;
        let half_offsets =
            _mm256_set_m128i(_mm_set1_epi8(upper_half_offset as i8), _mm_setzero_si128());
        let load = |offset: usize| bytemuck::pod_read_unaligned(&input[offset..offset + 16]);
        let halves = _mm256_set_m128i(load(upper_half_offset), load(0));
        let words = _mm256_shuffle_epi8(halves, _mm256_sub_epi8(bytes, half_offsets));
        let mask = _mm256_set1_epi32((1 << bit_width) - 1);
        _mm256_and_si256(_mm256_srlv_epi32(words, shifts), mask)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn try_unpack_short_run(
        packed: &[u8],
        bit_width: usize,
        is_bit_packed: bool,
        value_count: usize,
        output: &mut Vec<u32>,
    ) -> bool {
        let (Some(packed), Some(spare), ..=MAX_BIT_WIDTH, ..=SHORT_RUN_LENGTH) = (
            packed.first_chunk::<{ SHORT_RUN_LENGTH / 8 * 32 }>(),
            output
                .spare_capacity_mut()
                .first_chunk_mut::<SHORT_RUN_LENGTH>(),
            bit_width,
            value_count,
        ) else {
            return false;
        };
        let stride = std::hint::select_unpredictable(is_bit_packed, bit_width, 0);
        for (group, slot) in spare.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let Some(input) = packed[group * stride..].first_chunk() else {
                return false;
            };
            let values = unpack_group(input, bit_width, stride);
            // SAFETY: `slot` has the size of one vector.
            unsafe { _mm256_storeu_si256(slot.as_mut_ptr().cast(), values) };
        }
        // SAFETY: the loop initialized `SHORT_RUN_LENGTH` values, and `value_count` is no greater.
        unsafe { output.set_len(output.len() + value_count) };
        true
    }

    #[target_feature(enable = "avx2")]
    pub fn unpack_avx2(
        packed: &[u8],
        bit_width: usize,
        value_count: usize,
        output: &mut Vec<u32>,
    ) -> usize {
        output.reserve(value_count + 8);
        let (spare, _) = output.spare_capacity_mut().as_chunks_mut::<8>();
        let (mut unpacked_count, mut rest) = (0, packed);
        for slot in &mut spare[..value_count.div_ceil(8)] {
            let Some(input) = rest.first_chunk::<32>() else {
                break;
            };
            let values = unpack_group(input, bit_width, bit_width);
            // SAFETY: `slot` has the size of one vector.
            unsafe { _mm256_storeu_si256(slot.as_mut_ptr().cast(), values) };
            (unpacked_count, rest) = (unpacked_count + 8, &rest[bit_width..]);
        }
        let unpacked_count = unpacked_count.min(value_count);
        // SAFETY: the loop initialized at least `unpacked_count` values.
        unsafe { output.set_len(output.len() + unpacked_count) };
        unpacked_count
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_level_unpacks_a_short_run_or_appends_nothing() {
        let mut rng = StdRng::seed_from_u64(1);
        let packed: Vec<u8> = (0..200).map(|_| rng.random()).collect();
        let cases = itertools::iproduct!(
            SimdLevel::list_supported(),
            0..=32,
            [false, true],
            [0, 1, 9, 32, 33],
            [5, 200]
        );
        for (level, bit_width, is_bit_packed, value_count, byte_count) in cases {
            let (packed, mut values) = (&packed[..byte_count], Vec::with_capacity(40));
            values.push(7);
            let mut expected = values.clone();
            if try_unpack_short_run(
                level,
                packed,
                bit_width,
                is_bit_packed,
                value_count,
                &mut values,
            ) {
                let indexes = (0..value_count).map(|i| i * usize::from(is_bit_packed));
                expected.extend(indexes.map(|i| read_packed_value(packed, bit_width, i)));
            }
            assert_eq!(values, expected, "{level:?}, {bit_width} bits");
        }
    }

    #[test]
    fn every_level_unpacks_every_width() {
        let mut rng = StdRng::seed_from_u64(1);
        let packed: Vec<u8> = (0..700).map(|_| rng.random()).collect();
        let bit = |i: usize| packed.get(i / 8).map_or(0, |b| u32::from(b >> (i % 8) & 1));
        for level in SimdLevel::list_supported() {
            for bit_width in 0..=32 {
                for range in [0..0, 0..1, 3..5, 5..100, 16..64, 7..800] {
                    let mut values = vec![7];
                    unpack_bits_with_level(level, &packed, bit_width, range.clone(), &mut values);
                    let expected =
                        range.map(|i| (0..bit_width).map(|j| bit(i * bit_width + j) << j).sum());
                    let expected: Vec<u32> = [7].into_iter().chain(expected).collect();
                    assert_eq!(values, expected, "{level:?}, {bit_width} bits");
                }
            }
        }
    }
}
