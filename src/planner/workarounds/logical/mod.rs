//! Applies the workarounds to DataFusion's analyzer and logical optimizer rules.

mod aggregates;
mod decimals;
mod dependencies;
mod dml;
mod filters;
mod float_min_max;
mod null_safe;
mod patch;
mod projections;
mod set_operations;
mod simplify;
mod window_keys;

use std::sync::Arc;

use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::decorrelate_lateral_join::DecorrelateLateralJoin;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::optimizer::eliminate_join::EliminateJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::extract_leaf_expressions::{
    ExtractLeafExpressions, PushDownLeafProjections,
};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::replace_distinct_aggregate::ReplaceDistinctWithAggregate;
use datafusion::optimizer::rewrite_set_comparison::RewriteSetComparison;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
pub use decimals::CompareDecimalsAsFloats;
pub use dependencies::remove_unsound_dependencies;
#[cfg(feature = "distributed")]
pub use float_min_max::create_float_min_max;
use null_safe::NullSafeKeysToFilter;
use patch::{LogicalRule, Patch, PatchedRule};

use crate::planner::subquery::Decorrelate;

type AnalyzerRuleRef = Arc<dyn AnalyzerRule + Send + Sync>;

/// Adds this crate's analyzer rules before and after `rules`.
pub fn add_analyzer_rules(mut rules: Vec<AnalyzerRuleRef>) -> Vec<AnalyzerRuleRef> {
    rules.insert(0, Arc::new(dependencies::RemoveImplicitGroups));
    rules.push(Arc::new(set_operations::CountDuplicates));
    rules.push(Arc::new(Decorrelate));
    rules.push(Arc::new(window_keys::NormalizeWindowKeys));
    rules
}

/// Patches or removes the faulty rules in `base_rules`, and adds this crate's optimizer rules.
pub fn add_optimizer_rules(base_rules: Vec<LogicalRule>) -> Vec<LogicalRule> {
    let (actions, mut rules) = (list_actions(), Vec::<LogicalRule>::new());
    for rule in base_rules {
        let action = actions
            .iter()
            .find(|(builtin, _)| builtin.name() == rule.name());
        match action.map(|(_, action)| action) {
            None => rules.push(rule),
            Some(Action::Remove) => {}
            Some(&Action::Patch(patch)) => rules.push(Arc::new(PatchedRule { rule, patch })),
            Some(Action::HideNullSafeKeys) => rules.extend([Arc::new(NullSafeKeysToFilter), rule]),
            Some(&Action::PatchAndExtractKeys(patch)) => rules.extend([
                Arc::new(PatchedRule { rule, patch }) as LogicalRule,
                Arc::new(NullSafeKeysToFilter),
                Arc::new(ExtractEquijoinPredicate::new()),
            ]),
        }
    }
    rules.push(Arc::new(aggregates::CorrectAggregates));
    rules.push(Arc::new(set_operations::MarkSemiJoins));
    rules.push(Arc::new(dml::ValidateDmlInput));
    rules
}

/// What replaces a built-in optimizer rule.
enum Action {
    /// Nothing, because `Decorrelate` has already removed the subqueries that the rule rewrites.
    Remove,
    Patch(Patch),
    /// The rule, after `NullSafeKeysToFilter`.
    HideNullSafeKeys,
    /// The patched rule, then the extraction of join keys from the conditions that it pushed down.
    PatchAndExtractKeys(Patch),
}

fn list_actions() -> Vec<(LogicalRule, Action)> {
    vec![
        (Arc::new(RewriteSetComparison::new()), Action::Remove),
        (
            Arc::new(DecorrelatePredicateSubquery::new()),
            Action::Remove,
        ),
        (Arc::new(ScalarSubqueryToJoin::new()), Action::Remove),
        (Arc::new(DecorrelateLateralJoin::new()), Action::Remove),
        (
            Arc::new(EliminateJoin::new()),
            Action::Patch(dependencies::apply_to_plan),
        ),
        (
            Arc::new(ReplaceDistinctWithAggregate::new()),
            Action::Patch(dependencies::apply_to_node),
        ),
        (
            Arc::new(EliminateDuplicatedExpr::new()),
            Action::Patch(dependencies::apply_to_node),
        ),
        (
            Arc::new(OptimizeProjections::new()),
            Action::Patch(projections::optimize_projections),
        ),
        (
            Arc::new(ExtractLeafExpressions::new()),
            Action::Patch(projections::extract_leaf_expressions),
        ),
        (
            Arc::new(PushDownLeafProjections::new()),
            Action::Patch(projections::push_down_leaf_projections),
        ),
        (
            Arc::new(PropagateEmptyRelation::new()),
            Action::Patch(set_operations::propagate_empty_relation),
        ),
        (
            Arc::new(SingleDistinctToGroupBy::new()),
            Action::Patch(aggregates::split_single_distinct),
        ),
        (
            Arc::new(SimplifyExpressions::new()),
            Action::Patch(simplify::simplify_expressions),
        ),
        (
            Arc::new(ExtractEquijoinPredicate::new()),
            Action::HideNullSafeKeys,
        ),
        (
            Arc::new(EliminateCrossJoin::new()),
            Action::HideNullSafeKeys,
        ),
        (
            Arc::new(PushDownFilter::new()),
            Action::PatchAndExtractKeys(filters::push_down_filter),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use datafusion::optimizer::Optimizer;

    #[test]
    fn every_replaced_rule_is_a_default_rule() {
        let defaults = Optimizer::new().rules;
        for (rule, _) in super::list_actions() {
            assert!(
                defaults.iter().any(|default| default.name() == rule.name()),
                "{rule:?}"
            );
        }
    }
}
