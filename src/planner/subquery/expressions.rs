//! Searching, substituting and building expressions and plans.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder, Projection, Subquery, lit, when,
};
use itertools::Itertools;

/// For each column of the outer query, an expression that has its value.
pub type Bindings = HashMap<Column, Expr>;

pub fn get_subquery(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(exists) => Some(&exists.subquery),
        Expr::InSubquery(comparison) => Some(&comparison.subquery),
        Expr::SetComparison(comparison) => Some(&comparison.subquery),
        _ => None,
    }
}

pub fn contains_subquery(expr: &Expr) -> bool {
    matches!(
        expr.exists(|expr| Ok(get_subquery(expr).is_some())),
        Ok(true)
    )
}

/// The columns of enclosing queries that `expr` references, outside of its subqueries.
pub fn get_outer_columns(expr: &Expr) -> Vec<Column> {
    let mut columns = Vec::new();
    // The closure returns no error.
    let _ = expr.apply(|expr| {
        if let Expr::OuterReferenceColumn(_, column) = expr {
            columns.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    columns
}

/// The columns of enclosing queries that `plan` references. Those in subqueries that have not been
/// unnested are included, whichever query they belong to.
pub fn find_outer_columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            columns.extend(get_outer_columns(expr));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(columns.into_iter().unique().collect())
}

/// The outer references of the subqueries in `expr`.
pub fn find_subquery_references(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    expr.apply(|expr| {
        if let Some(subquery) = get_subquery(expr) {
            columns.extend(find_outer_columns(&subquery.subquery)?);
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}

/// Replaces each column of `schema` in `expr` with the element of `values` at its index.
pub fn replace_columns(expr: Expr, schema: &DFSchema, values: &[Expr]) -> Result<Expr> {
    let replaced = expr.transform_up(|expr| {
        Ok(
            match expr
                .try_as_col()
                .and_then(|column| schema.maybe_index_of_column(column))
            {
                Some(index) => Transformed::yes(values[index].clone()),
                None => Transformed::no(expr),
            },
        )
    })?;
    Ok(replaced.data)
}

/// Applies [`replace_columns`] to each of `exprs`, without its alias.
pub fn replace_columns_in_all(
    exprs: impl IntoIterator<Item = Expr>,
    schema: &DFSchema,
    values: &[Expr],
) -> Result<Vec<Expr>> {
    let replace = |expr: Expr| replace_columns(expr.unalias_nested().data, schema, values);
    exprs.into_iter().map(replace).collect()
}

/// Replaces the outer references that `bindings` has a value for.
pub fn apply_bindings(exprs: Vec<Expr>, bindings: &Bindings) -> Result<Vec<Expr>> {
    let replace = |expr| {
        Ok(match &expr {
            Expr::OuterReferenceColumn(_, column) if let Some(value) = bindings.get(column) => {
                Transformed::yes(value.clone())
            }
            _ => Transformed::no(expr),
        })
    };
    exprs
        .into_iter()
        .map(|expr| Ok(expr.transform_up(replace)?.data))
        .collect()
}

pub fn get_columns(schema: &DFSchema) -> Vec<Expr> {
    schema.columns().into_iter().map(Expr::Column).collect()
}

pub fn create_column(name: String) -> Expr {
    Expr::Column(Column::from_name(name))
}

/// `value` where every one of `conditions` is true, and NULL elsewhere.
pub fn guard_value(value: Expr, conditions: &[Expr]) -> Result<Expr> {
    match conjunction(conditions.iter().cloned()) {
        Some(condition) => when(condition, value).end(),
        None => Ok(value),
    }
}

/// Builds an expression that is true if all `conditions` are true, and false otherwise, never NULL.
pub fn build_all_true(conditions: Vec<Expr>) -> Expr {
    conjunction(conditions).map_or(lit(true), Expr::is_true)
}

pub fn create_single_row() -> Result<LogicalPlan> {
    LogicalPlanBuilder::empty(true).build()
}

pub fn filter_plan(plan: LogicalPlan, mut conjuncts: Vec<Expr>) -> Result<LogicalPlan> {
    conjuncts.retain(|conjunct| *conjunct != lit(true));
    match conjunction(conjuncts) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

pub fn project_plan(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// Aliases each of `exprs` to the column of `schema` at the same index.
pub fn alias_to_schema(exprs: Vec<Expr>, schema: &DFSchema) -> Vec<Expr> {
    let rename = |(expr, column): (Expr, Column)| match expr.try_as_col() == Some(&column) {
        true => expr,
        false => expr.alias_qualified(column.relation, column.name),
    };
    exprs
        .into_iter()
        .zip(schema.columns())
        .map(rename)
        .collect()
}

/// Projects `exprs` under the names of `schema`.
pub fn project_as(plan: LogicalPlan, exprs: Vec<Expr>, schema: &DFSchema) -> Result<LogicalPlan> {
    let exprs = alias_to_schema(exprs, schema);
    match exprs == get_columns(plan.schema()) {
        true => Ok(plan),
        false => project_plan(plan, exprs),
    }
}

pub fn join_plans(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    condition: Vec<Expr>,
) -> Result<LogicalPlan> {
    // DataFusion plans a join without any condition as an inner join.
    let default = (join_type != JoinType::Inner).then(|| lit(true));
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        conjunction(condition).or(default),
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?;
    Ok(LogicalPlan::Join(join))
}

/// Calls `function` with at least 256 KiB of free stack.
pub fn grow_stack<T>(function: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, function)
}
