//! Memory reservations for the minimum working set of a stream.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// A reservation that can query the usage of its pool.
#[derive(Debug)]
pub struct PoolReservation {
    pub reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
}

impl PoolReservation {
    pub fn new(consumer: MemoryConsumer, context: &TaskContext) -> Self {
        let pool = Arc::clone(context.memory_pool());
        Self {
            reservation: consumer.register(&pool),
            pool,
        }
    }

    pub fn new_empty(&self) -> Self {
        Self {
            reservation: self.reservation.new_empty(),
            pool: Arc::clone(&self.pool),
        }
    }

    /// Accounts for `bytes` that are already allocated and cannot be released, but does not grow
    /// into the last eighth of the pool. That would free no memory, and would fail operators that
    /// cannot spill.
    pub fn resize(&self, bytes: usize) {
        let max_bytes = self.get_available_bytes(get_pool_limit(&*self.pool) / 8 * 7);
        let size = bytes.min(max_bytes.max(self.reservation.size()));
        self.reservation.resize(size);
    }

    /// Returns `limit_bytes` minus the size of all other reservations in the pool.
    pub fn get_available_bytes(&self, limit_bytes: usize) -> usize {
        let reserved_by_others = self.pool.reserved().saturating_sub(self.reservation.size());
        limit_bytes.saturating_sub(reserved_by_others)
    }
}

pub fn get_pool_limit(pool: &dyn MemoryPool) -> usize {
    match pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit,
        _ => usize::MAX,
    }
}
