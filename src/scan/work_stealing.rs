//! Lets a partition that has read its own splits take splits and row groups from the others.
//!
//! Splits are assigned by size, but pruning often leaves all the work in a few of them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use datafusion::execution::TaskContext;
use parking_lot::Mutex;

use super::splits::FileSplit;
use crate::format::RowGroupClaims;

#[derive(Debug)]
pub struct SharedSplit {
    pub split: FileSplit,
    pub claims: Arc<RowGroupClaims>,
    is_started: AtomicBool,
}

/// The partitions that have started in one execution of a scan. A partition that is never executed
/// is not registered, so its rows are not stolen.
type StartedPartitions = Mutex<Vec<(usize, Vec<Arc<SharedSplit>>)>>;

/// Identifies the latest execution of a scan by its context.
#[derive(Debug, Default)]
pub struct SplitRegistry(Mutex<(Weak<TaskContext>, Arc<StartedPartitions>)>);

impl SplitRegistry {
    /// Starts `partition`. Another context, or a partition that has started before, begins a new
    /// execution.
    pub fn start_partition(
        &self,
        partition: usize,
        splits: &[FileSplit],
        context: &Arc<TaskContext>,
    ) -> SplitQueue {
        let (mut execution, context) = (self.0.lock(), Arc::downgrade(context));
        if !execution.0.ptr_eq(&context)
            || execution
                .1
                .lock()
                .iter()
                .any(|(other, _)| *other == partition)
        {
            *execution = (context, Arc::default());
        }
        let share_split = |&split: &FileSplit| {
            Arc::new(SharedSplit {
                split,
                claims: Arc::default(),
                is_started: AtomicBool::new(false),
            })
        };
        let splits: Vec<_> = splits.iter().map(share_split).collect();
        execution.1.lock().push((partition, splits.clone()));
        SplitQueue {
            partition,
            candidates: splits.into_iter(),
            other_partitions: Some(Arc::clone(&execution.1)),
        }
    }
}

/// The splits that one partition tries to read: its own, then those of the others.
pub struct SplitQueue {
    partition: usize,
    candidates: std::vec::IntoIter<Arc<SharedSplit>>,
    other_partitions: Option<Arc<StartedPartitions>>,
}

impl SplitQueue {
    /// Returns the next split, and whether this is its first reader.
    pub fn pop_split(&mut self) -> Option<(Arc<SharedSplit>, bool)> {
        loop {
            for shared in self.candidates.by_ref() {
                let is_first_reader = !shared.is_started.swap(true, Relaxed);
                if is_first_reader || shared.claims.has_unclaimed() {
                    return Some((shared, is_first_reader));
                }
            }
            let started = self.other_partitions.take()?;
            let started = started.lock();
            let others = started.iter().filter(|(other, _)| *other != self.partition);
            // In reverse, so that a split is shared only when no whole one of its partition is left.
            let splits = others.flat_map(|(_, splits)| splits.iter().rev().cloned());
            self.candidates = splits.collect::<Vec<_>>().into_iter();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::FractionalRange;

    fn start_partition(
        registry: &SplitRegistry,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> SplitQueue {
        let splits = [0, 1].map(|index| FileSplit {
            file_index: 2 * partition + index,
            range: FractionalRange::FULL,
        });
        registry.start_partition(partition, &splits, context)
    }

    fn drain_queue(mut queue: SplitQueue) -> Vec<(usize, bool)> {
        let splits = std::iter::from_fn(|| queue.pop_split());
        splits
            .map(|(shared, is_first)| (shared.split.file_index, is_first))
            .collect()
    }

    #[test]
    fn idle_partition_takes_whole_splits_then_row_groups() {
        let (registry, context) = (SplitRegistry::default(), Arc::default());
        let [thief, mut owner] =
            [0, 1].map(|partition| start_partition(&registry, partition, &context));
        assert!(owner.pop_split().unwrap().0.claims.try_claim(0, false));
        assert_eq!(
            drain_queue(thief),
            [(0, true), (1, true), (3, true), (2, false)]
        );
        assert_eq!(drain_queue(owner), []);
    }

    #[test]
    fn executions_do_not_share_splits() {
        let (registry, context) = (SplitRegistry::default(), Arc::default());
        let _other_context = start_partition(&registry, 0, &Arc::default());
        let first = start_partition(&registry, 1, &context);
        let restarted = start_partition(&registry, 1, &context);
        assert_eq!(drain_queue(first), [(2, true), (3, true)]);
        assert_eq!(drain_queue(restarted), [(2, true), (3, true)]);
    }
}
