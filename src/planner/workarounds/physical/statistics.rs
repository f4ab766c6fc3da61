//! Answers an aggregate from statistics only if they are those of a table.
//!
//! Joins, filters, limits and casts report sums, bounds and counts as exact when they no longer
//! are.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

use super::patch::ApplyRule;
use crate::common::plan::Plan;

pub fn answer_from_statistics(plan: Plan, config: &ConfigOptions, rule: ApplyRule) -> Result<Plan> {
    let plan = plan.transform_down(|node| {
        match node.is::<AggregateExec>() && !node.exists(|node| Ok(!preserves_statistics(node)))? {
            true => rule(node, config).map(Transformed::yes),
            false => Ok(Transformed::no(node)),
        }
    })?;
    Ok(plan.data)
}

fn preserves_statistics(node: &Plan) -> bool {
    let is_column = |expr: &Arc<dyn PhysicalExpr>| expr.is::<Column>();
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let mut arguments = aggregate
            .aggr_expr()
            .iter()
            .flat_map(|function| function.expressions());
        // The rule would skip a stage with a `FILTER`, and answer from an aggregate below it.
        return aggregate.group_expr().is_true_no_grouping()
            && aggregate.filter_expr().iter().all(Option::is_none)
            && arguments.all(|argument| is_column(&argument) || argument.is::<Literal>());
    }
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        return projection
            .expr()
            .iter()
            .all(|output| is_column(&output.expr));
    }
    let is_pass_through = node.is::<CoalescePartitionsExec>()
        || node.is::<CooperativeExec>()
        || node.is::<UnionExec>();
    (is_pass_through || node.children().is_empty()) && node.fetch().is_none()
}
