//! Indexes on prefixes of a build side's key, for a scan that has only the leading key columns.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef};

use crate::kernel::index::KeyIndex;
use crate::kernel::parallelism::Parallelism;
use crate::kernel::table::LookupMode;

/// The scan blocks while an index is built, so a larger build side has no prefix indexes.
const MAX_INDEXED_ROWS: usize = 1 << 18;

/// Upper bound on an index's size per key.
const INDEX_BYTES_PER_ROW: usize = 32;

#[derive(Debug, Default)]
pub struct KeyPrefixIndexes {
    /// All the key columns but the last.
    columns: Vec<ArrayRef>,
    /// `indexes[i]` covers the first `i + 1` columns. Each is built on first use.
    indexes: Vec<OnceLock<Option<KeyIndex>>>,
}

impl KeyPrefixIndexes {
    pub fn new(keys: &[ArrayRef]) -> Self {
        match keys {
            [columns @ .., last] if last.len() <= MAX_INDEXED_ROWS => Self {
                columns: columns.to_vec(),
                indexes: columns.iter().map(|_| OnceLock::new()).collect(),
            },
            _ => Self::default(),
        }
    }

    /// Returns the index on the first `prefix_len` key columns, if one is available.
    pub fn get_or_build_index(&self, prefix_len: usize, nulls_match: bool) -> Option<&KeyIndex> {
        let build_index = || {
            let columns = &self.columns[..prefix_len];
            let result = KeyIndex::from_unsorted_keys(
                columns,
                nulls_match,
                LookupMode::Exists,
                Parallelism::Serial,
            );
            result.ok().map(|(key_index, _)| key_index)
        };
        self.indexes
            .get(prefix_len.checked_sub(1)?)?
            .get_or_init(build_index)
            .as_ref()
    }

    /// The size in bytes, including indexes that are not built yet.
    pub fn size(&self) -> usize {
        let column_size =
            |keys: &ArrayRef| keys.get_buffer_memory_size() + keys.len() * INDEX_BYTES_PER_ROW;
        self.columns.iter().map(column_size).sum()
    }
}
