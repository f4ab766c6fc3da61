//! Rewrites `LATERAL VIEW` to a join, because sqlparser accepts it only after the last join.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::token_lists::{Tokens, build_tokens, get_token};
use crate::hiveql::parse::tokens::{get_group_length, get_keyword};

/// Converts `LATERAL VIEW [OUTER] f(..) [alias] [[AS] column, ..]` at the start of `tokens` to `JOIN
/// TABLE(f(..)) AS alias (column, ..)`. Returns that, and the number of tokens that it replaces.
pub fn rewrite_lateral_view(tokens: &[TokenWithSpan]) -> Result<(Tokens, usize)> {
    let span = tokens[0].span;
    let is_outer = get_keyword(tokens, 2) == Keyword::OUTER;
    let name_index = 2 + usize::from(is_outer);
    let arguments = tokens.get(name_index + 1..).unwrap_or_default();
    let (Token::Word(name), Some(length)) =
        (get_token(tokens, name_index), get_group_length(arguments))
    else {
        return plan_err!("LATERAL VIEW requires a call of a generator, such as explode(..)");
    };
    let mut name = name.value.to_lowercase();
    // The other generators return a row for every input row.
    if is_outer && matches!(name.as_str(), "explode" | "posexplode" | "inline") {
        name.push_str("_outer");
    }
    let mut output = build_tokens("JOIN TABLE (", span);
    output.push(TokenWithSpan::new(Token::make_word(&name, None), span));
    output.extend_from_slice(&arguments[..length]);
    output.extend(build_tokens(") AS", span));

    let is_word = |index| matches!(get_token(tokens, index), Token::Word(_));
    let is_name = |index| {
        let keyword = get_keyword(tokens, index);
        is_word(index) && keyword != Keyword::AS && !RESERVED_FOR_TABLE_ALIAS.contains(&keyword)
    };
    let mut index = name_index + 1 + length;
    if is_name(index) || is_word(index) && get_keyword(tokens, index + 1) == Keyword::AS {
        output.push(tokens[index].clone());
        index += 1;
    } else {
        let alias = format!("__lateral_view_{}_{}", span.start.line, span.start.column);
        output.extend(build_tokens(&alias, span));
    }
    let has_as = get_keyword(tokens, index) == Keyword::AS;
    index += usize::from(has_as);
    if is_name(index) || has_as && is_word(index) {
        let start = index;
        index += 1;
        while *get_token(tokens, index) == Token::Comma && is_word(index + 1) {
            index += 2;
        }
        output.extend(build_tokens("(", span));
        output.extend_from_slice(&tokens[start..index]);
        output.extend(build_tokens(")", span));
    }
    Ok((output, index))
}
