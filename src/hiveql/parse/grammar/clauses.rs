//! Rewrites the clauses of queries and windows, one level of parentheses at a time.

use datafusion::common::Result;
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lateral_view::rewrite_lateral_view;
use super::token_lists::{
    Tokens, build_tokens, find_keyword, get_token, iterate_top_level, starts_query,
};
use crate::hiveql::parse::tokens::{get_group_length, get_keyword};
use crate::hiveql::stack::with_large_stack;

pub fn rewrite_clauses(tokens: &[TokenWithSpan], dialect: &dyn Dialect) -> Result<Tokens> {
    let mut tokens = rewrite_level(tokens, AS, dialect)?;
    // Spark makes the `AS` of `CREATE TABLE .. AS SELECT` optional.
    let query_index = iterate_top_level(&tokens).find(|&index| starts_query(&tokens[index..]));
    if let (CREATE, Some(index)) = (get_keyword(&tokens, 0), query_index)
        && get_keyword(&tokens, index - 1) != AS
        && matches!(
            (get_keyword(&tokens, index), get_keyword(&tokens, index + 2)),
            (SELECT, _) | (WITH, AS)
        )
        && find_keyword(&tokens[..index], &[USING, STORED]).is_some()
    {
        tokens.splice(index..index, build_tokens("AS", tokens[index].span));
    }
    Ok(tokens)
}

/// Rewrites the contents of the parentheses that follow the keyword `opener`.
fn rewrite_level(
    tokens: &[TokenWithSpan],
    opener: Keyword,
    dialect: &dyn Dialect,
) -> Result<Tokens> {
    let tokens = rewrite_groups(tokens, dialect)?;
    let is_window = matches!(opener, OVER | AS)
        && (get_keyword(&tokens, 1) == BY
            || get_keyword(&tokens, 2) == BY && !starts_query(&tokens));
    let mut level = Level {
        is_window,
        accepts_values: matches!(opener, AS | FROM | JOIN),
        ..Level::default()
    };
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        rest = &rest[level.push_next(rest, dialect)?..];
    }
    level.output.append(&mut level.deferred);
    Ok(level.output)
}

fn rewrite_groups(tokens: &[TokenWithSpan], dialect: &dyn Dialect) -> Result<Tokens> {
    let (mut output, mut index) = (Vec::with_capacity(tokens.len()), 0);
    while let Some(token) = tokens.get(index) {
        output.push(token.clone());
        if let Some(length) = get_group_length(&tokens[index..]) {
            let opener = get_keyword(tokens, index.wrapping_sub(1));
            output.extend(rewrite_level(
                &tokens[index + 1..index + length - 1],
                opener,
                dialect,
            )?);
            index += length - 1;
        } else {
            index += 1;
        }
    }
    Ok(output)
}

/// The rewritten tokens of one level. The indices refer to `output`.
#[derive(Default)]
struct Level {
    output: Tokens,
    is_window: bool,
    /// Whether `VALUES` is a keyword here even without a preceding `FROM` or `JOIN`.
    accepts_values: bool,
    /// The start of the right input of the last `JOIN`.
    join_input_index: Option<usize>,
    /// The start of the current `SELECT`'s `HAVING`, `WINDOW` or `QUALIFY`.
    having_index: Option<usize>,
    /// The start of a parenthesized query, if it was the last item.
    subquery_index: Option<usize>,
    has_select: bool,
    /// The clauses from `having_index`, which sqlparser expects after `DISTRIBUTE BY` and `SORT BY`.
    deferred: Tokens,
}

impl Level {
    /// Appends the rewritten construct at the start of `tokens`, and returns its token count.
    fn push_next(&mut self, tokens: &[TokenWithSpan], dialect: &dyn Dialect) -> Result<usize> {
        let (span, last_index) = (tokens[0].span, self.output.len().wrapping_sub(1));
        let previous = get_keyword(&self.output, last_index);
        let is_name = matches!(previous, BY | AS)
            || matches!(
                get_token(&self.output, last_index),
                Token::Comma | Token::Period
            );
        let subquery_index = self.subquery_index.take();
        if let Some(length) = get_group_length(tokens) {
            self.subquery_index = starts_query(tokens).then_some(self.output.len());
            self.output.extend_from_slice(&tokens[..length]);
            return Ok(length);
        }
        let mut token = tokens[0].clone();
        match (get_keyword(tokens, 0), get_keyword(tokens, 1)) {
            (LATERAL, VIEW) => return self.push_lateral_view(tokens),
            (VALUES, _)
                if (self.accepts_values || matches!(previous, FROM | JOIN))
                    && let Some((values, length)) = parenthesize_rows(tokens, dialect) =>
            {
                let is_relation = matches!(previous, FROM | JOIN);
                self.output
                    .extend(build_tokens("(", span).into_iter().filter(|_| is_relation));
                self.output.extend(values);
                self.output
                    .extend(build_tokens(")", span).into_iter().filter(|_| is_relation));
                return Ok(length);
            }
            (DISTRIBUTE | CLUSTER, BY) if self.is_window => {
                token.token = Token::make_keyword("PARTITION")
            }
            (SORT, BY) if self.is_window => token.token = Token::make_keyword("ORDER"),
            (DISTRIBUTE | CLUSTER | SORT, BY) => {
                if let Some(index) = self.having_index.take() {
                    self.deferred = self.output.split_off(index);
                    self.join_input_index = None;
                } else if let Some(index) = subquery_index.filter(|_| !self.has_select) {
                    let select = build_tokens("SELECT * FROM", self.output[index].span);
                    self.output.splice(index..index, select);
                }
            }
            (JOIN, _) => self.join_input_index = Some(self.output.len() + 1),
            (SELECT, _) => {
                (self.has_select, self.accepts_values, self.having_index) = (true, false, None)
            }
            // Only other databases reserve these words.
            (TOP | SAMPLE | START | OPEN | OUTPUT, next)
                if !matches!(next, WITH | TRANSACTION | BERNOULLI | SYSTEM)
                    && !matches!(get_token(tokens, 1), Token::Number(..) | Token::LParen)
                    && let Token::Word(word) = &mut token.token =>
            {
                word.keyword = NoKeyword;
            }
            _ if is_name => {}
            (keyword @ (HAVING | QUALIFY | WINDOW), _)
                if keyword != WINDOW || get_keyword(tokens, 2) == AS =>
            {
                self.having_index.get_or_insert(self.output.len());
                self.output.append(&mut self.deferred);
            }
            (UNION | EXCEPT | INTERSECT | MINUS, _)
                if *get_token(&self.output, last_index) != Token::Mul =>
            {
                (self.has_select, self.having_index) = (false, None);
                self.output.append(&mut self.deferred);
            }
            (LIMIT | OFFSET, _) | (ORDER, BY) => self.output.append(&mut self.deferred),
            _ => {}
        }
        self.output.push(token);
        Ok(1)
    }

    fn push_lateral_view(&mut self, tokens: &[TokenWithSpan]) -> Result<usize> {
        let (join, length) = rewrite_lateral_view(tokens)?;
        self.output.extend(join);
        // In `a JOIN b LATERAL VIEW .. ON ..`, the view is part of the join's right input.
        if let (ON | USING, Some(index)) = (get_keyword(tokens, length), self.join_input_index) {
            self.output
                .splice(index..index, build_tokens("(", tokens[0].span));
            self.output.extend(build_tokens(")", tokens[0].span));
        }
        Ok(length)
    }
}

/// Converts `VALUES 1, 2` at the start of `tokens` to `VALUES (1), (2)`, and also returns the
/// number of tokens replaced. Returns `None` if `VALUES` is a name.
fn parenthesize_rows(tokens: &[TokenWithSpan], dialect: &dyn Dialect) -> Option<(Tokens, usize)> {
    let starts_row = match (get_token(tokens, 1), get_token(tokens, 2)) {
        (Token::Word(word), next) => {
            matches!(
                word.keyword,
                NULL | TRUE | FALSE | CASE | DATE | TIMESTAMP | INTERVAL
            ) || word.keyword != ROW && *next == Token::LParen
        }
        (Token::Number(..) | Token::SingleQuotedString(_) | Token::DoubleQuotedString(_), _) => {
            true
        }
        (token, _) => matches!(token, Token::LParen | Token::Minus),
    };
    if !starts_row {
        return None;
    }
    let span = tokens[0].span;
    let (mut output, mut index) = (vec![tokens[0].clone()], 1);
    let mut parser = None;
    loop {
        let ends_row = |length: &usize| {
            matches!(
                get_token(tokens, index + length),
                Token::Comma | Token::Word(_) | Token::EOF
            )
        };
        if let Some(length) = get_group_length(&tokens[index..]).filter(ends_row) {
            output.extend_from_slice(&tokens[index..index + length]);
            index += length;
        } else {
            let parser = parser.get_or_insert_with(|| {
                Parser::new(dialect).with_tokens_with_locations(tokens.to_vec())
            });
            while parser.index() < index {
                parser.next_token_no_skip();
            }
            with_large_stack(|| parser.parse_expr().map(drop)).ok()?;
            output.extend(build_tokens("(", span));
            output.extend_from_slice(tokens.get(index..parser.index())?);
            output.extend(build_tokens(")", span));
            index = parser.index();
        }
        // After a comma, a name is the next item of `FROM`.
        let is_name = matches!(get_token(tokens, index + 1), Token::Word(word) if word.keyword == NoKeyword)
            && *get_token(tokens, index + 2) != Token::LParen;
        if *get_token(tokens, index) != Token::Comma || is_name {
            return Some((output, index));
        }
        output.push(tokens[index].clone());
        index += 1;
    }
}
