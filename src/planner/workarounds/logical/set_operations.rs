//! `EXCEPT ALL`, `INTERSECT ALL`, and `UNION ALL` with empty inputs.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Distinct, Expr, ExprFunctionExt, Join, LogicalPlan, Window};
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

use super::patch::ApplyRule;
use crate::planner::subquery::{get_columns, project_as};

/// Whether `join` is how DataFusion plans `EXCEPT ALL` or `INTERSECT ALL`, over a left side that can
/// have duplicates.
fn is_multiset_operation(join: &Join) -> bool {
    let is_distinct = match &*join.left {
        LogicalPlan::Distinct(Distinct::All(_)) => true,
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.is_empty(),
        _ => false,
    };
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.filter.is_none()
        && [&join.left, &join.right]
            .iter()
            .all(|side| side.schema().fields().len() == join.on.len())
        && !join.on.is_empty()
        && !is_distinct
}

/// Numbers the duplicates of each row on both sides, so that a row matches at most one other.
#[derive(Debug)]
pub struct CountDuplicates;

impl AnalyzerRule for CountDuplicates {
    fn name(&self) -> &str {
        "count_duplicates"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Join(mut join) if is_multiset_operation(&join) => {
                let (left_keys, right_keys) = join.on.iter().cloned().unzip();
                let left = number_duplicates(&mut join.left, left_keys, "__left_occurrence")?;
                let right = number_duplicates(&mut join.right, right_keys, "__right_occurrence")?;
                join.on.push((left, right));
                let schema = Arc::clone(&join.schema);
                let joined = LogicalPlan::Join(join).recompute_schema()?;
                project_as(joined, get_columns(&schema), &schema).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        })?;
        Ok(plan.data)
    }
}

fn number_duplicates(plan: &mut Arc<LogicalPlan>, keys: Vec<Expr>, name: &str) -> Result<Expr> {
    let function = row_number().partition_by(keys).build()?.alias(name);
    *plan = Arc::new(LogicalPlan::Window(Window::try_new(
        vec![function],
        Arc::clone(plan),
    )?));
    Ok(Expr::Column(Column::from_name(name)))
}

/// An optimized plan can be analyzed again, and the optimizer can give any null-safe semi or anti
/// join the shape of a set operation. This rule duplicates a key of such a join, so that
/// [`CountDuplicates`] skips it.
#[derive(Debug)]
pub struct MarkSemiJoins;

impl OptimizerRule for MarkSemiJoins {
    fn name(&self) -> &str {
        "mark_semi_joins"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match node {
            LogicalPlan::Join(mut join) if is_multiset_operation(&join) => {
                join.on.extend(join.on.last().cloned());
                Ok(Transformed::yes(LogicalPlan::Join(join)))
            }
            _ => Ok(Transformed::no(node)),
        }
    }
}

/// Replaces a union that has one non-empty input with that input. The built-in rule wrongly
/// resolves the input's columns by the union's column names.
pub fn propagate_empty_relation(
    node: LogicalPlan,
    rule: ApplyRule,
) -> Result<Transformed<LogicalPlan>> {
    let has_rows = |input: &&Arc<LogicalPlan>| !matches!(&***input, LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row);
    if let LogicalPlan::Union(union) = &node
        && let Ok(input) = union.inputs.iter().filter(has_rows).exactly_one()
    {
        let columns = get_columns(input.schema());
        return project_as((**input).clone(), columns, &union.schema).map(Transformed::yes);
    }
    rule(node)
}
