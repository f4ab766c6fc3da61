//! A hashbrown table with inline keys.
//!
//! It compares a key without the gather that an indirect-key table needs, but it cannot prefetch,
//! so it is competitive only while it stays in the CPU cache.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::MISS;

/// Up to this capacity, a table has room for four times its keys. A low load factor makes false
/// tag matches, which cause branch mispredictions, rare.
const MAX_SPARSE_CAPACITY: usize = 1 << 14;

/// Each distinct key and the index of its first row. A batch is hashed before it is inserted or
/// looked up.
#[derive(Debug)]
pub struct HashbrownTable<K>(HashTable<(K, u32)>);

impl<K: Copy + Eq + Hash> HashbrownTable<K> {
    pub fn new(keys: &[K]) -> Self {
        let capacity = (keys.len() * 5 / 4).max(MAX_SPARSE_CAPACITY.min(keys.len() * 4));
        let mut table = HashTable::<(K, u32)>::with_capacity(capacity);
        let hashes = Vec::from_iter(keys.iter().map(hash_key));
        for ((&key, hash), row) in keys.iter().zip(hashes).zip(0..) {
            table
                .entry(hash, |slot| slot.0 == key, |slot| hash_key(&slot.0))
                .or_insert((key, row));
        }
        Self(table)
    }

    pub fn find_entries(&self, keys: &[K]) -> Vec<u32> {
        let hashes = Vec::from_iter(keys.iter().map(hash_key));
        let find_entry = |(&key, &hash)| {
            let slot = self.0.find(hash, |slot| slot.0 == key);
            slot.map_or(MISS, |slot| slot.1)
        };
        keys.iter().zip(&hashes).map(find_entry).collect()
    }

    pub fn distinct_count(&self) -> usize {
        self.0.len()
    }

    pub fn memory_size(&self) -> usize {
        self.0.allocation_size()
    }
}

#[inline(always)]
fn hash_key(key: &impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}
