//! Encodes a key component in the fewest bits that distinguish the build side's values.

use super::components::{KeyComponent, with_values};
use super::word::Word;
use crate::kernel::simd::{map, run_vectorized, zip_in_place};

/// Minimum, maximum and bitwise aggregates of a key component's values.
#[derive(Clone, Copy, Debug)]
pub struct ValueRange {
    min: u64,
    max: u64,
    bitwise_or: u64,
    bitwise_and: u64,
}

impl ValueRange {
    pub const EMPTY: Self = Self {
        min: u64::MAX,
        max: 0,
        bitwise_or: 0,
        bitwise_and: u64::MAX,
    };

    pub fn from_component(component: &KeyComponent) -> Self {
        with_values!(component, |values, to_u64| Self::from_values(
            values, to_u64
        ))
    }

    fn from_values<T: Copy>(values: &[T], to_u64: impl Fn(T) -> u64) -> Self {
        run_vectorized(
            #[inline(always)]
            || {
                let mut value_range = Self::EMPTY;
                for &value in values {
                    let v = to_u64(value);
                    value_range = value_range.union(Self {
                        min: v,
                        max: v,
                        bitwise_or: v,
                        bitwise_and: v,
                    });
                }
                value_range
            },
        )
    }

    #[inline(always)]
    pub fn union(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            bitwise_or: self.bitwise_or | other.bitwise_or,
            bitwise_and: self.bitwise_and & other.bitwise_and,
        }
    }

    fn varying_bits(&self) -> u64 {
        self.bitwise_or & !self.bitwise_and
    }
}

/// An order-preserving mapping from a key component's values to `0..=max_encoded`.
#[derive(Clone, Copy, Debug)]
pub struct BitField {
    /// The minimum value. It is always in range, so it also serves as the placeholder for NULLs.
    pub min: u64,
    /// Upper bound of the encoded values.
    pub max_encoded: u64,
    encoding: FieldEncoding,
}

#[derive(Clone, Copy, Debug)]
enum FieldEncoding {
    /// `(value - min) >> shift`, where `shift` counts the low bits that are equal in all values.
    Offset { shift: u32 },
    /// Parallel bit extraction (`PEXT`) of `varying_bits`. For example, an ASCII digit needs 4 of
    /// its 8 bits.
    ExtractBits {
        varying_bits: u64,
        move_masks: [u64; 6],
    },
}

impl BitField {
    pub fn with_offset_encoding(value_range: ValueRange) -> Self {
        let shift = value_range.varying_bits().trailing_zeros() % 64;
        let max_encoded = value_range.max.saturating_sub(value_range.min) >> shift;
        Self {
            min: value_range.min,
            max_encoded,
            encoding: FieldEncoding::Offset { shift },
        }
    }

    /// Chooses the encoding with the smallest bit width, even if it is slower to apply.
    pub fn with_min_width(value_range: ValueRange) -> Self {
        let (offset_field, varying_bits) = (
            Self::with_offset_encoding(value_range),
            value_range.varying_bits(),
        );
        if offset_field.bit_width() <= varying_bits.count_ones() {
            return offset_field;
        }
        // Each varying bit shifts right by the number of constant bits below it. Step `i` shifts
        // the bits in `move_masks[i]` by `2^i`.
        let mut move_masks = [0; 6];
        for bit in (0..64).filter(|bit| varying_bits >> bit & 1 == 1) {
            let distance = (!varying_bits & ((1 << bit) - 1)).count_ones();
            for step in (0..6).filter(|step| distance >> step & 1 == 1) {
                move_masks[step] |= 1 << (bit - (distance & ((1 << step) - 1)));
            }
        }
        let max_encoded = (1 << varying_bits.count_ones()) - 1;
        Self {
            min: value_range.min,
            max_encoded,
            encoding: FieldEncoding::ExtractBits {
                varying_bits,
                move_masks,
            },
        }
    }

    pub fn bit_width(&self) -> u32 {
        u64::BITS - self.max_encoded.leading_zeros()
    }

    /// ORs each encoded value into its element of `words` at `bit_offset`. A value outside the
    /// range sets the word to [`Word::OUT_OF_RANGE`]. If `words` is empty, it is allocated.
    pub fn pack_component<W: Word>(
        &self,
        component: &KeyComponent,
        bit_offset: u32,
        words: &mut Vec<W>,
    ) {
        with_values!(component, |values, to_u64| self
            .pack_values(values, to_u64, bit_offset, words));
    }

    fn pack_values<T: Copy, W: Word>(
        &self,
        values: &[T],
        to_u64: impl Fn(T) -> u64,
        bit_offset: u32,
        words: &mut Vec<W>,
    ) {
        let Self {
            min,
            max_encoded,
            encoding,
        } = *self;
        let bit_offset = if max_encoded == 0 { 0 } else { bit_offset };
        let shift_into_word = move |encoded: u64, in_range| {
            if in_range {
                W::from_shifted(encoded, bit_offset)
            } else {
                W::OUT_OF_RANGE
            }
        };
        match encoding {
            FieldEncoding::Offset { shift } => bitwise_or_into(words, values, move |value| {
                // If the low `shift` bits differ from those of `min`, the rotation moves them to
                // the top, so the result exceeds `max_encoded`.
                let encoded = to_u64(value).wrapping_sub(min).rotate_right(shift);
                shift_into_word(encoded, encoded <= max_encoded)
            }),
            FieldEncoding::ExtractBits {
                varying_bits,
                move_masks,
            } => bitwise_or_into(words, values, move |value| {
                let mut encoded = to_u64(value) & varying_bits;
                for (step, move_mask) in move_masks.into_iter().enumerate() {
                    encoded = encoded & !move_mask | (encoded & move_mask) >> (1 << step);
                }
                shift_into_word(encoded, (to_u64(value) ^ min) & !varying_bits == 0)
            }),
        }
    }
}

#[inline(always)]
fn bitwise_or_into<T: Copy, W: Word>(
    words: &mut Vec<W>,
    values: &[T],
    encode_value: impl Fn(T) -> W,
) {
    match words.is_empty() {
        true => *words = map(values, encode_value),
        false => zip_in_place(words, values, move |word, value| word | encode_value(value)),
    }
}
