//! `parse_url`, and the encoding of HTML forms.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ScalarUDF;
use datafusion_spark::function::url as spark;
use percent_encoding::percent_decode_str;

use super::regex::Patterns;
use super::rows::{RETURNS_STRING, Rows, Strings, delegate_call, take_strings};
use super::uri::parse_uri;
use crate::dialect::functions::scalar::{
    Call, Parameters, STRING_TYPE, define_function, define_pattern_function,
};

pub fn define_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_pattern_function(
            &["parse_url", "try_parse_url"],
            Parameters::Fixed(vec![STRING_TYPE; 3], 2),
            RETURNS_STRING,
            compute_parse_url,
        ),
        define_function(&["url_encode"], take_strings(1), RETURNS_STRING, |call| {
            delegate_call(call, &spark::url_encode())
        }),
        define_function(&["url_decode"], take_strings(1), RETURNS_STRING, |call| {
            decode_urls(call, true)
        }),
        define_function(
            &["try_url_decode"],
            take_strings(1),
            RETURNS_STRING,
            |call| decode_urls(call, false),
        ),
    ]
}

fn compute_parse_url(call: &Call) -> Result<ArrayRef> {
    let (urls, parts) = (Strings::read(call, 0)?, Strings::read(call, 1)?);
    let (keys, mut patterns) = (Strings::read_all(call, 2)?, Patterns::new(call));
    Rows::new(call).try_map::<StringViewArray, _>(|row| {
        let Some(uri) = parse_uri(urls.get(row)) else {
            return Ok(None);
        };
        Ok(match (parts.get(row), keys.first(), uri.query) {
            ("QUERY", Some(keys), Some(query)) => {
                find_parameter(query, keys.get(row), &mut patterns)?
            }
            ("QUERY", None, query) => query,
            ("PROTOCOL", None, _) => uri.scheme,
            ("AUTHORITY", None, _) => uri.authority,
            ("USERINFO", None, _) => uri.user,
            ("HOST", None, _) => uri.host,
            ("PATH", None, _) => uri.path,
            ("FILE", None, _) => uri.file,
            ("REF", None, _) => uri.fragment,
            _ => None,
        })
    })
}

/// The first value of `key` in `query`. As in Hive and Spark, `key` is a regular expression.
fn find_parameter<'a>(
    query: &'a str,
    key: &str,
    patterns: &mut Patterns,
) -> Result<Option<&'a str>> {
    if key
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Ok(query
            .split('&')
            .find_map(|entry| entry.strip_prefix(key)?.strip_prefix('=')));
    }
    let pattern = patterns.get(&format!("(&|^){key}=([^&]*)"))?;
    if pattern.group_names.len() < 2 {
        return exec_err!("parse_url: cannot use the key '{key}'");
    }
    let found = pattern.find_next(query, &mut 0, true)?;
    Ok(found.map(|found| pattern.get_group(query, &found, 2)))
}

/// An incomplete escape sequence is an error if `is_strict`, and otherwise gives NULL.
fn decode_urls(call: &Call, is_strict: bool) -> Result<ArrayRef> {
    let texts = Strings::read(call, 0)?;
    Rows::new(call).write_strings(|row, output| {
        let text = texts.get(row);
        let is_valid = text.split('%').skip(1).all(|rest| {
            (rest.as_bytes().get(..2))
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
        });
        if !is_valid && is_strict {
            return exec_err!("url_decode: '{text}' has an invalid escape sequence");
        }
        for (index, part) in text.split('+').enumerate() {
            if index > 0 {
                output.push(' ');
            }
            output.push_str(&percent_decode_str(part).decode_utf8_lossy());
        }
        Ok(is_valid)
    })
}
