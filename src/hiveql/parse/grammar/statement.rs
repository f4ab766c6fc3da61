//! Applies the rewrites to one statement.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;

use super::cache::{parse_cache_command, rewrite_cache_as_view};
use super::clauses::rewrite_clauses;
use super::inserts::{parse_directory_insert, split_multi_insert};
use super::token_lists::Tokens;
use crate::hiveql::parse::command::Command;
use crate::hiveql::parse::tokens::get_keyword;

/// Parses the statement in `tokens`. `parse` parses a statement that needs no rewrite.
pub fn parse_with_hive_grammar(
    tokens: &[TokenWithSpan],
    dialect: &dyn Dialect,
    parse: &dyn Fn(Tokens) -> Result<Command>,
) -> Result<Command> {
    let parse_single = |tokens: &[TokenWithSpan]| {
        let tokens = rewrite_clauses(tokens, dialect)?;
        parse_directory_insert(&tokens, parse)?.map_or_else(|| parse(tokens), Ok)
    };
    if let Some(view) = rewrite_cache_as_view(tokens) {
        return parse_single(&view);
    }
    if let Some(command) = parse_cache_command(tokens, dialect)? {
        return Ok(command);
    }
    match &split_multi_insert(tokens)?[..] {
        [] => parse_single(tokens),
        [branch] => parse_single(branch),
        _ if get_keyword(tokens, 0) == Keyword::EXPLAIN => {
            not_impl_err!("EXPLAIN of more than one INSERT is not supported: explain each one")
        }
        branches => {
            let commands = branches.iter().map(|branch| parse_single(branch));
            Ok(Command::MultiInsert(commands.collect::<Result<_>>()?))
        }
    }
}
