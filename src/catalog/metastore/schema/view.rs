//! Converts between a view's record and its definition.

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use itertools::Itertools;

use super::decode::decode_columns;
use super::encode::{check_column_names, is_valid_identifier};
use super::hive_type::encode_column;
use super::parameters::{COMMENT, ListKeys, is_reserved, set_spark_schema};
use super::spark_schema::format_schema;
use crate::catalog::metastore::rpc::{Parameters, StorageRecord, TableKind, TableRecord};
use crate::common::config::restrictions::find_setting_violation;
use crate::common::config::{Dialect, ZONE_KEYS};
use crate::table::definition::name::TableName;
use crate::table::definition::{Column, ColumnType};
use crate::table::view::{ViewColumn, ViewDefinition};

/// The catalog and the database that were current when Spark created the view.
const NAMESPACE: ListKeys = ListKeys {
    count_key: "view.catalogAndNamespace.numParts",
    element_prefix: "view.catalogAndNamespace.part.",
};

const QUERY_COLUMNS: ListKeys = ListKeys {
    count_key: "view.query.out.numCols",
    element_prefix: "view.query.out.col.",
};

const SPARK_CATALOG: &str = "spark_catalog";

/// Spark 2's form of [`NAMESPACE`].
const DEFAULT_DATABASE_KEY: &str = "view.default.database";
const SPARK_SETTING_PREFIX: &str = "view.sqlConfig.";
const ANSI_SETTING: &str = "spark.sql.ansi.enabled";
const DIALECT_PARAMETER: &str = "view.mapjoin.dialect";
const SETTING_PREFIX: &str = "view.mapjoin.setting.";

pub fn decode_view(record: &TableRecord) -> Result<ViewDefinition> {
    let mut parameters = record.get_parameters();
    if parameters.contains_key("presto_view") {
        return plan_err!("views that Trino or Presto created are not supported");
    }
    if let Some(mode) = parameters
        .get("view.schemaMode")
        .filter(|mode| mode.contains("EVOLUTION"))
    {
        return plan_err!("WITH SCHEMA {mode} is not supported");
    }
    let default_database = match &NAMESPACE.get_list(&parameters)?[..] {
        [] => parameters.get(DEFAULT_DATABASE_KEY).cloned(),
        [catalog, database] if catalog == SPARK_CATALOG => Some(database.to_lowercase()),
        namespace => {
            return plan_err!(
                "it was created in Spark's namespace {}",
                namespace.join(".")
            );
        }
    };
    let mut source_names = QUERY_COLUMNS.get_list(&parameters)?.into_iter();
    let to_view_column = |column: Column| ViewColumn {
        source_name: source_names.next().unwrap_or_else(|| column.name.clone()),
        data_type: column.column_type.data_type(),
        name: column.name,
        comment: column.comment,
    };
    Ok(ViewDefinition {
        query: record
            .get_view_text()
            .ok_or_else(|| plan_datafusion_err!("it has no query"))?,
        dialect: match parameters.get(DIALECT_PARAMETER) {
            Some(name) if name == Dialect::DataFusion.get_name() => Dialect::DataFusion,
            _ => Dialect::Hive,
        },
        settings: decode_settings(&parameters)?,
        default_database: default_database.unwrap_or_else(|| record.get_name().database),
        columns: decode_columns(record, &parameters, false)?
            .into_iter()
            .map(to_view_column)
            .collect(),
        comment: parameters.get(COMMENT).cloned(),
        properties: parameters
            .extract_if(.., |key, _| !is_reserved(key) && !key.starts_with("view."))
            .collect(),
    })
}

/// Fails if Spark stored an unsupported setting that changes rows. ANSI mode is allowed, because
/// Spark 4 stores it for every view.
fn decode_settings(parameters: &Parameters) -> Result<Parameters> {
    let mut settings = Parameters::new();
    for (parameter, value) in parameters {
        if let Some(key) = parameter
            .strip_prefix(SETTING_PREFIX)
            .filter(|key| key.starts_with("datafusion.sql_parser."))
        {
            settings.insert(key.into(), value.clone());
        } else if let Some(key) = parameter
            .strip_prefix(SPARK_SETTING_PREFIX)
            .filter(|key| *key != ANSI_SETTING)
        {
            if key.eq_ignore_ascii_case(ZONE_KEYS[0]) {
                settings.insert(ZONE_KEYS[0].into(), value.clone());
            } else if let Some(violation) = find_setting_violation(&key.to_lowercase(), value) {
                return plan_err!("it was created with the setting {key}, which {violation}");
            }
        }
    }
    Ok(settings)
}

pub fn encode_view(name: &TableName, definition: &ViewDefinition) -> Result<TableRecord> {
    let to_column = |column: &ViewColumn| {
        let column_type = ColumnType::from_arrow(&column.data_type);
        Result::<_>::Ok(Column {
            name: column.name.clone(),
            column_type: column_type
                .map_err(|error| error.context(format!("the column {}", column.name)))?,
            comment: column.comment.clone(),
        })
    };
    let columns: Vec<_> = definition.columns.iter().map(to_column).try_collect()?;
    let fields = columns.iter().map(encode_column).collect_vec();
    check_column_names(fields.iter())?;

    let mut parameters = definition.properties.clone();
    parameters.extend(
        definition
            .comment
            .clone()
            .map(|comment| (COMMENT.into(), comment)),
    );
    parameters.insert(
        DIALECT_PARAMETER.into(),
        definition.dialect.get_name().into(),
    );
    parameters.insert(
        format!("{SPARK_SETTING_PREFIX}{ANSI_SETTING}"),
        "false".into(),
    );
    for (key, value) in &definition.settings {
        parameters.insert(format!("{SETTING_PREFIX}{key}"), value.clone());
    }
    set_spark_schema(&mut parameters, &format_schema(&columns));
    NAMESPACE.set_list(
        &mut parameters,
        vec![SPARK_CATALOG.into(), definition.default_database.clone()],
    );
    // Spark names an expression without an alias differently, and then matches columns by position.
    let source_names = definition
        .columns
        .iter()
        .map(|column| column.source_name.clone())
        .collect_vec();
    if source_names.iter().all(|name| is_valid_identifier(name)) {
        QUERY_COLUMNS.set_list(&mut parameters, source_names);
    }
    let record = TableRecord::new(
        name,
        TableKind::View,
        &StorageRecord::default(),
        &fields,
        &[],
    );
    Ok(record
        .with_parameters(&parameters)
        .with_view_text(&definition.query))
}
