//! Plans arithmetic and bitwise operators on numbers.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::builder::{ExprBuilder, reject_operands};
use crate::dialect::cast::{format_type, normalize_type};
use crate::dialect::coercion::{find_wider_type, get_decimal_digits};
use crate::dialect::operators::{DecimalOperation, OPERATORS};

/// Returns the type with which a value takes part in arithmetic. A string is a `DOUBLE`.
fn get_numeric_type(data_type: &DataType) -> DataType {
    match normalize_type(data_type) {
        DataType::Utf8View => DataType::Float64,
        other => other,
    }
}

impl ExprBuilder<'_> {
    /// Plans `+`, `-`, `*`, `/`, `%`, `DIV`, `&`, `|` or `^`.
    pub fn plan_arithmetic(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        use DataType::*;
        use Operator::*;
        let types = self.get_operand_types(&left, &right)?;
        let [left_type, right_type] = match types.each_ref().map(get_numeric_type) {
            [left_type, right_type] if left_type.is_temporal() || right_type.is_temporal() => {
                return self.plan_temporal_arithmetic(left, operator, right);
            }
            [Decimal256(..), _] | [_, Decimal256(..)] => {
                return Ok(binary_expr(left, operator, right));
            }
            [Null, Null] => [Float64, Float64],
            [Null, other] | [other, Null] => [other.clone(), other],
            numeric_types => numeric_types,
        };
        let is_bitwise = matches!(operator, BitwiseAnd | BitwiseOr | BitwiseXor);
        let common_type = find_wider_type(&[left_type.clone(), right_type.clone()]);
        let common_type = match (common_type, operator) {
            (Some(Decimal128(..)), _)
                if !is_bitwise
                    && let Some(digits) =
                        get_decimal_digits(&left_type).zip(get_decimal_digits(&right_type)) =>
            {
                return self.plan_decimal_arithmetic(left, operator, right, digits);
            }
            (Some(common_type), Divide) if common_type.is_numeric() => Float64,
            (Some(common_type), IntegerDivide) if common_type.is_integer() => Int64,
            (Some(common_type), _) if common_type.is_integer() => common_type,
            (Some(common_type), Plus | Minus | Multiply | Modulo) if common_type.is_floating() => {
                common_type
            }
            _ => return reject_operands(&types[0], operator, &types[1]),
        };
        let (left, right) = (
            self.coerce(left, &common_type)?,
            self.coerce(right, &common_type)?,
        );
        let is_nonzero_literal = right.as_literal().is_some_and(|value| {
            matches!(value.cast_to(&Float64), Ok(ScalarValue::Float64(Some(value))) if value != 0.0)
        });
        Ok(match operator {
            IntegerDivide => OPERATORS.divide_integers.call(vec![left, right]),
            Divide | Modulo if !is_nonzero_literal => {
                binary_expr(left, operator, OPERATORS.null_if_zero.call(vec![right]))
            }
            _ => binary_expr(left, operator, right),
        })
    }

    fn plan_decimal_arithmetic(
        &self,
        left: Expr,
        operator: Operator,
        right: Expr,
        digits: ((u8, u8), (u8, u8)),
    ) -> Result<Expr> {
        let operation = match operator {
            Operator::Plus => DecimalOperation::Add,
            Operator::Minus => DecimalOperation::Subtract,
            Operator::Multiply => DecimalOperation::Multiply,
            Operator::Divide => DecimalOperation::Divide,
            Operator::Modulo => DecimalOperation::Remainder,
            _ => DecimalOperation::IntegerDivide,
        };
        let to_decimal = |expr, (precision, scale): (u8, u8)| {
            self.coerce(expr, &DataType::Decimal128(precision, scale as i8))
        };
        let (left, right) = (to_decimal(left, digits.0)?, to_decimal(right, digits.1)?);
        // DataFusion simplifies a product with 0, or with 1 of the other operand's type, to an
        // operand, whose scale is not that of the product.
        let is_simplified = |operand: &Expr| matches!(operand.as_literal(), Some(ScalarValue::Decimal128(value, ..)) if *value == Some(0) || digits.0 == digits.1);
        let changes_scale =
            operator == Operator::Multiply && (is_simplified(&left) || is_simplified(&right));
        Ok(
            match operation.is_exact(digits.0, digits.1) && !changes_scale {
                true => binary_expr(left, operator, right),
                false => OPERATORS
                    .get_decimal_function(operation)
                    .call(vec![left, right]),
            },
        )
    }

    /// Plans a unary `+`, which converts a string to a `DOUBLE`.
    pub fn plan_unary_plus(&self, operand: Expr) -> Result<Expr> {
        match get_numeric_type(&self.get_type(&operand)?) {
            DataType::Null => self.coerce(operand, &DataType::Float64),
            DataType::Interval(_) | DataType::Duration(_) => Ok(operand),
            data_type if data_type.is_numeric() => self.coerce(operand, &data_type),
            other => plan_err!(
                "a sign cannot precede a value of type {}",
                format_type(&other)
            ),
        }
    }

    pub fn plan_negation(&self, operand: Expr) -> Result<Expr> {
        let operand = self.plan_unary_plus(operand)?;
        match self.get_type(&operand)? {
            DataType::Duration(_) => {
                self.plan_temporal_arithmetic(operand, Operator::Multiply, lit(-1))
            }
            // DataFusion's negation of a constant fails on the minimum, which Spark wraps.
            data_type if data_type.is_integer() => Ok(self.coerce(lit(0), &data_type)? - operand),
            _ => Ok(-operand),
        }
    }

    pub fn plan_bitwise_not(&self, operand: Expr) -> Result<Expr> {
        self.plan_arithmetic(operand, Operator::BitwiseXor, lit(-1i8))
    }
}
