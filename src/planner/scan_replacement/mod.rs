//! Replaces built-in Parquet scans with [`TableScanExec`], and removes redundant repartitions.

pub mod listing_table;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use listing_table::{is_remote_parquet_scan, try_replace_parquet_scan};

use super::properties::column_mapping::{JoinNode, get_round_robin_input};
use super::statistics::estimate_plan;
use crate::common::plan::{Plan, rewrite_up};
use crate::scan::TableScanExec;

/// Replaces built-in Parquet scans with [`TableScanExec`] if `plan` has a join or an aggregate.
///
/// Other queries gain more from the built-in scan's output ordering than from faster decoding. A
/// scan of a remote object store is always replaced, because the built-in scan can mix two versions
/// of an overwritten object.
pub fn replace_parquet_scans(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let has_join = plan.exists(|node| {
        Ok(node.is::<HashJoinExec>()
            || node.is::<SortMergeJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<CrossJoinExec>())
    })?;
    let has_aggregate = plan.exists(|node| Ok(node.is::<AggregateExec>()))?;
    if !(has_join || has_aggregate || plan.exists(|node| Ok(is_remote_parquet_scan(node)))?)
        || plan.exists(calls_file_metadata_function)?
    {
        return Ok(plan);
    }
    rewrite_up(plan, |node| {
        match has_join
            || has_aggregate && node.output_ordering().is_none()
            || is_remote_parquet_scan(node)
        {
            true => try_replace_parquet_scan(node, config),
            false => Ok(None),
        }
    })
}

/// Whether `node` calls `input_file_name` or `file_row_index`, which only the built-in scan can
/// evaluate.
fn calls_file_metadata_function(node: &Plan) -> Result<bool> {
    let is_file_metadata_call = |expr: &PhysicalExprRef| {
        let name = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .map(ScalarFunctionExpr::name);
        Ok(matches!(name, Some("input_file_name" | "file_row_index")))
    };
    let mut visit = |expr: &PhysicalExprRef| match expr.exists(is_file_metadata_call)? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    Ok(node.apply_expressions(&mut visit)? == TreeNodeRecursion::Stop)
}

/// Removes each round-robin repartition whose input is estimated to fit in one batch.
///
/// DataFusion inserts one wherever a row count is inexact, as it is after every filter and join.
pub fn remove_redundant_repartitions(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let is_extension_operator =
        |node: &Plan| Ok(node.is::<TableScanExec>() || JoinNode::try_from_plan(node).is_some());
    rewrite_up(plan, |node| {
        let Some(input) = get_round_robin_input(node) else {
            return Ok(None);
        };
        let is_redundant = input.exists(is_extension_operator)?
            && estimate_plan(input).unfiltered_row_count
                <= config.execution.batch_size.get() as f64;
        Ok(is_redundant.then(|| Arc::clone(input)))
    })
}
