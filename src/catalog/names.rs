//! Maps between DataFusion's catalog and schema names and a catalog's database names.

use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, SchemaProvider};
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use crate::table::definition::name::{DEFAULT_DATABASE, TableName};

/// Spark's name for the default catalog, which its `SHOW CREATE TABLE` prints.
const SPARK_CATALOG: &str = "spark_catalog";

/// The names of a session's default catalog and schema at the time that a catalog was attached.
#[derive(Clone, Debug)]
pub struct NameMapping {
    pub default_catalog: String,
    default_schema: String,
    /// The catalogs that the session itself registered.
    session_catalogs: Arc<dyn CatalogProviderList>,
}

impl NameMapping {
    pub fn new(state: &SessionState) -> Self {
        let options = &state.config_options().catalog;
        Self {
            default_catalog: options.default_catalog.clone(),
            default_schema: options.default_schema.clone(),
            session_catalogs: Arc::clone(state.catalog_list()),
        }
    }

    pub fn is_default_catalog(&self, name: &str) -> bool {
        name == self.default_catalog
            || name == SPARK_CATALOG && self.session_catalogs.catalog(name).is_none()
    }

    /// Maps a DataFusion schema name to a database name.
    pub fn to_database_name<'a>(&self, schema: &'a str) -> &'a str {
        if schema == self.default_schema {
            DEFAULT_DATABASE
        } else {
            schema
        }
    }

    /// Maps a database name to a DataFusion schema name.
    pub fn to_schema_name<'a>(&'a self, database: &'a str) -> &'a str {
        if database == DEFAULT_DATABASE {
            &self.default_schema
        } else {
            database
        }
    }

    /// Qualifies `name` with the current database. Returns `None` if it is in another catalog.
    pub fn resolve_name(&self, state: &SessionState, name: &TableReference) -> Option<TableName> {
        let current = &state.config_options().catalog;
        let name = name
            .clone()
            .resolve(&current.default_catalog, &current.default_schema);
        self.is_default_catalog(&name.catalog)
            .then(|| TableName::new(self.to_database_name(&name.schema), &*name.table))
    }

    /// Returns the schema provider of the tables that the session registered in `database`.
    pub fn get_session_schema(&self, database: &str) -> Option<Arc<dyn SchemaProvider>> {
        self.session_catalogs
            .catalog(&self.default_catalog)?
            .schema(self.to_schema_name(database))
    }

    /// Removes the session's schema for `database`. Fails if it has tables, unless `cascade` is set.
    pub fn deregister_session_schema(&self, database: &str, cascade: bool) -> Result<()> {
        if let Some(catalog) = self.session_catalogs.catalog(&self.default_catalog) {
            catalog.deregister_schema(self.to_schema_name(database), cascade)?;
        }
        Ok(())
    }

    pub fn is_session_table(&self, name: &TableName) -> bool {
        self.get_session_schema(&name.database)
            .is_some_and(|schema| schema.table_exist(&name.table))
    }
}
