//! The stored form of a view. Its field names are part of version 1 of the stored format.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, not_impl_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::common::config::Dialect;
use crate::table::view::{ViewColumn, ViewDefinition};

/// The fields of [`ViewDefinition`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewMetadata {
    query: String,
    dialect: Dialect,
    settings: BTreeMap<String, String>,
    default_database: String,
    columns: Vec<ColumnMetadata>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ColumnMetadata {
    name: String,
    source_name: String,
    /// The text form of the Arrow type.
    #[serde(rename = "type")]
    data_type: String,
    comment: Option<String>,
}

impl TryFrom<ViewDefinition> for ViewMetadata {
    type Error = DataFusionError;

    fn try_from(view: ViewDefinition) -> Result<Self> {
        let to_metadata = |column: ViewColumn| {
            let data_type = column.data_type.to_string();
            if data_type.parse::<DataType>().ok() != Some(column.data_type) {
                return not_impl_err!(
                    "a persistent view cannot have the column {} of type {data_type}: cast it",
                    column.name
                );
            }
            Ok(ColumnMetadata {
                name: column.name,
                source_name: column.source_name,
                data_type,
                comment: column.comment,
            })
        };
        Ok(Self {
            query: view.query,
            dialect: view.dialect,
            settings: view.settings,
            default_database: view.default_database,
            columns: view.columns.into_iter().map(to_metadata).try_collect()?,
            comment: view.comment,
            properties: view.properties,
        })
    }
}

impl TryFrom<ViewMetadata> for ViewDefinition {
    type Error = DataFusionError;

    fn try_from(view: ViewMetadata) -> Result<Self> {
        let to_column = |column: ColumnMetadata| {
            Result::<_>::Ok(ViewColumn {
                name: column.name,
                source_name: column.source_name,
                data_type: column.data_type.parse()?,
                comment: column.comment,
            })
        };
        Ok(Self {
            query: view.query,
            dialect: view.dialect,
            settings: view.settings,
            default_database: view.default_database,
            columns: view.columns.into_iter().map(to_column).try_collect()?,
            comment: view.comment,
            properties: view.properties,
        })
    }
}
