//! Scan metrics for `EXPLAIN ANALYZE`.

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};

use crate::format::PruningMetrics;

/// Counters are global rather than per partition, because a scan may have thousands of partitions.
#[derive(Debug)]
pub struct ScanMetrics {
    pub files_opened: Count,
    pub files_verified: Count,
    pub pruning: PruningMetrics,
    pub rows_dropped_by_filters: Count,
    pub rows_dropped_by_key_filters: Count,
}

impl ScanMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet) -> Self {
        let counter = |name| MetricBuilder::new(set).global_counter(name);
        Self {
            files_opened: counter("files_opened"),
            files_verified: counter("files_verified"),
            pruning: PruningMetrics {
                row_groups_skipped: counter("row_groups_skipped"),
                rows_skipped: counter("rows_skipped"),
            },
            rows_dropped_by_filters: counter("rows_dropped_by_filters"),
            rows_dropped_by_key_filters: counter("rows_dropped_by_key_filters"),
        }
    }
}
