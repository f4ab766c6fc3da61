//! Translates partition filters into the metastore's filter language.
//!
//! The result selects a superset of the partitions, because the client evaluates the filters again.
//! A comparison is translated only if no configuration of the server can make it omit a partition.

use arrow::temporal_conversions::date32_to_datetime;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use crate::catalog::metastore::schema::is_valid_identifier;
use crate::table::definition::{Column, ColumnType};

/// The server parses a filter recursively, so a longer one could overflow its stack.
const MAX_COMPARISON_COUNT: usize = 100;

/// The days since the epoch of 1600-01-01 and 9999-01-01. Between them, all calendars agree and a
/// year has four digits.
const DATE_RANGE: std::ops::Range<i32> = -135_140..2_932_532;

/// Returns the translatable part of the conjunction of `filters` on the partition `columns`.
pub fn translate_filters(columns: &[Column], filters: &[Expr]) -> Option<String> {
    let text = filters
        .iter()
        .filter_map(|filter| translate(columns, filter))
        .join(" and ");
    (1..=MAX_COMPARISON_COUNT)
        .contains(&text.matches('=').count())
        .then_some(text)
}

fn translate(columns: &[Column], filter: &Expr) -> Option<String> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => match (translate(columns, left), translate(columns, right)) {
                (Some(left), Some(right)) => Some(format!("({left} and {right})")),
                (left, right) => left.or(right),
            },
            Operator::Or => Some(format!(
                "({} or {})",
                translate(columns, left)?,
                translate(columns, right)?
            )),
            _ => translate_comparison(columns, left, *op, right)
                .or_else(|| translate_comparison(columns, right, op.swap()?, left)),
        },
        Expr::InList(list) if !list.negated && !list.list.is_empty() => {
            let comparisons = list
                .list
                .iter()
                .map(|value| translate_comparison(columns, &list.expr, Operator::Eq, value));
            Some(format!(
                "({})",
                comparisons.collect::<Option<Vec<_>>>()?.join(" or ")
            ))
        }
        _ => None,
    }
}

fn translate_comparison(
    columns: &[Column],
    operand: &Expr,
    operator: Operator,
    literal: &Expr,
) -> Option<String> {
    let column = &columns[Column::find_index(columns, &operand.try_as_col()?.name)?];
    let name = Some(column.name.to_lowercase()).filter(|name| is_valid_identifier(name))?;
    let value = literal.as_literal()?;
    let (lower, upper) = match (&column.column_type, value) {
        // The server orders strings by its database's collation, so only equality is reliable.
        (ColumnType::String, _) => {
            let text = value.try_as_str()??;
            let is_plain = !text.is_empty() && !text.contains(['"', '\'', '\\']);
            return (operator == Operator::Eq && is_plain).then(|| format!("{name} = \"{text}\""));
        }
        // The server shifts a date by its time zone's offset.
        (ColumnType::Date, ScalarValue::Date32(Some(days))) if DATE_RANGE.contains(days) => {
            let format_date = |days| Some(date32_to_datetime(days)?.date().to_string());
            (format_date(days - 1)?, format_date(days + 1)?)
        }
        (ColumnType::TinyInt | ColumnType::SmallInt | ColumnType::Int | ColumnType::BigInt, _)
            if value.data_type().is_signed_integer() && !value.is_null() =>
        {
            (value.to_string(), value.to_string())
        }
        _ => return None,
    };
    match operator {
        // The server may evaluate `=` on text, so that `hour = 7` would omit `hour=07`.
        Operator::Eq => Some(format!("({name} >= {lower} and {name} <= {upper})")),
        Operator::Gt | Operator::GtEq => Some(format!("{name} >= {lower}")),
        Operator::Lt | Operator::LtEq => Some(format!("{name} <= {upper}")),
        _ => None,
    }
}
