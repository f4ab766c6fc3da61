//! Parses identifiers, strings and partition values with Hive's rules.

use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, ObjectName, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::command::Partition;

/// Lowercases `ident`, because Hive identifiers are case-insensitive even in backticks. Double
/// quotes preserve case, as in DataFusion.
pub fn normalize_ident(ident: &Ident) -> String {
    match ident.quote_style {
        Some('"') => ident.value.clone(),
        _ => ident.value.to_lowercase(),
    }
}

pub(super) fn parse_name(parser: &mut Parser) -> Result<String> {
    Ok(normalize_ident(&parser.parse_identifier()?))
}

pub(super) fn parse_table_name(parser: &mut Parser) -> Result<ObjectName> {
    Ok(parser.parse_object_name(false)?)
}

/// Consumes the next token if it is the unquoted word `expected`. Used for keywords that sqlparser
/// does not define.
pub(super) fn consume_word(parser: &mut Parser, expected: &str) -> bool {
    let is_match = matches!(&parser.peek_token_ref().token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected));
    if is_match {
        parser.advance_token();
    }
    is_match
}

/// Parses `(item, ...)`.
pub(super) fn parse_list<T>(
    parser: &mut Parser,
    mut parse_item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = vec![parse_item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(parse_item(parser)?);
    }
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// Parses a single- or double-quoted string. Backslashes are preserved, because paths may contain
/// them.
pub(super) fn parse_string(parser: &mut Parser) -> Result<String> {
    let token = parser.next_token();
    match token.token {
        Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) => Ok(text),
        Token::Word(word) if word.quote_style == Some('"') => Ok(word.value),
        _ => Ok(parser.expected("a quoted string", token)?),
    }
}

/// Like [`parse_string`], but decodes escape sequences such as `\t`, `\001` and `\u0001`.
pub(super) fn parse_escaped_string(parser: &mut Parser) -> Result<String> {
    Ok(unescape(&parse_string(parser)?))
}

/// Decodes Spark's escape sequences. `\%` and `\_` are kept for `LIKE`.
pub fn unescape(mut text: &str) -> String {
    let mut output = String::new();
    while let Some((before, rest)) = text.split_once('\\') {
        let parse_digits = |digits: Option<&str>, radix| {
            u32::from_str_radix(digits.filter(|digits| !digits.starts_with('+'))?, radix).ok()
        };
        let parse_code_point = |digits, radix| char::from_u32(parse_digits(digits, radix)?);
        let parse_surrogate_pair = || {
            let low = rest.get(5..11)?.strip_prefix(r"\u");
            let units = [parse_digits(rest.get(1..5), 16)?, parse_digits(low, 16)?];
            char::decode_utf16(units.map(|unit| unit as u16))
                .next()?
                .ok()
        };
        let (c, length) = match rest.chars().next() {
            Some('u') if let Some(c) = parse_code_point(rest.get(1..5), 16) => (c, 5),
            Some('u') if let Some(c) = parse_surrogate_pair() => (c, 11),
            Some('U') if let Some(c) = parse_code_point(rest.get(1..9), 16) => (c, 9),
            Some('%' | '_') => ('\\', 0),
            Some('Z') => ('\x1a', 1),
            Some('0' | '1') if let Some(c) = parse_code_point(rest.get(..3), 8) => (c, 3),
            Some('0') => ('\0', 1),
            Some('b') => ('\x08', 1),
            Some('n') => ('\n', 1),
            Some('r') => ('\r', 1),
            Some('t') => ('\t', 1),
            Some(other) => (other, other.len_utf8()),
            None => ('\\', 0),
        };
        output.push_str(before);
        output.push(c);
        text = &rest[length..];
    }
    output + text
}

/// Parses `('key' = 'value', ...)`. As in Spark, the quotes and the `=` are optional.
pub(super) fn parse_properties(parser: &mut Parser) -> Result<Vec<(String, String)>> {
    fn parse_key_or_value(parser: &mut Parser) -> Result<String> {
        match parser.peek_token().token {
            Token::Number(..) => Ok(parser.next_token().to_string()),
            Token::Word(word) if word.quote_style.is_none() => {
                Ok(parser.parse_object_name(false)?.to_string())
            }
            _ => parse_escaped_string(parser),
        }
    }
    parse_list(parser, |parser| {
        let key = parse_key_or_value(parser)?;
        let _ = parser.consume_token(&Token::Eq);
        Ok((key, parse_key_or_value(parser)?))
    })
}

/// Parses the items of a `PARTITION` clause. Values remain strings until they are cast to the
/// column type, so `month=01` keeps its leading zero.
pub fn parse_partition_spec(items: Vec<Expr>) -> Result<Partition> {
    let parse_item = |item: Expr| match &item {
        Expr::Identifier(column) => Ok((normalize_ident(column), None)),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } if let Expr::Identifier(column) = left.as_ref() => {
            let value = get_constant_text(right).ok_or_else(|| {
                plan_datafusion_err!("PARTITION ({item}) requires a constant value")
            })?;
            Ok((normalize_ident(column), Some(ScalarValue::Utf8(value))))
        }
        _ => plan_err!("PARTITION expects column = value, found {item}"),
    };
    items.into_iter().map(parse_item).collect()
}

/// Returns the text of a constant `expr`, `Some(None)` for NULL, or `None` if it is not a constant.
fn get_constant_text(expr: &Expr) -> Option<Option<String>> {
    Some(match expr {
        Expr::Identifier(ident) if ident.quote_style == Some('"') => Some(ident.value.clone()),
        Expr::TypedString(typed) => Some(typed.value.value.clone().into_string()?),
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Some(format!("-{}", get_constant_text(expr)??)),
        Expr::Value(value) => match &value.value {
            Value::Null => None,
            Value::Number(digits, _) => {
                Some(digits.trim_end_matches(char::is_alphabetic).to_owned())
            }
            Value::Boolean(flag) => Some(flag.to_string()),
            other => Some(other.clone().into_string()?),
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn unescape_decodes_hive_escape_sequences() {
        let unescaped = super::unescape(r"\t\001\u0002\\N\054\;é\é\");
        assert_eq!(unescaped, "\t\x01\x02\\N,;éé\\");
    }
}
