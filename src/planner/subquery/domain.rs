//! The values that columns of the outer query can have.
//!
//! The domain is computed by evaluating a part of the outer query again. Any superset of the values
//! is sufficient, so that part is the smallest one that produces the columns. If its rows can
//! differ between evaluations, the outer query is evaluated once and shared.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType, Result};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::expr::WindowFunctionDefinition;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WindowFrameUnits,
};
use itertools::Itertools;
use uuid::Uuid;

use super::context::Context;
use super::expressions::{
    Bindings, contains_subquery, create_column, filter_plan, find_outer_columns, get_columns,
    get_outer_columns, project_plan, replace_columns_in_all,
};
use crate::planner::hint::JoinHint;
use crate::planner::shared::SharedPlan;

/// The outer query against which a subquery's outer references are resolved.
pub struct Scope<'a> {
    pub context: &'a Context,
    pub plan: &'a LogicalPlan,
    /// The [`SharedPlan`] that holds the outer query's own rows, if they are not repeatable.
    pub shared_id: Option<Uuid>,
}

/// Rows that hold the values of some outer columns.
pub struct Domain {
    pub plan: LogicalPlan,
    pub bindings: Bindings,
}

impl Scope<'_> {
    /// The distinct columns of this outer query that `exprs` reference.
    pub fn get_columns<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Column> {
        let columns = exprs.into_iter().flat_map(get_outer_columns);
        columns
            .filter(|column| self.contains(column))
            .unique()
            .collect()
    }

    pub fn contains(&self, column: &Column) -> bool {
        self.plan.schema().is_column_from_schema(column)
    }

    pub fn is_referenced_by(&self, expr: &Expr) -> bool {
        !self.get_columns([expr]).is_empty()
    }

    pub fn create_reference(&self, column: &Column) -> Result<Expr> {
        let (_, field) = self.plan.schema().qualified_field_from_column(column)?;
        Ok(Expr::OuterReferenceColumn(
            Arc::clone(field),
            column.clone(),
        ))
    }

    /// One row for each combination of values of `columns`.
    pub fn create_domain(&self, columns: &[Column]) -> Result<Domain> {
        let mut source = DomainSource::find(self.plan, columns, None)?;
        if !is_repeatable(&source.plan)? {
            source = DomainSource::find(self.plan, columns, self.shared_id)?;
            self.context
                .used_shared_ids
                .borrow_mut()
                .extend(self.shared_id);
        }
        let Domain { plan, bindings } = source.into_domain(self.context, columns)?;
        let plan = LogicalPlanBuilder::from(plan).distinct()?.build()?;
        Ok(Domain { plan, bindings })
    }

    /// The values of `columns`, with duplicates, if they come from a filtered scan of one table.
    pub fn find_restriction(&self, columns: &[Column]) -> Result<Option<Domain>> {
        let source = DomainSource::find(self.plan, columns, None)?;
        if !is_scan(&source.plan)? {
            return Ok(None);
        }
        let domain = source.into_domain(self.context, columns)?;
        let contains = |test: fn(&LogicalPlan) -> bool| domain.plan.exists(|node| Ok(test(node)));
        // Repeating a semi join costs more than it saves, and a runtime filter already restricts
        // the subquery in that case.
        let is_useful = contains(|node| matches!(node, LogicalPlan::Filter(_)))?
            && !contains(|node| matches!(node, LogicalPlan::Join(_)))?
            && find_outer_columns(&domain.plan)?.is_empty();
        Ok(is_useful.then_some(domain))
    }
}

/// A part of the outer query, with expressions over its rows.
struct DomainSource {
    plan: LogicalPlan,
    values: Vec<Expr>,
    /// Conjuncts satisfied by every row that contributes to the outer query.
    filters: Vec<Expr>,
}

impl DomainSource {
    /// Does not descend into the [`SharedPlan`] with `shared_id`.
    fn find(plan: &LogicalPlan, columns: &[Column], shared_id: Option<Uuid>) -> Result<Self> {
        let mut source = Self {
            plan: plan.clone(),
            values: columns.iter().cloned().map(Expr::Column).collect(),
            filters: Vec::new(),
        };
        while !is_scan(&source.plan)?
            && SharedPlan::downcast(&source.plan).is_none_or(|shared| Some(shared.id) != shared_id)
            && let Some(input) = source.find_input()?
        {
            source = input;
        }
        Ok(source)
    }

    /// The same values over an input of `self.plan`, if one has them all.
    fn find_input(&self) -> Result<Option<Self>> {
        let pass_through = |input: &LogicalPlan| self.translate_to_input(input, None, &[]);
        match &self.plan {
            LogicalPlan::Filter(filter) => {
                let conjuncts = split_conjunction_owned(filter.predicate.clone());
                self.translate_to_input(&filter.input, None, &conjuncts)
            }
            LogicalPlan::Projection(projection) => {
                self.translate_to_input(&projection.input, Some(&projection.expr), &[])
            }
            LogicalPlan::SubqueryAlias(alias) => {
                self.translate_to_input(&alias.input, Some(&get_columns(alias.input.schema())), &[])
            }
            LogicalPlan::Aggregate(aggregate)
                if !matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) =>
            {
                let outputs = [&aggregate.group_expr[..], &aggregate.aggr_expr].concat();
                self.translate_to_input(&aggregate.input, Some(&outputs), &[])
            }
            LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Subquery(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => pass_through(self.plan.inputs()[0]),
            LogicalPlan::Join(join) => {
                use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
                match join.join_type {
                    Inner => match pass_through(&join.left)? {
                        None => pass_through(&join.right),
                        left => Ok(left),
                    },
                    Left | LeftSemi | LeftAnti | LeftMark => pass_through(&join.left),
                    Right => pass_through(&join.right),
                    _ => Ok(None),
                }
            }
            plan if let Some(shared) = SharedPlan::downcast(plan) => pass_through(&shared.input),
            plan => JoinHint::get_hinted_input(plan).map_or(Ok(None), pass_through),
        }
    }

    /// `outputs` defines the columns of `self.plan` over `input`, unless they keep their names.
    fn translate_to_input(
        &self,
        input: &LogicalPlan,
        outputs: Option<&[Expr]>,
        conjuncts: &[Expr],
    ) -> Result<Option<Self>> {
        let translate = |exprs: &[Expr]| match outputs {
            Some(outputs) => replace_columns_in_all(exprs.to_vec(), self.plan.schema(), outputs)
                .map(|exprs| {
                    exprs
                        .into_iter()
                        .map(|expr| expr.unalias_nested().data)
                        .collect()
                }),
            None => Ok(exprs.to_vec()),
        };
        let is_computable = |expr: &Expr| {
            let is_aggregate = |expr: &Expr| Ok(matches!(expr, Expr::AggregateFunction(_)));
            (expr.column_refs().iter()).all(|column| input.schema().is_column_from_schema(column))
                && !expr.is_volatile()
                && !contains_subquery(expr)
                && matches!(expr.exists(is_aggregate), Ok(false))
        };
        let values = translate(&self.values)?;
        let mut filters = [translate(&self.filters)?, conjuncts.to_vec()].concat();
        filters.retain(is_computable);
        Ok(values.iter().all(is_computable).then(|| Self {
            plan: input.clone(),
            values,
            filters,
        }))
    }

    fn into_domain(self, context: &Context, columns: &[Column]) -> Result<Domain> {
        let names = columns
            .iter()
            .map(|column| context.create_name(&column.name))
            .collect_vec();
        let values = self
            .values
            .into_iter()
            .zip(&names)
            .map(|(value, name)| value.alias(name));
        Ok(Domain {
            plan: project_plan(filter_plan(self.plan, self.filters)?, values.collect())?,
            bindings: columns
                .iter()
                .cloned()
                .zip(names.into_iter().map(create_column))
                .collect(),
        })
    }
}

/// Whether `plan` only reads a table and filters it, by expressions or by semi joins with such plans.
fn is_scan(plan: &LogicalPlan) -> Result<bool> {
    let is_disallowed = |node: &LogicalPlan| {
        Ok(match node {
            // A recursive query can read its previous rows only once.
            LogicalPlan::TableScan(scan) => {
                source_as_provider(&scan.source).is_ok_and(|table| table.is::<CteWorkTable>())
            }
            LogicalPlan::SubqueryAlias(_) => false,
            LogicalPlan::Filter(_) | LogicalPlan::Projection(_) => node
                .expressions()
                .iter()
                .any(|expr| expr.is_volatile() || contains_subquery(expr)),
            LogicalPlan::Join(join) => {
                join.join_type != JoinType::LeftSemi
                    || node.expressions().iter().any(Expr::is_volatile)
            }
            _ => JoinHint::get_hinted_input(node).is_none(),
        })
    };
    Ok(!plan.exists(is_disallowed)?)
}

fn exists_with_subqueries(
    plan: &LogicalPlan,
    predicate: impl Fn(&LogicalPlan) -> bool,
) -> Result<bool> {
    let recursion = plan.apply_with_subqueries(|node| {
        Ok(match predicate(node) {
            true => TreeNodeRecursion::Stop,
            false => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(recursion == TreeNodeRecursion::Stop)
}

/// Whether the rows of `plan` depend on a volatile expression or on input order.
pub fn has_arbitrary_rows(plan: &LogicalPlan) -> Result<bool> {
    exists_with_subqueries(plan, |node| {
        matches!(
            node,
            LogicalPlan::Limit(_) | LogicalPlan::Distinct(Distinct::On(_))
        ) || node.expressions().iter().any(Expr::is_volatile)
    })
}

/// Whether two evaluations of `plan` give the same rows, bit for bit.
pub fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    let depends_on_order = |node: &LogicalPlan| {
        let (exprs, input) = match node {
            LogicalPlan::Aggregate(aggregate) => (&aggregate.aggr_expr, &aggregate.input),
            LogicalPlan::Window(window) => (&window.window_expr, &window.input),
            _ => return false,
        };
        !exprs
            .iter()
            .all(|expr| is_order_independent(expr, input.schema()))
    };
    Ok(!has_arbitrary_rows(plan)? && !exists_with_subqueries(plan, depends_on_order)?)
}

/// Whether an aggregate or a window function has the same result for any order of its input.
fn is_order_independent(function: &Expr, schema: &DFSchema) -> bool {
    let (name, arguments) = match function {
        Expr::Alias(alias) => return is_order_independent(&alias.expr, schema),
        Expr::AggregateFunction(aggregate) => (aggregate.func.name(), &aggregate.params.args),
        Expr::WindowFunction(window) => {
            let frame = &window.params.window_frame;
            let has_peers = frame.units != WindowFrameUnits::Rows
                || frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            if !has_peers && matches!(window.fun, WindowFunctionDefinition::AggregateUDF(_)) {
                return false;
            }
            (window.fun.name(), &window.params.args)
        }
        _ => return false,
    };
    let is_exact = |argument: &Expr| {
        // A sum of 32-bit integers is exact in a double.
        let (argument, max_width) = match argument {
            Expr::Cast(cast) if cast.field.data_type().is_floating() => (cast.expr.as_ref(), 4),
            argument => (argument, usize::MAX),
        };
        argument.get_type(schema).is_ok_and(|data_type| {
            !data_type.is_floating() && data_type.primitive_width() <= Some(max_width)
        })
    };
    match name {
        "count" | "min" | "max" | "bool_and" | "bool_or" => true,
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => true,
        "sum" | "avg" => arguments.iter().all(is_exact),
        _ => false,
    }
}
