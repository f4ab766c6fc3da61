//! The selectivity of predicates.

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};

use super::column::{ColumnEstimate, ValueRange};
use super::relation::CardinalityEstimate;
use crate::common::expr::{collect_column_indices, get_column_index};

/// Selectivity of a predicate without statistics. The same as DataFusion's default.
const DEFAULT_SELECTIVITY: f64 = 0.2;

/// Selectivity of a `LIKE` pattern, or of an equality on a column without a range.
const EQUALITY_SELECTIVITY: f64 = 0.1;

/// Selectivity of `<` or `>` on anything but a column with a range.
const INEQUALITY_SELECTIVITY: f64 = 0.5;

/// Estimates the rows of `input` that satisfy all of `predicates`, which are assumed independent.
pub fn estimate_filter<'a>(
    mut input: CardinalityEstimate,
    predicates: impl IntoIterator<Item = &'a PhysicalExprRef>,
) -> CardinalityEstimate {
    let mut row_count = input.row_count;
    for conjunct in predicates.into_iter().flat_map(split_conjunction) {
        input
            .columns
            .iter_mut()
            .for_each(|column| column.is_range_tight = false);
        row_count *= apply_predicate(&mut input, conjunct);
    }
    input.with_row_count(row_count)
}

/// Returns the selectivity of `predicate`, and narrows the columns of `input` that it compares with
/// a constant.
fn apply_predicate(input: &mut CardinalityEstimate, predicate: &PhysicalExprRef) -> f64 {
    let Some(binary) = predicate.downcast_ref::<BinaryExpr>() else {
        return estimate_selectivity(input, predicate);
    };
    let (left, right) = (binary.left(), binary.right());
    match *binary.op() {
        Operator::And => apply_predicate(input, left) * apply_predicate(input, right),
        Operator::Or => {
            let [a, b] = [left, right].map(|term| apply_predicate(&mut input.clone(), term));
            a + b - a * b
        }
        Operator::NotEq | Operator::IsDistinctFrom => 1.0 - estimate_equality(input, left),
        op @ (Operator::Eq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq) => {
            let selectivity = apply_comparison(input, left, op, right)
                .or_else(|| apply_comparison(input, right, op.swap()?, left));
            selectivity.unwrap_or_else(|| match op {
                Operator::Eq => estimate_equality(input, left),
                _ => INEQUALITY_SELECTIVITY,
            })
        }
        _ => DEFAULT_SELECTIVITY,
    }
}

/// Applies `column op constant`. Returns `None` for other operands, or if the range is unknown.
fn apply_comparison(
    input: &mut CardinalityEstimate,
    column: &PhysicalExprRef,
    op: Operator,
    constant: &PhysicalExprRef,
) -> Option<f64> {
    let value = ValueRange::from_value(constant.downcast_ref::<Literal>()?.value())?.min;
    let numeric_cast = column
        .downcast_ref::<CastExpr>()
        .filter(|cast| cast.cast_type().is_numeric());
    let column = &mut input.columns[get_column_index(numeric_cast.map_or(column, CastExpr::expr))?];
    let (step, domain_size) = (column.range?.step, column.domain_size);
    let (min, max) = match op {
        Operator::Lt => (f64::MIN, value - step),
        Operator::LtEq => (f64::MIN, value),
        Operator::Gt => (value + step, f64::MAX),
        Operator::GtEq => (value, f64::MAX),
        _ => (value, value),
    };
    let fraction = column.restrict_range(min, max)?.max(1.0 / domain_size);
    Some(fraction * (1.0 - std::mem::take(&mut column.null_fraction)))
}

/// Estimates the selectivity of a `predicate` that is not a binary expression.
fn estimate_selectivity(input: &CardinalityEstimate, predicate: &PhysicalExprRef) -> f64 {
    let negate_if =
        |is_negated: bool, fraction: f64| if is_negated { 1.0 - fraction } else { fraction };
    if let Some(not) = predicate.downcast_ref::<NotExpr>() {
        1.0 - apply_predicate(&mut input.clone(), not.arg())
    } else if let Some(like) = predicate.downcast_ref::<LikeExpr>() {
        negate_if(like.negated(), EQUALITY_SELECTIVITY)
    } else if let Some(list) = predicate.downcast_ref::<InListExpr>() {
        let miss_fraction = (1.0 - estimate_equality(input, list.expr())).powi(list.len() as i32);
        negate_if(!list.negated(), miss_fraction)
    } else if let Some(test) = predicate.downcast_ref::<IsNullExpr>() {
        let null_fraction = estimate_operand(input, test.arg()).null_fraction;
        if null_fraction > 0.0 {
            null_fraction
        } else {
            EQUALITY_SELECTIVITY
        }
    } else if let Some(test) = predicate.downcast_ref::<IsNotNullExpr>() {
        1.0 - estimate_operand(input, test.arg()).null_fraction
    } else {
        DEFAULT_SELECTIVITY
    }
}

/// Estimates the fraction of rows in which `operand` has one given value.
fn estimate_equality(input: &CardinalityEstimate, operand: &PhysicalExprRef) -> f64 {
    let column = estimate_operand(input, operand);
    let min_selectivity = if column.range.is_some() {
        0.0
    } else {
        EQUALITY_SELECTIVITY
    };
    (1.0 / column.domain_size.max(2.0)).max(min_selectivity)
}

fn estimate_operand(input: &CardinalityEstimate, operand: &PhysicalExprRef) -> ColumnEstimate {
    input.estimate_expr(operand, &DataType::Null)
}

/// Whether `lower` and `upper` bound one column by other columns, as `lo <= t` and `t < hi` do.
pub fn forms_interval(lower: &PhysicalExprRef, upper: &PhysicalExprRef) -> bool {
    let list_ordered_columns = |predicate: &PhysicalExprRef| {
        let binary = predicate.downcast_ref::<BinaryExpr>()?;
        let operands = match binary.op() {
            Operator::Lt | Operator::LtEq => [binary.left(), binary.right()],
            Operator::Gt | Operator::GtEq => [binary.right(), binary.left()],
            _ => return None,
        };
        Some(operands.map(collect_column_indices)).filter(|sides| !sides.iter().any(Vec::is_empty))
    };
    (list_ordered_columns(lower).zip(list_ordered_columns(upper))).is_some_and(
        |([_, a], [b, _])| !lower.eq(upper) && a.iter().any(|column| b.contains(column)),
    )
}

/// Whether the value ranges of `input` suffice to estimate `predicate`.
pub fn is_range_predicate(input: &CardinalityEstimate, predicate: &PhysicalExprRef) -> bool {
    let has_range = |operand: &PhysicalExprRef| estimate_operand(input, operand).range.is_some();
    match predicate.downcast_ref::<BinaryExpr>() {
        Some(binary) if binary.op().is_logic_operator() => {
            is_range_predicate(input, binary.left()) && is_range_predicate(input, binary.right())
        }
        Some(binary) => binary.right().is::<Literal>() && has_range(binary.left()),
        None => {
            predicate.is::<IsNotNullExpr>()
                || predicate
                    .downcast_ref::<InListExpr>()
                    .is_some_and(|list| has_range(list.expr()))
        }
    }
}
