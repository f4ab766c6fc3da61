//! The execution state that all partitions of a scan share.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, IsNullExpr, Literal};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::config::ScanConfig;
use super::metrics::ScanMetrics;
use super::predicate::Predicate;
use super::table::DataFile;
use super::validation::cache::{ValidationResult, ValidationStatus};
use super::validation::files::{ValidationMode, validate_files};
use super::validation::fingerprint::LayoutFingerprint;
use super::validation::validator::ensure_layout_valid;
use crate::common::expr::create_column;
use crate::format::{Pruner, PruningPredicates};

/// Execution state shared by all partitions of a scan.
#[derive(Debug)]
pub struct ScanState {
    pub config: Arc<ScanConfig>,
    pub metrics: ScanMetrics,
    /// One entry for each key range. A scan without split points has one range.
    pub filters: Vec<RangeFilters>,
    /// The columns that are projected or filtered on, ascending.
    pub columns: Vec<usize>,
    fingerprint: LayoutFingerprint,
    upfront_validation: OnceCell<Result<(), Arc<DataFusionError>>>,
    /// The number of files that a bucket-partitioned scan has yet to validate. The results are
    /// saved after the last one.
    pub unvalidated_file_count: AtomicUsize,
}

#[derive(Debug)]
pub struct RangeFilters {
    conjuncts: Vec<Arc<dyn PhysicalExpr>>,
    pub predicates: Vec<Predicate>,
    /// Built lazily, because building it costs more than reading a small file.
    pruning_predicates: Arc<OnceLock<PruningPredicates>>,
}

impl ScanState {
    pub fn new(scan: Arc<ScanConfig>, metrics: &ExecutionPlanMetricsSet) -> Result<Self> {
        let table = &scan.table;
        let split_points = scan
            .bucket_partitioning
            .as_ref()
            .map_or(&[][..], |partitioning| &partitioning.split_points);
        let filters = (0..=split_points.len()).map(|range_index| {
            let mut conjuncts = build_key_range_conjuncts(&scan, split_points, range_index);
            conjuncts.extend(scan.filters.iter().cloned());
            Ok(RangeFilters {
                predicates: Predicate::from_conjuncts(&conjuncts, &table.schema)?,
                conjuncts,
                pruning_predicates: Arc::default(),
            })
        });
        let filters: Vec<_> = filters.collect::<Result<_>>()?;
        let predicate_columns = filters[0].predicates.iter().flat_map(|c| &c.columns);
        let runtime_filter_columns = scan.runtime_filters.iter().flat_map(|f| &f.columns);
        let columns = scan
            .projection
            .iter()
            .chain(predicate_columns)
            .chain(runtime_filter_columns);

        if let Some((scanned_bucket_count, skipped_bucket_count)) = scan.get_bucket_counts() {
            let counter = |name| MetricBuilder::new(metrics).global_counter(name);
            counter("buckets_read").add(scanned_bucket_count);
            counter("buckets_skipped").add(skipped_bucket_count);
        }
        let mut state = Self {
            metrics: ScanMetrics::new(metrics),
            columns: columns.copied().sorted().dedup().collect(),
            filters,
            fingerprint: LayoutFingerprint::from_table(table),
            upfront_validation: OnceCell::new(),
            unvalidated_file_count: AtomicUsize::new(0),
            config: Arc::clone(&scan),
        };
        let unvalidated_files = table
            .files
            .iter()
            .filter(|file| !state.can_skip_validation(file));
        state.unvalidated_file_count = unvalidated_files.count().into();
        Ok(state)
    }

    pub fn create_pruner(&self, filters: &RangeFilters, partition: usize) -> Option<Pruner> {
        let mut bounds = Vec::new();
        for filter in &self.config.runtime_filters {
            if let Some(runtime_filter) = filter.handle.get(partition) {
                let columns = filter.columns.iter().enumerate();
                bounds.extend(columns.filter_map(|(key_index, &c)| {
                    Some((c, runtime_filter.get_key_bounds(key_index)?))
                }));
            }
        }
        let dynamic_filters = &self.config.dynamic_filters;
        let has_no_filters =
            filters.conjuncts.is_empty() && dynamic_filters.is_empty() && bounds.is_empty();
        (!has_no_filters).then(|| Pruner {
            table_schema: Arc::clone(&self.config.table.schema),
            conjuncts: filters.conjuncts.clone(),
            predicates: Arc::clone(&filters.pruning_predicates),
            dynamic_filters: dynamic_filters.clone(),
            join_key_bounds: bounds,
            metrics: self.metrics.pruning.clone(),
        })
    }

    pub fn requires_order(&self) -> bool {
        (self.config.bucket_partitioning.as_ref())
            .is_some_and(|partitioning| partitioning.run_count.is_some())
    }

    /// Whether every layout property of `file` that the plan relies on has been validated.
    pub fn can_skip_validation(&self, file: &DataFile) -> bool {
        let is_valid = |result: ValidationResult| {
            result.bucket == ValidationStatus::Valid
                && (result.order == ValidationStatus::Valid || !self.requires_order())
        };
        self.config.bucket_partitioning.is_none()
            || (self
                .fingerprint
                .get_result(&self.config.table.validation_cache, file))
            .is_some_and(is_valid)
    }

    pub async fn record_validation(
        &self,
        file: &DataFile,
        result: ValidationResult,
        should_save: bool,
    ) {
        let validation_cache = &self.config.table.validation_cache;
        self.fingerprint
            .record_result(validation_cache, file, result);
        self.metrics.files_verified.add(1);
        if should_save {
            validation_cache.save().await;
        }
    }

    /// Validates every file before the first row, if the scan may not read each file in full.
    pub async fn validate_upfront(&self, context: &Arc<TaskContext>) -> Result<()> {
        let (scan, table) = (&self.config, &self.config.table);
        let Some(partitioning) = &scan.bucket_partitioning else {
            return Ok(());
        };
        if !partitioning.validate_upfront
            && partitioning.split_points.is_empty()
            && scan.fetch.is_none()
        {
            return Ok(());
        }
        let validate_all = async || {
            let reports = validate_files(table, Arc::clone(context), ValidationMode::Full).await;
            for (file, report) in table.files.iter().zip(reports) {
                let report = report?;
                self.metrics
                    .files_verified
                    .add(usize::from(report.row_count > 0));
                ensure_layout_valid(table, file, report.result, self.requires_order())?;
            }
            Ok(())
        };
        let validation = self.upfront_validation.get_or_init(validate_all).await;
        validation.clone().map_err(DataFusionError::Shared)
    }
}

/// Builds the conjuncts that restrict the first sort column to range `range_index` of
/// `split_points`.
fn build_key_range_conjuncts(
    scan: &ScanConfig,
    split_points: &[ScalarValue],
    range_index: usize,
) -> Vec<Arc<dyn PhysicalExpr>> {
    let key_column = || create_column(&scan.table.schema, scan.table.order[0].column);
    let binary = |left, op, right| Arc::new(BinaryExpr::new(left, op, right)) as _;
    let compare = |op, split_point: &ScalarValue| {
        binary(
            key_column(),
            op,
            Arc::new(Literal::new(split_point.clone())),
        )
    };
    let upper_bound = split_points
        .get(range_index)
        .map(|split_point| compare(Operator::Lt, split_point));
    match range_index.checked_sub(1) {
        Some(previous) => {
            let lower_bound = compare(Operator::GtEq, &split_points[previous]);
            [lower_bound].into_iter().chain(upper_bound).collect()
        }
        None => Vec::from_iter(upper_bound.map(|upper_bound| {
            binary(
                upper_bound,
                Operator::Or,
                Arc::new(IsNullExpr::new(key_column())),
            )
        })),
    }
}
