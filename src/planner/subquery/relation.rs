//! A subquery whose references to the outer row have been moved out of its plan.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::{Column, JoinType, Result};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, Operator, SortExpr, SubqueryAlias, binary_expr, lit,
};
use itertools::Itertools;

use super::context::Context;
use super::domain::{Domain, Scope};
use super::expressions::{
    Bindings, apply_bindings, create_column, filter_plan, get_columns, guard_value, join_plans,
    project_plan, replace_columns,
};

/// For one outer row, the subquery's rows are `SELECT columns FROM plan WHERE predicates`.
#[derive(Clone)]
pub struct DependentRelation {
    /// Has no reference to the outer query, and no column name in common with it.
    pub plan: LogicalPlan,
    /// Each refers to the outer query.
    pub predicates: Vec<Expr>,
    pub columns: Vec<Expr>,
    /// The `ORDER BY` that a `LIMIT` would apply.
    pub ordering: Vec<SortExpr>,
    /// `Some` above an aggregate without `GROUP BY`, which returns a row even for empty input. At
    /// most one row of `plan` then satisfies `predicates`, a row of NULLs is used if none does, and
    /// these conditions determine whether the subquery returns that row.
    pub having: Option<Vec<Expr>>,
}

/// A predicate `inner = outer` or `inner IS NOT DISTINCT FROM outer`.
pub struct CorrelationKey {
    pub inner: Expr,
    pub operator: Operator,
    pub outer: Expr,
}

impl CorrelationKey {
    pub fn parse(predicate: &Expr, scope: &Scope) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
            return None;
        };
        let is_key = |(inner, outer): &(&Expr, &Expr)| {
            inner.any_column_refs() && !scope.is_referenced_by(inner) && !outer.any_column_refs()
        };
        let (inner, outer) = [(&**left, &**right), (right, left)]
            .into_iter()
            .find(is_key)?;
        let is_equality = matches!(op, Operator::Eq | Operator::IsNotDistinctFrom);
        (is_equality && !predicate.is_volatile()).then(|| Self {
            inner: inner.clone(),
            operator: *op,
            outer: outer.clone(),
        })
    }

    pub fn to_predicate(&self) -> Expr {
        binary_expr(self.inner.clone(), self.operator, self.outer.clone())
    }

    /// The outer column that `inner` can replace. Equal floats can differ in the sign of zero.
    fn get_bound_column(&self) -> Option<&Column> {
        match &self.outer {
            Expr::OuterReferenceColumn(field, column) => {
                let data_type = field.data_type();
                (!data_type.is_floating() && !data_type.is_nested()).then_some(column)
            }
            _ => None,
        }
    }
}

/// Appends `exprs` to the columns of `plan`, and returns a column for each.
pub fn add_columns(
    plan: &mut LogicalPlan,
    exprs: Vec<Expr>,
    context: &Context,
) -> Result<Vec<Expr>> {
    let mut added = Vec::new();
    let name_expr = |expr: Expr| match expr {
        Expr::Column(_) => expr,
        expr => {
            let name = context.create_name("value");
            added.push(expr.alias(&name));
            create_column(name)
        }
    };
    let columns = exprs.into_iter().map(name_expr).collect();
    if !added.is_empty() {
        let exprs = [get_columns(plan.schema()), added].concat();
        *plan = project_plan(take(plan), exprs)?;
    }
    Ok(columns)
}

impl DependentRelation {
    /// `plan` must have no reference to the outer query.
    pub fn new(plan: LogicalPlan, context: &Context) -> Result<Self> {
        let mut relation = Self {
            columns: get_columns(plan.schema()),
            plan,
            predicates: Vec::new(),
            ordering: Vec::new(),
            having: None,
        };
        relation.requalify(context, &mut [])?;
        Ok(relation)
    }

    /// Gives all columns of the plan a new qualifier, here and in `exprs`.
    pub fn requalify(&mut self, context: &Context, exprs: &mut [Expr]) -> Result<()> {
        let schema = Arc::clone(self.plan.schema());
        let input = Arc::new(take(&mut self.plan));
        let alias = SubqueryAlias::try_new(input, context.create_name("subquery"))?;
        let columns = get_columns(&alias.schema);
        self.plan = LogicalPlan::SubqueryAlias(alias);
        let having = self.having.iter_mut().flatten();
        let ordering = self.ordering.iter_mut().map(|key| &mut key.expr);
        let relation_exprs =
            itertools::chain!(&mut self.predicates, &mut self.columns, having, ordering);
        for expr in relation_exprs.chain(exprs) {
            *expr = replace_columns(take(expr), &schema, &columns)?;
        }
        Ok(())
    }

    /// Keeps the rows that satisfy every one of `conditions`.
    pub fn filter(&mut self, conditions: Vec<Expr>, scope: &Scope) -> Result<()> {
        if let Some(having) = &mut self.having {
            having.extend(conditions);
            return Ok(());
        }
        let conjuncts = conditions.into_iter().flat_map(split_conjunction_owned);
        let conjuncts = take(&mut self.predicates)
            .into_iter()
            .chain(conjuncts)
            .collect_vec();
        // The first equality with an outer column replaces that column in the other conjuncts.
        let (mut bindings, mut remaining) = (Bindings::new(), Vec::new());
        for conjunct in conjuncts {
            if let Some(key) = CorrelationKey::parse(&conjunct, scope)
                && let Some(column) = key.get_bound_column()
                && !bindings.contains_key(column)
            {
                bindings.insert(column.clone(), key.inner);
                self.predicates.push(conjunct);
            } else {
                remaining.push(conjunct);
            }
        }
        let (dependent, uncorrelated): (Vec<_>, _) = remaining.into_iter().partition(|conjunct| {
            scope
                .get_columns([conjunct])
                .iter()
                .any(|column| !bindings.contains_key(column))
        });
        self.predicates.extend(dependent);
        self.plan = filter_plan(
            take(&mut self.plan),
            apply_bindings(uncorrelated, &bindings)?,
        )?;
        Ok(())
    }

    /// Sets the output columns to `exprs`. Those without outer references are computed in the plan.
    pub fn project(&mut self, mut exprs: Vec<Expr>, scope: &Scope) -> Result<()> {
        if self.having.is_none() {
            let mut uncorrelated = exprs
                .iter_mut()
                .filter(|expr| !scope.is_referenced_by(expr))
                .collect_vec();
            let values = uncorrelated.iter_mut().map(|expr| take(*expr)).collect();
            let columns = add_columns(&mut self.plan, values, scope.context)?;
            uncorrelated
                .into_iter()
                .zip(columns)
                .for_each(|(expr, column)| *expr = column);
        }
        self.columns = exprs;
        Ok(())
    }

    /// Ensures that every column evaluates to NULL when an outer join NULL-extends the plan.
    pub fn prepare_for_null_extension(&mut self, scope: &Scope) -> Result<()> {
        let columns = take(&mut self.columns);
        self.project(columns, scope)?;
        if self.columns.iter().any(|expr| expr.try_as_col().is_none()) {
            let marker = add_columns(&mut self.plan, vec![lit(true)], scope.context)?;
            for expr in self
                .columns
                .iter_mut()
                .filter(|expr| expr.try_as_col().is_none())
            {
                *expr = guard_value(take(expr), &marker)?;
            }
        }
        Ok(())
    }

    /// Removes `having`, by giving the plan a row for each value of the domain.
    pub fn materialize_single_row(mut self, scope: &Scope) -> Result<Self> {
        let Some(having) = self.having.take() else {
            return Ok(self);
        };
        let columns = scope.get_columns(&self.predicates);
        if !columns.is_empty() {
            self.join_domain(&columns, JoinType::Right, scope)?;
        }
        self.filter(having, scope)?;
        Ok(self)
    }

    /// Joins the domain of `columns`, which must include those of the predicates, on the predicates.
    fn join_domain(
        &mut self,
        columns: &[Column],
        join_type: JoinType,
        scope: &Scope,
    ) -> Result<Bindings> {
        let Domain { plan, bindings } = scope.create_domain(columns)?;
        let condition = apply_bindings(take(&mut self.predicates), &bindings)?;
        self.plan = join_plans(take(&mut self.plan), plan, join_type, condition)?;
        for column in columns {
            let (inner, outer) = (bindings[column].clone(), scope.create_reference(column)?);
            self.predicates
                .push(binary_expr(inner, Operator::IsNotDistinctFrom, outer));
        }
        Ok(bindings)
    }

    /// Returns an expression over the plan for each of the outer `columns`.
    pub fn bind_columns(&mut self, columns: &[Column], scope: &Scope) -> Result<Bindings> {
        let keys = self
            .predicates
            .iter()
            .filter_map(|predicate| CorrelationKey::parse(predicate, scope));
        let bindings: Bindings = keys
            .filter_map(|key| Some((key.get_bound_column()?.clone(), key.inner)))
            .collect();
        if columns.iter().all(|column| bindings.contains_key(column)) {
            return Ok(bindings);
        }
        let columns = columns
            .iter()
            .cloned()
            .chain(scope.get_columns(&self.predicates));
        self.join_domain(&columns.unique().collect_vec(), JoinType::Inner, scope)
    }

    /// The predicates that compare the plan's rows with the outer row, other than by equality.
    pub fn get_residual_predicates(&self, scope: &Scope) -> Vec<&Expr> {
        let is_residual = |predicate: &&Expr| {
            predicate.any_column_refs() && CorrelationKey::parse(predicate, scope).is_none()
        };
        self.predicates.iter().filter(is_residual).collect()
    }

    /// Rewrites the relation so that the rows for an outer row are one partition of the plan, by the
    /// returned keys. Their inner sides are columns. Also returns `exprs` without outer references.
    pub fn partition_by_correlation(
        &mut self,
        exprs: Vec<Expr>,
        scope: &Scope,
    ) -> Result<(Vec<CorrelationKey>, Vec<Expr>)> {
        self.filter(Vec::new(), scope)?;
        let columns = scope.get_columns(exprs.iter().chain(self.get_residual_predicates(scope)));
        let exprs = apply_bindings(exprs, &self.bind_columns(&columns, scope)?)?;
        let mut keys = Vec::new();
        for predicate in &mut self.predicates {
            if let Some(mut key) = CorrelationKey::parse(predicate, scope) {
                key.inner = add_columns(&mut self.plan, vec![key.inner], scope.context)?.remove(0);
                *predicate = key.to_predicate();
                keys.push(key);
            }
        }
        Ok((keys, exprs))
    }

    /// Rewrites the relation so that its only predicates are `key IS NOT DISTINCT FROM column`, for
    /// each of `columns`, which must include all that it refers to. Returns the keys, and leaves
    /// them and the relation's columns as columns of the plan.
    pub fn bind_completely(&mut self, columns: &[Column], scope: &Scope) -> Result<Vec<Expr>> {
        let bindings = self.bind_columns(columns, scope)?;
        let conditions = take(&mut self.predicates)
            .into_iter()
            .filter_map(|predicate| match CorrelationKey::parse(&predicate, scope) {
                Some(key)
                    if key
                        .get_bound_column()
                        .is_some_and(|column| bindings[column] == key.inner) =>
                {
                    (key.operator == Operator::Eq).then(|| key.inner.is_not_null())
                }
                _ => Some(predicate),
            });
        let conditions = apply_bindings(conditions.collect(), &bindings)?;
        self.plan = filter_plan(take(&mut self.plan), conditions)?;
        let values = apply_bindings(take(&mut self.columns), &bindings)?;
        self.columns = add_columns(&mut self.plan, values, scope.context)?;
        let keys = columns
            .iter()
            .map(|column| bindings[column].clone())
            .collect();
        add_columns(&mut self.plan, keys, scope.context)
    }

    /// Sets the predicates that [`bind_completely`](Self::bind_completely) describes.
    pub fn set_keys(&mut self, keys: Vec<Expr>, columns: &[Column], scope: &Scope) -> Result<()> {
        let compare = |(key, column)| {
            Ok(binary_expr(
                key,
                Operator::IsNotDistinctFrom,
                scope.create_reference(column)?,
            ))
        };
        self.predicates = keys
            .into_iter()
            .zip(columns)
            .map(compare)
            .collect::<Result<_>>()?;
        Ok(())
    }
}
