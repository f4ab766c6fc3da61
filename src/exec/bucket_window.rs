//! Window functions that are partitioned by a table's bucket columns, without a shuffle.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{LexOrdering, PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputOrderMode, PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};
use itertools::Itertools;

use super::specialized::{SpecializedExec, is_supported_sort};
use super::window::WindowEvaluator;
use crate::common::plan::{
    Plan, expect_children, fmt_explain_fields, impl_with_new_children,
    unknown_partitioning_properties,
};

/// Sorts each input partition and evaluates window functions on it. No window partition may span
/// two input partitions.
#[derive(Debug)]
pub struct BucketWindowExec {
    input: Plan,
    functions: Vec<Arc<dyn WindowExpr>>,
    /// A window operator above a sort of `input`.
    window: Plan,
    properties: Arc<PlanProperties>,
}

impl BucketWindowExec {
    /// All `functions` must have the same keys.
    pub fn try_new(input: Plan, functions: Vec<Arc<dyn WindowExpr>>) -> Result<Self> {
        let order = functions.first().and_then(|first| {
            let partition_keys = first
                .partition_by()
                .iter()
                .cloned()
                .map(PhysicalSortExpr::new_default);
            LexOrdering::new(partition_keys.chain(first.order_by().iter().cloned()))
        });
        let order =
            order.ok_or_else(|| internal_datafusion_err!("BucketWindowExec has no keys"))?;
        let sort = SortExec::new(order, Arc::clone(&input)).with_preserve_partitioning(true);
        let sorted: Plan = match is_supported_sort(&sort) {
            true => Arc::new(SpecializedExec::new(Arc::new(sort))),
            false => Arc::new(sort),
        };
        let mut window: Plan = match functions
            .iter()
            .all(|function| function.uses_bounded_memory())
        {
            true => Arc::new(BoundedWindowAggExec::try_new(
                functions.clone(),
                sorted,
                InputOrderMode::Sorted,
                true,
            )?),
            false => Arc::new(WindowAggExec::try_new(functions.clone(), sorted, true)?),
        };
        if WindowEvaluator::try_new(&window).is_some() {
            window = Arc::new(SpecializedExec::new(window));
        }
        let partition_count = input.output_partitioning().partition_count();
        Ok(Self {
            properties: unknown_partitioning_properties(window.schema(), partition_count),
            input,
            functions,
            window,
        })
    }

    pub fn functions(&self) -> &[Arc<dyn WindowExpr>] {
        &self.functions
    }
}

impl DisplayAs for BucketWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let names = self
            .functions
            .iter()
            .map(|function| function.name())
            .join(", ");
        fmt_explain_fields(
            self.name(),
            &[vec![("wdw", format!("[{names}]"))]],
            format,
            f,
        )
    }
}

impl ExecutionPlan for BucketWindowExec {
    fn name(&self) -> &str {
        "BucketWindowExec"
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
        self.window.apply_expressions(f)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [input] = expect_children(children)?;
        Ok(Arc::new(Self::try_new(input, self.functions.clone())?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.window.execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.window.metrics()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.window.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.window.statistics_from_inputs(inputs, arguments)
    }
}
