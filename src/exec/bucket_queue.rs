//! Schedules many bucket groups on fewer cores.

use crate::common::plan::impl_with_new_children;
use datafusion::physical_plan::ReplaceChildrenOptions;
use std::fmt::{self, Formatter};
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::common::plan::{
    Plan, expect_children, fmt_explain_fields, unknown_partitioning_properties,
};

/// The root of a bucketed subtree, in which each partition is one group of buckets.
///
/// Each output partition runs a queue of groups in sequence, so at most one join table per core is
/// in memory.
#[derive(Debug)]
pub struct BucketQueueExec {
    input: Plan,
    /// The total file size in bytes of each input partition.
    pub weights: Vec<u64>,
    /// The input partitions that each output partition runs. A distributed task has only a subset.
    pub queues: Vec<Vec<usize>>,
    properties: Arc<PlanProperties>,
}

impl BucketQueueExec {
    pub fn new(input: Plan, weights: Vec<u64>, partition_count: usize) -> Self {
        let queues = balance_queues(&weights, partition_count);
        Self::with_queues(input, weights, queues)
    }

    pub fn with_queues(input: Plan, weights: Vec<u64>, queues: Vec<Vec<usize>>) -> Self {
        let properties = unknown_partitioning_properties(input.schema(), queues.len());
        Self {
            input,
            queues,
            weights,
            properties,
        }
    }
}

/// Assigns the indexes of `weights` to `queues` queues: in descending weight, each to the least
/// loaded queue.
pub fn balance_queues(weights: &[u64], queues: usize) -> Vec<Vec<usize>> {
    let mut queues = vec![(0, Vec::new()); queues];
    for (index, weight) in weights
        .iter()
        .enumerate()
        .sorted_by_key(|(_, weight)| std::cmp::Reverse(**weight))
    {
        if let Some((load, queue)) = queues.iter_mut().min_by_key(|(load, _)| *load) {
            *load += weight + 1;
            queue.push(index);
        }
    }
    queues.into_iter().map(|(_, queue)| queue).collect()
}

impl DisplayAs for BucketQueueExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let fields = vec![
            ("groups", self.weights.len().to_string()),
            ("partitions", self.queues.len().to_string()),
        ];
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl ExecutionPlan for BucketQueueExec {
    fn name(&self) -> &str {
        "BucketQueueExec"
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
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [input] = expect_children(children)?;
        Ok(Arc::new(Self::with_queues(
            input,
            self.weights.clone(),
            self.queues.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let is_partitioning_unchanged =
            self.input.properties().partitioning.partition_count() == self.weights.len();
        let queue = self
            .queues
            .get(partition)
            .filter(|_| is_partitioning_unchanged)
            .cloned();
        let queue = queue.ok_or_else(|| {
            internal_datafusion_err!(
                "BucketQueueExec cannot execute partition {partition}: its input was repartitioned"
            )
        })?;
        let input = Arc::clone(&self.input);
        let groups =
            stream::iter(queue).map(move |group| input.execute(group, Arc::clone(&context)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            groups.try_flatten(),
        )))
    }
}
