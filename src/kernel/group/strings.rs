//! Assigns consecutive ids to the distinct strings of one column.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewBuilder, MAX_INLINE_VIEW_LEN};
use arrow::compute::cast;
use arrow::datatypes::{ByteViewType, UInt32Type};
use arrow::error::ArrowError;
use foldhash::quality::RandomState;

use super::hash_index::{HashIndex, PREFETCH_DISTANCE};
use crate::kernel::select::gather::{Selection, decode_dictionary, fill_nulls};
use crate::kernel::simd;

const NULL_ID: u32 = 0;

/// Marks a dictionary entry that has no id yet.
const UNASSIGNED_ID: u32 = u32::MAX;

/// Whether both arrays use the same buffers.
pub fn is_same_array(left: &ArrayRef, right: &ArrayRef) -> bool {
    Arc::ptr_eq(left, right) || left.to_data().ptr_eq(&right.to_data())
}

pub struct StringInterner<T: ByteViewType> {
    /// Indexed by id.
    values: GenericByteViewBuilder<T>,
    /// The input view of each id, to compare inline strings.
    views: Vec<u128>,
    index: HashIndex,
    hasher: RandomState,
    dictionary: Option<ArrayRef>,
    /// The id of each entry of `dictionary`. The last element is for NULL.
    dictionary_ids: Vec<u32>,
}

impl<T: ByteViewType> StringInterner<T> {
    pub fn new() -> Self {
        let mut values = GenericByteViewBuilder::with_capacity(1);
        values.append_null();
        Self {
            values,
            views: vec![0],
            index: HashIndex::default(),
            hasher: RandomState::default(),
            dictionary: None,
            dictionary_ids: Vec::new(),
        }
    }

    /// Returns the id of each row. A dictionary entry is hashed only the first time it is used.
    pub fn intern(&mut self, column: &ArrayRef) -> Result<Vec<u32>, ArrowError> {
        let Some(encoded) = column.as_dictionary_opt::<UInt32Type>() else {
            return self.intern_values(column);
        };
        let (dictionary, keys) = (encoded.values(), encoded.keys());
        if !(self.dictionary.as_ref()).is_some_and(|cached| is_same_array(cached, dictionary)) {
            self.dictionary = Some(Arc::clone(dictionary));
            self.dictionary_ids = vec![UNASSIGNED_ID; dictionary.len() + 1];
            self.dictionary_ids[dictionary.len()] = NULL_ID;
        }
        let mut entries = Cow::Borrowed(&keys.values()[..]);
        if keys.null_count() > 0 {
            fill_nulls(entries.to_mut(), keys.nulls(), dictionary.len() as u32);
        }
        let ids = simd::gather(&self.dictionary_ids, &entries);
        let missing_rows = simd::find_set_bits(&simd::build_mask(&ids, |id| id == UNASSIGNED_ID));
        if missing_rows.is_empty() {
            return Ok(ids);
        }
        let mut new_entries = simd::gather(&entries, &missing_rows);
        new_entries.retain(|&entry| {
            std::mem::replace(&mut self.dictionary_ids[entry as usize], NULL_ID) == UNASSIGNED_ID
        });
        let new_values = Selection::from(new_entries.clone()).apply_to_array(dictionary)?;
        for (entry, id) in new_entries
            .into_iter()
            .zip(self.intern_values(&new_values)?)
        {
            self.dictionary_ids[entry as usize] = id;
        }
        Ok(simd::gather(&self.dictionary_ids, &entries))
    }

    fn intern_values(&mut self, column: &ArrayRef) -> Result<Vec<u32>, ArrowError> {
        let mut column = decode_dictionary(column)?;
        if *column.data_type() != T::DATA_TYPE {
            column = cast(&column, &T::DATA_TYPE)?;
        }
        let strings = column.as_byte_view::<T>();
        let (views, nulls) = (&strings.views()[..], strings.nulls());
        let is_inline = |view: u128| view as u32 <= MAX_INLINE_VIEW_LEN;
        let get_bytes = |row: usize| -> &[u8] { strings.value(row).as_ref() };
        let hash_row = |(row, &view): (usize, &u128)| match is_inline(view) {
            true => self.hasher.hash_one(view) as u32,
            false => self.hasher.hash_one(get_bytes(row)) as u32,
        };
        // Each hash is overwritten with the id of its row.
        let mut ids: Vec<u32> = views.iter().enumerate().map(hash_row).collect();
        self.index.reserve(self.views.len() + views.len());
        for (row, &view) in views.iter().enumerate() {
            if let Some(&hash) = ids.get(row + PREFETCH_DISTANCE) {
                self.index.prefetch_slot(hash);
            }
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                ids[row] = NULL_ID;
                continue;
            }
            let new_id = self.views.len() as u32;
            let is_equal = |id: usize| match is_inline(view) {
                true => self.views[id] == view,
                false => self.values.get_value(id) == get_bytes(row),
            };
            ids[row] = self.index.find_or_insert(ids[row], new_id, is_equal);
            if ids[row] == new_id {
                self.views.push(view);
                self.values.append_value(strings.value(row));
            }
        }
        Ok(ids)
    }

    pub fn string_count(&self) -> usize {
        self.views.len() - 1
    }

    /// Returns the strings, indexed by id.
    pub fn into_values(mut self) -> ArrayRef {
        Arc::new(self.values.finish())
    }

    pub fn allocated_bytes(&self) -> usize {
        self.values.allocated_size()
            + self.views.capacity() * size_of::<u128>()
            + self.index.allocated_bytes()
            + size_of_val(&self.dictionary_ids[..])
    }
}
