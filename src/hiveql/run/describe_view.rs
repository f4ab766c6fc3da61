//! `DESCRIBE` and `SHOW CREATE TABLE` for a view.

use datafusion::common::TableReference;
use itertools::Itertools;

use super::format_ddl::{quote_identifier, quote_literal};
use crate::common::config::secrets::redact_urls;
use crate::table::definition::ColumnType;
use crate::table::view::{View, ViewColumn};

pub(super) fn format_create_view(name: &TableReference, view: &View) -> String {
    let definition = &view.definition;
    let format_comment = |comment: &String| format!("COMMENT {}", quote_literal(comment));
    let format_column = |column: &ViewColumn| {
        let comment = column.comment.iter().map(format_comment);
        std::iter::once(quote_identifier(&column.name))
            .chain(comment)
            .join(" ")
    };
    let mut clauses = vec![format!(
        "CREATE {}VIEW {} (\n  {})",
        if view.is_persistent { "" } else { "TEMPORARY " },
        name.to_vec()
            .iter()
            .map(|part| quote_identifier(part))
            .join("."),
        definition.columns.iter().map(format_column).join(",\n  "),
    )];
    clauses.extend(definition.comment.iter().map(format_comment));
    if !definition.properties.is_empty() {
        let mut properties = (definition.properties.iter())
            .map(|(key, value)| format!("{} = {}", quote_literal(key), quote_literal(value)));
        clauses.push(format!("TBLPROPERTIES (\n  {})", properties.join(",\n  ")));
    }
    clauses.push(format!("AS {}", redact_urls(&definition.query)));
    clauses.join("\n")
}

/// Returns the name, type and comment of each column.
pub(super) fn describe_view_columns(view: &View) -> Vec<[String; 3]> {
    let describe_column = |column: &ViewColumn| {
        let type_name = ColumnType::from_arrow(&column.data_type).map_or_else(
            |_| column.data_type.to_string(),
            |hive_type| hive_type.to_string(),
        );
        [
            column.name.clone(),
            type_name,
            column.comment.clone().unwrap_or_default(),
        ]
    };
    view.definition
        .columns
        .iter()
        .map(describe_column)
        .collect()
}

/// Returns the columns followed by one row per attribute of the view.
pub(super) fn describe_view_formatted(name: &TableReference, view: &View) -> Vec<[String; 3]> {
    let definition = &view.definition;
    let kind = if view.is_persistent {
        "VIEW"
    } else {
        "TEMPORARY VIEW"
    };
    let details = [
        ("Table", name.to_string()),
        ("Type", kind.to_owned()),
        ("Comment", definition.comment.clone().unwrap_or_default()),
        ("View Text", redact_urls(&definition.query)),
        ("View Dialect", definition.dialect.get_name().to_owned()),
        ("View Database", definition.default_database.clone()),
    ];
    let properties = definition.settings.iter().chain(&definition.properties);
    let details = (details.into_iter())
        .chain(properties.map(|(key, value)| (key.as_str(), value.clone())))
        .filter(|(_, value)| !value.is_empty());
    let mut rows = describe_view_columns(view);
    let details = [("# Detailed Table Information", String::new())]
        .into_iter()
        .chain(details);
    rows.extend(details.map(|(label, value)| [label.to_owned(), value, String::new()]));
    rows
}
