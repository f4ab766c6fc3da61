//! Normalizes the tokens of literals and quoted identifiers.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The suffixes that give a numeric literal its type.
const NUMBER_SUFFIXES: [&str; 6] = ["Y", "S", "L", "F", "D", "BD"];

/// Rewrites `tokens`, whose quotes and escape sequences the tokenizer left as they were written.
///
/// In the result, a number includes its suffix, `!` is `NOT`, and a string has no escaped quotes.
/// Its other escape sequences remain, because a path keeps its backslashes.
pub fn normalize_tokens(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut output: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(TokenWithSpan { token, mut span }) = tokens.next() {
        let is_period = |token: &TokenWithSpan| token.token == Token::Period;
        let is_name_part =
            output.last().is_some_and(is_period) || tokens.peek().is_some_and(is_period);
        let token = match token {
            Token::SingleQuotedString(text) => {
                Token::SingleQuotedString(unescape_quotes(&text, '\''))
            }
            Token::DoubleQuotedString(text) if is_name_part => {
                Token::make_word(&text.replace("\"\"", "\""), Some('"'))
            }
            Token::DoubleQuotedString(text) => {
                Token::DoubleQuotedString(unescape_quotes(&text, '"'))
            }
            Token::SingleQuotedRawStringLiteral(text)
            | Token::DoubleQuotedRawStringLiteral(text) => {
                Token::SingleQuotedString(text.replace('\\', r"\\"))
            }
            Token::Word(word) if word.quote_style == Some('`') => {
                Token::make_word(&word.value.replace("``", "`"), Some('`'))
            }
            Token::Number(digits, is_long) => {
                let mut suffix = String::from(if is_long { "L" } else { "" });
                if let Some(next) = tokens.peek().filter(|next| next.span.start == span.end)
                    && let Token::Word(word) = &next.token
                    && word.quote_style.is_none()
                {
                    suffix.push_str(&word.value);
                    span.end = next.span.end;
                    tokens.next();
                }
                match suffix.to_ascii_uppercase() {
                    upper if upper.is_empty() || NUMBER_SUFFIXES.contains(&upper.as_str()) => {
                        Token::Number(digits + &upper, false)
                    }
                    // An identifier may start with a digit.
                    _ => Token::make_word(&(digits + &suffix), None),
                }
            }
            Token::ExclamationMark => Token::make_keyword("NOT"),
            Token::DoubleExclamationMark => {
                output.push(TokenWithSpan::new(Token::make_keyword("NOT"), span));
                Token::make_keyword("NOT")
            }
            other => other,
        };
        output.push(TokenWithSpan::new(token, span));
    }
    output
}

/// Replaces each doubled or backslash-escaped `quote` in `text` with a single one.
fn unescape_quotes(text: &str, quote: char) -> String {
    let (mut output, mut chars) = (String::with_capacity(text.len()), text.chars());
    while let Some(c) = chars.next() {
        match (c == '\\' || c == quote).then(|| chars.next()).flatten() {
            Some(next) if next == quote => output.push(quote),
            next => output.extend([c].into_iter().chain(next)),
        }
    }
    output
}
