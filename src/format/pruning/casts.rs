//! Detects casts that DataFusion must not unwrap from a comparison.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};

/// Whether DataFusion would rewrite `CAST(c AS to) = literal` as `c = CAST(literal AS from)`, and
/// change its result.
pub fn is_unsafe_to_unwrap(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Date64, Dictionary, Timestamp};
    match (from, to) {
        (Dictionary(_, values), _) => is_unsafe_to_unwrap(values, to),
        (_, Dictionary(_, values)) => is_unsafe_to_unwrap(from, values),
        (Date64, Date32) => true,
        (Timestamp(from_unit, from_zone), Timestamp(to_unit, to_zone)) => {
            from_unit > to_unit || from_zone.is_some() != to_zone.is_some()
        }
        _ if from.is_integer() && to.is_integer() => {
            let preserves_sign = to.is_signed_integer() || from.is_unsigned_integer();
            from != to && !(preserves_sign && from.primitive_width() < to.primitive_width())
        }
        _ => get_digit_counts(from)
            .zip(get_digit_counts(to))
            .is_some_and(|(from_digits, to_digits)| {
                to.is_integer() || from_digits.0 > to_digits.0 || from_digits.1 > to_digits.1
            }),
    }
}

/// The maximum numbers of digits before and after the decimal point.
fn get_digit_counts(data_type: &DataType) -> Option<(i32, i32)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match *data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => {
            Some((i32::from(precision) - i32::from(scale), scale.into()))
        }
        DataType::Int8 | DataType::UInt8 => Some((3, 0)),
        DataType::Int16 | DataType::UInt16 => Some((5, 0)),
        DataType::Int32 | DataType::UInt32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::UInt64 => Some((20, 0)),
        _ => None,
    }
}

/// Whether `expr` contains a cast that makes statistics pruning skip matching rows: one that is
/// unsafe to unwrap, or that does not preserve order.
pub fn has_unprunable_cast(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let is_unprunable = |expr: &Arc<dyn PhysicalExpr>| {
        let target = (expr.downcast_ref().map(CastExpr::cast_type))
            .or_else(|| expr.downcast_ref().map(TryCastExpr::cast_type));
        Ok(match target {
            Some(DataType::Time32(_) | DataType::Time64(_) | DataType::Boolean) => true,
            Some(to) => is_unsafe_to_unwrap(&expr.children()[0].data_type(schema)?, to),
            None => false,
        })
    };
    expr.exists(is_unprunable).unwrap_or(true)
}
