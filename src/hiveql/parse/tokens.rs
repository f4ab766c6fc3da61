//! Tokenizes a statement, and rewrites the Hive syntax that DataFusion's dialect lacks.
//!
//! sqlparser's Hive dialect is unsuitable: it drops hints and lacks much of DataFusion's SQL.

use datafusion::common::Result;
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, Whitespace,
};

use super::hive::normalize_tokens;
use crate::hiveql::limits::check_nesting;
use crate::hiveql::position::Position;

/// Tokenizes `text`. Token spans are relative to the script, in which `text` begins at `start`.
pub(super) fn tokenize(
    text: &str,
    start: &Position,
    dialect: &dyn Dialect,
    is_hive: bool,
) -> Result<Vec<TokenWithSpan>> {
    let offset_location = |location: &mut Location| {
        location.column += if location.line == 1 {
            start.column - 1
        } else {
            0
        };
        location.line += start.line - 1;
    };
    let tokens = Tokenizer::new(dialect, text)
        .with_unescape(!is_hive)
        .tokenize_with_location();
    let mut tokens = tokens.map_err(|mut error| {
        offset_location(&mut error.location);
        ParserError::from(error)
    })?;
    for token in &mut tokens {
        offset_location(&mut token.span.start);
        offset_location(&mut token.span.end);
    }
    tokens.retain(|token| match &token.token {
        Token::Whitespace(space) => matches!(space, Whitespace::MultiLineComment(_)),
        _ => true,
    });
    if is_hive {
        tokens = normalize_tokens(tokens);
    }
    check_nesting(&tokens)?;
    Ok(rewrite_tokens(&tokens))
}

fn rewrite_tokens(mut tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut output = Vec::with_capacity(tokens.len());
    while let Some(first) = tokens.first() {
        let consumed_count = match (get_keyword(tokens, 0), get_keyword(tokens, 1)) {
            // Drop `CROSS`: a plain `JOIN` is equivalent and also accepts a condition.
            (Keyword::CROSS, Keyword::JOIN) => 1,
            (Keyword::EXPLAIN, Keyword::EXTENDED) => {
                let verbose = TokenWithSpan::new(Token::make_keyword("VERBOSE"), tokens[1].span);
                output.extend([first.clone(), verbose]);
                2
            }
            (Keyword::TABLESAMPLE, _) if let Some(length) = get_group_length(&tokens[1..]) => {
                let (sample, rest) = tokens.split_at(1 + length);
                let alias = &rest[..get_alias_length(rest)];
                output.extend_from_slice(alias);
                push_sample(sample, &mut output);
                sample.len() + alias.len()
            }
            // `INSERT INTO t PARTITION (..) (columns)`: the parser expects the column list first.
            (Keyword::PARTITION, _)
                if let Some(length) = get_group_length(&tokens[1..])
                    && let (partition, rest) = tokens.split_at(1 + length)
                    && let Some(columns) = match_column_list(rest) =>
            {
                output.extend_from_slice(columns);
                output.extend_from_slice(partition);
                partition.len() + columns.len()
            }
            _ => {
                output.push(first.clone());
                1
            }
        };
        tokens = &tokens[consumed_count..];
    }
    output
}

/// Returns the keyword at `index`, or `NoKeyword`.
pub(super) fn get_keyword(tokens: &[TokenWithSpan], index: usize) -> Keyword {
    match tokens.get(index).map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Returns the token count of the parenthesized group at the start of `tokens`.
pub(super) fn get_group_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen if depth == 1 => return Some(index + 1),
            _ if depth == 0 => return None,
            Token::RParen => depth -= 1,
            _ => {}
        }
    }
    None
}

fn match_column_list(tokens: &[TokenWithSpan]) -> Option<&[TokenWithSpan]> {
    let list = &tokens[..get_group_length(tokens)?];
    let is_item = |item: &[TokenWithSpan; 2]| {
        matches!(item[0].token, Token::LParen | Token::Comma)
            && matches!(item[1].token, Token::Word(_))
    };
    (list.len() % 2 == 1 && list.as_chunks().0.iter().all(is_item)).then_some(list)
}

/// Returns the token count of the alias at the start of `tokens`. In Hive, the alias follows
/// `TABLESAMPLE`.
fn get_alias_length(tokens: &[TokenWithSpan]) -> usize {
    match tokens.first().map(|token| &token.token) {
        Some(Token::Word(word)) if word.keyword == Keyword::AS => tokens.len().min(2),
        Some(Token::Word(word)) => usize::from(
            !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword)
                && !matches!(word.keyword, Keyword::REPEATABLE | Keyword::SEED),
        ),
        _ => 0,
    }
}

/// Appends `sample` to `output`, converting Hive's `ON` list to a tuple because the parser accepts
/// only one expression.
fn push_sample(sample: &[TokenWithSpan], output: &mut Vec<TokenWithSpan>) {
    let Some(on_index) = (0..sample.len()).find(|&index| get_keyword(sample, index) == Keyword::ON)
    else {
        return output.extend_from_slice(sample);
    };
    output.extend_from_slice(&sample[..=on_index]);
    output.push(TokenWithSpan::new(Token::LParen, sample[on_index].span));
    output.extend_from_slice(&sample[on_index + 1..]);
    output.extend(sample.last().cloned());
}
