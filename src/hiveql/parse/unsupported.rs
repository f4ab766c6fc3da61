//! Rejects unsupported Hive statements with an error that names them.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{get_group_length, get_keyword};

/// Rejects the statements for which DataFusion would report only a syntax error.
pub(super) fn reject_unsupported(tokens: &[TokenWithSpan]) -> Result<()> {
    let get_word = |index: usize| match tokens.get(index).map(|token| &token.token) {
        Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_uppercase(),
        Some(Token::ExclamationMark) => "!".to_owned(),
        _ => String::new(),
    };
    let is_modifier = |index| matches!(get_keyword(tokens, index), OR | REPLACE | TEMPORARY);
    let object_index = (1..).find(|&index| !is_modifier(index)).unwrap_or(1);
    // DataFusion's `CREATE FUNCTION` has a parameter list, and Hive's has a class name.
    let has_parentheses = || tokens.iter().any(|token| token.token == Token::LParen);
    match (get_word(0).as_str(), get_word(object_index).as_str()) {
        (
            verb @ ("ADD" | "DELETE" | "LIST"),
            kind @ ("JAR" | "JARS" | "FILE" | "FILES" | "ARCHIVE" | "ARCHIVES"),
        ) => {
            return not_impl_err!("{verb} {kind}: Hive Java UDFs and scripts are not supported");
        }
        ("CREATE", "FUNCTION") if !has_parentheses() => {
            return not_impl_err!(
                "CREATE FUNCTION .. AS 'class': Hive Java UDFs are not supported"
            );
        }
        ("CREATE", "GLOBAL") if get_keyword(tokens, object_index + 2) == VIEW => {
            return not_impl_err!("GLOBAL TEMPORARY VIEW is not supported: use TEMPORARY VIEW");
        }
        ("CREATE", "VIEW") if get_keyword(tokens, object_index + 2) == USING => {
            return not_impl_err!(
                "CREATE VIEW .. USING is not supported: use CREATE TEMPORARY TABLE .. USING"
            );
        }
        ("CREATE", "MACRO") => return not_impl_err!("CREATE MACRO is not supported"),
        (command @ ("DFS" | "!"), _) => {
            return not_impl_err!(
                "the command {} is not supported: run it outside the script",
                command.to_lowercase()
            );
        }
        _ => {}
    }
    for index in 0..tokens.len() {
        let Some(length) = get_group_length(&tokens[index..]) else {
            continue;
        };
        let (previous, next) = (index.wrapping_sub(1), index + length);
        match (get_keyword(tokens, next), get_keyword(tokens, next + 1)) {
            (USING, _) | (ROW, FORMAT)
                if get_word(previous) == "TRANSFORM"
                    && get_keyword(tokens, index.wrapping_sub(2)) == SELECT =>
            {
                return not_impl_err!("SELECT TRANSFORM: scripts are not supported");
            }
            (IF, NOT) if get_keyword(tokens, previous) == PARTITION => {
                return not_impl_err!(
                    "IF NOT EXISTS after the PARTITION clause of an INSERT is not supported"
                );
            }
            _ => {}
        }
    }
    Ok(())
}
