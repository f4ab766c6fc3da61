//! Encodes the operations that DataFusion's SQL planner passes to `HiveExprPlanner`.

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value};
use serde::{Deserialize, Serialize};

use crate::table::definition::ColumnType;

/// A custom binary operator. An operand that an operation does not mention is NULL.
#[derive(Serialize, Deserialize)]
pub(super) enum Operation {
    /// A numeric literal, with its sign and suffix.
    Number(String),
    /// An interval literal such as `1 DAY 2 HOUR`.
    Interval(String),
    /// A literal such as `DATE '2024-03-01'`.
    TypedString(ColumnType, String),
    /// Casts the left operand.
    Cast(ColumnType),
    TryCast(ColumnType),
    /// Inserts the implicit casts of the left operand's own operands.
    Coerce,
    Plus,
    Minus,
    BitwiseNot,
    /// The element, value or field of the left operand for the right operand.
    Subscript,
}

impl Operation {
    pub fn apply_to_pair(&self, left: Expr, right: Expr) -> Result<Expr> {
        let text =
            serde_json::to_string(self).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(Expr::BinaryOp {
            left: left.into(),
            op: BinaryOperator::Custom(text),
            right: right.into(),
        })
    }

    pub fn apply_to(&self, operand: Expr) -> Result<Expr> {
        self.apply_to_pair(operand, Expr::value(Value::Null))
    }

    pub fn to_literal(&self) -> Result<Expr> {
        self.apply_to(Expr::value(Value::Null))
    }

    pub fn from_operator(operator: &BinaryOperator) -> Option<Self> {
        match operator {
            BinaryOperator::Custom(text) => serde_json::from_str(text).ok(),
            _ => None,
        }
    }

    pub fn from_expr(expr: &Expr) -> Option<Self> {
        match expr {
            Expr::BinaryOp { op, .. } => Self::from_operator(op),
            _ => None,
        }
    }
}
