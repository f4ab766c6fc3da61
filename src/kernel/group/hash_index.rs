//! An open-addressing index from 32-bit hashes to ids. The caller stores and compares the keys.

use crate::kernel::simd::prefetch;

/// How many rows ahead of a lookup its slot is prefetched.
pub const PREFETCH_DISTANCE: usize = 24;

#[derive(Default)]
pub struct HashIndex {
    /// `hash << 32 | (id + 1)`, or 0 if empty. The length is a power of two.
    slots: Vec<u64>,
}

impl HashIndex {
    /// Grows the index so that `entry_count` entries fill at most half of it.
    pub fn reserve(&mut self, entry_count: usize) {
        let slot_count = (entry_count * 2).next_power_of_two();
        if slot_count > self.slots.len() {
            let old_slots = std::mem::replace(&mut self.slots, vec![0; slot_count]);
            for slot in old_slots.into_iter().filter(|&slot| slot != 0) {
                self.find_or_insert((slot >> 32) as u32, slot as u32 - 1, |_| false);
            }
        }
    }

    /// Uses the high bits of `hash`, so that growing the index writes sequentially.
    #[inline(always)]
    fn get_initial_index(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn prefetch_slot(&self, hash: u32) {
        prefetch(&self.slots[self.get_initial_index(hash)]);
    }

    /// Returns the id in the first slot for `hash`, or an out-of-range id if that slot is empty.
    #[inline(always)]
    pub fn peek_id(&self, hash: u32) -> usize {
        (self.slots[self.get_initial_index(hash)] as u32).wrapping_sub(1) as usize
    }

    /// Returns the id with `hash` that satisfies `is_equal`, or inserts and returns `new_id`.
    /// Capacity must have been reserved.
    #[inline(always)]
    pub fn find_or_insert(
        &mut self,
        hash: u32,
        new_id: u32,
        is_equal: impl Fn(usize) -> bool,
    ) -> u32 {
        let mut index = self.get_initial_index(hash);
        loop {
            let slot = self.slots[index];
            if slot == 0 {
                self.slots[index] = u64::from(hash) << 32 | u64::from(new_id + 1);
                return new_id;
            }
            let id = slot as u32 - 1;
            if (slot >> 32) as u32 == hash && is_equal(id as usize) {
                return id;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
