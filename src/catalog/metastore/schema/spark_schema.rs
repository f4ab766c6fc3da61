//! The JSON schema that Spark stores in a table's parameters. Unlike the metastore's columns, it
//! preserves the letter case of names.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use serde_json::{Value, json};

use super::hive_type::{format_type, parse_type};
use crate::table::definition::{Column, ColumnType};

/// The field metadata that changes a column's values or comparisons, and the SQL that sets it.
const UNSUPPORTED_METADATA: [(&str, &str); 4] = [
    ("__COLLATIONS", "a collation"),
    ("CURRENT_DEFAULT", "a DEFAULT"),
    ("EXISTS_DEFAULT", "a DEFAULT"),
    ("GENERATION_EXPRESSION", "a generation expression"),
];

pub fn parse_schema(text: &str) -> Result<Vec<Column>> {
    let schema: Value = serde_json::from_str(text)
        .map_err(|error| plan_datafusion_err!("Spark's schema is not valid JSON: {error}"))?;
    parse_fields(&schema)
}

fn parse_fields(struct_type: &Value) -> Result<Vec<Column>> {
    let fields = struct_type["fields"].as_array().into_iter().flatten();
    fields.map(parse_field).collect()
}

fn parse_field(field: &Value) -> Result<Column> {
    let (name, metadata) = (
        field["name"].as_str().unwrap_or_default(),
        &field["metadata"],
    );
    if let Some((_, feature)) = UNSUPPORTED_METADATA
        .iter()
        .find(|(key, _)| !metadata[*key].is_null())
    {
        return plan_err!("the column {name} has {feature}, which is not supported");
    }
    // Spark replaces CHAR and VARCHAR with STRING, and keeps the declared type here.
    let declared_type = metadata["__CHAR_VARCHAR_TYPE_STRING"]
        .as_str()
        .and_then(parse_type);
    let stored_type = parse_json_type(name, &field["type"])?;
    Ok(Column {
        name: name.into(),
        column_type: declared_type.unwrap_or(stored_type),
        comment: metadata["comment"].as_str().map(String::from),
    })
}

fn parse_json_type(column_name: &str, json_type: &Value) -> Result<ColumnType> {
    let parse_child = |key: &str| parse_json_type(column_name, &json_type[key]).map(Box::new);
    Ok(match json_type["type"].as_str() {
        Some("array") => ColumnType::Array(parse_child("elementType")?),
        Some("map") => ColumnType::Map(parse_child("keyType")?, parse_child("valueType")?),
        Some("struct") => {
            let fields = parse_fields(json_type)?.into_iter();
            ColumnType::Struct(
                fields
                    .map(|field| (field.name, field.column_type))
                    .collect(),
            )
        }
        kind => {
            let type_name = json_type.as_str().or(kind).unwrap_or_default();
            parse_type(type_name).ok_or_else(|| {
                plan_datafusion_err!(
                    "the column {column_name} has the unsupported type {type_name}"
                )
            })?
        }
    })
}

pub fn format_schema(columns: &[Column]) -> String {
    let fields = columns
        .iter()
        .map(|column| format_field(&column.name, &column.column_type, column.comment.as_deref()));
    json!({"type": "struct", "fields": Vec::from_iter(fields)}).to_string()
}

fn format_field(name: &str, column_type: &ColumnType, comment: Option<&str>) -> Value {
    let metadata = comment.map_or(json!({}), |comment| json!({"comment": comment}));
    json!({"name": name, "type": format_json_type(column_type), "nullable": true, "metadata": metadata})
}

fn format_json_type(column_type: &ColumnType) -> Value {
    match column_type {
        ColumnType::TinyInt => "byte".into(),
        ColumnType::SmallInt => "short".into(),
        ColumnType::Int => "integer".into(),
        ColumnType::BigInt => "long".into(),
        ColumnType::TimestampNtz => "timestamp_ntz".into(),
        ColumnType::Array(element) => {
            json!({"type": "array", "elementType": format_json_type(element), "containsNull": true})
        }
        ColumnType::Map(key, value) => json!({
            "type": "map",
            "keyType": format_json_type(key),
            "valueType": format_json_type(value),
            "valueContainsNull": true,
        }),
        ColumnType::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|(name, field)| format_field(name, field, None));
            json!({"type": "struct", "fields": Vec::from_iter(fields)})
        }
        primitive => format_type(primitive).into(),
    }
}
