//! Formats a table definition as an equivalent `CREATE TABLE` statement.

use datafusion::common::TableReference;
use itertools::Itertools;

use crate::table::definition::{Column, Format, SortKey, TableDefinition, format_delimiter};

/// Keywords that must be quoted when used as identifiers.
const RESERVED_WORDS: [&str; 10] = [
    "all",
    "case",
    "constraint",
    "date",
    "from",
    "group",
    "if",
    "order",
    "select",
    "table",
];

pub(super) fn format_create_table(table_name: &TableReference, table: &TableDefinition) -> String {
    let is_spark = table.is_spark_table();
    let names = |names: &[String]| names.iter().map(|n| quote_identifier(n)).join(", ");
    let (data_columns, partitions) = table.split_columns();
    // Spark includes partition columns in the column list. Hive declares them in `PARTITIONED BY`.
    let (listed_columns, partitions) = match is_spark {
        true => (table.columns.as_slice(), names(&table.partitioned_by)),
        false => (
            data_columns,
            partitions.iter().map(format_column).join(", "),
        ),
    };
    let is_external = table.location.is_some() && !is_spark;
    let mut clauses = vec![format!(
        "CREATE {}TABLE {} (\n  {})",
        if is_external { "EXTERNAL " } else { "" },
        table_name
            .to_vec()
            .iter()
            .map(|part| quote_identifier(part))
            .join("."),
        listed_columns.iter().map(format_column).join(",\n  "),
    )];
    let format_properties = |keyword: &str| {
        let format_property = |(key, value): (&String, &String)| {
            format!("{} = {}", quote_literal(key), quote_literal(value))
        };
        let properties = table.properties.iter().map(format_property).join(",\n  ");
        (!properties.is_empty()).then(|| format!("{keyword} (\n  {properties})"))
    };
    // Spark passes only options to its readers of text.
    let has_options = matches!(
        table.format,
        Format::SparkCsv | Format::SparkJson | Format::SparkText
    );
    clauses.extend(is_spark.then(|| format_storage_clause(&table.format)));
    clauses.extend(format_properties("OPTIONS").filter(|_| has_options));
    if let Some(comment) = &table.comment {
        clauses.push(format!("COMMENT {}", quote_literal(comment)));
    }
    if !partitions.is_empty() {
        clauses.push(format!("PARTITIONED BY ({partitions})"));
    }
    if let Some(buckets) = &table.buckets {
        clauses.push(format!("CLUSTERED BY ({})", names(&buckets.columns)));
        if !table.sorted_by.is_empty() {
            clauses.push(format!(
                "SORTED BY ({})",
                format_sort_keys(&table.sorted_by)
            ));
        }
        clauses.push(format!("INTO {} BUCKETS", buckets.count));
    }
    clauses.extend((!is_spark).then(|| format_storage_clause(&table.format)));
    if let Some(location) = &table.location {
        clauses.push(format!("LOCATION '{}'", location.replace('\'', "''")));
    }
    clauses.extend(format_properties("TBLPROPERTIES").filter(|_| !has_options));
    clauses.join("\n")
}

pub(super) fn format_storage_clause(format: &Format) -> String {
    let (delimiter, escape, null) = match format {
        Format::HiveParquet => return "STORED AS PARQUET".to_owned(),
        Format::HiveOrc => return "STORED AS ORC".to_owned(),
        Format::HiveCsv | Format::HiveJson => {
            let serde = format.to_storage_description().serde.unwrap_or_default();
            return format!("ROW FORMAT SERDE '{serde}'\nSTORED AS TEXTFILE");
        }
        Format::Text {
            delimiter,
            escape,
            null,
        } => (delimiter, escape, null),
        _ => return format!("USING {}", format.get_provider().unwrap_or_default()),
    };
    let format_char = |c: &char| quote_literal(&format_delimiter(*c));
    let mut text = format!(
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY {}",
        format_char(delimiter)
    );
    if let Some(escape) = escape {
        text += &format!(" ESCAPED BY {}", format_char(escape));
    }
    if null != r"\N" {
        text += &format!(" NULL DEFINED AS {}", quote_literal(null));
    }
    text + "\nSTORED AS TEXTFILE"
}

pub(super) fn format_sort_keys(keys: &[SortKey]) -> String {
    let key =
        |key: &SortKey| quote_identifier(&key.column) + if key.descending { " DESC" } else { "" };
    keys.iter().map(key).join(", ")
}

fn format_column(column: &Column) -> String {
    let declaration = format!("{} {}", quote_identifier(&column.name), column.column_type);
    match &column.comment {
        Some(comment) => format!("{declaration} COMMENT {}", quote_literal(comment)),
        None => declaration,
    }
}

/// Quotes `identifier` if necessary: with backticks, which Hive and Spark accept, or with double
/// quotes if its case must be preserved.
pub(super) fn quote_identifier(identifier: &str) -> String {
    let is_plain = identifier.starts_with(|c: char| c.is_ascii_lowercase())
        && identifier
            .chars()
            .all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
        && !RESERVED_WORDS.contains(&identifier);
    match (is_plain, identifier == identifier.to_lowercase()) {
        (true, _) => identifier.to_owned(),
        (_, true) => format!("`{}`", identifier.replace('`', "``")),
        _ => format!("\"{}\"", identifier.replace('"', "\"\"")),
    }
}

/// Formats `text` as a string literal with Hive escape sequences. `$` is escaped to prevent
/// `${...}` substitution.
pub(super) fn quote_literal(text: &str) -> String {
    let format_char = |c: char| match c {
        '\\' => r"\\".to_owned(),
        '\t' => r"\t".to_owned(),
        '\'' | '$' | '\0'..='\x1f' => format!("\\{:03o}", c as u32),
        _ => c.to_string(),
    };
    format!("'{}'", text.chars().map(format_char).join(""))
}
