//! The join metrics that `EXPLAIN ANALYZE` shows.

use std::sync::{Arc, OnceLock};

use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricCategory, MetricType,
    MetricsSet, RatioMetrics, SpillMetrics, Time,
};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::kernel::index::KeyIndex;
use crate::kernel::range::RangeIndex;

/// An operator's metrics, registered on first execution and shared by all partitions, because a
/// bucket join may have thousands.
#[derive(Debug, Default)]
pub struct OperatorMetrics {
    set: ExecutionPlanMetricsSet,
    joins: OnceLock<Vec<Arc<JoinMetrics>>>,
}

impl OperatorMetrics {
    /// Returns the metrics of each join, and registers them on the first call. `names` has the
    /// name of each join's build side.
    pub fn get_or_register<'a>(
        &self,
        names: impl ExactSizeIterator<Item = &'a str>,
    ) -> &[Arc<JoinMetrics>] {
        self.joins.get_or_init(|| {
            let (baseline, spill) = (
                BaselineMetrics::new(&self.set, 0),
                SpillMetrics::new(&self.set, 0),
            );
            let join_count = names.len();
            let register_join = |(index, name)| {
                let prefix = if join_count > 1 {
                    format!("{name}.")
                } else {
                    String::new()
                };
                let baseline = if index + 1 == join_count {
                    baseline.clone()
                } else {
                    baseline.intermediate()
                };
                Arc::new(JoinMetrics::new(
                    self.set.clone(),
                    prefix,
                    baseline,
                    spill.clone(),
                ))
            };
            names.enumerate().map(register_join).collect()
        })
    }

    pub fn snapshot(&self) -> MetricsSet {
        self.set.clone_inner()
    }
}

#[derive(Debug)]
pub struct JoinMetrics {
    pub baseline: BaselineMetrics,
    pub spill: SpillMetrics,
    pub build_time: Time,
    /// The output row count of this join. `baseline` has only that of an operator's last join.
    pub actual_rows: Count,
    /// The fraction of probe rows for which an index has a candidate.
    pub hit_rate: RatioMetrics,
    pub build_rows: Count,
    distinct_keys: Count,
    table_bytes: Count,
    /// Counters that are registered on first use, so that unused ones are not shown.
    event_counters: Mutex<HashMap<String, Count>>,
    largest_bucket_share: OnceLock<Mutex<RatioMetrics>>,
    set: ExecutionPlanMetricsSet,
    prefix: String,
}

impl JoinMetrics {
    fn new(
        set: ExecutionPlanMetricsSet,
        prefix: String,
        baseline: BaselineMetrics,
        spill: SpillMetrics,
    ) -> Self {
        let name = |name| format!("{prefix}{name}");
        Self {
            build_time: new_metric_builder(&set).subset_time(name("build_time"), 0),
            actual_rows: new_metric_builder(&set).counter(name("actual_rows"), 0),
            hit_rate: new_metric_builder(&set).ratio_metrics(name("hit_rate"), 0),
            build_rows: new_metric_builder(&set).counter(name("build_rows"), 0),
            distinct_keys: new_metric_builder(&set).counter(name("distinct_keys"), 0),
            table_bytes: new_metric_builder(&set)
                .with_category(MetricCategory::Bytes)
                .counter(name("table_bytes"), 0),
            event_counters: Mutex::default(),
            largest_bucket_share: OnceLock::new(),
            baseline,
            spill,
            set,
            prefix,
        }
    }

    pub fn increment_counter(&self, counter_name: &str) {
        self.add_to_counter(counter_name, 1);
    }

    pub fn add_to_counter(&self, counter_name: &str, amount: usize) {
        let register =
            || new_metric_builder(&self.set).counter(format!("{}{counter_name}", self.prefix), 0);
        self.event_counters
            .lock()
            .entry_ref(counter_name)
            .or_insert_with(register)
            .add(amount);
    }

    pub fn record_range_index(&self, index: &RangeIndex) {
        self.table_bytes.add(index.memory_size());
        self.increment_counter(&format!("{}_indexes", index.get_kind_name()));
    }

    pub fn record_key_index(&self, index: &KeyIndex) {
        self.distinct_keys.add(index.table().distinct_count());
        self.table_bytes.add(index.memory_size());
        self.increment_counter(&format!("{}_tables", index.table().kind_name()));
    }

    /// Records the `row_count` of one bucket group, summed over both sides.
    pub fn record_bucket(&self, row_count: usize) {
        let register =
            || Mutex::new(new_metric_builder(&self.set).ratio_metrics("largest_bucket_share", 0));
        let ratio = self.largest_bucket_share.get_or_init(register).lock();
        ratio.set_part(ratio.part().max(row_count));
        ratio.add_total(row_count);
    }
}

fn new_metric_builder(set: &ExecutionPlanMetricsSet) -> MetricBuilder<'_> {
    MetricBuilder::new(set).with_type(MetricType::Summary)
}
