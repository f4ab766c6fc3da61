//! The properties of expressions that decide whether subplans may be merged.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Volatility};

/// Whether one evaluation of `plan` may replace several: it has no volatile function and no
/// reference to an outer query.
pub fn is_shareable(plan: &LogicalPlan) -> bool {
    let prevents_sharing = |expr: &Expr| {
        Ok(match expr {
            Expr::AggregateFunction(call) => {
                call.func.signature().volatility == Volatility::Volatile
            }
            Expr::WindowFunction(call) => call.fun.signature().volatility == Volatility::Volatile,
            Expr::OuterReferenceColumn(..) => true,
            _ => expr.is_volatile_node(),
        })
    };
    let recursion = plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            Ok(match expr.exists(prevents_sharing)? {
                true => TreeNodeRecursion::Stop,
                false => TreeNodeRecursion::Continue,
            })
        })
    });
    recursion.is_ok_and(|recursion| recursion != TreeNodeRecursion::Stop)
}

/// Whether `expr` returns no error for any row of `schema`.
pub fn is_infallible(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let can_fail = |expr: &Expr| {
        Ok(!match expr {
            Expr::Column(_)
            | Expr::Literal(..)
            | Expr::Alias(_)
            | Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::Between(_)
            | Expr::InList(_)
            | Expr::Case(_)
            | Expr::TryCast(_) => true,
            Expr::Like(like) => like.pattern.as_literal().is_some(),
            Expr::BinaryExpr(binary) => matches!(
                binary.op,
                And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            ),
            Expr::Cast(cast) => {
                is_widening_cast(&cast.expr.get_type(schema)?, &expr.get_type(schema)?)
            }
            Expr::AggregateFunction(call) => {
                matches!(call.func.name(), "count" | "sum" | "min" | "max")
            }
            _ => false,
        })
    };
    expr.exists(can_fail).is_ok_and(|can_fail| !can_fail)
}

fn is_widening_cast(source: &DataType, target: &DataType) -> bool {
    match (source, target) {
        (_, DataType::Float64) => source.is_numeric(),
        (_, DataType::Int64) => source.is_signed_integer(),
        (
            &DataType::Decimal128(source_precision, source_scale),
            &DataType::Decimal128(precision, scale),
        ) => {
            scale >= source_scale
                && i16::from(precision) - i16::from(scale)
                    >= i16::from(source_precision) - i16::from(source_scale)
        }
        _ => source == target,
    }
}
