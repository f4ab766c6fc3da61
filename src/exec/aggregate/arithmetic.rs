//! Evaluates `Decimal128` arithmetic with this crate's kernels.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::kernels::numeric::div;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr_common::datum::apply;

use crate::kernel::decimal::DecimalOperator;

/// Downcasts `expr` if it applies `+`, `-`, `*` or `/` to two `Decimal128` operands.
pub fn as_decimal_arithmetic<'a>(
    expr: &'a PhysicalExprRef,
    schema: &Schema,
) -> Option<&'a BinaryExpr> {
    use Operator::{Divide, Minus, Multiply, Plus};
    let is_decimal = |operand: &PhysicalExprRef| {
        matches!(operand.data_type(schema), Ok(DataType::Decimal128(..)))
    };
    expr.downcast_ref::<BinaryExpr>().filter(|binary| {
        matches!(binary.op(), Plus | Minus | Multiply | Divide)
            && is_decimal(binary.right())
            && is_decimal(binary.left())
    })
}

/// Returns the same values and errors as `PhysicalExpr::evaluate`.
pub fn evaluate_to_array(expr: &PhysicalExprRef, batch: &RecordBatch) -> Result<ArrayRef> {
    evaluate_expr(expr, batch)?.into_array_of_size(batch.num_rows())
}

fn evaluate_expr(expr: &PhysicalExprRef, batch: &RecordBatch) -> Result<ColumnarValue> {
    let Some(binary) = as_decimal_arithmetic(expr, batch.schema_ref()) else {
        return expr.evaluate(batch);
    };
    let left = evaluate_expr(binary.left(), batch)?;
    let right = evaluate_expr(binary.right(), batch)?;
    apply(&left, &right, |left, right| match binary.op() {
        Operator::Plus => DecimalOperator::Add.apply(left, right),
        Operator::Minus => DecimalOperator::Subtract.apply(left, right),
        Operator::Multiply => DecimalOperator::Multiply.apply(left, right),
        _ => div(left, right),
    })
}
