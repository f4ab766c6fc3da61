//! DataFusion providers that add the tables of each [`Catalog`] to the session's default catalog.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemorySchemaProvider, SchemaProvider, TableProvider,
};
use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use itertools::Itertools;

use super::Catalog;
use super::names::NameMapping;
use crate::table::definition::name::{DEFAULT_DATABASE, TableName};

/// A session's catalogs. A name refers to the table in the first one that has it.
type Catalogs = Arc<[Arc<dyn Catalog>]>;

/// Makes the tables of `catalog` visible in `state`. It replaces an attached catalog of the same
/// kind, or else follows the attached ones.
pub fn attach_catalog(state: &mut SessionState, catalog: Arc<dyn Catalog>, names: NameMapping) {
    let (inner, mut catalogs) = match state.catalog_list().downcast_ref::<CatalogListAdapter>() {
        Some(previous) => (Arc::clone(&previous.inner), previous.catalogs.to_vec()),
        None => (Arc::clone(state.catalog_list()), Vec::new()),
    };
    match catalogs
        .iter_mut()
        .find(|other| other.get_kind() == catalog.get_kind())
    {
        Some(previous) => *previous = catalog,
        None => catalogs.push(catalog),
    }
    state.register_catalog_list(Arc::new(CatalogListAdapter {
        inner,
        catalogs: catalogs.into(),
        names: Arc::new(names),
    }));
}

#[derive(Debug)]
struct CatalogListAdapter {
    inner: Arc<dyn CatalogProviderList>,
    catalogs: Catalogs,
    names: Arc<NameMapping>,
}

impl CatalogProviderList for CatalogListAdapter {
    fn register_catalog(
        &self,
        name: String,
        catalog: Arc<dyn CatalogProvider>,
    ) -> Option<Arc<dyn CatalogProvider>> {
        self.inner.register_catalog(name, catalog)
    }

    fn catalog_names(&self) -> Vec<String> {
        self.inner.catalog_names()
    }

    fn catalog(&self, name: &str) -> Option<Arc<dyn CatalogProvider>> {
        if !self.names.is_default_catalog(name) {
            return self.inner.catalog(name);
        }
        let inner = self.inner.catalog(&self.names.default_catalog)?;
        Some(Arc::new(CatalogAdapter {
            inner,
            catalogs: Arc::clone(&self.catalogs),
            names: Arc::clone(&self.names),
        }))
    }
}

#[derive(Debug)]
struct CatalogAdapter {
    inner: Arc<dyn CatalogProvider>,
    catalogs: Catalogs,
    names: Arc<NameMapping>,
}

impl CatalogAdapter {
    fn find_catalog(&self, database: &str) -> Option<&Arc<dyn Catalog>> {
        self.catalogs
            .iter()
            .find(|catalog| catalog.list_databases().contains(database))
    }
}

impl CatalogProvider for CatalogAdapter {
    fn schema_names(&self) -> Vec<String> {
        let databases = self
            .catalogs
            .iter()
            .flat_map(|catalog| catalog.list_databases())
            .filter(|name| name != DEFAULT_DATABASE);
        self.inner
            .schema_names()
            .into_iter()
            .chain(databases)
            .sorted()
            .dedup()
            .collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        let database = self.names.to_database_name(name);
        let name = self.names.to_schema_name(database);
        // A database of the catalog also needs a schema provider for tables that the session registers.
        if self.inner.schema(name).is_none() && self.find_catalog(database).is_some() {
            self.inner
                .register_schema(name, Arc::new(MemorySchemaProvider::new()))
                .ok()?;
        }
        Some(Arc::new(SchemaAdapter {
            name: database.into(),
            inner: self.inner.schema(name)?,
            catalogs: Arc::clone(&self.catalogs),
        }))
    }

    fn register_schema(
        &self,
        name: &str,
        schema: Arc<dyn SchemaProvider>,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        self.inner.register_schema(name, schema)
    }

    fn deregister_schema(
        &self,
        name: &str,
        cascade: bool,
    ) -> Result<Option<Arc<dyn SchemaProvider>>> {
        if let Some(catalog) = self.find_catalog(self.names.to_database_name(name)) {
            return exec_err!(
                "the database {name} is managed by the {}. Drop it with HiveQL's DROP DATABASE",
                catalog.get_kind()
            );
        }
        self.inner.deregister_schema(name, cascade)
    }
}

#[derive(Debug)]
struct SchemaAdapter {
    name: String,
    inner: Arc<dyn SchemaProvider>,
    catalogs: Catalogs,
}

impl SchemaAdapter {
    fn qualify_name(&self, table: &str) -> TableName {
        TableName::new(&self.name, table)
    }

    fn find_catalog(&self, table: &str) -> Option<&Arc<dyn Catalog>> {
        let name = self.qualify_name(table);
        self.catalogs
            .iter()
            .find(|catalog| catalog.contains_table(&name))
    }

    fn is_catalog_table(&self, table: &str) -> bool {
        self.find_catalog(table).is_some()
    }
}

#[async_trait]
impl SchemaProvider for SchemaAdapter {
    fn owner_name(&self) -> Option<&str> {
        self.inner.owner_name()
    }

    fn table_names(&self) -> Vec<String> {
        self.inner
            .table_names()
            .into_iter()
            .chain(
                self.catalogs
                    .iter()
                    .flat_map(|catalog| catalog.list_tables(&self.name)),
            )
            .sorted()
            .dedup()
            .collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.is_catalog_table(name) || self.inner.table_exist(name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        if !self.inner.table_exist(name) {
            for catalog in self.catalogs.iter() {
                if let Some(table) = catalog.load_table(&self.qualify_name(name)).await? {
                    return Ok(Some(table));
                }
            }
        }
        self.inner.table(name).await
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        match self.find_catalog(name) {
            Some(catalog) if catalog.is_view(&self.qualify_name(name)) => Ok(Some(TableType::View)),
            Some(_) => Ok(Some(TableType::Base)),
            None => self.inner.table_type(name).await,
        }
    }

    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        if self.is_catalog_table(&name) {
            return exec_err!("the table {} already exists", self.qualify_name(&name));
        }
        self.inner.register_table(name, table)
    }

    /// Never modifies storage, because DataFusion's `CREATE OR REPLACE` calls this before it runs
    /// its query.
    fn deregister_table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let table = self.qualify_name(name);
        if self
            .catalogs
            .iter()
            .any(|catalog| catalog.deregister_temporary_table(&table))
        {
            return Ok(None);
        }
        if let Some(catalog) = self.find_catalog(name)
            && !self.inner.table_exist(name)
        {
            return exec_err!(
                "the table {table} is managed by the {}. Drop it with HiveQL's DROP TABLE",
                catalog.get_kind()
            );
        }
        self.inner.deregister_table(name)
    }
}
