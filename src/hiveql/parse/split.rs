//! Splits script text into statements.
//!
//! The SQL tokenizer is unsuitable: `SET` and `source` take raw text, `${...}` is not SQL, and an
//! invalid statement must not prevent earlier statements from running.

use crate::common::config::Dialect;

/// The text up to a semicolon, with comments replaced by whitespace and hints preserved.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct StatementText {
    /// Empty if the input contained only whitespace and comments.
    pub text: String,
    /// Byte offset of `text` in the input.
    pub start: usize,
    /// Number of input bytes consumed, including the semicolon.
    pub end: usize,
    /// False if the input ended before a terminating semicolon, including inside a comment.
    pub is_terminated: bool,
}

/// Returns the first statement of `input`.
pub fn split_first_statement(input: &str, dialect: Dialect) -> StatementText {
    let mut statement = StatementText::default();
    let mut is_raw = false;
    let mut in_properties = false;
    let mut offset = 0;
    while let Some(next_char) = input[offset..].chars().next() {
        let rest = &input[offset..];
        let previous_char = statement.text.chars().next_back().unwrap_or(' ');
        if statement.text.is_empty() {
            statement.start = offset;
        }
        if next_char == ';' {
            statement.end = offset + 1;
            statement.is_terminated = true;
            return statement;
        }
        // Raw values may contain globs (`/data/*`) and apostrophes.
        let allows_comment = !is_raw || previous_char.is_whitespace();
        let length = if allows_comment && let Some(length) = get_comment_length(rest) {
            let comment = &rest[..length];
            if comment.starts_with("/*+") && !statement.text.is_empty() {
                statement.text.push_str(comment);
            } else if !statement.text.is_empty() {
                let to_whitespace = |c| if c == '\n' { c } else { ' ' };
                statement.text.extend(comment.chars().map(to_whitespace));
            }
            length
        } else if allows_comment && rest.starts_with("/*") {
            statement.text.push_str(rest);
            rest.len()
        } else if matches!(next_char, '\'' | '"' | '`')
            && !(is_raw && previous_char.is_alphanumeric())
        {
            // Hive and Spark emit `\'` in comments and properties. `E'..'` is PostgreSQL's escape
            // string syntax.
            let previous_word = get_last_word(&statement.text);
            let has_prefix = |prefix| {
                previous_word.eq_ignore_ascii_case(prefix) && !previous_char.is_whitespace()
            };
            let allows_escapes = match dialect {
                Dialect::Hive => !is_raw && !has_prefix("r"),
                Dialect::DataFusion => {
                    in_properties
                        || previous_word.eq_ignore_ascii_case("comment")
                        || has_prefix("e")
                }
            };
            copy_quoted(
                rest,
                next_char,
                allows_escapes && next_char != '`',
                &mut statement.text,
            )
        } else {
            let length = get_dollar_quoted_length(rest).unwrap_or(next_char.len_utf8());
            if statement.text.is_empty() {
                let word = rest
                    .split(|c: char| !is_word_char(c))
                    .next()
                    .unwrap_or(rest);
                is_raw = ["set", "source"]
                    .iter()
                    .any(|keyword| word.eq_ignore_ascii_case(keyword));
            }
            if matches!(next_char, '(' | ')') {
                let previous_word = get_last_word(&statement.text);
                let is_previous_word = |word: &&str| previous_word.eq_ignore_ascii_case(word);
                in_properties = ["tblproperties", "serdeproperties"]
                    .iter()
                    .any(is_previous_word);
            }
            if !(statement.text.is_empty() && next_char.is_whitespace()) {
                statement.text.push_str(&rest[..length]);
            }
            length
        };
        offset += length;
    }
    statement.end = offset;
    statement
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn get_last_word(text: &str) -> &str {
    let text = text.trim_end();
    &text[text.trim_end_matches(is_word_char).len()..]
}

/// Returns the byte length of the complete comment at the start of `text`. Block comments nest.
fn get_comment_length(text: &str) -> Option<usize> {
    if text.starts_with("--") {
        return Some(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    text.strip_prefix("/*")?;
    let (mut depth, mut offset) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(offset..offset + 2)? {
            b"/*" => (depth, offset) = (depth + 1, offset + 2),
            b"*/" => (depth, offset) = (depth - 1, offset + 2),
            _ => offset += 1,
        }
    }
    Some(offset)
}

fn get_dollar_quoted_length(text: &str) -> Option<usize> {
    let body = text.strip_prefix("$$")?;
    Some(body.find("$$").map_or(text.len(), |end| end + 4))
}

/// Appends the quoted token at the start of `text` to `output`, converting a backslash-escaped
/// quote to a doubled quote. Returns the number of bytes consumed.
fn copy_quoted(text: &str, quote: char, allows_escapes: bool, output: &mut String) -> usize {
    output.push(quote);
    let mut chars = text.char_indices().skip(1).peekable();
    while let Some((offset, c)) = chars.next() {
        if c == '\\' && allows_escapes {
            match chars.next() {
                Some((_, escaped)) if escaped == quote => output.extend([quote, quote]),
                Some((_, escaped)) => output.extend([c, escaped]),
                None => output.push(c),
            }
            continue;
        }
        output.push(c);
        if c == quote {
            match chars.next_if(|&(_, next_char)| next_char == quote) {
                Some(_) => output.push(quote),
                None => return offset + 1,
            }
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unquoted_semicolon_terminates_statement() {
        for (input, expected) in [
            ("-- it's; no\n /* a; /* b */ ; */ SELECT 1; x", "SELECT 1"),
            (
                "SELECT ';', \";\", `;`, $$;$$; x",
                "SELECT ';', \";\", `;`, $$;$$",
            ),
            ("SELECT '\\'; SELECT ''", "SELECT '\\'"),
            ("SELECT /*+ A(b) */ 1 --;\n;", "SELECT /*+ A(b) */ 1    \n"),
            ("-- a\rSELECT 1;", "SELECT 1"),
            ("set x=/data/*; -- */", "set x=/data/*"),
            ("SET x=it's; SET y='", "SET x=it's"),
            ("SET x='a;b'; y", "SET x='a;b'"),
            ("x COMMENT 'it\\'s;' ;", "x COMMENT 'it''s;' "),
            (
                "x TBLPROPERTIES ('a'='\\';\\\\');",
                "x TBLPROPERTIES ('a'=''';\\\\')",
            ),
        ] {
            let statement = split_first_statement(input, Dialect::DataFusion);
            assert_eq!(
                (statement.text.as_str(), statement.is_terminated),
                (expected, true)
            );
        }
    }

    #[test]
    fn unclosed_quote_or_comment_leaves_statement_unterminated() {
        for input in ["SELECT ';", "SELECT 1 /* ;", "/* ;", "SELECT 1 -- ;"] {
            let statement = split_first_statement(input, Dialect::Hive);
            assert!(
                !statement.is_terminated && !statement.text.is_empty(),
                "{input}"
            );
        }
    }
}
