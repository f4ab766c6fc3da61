//! Determines whether equal keys of two tables are in corresponding buckets.

use std::fmt;

use super::hash::spark_hashes_as_long;
use super::{BucketHash, Bucketing, KeyType};

/// The reason that two tables cannot be joined bucket by bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misalignment {
    BucketHashes(BucketHash, BucketHash),
    KeyCounts(usize, usize),
    KeyTypes(KeyType, KeyType),
    SignedZeros,
    Coprime(u32, u32),
}

impl fmt::Display for Misalignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BucketHashes(a, b) => {
                write!(f, "one side is bucketed by {a} and the other by {b}")
            }
            Self::KeyCounts(a, b) => {
                write!(
                    f,
                    "one side is bucketed on {a} column(s) and the other on {b}"
                )
            }
            Self::KeyTypes(a, b) => write!(f, "{a} and {b} hash differently"),
            Self::SignedZeros => write!(f, "{} puts 0.0 and -0.0 apart", BucketHash::HiveV2),
            Self::Coprime(a, b) => write!(f, "{a} and {b} buckets have no common divisor"),
        }
    }
}

impl Bucketing {
    /// Returns the number of bucket groups for a join of the two tables. Bucket `b` of either table
    /// belongs to group `b % group_count`, and equal keys are in the same group.
    ///
    /// Every bucket hash computes the bucket as a hash value modulo the bucket count, so the group
    /// count is the GCD of the bucket counts. It is 1 only if a table has a single bucket.
    pub fn count_aligned_groups(&self, other: &Bucketing) -> Result<u32, Misalignment> {
        if self.bucket_hash != other.bucket_hash {
            return Err(Misalignment::BucketHashes(
                self.bucket_hash,
                other.bucket_hash,
            ));
        }
        if self.key_types.len() != other.key_types.len() {
            return Err(Misalignment::KeyCounts(
                self.key_types.len(),
                other.key_types.len(),
            ));
        }
        let mut pairs = self.key_types.iter().zip(&other.key_types);
        if let Some((&a, &b)) = pairs.find(|&(&a, &b)| !are_hash_compatible(self.bucket_hash, a, b))
        {
            return Err(Misalignment::KeyTypes(a, b));
        }
        if !self.colocates_equal_keys() {
            return Err(Misalignment::SignedZeros);
        }
        match gcd(self.bucket_count, other.bucket_count) {
            1 if self.bucket_count.min(other.bucket_count) > 1 => {
                Err(Misalignment::Coprime(self.bucket_count, other.bucket_count))
            }
            group_count => Ok(group_count),
        }
    }
}

/// Whether equal values of types `a` and `b` have equal hashes under `bucket_hash`.
fn are_hash_compatible(bucket_hash: BucketHash, a: KeyType, b: KeyType) -> bool {
    use BucketHash::*;
    use KeyType::*;
    match (bucket_hash, a, b) {
        (Spark | HiveV1, TinyInt | SmallInt | Int, TinyInt | SmallInt | Int)
        | (Spark | HiveV2, String | Varchar, String | Varchar)
        | (HiveV1 | HiveV2, Char { .. }, Char { .. })
        | (HiveV1, Decimal { .. }, Decimal { .. }) => true,
        (
            Spark,
            Decimal {
                precision: p,
                scale: s,
            },
            Decimal {
                precision: q,
                scale: t,
            },
        ) => s == t && spark_hashes_as_long(p) == spark_hashes_as_long(q),
        _ => a == b && bucket_hash.is_stable_for(a),
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}
