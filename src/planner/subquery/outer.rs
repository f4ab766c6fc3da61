//! The outer query, to which its subqueries are joined in sequence.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinType, Result};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::{first_value, max};
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, scalar_subquery,
};

use uuid::Uuid;

use super::context::Context;
use super::domain::{Scope, is_repeatable};
use super::expressions::{
    Bindings, filter_plan, find_outer_columns, get_outer_columns, get_subquery, project_plan,
};
use super::relation::DependentRelation;
use super::single_value::check_single_value;
use crate::planner::shared::SharedPlan;

pub struct OuterQuery<'a> {
    pub context: &'a Context,
    /// Has the outer query's columns, and then those of the subqueries that have been joined.
    pub plan: LogicalPlan,
    shared_id: Option<Uuid>,
}

/// `count(*)`, without an alias.
pub fn count_rows() -> Expr {
    count_all().unalias()
}

impl<'a> OuterQuery<'a> {
    /// Wraps `plan` in a [`SharedPlan`] if it is not repeatable. [`Context::rewrite_query`] removes
    /// the wrapper unless a domain reads it.
    pub fn new(context: &'a Context, mut plan: LogicalPlan) -> Result<Self> {
        let mut shared_id = None;
        if !is_repeatable(&plan)? {
            plan = SharedPlan::wrap(plan);
            shared_id = SharedPlan::downcast(&plan).map(|shared| shared.id);
            context.created_shared_ids.borrow_mut().extend(shared_id);
        }
        Ok(Self {
            context,
            plan,
            shared_id,
        })
    }

    pub fn get_scope(&self) -> Scope<'_> {
        Scope {
            context: self.context,
            plan: &self.plan,
            shared_id: self.shared_id,
        }
    }

    pub fn unnest(&self, subquery: &LogicalPlan) -> Result<DependentRelation> {
        self.get_scope().unnest(subquery)
    }

    /// Whether the subquery expression `expr`, or its operand, references a column of this query.
    pub fn is_referenced_by(&self, expr: &Expr) -> Result<bool> {
        let mut columns: Vec<_> = expr.column_refs().into_iter().cloned().collect();
        if let Some(subquery) = get_subquery(expr) {
            let subquery = self.context.rewrite_query((*subquery.subquery).clone())?;
            columns.extend(find_outer_columns(&subquery)?);
        }
        Ok(columns
            .iter()
            .any(|column| self.get_scope().contains(column)))
    }

    /// Binds each outer reference in `exprs` to the column that it names.
    pub fn bind_outer_references<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Bindings {
        let columns = self.get_scope().get_columns(exprs).into_iter();
        columns
            .map(|column| (column.clone(), Expr::Column(column)))
            .collect()
    }

    /// Joins `relation` on `condition`, and returns the columns that the join adds.
    pub fn join(
        &mut self,
        relation: DependentRelation,
        join_type: JoinType,
        condition: Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        let having = relation.having.iter().flatten();
        let exprs = itertools::chain!(&relation.predicates, &relation.columns, having, &condition);
        let bindings = self.bind_outer_references(exprs);
        let left = self.plan.clone();
        let joined = self
            .get_scope()
            .join_relation(left, relation, join_type, condition, &bindings)?;
        self.plan = filter_plan(joined.plan, joined.conditions)?;
        Ok(joined.columns)
    }

    /// The value of the scalar subquery `subquery`.
    pub fn evaluate_scalar(&mut self, subquery: LogicalPlan) -> Result<Expr> {
        // DataFusion treats the subquery as non-nullable if its column is, even if it can return no
        // row.
        if has_one_row(&subquery) && self.is_constant(&subquery)? {
            return self.create_scalar_subquery(subquery);
        }
        let relation = self.unnest(&subquery)?;
        let is_unique = subquery.max_rows().is_some_and(|row_count| row_count <= 1);
        if relation.having.is_some() || is_unique && !self.is_constant(&subquery)? {
            return Ok(self.join(relation, JoinType::Left, Vec::new())?.remove(0));
        }
        let value = relation.columns[0].clone();
        let any_value = match value.get_type(relation.plan.schema())? {
            data_type if data_type.is_nested() || data_type == DataType::Null => {
                first_value(value, Vec::new())
            }
            _ => max(value),
        };
        self.evaluate_aggregate(relation, vec![any_value, count_rows()], |results| {
            Ok(check_single_value(results[0].clone(), results[1].clone()))
        })
    }

    /// Aggregates the rows of `relation` by `functions`, and returns `combine` of their results.
    pub fn evaluate_aggregate(
        &mut self,
        relation: DependentRelation,
        functions: Vec<Expr>,
        combine: impl FnOnce(&[Expr]) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut aggregated = self
            .get_scope()
            .aggregate(relation, Vec::new(), functions)?;
        let value = combine(&take(&mut aggregated.columns))?;
        let schema = aggregated.plan.schema();
        let is_self_contained = value
            .column_refs()
            .iter()
            .all(|column| schema.is_column_from_schema(column))
            && get_outer_columns(&value).is_empty();
        if is_self_contained
            && aggregated.predicates.is_empty()
            && self.is_constant(&aggregated.plan)?
        {
            let value = value.alias(self.context.create_name("value"));
            return self.create_scalar_subquery(project_plan(aggregated.plan, vec![value])?);
        }
        aggregated.columns = vec![value];
        Ok(self.join(aggregated, JoinType::Left, Vec::new())?.remove(0))
    }

    /// Whether `subquery` can be evaluated once, before the query.
    pub fn is_constant(&self, subquery: &LogicalPlan) -> Result<bool> {
        Ok(self.context.keeps_scalar_subqueries && find_outer_columns(subquery)?.is_empty())
    }

    /// DataFusion evaluates equal subqueries once, and compares scans by their table names alone,
    /// which all calls of a table function share. So an alias identifies the table sources.
    fn create_scalar_subquery(&self, plan: LogicalPlan) -> Result<Expr> {
        let mut sources = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                sources.push(Arc::as_ptr(&scan.source).addr());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut lists = self.context.source_lists.borrow_mut();
        let index = lists
            .iter()
            .position(|list| *list == sources)
            .unwrap_or_else(|| {
                lists.push(sources);
                lists.len() - 1
            });
        let plan = LogicalPlanBuilder::from(plan).alias(format!("__scalar_{index}"))?;
        Ok(scalar_subquery(Arc::new(plan.build()?)))
    }
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => has_one_row(&projection.input),
        LogicalPlan::SubqueryAlias(alias) => has_one_row(&alias.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}
