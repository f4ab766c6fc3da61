//! Keeps `push_down_filter` from moving or combining conjuncts wrongly.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr};
use itertools::Itertools;

use super::patch::ApplyRule;
use crate::planner::shared::SharedPlan;
use crate::planner::subquery::filter_plan;

pub fn push_down_filter(node: LogicalPlan, rule: ApplyRule) -> Result<Transformed<LogicalPlan>> {
    // The rule treats consecutive filters as one.
    let (mut conjuncts, mut input) = (Vec::new(), &node);
    while let LogicalPlan::Filter(filter) = input {
        conjuncts.splice(0..0, split_conjunction(&filter.predicate));
        input = &filter.input;
    }
    if !conjuncts
        .iter()
        .any(|conjunct| blocks_pushdown(conjunct, input) || is_reversed(conjunct))
    {
        return rule(node);
    }
    let conjuncts = conjuncts
        .into_iter()
        .cloned()
        .map(move_literal_right)
        .collect_vec();
    let (retained, pushable): (Vec<_>, _) = conjuncts
        .into_iter()
        .partition(|conjunct| blocks_pushdown(conjunct, input));
    let filtered_input = filter_plan(input.clone(), pushable)?;
    // The optimizer visits the input of the returned node next.
    match conjunction(retained) {
        Some(predicate) => {
            let filter = Filter::try_new(predicate, Arc::new(filtered_input))?;
            Ok(Transformed::yes(LogicalPlan::Filter(filter)))
        }
        None => Ok(Transformed::yes(rule(filtered_input)?.data)),
    }
}

fn blocks_pushdown(conjunct: &Expr, input: &LogicalPlan) -> bool {
    match input {
        // An aggregate without keys, or with an empty grouping set, returns a row even for empty
        // input.
        LogicalPlan::Aggregate(aggregate)
            if matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]) =>
        {
            true
        }
        // Below these operators, one evaluation of a volatile predicate would affect several output
        // rows.
        LogicalPlan::Aggregate(_)
        | LogicalPlan::Distinct(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Unnest(_) => conjunct.is_volatile(),
        // The rule moves a conjunct without columns through any extension node.
        _ => SharedPlan::downcast(input).is_some(),
    }
}

/// Whether `conjunct` compares a literal on the left with a column. The built-in rule treats `c = 1
/// AND 1 = c` as a contradiction, and `1 < c` as no stricter than `c >= 1`.
fn is_reversed(conjunct: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    matches!(conjunct, Expr::BinaryExpr(BinaryExpr { left, op: Eq | Gt | GtEq | Lt | LtEq, right })
        if left.as_literal().is_some() && right.try_as_col().is_some())
}

fn move_literal_right(conjunct: Expr) -> Expr {
    let is_reversed = is_reversed(&conjunct);
    match conjunct {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_reversed => {
            binary_expr(*right, op.swap().unwrap_or(op), *left)
        }
        other => other,
    }
}
