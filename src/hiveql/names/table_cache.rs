//! Caches table lookups for one statement, because name resolution and DataFusion's planner both
//! look up each table.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use parking_lot::Mutex;

/// Lookup results, keyed by catalog, schema and table name.
type TableCache = Arc<Mutex<HashMap<[String; 3], Option<Arc<dyn TableProvider>>>>>;

/// Returns a copy of `state` that caches table lookups, for planning one statement.
pub fn with_table_cache(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    let inner = Arc::clone(state.catalog_list());
    state.register_catalog_list(Arc::new(CachingProvider {
        inner,
        path: Default::default(),
        cache: TableCache::default(),
    }));
    state
}

/// Wraps one level of the catalog hierarchy. `path` contains the catalog and schema names down to
/// that level.
#[derive(Debug)]
struct CachingProvider<T: ?Sized> {
    inner: Arc<T>,
    path: [String; 3],
    cache: TableCache,
}

impl<T: ?Sized> CachingProvider<T> {
    fn wrap_child<C: ?Sized>(&self, inner: Arc<C>, depth: usize, name: &str) -> CachingProvider<C> {
        let mut path = self.path.clone();
        path[depth] = name.to_owned();
        CachingProvider {
            inner,
            path,
            cache: Arc::clone(&self.cache),
        }
    }
}

impl CatalogProviderList for CachingProvider<dyn CatalogProviderList> {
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
        Some(Arc::new(self.wrap_child(
            self.inner.catalog(name)?,
            0,
            name,
        )))
    }
}

impl CatalogProvider for CachingProvider<dyn CatalogProvider> {
    fn schema_names(&self) -> Vec<String> {
        self.inner.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        Some(Arc::new(self.wrap_child(self.inner.schema(name)?, 1, name)))
    }
}

#[async_trait]
impl SchemaProvider for CachingProvider<dyn SchemaProvider> {
    fn owner_name(&self) -> Option<&str> {
        self.inner.owner_name()
    }

    fn table_names(&self) -> Vec<String> {
        self.inner.table_names()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.inner.table_exist(name)
    }

    async fn table_type(&self, name: &str) -> Result<Option<TableType>> {
        self.inner.table_type(name).await
    }

    /// Overrides the table `name` for this statement only.
    fn register_table(
        &self,
        name: String,
        table: Arc<dyn TableProvider>,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let [catalog, schema, _] = self.path.clone();
        let previous = self
            .cache
            .lock()
            .insert([catalog, schema, name], Some(table));
        Ok(previous.flatten())
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let [catalog, schema, _] = self.path.clone();
        let key = [catalog, schema, name.to_owned()];
        if let Some(table) = self.cache.lock().get(&key) {
            return Ok(table.clone());
        }
        let table = self.inner.table(name).await?;
        self.cache.lock().insert(key, table.clone());
        Ok(table)
    }
}
