//! Parses Spark's interval literals into the form `INTERVAL '1 DAY 2 HOUR'`.

use datafusion::sql::sqlparser::ast::{Expr, Interval, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

/// The units in descending order, except the last three, which `TO` does not accept.
const UNITS: [&str; 9] = [
    "YEAR",
    "MONTH",
    "DAY",
    "HOUR",
    "MINUTE",
    "SECOND",
    "WEEK",
    "MILLISECOND",
    "MICROSECOND",
];

/// Returns `None`, and consumes nothing, unless a value and a unit follow `INTERVAL`.
pub(super) fn parse_interval(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let first_term = parser.maybe_parse(|parser| {
        parser.advance_token();
        parse_term(parser)
    })?;
    let Some(first_term) = first_term else {
        return Ok(None);
    };
    let mut terms = vec![first_term];
    if parser.parse_keyword(Keyword::TO) {
        let last_unit = parse_unit(parser)?;
        let (value, first_unit) = &terms[0];
        terms = split_fields(value, *first_unit, last_unit).ok_or_else(|| {
            let (first, last) = (UNITS[*first_unit], UNITS[last_unit]);
            ParserError::ParserError(format!(
                "'{value}' is not a valid INTERVAL {first} TO {last}"
            ))
        })?;
    } else {
        while let Some(term) = parser.maybe_parse(parse_term)? {
            terms.push(term);
        }
    }
    let text = terms
        .iter()
        .map(|(value, unit)| format!("{value} {}", UNITS[*unit]))
        .join(" ");
    Ok(Some(Expr::Interval(Interval {
        value: Expr::value(Value::SingleQuotedString(text)).into(),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    })))
}

/// Parses a signed value and its unit, as an index into [`UNITS`].
fn parse_term(parser: &mut Parser) -> Result<(String, usize), ParserError> {
    let is_negative = !parser.consume_token(&Token::Plus) && parser.consume_token(&Token::Minus);
    let token = parser.next_token();
    let (Token::Number(value, _)
    | Token::SingleQuotedString(value)
    | Token::DoubleQuotedString(value)) = &token.token
    else {
        return parser.expected("the value of an interval", token);
    };
    let value = value.trim().trim_start_matches('+');
    let value = match (is_negative, value.strip_prefix('-')) {
        (false, _) => value.to_owned(),
        (true, Some(magnitude)) => magnitude.to_owned(),
        (true, None) => format!("-{value}"),
    };
    Ok((value, parse_unit(parser)?))
}

fn parse_unit(parser: &mut Parser) -> Result<usize, ParserError> {
    let token = parser.next_token();
    let name = token.to_string().to_ascii_uppercase();
    match UNITS
        .iter()
        .position(|unit| *unit == name.strip_suffix('S').unwrap_or(&name))
    {
        Some(index) => Ok(index),
        None => parser.expected("the unit of an interval", token),
    }
}

/// Splits a value such as `-1 02:03` into one term for each unit from `first_unit` to `last_unit`.
fn split_fields(value: &str, first_unit: usize, last_unit: usize) -> Option<Vec<(String, usize)>> {
    let (sign, magnitude) = value
        .strip_prefix('-')
        .map_or(("", value), |magnitude| ("-", magnitude));
    let fields = magnitude.split(['-', ' ', ':']).collect_vec();
    let is_valid_range = matches!((first_unit, last_unit), (0, 1) | (2..=4, 3..=5));
    let has_valid_fields = fields
        .iter()
        .zip(first_unit..)
        .skip(1)
        .all(|(field, unit)| {
            let limit = match unit {
                1 => 12.0,
                3 => 24.0,
                _ => 60.0,
            };
            field.parse().is_ok_and(|field: f64| field < limit)
        });
    (is_valid_range && has_valid_fields && first_unit + fields.len() == last_unit + 1).then(|| {
        fields
            .iter()
            .map(|field| format!("{sign}{field}"))
            .zip(first_unit..)
            .collect()
    })
}
