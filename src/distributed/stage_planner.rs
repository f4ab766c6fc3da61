//! Splits an optimized physical plan into stages.
//!
//! A subtree is either *single-task*, with all its rows in one task, or *distributed* over tasks
//! that each run it on a subset of the files. Only operators known to process partitions
//! independently are distributed. Every other operator receives its entire input in one task.
//!
//! datafusion-distributed has its own stage planner, but it distributes unknown operators, and
//! assumes that a single-partition input is safe to split.

use std::sync::Arc;

use datafusion::common::{JoinType, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    BroadcastExec, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec,
};

use super::boundary::BoundaryOperation;
use super::serializable::{can_run_on_worker, get_file_scan_config};
use crate::common::plan::{Plan, get_partition_count};
use crate::exec::aggregate::LocalAggregateExec;
use crate::exec::bucket_join::{BucketMapJoinExec, SortMergeBucketJoinExec};
use crate::exec::bucket_queue::BucketQueueExec;
use crate::exec::bucket_window::BucketWindowExec;
use crate::planner::statistics::estimate_file_bytes;
use crate::scan::TableScanExec;

pub(super) struct StagePlanner<'a> {
    pub worker_count: usize,
    /// The smallest memory limit of any worker.
    pub memory_limit: Option<usize>,
    pub bytes_per_task: u64,
    pub validation_context: &'a TaskContext,
}

/// A plan and the number of tasks that run it.
pub(super) struct Stage {
    pub plan: Plan,
    pub task_count: usize,
}

impl StagePlanner<'_> {
    /// Returns a single-task plan with the partitioning and ordering of `plan`, moving as much of
    /// it as possible to workers.
    pub fn plan_single_task(&self, plan: &Plan) -> Result<Plan> {
        let (partition_count, order) = (get_partition_count(plan), plan.output_ordering());
        let has_no_output_guarantees = order.is_none()
            && matches!(
                plan.output_partitioning(),
                Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_)
            );
        if (partition_count == 1 || has_no_output_guarantees)
            && let Some(stage) = self.try_plan_worker_stage(plan)?
        {
            let gathered = stage.into_coalesce()?;
            return Ok(match order {
                Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), gathered)),
                None if partition_count == 1 => coalesce_partitions(gathered),
                None => {
                    let round_robin = Partitioning::RoundRobinBatch(partition_count);
                    Arc::new(RepartitionExec::try_new(gathered, round_robin)?)
                }
            });
        }
        // Below `BucketQueueExec`, partitions correspond to buckets. Below `RecursiveQueryExec`,
        // they are executed repeatedly.
        if plan.is::<BucketQueueExec>() || plan.is::<RecursiveQueryExec>() {
            return Ok(Arc::clone(plan));
        }
        let is_merge = plan.is::<SortPreservingMergeExec>();
        let accepts_any_partitioning =
            is_merge || plan.is::<CoalescePartitionsExec>() || is_unordered_repartition(plan);
        if accepts_any_partitioning
            && let Some(mut stage) = self.try_plan_worker_stage(plan.children()[0])?
        {
            if is_merge {
                // A task's partitions share one connection, so a merge that waits for one partition
                // would be blocked by the others. Each task therefore merges its own partitions
                // first.
                stage.plan = replace_children(plan, vec![stage.plan])?;
            }
            return replace_children(plan, vec![stage.into_coalesce()?]);
        }
        let children = plan
            .children()
            .into_iter()
            .map(|child| self.plan_single_task(child));
        replace_children(plan, children.collect::<Result<_>>()?)
    }

    /// Distributes `plan` over workers. Returns `None` if it cannot be distributed or reads at most
    /// `bytes_per_task` bytes.
    fn try_plan_worker_stage(&self, plan: &Plan) -> Result<Option<Stage>> {
        let target_task_count = estimate_file_bytes(plan).div_ceil(self.bytes_per_task);
        if target_task_count <= 1 || !can_run_on_worker(plan, self.validation_context)? {
            return Ok(None);
        }
        let task_count = target_task_count.min(self.worker_count as u64) as usize;
        match self.plan_distributed(plan, task_count)? {
            // Checks again, because an operator may require an input property that is lost at a
            // network boundary.
            Some(plan) if can_run_on_worker(&plan, self.validation_context)? => {
                Ok(Some(Stage { plan, task_count }))
            }
            _ => Ok(None),
        }
    }

    /// Returns a stage that produces each row of `plan` exactly once, with any partitioning.
    pub fn plan_input_stage(&self, plan: &Plan) -> Result<Stage> {
        match self.try_plan_worker_stage(plan)? {
            Some(stage) => Ok(stage),
            None => Ok(Stage {
                plan: self.plan_single_task(plan)?,
                task_count: 1,
            }),
        }
    }

    /// Returns the plan for each of `task_count` tasks, which together produce the rows of `plan`.
    /// Returns `None` if `plan` cannot be distributed.
    pub fn plan_distributed(&self, plan: &Plan, task_count: usize) -> Result<Option<Plan>> {
        // A `fetch` on a single partition is a global limit: no operator above enforces it again.
        if plan.fetch().is_some() && get_partition_count(plan) == 1 {
            return Ok(None);
        }
        if let Some(map_join) = plan.downcast_ref() {
            return self.plan_distributed_map_join(map_join, task_count);
        }
        if is_unordered_repartition(plan) && is_hash_partitioned(plan) {
            let input_stage = self.plan_input_stage(plan.children()[0])?;
            return input_stage
                .into_shuffle(plan.output_partitioning().clone())
                .map(Some);
        }
        if can_broadcast_left(plan) {
            let [left, right] = [0, 1].map(|side| plan.children()[side]);
            let Some(right) = self.plan_distributed(right, task_count)? else {
                return Ok(None);
            };
            let left =
                self.plan_input_stage(left)?
                    .into_broadcast(BoundaryOperation::BroadcastInput {
                        append_row_ids: false,
                    })?;
            return replace_children(plan, vec![coalesce_partitions(left), right]).map(Some);
        }
        if !is_partition_local(plan) {
            return Ok(None);
        }
        let children = plan
            .children()
            .into_iter()
            .map(|c| self.plan_distributed(c, task_count));
        let children: Option<Vec<_>> = children.collect::<Result<_>>()?;
        children
            .map(|new_children| replace_children(plan, new_children))
            .transpose()
    }
}

impl Stage {
    /// Collects all partitions of all tasks in one consumer task.
    fn into_coalesce(self) -> Result<Plan> {
        let stage_output = BoundaryOperation::StageOutput.create_exec(self.plan);
        Ok(Arc::new(NetworkCoalesceExec::try_new(
            stage_output,
            self.task_count,
            1,
        )?))
    }

    /// Hash-partitions the rows among the consumer tasks.
    pub fn into_shuffle(self, partitioning: Partitioning) -> Result<Plan> {
        let exchange = Arc::new(RepartitionExec::try_new(self.plan, partitioning)?);
        Ok(Arc::new(NetworkShuffleExec::try_new(
            exchange,
            self.task_count,
        )?))
    }

    /// Sends all rows to every consumer task.
    pub fn into_broadcast(self, operation: BoundaryOperation) -> Result<Plan> {
        // The worker sets the consumer count on the first consumer's request.
        let cache = Arc::new(BroadcastExec::new(operation.create_exec(self.plan), 1));
        Ok(Arc::new(NetworkBroadcastExec::try_new(
            cache,
            self.task_count,
        )?))
    }
}

/// Whether the node's results stay correct when other tasks process additional partitions.
fn is_partition_local(plan: &Plan) -> bool {
    let is_partitioned_by_key = || {
        let has_hash_partitions =
            |input: &&Plan| is_hash_partitioned(input) && get_partition_count(input) > 1;
        plan.children().iter().all(has_hash_partitions)
    };
    if let Some(scan_config) = get_file_scan_config(plan) {
        return scan_config.output_partitioning.is_none();
    }
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        return *aggregate.mode() == AggregateMode::Partial || is_partitioned_by_key();
    }
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return join.mode == PartitionMode::Partitioned
            && !join.null_aware
            && is_partitioned_by_key();
    }
    if let Some(sort) = plan.downcast_ref::<SortExec>() {
        return sort.preserve_partitioning() || get_partition_count(sort.input()) == 1;
    }
    if plan.is::<RepartitionExec>() {
        return matches!(plan.output_partitioning(), Partitioning::RoundRobinBatch(_));
    }
    let requires_key_partitioning = plan.is::<SortMergeJoinExec>()
        || plan.is::<WindowAggExec>()
        || plan.is::<BoundedWindowAggExec>()
        || plan.is::<InterleaveExec>();
    (requires_key_partitioning && is_partitioned_by_key())
        || plan.is::<TableScanExec>()
        || plan.is::<BucketQueueExec>()
        || plan.is::<BucketMapJoinExec>()
        || plan.is::<SortMergeBucketJoinExec>()
        || plan.is::<LocalAggregateExec>()
        || plan.is::<BucketWindowExec>()
        || plan.is::<ProjectionExec>()
        || plan.is::<FilterExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<LocalLimitExec>()
        || plan.is::<UnionExec>()
        || plan.is::<UnnestExec>()
}

/// Whether `plan` is a built-in join that is correct when each task has the entire left input and
/// part of the right input.
fn can_broadcast_left(plan: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let is_probe_driven =
        |join_type| matches!(join_type, Inner | Right | RightSemi | RightAnti | RightMark);
    let is_collect_left_join = |join: &HashJoinExec| {
        join.mode == PartitionMode::CollectLeft
            && !join.null_aware
            && is_probe_driven(join.join_type)
    };
    let is_probe_driven_loop_join = |join: &NestedLoopJoinExec| is_probe_driven(*join.join_type());
    plan.is::<CrossJoinExec>()
        || plan.downcast_ref().is_some_and(is_collect_left_join)
        || plan.downcast_ref().is_some_and(is_probe_driven_loop_join)
}

/// Only an unordered repartition can become a shuffle, which does not preserve order across
/// senders.
fn is_unordered_repartition(plan: &Plan) -> bool {
    plan.is::<RepartitionExec>() && plan.output_ordering().is_none()
}

fn is_hash_partitioned(plan: &Plan) -> bool {
    matches!(plan.output_partitioning(), Partitioning::Hash(..))
}

pub(super) fn coalesce_partitions(plan: Plan) -> Plan {
    match get_partition_count(&plan) {
        1 => plan,
        _ => Arc::new(CoalescePartitionsExec::new(plan)),
    }
}

fn replace_children(plan: &Plan, children: Vec<Plan>) -> Result<Plan> {
    replace_children_if_necessary(Arc::clone(plan), children)
}
