//! The execution plan that the bucket map join and the sort-merge-bucket join share.

use std::fmt::{self, Debug, Formatter};
use std::future::Future;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinSide, Result, Statistics, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, OrderingRequirements, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterDescription, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PhysicalExpr, PlanProperties, ReplaceChildrenOptions,
    StatisticsArgs,
};

use crate::common::memory::MemoryBudget;
use crate::common::plan::{
    ExplainFields, Plan, expect_children, fmt_explain_fields, impl_with_new_children,
    unknown_partitioning_properties,
};
use crate::exec::join::{Join, JoinEmitter, JoinSpec, OperatorMetrics};

/// How one group of buckets is joined.
pub trait Strategy: Clone + Debug + Send + Sync + 'static {
    const NAME: &'static str;

    /// The number of input partitions per group, as `[build, probe]`.
    fn run_counts(&self) -> [usize; 2];

    /// The sort options of each key in both inputs. Empty if the inputs need no order.
    fn required_order(&self) -> &[SortOptions];

    /// Joins `group`, and returns the number of rows read from both sides.
    fn join_group(
        group: &BucketGroup<Self>,
        output: &mut JoinEmitter,
    ) -> impl Future<Output = Result<usize>> + Send;
}

/// The group of buckets that one output partition joins.
pub struct BucketGroup<S> {
    pub(super) operator: BucketJoinExec<S>,
    pub(super) index: usize,
    pub(super) budget: MemoryBudget,
}

/// How the buckets of both sides map to groups.
#[derive(Clone, Copy, Debug)]
pub struct BucketMapping {
    /// The bucket counts of the build side and of the probe side.
    pub bucket_counts: [u32; 2],
    pub group_count: u32,
    /// Whether both inputs are read to the end even when the result is already known, because the
    /// scans validate their layout as they read.
    pub drains_inputs: bool,
    /// Whether the inputs are DataFusion hash partitions instead of buckets, as for an operator from
    /// a public constructor. It then requires that distribution, and the order of its strategy.
    pub is_hash_partitioned: bool,
}

/// The shared implementation of [`BucketMapJoinExec`](crate::BucketMapJoinExec) and
/// [`SortMergeBucketJoinExec`](crate::SortMergeBucketJoinExec).
#[derive(Clone, Debug)]
pub struct BucketJoinExec<S> {
    pub(crate) join: Join,
    pub(crate) probe: Plan,
    pub(crate) bucket_mapping: BucketMapping,
    pub(crate) strategy: S,
    properties: Arc<PlanProperties>,
    metrics: Arc<OperatorMetrics>,
}

impl<S: Strategy> BucketJoinExec<S> {
    pub(crate) fn from_parts(
        join: Join,
        probe: Plan,
        bucket_mapping: BucketMapping,
        strategy: S,
    ) -> Self {
        let partition_count =
            probe.output_partitioning().partition_count() / strategy.run_counts()[1];
        let properties =
            unknown_partitioning_properties(Arc::clone(join.spec.schema()), partition_count);
        Self {
            join,
            probe,
            bucket_mapping,
            strategy,
            properties,
            metrics: Arc::default(),
        }
    }

    pub(super) fn from_copartitioned(
        build: Plan,
        probe: Plan,
        spec: JoinSpec,
        strategy: S,
    ) -> Self {
        let group_count = probe.output_partitioning().partition_count() as u32;
        let bucket_mapping = BucketMapping {
            bucket_counts: [group_count; 2],
            group_count,
            drains_inputs: false,
            is_hash_partitioned: true,
        };
        Self::from_parts(Join::new(build, spec), probe, bucket_mapping, strategy)
    }

    /// Returns a copy with `join` and `probe` replaced.
    pub(crate) fn with_inputs(&self, join: Join, probe: Plan) -> Self {
        Self::from_parts(join, probe, self.bucket_mapping, self.strategy.clone())
    }
}

impl<S: Strategy> DisplayAs for BucketJoinExec<S> {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let BucketMapping {
            bucket_counts: [build, probe],
            group_count,
            ..
        } = self.bucket_mapping;
        let bucket_fields: ExplainFields = vec![(
            "buckets",
            format!("{build} with {probe} in {group_count} groups"),
        )];
        fmt_explain_fields(
            S::NAME,
            &[self.join.explain_fields(bucket_fields)],
            format,
            f,
        )
    }
}

impl<S: Strategy> EmbeddedProjection for BucketJoinExec<S> {
    fn with_projection(&self, columns: Option<Vec<usize>>) -> Result<Self> {
        Ok(self.with_inputs(self.join.project(columns)?, Arc::clone(&self.probe)))
    }
}

impl<S: Strategy> ExecutionPlan for BucketJoinExec<S> {
    fn name(&self) -> &str {
        S::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.join.build, &self.probe]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let by_keys = [JoinSide::Left, JoinSide::Right]
            .map(|side| Distribution::KeyPartitioned(self.join.spec.key_exprs(side)));
        match self.bucket_mapping.is_hash_partitioned {
            true => InputDistributionRequirements::co_partitioned(by_keys.into()),
            false => {
                InputDistributionRequirements::new(vec![Distribution::UnspecifiedDistribution; 2])
            }
        }
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let require_order = |side| {
            let keys = self
                .join
                .spec
                .key_exprs(side)
                .into_iter()
                .zip(self.strategy.required_order());
            let ordering =
                LexOrdering::new(keys.map(|(key, order)| PhysicalSortExpr::new(key, *order)));
            ordering
                .filter(|_| self.bucket_mapping.is_hash_partitioned)
                .map(OrderingRequirements::from)
        };
        [JoinSide::Left, JoinSide::Right].map(require_order).into()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; 2]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.join.spec.expressions(), f)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [build, probe] = expect_children(children)?;
        Ok(Arc::new(self.with_inputs(
            Join {
                build,
                ..self.join.clone()
            },
            probe,
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if self.join.spec.on.is_empty() {
            return exec_err!(
                "{} requires at least one equijoin key, but `on` is empty",
                S::NAME
            );
        }
        let group_count = self.properties.partitioning.partition_count();
        for (input, run_count) in self.children().into_iter().zip(self.strategy.run_counts()) {
            let partition_count = input.output_partitioning().partition_count();
            if partition_count != group_count * run_count {
                return exec_err!(
                    "{} expected an input with {} partitions, got {partition_count}",
                    S::NAME,
                    group_count * run_count
                );
            }
        }
        let concurrency = group_count.min(context.session_config().target_partitions());
        let group = BucketGroup {
            operator: self.clone(),
            index: partition,
            budget: MemoryBudget::new(S::NAME, concurrency, &context),
        };
        let metrics = &self.metrics.get_or_register([&*self.join.name].into_iter())[0];
        Ok(JoinEmitter::create_stream(
            &self.schema(),
            metrics,
            &context,
            |mut output| async move {
                let row_count = S::join_group(&group, &mut output).await?;
                output.metrics.record_bucket(row_count);
                output.metrics.increment_counter("buckets_joined");
                Ok(output)
            },
        ))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.snapshot())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None); 2]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(self.join.estimate_statistics(
            [&inputs[0], &inputs[1]],
            &self.probe.schema(),
        )))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        try_embed_projection(projection, self)
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        self.join.describe_filter_pushdown(&self.probe, &filters)
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        result: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Plan>> {
        Ok(FilterPushdownPropagation::if_any(result))
    }
}
