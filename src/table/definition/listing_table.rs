//! The persisted form of DataFusion's built-in `CREATE EXTERNAL TABLE`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{
    DFSchema, Result, TableReference, not_impl_err, plan_datafusion_err, plan_err,
};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateExternalTable, Expr, SortExpr, ident};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::common::config::secrets::is_secret;

/// The parts of a `CREATE EXTERNAL TABLE` statement that are needed to reopen the table.
///
/// The field names are part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListingTableDefinition {
    file_type: String,
    locations: Vec<String>,
    /// `(name, Arrow type, nullable)` for each column. Empty if the schema is inferred.
    columns: Vec<(String, String, bool)>,
    partitioned_by: Vec<String>,
    /// The keys of each `WITH ORDER` clause, as `(column, ascending, nulls_first)`.
    orders: Vec<Vec<(String, bool, bool)>>,
    options: BTreeMap<String, String>,
}

impl ListingTableDefinition {
    pub fn new(statement: &CreateExternalTable) -> Result<Self> {
        let to_column_order = |key: &SortExpr| match &key.expr {
            Expr::Column(column) => Some((column.name.clone(), key.asc, key.nulls_first)),
            _ => None,
        };
        let orders = statement
            .order_exprs
            .iter()
            .map(|order| order.iter().map(to_column_order).collect());
        let is_simple = !statement.unbounded && statement.column_defaults.is_empty();
        let Some(orders) = orders.collect::<Option<_>>().filter(|_| is_simple) else {
            return not_impl_err!(
                "{} cannot be persisted in the warehouse with UNBOUNDED, DEFAULT or an expression in WITH ORDER",
                statement.name
            );
        };
        let to_absolute = |location: &String| match Url::parse(location) {
            _ if is_secret("location", location) => {
                plan_err!(
                    "the location of a persistent table cannot contain a password or a signature"
                )
            }
            Ok(_) => Ok(location.clone()),
            Err(_) => Ok(std::path::absolute(location)?.display().to_string()),
        };
        // Options may contain credentials and encryption keys, which are never stored.
        let is_storable =
            |key: &str| key.starts_with("format.") && !key.starts_with("format.crypto");
        let fields = statement.schema.fields().iter();
        Ok(Self {
            file_type: statement.file_type.to_uppercase(),
            locations: statement.locations.iter().map(to_absolute).try_collect()?,
            columns: fields
                .map(|f| (f.name().clone(), f.data_type().to_string(), f.is_nullable()))
                .collect(),
            partitioned_by: statement.table_partition_cols.clone(),
            orders,
            options: statement
                .options
                .clone()
                .into_iter()
                .filter(|(key, _)| is_storable(key))
                .collect(),
        })
    }

    /// Creates the provider with the session's table factory for `file_type`, as DataFusion does.
    pub async fn create_provider(
        &self,
        state: &SessionState,
        name: &str,
    ) -> Result<Arc<dyn TableProvider>> {
        let to_field = |(name, data_type, nullable): &(String, String, bool)| {
            Ok(Field::new(name, data_type.parse()?, *nullable))
        };
        let schema = Schema::new(
            self.columns
                .iter()
                .map(to_field)
                .collect::<Result<Vec<_>>>()?,
        );
        let to_sort_expr = |(name, ascending, nulls_first): &(String, bool, bool)| {
            ident(name).sort(*ascending, *nulls_first)
        };
        let schema = Arc::new(DFSchema::try_from(schema)?);
        let statement =
            CreateExternalTable::builder(TableReference::bare(name), "", &self.file_type, schema)
                .with_locations(self.locations.clone())
                .with_partition_cols(self.partitioned_by.clone())
                .with_order_exprs(
                    self.orders
                        .iter()
                        .map(|order| order.iter().map(to_sort_expr).collect())
                        .collect(),
                )
                .with_options(self.options.clone().into_iter().collect())
                .build();
        let factory = (state.table_factories().get(&self.file_type)).ok_or_else(|| {
            plan_datafusion_err!(
                "{name} is stored as {}, but this session has no table factory for that file type",
                self.file_type
            )
        })?;
        factory.create(state, &statement).await
    }
}
