//! Shortens DataFusion's errors for unsupported syntax, which contain a dump of a syntax tree or
//! the whole statement.

use std::sync::{Arc, LazyLock};

use datafusion::common::DataFusionError;
use itertools::Itertools;
use regex::Regex;

/// Matches the `Debug` output of a node with fields, and captures the name of its outermost node.
static TREE_PATTERN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"(?s)(?:Some\(|\[)*\b([A-Z][A-Za-z]*)(?:\(\[?[A-Z][A-Za-z]*)* \{\s+[a-z_]+: .*")
});

/// Returns `error` with each dump replaced by the name of the construct.
pub(super) fn shorten_error(error: DataFusionError) -> DataFusionError {
    use DataFusionError::*;
    match error {
        Context(context, cause) => Context(context, Box::new(shorten_error(*cause))),
        Diagnostic(diagnostic, cause) => Diagnostic(diagnostic, Box::new(shorten_error(*cause))),
        Collection(errors) => Collection(errors.into_iter().map(shorten_error).collect()),
        Shared(cause) => Arc::try_unwrap(cause).map_or_else(Shared, shorten_error),
        NotImplemented(message) => NotImplemented(shorten_message(&message).unwrap_or(message)),
        // Other errors may quote data, so they are shortened only if they have a source position.
        Plan(ref message) | Internal(ref message) | Execution(ref message)
            if message.contains("span: Span(")
                && let Some(message) = shorten_message(message) =>
        {
            NotImplemented(message)
        }
        error => error,
    }
}

fn shorten_message(message: &str) -> Option<String> {
    if let Some(statement) = message.strip_prefix("Unsupported SQL statement: ") {
        let words = statement.split_whitespace();
        let mut keywords = words
            .take_while(|word| word.bytes().all(|byte| byte.is_ascii_uppercase()))
            .take(3);
        return Some(format!(
            "the statement {} is not supported",
            keywords.join(" ")
        ));
    }
    let captures = TREE_PATTERN.as_ref().ok()?.captures(message)?;
    let (prefix, name) = (
        &message[..captures.get(0)?.start()],
        to_keywords(&captures[1]),
    );
    Some(match prefix {
        _ if prefix.contains("ast node") => format!("{name} is not supported"),
        _ if prefix.starts_with("Physical plan") => {
            format!("{name} is not supported in this clause")
        }
        _ => format!("{prefix}{name}"),
    })
}

/// Converts `MatchRecognize` to `MATCH RECOGNIZE`.
fn to_keywords(name: &str) -> String {
    let (mut keywords, mut follows_lowercase) = (String::new(), false);
    for letter in name.chars() {
        keywords.extend((follows_lowercase && letter.is_ascii_uppercase()).then_some(' '));
        keywords.push(letter.to_ascii_uppercase());
        follows_lowercase = letter.is_ascii_lowercase();
    }
    keywords
}
