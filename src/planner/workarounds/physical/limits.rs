//! Optimizes each limit and its input as a separate query.
//!
//! DataFusion's rules are correct for a limit at the root of a plan. Below other sorts and limits
//! they merge two fetch counts, drop an offset, or drop the sort that an offset depends on.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::barrier::apply_with_isolation;
use super::patch::ApplyRule;
use crate::common::plan::Plan;

/// Whether `node` limits the rows of all partitions together.
fn is_global_limit(node: &Plan) -> bool {
    let is_global = node.is::<SortPreservingMergeExec>()
        || node.is::<CoalescePartitionsExec>()
        || node
            .downcast_ref::<SortExec>()
            .is_some_and(|sort| !sort.preserve_partitioning());
    node.is::<GlobalLimitExec>() || is_global && node.fetch().is_some()
}

pub fn apply_per_limit(plan: Plan, config: &ConfigOptions, rule: ApplyRule) -> Result<Plan> {
    apply_to_limits(plan, |plan| rule(plan, config), |plan| rule(plan, config))
}

/// Applies `optimize_limit` to each limit with its input, and `optimize_rest` to what is above them.
pub fn apply_to_limits(
    plan: Plan,
    optimize_limit: impl Fn(Plan) -> Result<Plan>,
    optimize_rest: impl FnOnce(Plan) -> Result<Plan>,
) -> Result<Plan> {
    let isolate = |node: &Plan| {
        is_global_limit(node)
            .then(|| optimize_limit(Arc::clone(node)))
            .transpose()
    };
    apply_with_isolation(plan, isolate, optimize_rest)
}
