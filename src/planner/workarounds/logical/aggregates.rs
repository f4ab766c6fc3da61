//! Replaces the calls of aggregate functions that DataFusion evaluates wrongly.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::float_min_max::get_float_min_max;
use super::patch::ApplyRule;

/// Order-insensitive functions whose implementations would treat `ORDER BY` keys as additional
/// arguments.
const ORDER_INSENSITIVE_FUNCTIONS: [&str; 21] = [
    "approx_distinct",
    "approx_median",
    "avg",
    "bit_and",
    "bit_or",
    "bit_xor",
    "bool_and",
    "bool_or",
    "corr",
    "count",
    "covar_pop",
    "covar_samp",
    "max",
    "median",
    "min",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
    "var_samp",
];

#[derive(Debug)]
pub struct CorrectAggregates;

impl OptimizerRule for CorrectAggregates {
    fn name(&self) -> &str {
        "correct_aggregates"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(mut aggregate) = node else {
            return Ok(Transformed::no(node));
        };
        let is_grouped = !aggregate.group_expr.is_empty();
        let mut is_changed = false;
        for function in &mut aggregate.aggr_expr {
            let corrected = function
                .clone()
                .transform_down(|expr| correct_call(expr, aggregate.input.schema(), is_grouped))?;
            if corrected.transformed {
                *function = NamePreserver::new_for_projection()
                    .save(function)
                    .restore(corrected.data);
                is_changed = true;
            }
        }
        Ok(Transformed::new_transformed(
            LogicalPlan::Aggregate(aggregate),
            is_changed,
        ))
    }
}

/// Skips `rule` for an aggregate with a decimal `sum`. The rule applies `sum` twice, which widens
/// the result type while parent expressions expect the original one.
pub fn split_single_distinct(
    node: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Aggregate(aggregate) = &node
        && aggregate.aggr_expr.iter().any(|function| {
            matches!(function, Expr::AggregateFunction(call) if call.func.name() == "sum" && !call.params.distinct)
                && function.get_type(aggregate.input.schema()).is_ok_and(|result| result.is_decimal())
        })
    {
        return Ok(Transformed::no(node));
    }
    rule(node)
}

fn correct_call(expr: Expr, schema: &DFSchema, is_grouped: bool) -> Result<Transformed<Expr>> {
    let Expr::AggregateFunction(mut call) = expr else {
        return Ok(Transformed::no(expr));
    };
    let mut is_changed = false;
    if !call.params.order_by.is_empty() && ORDER_INSENSITIVE_FUNCTIONS.contains(&call.func.name()) {
        call.params.order_by.clear();
        is_changed = true;
    }
    if is_grouped
        && let Some(function) = get_float_min_max(&call.func)
        && call.params.args[0].get_type(schema)?.is_floating()
    {
        call.func = function;
        is_changed = true;
    }
    Ok(Transformed::new_transformed(
        Expr::AggregateFunction(call),
        is_changed,
    ))
}
