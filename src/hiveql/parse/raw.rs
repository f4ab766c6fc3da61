//! `SET`, `RESET` and `source`, which take raw text as they do in Hive.

use crate::common::config::ZONE_KEYS;

#[derive(Debug)]
pub enum SetCommand {
    Assign { key: String, value: String },
    Show(String),
    List { include_all: bool },
    Reset(Vec<String>),
}

impl SetCommand {
    /// Parses `SET TIME ZONE 'zone'` as an assignment to Spark's setting.
    pub fn parse_time_zone(text: &str) -> Option<Self> {
        let value = ["set", "time", "zone"]
            .into_iter()
            .try_fold(text, strip_keyword)?;
        let (key, value) = (ZONE_KEYS[0].to_owned(), value.to_owned());
        Some(Self::Assign { key, value })
    }
    /// Returns `None` if `text` should go to the SQL parser, which handles `SET TIME ZONE` and `SET
    /// a TO b`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(keys) = strip_keyword(text, "reset") {
            let keys = keys.split_whitespace().map(str::to_owned);
            return Some(Self::Reset(keys.collect()));
        }
        let rest = strip_keyword(text, "set")?;
        let (key, value) = rest.split_once('=').unzip();
        let key = key.unwrap_or(rest).trim().trim_matches('`').to_owned();
        Some(match (key.as_str(), value) {
            (key, _) if key.contains(char::is_whitespace) => return None,
            ("", None) => Self::List { include_all: false },
            ("-v", None) => Self::List { include_all: true },
            (_, None) => Self::Show(key),
            (_, Some(value)) => Self::Assign {
                key,
                value: value.trim().to_owned(),
            },
        })
    }
}

/// Returns the trimmed remainder of `text` if its first word is `keyword`.
pub fn strip_keyword<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    first.eq_ignore_ascii_case(keyword).then(|| rest.trim())
}

/// Removes enclosing single or double quotes from `value`, and unescapes doubled quotes.
pub fn unquote(value: &str) -> String {
    let strip_quotes = |quote: &str| {
        let unquoted = value.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(unquoted.replace(&quote.repeat(2), quote))
    };
    strip_quotes("'")
        .or_else(|| strip_quotes("\""))
        .unwrap_or_else(|| value.to_owned())
}
