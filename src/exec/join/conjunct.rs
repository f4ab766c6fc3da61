//! Recognizes the conjuncts of a join filter that an index can evaluate.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::JoinSide;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, InListExpr, IsNullExpr, LambdaExpr, Literal, lit,
};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use crate::common::expr::collect_column_indices;
use crate::kernel::range::{Comparison, supports_bound_type};

/// Two expressions over a join filter's schema that each read one side, as `[build, probe]`.
pub type Operands = [PhysicalExprRef; 2];

#[derive(Clone, Debug)]
pub struct Inequality<T> {
    /// As `[build, probe]`.
    pub operands: [T; 2],
    pub comparison: Comparison,
    /// The operands of the subtraction that the inequality was solved from. The two are equivalent
    /// only if that subtraction does not overflow.
    pub difference: Option<[T; 2]>,
}

/// Classifies expressions over the schema of one join filter.
#[derive(Clone, Copy)]
pub struct ConjunctMatcher<'a>(pub &'a JoinFilter);

impl ConjunctMatcher<'_> {
    /// Returns the side of all columns of `expr`, if it can be evaluated once for each row of it.
    pub fn find_side(self, expr: &PhysicalExprRef) -> Option<JoinSide> {
        if !is_relocatable(expr) {
            return None;
        }
        let columns = collect_column_indices(expr).into_iter();
        let mut sides = columns.map(|column| self.0.column_indices()[column].side);
        sides.all_equal_value().ok()
    }

    /// Orders `left` and `right` by side, if each reads one and an index supports their type. The
    /// flag is set if `left` is the build operand.
    fn match_operands(
        self,
        left: &PhysicalExprRef,
        right: &PhysicalExprRef,
    ) -> Option<(Operands, bool)> {
        let data_type = self.get_type(left).filter(supports_bound_type)?;
        let is_left_build = match (self.find_side(left)?, self.find_side(right)?) {
            (JoinSide::Left, JoinSide::Right) => true,
            (JoinSide::Right, JoinSide::Left) => false,
            _ => return None,
        };
        let mut operands = [left, right].map(Arc::clone);
        operands.rotate_left(usize::from(!is_left_build));
        (self.get_type(right)? == data_type).then_some((operands, is_left_build))
    }

    fn get_type(self, expr: &PhysicalExprRef) -> Option<DataType> {
        expr.data_type(self.0.schema()).ok()
    }

    /// Matches `build op probe`, where `op` is `=` or `IS NOT DISTINCT FROM`.
    pub fn match_equality(self, conjunct: &PhysicalExprRef, op: Operator) -> Option<Operands> {
        let binary = as_binary(conjunct, op)?;
        Some(self.match_operands(binary.left(), binary.right())?.0)
    }

    /// Matches a predicate on one side, as the equality of that predicate and `true`. The negation
    /// of an earlier term is not selective, so it is not matched.
    pub fn match_one_sided(self, conjunct: &PhysicalExprRef) -> Option<Operands> {
        let mut operands = [Arc::clone(conjunct), lit(true)];
        operands.rotate_left(usize::from(self.find_side(conjunct)? == JoinSide::Right));
        let is_negation = as_binary(conjunct, Operator::IsDistinctFrom).is_some();
        (self.get_type(conjunct)? == DataType::Boolean && !is_negation).then_some(operands)
    }

    /// Returns the inequalities whose conjunction is `conjunct`, or none.
    pub fn match_inequalities(
        self,
        conjunct: &PhysicalExprRef,
    ) -> Vec<Inequality<PhysicalExprRef>> {
        if let Some(inequality) = self.match_nullable_inequality(conjunct) {
            return vec![inequality];
        }
        let solve_difference = |binary: &BinaryExpr| {
            let (left, op, right) = (binary.left(), *binary.op(), binary.right());
            (self.solve_difference(left, op, right))
                .or_else(|| self.solve_difference(right, op.swap()?, left))
        };
        let inequalities = conjunct.downcast_ref().and_then(solve_difference);
        inequalities.unwrap_or_default()
    }

    /// Matches an inequality, alone or as in `t < end OR end IS NULL`.
    fn match_nullable_inequality(
        self,
        conjunct: &PhysicalExprRef,
    ) -> Option<Inequality<PhysicalExprRef>> {
        let (null_tests, others): (Vec<_>, Vec<_>) = (self.split_disjunction(conjunct).into_iter())
            .partition(|disjunct| disjunct.is::<IsNullExpr>());
        let other = others.into_iter().exactly_one().ok()?;
        let binary = other.downcast_ref::<BinaryExpr>()?;
        let mut inequality = self.create_inequality(binary.left(), *binary.op(), binary.right())?;
        for null_test in null_tests {
            let tested = null_test.downcast_ref::<IsNullExpr>()?.arg();
            let is_tested = |operand: &PhysicalExprRef| {
                let cast = operand.downcast_ref::<CastExpr>();
                operand.eq(tested)
                    || cast.is_some_and(|cast| !cast.cast_options().safe && cast.expr().eq(tested))
            };
            let side = inequality.operands.iter().position(is_tested)?;
            inequality.comparison.accepts_null[side] = true;
        }
        Some(inequality)
    }

    fn create_inequality(
        self,
        left: &PhysicalExprRef,
        op: Operator,
        right: &PhysicalExprRef,
    ) -> Option<Inequality<PhysicalExprRef>> {
        let (is_greater, is_strict) = match op {
            Operator::Lt => (false, true),
            Operator::LtEq => (false, false),
            Operator::Gt => (true, true),
            Operator::GtEq => (true, false),
            _ => return None,
        };
        let (operands, is_left_build) = self.match_operands(left, right)?;
        Some(Inequality {
            operands,
            comparison: Comparison {
                is_upper_bound: is_greater == is_left_build,
                is_strict,
                accepts_null: [false; 2],
            },
            difference: None,
        })
    }

    /// Solves `a - b op limit` or `abs(a - b) op limit` for signed integers `a` and `b`.
    fn solve_difference(
        self,
        expr: &PhysicalExprRef,
        op: Operator,
        limit: &PhysicalExprRef,
    ) -> Option<Vec<Inequality<PhysicalExprRef>>> {
        // Each dialect has its own `abs`, and all agree on an integer that does not overflow.
        let absolute = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .filter(|function| {
                function.name() == "abs" && matches!(op, Operator::Lt | Operator::LtEq)
            });
        let subtraction = absolute.map_or(Some(expr), |function| function.args().first())?;
        let subtraction = as_binary(subtraction, Operator::Minus)?;
        let (a, b) = (subtraction.left(), subtraction.right());
        let (difference, _) = self.match_operands(a, b)?;
        if self.get_type(a).filter(DataType::is_signed_integer)? != self.get_type(limit)? {
            return None;
        }
        let limit_side = match limit.is::<Literal>() {
            true => JoinSide::Left,
            false => self.find_side(limit)?,
        };
        let apply_limit = |operand: &PhysicalExprRef, op| -> PhysicalExprRef {
            let result = BinaryExpr::new(Arc::clone(operand), op, Arc::clone(limit));
            Arc::new(result.with_fail_on_overflow(true))
        };
        let solve = |(a, b): (&PhysicalExprRef, &PhysicalExprRef)| {
            let inequality = match self.find_side(a)? == limit_side {
                true => self.create_inequality(&apply_limit(a, Operator::Minus), op, b),
                false => self.create_inequality(a, op, &apply_limit(b, Operator::Plus)),
            };
            Some(Inequality {
                difference: Some(difference.clone()),
                ..inequality?
            })
        };
        let reversed = absolute.map(|_| (b, a));
        [(a, b)].into_iter().chain(reversed).map(solve).collect()
    }

    /// Splits `expr` at each `OR`, and turns `a IN (b, c)` into `a = b` and `a = c`.
    pub fn split_disjunction(self, expr: &PhysicalExprRef) -> Vec<PhysicalExprRef> {
        if let Some(or) = as_binary(expr, Operator::Or) {
            return [or.left(), or.right()]
                .map(|operand| self.split_disjunction(operand))
                .concat();
        }
        let expand_list = |list: &InListExpr| {
            let create_equality = |item: &PhysicalExprRef| -> Option<PhysicalExprRef> {
                self.match_operands(list.expr(), item)?;
                let [value, item] = [list.expr(), item].map(Arc::clone);
                Some(Arc::new(BinaryExpr::new(value, Operator::Eq, item)))
            };
            // `IN` and `=` may differ on the two zeros.
            let is_expandable =
                !list.negated() && !list.is_empty() && !self.get_type(list.expr())?.is_floating();
            is_expandable.then(|| list.list().iter().map(create_equality).collect())?
        };
        let equalities = expr.downcast_ref().and_then(expand_list);
        equalities.unwrap_or_else(|| vec![Arc::clone(expr)])
    }
}

/// Whether `expr` gives the same values when it is evaluated a different number of times, or with
/// its columns renumbered. A lambda's parameters are numbered after the columns of its input.
pub fn is_relocatable(expr: &PhysicalExprRef) -> bool {
    let has_lambda = expr.exists(|node| Ok(node.is::<LambdaExpr>()));
    !is_volatile(expr) && matches!(has_lambda, Ok(false))
}

fn as_binary(expr: &PhysicalExprRef, op: Operator) -> Option<&BinaryExpr> {
    expr.downcast_ref::<BinaryExpr>()
        .filter(|binary| *binary.op() == op)
}
