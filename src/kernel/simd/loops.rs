//! Slice loops written so that the compiler auto-vectorizes them.

use arrow::buffer::{BooleanBuffer, Buffer};

use super::{InstructionSet, PREFETCH_DISTANCE, SimdLevel, prefetch, run_vectorized};

/// Arrays up to this size are likely to be cached, so prefetching costs more than it saves.
const PREFETCH_MIN_BYTES: usize = 2 << 20;

/// Returns `f` applied to each of `values`.
#[inline(always)]
pub fn map<T: Copy, U>(values: &[T], f: impl Fn(T) -> U) -> Vec<U> {
    // `collect` is not reliably inlined, and would then be compiled without the SIMD features.
    let mut output = Vec::with_capacity(values.len());
    let spare = output.spare_capacity_mut();
    run_vectorized(
        #[inline(always)]
        move || {
            for (slot, &value) in spare.iter_mut().zip(values) {
                slot.write(f(value));
            }
        },
    );
    // SAFETY: the loop initialized one element per value.
    unsafe { output.set_len(values.len()) };
    output
}

/// Sets `targets[i] = f(targets[i], values[i])` for each `i`.
#[inline(always)]
pub fn zip_in_place<T: Copy, U: Copy>(targets: &mut [T], values: &[U], f: impl Fn(T, U) -> T) {
    run_vectorized(
        #[inline(always)]
        move || {
            for (target, &value) in targets.iter_mut().zip(values) {
                *target = f(*target, value);
            }
        },
    );
}

/// Returns the maximum of `values`, or 0 if it is empty.
pub fn find_max(values: &[u32]) -> u32 {
    run_vectorized(
        #[inline(always)]
        || {
            let mut max_value = 0;
            for &value in values {
                max_value = value.max(max_value);
            }
            max_value
        },
    )
}

/// Returns the element of `values` at each of `indexes`.
///
/// An out-of-bounds index yields the last value, so unmatched rows need no branch.
pub fn gather<T: Copy + Default>(values: &[T], indexes: &[u32]) -> Vec<T> {
    let Some(last_index) = values.len().checked_sub(1) else {
        return vec![T::default(); indexes.len()];
    };
    let last_index = u32::try_from(last_index).unwrap_or(u32::MAX);
    // Clamping in a separate vectorized pass is much cheaper than clamping in the loop below.
    let indexes = match find_max(indexes) <= last_index {
        true => indexes,
        false => &map(indexes, move |index| index.min(last_index)),
    };
    // SAFETY: every index is at most `last_index`, which is in bounds for `values`.
    let get_value = move |index: u32| unsafe { values.get_unchecked(index as usize) };
    // Not vectorized: gather instructions measured no faster than scalar loads, and often slower.
    if size_of_val(values) <= PREFETCH_MIN_BYTES {
        return indexes.iter().map(|&index| *get_value(index)).collect();
    }
    let prefetch_indexes = indexes.get(PREFETCH_DISTANCE..).unwrap_or_default();
    let mut output = Vec::with_capacity(indexes.len());
    output.extend(
        indexes
            .iter()
            .zip(prefetch_indexes)
            .map(|(&index, &prefetch_indexes)| {
                prefetch(get_value(prefetch_indexes));
                *get_value(index)
            }),
    );
    output.extend(
        indexes[prefetch_indexes.len()..]
            .iter()
            .map(|&index| *get_value(index)),
    );
    output
}

/// Returns a bit mask of the `values` that satisfy `predicate`.
#[inline(always)]
pub fn build_mask<T: Copy>(values: &[T], predicate: impl Fn(T) -> bool) -> BooleanBuffer {
    build_mask_with_level(SimdLevel::detect(), values, predicate)
}

#[inline(always)]
fn build_mask_with_level<T: Copy>(
    level: SimdLevel,
    values: &[T],
    predicate: impl Fn(T) -> bool,
) -> BooleanBuffer {
    let mut words = vec![0u64; values.len().div_ceil(64)];
    let output = &mut words[..];
    level.run_specialized(
        #[inline(always)]
        move |level| {
            let (chunks, remainder) = values.as_chunks::<64>();
            for (word, chunk) in output.iter_mut().zip(chunks) {
                *word = build_mask_word(level, chunk, &predicate);
            }
            if let Some(word) = output.get_mut(chunks.len()) {
                *word = build_mask_word(level, remainder, &predicate);
            }
        },
    );
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}

#[inline(always)]
fn build_mask_word<T: Copy>(level: SimdLevel, values: &[T], predicate: &impl Fn(T) -> bool) -> u64 {
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;
    // The compiler vectorizes a predicate well if it writes bytes, but poorly if it writes bits.
    let mut bytes = [0u8; 64];
    for (byte, &value) in bytes.iter_mut().zip(values) {
        *byte = if predicate(value) { u8::MAX } else { 0 };
    }
    match level.0 {
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 => unsafe { _mm512_movepi8_mask(bytemuck::cast(bytes)) },
        // SAFETY: `level` proves that the CPU supports these instructions.
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 => unsafe {
            let [low, high]: [__m256i; 2] = bytemuck::cast(bytes);
            let (low, high) = (_mm256_movemask_epi8(low), _mm256_movemask_epi8(high));
            u64::from(low as u32) | u64::from(high as u32) << 32
        },
        InstructionSet::Portable => {
            let mut word = 0;
            for (i, byte_chunk) in bytes.as_chunks::<8>().0.iter().enumerate() {
                // The multiplication collects the low bit of each byte in the product's top byte.
                let low_bits = u64::from_le_bytes(*byte_chunk) & 0x0101_0101_0101_0101;
                word |= (low_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * i);
            }
            word.to_le()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_builds_the_expected_mask() {
        for len in [0, 1, 63, 64, 65, 200] {
            let values: Vec<u32> = (0..len).collect();
            let expected: BooleanBuffer = values.iter().map(|v| v % 3 == 1).collect();
            for level in SimdLevel::list_supported() {
                assert_eq!(
                    build_mask_with_level(level, &values, |v| v % 3 == 1),
                    expected
                );
            }
        }
    }

    #[test]
    fn gather_clamps_out_of_bounds_indexes() {
        assert_eq!(gather(&[5, 6, 7], &[2, 0, u32::MAX, 1]), [7, 5, 7, 6]);
        assert_eq!(gather::<i64>(&[], &[u32::MAX]).len(), 1);
    }
}
