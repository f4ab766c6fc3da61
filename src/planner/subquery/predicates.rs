//! `EXISTS`, `IN`, `ANY` and `ALL`, with SQL's three truth values.
//!
//! A join finds whether `x IN (S)` has a match. Without one, the result is NULL if `S` holds a
//! NULL, or if `x` is NULL and `S` has a row, and otherwise false. Where the enclosing expression
//! distinguishes NULL from false, `count(*)` and `count(value)` over `S` decide.

use std::mem::take;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, ScalarValue, not_impl_err};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::{SetQuantifier, WindowFunction};
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder,
    Operator, SkipType, Subquery, Window, binary_expr, lit, when,
};

use super::domain::has_arbitrary_rows;
use super::expressions::{
    apply_bindings, build_all_true, contains_subquery, create_column, filter_plan, grow_stack,
    join_plans,
};
use super::joins::coalesce_pair;
use super::outer::{OuterQuery, count_rows};
use super::relation::{CorrelationKey, DependentRelation, add_columns};

/// A subquery that contains this many duplicated subqueries is not duplicated itself, which keeps
/// the plan of nested `NOT IN` linear in size.
const MAX_NESTED_DUPLICATIONS: usize = 2;

/// How the enclosing expression uses a boolean value.
#[derive(Clone, Copy, PartialEq)]
pub enum BooleanContext {
    /// The row is dropped unless the value is true.
    RequiredTrue,
    /// The row is dropped unless the value is false.
    RequiredFalse,
    /// NULL has the effect of false.
    IsTrue,
    /// NULL has the effect of true.
    IsFalse,
    Value,
}

impl BooleanContext {
    fn negate_if(self, is_negated: bool) -> Self {
        match self {
            _ if !is_negated => self,
            Self::RequiredTrue => Self::RequiredFalse,
            Self::RequiredFalse => Self::RequiredTrue,
            Self::IsTrue => Self::IsFalse,
            Self::IsFalse => Self::IsTrue,
            Self::Value => Self::Value,
        }
    }

    fn get_operand_context(self, expr: &Expr) -> Self {
        match expr {
            Expr::BinaryExpr(binary) => match (binary.op, self) {
                (Operator::Or, Self::RequiredTrue) => Self::IsTrue,
                (Operator::And, Self::RequiredFalse) => Self::IsFalse,
                (Operator::And | Operator::Or, _) => self,
                _ => Self::Value,
            },
            Expr::Not(_) => self.negate_if(true),
            Expr::IsTrue(_) | Expr::IsNotTrue(_) => Self::IsTrue,
            Expr::IsFalse(_) | Expr::IsNotFalse(_) => Self::IsFalse,
            _ => Self::Value,
        }
    }
}

/// `operand operator ANY (subquery)`.
struct Comparison {
    operand: Expr,
    operator: Operator,
    boolean_context: BooleanContext,
}

impl Comparison {
    fn compare_with(&self, value: Expr) -> Expr {
        binary_expr(self.operand.clone(), self.operator, value)
    }

    /// Builds the three-valued result from `has_match` and from `null_class`, the result of
    /// [`classify_rows`].
    fn get_result(&self, has_match: Expr, null_class: Expr) -> Expr {
        let is_null = self.operand.clone().is_null();
        let is_unknown = is_null
            .and(null_class.clone().gt(lit(EMPTY)))
            .or(null_class.eq(lit(HAS_NULL)));
        has_match.or(match self.boolean_context {
            BooleanContext::Value => is_unknown.and(lit(ScalarValue::Boolean(None))),
            _ => is_unknown,
        })
    }
}

const EMPTY: i32 = 0;
const HAS_NO_NULL: i32 = 1;
const HAS_NULL: i32 = 2;

/// Builds an expression that classifies a subquery as `EMPTY`, `HAS_NO_NULL` or `HAS_NULL`, from
/// `count(*)` and `count(value)`.
fn classify_rows(row_count: &Expr, value_count: &Expr) -> Result<Expr> {
    when(row_count.clone().eq(lit(0i64)), lit(EMPTY))
        .when(row_count.clone().eq(value_count.clone()), lit(HAS_NO_NULL))
        .otherwise(lit(HAS_NULL))
}

impl OuterQuery<'_> {
    /// Joins the subqueries of `expr`, and returns it in terms of the joined columns.
    pub fn rewrite_expr(&mut self, expr: Expr, boolean_context: BooleanContext) -> Result<Expr> {
        if !contains_subquery(&expr) {
            return Ok(expr);
        }
        let operand_context = boolean_context.get_operand_context(&expr);
        let expr = expr.map_children(|operand| {
            grow_stack(|| self.rewrite_expr(operand, operand_context)).map(Transformed::yes)
        })?;
        let (is_negated, operand, operator, subquery) = match expr.data {
            Expr::ScalarSubquery(subquery) => {
                return self.evaluate_scalar(self.rewrite_subquery(subquery)?);
            }
            Expr::Exists(exists) => {
                let subquery = self.rewrite_subquery(exists.subquery)?;
                let result =
                    self.evaluate_exists(&subquery, boolean_context.negate_if(exists.negated))?;
                return Ok(if exists.negated { !result } else { result });
            }
            Expr::InSubquery(test) => (test.negated, test.expr, Operator::Eq, test.subquery),
            Expr::SetComparison(test) if test.quantifier == SetQuantifier::Any => {
                (false, test.expr, test.op, test.subquery)
            }
            // `x < ALL (S)` is `NOT (x >= ANY (S))`.
            Expr::SetComparison(test) => match test.op.negate() {
                Some(operator) => (true, test.expr, operator, test.subquery),
                None => return not_impl_err!("the operator {} with ALL", test.op),
            },
            other => return Ok(other),
        };
        let operand = match operand.is_volatile() {
            true => add_columns(&mut self.plan, vec![*operand], self.context)?.remove(0),
            false => *operand,
        };
        let boolean_context = boolean_context.negate_if(is_negated);
        let result = self.evaluate_any(
            &Comparison {
                operand,
                operator,
                boolean_context,
            },
            subquery,
        )?;
        Ok(if is_negated { !result } else { result })
    }

    fn rewrite_subquery(&self, subquery: Subquery) -> Result<LogicalPlan> {
        self.context
            .rewrite_query(Arc::unwrap_or_clone(subquery.subquery))
    }

    /// Joins `relation`, and returns whether one of its rows satisfies `condition`. If
    /// `boolean_context` requires a value, the join drops the other outer rows.
    fn find_match(
        &mut self,
        relation: DependentRelation,
        condition: Vec<Expr>,
        boolean_context: BooleanContext,
    ) -> Result<Expr> {
        let join_type = match boolean_context {
            BooleanContext::RequiredTrue => JoinType::LeftSemi,
            BooleanContext::RequiredFalse => JoinType::LeftAnti,
            _ => JoinType::LeftMark,
        };
        let mark = self.join(relation, join_type, condition)?.pop();
        Ok(mark.unwrap_or(lit(boolean_context == BooleanContext::RequiredTrue)))
    }

    fn evaluate_exists(
        &mut self,
        subquery: &LogicalPlan,
        boolean_context: BooleanContext,
    ) -> Result<Expr> {
        let mut relation = self.unnest(skip_emptiness_preserving_nodes(subquery)?)?;
        relation.columns.clear();
        if relation.having.is_some()
            || relation.predicates.iter().any(Expr::any_column_refs)
            || !self.is_constant(&relation.plan)?
        {
            return self.find_match(relation, Vec::new(), boolean_context);
        }
        // As a join, this would compare every pair of rows.
        let predicates = take(&mut relation.predicates);
        let bindings = self.bind_outer_references(&predicates);
        relation.plan = LogicalPlanBuilder::from(relation.plan)
            .limit(0, Some(1))?
            .build()?;
        let has_row = self.evaluate_aggregate(relation, vec![count_rows()], |counts| {
            Ok(counts[0].clone().gt(lit(0i64)))
        })?;
        Ok(has_row.and(build_all_true(apply_bindings(predicates, &bindings)?)))
    }

    fn evaluate_any(&mut self, comparison: &Comparison, subquery: Subquery) -> Result<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let previous_duplication_count = self.context.duplication_count.get();
        let subquery = self.rewrite_subquery(subquery)?;
        let nested_duplication_count =
            self.context.duplication_count.get() - previous_duplication_count;
        let mut relation = match &subquery {
            LogicalPlan::Distinct(Distinct::All(input)) => self.unnest(input)?,
            subquery => self.unnest(subquery)?,
        };
        let value = relation.columns[0].clone();
        if let Some(having) = &mut relation.having {
            let result = build_all_true(take(having)).and(comparison.compare_with(value));
            relation.columns = vec![result];
            return Ok(self.join(relation, JoinType::Left, Vec::new())?.remove(0));
        }

        let scope = self.get_scope();
        let is_partitioned =
            relation.get_residual_predicates(&scope).is_empty() && !scope.is_referenced_by(&value);
        let supports_min_max = !value.get_type(relation.plan.schema())?.is_nested();
        if matches!(comparison.operator, Lt | LtEq | Gt | GtEq | NotEq)
            && is_partitioned
            && supports_min_max
        {
            return self.compare_with_min_max(comparison, relation);
        }
        let can_be_unknown = subquery.schema().field(0).is_nullable()
            || comparison.operand.nullable(self.plan.schema())?;
        let condition = vec![comparison.compare_with(value.clone())];
        if !can_be_unknown
            || matches!(
                comparison.boolean_context,
                BooleanContext::RequiredTrue | BooleanContext::IsTrue
            )
        {
            return self.find_match(relation, condition, comparison.boolean_context);
        }
        if comparison.operator == Eq
            && (nested_duplication_count >= MAX_NESTED_DUPLICATIONS
                || has_arbitrary_rows(&subquery)?)
        {
            return self.evaluate_in_once(comparison, relation);
        }
        self.context.duplication_count.update(|count| count + 1);
        let has_match = self.find_match(relation.clone(), condition, comparison.boolean_context)?;
        let null_class =
            self.evaluate_aggregate(relation, vec![count_rows(), count(value)], |counts| {
                classify_rows(&counts[0], &counts[1])
            })?;
        Ok(comparison.get_result(has_match, null_class))
    }

    /// Evaluates an inequality with `ANY` against the subquery's minimum and maximum: it is true
    /// for some value exactly if it is true for one of those.
    fn compare_with_min_max(
        &mut self,
        comparison: &Comparison,
        relation: DependentRelation,
    ) -> Result<Expr> {
        let value = &relation.columns[0];
        let functions = vec![
            count_rows(),
            count(value.clone()),
            min(value.clone()),
            max(value.clone()),
        ];
        self.evaluate_aggregate(relation, functions, |results| {
            let [min_matches, max_matches] =
                [2, 3].map(|index| comparison.compare_with(results[index].clone()));
            let null_class = classify_rows(&results[0], &results[1])?;
            let comparison = Comparison {
                operand: comparison.operand.clone(),
                boolean_context: BooleanContext::Value,
                ..*comparison
            };
            Ok(comparison.get_result(min_matches.or(max_matches).is_true(), null_class))
        })
    }

    /// `IN` with one evaluation of `relation`: a full join with its distinct values, over which
    /// window functions compute the counts.
    fn evaluate_in_once(
        &mut self,
        comparison: &Comparison,
        mut relation: DependentRelation,
    ) -> Result<Expr> {
        let values = take(&mut relation.columns);
        let scope = self.get_scope();
        let relation = scope.aggregate(relation, values, vec![count_rows()])?;
        let (value, marker) = (relation.columns[0].clone(), relation.columns[1].clone());
        let (mut keys, mut guards) = (Vec::new(), Vec::new());
        for predicate in &relation.predicates {
            match CorrelationKey::parse(predicate, &scope) {
                Some(key) => keys.push(key),
                None => guards.push(predicate.clone()),
            }
        }
        let bindings = self.bind_outer_references(&relation.predicates);
        let outer_keys = apply_bindings(
            keys.iter().map(|key| key.outer.clone()).collect(),
            &bindings,
        )?;
        let outer_keys = add_columns(&mut self.plan, outer_keys, self.context)?;
        let is_outer_row = add_columns(&mut self.plan, vec![lit(true)], self.context)?.remove(0);

        let mut condition = vec![comparison.compare_with(value.clone())];
        let (mut can_match, mut partition_keys) = (Vec::new(), Vec::new());
        for (key, outer_key) in keys.into_iter().zip(outer_keys) {
            can_match
                .extend((key.operator == Operator::Eq).then(|| key.inner.clone().is_not_null()));
            partition_keys.push(coalesce_pair(outer_key.clone(), key.inner.clone())?);
            condition.push(binary_expr(key.inner, key.operator, outer_key));
        }
        let inner = filter_plan(relation.plan, can_match)?;
        let joined = join_plans(take(&mut self.plan), inner, JoinType::Full, condition)?;

        let names = ["row_count", "value_count"].map(|prefix| self.context.create_name(prefix));
        let functions = [marker.clone(), value]
            .into_iter()
            .zip(&names)
            .map(|(counted, name)| {
                let function = Expr::from(WindowFunction::new(count_udaf(), vec![counted]));
                Ok(function
                    .partition_by(partition_keys.clone())
                    .build()?
                    .alias(name))
            });
        let window = Window::try_new(functions.collect::<Result<_>>()?, Arc::new(joined))?;
        self.plan = filter_plan(
            LogicalPlan::Window(window),
            vec![is_outer_row.is_not_null()],
        )?;
        let [row_count, value_count] = names.map(create_column);
        let result = comparison.get_result(
            marker.is_not_null(),
            classify_rows(&row_count, &value_count)?,
        );
        Ok(build_all_true(apply_bindings(guards, &bindings)?).and(result))
    }
}

/// Skips the operators at the top of `plan` whose output is empty exactly if their input is.
fn skip_emptiness_preserving_nodes(mut plan: &LogicalPlan) -> Result<&LogicalPlan> {
    loop {
        let preserves_emptiness = match plan {
            LogicalPlan::Projection(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Distinct(_)
            | LogicalPlan::Window(_) => true,
            LogicalPlan::Sort(sort) => sort.fetch != Some(0),
            LogicalPlan::Limit(limit) => {
                matches!(limit.get_skip_type()?, SkipType::Literal(0))
                    && matches!(
                        limit.get_fetch_type()?,
                        FetchType::Literal(None | Some(1..))
                    )
            }
            _ => false,
        };
        if !preserves_emptiness {
            return Ok(plan);
        }
        plan = plan.inputs()[0];
    }
}
