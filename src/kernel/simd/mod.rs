//! SIMD kernels with runtime dispatch. This module holds all of the crate's `unsafe` and
//! platform-specific code.
//!
//! Every function is safe to call with any input and has a scalar fallback. The tests check all
//! supported instruction sets against the same expected results.

#![allow(unsafe_code)]
#![cfg_attr(not(target_arch = "x86_64"), allow(unused_imports))]

mod arrays;
mod bits;
mod compare;
mod level;
mod loops;
mod merge;
mod prefetch;
mod probe;
mod select;
mod slot_group;
mod strings;
mod unpack;

pub use arrays::{build_dictionary_array, gather_views};
pub use bits::{BitTable, compute_ranks, compute_ranks_at, expand, has_fast_compress};
pub use compare::build_threshold_mask;
pub use level::{SimdLevel, run_vectorized, validate_level_cap};
pub use loops::{build_mask, find_max, gather, map, zip_in_place};
pub use merge::merge_blocks;
pub use prefetch::ColumnPrefetcher;
pub use probe::{initial_group_index, probe_groups};
pub use select::{SET_BIT_INDEXES, compress, find_set_bits};
pub use slot_group::SlotGroup;
pub use strings::LengthPrefixedReader;
pub use unpack::{
    SHORT_RUN_LENGTH, load_word, read_packed_value, try_unpack_short_run, unpack_bits,
};

use level::InstructionSet;

/// Prefetch distance in lookups. With 32, a table larger than the CPU cache measured twice as slow.
const PREFETCH_DISTANCE: usize = 96;

const CACHE_LINE_BYTES: usize = 64;

/// Prefetches the cache line that contains `value`. A no-op on targets for which stable Rust has no
/// prefetch intrinsic.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of the x86-64 baseline, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Like [`prefetch`], but into the L2 cache. `address` does not have to be valid.
#[inline(always)]
fn prefetch_l2<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of the x86-64 baseline, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests;
