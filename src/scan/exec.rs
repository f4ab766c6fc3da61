//! The table scan operator.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, ScalarValue, Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlan, Partitioning, PlanProperties, ReplaceChildrenOptions, apply_expression_roots,
};
use futures::StreamExt;

use super::config::ScanConfig;
use super::splits;
use super::state::ScanState;
use super::table::{BucketPartitioning, DataFile, Layout, SnapshotVersion};
use super::validation::cache::ValidationResult;
use super::validation::fingerprint::LayoutFingerprint;
use super::work_stealing::SplitRegistry;
use crate::common::estimate::CardinalityEstimate;
use crate::common::plan::impl_with_new_children;
use crate::common::runtime_filter::RuntimeFilterTarget;
use crate::format::SortColumn;

/// Scans a table's files, and applies pushed-down predicates and runtime join
/// filters as early as possible.
#[derive(Clone, Debug)]
pub struct TableScanExec {
    pub(crate) config: Arc<ScanConfig>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    estimate: Arc<OnceLock<CardinalityEstimate>>,
    statistics: Arc<OnceLock<Arc<Statistics>>>,
    state: Arc<OnceLock<Result<Arc<ScanState>, Arc<DataFusionError>>>>,
    /// Set if the partitions may read each other's splits.
    split_registry: Option<Arc<SplitRegistry>>,
}

impl From<ScanConfig> for TableScanExec {
    fn from(scan: ScanConfig) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&scan.schema)),
            Partitioning::UnknownPartitioning(scan.partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            config: Arc::new(scan),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
            estimate: Arc::default(),
            statistics: Arc::default(),
            state: Arc::default(),
            split_registry: None,
        }
    }
}

impl TableScanExec {
    /// The table name, or the directory name for an unnamed listing table.
    pub(crate) fn table_name(&self) -> &str {
        &self.config.table.name
    }

    /// Returns a copy whose partitions steal work from each other, unless their rows are fixed. The
    /// copy must occur only once in a plan.
    pub(crate) fn try_enable_work_stealing(&self) -> Option<Self> {
        let scan = &self.config;
        (scan.partitions.len() > 1 && scan.bucket_partitioning.is_none()).then(|| Self {
            split_registry: Some(Arc::default()),
            ..self.clone()
        })
    }

    /// Returns a copy that cannot be partitioned by bucket, with `reason` as the explanation.
    pub(crate) fn with_layout_error(&self, reason: String) -> Self {
        self.with_config(|scan| Arc::make_mut(&mut scan.table).layout = Err(reason))
    }

    /// Every column of the table, partition columns last.
    pub(crate) fn table_schema(&self) -> &SchemaRef {
        &self.config.table.schema
    }

    /// The table schema index of each output column.
    pub(crate) fn projection(&self) -> &[usize] {
        &self.config.projection
    }

    /// The conjuncts that every output row satisfies, over the table schema.
    #[cfg(test)]
    pub(crate) fn filters(&self) -> &[Arc<dyn PhysicalExpr>] {
        &self.config.filters
    }

    /// The table's bucketing, or the reason that a plan cannot rely on it.
    pub(crate) fn layout(&self) -> Result<&Layout, String> {
        self.config.table.layout.as_ref().map_err(String::clone)
    }

    /// The sort order of every file. Empty if validation found an unsorted file.
    pub(crate) fn order(&self) -> &[SortColumn] {
        &self.config.table.order[..self.config.trusted_sort_column_count]
    }

    /// Whether every file is known to satisfy the table's declared bucketing and sort order.
    pub(crate) fn is_validated(&self) -> bool {
        let (table, fingerprint) = (
            &self.config.table,
            LayoutFingerprint::from_table(&self.config.table),
        );
        let is_valid = |file| {
            fingerprint.get_result(&table.validation_cache, file) == Some(ValidationResult::VALID)
        };
        table.files.iter().all(is_valid)
    }

    /// Estimates the row count of the files, before filtering.
    pub(crate) fn estimate_stored_row_count(&self) -> Option<usize> {
        self.config.table_statistics.get_row_count()
    }

    /// The version of the table that is read, if the table is versioned.
    pub(crate) fn snapshot_version(&self) -> Option<&SnapshotVersion> {
        self.config.table.snapshot_version.as_ref()
    }

    pub(crate) fn estimate_output(&self) -> &CardinalityEstimate {
        self.estimate.get_or_init(|| self.config.estimate_output())
    }

    /// The files to read.
    pub(crate) fn files(&self) -> &[DataFile] {
        &self.config.table.files
    }

    /// The assignment of buckets to partitions, or `None` if the scan is not partitioned by bucket.
    #[cfg(feature = "distributed")]
    pub(crate) fn bucket_partitioning(&self) -> Option<&BucketPartitioning> {
        self.config.bucket_partitioning.as_ref()
    }

    /// Returns a copy that assigns files to partitions by bucket, as `partitioning` specifies.
    pub(crate) fn with_bucket_partitioning(
        &self,
        partitioning: BucketPartitioning,
    ) -> Result<Self> {
        let bucket_count = self.layout().map(|layout| layout.bucketing.bucket_count);
        let requires_order =
            partitioning.run_count.is_some() || !partitioning.split_points.is_empty();
        if !bucket_count
            .is_ok_and(|bucket_count| bucket_count.is_multiple_of(partitioning.group_count))
            || partitioning.run_count == Some(0)
            || (requires_order && self.order().is_empty())
        {
            return internal_err!(
                "the layout of table {} does not support {partitioning:?}",
                self.table_name()
            );
        }
        let partitions = splits::assign_buckets(self.files(), &partitioning)?.into();
        Ok(self.with_config(|scan| {
            (scan.partitions, scan.bucket_partitioning) = (partitions, Some(partitioning))
        }))
    }

    /// Returns a copy that also applies the runtime filter `filter`, whose columns are output
    /// indices.
    pub(crate) fn with_runtime_filter(&self, mut filter: RuntimeFilterTarget) -> Self {
        for column in &mut filter.columns {
            *column = self.config.projection[*column];
        }
        // A filter must not be pushed below a limit.
        let filter = self.config.fetch.is_none().then_some(filter);
        self.with_config(|scan| scan.runtime_filters.extend(filter))
    }

    /// Whether output column `column` is dictionary-encoded with far fewer entries than rows.
    pub(crate) fn is_dictionary_encoded(&self, column: usize) -> bool {
        let column = self.config.projection[column];
        self.config
            .table_statistics
            .is_dictionary_encoded(&self.config.table, column)
    }

    /// Outputs `columns` as `Dictionary(UInt32, _)`. The batches of a column chunk share one
    /// array of values, except for large fixed-width dictionaries under a selective filter.
    pub(crate) fn with_dictionaries(&self, columns: &[usize]) -> Result<Self> {
        let mut fields = self.config.schema.fields().to_vec();
        let mut dictionary_encoded = self.config.dictionary_encoded.clone();
        for &column in columns {
            let Some(field) = fields.get_mut(column) else {
                return internal_err!("the scan has no output column {column}");
            };
            if !std::mem::replace(&mut dictionary_encoded[column], true) {
                let values = Box::new(field.data_type().clone());
                let data_type = DataType::Dictionary(Box::new(DataType::UInt32), values);
                *field = Arc::new(field.as_ref().clone().with_data_type(data_type));
            }
        }
        let schema = Schema::new_with_metadata(fields, self.config.schema.metadata().clone());
        Ok(self.with_config(|scan| {
            (scan.schema, scan.dictionary_encoded) = (Arc::new(schema), dictionary_encoded)
        }))
    }

    /// Computes up to `range_count - 1` ascending values of the first sort column that divide the
    /// rows about evenly. The result is empty if the files lack the necessary statistics.
    pub(crate) fn compute_split_points(&self, range_count: usize) -> Vec<ScalarValue> {
        let compute_points = |sort: &SortColumn| {
            self.config
                .table_statistics
                .compute_split_points(sort.column, range_count)
        };
        self.order()
            .first()
            .and_then(compute_points)
            .unwrap_or_default()
    }

    pub(crate) fn with_config(&self, update: impl FnOnce(&mut ScanConfig)) -> Self {
        let mut scan = ScanConfig::clone(&self.config);
        update(&mut scan);
        scan.into()
    }
}

impl ExecutionPlan for TableScanExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn replace_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn ExecutionPlan>>,
        _options: ReplaceChildrenOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    impl_with_new_children!();

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let scan = &self.config;
        apply_expression_roots(scan.filters.iter().chain(&scan.dynamic_filters), f)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        // The producing operators create new dynamic filters on reset, so these would be stale.
        Ok(Arc::new(
            self.with_config(|scan| scan.dynamic_filters.clear()),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if partition >= self.config.partitions.len() {
            return internal_err!("the scan has no partition {partition}");
        }
        let create_state = || {
            Ok(Arc::new(ScanState::new(
                Arc::clone(&self.config),
                &self.metrics,
            )?))
        };
        let state = self.state.get_or_init(create_state).clone();
        let registry = self.split_registry.clone().unwrap_or_default();
        let splits =
            registry.start_partition(partition, &self.config.partitions[partition], &context);
        let mut batches = Box::pin(
            state
                .map_err(DataFusionError::Shared)?
                .read_partition(partition, splits, context),
        );
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let instrumented = futures::stream::poll_fn(move |cx| {
            let _timer = metrics.elapsed_compute().timer();
            metrics.record_poll(batches.poll_next_unpin(cx))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            instrumented,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let total = self.statistics.get_or_init(|| {
            self.config
                .compute_statistics(self.estimate_output())
                .into()
        });
        let partition_count = self.config.partitions.len();
        if args.partition().is_none() || partition_count == 1 {
            return Ok(Arc::clone(total));
        }
        let fraction = 1.0 / partition_count as f64;
        let mut partition_statistics = Statistics::new_unknown(&self.config.schema);
        partition_statistics.num_rows = total.num_rows.with_estimated_selectivity(fraction);
        partition_statistics.total_byte_size =
            total.total_byte_size.with_estimated_selectivity(fraction);
        Ok(Arc::new(partition_statistics))
    }

    fn with_fetch(&self, fetch: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(Arc::new(self.with_config(|scan| scan.fetch = fetch)))
    }

    fn fetch(&self) -> Option<usize> {
        self.config.fetch
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        self.push_down_projection(projection)
    }

    fn handle_child_pushdown_result(
        &self,
        _phase: FilterPushdownPhase,
        result: ChildPushdownResult,
        _config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        self.push_down_filters(result.parent_filters.into_iter().map(|f| f.filter))
    }
}
