//! The operator that executes a built-in aggregate, projection, sort or window with this crate's kernels.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::SpillMetrics;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput, Time,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::aggregate::{Aggregation, aggregate_complete, aggregate_partial, evaluate_to_array};
use super::sort::sort_partition;
use super::window::WindowEvaluator;
use crate::common::plan::{Plan, impl_with_new_children};
use crate::common::reservation::get_pool_limit;

/// In a smaller pool, a single-stage aggregate runs as the built-in one. Its fallback runs two
/// stages at once, and so needs more memory.
const MIN_SINGLE_STAGE_POOL_BYTES: usize = 64 << 20;

/// Whether `sort` has no limit, and an input that is not sorted already.
pub fn is_supported_sort(sort: &SortExec) -> bool {
    let input = sort.input().equivalence_properties();
    sort.fetch().is_none() && matches!(input.ordering_satisfy(sort.expr().clone()), Ok(false))
}

/// Replaces only the execution of `builtin`. It downcasts to `builtin` and has its name and
/// properties, so optimizer rules and serialization see the built-in operator, and workers run it.
#[derive(Debug)]
pub struct SpecializedExec {
    /// A `ProjectionExec` with columns, an `AggregateExec` that supports packed keys, or an operator
    /// that [`is_supported_sort`] or [`WindowEvaluator`] accepts.
    builtin: Plan,
    metrics: ExecutionPlanMetricsSet,
}

impl SpecializedExec {
    pub fn new(builtin: Plan) -> Self {
        let metrics = ExecutionPlanMetricsSet::new();
        Self { builtin, metrics }
    }

    fn create_stream(
        &self,
        partition: usize,
        elapsed_compute: Time,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let schema = self.schema();
        if let Some(projection) = self.builtin.downcast_ref::<ProjectionExec>() {
            let exprs = projection.expr().to_vec();
            let project_batch = move |batch: Result<RecordBatch>| {
                let (batch, _timer) = (batch?, elapsed_compute.timer());
                let columns = exprs
                    .iter()
                    .map(|column| evaluate_to_array(&column.expr, &batch));
                Ok(RecordBatch::try_new(
                    Arc::clone(&schema),
                    columns.try_collect()?,
                )?)
            };
            let input = projection.input().execute(partition, context)?;
            return Ok(input.map(project_batch).boxed());
        }
        if let Some(sort) = self.builtin.downcast_ref::<SortExec>() {
            let spill_metrics = SpillMetrics::new(&self.metrics, partition);
            return sort_partition(sort, partition, spill_metrics, elapsed_compute, context);
        }
        if let Some(window) = WindowEvaluator::try_new(&self.builtin) {
            return window.execute(partition, elapsed_compute, context);
        }
        let Some(aggregate) = self.builtin.downcast_ref::<AggregateExec>() else {
            return internal_err!("{} has no specialized execution", self.name());
        };
        if *aggregate.mode() != AggregateMode::Partial {
            let metrics = self.metrics.clone();
            return aggregate_complete(aggregate, partition, metrics, elapsed_compute, context);
        }
        let aggregation = Aggregation::from_aggregate_exec(aggregate, schema);
        let input = aggregate.input().execute(partition, Arc::clone(&context))?;
        Ok(aggregate_partial(
            aggregation,
            input,
            partition,
            elapsed_compute,
            &context,
        ))
    }
}

impl DisplayAs for SpecializedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        self.builtin.fmt_as(format, f)?;
        match format {
            DisplayFormatType::TreeRender => Ok(()),
            _ if self.builtin.is::<SortExec>() => Ok(()),
            _ if self.builtin.is::<AggregateExec>() => write!(f, ", kernel=packed keys"),
            _ if self.builtin.is::<ProjectionExec>() => write!(f, ", kernel=64-bit decimals"),
            _ => write!(f, ", kernel=batched partitions"),
        }
    }
}

impl ExecutionPlan for SpecializedExec {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.builtin)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.builtin.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.builtin.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.builtin.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.builtin.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.builtin.maintains_input_order()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.builtin.benefits_from_input_partitioning()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.builtin.cardinality_effect()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.builtin.apply_expressions(f)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        options: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let builtin = Arc::clone(&self.builtin).replace_children(children, options)?;
        // A newly sorted input gives an aggregate an output ordering, which hashing does not keep.
        if builtin.is::<AggregateExec>() && builtin.properties().output_ordering().is_some() {
            return Ok(builtin);
        }
        if builtin
            .downcast_ref()
            .is_some_and(|sort| !is_supported_sort(sort))
        {
            return Ok(builtin);
        }
        Ok(Arc::new(Self::new(builtin)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let is_single_stage = |aggregate: &AggregateExec| {
            matches!(
                aggregate.mode(),
                AggregateMode::Single | AggregateMode::SinglePartitioned
            ) && !aggregate.group_expr().has_grouping_set()
        };
        if get_pool_limit(&**context.memory_pool()) < MIN_SINGLE_STAGE_POOL_BYTES
            && self.builtin.downcast_ref().is_some_and(is_single_stage)
        {
            return self.builtin.execute(partition, context);
        }
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batches = self.create_stream(partition, metrics.elapsed_compute().clone(), context)?;
        let metered = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            metered,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let metrics = self.metrics.clone_inner();
        match metrics.iter().count() {
            0 => self.builtin.metrics(),
            _ => Some(metrics),
        }
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.builtin.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.builtin.statistics_from_inputs(inputs, arguments)
    }
}
