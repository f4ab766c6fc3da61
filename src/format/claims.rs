//! Lets several readers of one split divide its row groups among them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Each row group is read by the first reader that claims it. Readers claim in ascending order, and
/// omit only row groups in which no row can match.
#[derive(Debug, Default)]
pub struct RowGroupClaims {
    next_index: AtomicUsize,
    has_unclaimed: AtomicBool,
}

impl RowGroupClaims {
    /// Returns whether the caller must read the row group. `is_last` says that it will claim no other.
    pub fn try_claim(&self, row_group_index: usize, is_last: bool) -> bool {
        self.has_unclaimed.store(!is_last, Relaxed);
        self.next_index.fetch_max(row_group_index + 1, Relaxed) <= row_group_index
    }

    /// Whether another reader is likely to find a row group. It is never true for a format whose
    /// reader does not claim row groups.
    pub fn has_unclaimed(&self) -> bool {
        self.has_unclaimed.load(Relaxed)
    }
}
