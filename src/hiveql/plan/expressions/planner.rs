//! Plans Hive's operators and the [`Operation`]s of a lowered statement.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use jiff::tz::TimeZone;

use super::literals::{parse_interval, parse_number};
use super::operation::Operation;
use crate::dialect::cast::CastMode;
use crate::dialect::expressions::ExprBuilder;

#[derive(Debug)]
pub(super) struct HiveExprPlanner {
    pub zone: TimeZone,
}

impl ExprPlanner for HiveExprPlanner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let builder = ExprBuilder {
            schema,
            zone: &self.zone,
        };
        let planned = if let Some(operator) = get_arithmetic_operator(&expr.op) {
            builder.plan_arithmetic(expr.left, operator, expr.right)
        } else if let Some(operator) = get_comparison_operator(&expr.op) {
            builder.plan_comparison(expr.left, operator, expr.right)
        } else if let Some(operation) = Operation::from_operator(&expr.op) {
            self.plan_operation(builder, operation, expr.left, expr.right)
        } else {
            return Ok(PlannerResult::Original(expr));
        };
        planned.map(PlannerResult::Planned)
    }
}

impl HiveExprPlanner {
    fn plan_operation(
        &self,
        builder: ExprBuilder,
        operation: Operation,
        left: Expr,
        right: Expr,
    ) -> Result<Expr> {
        match operation {
            Operation::Number(text) => parse_number(&text).map(lit),
            Operation::Interval(text) => parse_interval(&text).map(lit),
            Operation::TypedString(target, text) => {
                builder.plan_typed_literal(&text, &target.data_type())
            }
            Operation::Cast(target) => {
                builder.plan_cast(left, &target.without_char().data_type(), CastMode::Legacy)
            }
            Operation::TryCast(target) => {
                builder.plan_cast(left, &target.without_char().data_type(), CastMode::Try)
            }
            Operation::Coerce => builder.coerce_children(left),
            Operation::Plus => builder.plan_unary_plus(left),
            Operation::Minus => builder.plan_negation(left),
            Operation::BitwiseNot => builder.plan_bitwise_not(left),
            Operation::Subscript => builder.plan_subscript(left, right),
        }
    }
}

fn get_arithmetic_operator(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Plus => Operator::Plus,
        BinaryOperator::Minus => Operator::Minus,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Modulo,
        BinaryOperator::MyIntegerDivide => Operator::IntegerDivide,
        BinaryOperator::BitwiseAnd => Operator::BitwiseAnd,
        BinaryOperator::BitwiseOr => Operator::BitwiseOr,
        BinaryOperator::BitwiseXor => Operator::BitwiseXor,
        _ => return None,
    })
}

fn get_comparison_operator(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}
