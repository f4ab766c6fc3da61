//! Unnests each operator of a subquery, other than joins.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::{JoinType, Result, ScalarValue, not_impl_err};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::GroupingSet;
use datafusion::logical_expr::utils::{enumerate_grouping_sets, grouping_set_to_exprlist};
use datafusion::logical_expr::{
    Aggregate, Distinct, DistinctOn, Expr, ExprFunctionExt, ExprSchemable, LogicalPlan,
    LogicalPlanBuilder, Operator, SortExpr, Union, Unnest, Window, cast, lit, when,
};
use itertools::Itertools;

use super::domain::Scope;
use super::expressions::{
    alias_to_schema, apply_bindings, create_column, create_single_row, find_outer_columns,
    get_columns, get_outer_columns, grow_stack, join_plans, project_as, project_plan,
    replace_columns_in_all,
};
use super::relation::{CorrelationKey, DependentRelation, add_columns};
use crate::planner::hint::JoinHint;
use crate::planner::shared::SharedPlan;

impl Scope<'_> {
    /// `plan` must contain no subquery other than uncorrelated scalar ones.
    pub fn unnest(&self, plan: &LogicalPlan) -> Result<DependentRelation> {
        if !find_outer_columns(plan)?
            .iter()
            .any(|column| self.contains(column))
        {
            return DependentRelation::new(plan.clone(), self.context);
        }
        grow_stack(|| self.unnest_correlated(plan))
    }

    /// Returns a relation without `having`.
    pub fn unnest_rows(&self, plan: &LogicalPlan) -> Result<DependentRelation> {
        self.unnest(plan)?.materialize_single_row(self)
    }

    fn unnest_correlated(&self, plan: &LogicalPlan) -> Result<DependentRelation> {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.unnest(&alias.input),
            LogicalPlan::Subquery(lateral) => self.unnest(&lateral.subquery),
            LogicalPlan::Repartition(repartition) => self.unnest(&repartition.input),
            LogicalPlan::Filter(filter) => {
                let mut relation = self.unnest(&filter.input)?;
                relation.filter(translate_exprs(plan, &relation)?, self)?;
                Ok(relation)
            }
            LogicalPlan::Projection(projection) => {
                let mut relation = self.unnest(&projection.input)?;
                relation.project(translate_exprs(plan, &relation)?, self)?;
                Ok(relation)
            }
            LogicalPlan::Sort(sort) => {
                let mut relation = self.unnest(&sort.input)?;
                relation.ordering =
                    replace_sort_exprs(&sort.expr, translate_exprs(plan, &relation)?);
                match sort.fetch {
                    Some(fetch) => self.apply_limit(relation, None, Some(lit(fetch as i64))),
                    None => Ok(relation),
                }
            }
            LogicalPlan::Limit(limit) => {
                let [skip, fetch] =
                    [&limit.skip, &limit.fetch].map(|count| count.as_deref().cloned());
                self.apply_limit(self.unnest(&limit.input)?, skip, fetch)
            }
            LogicalPlan::Distinct(Distinct::All(input)) => match self.unnest(input)? {
                single_row if single_row.having.is_some() => Ok(single_row),
                mut relation => {
                    let columns = take(&mut relation.columns);
                    self.aggregate(relation, columns, Vec::new())
                }
            },
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.unnest_distinct_on(distinct),
            LogicalPlan::Aggregate(aggregate) => self.unnest_aggregate(aggregate),
            LogicalPlan::Window(window) => {
                let mut relation = self.unnest_rows(&window.input)?;
                let functions = translate_exprs(plan, &relation)?;
                let results = self.add_window(&mut relation, functions)?;
                relation.columns.extend(results);
                Ok(relation)
            }
            LogicalPlan::Join(join) => self.unnest_join(join),
            LogicalPlan::Union(union) => {
                self.unnest_union(union.inputs.iter().map(|input| (**input).clone()))
            }
            LogicalPlan::Values(values) => {
                let select =
                    |row: &Vec<Expr>| project_as(create_single_row()?, row.clone(), &values.schema);
                self.unnest_union(
                    values
                        .values
                        .iter()
                        .map(select)
                        .collect::<Result<Vec<_>>>()?,
                )
            }
            LogicalPlan::Unnest(unnest) => self.unnest_collections(unnest),
            _ if let Some(input) = JoinHint::get_hinted_input(plan) => self.unnest(input),
            _ if let Some(input) = self.context.get_unshared_input(plan) => self.unnest(input),
            _ if SharedPlan::downcast(plan).is_some() => not_impl_err!(
                "a subquery that is correlated, other than by equality, with a correlated subquery \
                 whose rows can differ between evaluations (by random numbers, LIMIT, row numbers \
                 or sums of floats)"
            ),
            _ => not_impl_err!("a reference to the outer query under {}", plan.display()),
        }
    }

    fn unnest_aggregate(&self, aggregate: &Aggregate) -> Result<DependentRelation> {
        // SQL evaluates such a function in the outer query.
        let is_outer =
            |expr: &&Expr| !expr.any_column_refs() && !get_outer_columns(expr).is_empty();
        if let Some(function) = aggregate.aggr_expr.iter().find(is_outer) {
            return not_impl_err!("{function} aggregates only columns of the outer query");
        }
        if let [Expr::GroupingSet(_)] = aggregate.group_expr[..] {
            return self.unnest_union(expand_grouping_sets(aggregate)?);
        }
        let relation = self.unnest_rows(&aggregate.input)?;
        let [groups, functions] = [&aggregate.group_expr, &aggregate.aggr_expr].map(|exprs| {
            replace_columns_in_all(exprs.clone(), aggregate.input.schema(), &relation.columns)
        });
        self.aggregate(relation, groups?, functions?)
    }

    /// Groups the rows for each outer row. The columns of the result are `groups` and `functions`.
    pub fn aggregate(
        &self,
        mut relation: DependentRelation,
        groups: Vec<Expr>,
        functions: Vec<Expr>,
    ) -> Result<DependentRelation> {
        let group_count = groups.len();
        let (keys, mut groups) =
            relation.partition_by_correlation([groups, functions].concat(), self)?;
        let functions = groups.split_off(group_count);
        let mut input = self.restrict_to_outer_keys(take(&mut relation.plan), &keys)?;
        relation.columns = add_columns(&mut input, groups, self.context)?;
        let groups = keys
            .into_iter()
            .map(|key| key.inner)
            .chain(relation.columns.clone());
        let groups = groups.unique().collect();

        let mut named_functions = Vec::new();
        for function in functions {
            let name = self.context.create_name("aggregate");
            let mut column = create_column(name.clone());
            if let (0, Expr::AggregateFunction(call)) = (group_count, &function) {
                let default = call
                    .func
                    .default_value(&function.get_type(input.schema())?)?;
                if !default.is_null() {
                    column = when(column.clone().is_not_null(), column).otherwise(lit(default))?;
                }
            }
            relation.columns.push(column);
            named_functions.push(function.alias(name));
        }
        let aggregate = Aggregate::try_new(Arc::new(input), groups, named_functions)?;
        relation.plan = LogicalPlan::Aggregate(aggregate);
        relation.ordering.clear();
        relation.having = (group_count == 0).then(Vec::new);
        Ok(relation)
    }

    /// Semi-joins `plan` with the outer query's values of `keys`, if those are cheap to compute.
    fn restrict_to_outer_keys(
        &self,
        plan: LogicalPlan,
        keys: &[CorrelationKey],
    ) -> Result<LogicalPlan> {
        let keys = keys.iter().filter(|key| key.operator == Operator::Eq);
        let predicates = keys.map(CorrelationKey::to_predicate).collect_vec();
        let columns = self.get_columns(&predicates);
        if !columns.is_empty()
            && let Some(domain) = self.find_restriction(&columns)?
        {
            let condition = apply_bindings(predicates, &domain.bindings)?;
            return join_plans(plan, domain.plan, JoinType::LeftSemi, condition);
        }
        Ok(plan)
    }

    /// Evaluates window `functions` over the rows for each outer row, and returns their results.
    fn add_window(
        &self,
        relation: &mut DependentRelation,
        functions: Vec<Expr>,
    ) -> Result<Vec<Expr>> {
        let (keys, functions) = relation.partition_by_correlation(functions, self)?;
        let (mut named_functions, mut results) = (Vec::new(), Vec::new());
        for mut function in functions {
            if let Expr::WindowFunction(window) = &mut function {
                let keys = keys.iter().map(|key| key.inner.clone());
                let partition_by = take(&mut window.params.partition_by);
                let partition_by = add_columns(&mut relation.plan, partition_by, self.context)?;
                window.params.partition_by = keys.chain(partition_by).unique().collect();
            }
            let name = self.context.create_name("window");
            named_functions.push(function.alias(&name));
            results.push(create_column(name));
        }
        let input = self.restrict_to_outer_keys(take(&mut relation.plan), &keys)?;
        relation.plan = LogicalPlan::Window(Window::try_new(named_functions, Arc::new(input))?);
        Ok(results)
    }

    /// Numbers the rows from 1 within each value of `partition_keys`, in the relation's ordering.
    fn add_row_number(
        &self,
        relation: &mut DependentRelation,
        partition_keys: Vec<Expr>,
    ) -> Result<Expr> {
        let mut function = row_number().partition_by(partition_keys);
        if !relation.ordering.is_empty() {
            function = function.order_by(relation.ordering.clone());
        }
        let row_position = self
            .add_window(relation, vec![function.build()?])?
            .remove(0);
        Ok(cast(row_position, arrow::datatypes::DataType::Int64))
    }

    fn apply_limit(
        &self,
        mut relation: DependentRelation,
        skip: Option<Expr>,
        fetch: Option<Expr>,
    ) -> Result<DependentRelation> {
        let row_position = match relation.having {
            Some(_) => lit(1i64),
            None => self.add_row_number(&mut relation, Vec::new())?,
        };
        // A NULL `skip` or `fetch` is equivalent to an absent one.
        let mut conditions = Vec::new();
        let mut position_after_skip = row_position.clone();
        if let Some(skip) = skip {
            conditions.push(row_position.clone().gt(skip.clone()).is_not_false());
            position_after_skip = when(skip.clone().is_null(), row_position.clone())
                .otherwise(row_position - skip)?;
        }
        conditions.extend(fetch.map(|fetch| match fetch.as_literal() {
            Some(count) if !count.is_null() => position_after_skip.lt_eq(fetch),
            _ => position_after_skip.lt_eq(fetch).is_not_false(),
        }));
        relation.filter(conditions, self)?;
        Ok(relation)
    }

    fn unnest_distinct_on(&self, distinct: &DistinctOn) -> Result<DependentRelation> {
        let mut relation = self.unnest_rows(&distinct.input)?;
        let columns = relation.columns.clone();
        let replace_exprs =
            |exprs: Vec<Expr>| replace_columns_in_all(exprs, distinct.input.schema(), &columns);
        let ordering = distinct.sort_expr.as_deref().unwrap_or_default();
        let keys = replace_exprs(ordering.iter().map(|key| key.expr.clone()).collect())?;
        relation.ordering = replace_sort_exprs(ordering, keys);
        let row_position =
            self.add_row_number(&mut relation, replace_exprs(distinct.on_expr.clone())?)?;
        relation.filter(vec![row_position.eq(lit(1i64))], self)?;
        relation.project(replace_exprs(distinct.select_expr.clone())?, self)?;
        Ok(relation)
    }

    fn unnest_union(
        &self,
        inputs: impl IntoIterator<Item = LogicalPlan>,
    ) -> Result<DependentRelation> {
        let inputs = inputs.into_iter().collect_vec();
        if let [input] = &inputs[..] {
            return self.unnest(input);
        }
        let outer_columns = self.find_columns(&inputs)?;
        let mut branches = Vec::new();
        for input in &inputs {
            let mut relation = self.unnest_rows(input)?;
            let keys = relation.bind_completely(&outer_columns, self)?;
            let exprs = keys.into_iter().chain(relation.columns).enumerate();
            let exprs = exprs.map(|(index, expr)| expr.alias(format!("column{index}")));
            branches.push(Arc::new(project_plan(relation.plan, exprs.collect())?));
        }
        let union = LogicalPlan::Union(Union::try_new_with_loose_types(branches)?);
        let mut relation = DependentRelation::new(union, self.context)?;
        let keys = relation.columns.drain(..outer_columns.len()).collect();
        relation.set_keys(keys, &outer_columns, self)?;
        Ok(relation)
    }

    fn unnest_collections(&self, unnest: &Unnest) -> Result<DependentRelation> {
        let mut relation = self.unnest_rows(&unnest.input)?;
        let values = take(&mut relation.columns);
        let bindings = relation.bind_columns(&self.get_columns(&values), self)?;
        // `Unnest` references its input columns by name, so restore their original names.
        let named = alias_to_schema(apply_bindings(values, &bindings)?, unnest.input.schema());
        let exprs = [named, get_columns(relation.plan.schema())].concat();
        relation.plan = LogicalPlanBuilder::from(project_plan(take(&mut relation.plan), exprs)?)
            .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
            .build()?;
        relation.columns = get_columns(&unnest.schema);
        relation.requalify(self.context, &mut [])?;
        Ok(relation)
    }
}

/// The expressions of `node`, over the plan of `input`, which is its unnested input.
fn translate_exprs(node: &LogicalPlan, input: &DependentRelation) -> Result<Vec<Expr>> {
    replace_columns_in_all(
        node.expressions(),
        node.inputs()[0].schema(),
        &input.columns,
    )
}

fn replace_sort_exprs(ordering: &[SortExpr], exprs: Vec<Expr>) -> Vec<SortExpr> {
    ordering
        .iter()
        .zip(exprs)
        .map(|(key, expr)| key.with_expr(expr))
        .collect()
}

/// One plan for each grouping set, with the columns of `aggregate`.
fn expand_grouping_sets(aggregate: &Aggregate) -> Result<Vec<LogicalPlan>> {
    let all_groups = grouping_set_to_exprlist(&aggregate.group_expr)?;
    let enumerated = enumerate_grouping_sets(aggregate.group_expr.clone())?;
    let sets = match &enumerated[..] {
        [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets.clone(),
        [Expr::GroupingSet(GroupingSet::Rollup(exprs))] => (0..=exprs.len())
            .map(|length| exprs[..length].to_vec())
            .collect(),
        [Expr::GroupingSet(GroupingSet::Cube(exprs))] => exprs.iter().cloned().powerset().collect(),
        groups => vec![groups.to_vec()],
    };
    let plan_set = |set: Vec<Expr>| {
        let set = set.into_iter().unique().collect_vec();
        let plan = if set.is_empty() && aggregate.aggr_expr.is_empty() {
            create_single_row()?
        } else {
            let input = Arc::clone(&aggregate.input);
            LogicalPlan::Aggregate(Aggregate::try_new(
                input,
                set.clone(),
                aggregate.aggr_expr.clone(),
            )?)
        };
        let columns = get_columns(plan.schema());
        // The grouping id has a set bit for each expression that the set omits. The first
        // expression is the most significant bit.
        let (mut exprs, mut grouping_id) = (Vec::new(), 0u64);
        for (group, field) in all_groups.iter().zip(aggregate.schema.fields()) {
            let index = set.iter().position(|member| member == *group);
            grouping_id = grouping_id << 1 | u64::from(index.is_none());
            exprs.push(match index {
                Some(index) => columns[index].clone(),
                None => lit(ScalarValue::try_new_null(field.data_type())?),
            });
        }
        let id_type = aggregate.schema.field(all_groups.len()).data_type();
        exprs.push(lit(ScalarValue::from(grouping_id).cast_to(id_type)?));
        exprs.extend_from_slice(&columns[set.len()..]);
        project_as(plan, exprs, &aggregate.schema)
    };
    sets.into_iter().map(plan_set).collect()
}
