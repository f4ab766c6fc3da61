//! Grouping by dictionary keys: a value is hashed the first time its key is seen, and later rows
//! look up their group in an array.
//!
//! ```text
//! dictionary key --(per-column cache)--> value id --(concatenated ids, cached)--> group index
//! ```

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt32Type};
use datafusion::common::Result;

use super::key_table::KeyTable;
use crate::kernel::group::is_same_array;
use crate::kernel::select::gather::{Selection, decode_dictionary, fill_nulls};
use crate::kernel::simd;
use crate::kernel::table::MISS;

/// Maximum index width of the combined-id cache, which limits it to 4 MiB.
const MAX_COMBINED_BITS: u32 = 20;

/// Assigns group ids, through caches if every key column is dictionary-encoded.
pub struct KeyInterner {
    group_interner: Interner,
    /// One per group column. Empty if there is only one column, or once the ids exceed
    /// `MAX_COMBINED_BITS`.
    column_interners: Vec<Interner>,
    /// The group index for each combination of value ids, and the bit width of each column's id.
    combined_cache: (Vec<u32>, Vec<u32>),
}

impl KeyInterner {
    pub fn new(key_types: Vec<DataType>) -> Self {
        let column_types = key_types.chunks(1).filter(|_| key_types.len() > 1);
        Self {
            column_interners: column_types.map(<[_]>::to_vec).map(Interner::new).collect(),
            group_interner: Interner::new(key_types),
            combined_cache: Default::default(),
        }
    }

    pub fn group_count(&self) -> usize {
        self.group_interner.table.group_count()
    }

    /// Returns the group id of each row of `columns`.
    pub fn intern(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let is_encoded = |column: &ArrayRef| column.as_dictionary_opt::<UInt32Type>().is_some();
        if !columns.iter().all(is_encoded) {
            self.group_interner.table.intern(columns)
        } else if have_same_dictionary_keys(columns) {
            self.group_interner.intern_by_dictionary_key(columns)
        } else {
            self.intern_by_combined_ids(columns)
        }
    }

    fn intern_by_combined_ids(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let row_count = columns[0].len();
        let (mut cache_indexes, mut bit_widths) = (vec![0u32; row_count], Vec::new());
        for (interner, column) in self.column_interners.iter_mut().zip(columns.chunks(1)) {
            let ids = interner.intern_by_dictionary_key(column)?;
            let width = interner
                .table
                .group_count()
                .next_power_of_two()
                .trailing_zeros();
            simd::zip_in_place(&mut cache_indexes, &ids, move |cache_index, id| {
                cache_index.wrapping_shl(width) | id
            });
            bit_widths.push(width);
        }
        let total_bits: u32 = bit_widths.iter().sum();
        if bit_widths.is_empty() || total_bits > MAX_COMBINED_BITS {
            (self.column_interners, self.combined_cache) = Default::default();
            return self.group_interner.table.intern(columns);
        }
        if self.combined_cache.1 != bit_widths {
            self.combined_cache = (vec![MISS; 1 << total_bits], bit_widths);
        }
        lookup_or_intern(
            &mut self.combined_cache.0,
            &cache_indexes,
            &mut self.group_interner.table,
            columns,
        )
    }

    pub fn allocated_bytes(&self) -> usize {
        let interners = self.column_interners.iter().chain([&self.group_interner]);
        let sizes = interners
            .map(|interner| interner.table.allocated_bytes() + size_of_val(&interner.id_cache[..]));
        sizes.sum::<usize>() + size_of_val(&self.combined_cache.0[..])
    }

    pub fn into_table(self) -> KeyTable {
        self.group_interner.table
    }
}

/// Whether all `columns` share one dictionary key buffer, as the columns of one build side do.
fn have_same_dictionary_keys(columns: &[ArrayRef]) -> bool {
    let get_keys = |column: &ArrayRef| column.as_dictionary::<UInt32Type>().keys().clone();
    let first = get_keys(&columns[0]);
    columns[1..]
        .iter()
        .map(get_keys)
        .all(|other| other.values().ptr_eq(first.values()) && other.nulls() == first.nulls())
}

/// Assigns ids to distinct values, and caches the id for each key of the current dictionaries.
struct Interner {
    table: KeyTable,
    dictionaries: Vec<ArrayRef>,
    /// Indexed by dictionary key. The last entry is for NULL.
    id_cache: Vec<u32>,
}

impl Interner {
    fn new(key_types: Vec<DataType>) -> Self {
        Self {
            table: KeyTable::new(key_types),
            dictionaries: Vec::new(),
            id_cache: Vec::new(),
        }
    }

    /// Returns the id of each row. All `columns` must share their dictionary keys.
    fn intern_by_dictionary_key(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let dictionaries = columns
            .iter()
            .map(|column| column.as_dictionary::<UInt32Type>().values());
        if self.id_cache.is_empty()
            || !self
                .dictionaries
                .iter()
                .zip(dictionaries.clone())
                .all(|(old, new)| is_same_array(old, new))
        {
            self.dictionaries = dictionaries.cloned().collect();
            self.id_cache = vec![MISS; self.dictionaries[0].len() + 1];
        }
        let dictionary_keys = columns[0].as_dictionary::<UInt32Type>().keys();
        let mut cache_indexes = Cow::Borrowed(&dictionary_keys.values()[..]);
        if dictionary_keys.null_count() > 0 {
            fill_nulls(
                cache_indexes.to_mut(),
                dictionary_keys.nulls(),
                self.id_cache.len() as u32 - 1,
            );
        }
        lookup_or_intern(&mut self.id_cache, &cache_indexes, &mut self.table, columns)
    }
}

/// Returns the id of each row: from `id_cache` on a hit, and by hashing the row on a miss.
fn lookup_or_intern(
    id_cache: &mut [u32],
    cache_indexes: &[u32],
    table: &mut KeyTable,
    columns: &[ArrayRef],
) -> Result<Vec<u32>> {
    /// Marks a cache entry whose first row is already queued for interning.
    const PENDING: u32 = MISS - 1;
    let ids = simd::gather(id_cache, cache_indexes);
    let mut missing_rows = simd::find_set_bits(&simd::build_mask(&ids, |id| id == MISS));
    if missing_rows.is_empty() {
        return Ok(ids);
    }
    missing_rows.retain(|&row| {
        std::mem::replace(&mut id_cache[cache_indexes[row as usize] as usize], PENDING) == MISS
    });
    for (&row, id) in
        missing_rows
            .iter()
            .zip(intern_rows(table, columns, &missing_rows.clone().into())?)
    {
        id_cache[cache_indexes[row as usize] as usize] = id;
    }
    Ok(simd::gather(id_cache, cache_indexes))
}

fn intern_rows(table: &mut KeyTable, columns: &[ArrayRef], rows: &Selection) -> Result<Vec<u32>> {
    let values = columns
        .iter()
        .map(|column| decode_dictionary(&rows.apply_to_array(column)?));
    table.intern(&values.collect::<Result<Vec<_>, _>>()?)
}
