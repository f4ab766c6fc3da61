//! The joins that one map join operator runs.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;

use crate::common::memory::MemoryBudget;
use crate::common::plan::Plan;
use crate::exec::join::{Join, JoinMetrics, OperatorMetrics};

/// The joins that the operator runs, and their probe input.
#[derive(Debug)]
pub struct JoinChain {
    pub joins: Vec<Join>,
    pub probe: Plan,
    pub repartition_policy: RepartitionPolicy,
    pub metrics: OperatorMetrics,
}

/// When a probe row may be emitted by a partition other than its input partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepartitionPolicy {
    Preserve,
    OnSpill,
    /// On spill, and for work stealing.
    Always,
}

impl JoinChain {
    pub fn get_join_metrics(&self) -> &[Arc<JoinMetrics>] {
        self.metrics
            .get_or_register(self.joins.iter().map(|join| &*join.name))
    }

    /// The number of partitions that run concurrently.
    pub fn get_concurrency(&self, context: &TaskContext) -> usize {
        let partition_count = self.probe.output_partitioning().partition_count();
        match self.repartition_policy {
            RepartitionPolicy::Preserve => {
                partition_count.min(context.session_config().target_partitions())
            }
            RepartitionPolicy::OnSpill | RepartitionPolicy::Always => partition_count,
        }
    }

    /// The memory budget of one partition for one spilled join.
    pub fn new_stream_budget(&self, context: &TaskContext) -> MemoryBudget {
        MemoryBudget::new(
            "MapJoinExec",
            self.get_concurrency(context) * self.joins.len(),
            context,
        )
    }
}
