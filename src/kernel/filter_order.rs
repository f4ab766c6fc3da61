//! Orders filters adaptively by cost and selectivity, and skips unselective optional ones.

use std::time::Duration;

/// An optional filter backs off when it passes more than this fraction of its input. Copying the
/// passing rows then costs more than processing the rejected ones.
const MAX_PASS_RATE: f64 = 0.75;

/// Number of batches for which a filter backs off. It is then retried, because selectivity changes
/// over sorted data.
const BACKOFF_BATCHES: u32 = 64;

/// Weight of a filter's previous statistics each time a batch is recorded.
const DECAY_FACTOR: f64 = 0.75;

/// Ranks filters, identified by index, by their statistics on recent batches.
#[derive(Clone, Debug)]
pub struct AdaptiveFilterOrder(Vec<FilterStats>);

#[derive(Clone, Debug, Default)]
struct FilterStats {
    is_optional: bool,
    input_row_count: f64,
    passed_row_count: f64,
    elapsed_seconds: f64,
    backoff_batches: u32,
}

impl AdaptiveFilterOrder {
    /// `is_optional` tells for each filter whether it may be skipped because a later operator
    /// applies the same condition.
    pub fn new(is_optional: impl IntoIterator<Item = bool>) -> Self {
        let new_stats = |is_optional| FilterStats {
            is_optional,
            ..FilterStats::default()
        };
        Self(is_optional.into_iter().map(new_stats).collect())
    }

    /// Returns the filters to run on the next batch, in ascending order of time per rejected row.
    pub fn next_order(&mut self) -> Vec<usize> {
        let mut order = Vec::with_capacity(self.0.len());
        for (index, stats) in self.0.iter_mut().enumerate() {
            match stats.backoff_batches {
                0 => order.push(index),
                _ => stats.backoff_batches -= 1,
            }
        }
        let cost = |&index: &usize| {
            let stats = &self.0[index];
            stats.elapsed_seconds / (stats.input_row_count - stats.passed_row_count).max(0.01)
        };
        order.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        order
    }

    /// Records that a filter passed `passed_row_count` of `input_row_count` rows in `elapsed`.
    pub fn record_batch(
        &mut self,
        filter_index: usize,
        input_row_count: usize,
        passed_row_count: usize,
        elapsed: Duration,
    ) {
        let stats = &mut self.0[filter_index];
        stats.input_row_count = stats.input_row_count * DECAY_FACTOR + input_row_count as f64;
        stats.passed_row_count = stats.passed_row_count * DECAY_FACTOR + passed_row_count as f64;
        stats.elapsed_seconds = stats.elapsed_seconds * DECAY_FACTOR + elapsed.as_secs_f64();
        if stats.is_optional && stats.passed_row_count > stats.input_row_count * MAX_PASS_RATE {
            *stats = FilterStats {
                is_optional: true,
                backoff_batches: BACKOFF_BATCHES,
                ..FilterStats::default()
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selective_filters_run_first_and_unselective_ones_back_off() {
        let mut filter_order = AdaptiveFilterOrder::new([false, true, true]);
        for (filter_index, passed_row_count) in [(0, 100), (1, 100), (2, 5)] {
            filter_order.record_batch(
                filter_index,
                100,
                passed_row_count,
                Duration::from_micros(1),
            );
        }
        for _ in 0..BACKOFF_BATCHES {
            assert_eq!(filter_order.next_order(), [2, 0]);
        }
        assert!(filter_order.next_order().contains(&1));
    }
}
