//! Parses the clauses of `ALTER TABLE` and `ALTER VIEW` that change a definition.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::literal::{
    parse_escaped_string, parse_list, parse_name, parse_partition_spec, parse_properties,
    parse_table_name,
};
use super::types::parse_column_type;
use super::view_command::EntryChange;
use crate::table::definition::Column;
use crate::table::definition::partition_condition::PartitionCondition;
use crate::table::property_changes::PropertyChanges;

/// Parses a clause that tables and views share. Returns `None` without consuming tokens otherwise.
pub(super) fn parse_entry_change(parser: &mut Parser) -> Result<Option<EntryChange>> {
    let changes = if parser.parse_keywords(&[RENAME, TO]) {
        return Ok(Some(EntryChange::Rename(parse_table_name(parser)?)));
    } else if parser.parse_keywords(&[SET, TBLPROPERTIES]) {
        let properties = parse_properties(parser)?.into_iter();
        properties.map(|(key, value)| (key, Some(value))).collect()
    } else if parser.parse_keywords(&[UNSET, TBLPROPERTIES]) {
        // As in Spark, a missing key is not an error even without `IF EXISTS`.
        let _ = parser.parse_keywords(&[IF, EXISTS]);
        parse_list(parser, |parser| Ok((parse_property_key(parser)?, None)))?
    } else {
        return Ok(None);
    };
    Ok(Some(EntryChange::Properties(PropertyChanges(changes))))
}

pub(super) fn parse_property_key(parser: &mut Parser) -> Result<String> {
    match &parser.peek_token_ref().token {
        Token::Word(word) if word.quote_style.is_none() => {
            Ok(parse_table_name(parser)?.to_string())
        }
        _ => parse_escaped_string(parser),
    }
}

/// Parses what follows `ADD COLUMNS`. As in Spark, the parentheses are optional.
pub(super) fn parse_added_columns(parser: &mut Parser) -> Result<Vec<Column>> {
    let has_parentheses = parser.consume_token(&Token::LParen);
    let mut columns = vec![parse_added_column(parser)?];
    while parser.consume_token(&Token::Comma) {
        columns.push(parse_added_column(parser)?);
    }
    if has_parentheses {
        parser.expect_token(&Token::RParen)?;
    }
    // Partitions have no columns of their own, so the two are equivalent.
    let _ = parser.parse_one_of_keywords(&[CASCADE, RESTRICT]);
    Ok(columns)
}

fn parse_added_column(parser: &mut Parser) -> Result<Column> {
    let mut column = Column::new(parse_name(parser)?, parse_column_type(parser)?);
    if parser.parse_keyword(COMMENT) {
        column.comment = Some(parse_escaped_string(parser)?);
    }
    match parser.parse_one_of_keywords(&[NOT, DEFAULT, FIRST, AFTER]) {
        Some(_) => not_impl_err!(
            "ADD COLUMNS does not support NOT NULL, DEFAULT, FIRST or AFTER, which the column {} has",
            column.name
        ),
        None => Ok(column),
    }
}

/// Parses the `(column < value, ...)` of `DROP PARTITION`.
pub(super) fn parse_partition_conditions(parser: &mut Parser) -> Result<Vec<PartitionCondition>> {
    parse_list(parser, |parser| {
        let mut expr = parser.parse_expr()?;
        let operator = match &mut expr {
            Expr::BinaryOp { op, .. } => match std::mem::replace(op, BinaryOperator::Eq) {
                BinaryOperator::Eq | BinaryOperator::Spaceship => Operator::Eq,
                BinaryOperator::NotEq => Operator::NotEq,
                BinaryOperator::Lt => Operator::Lt,
                BinaryOperator::LtEq => Operator::LtEq,
                BinaryOperator::Gt => Operator::Gt,
                BinaryOperator::GtEq => Operator::GtEq,
                other => return plan_err!("DROP PARTITION does not support the operator {other}"),
            },
            _ => Operator::Eq,
        };
        let (column, value) = parse_partition_spec(vec![expr])?.remove(0);
        Ok(PartitionCondition {
            column,
            operator,
            value,
        })
    })
}
