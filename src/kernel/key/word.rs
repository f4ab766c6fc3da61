//! Integer types that hold a packed key.

use std::cmp::Ordering;
use std::ops::BitOr;

use bytemuck::{Pod, Zeroable};

/// A packed key: `u32`, `u64` or [`Wide`].
pub trait Word: Pod + Default + Ord + Send + Sync + BitOr<Output = Self> {
    /// Sentinel for a probe key outside the build side's value ranges. No build key packs to it.
    const OUT_OF_RANGE: Self;

    /// Returns `value << bit_offset`. The result must fit in the word.
    fn from_shifted(value: u64, bit_offset: u32) -> Self;
}

macro_rules! impl_word {
    ($($word:ty),*) => {$(
        impl Word for $word {
            const OUT_OF_RANGE: Self = Self::MAX;

            #[inline(always)]
            fn from_shifted(value: u64, bit_offset: u32) -> Self {
                (value as Self) << bit_offset
            }
        }
    )*};
}
impl_word!(u32, u64);

/// A 128-bit word stored as two `u64` halves, which the compiler vectorizes better than `u128`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Wide {
    pub low: u64,
    pub high: u64,
}

impl Word for Wide {
    const OUT_OF_RANGE: Self = Self {
        low: u64::MAX,
        high: u64::MAX,
    };

    #[inline(always)]
    fn from_shifted(value: u64, bit_offset: u32) -> Self {
        let low_mask = u64::MAX.unbounded_shl(bit_offset);
        let bits = value.rotate_left(bit_offset);
        Self {
            low: bits & low_mask,
            high: bits & !low_mask,
        }
    }
}

impl BitOr for Wide {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self {
            low: self.low | other.low,
            high: self.high | other.high,
        }
    }
}

impl Ord for Wide {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let to_u128 = |word: &Self| u128::from(word.high) << 64 | u128::from(word.low);
        to_u128(self).cmp(&to_u128(other))
    }
}

impl PartialOrd for Wide {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
