//! Applies the workarounds to DataFusion's physical optimizer rules.

mod barrier;
mod joins;
mod limits;
pub mod parquet_statistics;
mod patch;
mod requirements;
mod statistics;
mod window_orderings;

use std::sync::Arc;

use barrier::apply_with_barriers;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::limit_pushdown::LimitPushdown;
use datafusion::physical_optimizer::limit_pushdown_past_window::LimitPushPastWindows;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use itertools::Itertools;
pub use patch::PhysicalRule;
use patch::{ApplyRule, Patch, PatchedRule};

use crate::common::plan::Plan;
use crate::format::has_unprunable_cast;

/// Wraps `rule` in its workaround, if it has one. Returns `None` if the rule must be disabled.
pub fn patch_rule(rule: PhysicalRule) -> Option<PhysicalRule> {
    let mut patches = list_patches().into_iter();
    match patches.find(|(builtin, _)| builtin.name() == rule.name()) {
        Some((_, patch)) => Some(Arc::new(PatchedRule {
            rule,
            patch: patch?,
        })),
        None => Some(rule),
    }
}

/// Returns each faulty built-in rule with its workaround, or with `None` if it must be disabled.
fn list_patches() -> [(PhysicalRule, Option<Patch>); 9] {
    [
        (
            Arc::new(AggregateStatistics::new()),
            Some(statistics::answer_from_statistics),
        ),
        (Arc::new(FilterPushdown::new()), Some(push_down_filters)),
        (
            Arc::new(FilterPushdown::new_post_optimization()),
            Some(push_down_filters),
        ),
        (
            Arc::new(ProjectionPushdown::new()),
            Some(joins::push_down_projections),
        ),
        (
            Arc::new(EnsureRequirements::new()),
            Some(requirements::ensure_requirements),
        ),
        (
            Arc::new(SanityCheckPlan::new()),
            Some(requirements::repair_plan),
        ),
        (
            Arc::new(LimitPushdown::new()),
            Some(limits::apply_per_limit),
        ),
        // The top-k aggregation resolves its sort key by name through any projection or window, and
        // panics on NaN.
        (Arc::new(TopKAggregation::new()), None),
        // The rule uses the maximum look-ahead of stacked windows instead of their sum.
        (Arc::new(LimitPushPastWindows::new()), None),
    ]
}

fn push_down_filters(plan: Plan, config: &ConfigOptions, rule: ApplyRule) -> Result<Plan> {
    // The filter for `min(k)` would skip the rows that `max(k + 1)` needs.
    let mut config = config.clone();
    config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    if plan.exists(|node| Ok(joins::can_starve_probe_join(node)))? {
        config.optimizer.enable_join_dynamic_filter_pushdown = false;
    }
    // Filter pushdown resolves columns by name, which would turn `a.v < b.v` into `b.v < b.v`.
    let has_duplicate_names = |node: &Plan| {
        !node
            .schema()
            .fields()
            .iter()
            .map(|field| field.name())
            .all_unique()
    };
    let blocks_builtin_scans = plan.exists(evaluates_unprunable_cast)?;
    let needs_barrier = |node: &Plan| {
        has_duplicate_names(node) || blocks_builtin_scans && node.is::<DataSourceExec>()
    };
    apply_with_barriers(plan, needs_barrier, |plan| rule(plan, &config))
}

/// Whether `node` would push down a filter with a cast that makes a scan prune matching rows.
fn evaluates_unprunable_cast(node: &Plan) -> Result<bool> {
    let exprs = match (
        node.downcast_ref::<FilterExec>(),
        node.downcast_ref::<SortExec>(),
    ) {
        (Some(filter), _) => vec![filter.predicate()],
        (_, Some(sort)) => sort.expr().iter().map(|key| &key.expr).collect(),
        _ => return Ok(false),
    };
    Ok(exprs
        .into_iter()
        .any(|expr| has_unprunable_cast(expr, &node.children()[0].schema())))
}

#[cfg(test)]
mod tests {
    use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

    #[test]
    fn every_patched_rule_is_a_default_rule() {
        let defaults = PhysicalOptimizer::new().rules;
        for (rule, _) in super::list_patches() {
            assert!(
                defaults.iter().any(|default| default.name() == rule.name()),
                "{rule:?}"
            );
        }
    }
}
