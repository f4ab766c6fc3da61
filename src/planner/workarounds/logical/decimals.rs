//! Workarounds for comparisons between floats and decimals.
//!
//! DataFusion compares them as decimals with 15 fractional digits, and converts a float by a
//! multiplication that is not exact: 7654321.09 becomes 7654321.089999999860736.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Operator, TryCast, cast, lit};

/// Rewrites a cast of a float literal to a decimal as a cast of the literal's decimal string.
pub fn parse_float_literal(mut expr: Expr) -> Transformed<Expr> {
    if let Expr::Cast(Cast { expr: input, field }) | Expr::TryCast(TryCast { expr: input, field }) =
        &mut expr
        && field.data_type().is_decimal()
        && let Some(ScalarValue::Float64(Some(value))) = input.as_literal()
        && value.is_finite()
    {
        **input = lit(value.to_string());
        return Transformed::yes(expr);
    }
    Transformed::no(expr)
}

/// Compares a decimal with a float that is not a literal as two floats, as Hive and Spark do.
#[derive(Debug)]
pub struct CompareDecimalsAsFloats;

impl FunctionRewrite for CompareDecimalsAsFloats {
    fn name(&self) -> &str {
        "compare_decimals_as_floats"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let operands: Vec<&Expr> = match &expr {
            Expr::BinaryExpr(binary)
                if matches!(
                    binary.op,
                    Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
                ) =>
            {
                vec![&binary.left, &binary.right]
            }
            Expr::Between(between) => vec![&between.expr, &between.low, &between.high],
            Expr::InList(list) => list.list.iter().chain([&*list.expr]).collect(),
            _ => Vec::new(),
        };
        let has_type = |operand: &Expr, test: fn(&DataType) -> bool| {
            operand
                .get_type(schema)
                .is_ok_and(|data_type| test(&data_type))
        };
        let is_float =
            |operand: &&Expr| operand.any_column_refs() && has_type(operand, DataType::is_floating);
        if !operands.iter().any(is_float) {
            return Ok(Transformed::no(expr));
        }
        expr.map_children(|operand| {
            Ok(match has_type(&operand, DataType::is_decimal) {
                true => Transformed::yes(cast(operand, DataType::Float64)),
                false => Transformed::no(operand),
            })
        })
    }
}
