//! Parses Hive and Spark column types. sqlparser's type grammar lacks `MAP<k, v>` and `STRUCT<a:
//! t>`.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::literal::{consume_word, parse_list, parse_name, parse_string};
use crate::table::definition::ColumnType;

pub(super) fn parse_column_type(parser: &mut Parser) -> Result<ColumnType> {
    let mut type_parser = TypeParser {
        parser,
        has_pending_close: false,
    };
    let parsed = type_parser.parse_type()?;
    if type_parser.has_pending_close {
        return plan_err!("unmatched '>' after type {parsed}");
    }
    Ok(parsed)
}

struct TypeParser<'a, 'b> {
    parser: &'a mut Parser<'b>,
    /// True if a `>>` token has already closed the enclosing type.
    has_pending_close: bool,
}

impl TypeParser<'_, '_> {
    fn parse_type(&mut self) -> Result<ColumnType> {
        let token = self.parser.next_token();
        Ok(match token.to_string().to_ascii_uppercase().as_str() {
            "BOOLEAN" | "BOOL" => ColumnType::Boolean,
            "TINYINT" | "BYTE" => ColumnType::TinyInt,
            "SMALLINT" | "SHORT" => ColumnType::SmallInt,
            "INT" | "INTEGER" => ColumnType::Int,
            "BIGINT" | "LONG" => ColumnType::BigInt,
            "FLOAT" | "REAL" => ColumnType::Float,
            "DOUBLE" => {
                let _ = self.parser.parse_keyword(Keyword::PRECISION);
                ColumnType::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => match self.parse_parameters()?[..] {
                [] => ColumnType::Decimal(10, 0),
                [precision @ 1..=38] => ColumnType::Decimal(precision as u8, 0),
                [precision @ 1..=38, scale @ 0..=38] => {
                    ColumnType::Decimal(precision as u8, scale as i8)
                }
                _ => return plan_err!("DECIMAL requires precision 1 to 38 and scale 0 to 38"),
            },
            kind @ ("STRING" | "TEXT" | "VARCHAR" | "CHAR") => {
                let string_type = match (kind, &self.parse_parameters()?[..]) {
                    ("STRING" | "TEXT" | "VARCHAR", []) => ColumnType::String,
                    ("VARCHAR", &[length]) => ColumnType::Varchar(length),
                    ("CHAR", &[length]) => ColumnType::Char(length),
                    _ => {
                        return plan_err!(
                            "VARCHAR and CHAR take one length parameter, and STRING takes none"
                        );
                    }
                };
                if self.parser.parse_keyword(Keyword::COLLATE) {
                    expect_binary_collation(self.parser)?;
                }
                string_type
            }
            "BINARY" | "BYTEA" => ColumnType::Binary,
            "DATE" => ColumnType::Date,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => ColumnType::Timestamp,
            "TIMESTAMP_NTZ" => ColumnType::TimestampNtz,
            "ARRAY" => self.parse_angle_bracketed(|type_parser| {
                Ok(ColumnType::Array(type_parser.parse_type()?.into()))
            })?,
            "MAP" => self.parse_angle_bracketed(|type_parser| {
                let key = type_parser.parse_type()?;
                type_parser.parser.expect_token(&Token::Comma)?;
                Ok(ColumnType::Map(
                    key.into(),
                    type_parser.parse_type()?.into(),
                ))
            })?,
            "STRUCT" => self.parse_angle_bracketed(Self::parse_struct_fields)?,
            _ => self.parser.expected("a Hive or Spark type", token)?,
        })
    }

    fn parse_struct_fields(&mut self) -> Result<ColumnType> {
        let mut fields = Vec::new();
        loop {
            let name = parse_name(self.parser)?;
            let _ = self.parser.consume_token(&Token::Colon);
            fields.push((name, self.parse_type()?));
            if !self.has_pending_close {
                let _ = self.parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]);
                if self.parser.parse_keyword(Keyword::COMMENT) {
                    parse_string(self.parser)?;
                }
            }
            if self.has_pending_close || !self.parser.consume_token(&Token::Comma) {
                return Ok(ColumnType::Struct(fields));
            }
        }
    }

    fn parse_angle_bracketed(
        &mut self,
        parse_inner: impl FnOnce(&mut Self) -> Result<ColumnType>,
    ) -> Result<ColumnType> {
        self.parser.expect_token(&Token::Lt)?;
        let parsed = parse_inner(self)?;
        if !std::mem::take(&mut self.has_pending_close) {
            self.has_pending_close = self.parser.consume_token(&Token::ShiftRight);
            if !self.has_pending_close {
                self.parser.expect_token(&Token::Gt)?;
            }
        }
        Ok(parsed)
    }

    fn parse_parameters(&mut self) -> Result<Vec<u32>> {
        match self.parser.peek_token() == Token::LParen {
            true => parse_list(self.parser, parse_count),
            false => Ok(Vec::new()),
        }
    }
}

/// Accepts only `UTF8_BINARY`, because any other collation changes key equality.
pub(super) fn expect_binary_collation(parser: &mut Parser) -> Result<()> {
    if !consume_word(parser, "UTF8_BINARY") {
        parser.expected::<()>("UTF8_BINARY", parser.peek_token())?;
    }
    Ok(())
}

/// Parses an unsigned integer, saturating at `u32::MAX` so that a later range check rejects it.
pub(super) fn parse_count(parser: &mut Parser) -> Result<u32> {
    Ok(parser.parse_literal_uint()?.try_into().unwrap_or(u32::MAX))
}
