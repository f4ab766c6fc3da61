//! Parses the schema argument of `from_json`, such as `a INT, b ARRAY<STRING>` or `MAP<STRING, INT>`.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_datafusion_err};

use crate::dialect::functions::scalar::STRING_TYPE;
use crate::dialect::functions::text::collections::{create_list_type, create_map_type};
use crate::dialect::timestamps::TIMESTAMP_TYPE;

const MAX_DEPTH: usize = 100;

pub fn parse_schema(schema: &str) -> Result<DataType> {
    let parse = |read: fn(&mut Parser) -> Option<DataType>| {
        let mut parser = Parser { rest: schema };
        read(&mut parser).filter(|data_type| data_type.is_nested() && parser.rest.trim().is_empty())
    };
    (parse(|parser| parser.read_type(0)).or_else(|| parse(|parser| parser.read_fields(0))))
        .ok_or_else(|| plan_datafusion_err!("from_json: the schema '{schema}' is not supported"))
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn skip_symbol(&mut self, symbol: char) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(symbol)?;
        Some(())
    }

    fn read_word(&mut self) -> Option<&'a str> {
        let word;
        if self.skip_symbol('`').is_some() {
            (word, self.rest) = self.rest.split_once('`')?;
        } else {
            let text = self.rest.trim_start();
            let end = text.find(|character: char| !character.is_alphanumeric() && character != '_');
            (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        }
        (!word.is_empty()).then_some(word)
    }

    fn read_fields(&mut self, depth: usize) -> Option<DataType> {
        let mut fields = Vec::new();
        loop {
            let name = self.read_word()?;
            self.skip_symbol(':');
            fields.push(Field::new(name, self.read_type(depth + 1)?, true));
            if self.skip_symbol(',').is_none() {
                return Some(DataType::Struct(fields.into()));
            }
        }
    }

    fn read_type(&mut self, depth: usize) -> Option<DataType> {
        let name = self.read_word()?.to_ascii_lowercase();
        Some(match name.as_str() {
            "boolean" => DataType::Boolean,
            "tinyint" | "byte" => DataType::Int8,
            "smallint" | "short" => DataType::Int16,
            "int" | "integer" => DataType::Int32,
            "bigint" | "long" => DataType::Int64,
            "float" | "real" => DataType::Float32,
            "double" => DataType::Float64,
            "string" => STRING_TYPE,
            "date" => DataType::Date32,
            "timestamp" => TIMESTAMP_TYPE,
            "decimal" | "dec" | "numeric" => self.read_decimal_type()?,
            _ if depth > MAX_DEPTH => return None,
            _ => {
                self.skip_symbol('<')?;
                let data_type = match name.as_str() {
                    "array" => create_list_type(self.read_type(depth + 1)?),
                    "struct" => self.read_fields(depth)?,
                    "map" if self.read_type(depth + 1)? == STRING_TYPE => {
                        self.skip_symbol(',')?;
                        create_map_type(STRING_TYPE, self.read_type(depth + 1)?)
                    }
                    _ => return None,
                };
                self.skip_symbol('>')?;
                data_type
            }
        })
    }

    fn read_decimal_type(&mut self) -> Option<DataType> {
        let (mut precision, mut scale) = (10, 0);
        if self.skip_symbol('(').is_some() {
            precision = self.read_word()?.parse().ok()?;
            if self.skip_symbol(',').is_some() {
                scale = self.read_word()?.parse().ok()?;
            }
            self.skip_symbol(')')?;
        }
        ((1..=38).contains(&precision) && scale <= precision)
            .then_some(DataType::Decimal128(precision, scale as i8))
    }
}
