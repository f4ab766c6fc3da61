//! Hive's type names, such as `map<string,array<decimal(9,2)>>`.

use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

use crate::catalog::metastore::rpc::FieldSchema;
use crate::table::definition::{Column, ColumnType};

/// The maximum nesting depth of a type.
const MAX_DEPTH: usize = 64;

pub fn decode_column(field: &FieldSchema) -> Result<Column> {
    Ok(Column {
        name: field.name.clone(),
        column_type: parse_type(&field.type_name).ok_or_else(|| {
            plan_datafusion_err!(
                "the column {} has the unsupported type {}",
                field.name,
                field.type_name
            )
        })?,
        comment: field.comment.clone(),
    })
}

pub fn encode_column(column: &Column) -> FieldSchema {
    FieldSchema {
        name: column.name.to_lowercase(),
        type_name: format_type(&column.column_type),
        comment: column.comment.clone(),
    }
}

pub fn parse_type(text: &str) -> Option<ColumnType> {
    parse_at_depth(text, 0)
}

fn parse_at_depth(text: &str, depth: usize) -> Option<ColumnType> {
    use ColumnType::*;
    if depth > MAX_DEPTH {
        return None;
    }
    let parse_child = |text| parse_at_depth(text, depth + 1);
    let text = text.trim();
    let (name, arguments) = match text.split_once(['<', '(']) {
        Some((name, rest)) => (name, split_arguments(rest.strip_suffix(['>', ')'])?)),
        None => (text, Vec::new()),
    };
    Some(
        match (name.trim().to_lowercase().as_str(), &arguments[..]) {
            ("boolean", []) => Boolean,
            ("tinyint" | "byte", []) => TinyInt,
            ("smallint" | "short", []) => SmallInt,
            ("int" | "integer", []) => Int,
            ("bigint" | "long", []) => BigInt,
            ("float", []) => Float,
            ("double", []) => Double,
            ("decimal", []) => Decimal(10, 0),
            ("decimal", [precision]) => Decimal(precision.parse().ok()?, 0),
            ("decimal", [precision, scale]) => {
                Decimal(precision.parse().ok()?, scale.parse().ok()?)
            }
            ("string", []) => String,
            ("varchar", [length]) => Varchar(length.parse().ok()?),
            ("char", [length]) => Char(length.parse().ok()?),
            ("binary", []) => Binary,
            ("date", []) => Date,
            ("timestamp", []) => Timestamp,
            ("timestamp_ntz", []) => TimestampNtz,
            ("array", &[element]) => Array(parse_child(element)?.into()),
            ("map", &[key, value]) => Map(parse_child(key)?.into(), parse_child(value)?.into()),
            ("struct", fields) => {
                let fields = fields.iter().map(|&field| {
                    let (name, type_name) = field.split_once(':')?;
                    Some((
                        name.trim().trim_matches('`').to_owned(),
                        parse_child(type_name)?,
                    ))
                });
                Struct(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        },
    )
}

/// Splits `text` at the commas that are outside brackets.
fn split_arguments(text: &str) -> Vec<&str> {
    let mut depth = 0_isize;
    let is_separator = |c: char| {
        depth += isize::from(matches!(c, '<' | '(')) - isize::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

pub fn format_type(column_type: &ColumnType) -> String {
    match column_type {
        ColumnType::TimestampNtz => "timestamp".into(),
        ColumnType::Array(element) => format!("array<{}>", format_type(element)),
        ColumnType::Map(key, value) => format!("map<{},{}>", format_type(key), format_type(value)),
        ColumnType::Struct(fields) => {
            let mut fields = fields
                .iter()
                .map(|(name, field)| format!("{name}:{}", format_type(field)));
            format!("struct<{}>", fields.join(","))
        }
        primitive => primitive.to_string().to_lowercase().replace(' ', ""),
    }
}
