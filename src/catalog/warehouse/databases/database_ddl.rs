//! Creating, dropping and listing a warehouse's databases.

use datafusion::common::{Result, plan_err};

use super::Warehouse;
use crate::catalog::Catalog;
use crate::table::definition::name::{DEFAULT_DATABASE, TableName};

impl Warehouse {
    /// `CREATE DATABASE`.
    pub async fn create_database(&self, name: &str, if_not_exists: bool) -> Result<()> {
        self.refresh().await?;
        let name = self.names.to_database_name(name);
        if self.has_database(name) {
            return if if_not_exists {
                Ok(())
            } else {
                plan_err!("the database {name} already exists")
            };
        }
        let catalog_store = self
            .persistent_store
            .as_ref()
            .unwrap_or(&self.temporary_store);
        // Validate `name` first, so that an invalid name does not create the warehouse.
        catalog_store.get_database_directory(name)?;
        self.initialize_store(catalog_store).await?;
        catalog_store.create_database(name).await
    }

    /// `DROP DATABASE`. Also drops its tables if `cascade` is set. Returns `false` if the warehouse
    /// has no database `name`.
    pub async fn drop_database(&self, name: &str, cascade: bool) -> Result<bool> {
        self.refresh().await?;
        if self.names.to_database_name(name) == DEFAULT_DATABASE {
            return plan_err!("the default database cannot be dropped");
        }
        if !self.list_databases().contains(name) {
            return Ok(false);
        }
        let tables = self.list_tables(name);
        let session_tables = self
            .names
            .get_session_schema(name)
            .map(|schema| schema.table_names())
            .unwrap_or_default();
        if let Some(table) = tables
            .iter()
            .chain(&session_tables)
            .next()
            .filter(|_| !cascade)
        {
            return plan_err!(
                "the database {name} still has the table {table}. Drop it, or add CASCADE"
            );
        }
        for table in tables {
            self.drop_resolved_table(&TableName::new(name, table))
                .await?;
        }
        for catalog_store in self.catalog_stores() {
            catalog_store.drop_database(name).await?;
        }
        if let Some(catalog) = self
            .base_state
            .catalog_list()
            .catalog(&self.names.default_catalog)
        {
            catalog.deregister_schema(name, true)?;
        }
        Ok(true)
    }

    fn has_database(&self, name: &str) -> bool {
        name == DEFAULT_DATABASE
            || self.list_databases().contains(name)
            || self.names.get_session_schema(name).is_some()
    }

    pub(super) async fn check_database_exists(&self, name: &str) -> Result<()> {
        if !self.has_database(name) {
            self.refresh().await?;
        }
        if self.has_database(name) {
            Ok(())
        } else {
            plan_err!("the database {name} does not exist")
        }
    }
}
