//! Keeps a merge of partitions from reporting orderings that it does not preserve.
//!
//! `SortPreservingMergeExec` reports every ordering of its input, although it merges by one. Several
//! unrelated orderings arise from a window, whose running minimum or row number is ordered too.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::barrier::{BarrierExec, BarrierKind};
use crate::common::plan::Plan;
use crate::exec::bucket_window::BucketWindowExec;
use crate::planner::properties::column_mapping::get_window_functions;

/// Hides the orderings of the function results, if `node` is a window, while sorts are chosen.
pub fn hide_window_orderings(node: &Plan) -> Option<Plan> {
    get_window_functions(node)
        .filter(|_| !node.is::<BucketWindowExec>())
        .map(|_| BarrierExec::wrap(Arc::clone(node), BarrierKind::WindowOrderings))
}

/// Undoes [`hide_window_orderings`], and hides those orderings above each merge instead.
/// `is_order_used` tells whether an operator above `plan` could rely on its ordering.
pub fn restore_window_orderings(plan: &Plan, is_order_used: bool) -> Result<Plan> {
    let ignores_order = plan.is::<OutputRequirementExec>()
        || plan.is::<ProjectionExec>()
        || plan.is::<GlobalLimitExec>();
    let children = plan
        .children()
        .into_iter()
        .map(|child| restore_window_orderings(child, is_order_used || !ignores_order));
    let mut children: Vec<Plan> = children.collect::<Result<_>>()?;
    if plan
        .downcast_ref::<BarrierExec>()
        .is_some_and(|barrier| barrier.kind == BarrierKind::WindowOrderings)
    {
        return Ok(children.swap_remove(0));
    }
    let plan = replace_children_if_necessary(Arc::clone(plan), children)?;
    let has_false_orderings = is_order_used
        && plan.is::<SortPreservingMergeExec>()
        && plan.equivalence_properties().oeq_class().len() > 1
        && plan.exists(|node| Ok(get_window_functions(node).is_some()))?;
    Ok(match has_false_orderings {
        true => BarrierExec::wrap(plan, BarrierKind::UnmergedOrderings),
        false => plan,
    })
}
