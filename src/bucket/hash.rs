//! Columnar implementations of the Spark, Hive version 1 and Hive version 2 bucket hashes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::error::ArrowError;

use super::column_hasher::ColumnHasher;
use super::murmur::{
    hash_hive_bytes, hash_hive_int, hash_hive_long, hash_spark_bytes, hash_spark_int,
    hash_spark_long, sign_extend,
};
use super::{BucketHash, KeyType};
use crate::kernel::simd::run_vectorized;

/// Returns the hash of each row of `keys`.
pub fn hash_rows(
    bucket_hash: BucketHash,
    key_types: &[KeyType],
    keys: &[ArrayRef],
) -> Result<Vec<u32>, ArrowError> {
    let seed = if bucket_hash == BucketHash::Spark {
        42
    } else {
        0
    };
    let mut hashes = vec![seed; keys.first().map_or(0, |column| column.len())];
    for (&key_type, array) in key_types.iter().zip(keys) {
        let array = cast_for_hashing(key_type, array)?;
        let hasher = ColumnHasher {
            array: &array,
            hashes: &mut hashes,
            null_factor: if bucket_hash == BucketHash::Spark {
                1
            } else {
                31
            },
        };
        match bucket_hash {
            BucketHash::Spark => hash_spark_column(key_type, hasher),
            BucketHash::HiveV1 => hash_hive_v1_column(key_type, hasher),
            BucketHash::HiveV2 => hash_hive_v2_column(key_type, hasher)?,
        }
    }
    Ok(hashes)
}

/// Replaces each of `hashes` with Spark's hash of its row of `array`, which it seeds.
pub fn update_spark_hashes(
    key_type: KeyType,
    array: &ArrayRef,
    hashes: &mut [u32],
) -> Result<(), ArrowError> {
    let array = &cast_for_hashing(key_type, array)?;
    hash_spark_column(
        key_type,
        ColumnHasher {
            array,
            hashes,
            null_factor: 1,
        },
    );
    Ok(())
}

/// Replaces each of `hashes` with its bucket in `0..bucket_count`.
pub fn reduce_to_buckets(bucket_hash: BucketHash, bucket_count: u32, hashes: &mut [u32]) {
    // SIMD has no integer division. This reciprocal is exact for dividends below 2^31 (Granlund and
    // Montgomery, "Division by invariant integers using multiplication", theorem 4.2).
    let shift = 31 + bucket_count.next_power_of_two().ilog2();
    let reciprocal = (1u64 << shift).div_ceil(bucket_count.into()) as u32;
    let remainder =
        |n: u32| n - ((u64::from(n) * u64::from(reciprocal)) >> shift) as u32 * bucket_count;
    run_vectorized(
        #[inline(always)]
        || {
            if bucket_count.is_power_of_two() {
                for hash in hashes {
                    *hash &= bucket_count - 1;
                }
            } else if bucket_hash == BucketHash::Spark {
                for hash in hashes {
                    // For negative h, h mod n = n - 1 - (!h mod n).
                    let sign = (*hash as i32 >> 31) as u32;
                    *hash = (remainder(*hash ^ sign) ^ sign).wrapping_add(bucket_count & sign);
                }
            } else {
                for hash in hashes {
                    *hash = remainder(*hash & 0x7fff_ffff);
                }
            }
        },
    );
}

/// Whether Spark hashes decimals of this precision as 64-bit integers, rather than as bytes.
pub fn spark_hashes_as_long(precision: u8) -> bool {
    precision <= 18
}

/// Casts `array` to a type that [`ColumnHasher`] supports for `key_type`.
fn cast_for_hashing(key_type: KeyType, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let strict_options = CastOptions {
        safe: false,
        ..Default::default()
    };
    match (key_type.data_type(), array.data_type()) {
        (DataType::Utf8View, DataType::Utf8 | DataType::LargeUtf8)
        | (DataType::BinaryView, DataType::Binary)
        | (DataType::Timestamp(..), DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            Ok(Arc::clone(array))
        }
        (target_type, _) => cast_with_options(array, &target_type, &strict_options),
    }
}

fn hash_spark_column(key_type: KeyType, hasher: ColumnHasher) {
    use KeyType::*;
    match key_type {
        Boolean | TinyInt | SmallInt | Int | Date => hasher.hash_ints(hash_spark_int),
        BigInt => hasher.hash_primitives::<Int64Type>(|h, v| hash_spark_long(h, v as u64)),
        Timestamp => {
            hasher.hash_primitives::<TimestampMicrosecondType>(|h, v| hash_spark_long(h, v as u64))
        }
        // Adding zero turns -0.0 into 0.0.
        Float => {
            hasher.hash_primitives::<Float32Type>(|h, v| hash_spark_int(h, float_to_bits(v + 0.0)))
        }
        Double => hasher
            .hash_primitives::<Float64Type>(|h, v| hash_spark_long(h, double_to_bits(v + 0.0))),
        String | Varchar | Binary => hasher.hash_bytes_for_spark(),
        // Spark pads a value to its declared number of characters before it hashes it.
        Char { length } => hasher.hash_bytes(|h, v| {
            let v = trim_trailing_spaces(v);
            let character_count = v.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
            let mut padded = v.to_vec();
            padded.resize(
                v.len() + (length as usize).saturating_sub(character_count),
                b' ',
            );
            hash_spark_bytes(h, &padded)
        }),
        Decimal { precision, .. } if spark_hashes_as_long(precision) => {
            hasher.hash_primitives::<Decimal128Type>(|h, v| hash_spark_long(h, v as u64));
        }
        Decimal { .. } => hasher.hash_primitives::<Decimal128Type>(|h, v| {
            let redundant_sign_bits = (v ^ (v >> 127)).leading_zeros() - 1;
            hash_spark_bytes(h, &v.to_be_bytes()[redundant_sign_bits as usize / 8..])
        }),
    }
}

fn hash_hive_v1_column(key_type: KeyType, hasher: ColumnHasher) {
    use KeyType::*;
    match key_type {
        Boolean | TinyInt | SmallInt | Int | Date => hasher.hash_ints(combine_hashes),
        BigInt => {
            hasher.hash_primitives::<Int64Type>(|h, v| combine_hashes(h, xor_halves(v as u64)))
        }
        Float => hasher.hash_primitives::<Float32Type>(|h, v| combine_hashes(h, float_to_bits(v))),
        Double => hasher.hash_primitives::<Float64Type>(|h, v| {
            combine_hashes(h, xor_halves(double_to_bits(v)))
        }),
        String => hasher.hash_bytes(|h, v| combine_hashes(h, hash_polynomial(0, v))),
        Varchar | Binary => hasher.hash_bytes(|h, v| combine_hashes(h, hash_polynomial(1, v))),
        Char { .. } => {
            hasher.hash_bytes(|h, v| combine_hashes(h, hash_polynomial(1, trim_trailing_spaces(v))))
        }
        Timestamp => hasher.hash_primitives::<TimestampMicrosecondType>(|h, v| {
            let (seconds, nanos) = (v.div_euclid(1_000_000), v.rem_euclid(1_000_000) * 1000);
            combine_hashes(h, xor_halves((seconds << 30 | nanos) as u64))
        }),
        Decimal { scale, .. } => {
            hasher.hash_primitives::<Decimal128Type>(|h, v| {
                combine_hashes(h, hash_big_decimal(v, scale))
            });
        }
    }
}

fn hash_hive_v2_column(key_type: KeyType, hasher: ColumnHasher) -> Result<(), ArrowError> {
    use KeyType::*;
    match key_type {
        Boolean | TinyInt => hasher.hash_ints(combine_hashes),
        SmallInt => hasher.hash_primitives::<Int16Type>(|h, v| {
            combine_hashes(h, hash_hive_bytes(&v.to_be_bytes()))
        }),
        Int | Date => hasher.hash_ints(|h, v| combine_hashes(h, hash_hive_int(v))),
        BigInt => {
            hasher.hash_primitives::<Int64Type>(|h, v| combine_hashes(h, hash_hive_long(v as u64)))
        }
        // Hive converts the bit pattern, as a number, back to floating point.
        Float => hasher.hash_primitives::<Float32Type>(|h, v| {
            combine_hashes(h, hash_hive_int((float_to_bits(v) as i32 as f32).to_bits()))
        }),
        Double => hasher.hash_primitives::<Float64Type>(|h, v| {
            combine_hashes(
                h,
                hash_hive_long((double_to_bits(v) as i64 as f64).to_bits()),
            )
        }),
        String | Varchar => hasher.hash_bytes(|h, v| combine_hashes(h, hash_hive_bytes(v))),
        Char { .. } => {
            hasher.hash_bytes(|h, v| combine_hashes(h, hash_hive_bytes(trim_trailing_spaces(v))))
        }
        Binary | Timestamp | Decimal { .. } => {
            return Err(ArrowError::InvalidArgumentError(format!(
                "{} is not deterministic for bucket columns of type {key_type}",
                BucketHash::HiveV2
            )));
        }
    }
    Ok(())
}

/// Combines hash codes as Java does: `31 * hash + next`.
#[inline(always)]
fn combine_hashes(hash: u32, next: u32) -> u32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

#[inline(always)]
fn xor_halves(value: u64) -> u32 {
    (value ^ (value >> 32)) as u32
}

fn hash_polynomial(seed: u32, bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .map(|&byte| sign_extend(byte))
        .fold(seed, combine_hashes)
}

fn trim_trailing_spaces(text: &[u8]) -> &[u8] {
    &text[..text
        .iter()
        .rposition(|&byte| byte != b' ')
        .map_or(0, |last| last + 1)]
}

/// Java's `floatToIntBits`, which canonicalizes NaN.
#[inline(always)]
fn float_to_bits(value: f32) -> u32 {
    if value.is_nan() {
        0x7fc0_0000
    } else {
        value.to_bits()
    }
}

#[inline(always)]
fn double_to_bits(value: f64) -> u64 {
    if value.is_nan() {
        0x7ff8 << 48
    } else {
        value.to_bits()
    }
}

/// Java's `BigDecimal.hashCode`, after stripping trailing zeros from the fraction.
fn hash_big_decimal(mut unscaled: i128, mut scale: i8) -> u32 {
    while scale > 0 && unscaled % 10 == 0 {
        (unscaled, scale) = (unscaled / 10, scale - 1);
    }
    let words = [96, 64, 32, 0].map(|shift| (unscaled.unsigned_abs() >> shift) as u32);
    let magnitude = words.into_iter().fold(0, combine_hashes);
    combine_hashes(
        magnitude.wrapping_mul(unscaled.signum() as u32),
        scale as u32,
    )
}
