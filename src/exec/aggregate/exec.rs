//! The operator that aggregates each partition independently.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs, apply_expression_roots,
};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::aggregation::{Aggregation, GroupingStrategy, supports_packed_keys};
use super::{complete, partial, sorted};
use crate::common::estimate::{CardinalityEstimate, inherit_column_statistics};
use crate::common::expr::get_column_index;
use crate::common::plan::{
    Plan, expect_children, fmt_explain_fields, impl_with_new_children,
    unknown_partitioning_properties,
};

/// Aggregates each partition independently.
#[derive(Debug)]
pub struct LocalAggregateExec {
    pub input: Plan,
    pub aggregation: Arc<Aggregation>,
    pub grouping: GroupingStrategy,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl LocalAggregateExec {
    pub fn new(input: Plan, aggregation: Arc<Aggregation>, grouping: GroupingStrategy) -> Self {
        let partition_count = input.output_partitioning().partition_count() / grouping.run_count();
        let properties =
            unknown_partitioning_properties(Arc::clone(&aggregation.schema), partition_count);
        Self {
            input,
            aggregation,
            grouping,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn to_aggregate_exec(&self) -> Result<AggregateExec> {
        let Aggregation {
            group_by,
            functions,
            filters,
            ..
        } = &*self.aggregation;
        let (mode, input) = (AggregateMode::SinglePartitioned, Arc::clone(&self.input));
        AggregateExec::try_new(
            mode,
            group_by.clone(),
            functions.clone(),
            filters.clone(),
            input,
            self.input.schema(),
        )
    }
}

impl DisplayAs for LocalAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let strategy_name = match self.grouping {
            GroupingStrategy::Dictionary => "dictionary codes",
            GroupingStrategy::SortedRuns(_) => "runs in sorted buckets",
            GroupingStrategy::Buckets => "bucket",
        };
        let group_names = self
            .aggregation
            .group_by
            .expr()
            .iter()
            .map(|(_, name)| name)
            .join(", ");
        let function_names = self
            .aggregation
            .functions
            .iter()
            .map(|function| function.name())
            .join(", ");
        let fields = vec![
            ("by", strategy_name.into()),
            ("gby", format!("[{group_names}]")),
            ("aggr", format!("[{function_names}]")),
        ];
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl ExecutionPlan for LocalAggregateExec {
    fn name(&self) -> &str {
        "LocalAggregateExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(
            self.aggregation
                .group_by
                .input_exprs()
                .into_iter()
                .chain(self.aggregation.input_expressions()),
            f,
        )
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [input] = expect_children(children)?;
        Ok(Arc::new(Self::new(
            input,
            Arc::clone(&self.aggregation),
            self.grouping,
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (aggregation, metrics) = (
            Arc::clone(&self.aggregation),
            BaselineMetrics::new(&self.metrics, partition),
        );
        let elapsed_compute = metrics.elapsed_compute().clone();
        let groups = match self.grouping {
            GroupingStrategy::Dictionary => partial::aggregate_partial(
                aggregation,
                self.input.execute(partition, Arc::clone(&context))?,
                partition,
                elapsed_compute,
                &context,
            ),
            GroupingStrategy::SortedRuns(run_count) => {
                let (input, context) = (Arc::clone(&self.input), Arc::clone(&context));
                let run_indexes =
                    futures::stream::iter(partition * run_count..(partition + 1) * run_count);
                let batches = run_indexes
                    .map(move |run| input.execute(run, Arc::clone(&context)))
                    .try_flatten();
                sorted::aggregate_sorted(aggregation, Box::pin(batches), elapsed_compute)
            }
            GroupingStrategy::Buckets => {
                let aggregate = self.to_aggregate_exec()?;
                match supports_packed_keys(&aggregate) {
                    true => complete::aggregate_complete(
                        &aggregate,
                        partition,
                        self.metrics.clone(),
                        elapsed_compute,
                        context,
                    )?,
                    false => Box::pin(aggregate.execute(partition, context)?),
                }
            }
        };
        let metered = groups.inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            metered,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let (group_by, schema) = (&self.aggregation.group_by, &self.aggregation.schema);
        let input_schema = self.input.schema();
        let mut columns = Statistics::unknown_column(schema);
        for ((key, _), (column, field)) in group_by
            .expr()
            .iter()
            .zip(columns.iter_mut().zip(schema.fields()))
        {
            if let Some(index) = get_column_index(key)
                && input_schema.field(index).data_type() == field.data_type()
            {
                *column = inherit_column_statistics(&inputs[0].column_statistics[index]);
            }
        }
        let input = CardinalityEstimate::from_statistics(&inputs[0], &input_schema);
        Ok(Arc::new(
            input.aggregate(group_by, schema).to_statistics(columns),
        ))
    }
}
