//! Builds a [`KeyIndex`] and looks up probe keys in it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::error::ArrowError;

use crate::kernel::key::{KeyCodec, Keys, normalize_for_equality};
use crate::kernel::parallelism::Parallelism;
use crate::kernel::select::gather::{Selection, cast_dictionary_keys, fill_nulls};
use crate::kernel::select::{GroupedRows, counting_sort};
use crate::kernel::simd::{self, ColumnPrefetcher};
use crate::kernel::table::{JoinTable, LookupMode, MISS, max_dense_range};

/// All values of a dictionary are looked up and cached once it has at most this many values per
/// probe row seen with it.
const MAX_DICTIONARY_VALUES_PER_ROW: usize = 16;

#[derive(Debug)]
pub struct KeyIndex {
    codec: KeyCodec,
    pub(super) table: JoinTable,
    /// The first row of each entry, followed by the end of the last. `None` if an entry is itself
    /// the index of its only row.
    row_offsets: Option<Vec<u32>>,
    /// Whether the table can return an entry for a NULL key, which must then become [`MISS`].
    masks_null_keys: bool,
}

impl KeyIndex {
    /// Indexes unsorted keys. Also returns the permutation that the caller must apply to the build
    /// rows.
    pub fn from_unsorted_keys(
        columns: &[ArrayRef],
        null_equals_null: bool,
        lookup_mode: LookupMode,
        parallelism: Parallelism,
    ) -> Result<(Self, Selection), ArrowError> {
        simd::validate_level_cap()?;
        let columns: Vec<_> = columns
            .iter()
            .map(normalize_for_equality)
            .collect::<Result<_, _>>()?;
        let nulls = union_nulls(&columns).filter(|_| !null_equals_null);
        let indexed_rows = nulls
            .as_ref()
            .map_or(Selection::all(columns[0].len()), |nulls| {
                Selection::from_mask(nulls.inner())
            });
        let columns: Vec<_> = columns
            .iter()
            .map(|column| indexed_rows.apply_to_array(column))
            .collect::<Result<_, _>>()?;

        let (codec, keys) =
            KeyCodec::for_table(&columns, max_dense_range(indexed_rows.len()), parallelism)?;
        let mut table = JoinTable::new(&keys, lookup_mode, parallelism);
        let (mut permutation, mut row_offsets) = (indexed_rows, None);
        let should_shrink_table =
            !matches!(table, JoinTable::PerfectHash(_)) && table.distinct_count() < keys.len() / 2;
        if lookup_mode == LookupMode::RowIndex && table.distinct_count() < keys.len()
            || should_shrink_table
        {
            let groups = KeyGroups::from_keys(&keys, &table, parallelism);
            drop(table);
            table = JoinTable::new(
                &keys.take_rows(&groups.representative_rows),
                lookup_mode,
                parallelism,
            );
            if lookup_mode == LookupMode::RowIndex {
                (permutation, row_offsets) = (
                    permutation.compose(&groups.permutation),
                    Some(groups.row_offsets),
                );
            }
        }
        if let Some(nulls) = nulls {
            // Rows with NULL keys have no entry. They go last, for joins that emit unmatched rows.
            let null_key_rows = simd::find_set_bits(&!nulls.inner());
            permutation = [&permutation.to_indexes().values()[..], &null_key_rows]
                .concat()
                .into();
        }
        Ok((
            Self {
                masks_null_keys: matches!(codec, KeyCodec::Identity),
                codec,
                table,
                row_offsets,
            },
            permutation,
        ))
    }

    /// Indexes sorted keys without reordering rows. Both build and probe keys must have passed
    /// through [`normalize_for_ordering`](crate::kernel::key::normalize_for_ordering) and be sorted by
    /// `order`.
    pub fn from_sorted_keys(
        columns: &[ArrayRef],
        order: &[SortOptions],
        null_equals_null: bool,
    ) -> Result<Self, ArrowError> {
        simd::validate_level_cap()?;
        let (codec, mut keys) = KeyCodec::for_merge(columns, order)?;
        let mut row_offsets = keys.find_run_starts();
        let has_duplicates = row_offsets.len() < keys.len();
        if has_duplicates {
            let row_count = keys.len() as u32;
            keys = keys.take_rows(&row_offsets);
            row_offsets.push(row_count);
        }
        let masks_null_keys = !null_equals_null && union_nulls(columns).is_some();
        Ok(Self {
            codec,
            table: JoinTable::Sorted(keys),
            row_offsets: has_duplicates.then_some(row_offsets),
            masks_null_keys,
        })
    }

    /// Returns the entry of each row's key, or [`MISS`].
    pub fn find_entries(&self, columns: &[ArrayRef]) -> Result<Vec<u32>, ArrowError> {
        self.find_entries_with_prefetch(columns, &ColumnPrefetcher::default())
    }

    fn find_entries_with_prefetch(
        &self,
        columns: &[ArrayRef],
        prefetcher: &ColumnPrefetcher,
    ) -> Result<Vec<u32>, ArrowError> {
        let columns: Vec<_> = columns
            .iter()
            .map(normalize_for_equality)
            .collect::<Result<_, _>>()?;
        let mut entries = match (&self.table, &self.codec) {
            (JoinTable::PerfectHash(table), KeyCodec::Packed(packer)) => {
                table.find_entries(packer.encode_words(&columns))
            }
            _ => self
                .table
                .find_entries(self.codec.encode_keys(&columns)?, prefetcher),
        };
        if self.masks_null_keys {
            fill_nulls(&mut entries, union_nulls(&columns).as_ref(), MISS);
        }
        Ok(entries)
    }

    /// Like [`KeyIndex::find_entries`], but looks up each value of a recurring dictionary only
    /// once, in `cache`. `prefetcher` loads the columns that the caller reads next.
    pub fn find_entries_cached(
        &self,
        columns: &[ArrayRef],
        prefetcher: &ColumnPrefetcher,
        cache: &mut DictionaryCache,
    ) -> Result<Vec<u32>, ArrowError> {
        let dictionary = match columns {
            [column] if !self.is_sorted() => column.as_any_dictionary_opt(),
            _ => None,
        };
        let Some(dictionary) = dictionary else {
            return self.find_entries_with_prefetch(columns, prefetcher);
        };
        let values = dictionary.values();
        if !cache
            .values
            .as_ref()
            .is_some_and(|cached| Arc::ptr_eq(cached, values))
        {
            *cache = DictionaryCache {
                values: Some(Arc::clone(values)),
                ..Default::default()
            };
        }
        cache.row_count += dictionary.len();
        if cache.row_count * MAX_DICTIONARY_VALUES_PER_ROW < values.len() {
            return self.find_entries_with_prefetch(columns, prefetcher);
        }
        if cache.entries.is_empty() {
            let null = arrow::array::new_null_array(values.data_type(), 1);
            let chunks = Parallelism::Serial.map_chunks(values.len(), |value_range| {
                self.find_entries(&[values.slice(value_range.start, value_range.len())])
            });
            for chunk in chunks.into_iter().chain([self.find_entries(&[null])]) {
                cache.entries.extend(chunk?);
            }
        }
        let dictionary_keys = cast_dictionary_keys(dictionary.keys())?;
        let mut entries = simd::gather(&cache.entries, dictionary_keys.values());
        fill_nulls(
            &mut entries,
            dictionary_keys.nulls(),
            cache.entries[values.len()],
        );
        Ok(entries)
    }

    /// The first row of each entry, or `None` if entries are row indexes.
    pub fn row_offsets(&self) -> Option<&[u32]> {
        self.row_offsets.as_deref()
    }

    pub fn is_sorted(&self) -> bool {
        matches!(self.table, JoinTable::Sorted(_))
    }

    pub fn table(&self) -> &JoinTable {
        &self.table
    }

    pub fn memory_size(&self) -> usize {
        self.table.memory_size() + self.row_offsets().map_or(0, size_of_val)
    }
}

/// One stream's cached lookups of its current dictionary in one [`KeyIndex`].
#[derive(Debug, Default)]
pub struct DictionaryCache {
    values: Option<ArrayRef>,
    row_count: usize,
    /// The entry of each dictionary value, followed by the entry of NULL.
    entries: Vec<u32>,
}

/// Build rows grouped by key.
struct KeyGroups {
    /// One row index per distinct key.
    representative_rows: Vec<u32>,
    row_offsets: Vec<u32>,
    permutation: Selection,
}

impl KeyGroups {
    fn from_keys(keys: &Keys, table: &JoinTable, parallelism: Parallelism) -> Self {
        let row_count = keys.len();
        let run_starts = keys.find_run_starts();
        if run_starts.len() == table.distinct_count() {
            let row_offsets = [&run_starts[..], &[row_count as u32]].concat();
            return Self {
                representative_rows: run_starts,
                row_offsets,
                permutation: Selection::all(row_count),
            };
        }
        // Counting sort by the representative row that `table` stores for each key.
        let representative_by_row =
            parallelism.concat(parallelism.map_chunks(row_count, |row_range| {
                table.find_entries_in_range(keys, row_range, &ColumnPrefetcher::default())
            }));
        let GroupedRows {
            distinct_keys,
            offsets,
            row_indexes,
        } = counting_sort(&representative_by_row);
        Self {
            representative_rows: distinct_keys,
            row_offsets: offsets,
            permutation: row_indexes.into(),
        }
    }
}

/// Returns a null buffer for the rows that are NULL in any of `columns`, or `None` if no row is.
fn union_nulls(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls = columns.iter().fold(None, |combined, column| {
        NullBuffer::union(combined.as_ref(), column.logical_nulls().as_ref())
    });
    nulls.filter(|nulls| nulls.null_count() > 0)
}
