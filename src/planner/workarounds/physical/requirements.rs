//! Keeps `EnsureRequirements` from dropping sorts and sort keys that are needed.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::{AcrossPartitions, LexOrdering};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::barrier::{BarrierExec, BarrierKind, remove_barriers};
use super::patch::ApplyRule;
use super::window_orderings::{hide_window_orderings, restore_window_orderings};
use super::{joins, limits};
use crate::common::plan::{Plan, rewrite_up};

pub fn ensure_requirements(plan: Plan, config: &ConfigOptions, rule: ApplyRule) -> Result<Plan> {
    let plan = rewrite_up(plan, |node| match joins::correct_join(node)? {
        None => Ok(hide_window_orderings(node)
            .or_else(|| hide_partition_constants(node))
            .or_else(|| hide_grouping_set_constants(node))),
        corrected => Ok(corrected),
    })?;
    let optimize_limit = |mut plan: Plan| {
        // If this sort is redundant, the rule would move its `fetch` into the sorts below it.
        let needs_sort =
            |node: &Plan| Ok(node.required_input_ordering().iter().any(Option::is_some));
        if plan.is::<SortExec>() && plan.children()[0].exists(needs_sort)? {
            let input = remove_barriers(
                rule(Arc::clone(plan.children()[0]), config)?,
                BarrierKind::Opaque,
            )?;
            plan = replace_children_if_necessary(
                plan,
                vec![BarrierExec::wrap(input, BarrierKind::Opaque)],
            )?;
        }
        let plan = OutputRequirements::new_add_mode().optimize(plan, config)?;
        OutputRequirements::new_remove_mode().optimize(rule(plan, config)?, config)
    };
    let plan = limits::apply_to_limits(plan, optimize_limit, |plan| rule(plan, config))?;
    let plan = remove_barriers(plan, BarrierKind::PartitionConstants)?;
    restore_window_orderings(&rewrite_up(plan, buffer_null_peers)?, false)
}

/// Replaces a streaming window operator with a buffering one if a `RANGE` frame ends `n PRECEDING`.
/// The frame of a row with a NULL key contains all such rows, and the streaming operator evaluates
/// it before they have all arrived.
fn buffer_null_peers(node: &Plan) -> Result<Option<Plan>> {
    let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() else {
        return Ok(None);
    };
    let ends_before_current_row = |function: &Arc<dyn WindowExpr>| {
        let frame = function.get_window_frame();
        frame.units == WindowFrameUnits::Range
            && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
    };
    if !window.window_expr().iter().any(ends_before_current_row) {
        return Ok(None);
    }
    let (functions, input) = (window.window_expr().to_vec(), Arc::clone(window.input()));
    let can_repartition = !window.partition_keys().is_empty();
    Ok(Some(Arc::new(WindowAggExec::try_new(
        functions,
        input,
        can_repartition,
    )?)))
}

/// Runs after every other rule, and inserts the missing sorts if `check` rejects `plan`. A sort
/// that was pushed below a union or a projection can lose keys that are equal or constant there.
pub fn repair_plan(plan: Plan, config: &ConfigOptions, check: ApplyRule) -> Result<Plan> {
    let plan = rewrite_up(plan, |node| Ok(remove_limit_of_ordered_aggregate(node)))?;
    check(Arc::clone(&plan), config).or_else(|_| {
        let plan = rewrite_up(plan, |node| {
            let inputs = node
                .children()
                .into_iter()
                .zip(node.required_input_ordering());
            let inputs = inputs.map(|(input, required)| {
                let ordering = required.map(|required| LexOrdering::from(required.into_single()));
                Ok(match ordering {
                    Some(ordering)
                        if !input
                            .equivalence_properties()
                            .ordering_satisfy(ordering.clone())? =>
                    {
                        Arc::new(
                            SortExec::new(ordering, Arc::clone(input))
                                .with_preserve_partitioning(true),
                        )
                    }
                    _ => Arc::clone(input),
                })
            });
            replace_children_if_necessary(Arc::clone(node), inputs.collect::<Result<_>>()?)
                .map(Some)
        })?;
        check(plan, config)
    })
}

/// Hides the per-partition constants of a union. Otherwise a sort key that is constant in each
/// partition is dropped, and the partitions of a top-k sort share a threshold on the remaining
/// keys.
fn hide_partition_constants(node: &Plan) -> Option<Plan> {
    let has_partition_constants = || {
        let constants = node.equivalence_properties().constants();
        constants
            .iter()
            .any(|constant| constant.across_partitions == AcrossPartitions::Heterogeneous)
    };
    (node.is::<UnionExec>() && has_partition_constants())
        .then(|| BarrierExec::wrap(Arc::clone(node), BarrierKind::PartitionConstants))
}

/// Hides the constants that an aggregate reports from its input although a grouping set replaces
/// them with NULL.
fn hide_grouping_set_constants(node: &Plan) -> Option<Plan> {
    let groups = node.downcast_ref::<AggregateExec>()?.group_expr();
    let null_extends_keys = groups.groups().iter().flatten().any(|&is_null| is_null);
    (null_extends_keys && !node.equivalence_properties().eq_group().is_empty())
        .then(|| BarrierExec::wrap(Arc::clone(node), BarrierKind::NullExtendedConstants))
}

/// Removes a limit that was pushed into a `DISTINCT` whose input is sorted, because the aggregate
/// then fails.
fn remove_limit_of_ordered_aggregate(node: &Plan) -> Option<Plan> {
    let aggregate = node.downcast_ref::<AggregateExec>()?;
    (aggregate.limit_options().is_some() && !aggregate.is_unordered_unfiltered_group_by_distinct())
        .then(|| Arc::new(aggregate.with_new_limit_options(None)) as _)
}
