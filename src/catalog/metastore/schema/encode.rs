//! Builds the record of a new table, as Spark would store it.

use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::hive_type::encode_column;
use super::parameters::{
    COMMENT, EXTERNAL, SPARK_BUCKET_COLUMNS, SPARK_BUCKET_COUNT, SPARK_PARTITION_COLUMNS,
    SPARK_PARTITION_PROVIDER, SPARK_PATH, SPARK_PROVIDER, SPARK_SORT_COLUMNS, is_reserved,
    set_spark_schema,
};
use super::spark_schema::format_schema;
use crate::catalog::metastore::rpc::{
    FieldSchema, Parameters, StorageRecord, TableKind, TableRecord,
};
use crate::table::definition::name::TableName;
use crate::table::definition::{SortKey, TableDefinition};

/// Whether every version of the metastore accepts `name` for a database, a table or a column.
pub fn is_valid_identifier(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `definition` must be validated.
pub fn encode_table(
    name: &TableName,
    definition: &TableDefinition,
    kind: TableKind,
    location: &str,
) -> Result<TableRecord> {
    let mut parameters = definition.properties.clone();
    parameters.retain(|key, _| !is_reserved(key));
    parameters.extend(
        definition
            .comment
            .clone()
            .map(|comment| (COMMENT.into(), comment)),
    );
    // The server makes a table managed unless it has this parameter.
    if kind == TableKind::External {
        parameters.insert(EXTERNAL.into(), "TRUE".into());
    }
    add_spark_layout(&mut parameters, definition);

    let mut storage = StorageRecord {
        location: Some(location.into()),
        description: definition.format.to_storage_description(),
        ..StorageRecord::default()
    };
    let (data_columns, partition_columns) = definition.split_columns();
    let mut columns = data_columns.iter().map(encode_column).collect_vec();
    let partition_keys = partition_columns.iter().map(encode_column).collect_vec();
    if let Some(provider) = storage.description.provider.take() {
        parameters.insert(SPARK_PROVIDER.into(), provider);
        parameters.insert(SPARK_PARTITION_PROVIDER.into(), "catalog".into());
        let options = &mut storage.description.serde_properties;
        options.extend(definition.properties.clone());
        options.insert(SPARK_PATH.into(), location.into());
        if storage.description.serde.is_none()
            || !columns
                .iter()
                .all(|column| is_valid_identifier(&column.name))
        {
            columns = set_placeholders(&mut storage);
        }
    } else if let Some(buckets) = &definition.buckets {
        storage.bucket_count = buckets.count;
        storage.bucket_columns = buckets
            .columns
            .iter()
            .map(|name| name.to_lowercase())
            .collect();
        let to_lowercase = |key: &SortKey| SortKey {
            column: key.column.to_lowercase(),
            ..*key
        };
        storage.sort_keys = definition.sorted_by.iter().map(to_lowercase).collect();
    }
    check_column_names(columns.iter().chain(&partition_keys))?;
    Ok(
        TableRecord::new(name, kind, &storage, &columns, &partition_keys)
            .with_parameters(&parameters),
    )
}

pub fn check_column_names<'a>(mut columns: impl Iterator<Item = &'a FieldSchema>) -> Result<()> {
    match columns.find(|column| !is_valid_identifier(&column.name)) {
        Some(column) => plan_err!(
            "the metastore cannot store the column name '{}': use only letters, digits and underscores",
            column.name
        ),
        None => Ok(()),
    }
}

fn add_spark_layout(parameters: &mut Parameters, definition: &TableDefinition) {
    set_spark_schema(parameters, &format_schema(&definition.columns));
    SPARK_PARTITION_COLUMNS.set_list(parameters, definition.partitioned_by.clone());
    if let Some(buckets) = &definition.buckets {
        parameters.insert(SPARK_BUCKET_COUNT.into(), buckets.count.to_string());
        SPARK_BUCKET_COLUMNS.set_list(parameters, buckets.columns.clone());
        // Spark's sort columns are ascending.
        let keys = definition
            .sorted_by
            .iter()
            .take_while(|key| !key.descending);
        SPARK_SORT_COLUMNS.set_list(parameters, keys.map(|key| key.column.clone()).collect());
    }
}

/// Sets the classes and returns the columns that Spark records for a table that Hive cannot read.
fn set_placeholders(storage: &mut StorageRecord) -> Vec<FieldSchema> {
    let description = &mut storage.description;
    description.serde = Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into());
    description.input_format = Some("org.apache.hadoop.mapred.SequenceFileInputFormat".into());
    description.output_format =
        Some("org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".into());
    vec![FieldSchema {
        name: "col".into(),
        type_name: "array<string>".into(),
        comment: None,
    }]
}
