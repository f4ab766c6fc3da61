//! Parses the calls whose syntax in Spark differs from sqlparser's.

use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, Ident, ObjectName};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::hiveql::parse::types::parse_column_type;

/// The types whose names are also functions that cast to them.
const CAST_FUNCTIONS: [&str; 12] = [
    "BIGINT",
    "BINARY",
    "BOOLEAN",
    "DATE",
    "DECIMAL",
    "DOUBLE",
    "FLOAT",
    "INT",
    "SMALLINT",
    "STRING",
    "TIMESTAMP",
    "TINYINT",
];

/// Returns `None`, and consumes nothing, if the next tokens do not start such a call.
pub(super) fn parse_special_call(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let [name, opening, first] = parser.peek_tokens_ref().map(|token| &token.token);
    let (Token::Word(name), Token::LParen) = (name, opening) else {
        return Ok(None);
    };
    let (ident, name) = (
        Ident::new(&name.value),
        name.to_string().to_ascii_uppercase(),
    );
    let starts_query = matches!(first, Token::LParen)
        || matches!(first, Token::Word(word) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::FROM));
    let kind = match name.as_str() {
        "TRY_CAST" => CastKind::TryCast,
        "CAST" => CastKind::Cast,
        name if CAST_FUNCTIONS.contains(&name) => CastKind::Cast,
        "CEIL" | "FLOOR" => return parse_plain_call(parser, ident),
        "EXISTS" | "ARRAY" if !starts_query => return parse_plain_call(parser, ident),
        "TRIM" => return parse_trim_without_characters(parser),
        _ => return Ok(None),
    };
    parser.advance_token();
    parser.advance_token();
    let expr = Box::new(parser.parse_expr()?);
    let data_type = if name.ends_with("CAST") {
        parser.expect_keyword(Keyword::AS)?;
        parse_cast_type(parser)?
    } else {
        to_custom_type(name)
    };
    parser.expect_token(&Token::RParen)?;
    Ok(Some(Expr::Cast {
        kind,
        expr,
        data_type,
        array: false,
        format: None,
    }))
}

fn parse_plain_call(parser: &mut Parser, name: Ident) -> Result<Option<Expr>, ParserError> {
    parser.advance_token();
    parser.parse_function(name.into()).map(Some)
}

/// Parses `TRIM([BOTH | LEADING | TRAILING] FROM string)`.
fn parse_trim_without_characters(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let trim_where = parser.maybe_parse(|parser| {
        parser.advance_token();
        parser.advance_token();
        let trim_where = parser.maybe_parse(|parser| parser.parse_trim_where())?;
        parser.expect_keyword(Keyword::FROM)?;
        Ok(trim_where)
    })?;
    let Some(trim_where) = trim_where else {
        return Ok(None);
    };
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_token(&Token::RParen)?;
    Ok(Some(Expr::Trim {
        expr,
        trim_where,
        trim_what: None,
        trim_characters: None,
    }))
}

/// Parses a type of Hive or, failing that, of DataFusion.
fn parse_cast_type(parser: &mut Parser) -> Result<DataType, ParserError> {
    let hive_type = parser.maybe_parse(|parser| match parse_column_type(parser) {
        Ok(column_type) if parser.peek_token_ref().token == Token::RParen => Ok(column_type),
        _ => parser.expected("a type", parser.peek_token()),
    })?;
    hive_type.map_or_else(
        || parser.parse_data_type(),
        |column_type| Ok(to_custom_type(column_type.to_string())),
    )
}

fn to_custom_type(text: String) -> DataType {
    DataType::Custom(ObjectName::from(Ident::new(text)), Vec::new())
}
