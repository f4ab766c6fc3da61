//! The execution plan of the map join.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{
    DataFusionError, JoinSide, Result, SharedResult, Statistics, internal_err,
};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterDescription, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use super::build_phase::{self, SharedBuild};
use super::chain::{JoinChain, RepartitionPolicy};
use super::probe_phase;
use crate::common::plan::{
    Plan, fmt_explain_fields, impl_with_new_children, unknown_partitioning_properties,
};
use crate::exec::join::{Join, JoinSpec, OperatorMetrics};

/// Hive's map join: the small side is built once, on all cores, and every partition of the other
/// side probes it without a shuffle.
///
/// One operator runs a chain of joins on one probe input, each on the previous join's output. A
/// build side that exceeds the memory pool spills.
#[derive(Debug)]
pub struct MapJoinExec {
    chain: Arc<JoinChain>,
    properties: Arc<PlanProperties>,
    current_execution: Mutex<Option<Execution>>,
}

/// The build phase of one execution of the plan, retained until every partition has acquired it.
#[derive(Debug)]
struct Execution {
    shared_build: Shared<BoxFuture<'static, SharedResult<Arc<SharedBuild>>>>,
    started: Vec<bool>,
    unstarted_count: usize,
}

impl MapJoinExec {
    /// Joins all of `build` with each partition of `probe`.
    pub fn new(build: Plan, probe: Plan, spec: JoinSpec) -> Self {
        Self::from_parts(
            vec![Join::new(build, spec)],
            probe,
            RepartitionPolicy::OnSpill,
        )
    }

    /// With `preserves_partitions`, every row stays in its input partition, even on spill.
    ///
    /// `joins` must not be empty. A join may need build-side match flags only if it is the only
    /// join and `preserves_partitions` is false.
    pub(crate) fn from_joins(joins: Vec<Join>, probe: Plan, preserves_partitions: bool) -> Self {
        let repartition_policy = match preserves_partitions {
            true => RepartitionPolicy::Preserve,
            false => RepartitionPolicy::Always,
        };
        Self::from_parts(joins, probe, repartition_policy)
    }

    fn from_parts(joins: Vec<Join>, probe: Plan, repartition_policy: RepartitionPolicy) -> Self {
        let schema = joins
            .last()
            .map_or(probe.schema(), |join| Arc::clone(join.spec.schema()));
        let properties =
            unknown_partitioning_properties(schema, probe.output_partitioning().partition_count());
        let chain = JoinChain {
            joins,
            probe,
            repartition_policy,
            metrics: OperatorMetrics::default(),
        };
        Self {
            chain: Arc::new(chain),
            properties,
            current_execution: Mutex::default(),
        }
    }

    /// Returns a copy with `joins` and `probe` replaced.
    pub(crate) fn with_inputs(&self, joins: Vec<Join>, probe: Plan) -> Self {
        Self::from_parts(joins, probe, self.chain.repartition_policy)
    }

    pub(crate) fn joins(&self) -> &[Join] {
        &self.chain.joins
    }

    pub(crate) fn probe(&self) -> &Plan {
        &self.chain.probe
    }

    #[cfg(feature = "distributed")]
    pub(crate) fn preserves_partitions(&self) -> bool {
        self.chain.repartition_policy == RepartitionPolicy::Preserve
    }

    /// Whether each output row derives from one probe row, independently of other partitions.
    pub(crate) fn is_row_wise(&self) -> bool {
        self.joins()
            .iter()
            .all(|join| !join.spec.needs_match_flags(JoinSide::Left))
    }

    fn acquire_shared_build(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
    ) -> impl Future<Output = Result<Arc<SharedBuild>>> + use<> {
        let mut current_execution = self.current_execution.lock();
        // Executing a partition a second time starts a new execution.
        let mut execution = current_execution
            .take()
            .filter(|run| !run.started[partition])
            .unwrap_or_else(|| {
                let partition_count = self.properties.partitioning.partition_count();
                let shared_build =
                    build_phase::prepare_builds(Arc::clone(&self.chain), Arc::clone(context));
                let shared_build = shared_build
                    .map_ok(Arc::new)
                    .map_err(Arc::new)
                    .boxed()
                    .shared();
                Execution {
                    shared_build,
                    started: vec![false; partition_count],
                    unstarted_count: partition_count,
                }
            });
        execution.started[partition] = true;
        execution.unstarted_count -= 1;
        let shared_build = execution.shared_build.clone();
        *current_execution = (execution.unstarted_count > 0).then_some(execution);
        shared_build.map_err(DataFusionError::Shared)
    }
}

impl DisplayAs for MapJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let joins: Vec<_> = self
            .joins()
            .iter()
            .map(|join| join.explain_fields(Vec::new()))
            .collect();
        fmt_explain_fields(self.name(), &joins, format, f)
    }
}

impl EmbeddedProjection for MapJoinExec {
    fn with_projection(&self, columns: Option<Vec<usize>>) -> Result<Self> {
        let mut joins = self.joins().to_vec();
        if let Some(last) = joins.last_mut() {
            *last = last.project(columns)?;
        }
        Ok(self.with_inputs(joins, Arc::clone(self.probe())))
    }
}

impl ExecutionPlan for MapJoinExec {
    fn name(&self) -> &str {
        "MapJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.joins()
            .iter()
            .map(|join| &join.build)
            .chain([self.probe()])
            .collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.joins().iter().map(|_| false).chain([true]).collect()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(
            self.joins().iter().flat_map(|join| join.spec.expressions()),
            f,
        )
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        mut children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let Some(probe) = children
            .pop()
            .filter(|_| children.len() == self.joins().len())
        else {
            return internal_err!(
                "MapJoinExec expected one child per build side plus one probe child"
            );
        };
        let joins = self.joins().iter().zip(children).map(|(join, build)| Join {
            build,
            ..join.clone()
        });
        Ok(Arc::new(self.with_inputs(joins.collect(), probe)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if partition >= self.properties.partitioning.partition_count() {
            return internal_err!("partition {partition} is out of range for MapJoinExec");
        }
        let (shared_build, chain) = (
            self.acquire_shared_build(partition, &context),
            Arc::clone(&self.chain),
        );
        let stream = async move {
            probe_phase::create_output_stream(&chain, shared_build.await?, partition, &context)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(stream).try_flatten(),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.chain.metrics.snapshot())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None); self.joins().len() + 1]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let (mut statistics, mut schema) = (
            Arc::clone(&inputs[self.joins().len()]),
            self.probe().schema(),
        );
        for (join, build) in self.joins().iter().zip(inputs) {
            statistics = Arc::new(join.estimate_statistics([build, &statistics], &schema));
            schema = Arc::clone(join.spec.schema());
        }
        Ok(statistics)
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
        match self.joins() {
            [join] => join.describe_filter_pushdown(self.probe(), &filters),
            _ => Ok(FilterDescription::all_unsupported(
                &filters,
                &self.children(),
            )),
        }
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
