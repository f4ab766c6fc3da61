//! The supported bucket hash functions.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::KeyType;

/// The hash function that assigns rows to buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BucketHash {
    /// Spark's `USING parquet` and `bucketBy`.
    Spark,
    /// Hive's `bucketing_version` 1, also Trino's default.
    HiveV1,
    /// Hive's `bucketing_version` 2.
    HiveV2,
}

impl BucketHash {
    /// Whether the hash is deterministic for `key_type`. For some types, Hive's version 2 also
    /// hashes unrelated bytes of the value's backing buffer.
    pub(crate) fn is_stable_for(self, key_type: KeyType) -> bool {
        use KeyType::{Binary, Decimal, Timestamp};
        self != Self::HiveV2 || !matches!(key_type, Binary | Timestamp | Decimal { .. })
    }
}

impl fmt::Display for BucketHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Spark => "Spark's hash",
            Self::HiveV1 => "Hive's version 1 hash",
            Self::HiveV2 => "Hive's version 2 hash",
        })
    }
}
