//! The table of distinct packed keys.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;
use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use foldhash::quality::RandomState;

use super::column::{ColumnDecoder, ColumnEncoder};
use super::hash_index::{HashIndex, PREFETCH_DISTANCE};
use super::layout::{KeyLayout, ValueRange};
use crate::kernel::simd;

/// A key indexes an array directly if that takes at most this many slots per group.
const MAX_DIRECT_SLOTS_PER_GROUP: usize = 16;

/// Limits a directly indexed array to 256 MiB.
const MAX_DIRECT_BITS: u32 = 26;

/// Smaller key arrays are likely to be cached, so prefetching them costs more than it saves.
const PREFETCH_MIN_WORDS: usize = 1 << 16;

const EMPTY_SLOT: u32 = u32::MAX;

enum GroupIndex {
    /// The group id of each packed key, or [`EMPTY_SLOT`].
    Direct(Vec<u32>),
    Hash(HashIndex, RandomState),
}

/// Assigns ids to distinct keys in order of first occurrence. NULLs are equal to each other.
pub struct GroupTable {
    data_types: Vec<DataType>,
    encoders: Vec<ColumnEncoder>,
    ranges: Vec<ValueRange>,
    layout: KeyLayout,
    /// The packed key of each group.
    keys: Vec<u64>,
    index: GroupIndex,
}

impl GroupTable {
    /// Callers must stop interning at this group count, because ids have 32 bits.
    pub const MAX_GROUP_COUNT: usize = 1 << 30;

    /// `data_types` must be non-empty and satisfy [`super::is_supported_key_type`].
    pub fn new(data_types: Vec<DataType>) -> Self {
        Self {
            encoders: data_types.iter().map(ColumnEncoder::new).collect(),
            data_types,
            ranges: Vec::new(),
            layout: KeyLayout::default(),
            keys: Vec::new(),
            index: GroupIndex::Direct(Vec::new()),
        }
    }

    pub fn group_count(&self) -> usize {
        self.keys.len() / self.layout.word_count.max(1)
    }

    /// The total number of distinct values in the string columns.
    pub fn string_count(&self) -> usize {
        self.encoders.iter().map(ColumnEncoder::string_count).sum()
    }

    /// Returns the group id of each row of `columns`, which may be dictionary-encoded.
    pub fn intern(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>, ArrowError> {
        let row_count = columns[0].len();
        if row_count == 0 {
            return Ok(Vec::new());
        }
        let mut components = Vec::new();
        for (encoder, column) in self.encoders.iter_mut().zip(columns) {
            components.extend(encoder.encode(column)?);
        }
        self.ranges.resize(components.len(), ValueRange::EMPTY);
        for (range, values) in self.ranges.iter_mut().zip(&components) {
            range.extend(values.as_deref().unwrap_or(&[0]));
        }
        self.update_layout(row_count);
        let mut keys = vec![0; row_count * self.layout.word_count];
        for (field_index, values) in components.iter().enumerate() {
            // Only NULL flags are `None`. Their minimum is then 0, which is packed as 0.
            if let Some(values) = values {
                self.layout.pack_field(field_index, values, &mut keys);
            }
        }
        Ok(self.intern_keys(&keys))
    }

    /// Repacks and reindexes the groups if a range overflows its field, or if the groups have
    /// become dense enough for direct indexing.
    fn update_layout(&mut self, row_count: usize) {
        let group_count = self.group_count();
        let mut is_outdated = group_count == 0;
        for (range, field) in self.ranges.iter_mut().zip(&self.layout.fields) {
            is_outdated |= range.widen_on_overflow(field);
        }
        let bit_width: u32 = self.ranges.iter().map(ValueRange::bit_width).sum();
        let is_direct = bit_width <= MAX_DIRECT_BITS
            && 1 << bit_width <= MAX_DIRECT_SLOTS_PER_GROUP * (group_count + row_count);
        if !(is_outdated || is_direct && matches!(self.index, GroupIndex::Hash(..))) {
            return;
        }
        self.index = match is_direct {
            true => GroupIndex::Direct(vec![EMPTY_SLOT; 1 << bit_width]),
            false => GroupIndex::Hash(HashIndex::default(), RandomState::default()),
        };
        let layout = KeyLayout::new(&self.ranges, !is_direct);
        let mut keys = vec![0; group_count * layout.word_count];
        for field_index in 0..self.layout.fields.len() {
            let values = self.layout.unpack_field(field_index, &self.keys);
            layout.pack_field(field_index, &values, &mut keys);
        }
        self.layout = layout;
        self.keys.clear();
        self.intern_keys(&keys);
    }

    fn intern_keys(&mut self, keys: &[u64]) -> Vec<u32> {
        let group_keys = &mut self.keys;
        match &mut self.index {
            GroupIndex::Direct(slots) => intern_direct(slots, group_keys, keys),
            // Constant word counts let the compiler unroll hashing and comparison.
            GroupIndex::Hash(index, hasher) => match self.layout.word_count {
                1 => intern_hashed(index, hasher, group_keys, keys, 1),
                2 => intern_hashed(index, hasher, group_keys, keys, 2),
                word_count => intern_hashed(index, hasher, group_keys, keys, word_count),
            },
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        let index_bytes = match &self.index {
            GroupIndex::Direct(slots) => size_of_val(&slots[..]),
            GroupIndex::Hash(index, _) => index.allocated_bytes(),
        };
        let string_bytes = self.encoders.iter().map(ColumnEncoder::allocated_bytes);
        index_bytes + string_bytes.sum::<usize>() + self.keys.capacity() * size_of::<u64>()
    }

    /// Frees the indexes, and returns a function that builds the key columns of a non-empty range
    /// of group ids.
    pub fn into_key_reader(
        self,
    ) -> impl Fn(Range<usize>) -> Result<Vec<ArrayRef>, ArrowError> + Send + Sync {
        let decoders: Vec<ColumnDecoder> = (self.encoders.into_iter().zip(self.data_types))
            .map(|(encoder, data_type)| encoder.into_decoder(data_type))
            .collect();
        let (layout, keys) = (self.layout, self.keys);
        move |groups| {
            let keys = &keys[groups.start * layout.word_count..groups.end * layout.word_count];
            let mut field_count = 0;
            let mut next_component = || {
                field_count += 1;
                layout.unpack_field(field_count - 1, keys)
            };
            (decoders.iter())
                .map(|decoder| decoder.decode(&mut next_component))
                .collect()
        }
    }
}

fn intern_direct(slots: &mut [u32], group_keys: &mut Vec<u64>, keys: &[u64]) -> Vec<u32> {
    let mut ids = simd::gather(slots, &simd::map(keys, |key| key as u32));
    if simd::find_max(&ids) != EMPTY_SLOT {
        return ids;
    }
    let mut group_count = group_keys.len();
    group_keys.resize(group_count + keys.len(), 0);
    // Branch-free, because whether a key is new is unpredictable.
    for (id, &key) in ids.iter_mut().zip(keys) {
        let slot = &mut slots[key as usize];
        let is_new = *slot == EMPTY_SLOT;
        *id = select_unpredictable(is_new, group_count as u32, *slot);
        *slot = *id;
        group_keys[group_count] = key;
        group_count += usize::from(is_new);
    }
    group_keys.truncate(group_count);
    ids
}

#[inline(always)]
fn intern_hashed(
    index: &mut HashIndex,
    hasher: &RandomState,
    group_keys: &mut Vec<u64>,
    keys: &[u64],
    word_count: usize,
) -> Vec<u32> {
    let hash_key = |key: &[u64]| {
        let mut hasher = hasher.build_hasher();
        key.iter().for_each(|&word| hasher.write_u64(word));
        hasher.finish() as u32
    };
    // Each hash is overwritten with the id of its row.
    let mut ids = vec![0; keys.len() / word_count];
    for (id, key) in ids.iter_mut().zip(keys.chunks_exact(word_count)) {
        *id = hash_key(key);
    }
    let mut new_id = (group_keys.len() / word_count) as u32;
    index.reserve(new_id as usize + ids.len());
    let uses_prefetch = group_keys.len().max(keys.len()) >= PREFETCH_MIN_WORDS;
    for (row, key) in keys.chunks_exact(word_count).enumerate() {
        if uses_prefetch && let Some(&hash) = ids.get(row + PREFETCH_DISTANCE) {
            index.prefetch_slot(hash);
            let candidate_id = index.peek_id(ids[row + PREFETCH_DISTANCE / 3]);
            if let Some(last_index) = group_keys.len().checked_sub(1) {
                simd::prefetch(&group_keys[last_index.min(candidate_id * word_count)]);
            }
        }
        let is_equal = |id: usize| {
            let group_key = &group_keys[id * word_count..][..word_count];
            group_key.iter().zip(key).all(|(left, right)| left == right)
        };
        ids[row] = index.find_or_insert(ids[row], new_id, is_equal);
        if ids[row] == new_id {
            group_keys.extend_from_slice(key);
            new_id += 1;
        }
    }
    ids
}
