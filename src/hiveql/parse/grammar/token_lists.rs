//! Searches and builds token lists.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use crate::hiveql::parse::tokens::{get_group_length, get_keyword};

pub type Tokens = Vec<TokenWithSpan>;

/// Returns the index of each token outside parentheses, and of each outermost `(`.
pub fn iterate_top_level(tokens: &[TokenWithSpan]) -> impl Iterator<Item = usize> {
    let get_next =
        |&index: &usize| Some(index + get_group_length(tokens.get(index..)?).unwrap_or(1));
    std::iter::successors(Some(0), get_next).take_while(|&index| index < tokens.len())
}

/// Returns the index of the first of `keywords` outside parentheses.
pub fn find_keyword(tokens: &[TokenWithSpan], keywords: &[Keyword]) -> Option<usize> {
    iterate_top_level(tokens).find(|&index| keywords.contains(&get_keyword(tokens, index)))
}

/// Returns the token at `index`, or `EOF`.
pub fn get_token(tokens: &[TokenWithSpan], index: usize) -> &Token {
    tokens.get(index).map_or(&Token::EOF, |token| &token.token)
}

/// Returns the tokens of `text`, in which spaces separate words, parentheses and `*`.
pub fn build_tokens(text: &str, span: Span) -> Tokens {
    let to_token = |word| match word {
        "(" => Token::LParen,
        ")" => Token::RParen,
        "*" => Token::Mul,
        word => Token::make_keyword(word),
    };
    let tokens = text.split(' ').map(to_token);
    tokens
        .map(|token| TokenWithSpan::new(token, span))
        .collect()
}

/// Whether `tokens` start with a query, or with one in parentheses.
pub fn starts_query(tokens: &[TokenWithSpan]) -> bool {
    use Keyword::{FROM, SELECT, SERDEPROPERTIES, VALUES, WITH};
    let depth = tokens
        .iter()
        .take_while(|token| token.token == Token::LParen)
        .count();
    matches!(get_keyword(tokens, depth), SELECT | FROM | VALUES | WITH)
        && get_keyword(tokens, depth + 1) != SERDEPROPERTIES
}
