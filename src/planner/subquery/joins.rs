//! Joins within a subquery, and between a subquery and the outer query.

use std::mem::take;

use datafusion::common::{Column, JoinType, NullEquality, Result, not_impl_err};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, binary_expr, when};
use itertools::Itertools;

use super::domain::Scope;
use super::expressions::{
    Bindings, apply_bindings, build_all_true, find_outer_columns, get_columns, guard_value,
    join_plans, replace_columns_in_all,
};
use super::relation::{DependentRelation, add_columns};

/// The result of [`Scope::join_relation`].
pub struct JoinResult {
    pub plan: LogicalPlan,
    /// The columns that the join appends to those of the left side.
    pub columns: Vec<Expr>,
    /// Conditions that the caller must apply to `plan`.
    pub conditions: Vec<Expr>,
}

fn get_key_operator(join: &Join) -> Operator {
    match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    }
}

/// The keys and the filter of `join`, as conjuncts.
pub fn get_condition(join: &Join) -> Vec<Expr> {
    let operator = get_key_operator(join);
    let keys = (join.on.iter().cloned()).map(|(left, right)| binary_expr(left, operator, right));
    keys.chain(
        join.filter
            .clone()
            .into_iter()
            .flat_map(split_conjunction_owned),
    )
    .collect()
}

/// `first` unless it is NULL, and otherwise `second`.
pub fn coalesce_pair(first: Expr, second: Expr) -> Result<Expr> {
    when(first.clone().is_not_null(), first).otherwise(second)
}

impl Scope<'_> {
    /// The distinct columns of this outer query that `plans` reference.
    pub fn find_columns(&self, plans: &[LogicalPlan]) -> Result<Vec<Column>> {
        let columns: Vec<_> = plans
            .iter()
            .map(find_outer_columns)
            .flatten_ok()
            .try_collect()?;
        Ok(columns
            .into_iter()
            .filter(|column| self.contains(column))
            .unique()
            .collect())
    }

    /// Joins `right` to `left`, by an inner or a left join type. `bindings` must give an expression
    /// over `left` for each outer column in `condition` and in the predicates of `right`.
    pub fn join_relation(
        &self,
        left: LogicalPlan,
        mut right: DependentRelation,
        join_type: JoinType,
        mut condition: Vec<Expr>,
        bindings: &Bindings,
    ) -> Result<JoinResult> {
        if join_type == JoinType::Left && right.having.is_none() {
            right.prepare_for_null_extension(self)?;
        }
        // A mark column takes the qualifier of the right side.
        right.requalify(self.context, &mut condition)?;
        let bind = |exprs| apply_bindings(exprs, bindings);
        let (columns, condition) = (bind(right.columns)?, bind(condition)?);
        let predicates = bind(right.predicates)?;
        let Some(having) = right.having else {
            let plan = join_plans(
                left,
                right.plan,
                join_type,
                [predicates, condition].concat(),
            )?;
            let columns = match join_type {
                JoinType::Inner | JoinType::Left => columns,
                JoinType::LeftMark => get_columns(plan.schema()).pop().into_iter().collect(),
                _ => Vec::new(),
            };
            let conditions = Vec::new();
            return Ok(JoinResult {
                plan,
                columns,
                conditions,
            });
        };
        let plan = join_plans(left, right.plan, JoinType::Left, predicates)?;
        let conditions = [bind(having)?, condition].concat();
        let (columns, conditions) = match join_type {
            JoinType::Inner => (columns, conditions),
            JoinType::Left => {
                let guarded = columns
                    .into_iter()
                    .map(|value| guard_value(value, &conditions));
                (guarded.try_collect()?, Vec::new())
            }
            JoinType::LeftMark => (vec![build_all_true(conditions)], Vec::new()),
            JoinType::LeftAnti => (Vec::new(), vec![!build_all_true(conditions)]),
            _ => (Vec::new(), conditions),
        };
        Ok(JoinResult {
            plan,
            columns,
            conditions,
        })
    }

    pub fn unnest_join(&self, join: &Join) -> Result<DependentRelation> {
        use JoinType::{Full, Inner, Right, RightAnti, RightMark, RightSemi};
        if join.null_aware {
            return not_impl_err!("a reference to the outer query under a null-aware join");
        }
        match join.join_type {
            Inner => {
                let (mut left, right) = (
                    self.unnest_rows(&join.left)?,
                    self.unnest_rows(&join.right)?,
                );
                let condition = translate_condition(join, &left, &right)?;
                left.plan = join_plans(take(&mut left.plan), right.plan, Inner, Vec::new())?;
                left.columns.extend(right.columns);
                left.filter([right.predicates, condition].concat(), self)?;
                Ok(left)
            }
            Full => self.unnest_full_join(join),
            Right | RightSemi | RightAnti | RightMark => {
                let (left, right) = (self.unnest(&join.left)?, self.unnest_rows(&join.right)?);
                let condition = translate_condition(join, &left, &right)?;
                let right_column_count = right.columns.len();
                let mut joined =
                    self.join_preserving(right, left, join.join_type.swap(), condition)?;
                if join.join_type == Right {
                    joined.columns.rotate_left(right_column_count);
                }
                Ok(joined)
            }
            join_type => {
                let (left, right) = (self.unnest_rows(&join.left)?, self.unnest(&join.right)?);
                let condition = translate_condition(join, &left, &right)?;
                self.join_preserving(left, right, join_type, condition)
            }
        }
    }

    /// The predicates of `right` cannot move above a left join, so `left` supplies their outer values.
    fn join_preserving(
        &self,
        mut left: DependentRelation,
        right: DependentRelation,
        join_type: JoinType,
        condition: Vec<Expr>,
    ) -> Result<DependentRelation> {
        let bindings = left.bind_columns(
            &self.get_columns(right.predicates.iter().chain(&condition)),
            self,
        )?;
        let joined =
            self.join_relation(take(&mut left.plan), right, join_type, condition, &bindings)?;
        left.plan = joined.plan;
        left.columns.extend(joined.columns);
        left.filter(joined.conditions, self)?;
        Ok(left)
    }

    fn unnest_full_join(&self, join: &Join) -> Result<DependentRelation> {
        let outer_columns = self.find_columns(&[LogicalPlan::Join(join.clone())])?;
        let (mut left, mut right) = (
            self.unnest_rows(&join.left)?,
            self.unnest_rows(&join.right)?,
        );
        let left_keys = left.bind_completely(&outer_columns, self)?;
        let right_keys = right.bind_completely(&outer_columns, self)?;
        let bindings = outer_columns
            .iter()
            .cloned()
            .zip(left_keys.clone())
            .collect();
        let mut condition = apply_bindings(translate_condition(join, &left, &right)?, &bindings)?;
        let mut keys = Vec::new();
        for (left_key, right_key) in left_keys.into_iter().zip(right_keys) {
            keys.push(coalesce_pair(left_key.clone(), right_key.clone())?);
            condition.push(binary_expr(
                left_key,
                Operator::IsNotDistinctFrom,
                right_key,
            ));
        }
        left.plan = join_plans(take(&mut left.plan), right.plan, JoinType::Full, condition)?;
        left.columns.extend(right.columns);
        let keys = add_columns(&mut left.plan, keys, self.context)?;
        left.set_keys(keys, &outer_columns, self)?;
        Ok(left)
    }
}

/// The condition of `join`, over the plans of its unnested inputs.
fn translate_condition(
    join: &Join,
    left: &DependentRelation,
    right: &DependentRelation,
) -> Result<Vec<Expr>> {
    let translate_left =
        |exprs: Vec<Expr>| replace_columns_in_all(exprs, join.left.schema(), &left.columns);
    let translate_right =
        |exprs: Vec<Expr>| replace_columns_in_all(exprs, join.right.schema(), &right.columns);
    let (left_keys, right_keys) = join.on.iter().cloned().unzip();
    let keys = translate_left(left_keys)?
        .into_iter()
        .zip(translate_right(right_keys)?);
    let keys = keys.map(|(left, right)| binary_expr(left, get_key_operator(join), right));
    let filter = translate_right(translate_left(join.filter.iter().cloned().collect())?)?;
    Ok(keys.chain(filter).collect())
}
