//! Loops that apply a hash function to each value of a key column.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Int8Type, Int16Type, Int32Type};

use super::murmur::{hash_spark_bytes, hash_spark_strings};
use crate::kernel::simd::run_vectorized;

/// Combines one key column into the running hash of each row.
pub struct ColumnHasher<'a> {
    pub array: &'a ArrayRef,
    pub hashes: &'a mut [u32],
    /// Multiplier of the running hash for a NULL: 1 for Spark, which skips NULLs, and 31 for Hive,
    /// which hashes them as 0.
    pub null_factor: u32,
}

impl ColumnHasher<'_> {
    pub fn hash_primitives<T: ArrowPrimitiveType>(
        self,
        update_hash: impl Fn(u32, T::Native) -> u32,
    ) {
        let values = self.array.as_primitive::<T>().values();
        let Some(valid) = self.array.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return run_vectorized(
                #[inline(always)]
                || {
                    for (hash, &value) in self.hashes.iter_mut().zip(values.iter()) {
                        *hash = update_hash(*hash, value);
                    }
                },
            );
        };
        self.hash_nullable_primitives(values, valid, update_hash);
    }

    /// Hashes every slot, including NULLs, and then selects by validity, because a branch would
    /// prevent vectorization.
    fn hash_nullable_primitives<V: Copy>(
        self,
        values: &[V],
        valid: &NullBuffer,
        update_hash: impl Fn(u32, V) -> u32,
    ) {
        let words = valid.inner().bit_chunks();
        let chunks = self.hashes.chunks_mut(64).zip(values.chunks(64));
        run_vectorized(
            #[inline(always)]
            || {
                for ((hashes, values), valid) in chunks.zip(words.iter_padded()) {
                    for (i, (hash, &value)) in hashes.iter_mut().zip(values).enumerate() {
                        let (valid_hash, null_hash) = (
                            update_hash(*hash, value),
                            hash.wrapping_mul(self.null_factor),
                        );
                        *hash = if valid >> (i & 63) & 1 == 1 {
                            valid_hash
                        } else {
                            null_hash
                        };
                    }
                }
            },
        );
    }

    fn hash_values<V>(
        self,
        values: impl Iterator<Item = Option<V>>,
        update_hash: impl Fn(u32, V) -> u32,
    ) {
        for (hash, value) in self.hashes.iter_mut().zip(values) {
            *hash = match value {
                Some(value) => update_hash(*hash, value),
                None => hash.wrapping_mul(self.null_factor),
            };
        }
    }

    pub fn hash_bytes(self, update_hash: impl Fn(u32, &[u8]) -> u32) {
        let array = self.array;
        let text = |hash, text: &str| update_hash(hash, text.as_bytes());
        match array.data_type() {
            DataType::Utf8 => self.hash_values(array.as_string::<i32>().iter(), text),
            DataType::LargeUtf8 => self.hash_values(array.as_string::<i64>().iter(), text),
            DataType::Utf8View => self.hash_values(array.as_string_view().iter(), text),
            DataType::Binary => self.hash_values(array.as_binary::<i32>().iter(), update_hash),
            _ => self.hash_values(array.as_binary_view().iter(), update_hash),
        }
    }

    pub fn hash_bytes_for_spark(self) {
        const LANES: usize = 16;
        let Some(strings) = self
            .array
            .as_string_view_opt()
            .filter(|strings| strings.null_count() == 0)
        else {
            return self.hash_bytes(hash_spark_bytes);
        };
        let (blocks, remainder) = self.hashes.as_chunks_mut::<LANES>();
        let remainder_start = blocks.len() * LANES;
        run_vectorized(
            #[inline(always)]
            || {
                for (block, hashes) in blocks.iter_mut().enumerate() {
                    let text = |lane| strings.value(block * LANES + lane).as_bytes();
                    hash_spark_strings(hashes, std::array::from_fn(text));
                }
            },
        );
        for (hash, row) in remainder.iter_mut().zip(remainder_start..) {
            *hash = hash_spark_bytes(*hash, strings.value(row).as_bytes());
        }
    }

    /// Hashes the types that Java widens to `int`.
    pub fn hash_ints(self, update_hash: impl Fn(u32, u32) -> u32) {
        let array = self.array;
        match array.data_type() {
            DataType::Boolean => {
                self.hash_values(array.as_boolean().iter(), |h, v| update_hash(h, v.into()))
            }
            DataType::Int8 => self.hash_primitives::<Int8Type>(|h, v| update_hash(h, v as u32)),
            DataType::Int16 => self.hash_primitives::<Int16Type>(|h, v| update_hash(h, v as u32)),
            DataType::Date32 => self.hash_primitives::<Date32Type>(|h, v| update_hash(h, v as u32)),
            _ => self.hash_primitives::<Int32Type>(|h, v| update_hash(h, v as u32)),
        }
    }
}
