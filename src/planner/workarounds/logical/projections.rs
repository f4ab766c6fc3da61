//! Workarounds for the rules that merge and split projections.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DataFusionError, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::dependencies;
use super::patch::ApplyRule;

/// The built-in rule drops a projection whose expressions equal those of its input, such as the
/// second of two `a + 1 AS a`. So each expression that redefines a column gets a unique inner
/// alias.
pub fn optimize_projections(
    plan: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    let mut alias_count = 0;
    let plan = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Projection(mut projection) = node else {
            return Ok(Transformed::no(node));
        };
        let previous_alias_count = alias_count;
        for expr in &mut projection.expr {
            if let Expr::Alias(alias) = expr
                && let column = Column::new(alias.relation.clone(), &alias.name)
                && alias.expr.try_as_col() != Some(&column)
                && alias.expr.any_column_refs()
                && projection.input.schema().has_column(&column)
            {
                alias_count += 1;
                *alias.expr =
                    std::mem::take(&mut *alias.expr).alias(format!("__redefinition_{alias_count}"));
            }
        }
        Ok(Transformed::new_transformed(
            LogicalPlan::Projection(projection),
            alias_count > previous_alias_count,
        ))
    })?;
    let optimized = dependencies::apply_to_plan(plan.data, rule)?;
    if !plan.transformed {
        return Ok(optimized);
    }
    optimized.transform_data(|plan| {
        plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Projection(_) => node.map_expressions(|expr| match expr {
                Expr::Alias(_) => expr.map_children(|operand| Ok(operand.unalias_nested())),
                _ => Ok(Transformed::no(expr)),
            }),
            _ => Ok(Transformed::no(node)),
        })
    })
}

/// Skips `rule` if `plan` has a join, because it produces an invalid plan for a struct field in a
/// join condition.
pub fn extract_leaf_expressions(
    plan: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    match plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
        true => Ok(Transformed::no(plan)),
        false => rule(plan),
    }
}

/// Leaves `node` unchanged if `rule` builds an ambiguous schema, as it does for a struct field beside
/// `f(a) AS a`.
pub fn push_down_leaf_projections(
    node: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    match rule(node.clone()) {
        Err(error) if matches!(error.find_root(), DataFusionError::SchemaError(..)) => {
            Ok(Transformed::no(node))
        }
        result => result,
    }
}
