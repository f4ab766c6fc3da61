//! Turns subqueries and `LATERAL` into joins, after Neumann and Kemper's "Unnesting Arbitrary
//! Queries".
//!
//! Subqueries are unnested innermost first. `operators` and `joins` rewrite one into a
//! [`DependentRelation`](relation::DependentRelation): a plan without references to the outer query, and
//! predicates that select its rows for an outer row. `outer` joins that to the outer query, and
//! `predicates` gives `EXISTS`, `IN`, `ANY` and `ALL` their three truth values.
//!
//! Equalities with the outer row become grouping and partitioning keys. Any other correlation under
//! an aggregate, a window, a limit or an outer join needs the `domain`: the distinct values of the
//! outer columns.

mod context;
mod domain;
mod expressions;
mod joins;
mod operators;
mod outer;
mod predicates;
mod relation;
mod single_value;

use std::sync::Arc;

use context::Context;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result, not_impl_err, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Sort, Subquery};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use expressions::{contains_subquery, join_plans};
pub(crate) use expressions::{
    filter_plan, find_outer_columns, find_subquery_references, get_columns, project_as,
};
use itertools::Itertools;
use outer::OuterQuery;
use predicates::BooleanContext;

/// Rewrites all subqueries except uncorrelated scalar ones to joins. It runs after type coercion,
/// so that a grouping key has the type in which it is compared.
#[derive(Debug)]
pub struct Decorrelate;

impl AnalyzerRule for Decorrelate {
    fn name(&self) -> &str {
        "decorrelate"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let is_dependent = |node: &LogicalPlan| {
            Ok(matches!(node, LogicalPlan::Subquery(_)) || has_subquery(node)?)
        };
        if !plan.exists(is_dependent)? {
            return Ok(plan);
        }
        let context = Context {
            keeps_scalar_subqueries: config
                .optimizer
                .enable_physical_uncorrelated_scalar_subquery,
            ..Context::default()
        };
        let plan = context.rewrite_query(plan)?;
        if let Some(column) = find_outer_columns(&plan)?.first() {
            return plan_err!(
                "a subquery refers to {column}, which must appear in the GROUP BY clause of its query"
            );
        }
        TypeCoercion::new().analyze(plan, config)
    }
}

impl Context {
    /// Unnests the subqueries of `plan`. References to enclosing queries remain.
    fn rewrite_query(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = plan.transform_up(|node| {
            Ok(Transformed::yes(
                self.rewrite_node(hoist_aliases(node)?.recompute_schema()?)?,
            ))
        })?;
        let plan = plan.data.transform_up(|node| {
            Ok(match node {
                LogicalPlan::Subquery(lateral) => {
                    Transformed::yes(Arc::unwrap_or_clone(lateral.subquery))
                }
                _ if let Some(input) = self.get_unshared_input(&node) => {
                    Transformed::yes(input.clone())
                }
                other => Transformed::no(other),
            })
        })?;
        Ok(plan.data)
    }

    fn rewrite_node(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        match node {
            LogicalPlan::Join(join) if is_lateral(&join.right) => self.rewrite_lateral_join(join),
            node if !has_subquery(&node)? => Ok(node),
            LogicalPlan::Join(join) => self.rewrite_join(join),
            LogicalPlan::Filter(Filter {
                predicate, input, ..
            }) => self.rewrite_filter(Arc::unwrap_or_clone(input), predicate),
            LogicalPlan::Sort(sort) => self.rewrite_sort(sort),
            node => self.rewrite_expressions(node),
        }
    }

    /// Conjuncts without a subquery come first, and semi joins second, so that both restrict the
    /// domain of the rest.
    fn rewrite_filter(&self, input: LogicalPlan, predicate: Expr) -> Result<LogicalPlan> {
        let schema = Arc::clone(input.schema());
        let (mut with_subquery, without_subquery): (Vec<_>, Vec<_>) =
            split_conjunction_owned(predicate)
                .into_iter()
                .partition(contains_subquery);
        with_subquery.sort_by_key(|expr| !matches!(expr, Expr::InSubquery(_) | Expr::Exists(_)));
        let mut outer = OuterQuery::new(self, filter_plan(input, without_subquery)?)?;
        let conjuncts = with_subquery
            .into_iter()
            .map(|conjunct| outer.rewrite_expr(conjunct, BooleanContext::RequiredTrue))
            .collect::<Result<_>>()?;
        project_as(
            filter_plan(outer.plan, conjuncts)?,
            get_columns(&schema),
            &schema,
        )
    }

    /// The subqueries of `ORDER BY` may reference columns that the select list omits.
    fn rewrite_sort(&self, mut sort: Sort) -> Result<LogicalPlan> {
        let schema = Arc::clone(sort.input.schema());
        let mut input = Arc::unwrap_or_clone(sort.input);
        if let LogicalPlan::Projection(select) = &input {
            let references = sort
                .expr
                .iter()
                .map(|key| find_subquery_references(&key.expr));
            let references: Vec<_> = references.flatten_ok().try_collect()?;
            let missing = references.into_iter().unique().filter(|column| {
                select.input.schema().has_column(column) && !schema.has_column(column)
            });
            let exprs = select
                .expr
                .iter()
                .cloned()
                .chain(missing.map(Expr::Column))
                .collect();
            input = expressions::project_plan((*select.input).clone(), exprs)?;
        }
        let mut outer = OuterQuery::new(self, input)?;
        for key in sort
            .expr
            .iter_mut()
            .filter(|key| contains_subquery(&key.expr))
        {
            let value = outer.rewrite_expr(std::mem::take(&mut key.expr), BooleanContext::Value)?;
            key.expr = relation::add_columns(&mut outer.plan, vec![value], self)?.remove(0);
        }
        sort.input = Arc::new(outer.plan);
        project_as(LogicalPlan::Sort(sort), get_columns(&schema), &schema)
    }

    /// Rewrites a node whose expressions are evaluated for each row of its only input.
    fn rewrite_expressions(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let [input] = node.inputs()[..] else {
            return self.rewrite_leaf(node);
        };
        let mut outer = OuterQuery::new(self, input.clone())?;
        let schema = Arc::clone(node.schema());
        let names = NamePreserver::new(&node);
        let mut rewrite_named = |expr: Expr| {
            let name = names.save(&expr);
            Ok(name.restore(outer.rewrite_expr(expr, BooleanContext::Value)?))
        };
        let node = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) if contains_subquery(&expr) => {
                not_impl_err!("a subquery in a grouping set; select it in a derived table first")
            }
            expr => rewrite_named(expr).map(Transformed::yes),
        })?;
        let node = node
            .data
            .map_children(|_| Ok(Transformed::yes(outer.plan.clone())))?;
        let node = node.data.recompute_schema()?;
        match node.schema().fields().len() == schema.fields().len() {
            true => Ok(node),
            false => project_as(node, get_columns(&schema), &schema),
        }
    }

    /// `VALUES` has no input to join to, so its subqueries must become scalar subqueries.
    fn rewrite_leaf(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let description = node.display().to_string();
        let mut outer = OuterQuery::new(self, expressions::create_single_row()?)?;
        let node = node.map_expressions(|expr| {
            outer
                .rewrite_expr(expr, BooleanContext::Value)
                .map(Transformed::yes)
        })?;
        match outer.plan {
            LogicalPlan::EmptyRelation(_) => Ok(node.data),
            _ => not_impl_err!("a subquery that requires a join, in {description}"),
        }
    }

    /// Rewrites a join that has a subquery in its condition.
    fn rewrite_join(&self, mut join: Join) -> Result<LogicalPlan> {
        let condition = joins::get_condition(&join);
        if join.join_type == JoinType::Inner {
            let (with_subquery, without_subquery): (Vec<_>, _) =
                condition.into_iter().partition(contains_subquery);
            let [left, right] = [join.left, join.right].map(Arc::unwrap_or_clone);
            let joined = join_plans(left, right, JoinType::Inner, without_subquery)?;
            return match conjunction(with_subquery) {
                Some(predicate) => self.rewrite_filter(joined, predicate),
                None => Ok(joined),
            };
        }
        let mut sides = [
            OuterQuery::new(self, (*join.left).clone())?,
            OuterQuery::new(self, (*join.right).clone())?,
        ];
        let condition =
            condition.into_iter().map(|conjunct| {
                let conjunct = conjunct.transform_up(|expr| {
                if expressions::get_subquery(&expr).is_none() {
                    return Ok(Transformed::no(expr));
                }
                let index = match sides.each_ref().map(|side| side.is_referenced_by(&expr)) {
                    [Err(error), _] | [_, Err(error)] => return Err(error),
                    [Ok(true), Ok(true)] => {
                        return not_impl_err!(
                            "a subquery that refers to both sides of a {} join, in its ON clause",
                            join.join_type
                        );
                    }
                    [_, Ok(is_right)] => usize::from(is_right),
                };
                sides[index].rewrite_expr(expr, BooleanContext::Value).map(Transformed::yes)
            });
                Ok(conjunct?.data)
            });
        join.filter = conjunction(condition.collect::<Result<Vec<_>>>()?);
        join.on.clear();
        [join.left, join.right] = sides.map(|side| Arc::new(side.plan));
        let schema = Arc::clone(&join.schema);
        project_as(
            LogicalPlan::Join(join).recompute_schema()?,
            get_columns(&schema),
            &schema,
        )
    }

    fn rewrite_lateral_join(&self, join: Join) -> Result<LogicalPlan> {
        let is_dependent = find_outer_columns(&join.right)?
            .iter()
            .any(|column| join.left.schema().is_column_from_schema(column));
        let node = LogicalPlan::Join(join.clone());
        let plan = if is_dependent {
            self.join_lateral(&join)?
        } else if has_subquery(&node)? {
            self.rewrite_join(join)?
        } else {
            node
        };
        // The remaining references may be to tables further left in the FROM clause.
        match find_outer_columns(&plan)?.is_empty() {
            true => Ok(plan),
            false => Ok(mark_lateral(plan)),
        }
    }

    fn join_lateral(&self, join: &Join) -> Result<LogicalPlan> {
        let (with_subquery, without_subquery): (Vec<_>, Vec<_>) = joins::get_condition(join)
            .into_iter()
            .partition(contains_subquery);
        let is_supported = match join.join_type {
            JoinType::Inner => true,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => with_subquery.is_empty(),
            _ => return plan_err!("a {} join cannot have a LATERAL right side", join.join_type),
        };
        if !is_supported {
            return not_impl_err!("a subquery in the ON clause of an outer LATERAL join");
        }
        let mut outer = OuterQuery::new(self, (*join.left).clone())?;
        let relation = outer.unnest(&join.right)?;
        let condition = expressions::replace_columns_in_all(
            without_subquery,
            join.right.schema(),
            &relation.columns,
        )?;
        let mut columns = get_columns(join.left.schema());
        columns.extend(outer.join(relation, join.join_type, condition)?);
        let joined = project_as(outer.plan, columns, &join.schema)?;
        match conjunction(with_subquery) {
            Some(predicate) => self.rewrite_filter(joined, predicate),
            None => Ok(joined),
        }
    }
}

/// Moves an alias inside a cast to the outside. Type coercion casts the aliased column of a
/// subquery, which would lose its name when the inner alias is removed.
fn hoist_aliases(node: LogicalPlan) -> Result<LogicalPlan> {
    if !matches!(node, LogicalPlan::Projection(_)) {
        return Ok(node);
    }
    let hoisted = node.map_expressions(|expr| {
        Ok(match expr {
            Expr::Cast(_) => {
                let name = NamePreserver::new_for_projection().save(&expr);
                expr.unalias_nested().update_data(|expr| name.restore(expr))
            }
            other => Transformed::no(other),
        })
    })?;
    Ok(hoisted.data)
}

/// Marks `plan` as DataFusion marks a `LATERAL` subquery.
pub(crate) fn mark_lateral(plan: LogicalPlan) -> LogicalPlan {
    LogicalPlan::Subquery(Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Default::default(),
    })
}

/// Whether an item of a `FROM` clause may refer to the items before it.
fn is_lateral(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Subquery(_) => true,
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        LogicalPlan::Join(join) => is_lateral(&join.left) || is_lateral(&join.right),
        _ => false,
    }
}

fn has_subquery(node: &LogicalPlan) -> Result<bool> {
    let recursion = node.apply_expressions(|expr| {
        Ok(match contains_subquery(expr) {
            true => TreeNodeRecursion::Stop,
            false => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(recursion == TreeNodeRecursion::Stop)
}
