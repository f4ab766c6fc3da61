//! Packs the `i64` components of a key into 64-bit words, using the value ranges seen so far.

use crate::kernel::simd;

/// The values that a component has had.
#[derive(Clone, Copy)]
pub struct ValueRange {
    min: i64,
    max: i64,
    /// Grows with each overflow, which bounds the number of layout changes.
    min_bit_width: u32,
}

impl ValueRange {
    pub const EMPTY: Self = Self {
        min: i64::MAX,
        max: i64::MIN,
        min_bit_width: 0,
    };

    pub fn extend(&mut self, values: &[i64]) {
        let (mut min, mut max) = (self.min, self.max);
        (self.min, self.max) = simd::run_vectorized(
            #[inline(always)]
            move || {
                for &value in values {
                    (min, max) = (min.min(value), max.max(value));
                }
                (min, max)
            },
        );
    }

    pub fn bit_width(&self) -> u32 {
        let span = self.max.abs_diff(self.min);
        (u64::BITS - span.leading_zeros()).max(self.min_bit_width)
    }

    /// Returns whether the range exceeds `field`, and if so requires a wider field.
    pub fn widen_on_overflow(&mut self, field: &BitField) -> bool {
        let overflows = self.min < field.base || self.max.abs_diff(field.base) > field.mask();
        if overflows {
            self.min_bit_width = u64::BITS.min(field.bit_width + 1);
        }
        overflows
    }
}

/// Stores `value - base` in `bit_width` bits of one word.
#[derive(Clone, Copy)]
pub struct BitField {
    base: i64,
    bit_width: u32,
    word_index: usize,
    shift: u32,
}

impl BitField {
    fn mask(&self) -> u64 {
        u64::MAX.unbounded_shr(u64::BITS - self.bit_width)
    }
}

#[derive(Default)]
pub struct KeyLayout {
    pub fields: Vec<BitField>,
    pub word_count: usize,
}

impl KeyLayout {
    /// Creates one field per range. With `uses_spare_bits`, the fields are widened to fill their
    /// words. A range whose minimum is 0 gets base 0.
    pub fn new(ranges: &[ValueRange], uses_spare_bits: bool) -> Self {
        let is_growable = |range: &ValueRange| uses_spare_bits && range.bit_width() > 1;
        // The used bits and the number of growable fields of each word.
        let mut words = vec![(0, 0)];
        let assign_word = |range: &ValueRange| {
            let has_capacity = |word: &(u32, u32)| word.0 + range.bit_width() <= u64::BITS;
            let word_index = words.iter().position(has_capacity).unwrap_or(words.len());
            words.resize(words.len().max(word_index + 1), (0, 0));
            words[word_index].0 += range.bit_width();
            words[word_index].1 += u32::from(is_growable(range));
            word_index
        };
        let word_indexes: Vec<usize> = ranges.iter().map(assign_word).collect();
        let mut shifts = vec![0; words.len()];
        let create_field = |(range, word_index): (&ValueRange, usize)| {
            let (used_bits, growable_count) = words[word_index];
            let spare_bits = match is_growable(range) {
                true => (u64::BITS - used_bits) / growable_count,
                false => 0,
            };
            let mut field = BitField {
                base: 0,
                bit_width: range.bit_width() + spare_bits,
                word_index,
                shift: shifts[word_index] % u64::BITS,
            };
            shifts[word_index] += field.bit_width;
            let margin = (field.mask() - range.max.abs_diff(range.min)) / 2;
            field.base = range.min.saturating_sub_unsigned(margin);
            if field.bit_width == u64::BITS {
                field.base = if range.min == 0 { 0 } else { i64::MIN };
            } else if range.min >= 0 {
                field.base = field.base.max(0);
            }
            field
        };
        Self {
            fields: ranges.iter().zip(word_indexes).map(create_field).collect(),
            word_count: words.len(),
        }
    }

    /// Writes `values` to field `field_index` of `keys`, in which that field must be zero.
    pub fn pack_field(&self, field_index: usize, values: &[i64], keys: &mut [u64]) {
        let field = self.fields[field_index];
        let encode = move |value: i64| (value.wrapping_sub(field.base) as u64) << field.shift;
        if field.bit_width == 0 {
            return;
        }
        if self.word_count == 1 {
            return simd::zip_in_place(keys, values, move |key, value| key | encode(value));
        }
        for (key, &value) in keys.chunks_exact_mut(self.word_count).zip(values) {
            key[field.word_index] |= encode(value);
        }
    }

    pub fn unpack_field(&self, field_index: usize, keys: &[u64]) -> Vec<i64> {
        let field = self.fields[field_index];
        let mask = field.mask();
        let decode = move |word: u64| field.base.wrapping_add_unsigned(word >> field.shift & mask);
        match self.word_count {
            1 => simd::map(keys, decode),
            word_count => (keys.chunks_exact(word_count))
                .map(|key| decode(key[field.word_index]))
                .collect(),
        }
    }
}
