//! Selects the kind of table for a set of keys and dispatches lookups to it.

use std::ops::Range;

use super::hashbrown_table::HashbrownTable;
use super::indirect_key::IndirectKeyTable;
use super::inline_key::InlineKeyTable;
use super::perfect_hash::{PerfectHashTable, saturate_to_u32};
use super::{LookupMode, sorted};
use crate::kernel::key::{Keys, Wide};
use crate::kernel::parallelism::Parallelism;
use crate::kernel::simd::ColumnPrefetcher;

/// Two-word keys use hashbrown up to this count. In `benches/join_tables.rs`, it then builds faster
/// than an indirect-key table and probes faster at hit rates of 100% and 10%, though not at 50%.
const MAX_HASHBROWN_KEYS: usize = 1 << 10;

#[derive(Debug)]
pub enum JoinTable {
    PerfectHash(PerfectHashTable),
    InlineKey(InlineKeyTable),
    Hashbrown(HashbrownTable<Wide>),
    IndirectKey(IndirectKeyTable),
    /// Distinct keys in sorted order. Probe keys must be in the same order.
    Sorted(Keys),
}

impl JoinTable {
    /// Builds the fastest kind of table that supports `keys`.
    pub fn new(keys: &Keys, lookup_mode: LookupMode, parallelism: Parallelism) -> Self {
        match keys {
            Keys::Words(words) => {
                match PerfectHashTable::try_new(words, lookup_mode, parallelism) {
                    Some(table) => Self::PerfectHash(table),
                    None => Self::InlineKey(InlineKeyTable::new(words, parallelism)),
                }
            }
            Keys::Wide(words) if words.len() <= MAX_HASHBROWN_KEYS => {
                Self::Hashbrown(HashbrownTable::new(words))
            }
            _ => Self::IndirectKey(IndirectKeyTable::new(keys.clone(), parallelism)),
        }
    }

    /// Returns the entry of each of `keys`, which must come from the same codec as the build keys.
    pub fn find_entries(&self, keys: Keys, prefetcher: &ColumnPrefetcher) -> Vec<u32> {
        match self {
            Self::Sorted(build_keys) => sorted::find_entries(build_keys, keys),
            _ => self.find_entries_in_range(&keys, 0..keys.len(), prefetcher),
        }
    }

    /// Like [`JoinTable::find_entries`], for the keys in `row_range`. Not supported for sorted
    /// tables.
    pub fn find_entries_in_range(
        &self,
        keys: &Keys,
        row_range: Range<usize>,
        prefetcher: &ColumnPrefetcher,
    ) -> Vec<u32> {
        match (self, keys) {
            (Self::PerfectHash(table), Keys::Words(words)) => {
                table.find_entries(saturate_to_u32(&words[row_range]))
            }
            (Self::InlineKey(table), Keys::Words(words)) => {
                table.find_entries(&words[row_range], prefetcher)
            }
            (Self::Hashbrown(table), Keys::Wide(words)) => table.find_entries(&words[row_range]),
            (Self::IndirectKey(table), _) => table.find_entries(keys, row_range, prefetcher),
            _ => unreachable!(
                "probe keys must use the table's key representation, and a sorted table has no range lookup"
            ),
        }
    }

    pub fn distinct_count(&self) -> usize {
        match self {
            Self::PerfectHash(table) => table.distinct_count(),
            Self::InlineKey(table) => table.distinct_count(),
            Self::Hashbrown(table) => table.distinct_count(),
            Self::IndirectKey(table) => table.distinct_count(),
            Self::Sorted(keys) => keys.len(),
        }
    }

    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::PerfectHash(table) => table.kind_name(),
            Self::InlineKey(_) => "flat",
            Self::Hashbrown(_) | Self::IndirectKey(_) => "hashed",
            Self::Sorted(_) => "sorted",
        }
    }

    pub fn memory_size(&self) -> usize {
        match self {
            Self::PerfectHash(table) => table.memory_size(),
            Self::InlineKey(table) => table.memory_size(),
            Self::Hashbrown(table) => table.memory_size(),
            Self::IndirectKey(table) => table.memory_size(),
            Self::Sorted(keys) => keys.memory_size(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::table::MISS;

    #[test]
    fn two_word_keys_are_found_on_both_sides_of_the_hashbrown_limit() {
        let to_key = |number: usize| Wide {
            low: number as u64 % 3,
            high: number as u64 / 3,
        };
        for row_count in [0, 1, MAX_HASHBROWN_KEYS, MAX_HASHBROWN_KEYS + 1] {
            // Each key is in two adjacent rows.
            let keys = Keys::Wide((0..row_count).map(|row| to_key(row / 2)).collect());
            let table = JoinTable::new(&keys, LookupMode::RowIndex, Parallelism::Serial);
            let is_hashbrown = matches!(table, JoinTable::Hashbrown(_));
            assert_eq!(is_hashbrown, row_count <= MAX_HASHBROWN_KEYS);
            assert_eq!(table.distinct_count(), row_count.div_ceil(2));

            let probe_keys = Keys::Wide((0..=row_count).map(to_key).collect());
            let entries = table.find_entries(probe_keys, &ColumnPrefetcher::default());
            for (number, entry) in entries.into_iter().enumerate() {
                let actual = (entry != MISS).then_some(entry as usize / 2);
                assert_eq!(actual, (2 * number < row_count).then_some(number));
            }
        }
    }
}
