//! Spark's statements that manage cached tables. No rows are cached between queries.

use datafusion::common::Result;
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::token_lists::{
    Tokens, build_tokens, find_keyword, get_token, iterate_top_level, starts_query,
};
use crate::hiveql::parse::command::{Command, TableCommand};
use crate::hiveql::parse::literal::{consume_word, parse_properties, parse_table_name};
use crate::hiveql::parse::tokens::get_keyword;

/// Rewrites `CACHE [LAZY] TABLE name [OPTIONS (..)] [AS] query` to `CREATE TEMPORARY VIEW`.
pub fn rewrite_cache_as_view(tokens: &[TokenWithSpan]) -> Option<Tokens> {
    let span = tokens
        .first()
        .filter(|_| get_keyword(tokens, 0) == CACHE)?
        .span;
    let rest = &tokens[find_keyword(tokens, &[TABLE])? + 1..];
    let query_index = iterate_top_level(rest).find(|&index| starts_query(&rest[index..]))?;
    let name_length = find_keyword(&rest[..query_index], &[OPTIONS, AS]).unwrap_or(query_index);
    let (create, name) = (
        build_tokens("CREATE TEMPORARY VIEW", span),
        &rest[..name_length],
    );
    Some(
        [
            &create,
            name,
            &build_tokens("AS", span),
            &rest[query_index..],
        ]
        .concat(),
    )
}

/// Parses `CACHE TABLE`, `UNCACHE TABLE`, `CLEAR CACHE` and `REFRESH`.
pub fn parse_cache_command(
    tokens: &[TokenWithSpan],
    dialect: &dyn Dialect,
) -> Result<Option<Command>> {
    let verb = get_keyword(tokens, 0);
    if !matches!(
        (verb, get_keyword(tokens, 1)),
        (CACHE | UNCACHE | REFRESH, _) | (CLEAR, CACHE)
    ) {
        return Ok(None);
    }
    let parser = &mut Parser::new(dialect).with_tokens_with_locations(tokens[1..].to_vec());
    let has_path = matches!(
        get_token(tokens, 1),
        Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)
    );
    let command = if verb == CLEAR || verb == REFRESH && has_path {
        parser.advance_token();
        Command::NoOp
    } else {
        let _ = verb == CACHE && consume_word(parser, "LAZY");
        if !parser.parse_keyword(TABLE) && verb != REFRESH {
            parser.expect_keyword_is(TABLE)?;
        }
        let if_exists = verb == UNCACHE && parser.parse_keywords(&[IF, EXISTS]);
        let table = parse_table_name(parser)?;
        if verb == CACHE && parser.parse_keyword(OPTIONS) {
            parse_properties(parser)?;
        }
        match if_exists {
            true => Command::NoOp,
            false => Command::Alter(table, TableCommand::NoOp),
        }
    };
    parser.expect_token(&Token::EOF)?;
    Ok(Some(command))
}
