//! Assigns rows to buckets.

use std::fmt;

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use super::{BucketHash, KeyType, hash};

/// How a table's rows are assigned to buckets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bucketing {
    #[serde(rename = "scheme")]
    pub bucket_hash: BucketHash,
    #[serde(rename = "count")]
    pub bucket_count: u32,
    /// The bucket columns' types, in declared order.
    #[serde(rename = "keys")]
    pub key_types: Vec<KeyType>,
}

impl Bucketing {
    /// Maximum bucket count of a table, equal to Spark's limit.
    pub const MAX_BUCKET_COUNT: u32 = 100_000;

    /// Returns the bucket of each row of `keys`, which holds one array per bucket column.
    pub fn assign_buckets(&self, keys: &[ArrayRef]) -> Result<Vec<u32>, ArrowError> {
        if !(1..=Self::MAX_BUCKET_COUNT).contains(&self.bucket_count)
            || keys.len() != self.key_types.len()
        {
            return Err(ArrowError::InvalidArgumentError(format!(
                "cannot assign rows with {} key column(s) to {self}: expected {} key column(s) and a bucket count from 1 to {}",
                keys.len(),
                self.key_types.len(),
                Self::MAX_BUCKET_COUNT
            )));
        }
        let mut hashes = hash::hash_rows(self.bucket_hash, &self.key_types, keys)?;
        hash::reduce_to_buckets(self.bucket_hash, self.bucket_count, &mut hashes);
        Ok(hashes)
    }

    /// Whether equal keys are always in the same bucket. Hive's version 2 hashes 0.0 and -0.0
    /// differently.
    pub fn colocates_equal_keys(&self) -> bool {
        self.bucket_hash != BucketHash::HiveV2
            || !(self.key_types.iter()).any(|key| matches!(key, KeyType::Float | KeyType::Double))
    }
}

impl fmt::Display for Bucketing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} buckets under {}",
            self.bucket_count, self.bucket_hash
        )
    }
}
