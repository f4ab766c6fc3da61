//! A session's warehouse: attaching it, and resolving table names.

mod create;
mod database_ddl;
mod drop;
mod pending_create;
mod rename;
mod rename_protocol;
mod store;
mod views;

pub use pending_create::CreateOptions;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionConfig;
use object_store::memory::InMemory;

use super::manifest_v1::TableEntry;
use super::table::Table;
use super::table::write_checks::{LocationSource, SessionLocations};
use crate::catalog::Catalog;
use crate::catalog::names::NameMapping;
use crate::catalog::providers::attach_catalog;
use crate::table::definition::name::TableName;
use crate::table::directory::Directory;
use crate::table::view::View;
use store::CatalogStore;

/// Callback that receives the location of a newly created warehouse.
type OnCreateCallback = Arc<dyn Fn(&str) + Send + Sync>;

/// Where a session's persistent tables are stored.
#[derive(Clone, Default)]
pub struct WarehouseOptions {
    /// A directory path, or a URL in a registered object store. It is created on first use. If
    /// `None`, all tables are temporary.
    pub location: Option<String>,
    /// Called with the absolute location if this session creates the warehouse.
    pub on_create: Option<OnCreateCallback>,
}

/// The persistent and temporary tables that a session declares with Hive's or Spark's clauses.
///
/// They appear in the session's default catalog, where `default` and `spark_catalog.default` are
/// aliases for the default schema.
pub struct Warehouse {
    persistent_store: Option<CatalogStore>,
    temporary_store: CatalogStore,
    names: NameMapping,
    /// The session state before this warehouse was attached, for its catalogs and table factories.
    base_state: SessionState,
    on_create: Option<OnCreateCallback>,
}

impl Warehouse {
    /// Attaches a warehouse to `state`, replacing any existing one. Performs no I/O.
    pub fn attach(state: &mut SessionState, options: WarehouseOptions) -> Result<Arc<Self>> {
        let previous = Self::of(state.config()).ok();
        let base_state = previous
            .as_ref()
            .map_or_else(|| state.clone(), |previous| previous.base_state.clone());
        let store_registry = &state.runtime_env().object_store_registry;
        let persistent_root = options
            .location
            .map(|location| Directory::parse(&location, store_registry))
            .transpose()?;
        let memory_root = Directory::parse(
            &format!("memory://{}/", uuid::Uuid::new_v4()),
            store_registry,
        )?;
        store_registry.register_store(memory_root.store_url.as_ref(), Arc::new(InMemory::new()));
        let warehouse = Arc::new(Self {
            persistent_store: persistent_root.map(|root| CatalogStore::new(root, true)),
            temporary_store: CatalogStore::new(memory_root, false),
            names: NameMapping::new(&base_state),
            on_create: options.on_create,
            base_state,
        });
        attach_catalog(state, Arc::clone(&warehouse) as _, warehouse.names.clone());
        state.config_mut().set_extension(Arc::clone(&warehouse));
        let locations = SessionLocations(Arc::<Self>::downgrade(&warehouse));
        state.config_mut().set_extension(Arc::new(locations));
        Ok(warehouse)
    }

    /// Returns the warehouse attached to the session with this `config`.
    pub fn of(config: &SessionConfig) -> Result<Arc<Self>> {
        (config.get_extension()).ok_or_else(|| {
            plan_datafusion_err!("the mapjoin extension is not registered on this session")
        })
    }

    pub(crate) fn get_names(&self) -> &NameMapping {
        &self.names
    }

    /// Returns the directory that stores persistent tables, if one is configured.
    pub fn location(&self) -> Option<String> {
        self.persistent_store
            .as_ref()
            .map(|catalog_store| catalog_store.root.to_string())
    }

    /// Reloads the database and table names, for `information_schema` and qualified names. Tables
    /// in the default database resolve without a refresh.
    pub async fn refresh(&self) -> Result<()> {
        match &self.persistent_store {
            Some(catalog_store) => catalog_store.refresh().await,
            None => Ok(()),
        }
    }

    /// Returns the table `name`, if it was declared with Hive's or Spark's clauses.
    pub async fn table(
        &self,
        state: &SessionState,
        name: &TableReference,
    ) -> Result<Option<Arc<Table>>> {
        let Some(name) = self
            .names
            .resolve_name(state, name)
            .filter(|name| !self.names.is_session_table(name))
        else {
            return Ok(None);
        };
        match self.find_entry(&name).await? {
            Some((catalog_store, TableEntry::Declared(metadata))) => Ok(Some(Arc::new(
                catalog_store.open_table(&name, &metadata).await?,
            ))),
            _ => Ok(None),
        }
    }

    /// Qualifies `name` with the current database. Returns `None` if it is in another catalog.
    pub(crate) fn resolve_name(
        &self,
        state: &SessionState,
        name: &TableReference,
    ) -> Option<TableName> {
        self.names.resolve_name(state, name)
    }

    /// Returns the name of the DataFusion catalog that has this warehouse's tables.
    pub(crate) fn get_catalog_name(&self) -> &str {
        &self.names.default_catalog
    }

    /// Whether `name` is a table or a view that is dropped with the session.
    pub(crate) fn is_temporary(&self, name: &TableName) -> bool {
        self.names.is_session_table(name) || self.temporary_store.contains_table(name)
    }

    fn catalog_stores(&self) -> impl Iterator<Item = &CatalogStore> {
        std::iter::once(&self.temporary_store).chain(&self.persistent_store)
    }

    /// Reads a table's entry from its log, because another process may have changed it.
    async fn find_entry(&self, name: &TableName) -> Result<Option<(&CatalogStore, TableEntry)>> {
        for catalog_store in self.catalog_stores().filter(|catalog_store| {
            catalog_store.is_persistent && !catalog_store.is_root_a_file()
                || catalog_store.contains_table(name)
        }) {
            // An invalid table name may still be a file path that another provider resolves.
            if catalog_store.open_log(name).is_err() {
                continue;
            }
            let entry = catalog_store.read_entry(name).await?;
            catalog_store.set_table_type(name, entry.as_ref().and_then(TableEntry::get_table_type));
            if let Some(entry) = entry {
                return Ok(Some((catalog_store, entry)));
            }
        }
        Ok(None)
    }

    /// Initializes a persistent `catalog_store`, and calls `on_create` if that created the
    /// warehouse.
    async fn initialize_store(&self, catalog_store: &CatalogStore) -> Result<()> {
        if catalog_store.is_persistent
            && catalog_store.initialize().await?
            && let Some(on_create) = &self.on_create
        {
            on_create(&catalog_store.root.to_string());
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for Warehouse {
    fn get_kind(&self) -> &'static str {
        "warehouse"
    }

    fn list_databases(&self) -> BTreeSet<String> {
        self.catalog_stores()
            .flat_map(CatalogStore::list_databases)
            .collect()
    }

    fn list_tables(&self, database: &str) -> Vec<String> {
        self.catalog_stores()
            .flat_map(|catalog_store| catalog_store.list_tables(database))
            .collect()
    }

    fn contains_table(&self, name: &TableName) -> bool {
        self.catalog_stores()
            .any(|catalog_store| catalog_store.contains_table(name))
    }

    fn is_view(&self, name: &TableName) -> bool {
        self.catalog_stores()
            .any(|catalog_store| catalog_store.get_table_type(name) == Some(TableType::View))
    }

    async fn load_table(&self, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(match self.find_entry(name).await? {
            Some((catalog_store, TableEntry::Declared(metadata))) => {
                Some(Arc::new(catalog_store.open_table(name, &metadata).await?))
            }
            Some((_, TableEntry::Listing(definition))) => Some(
                definition
                    .create_provider(&self.base_state, &name.table)
                    .await?,
            ),
            Some((_, TableEntry::View(view))) => {
                Some(Arc::new(View::new(name.clone(), view.try_into()?, true)))
            }
            Some((_, TableEntry::RenamedTo(_) | TableEntry::RenamedFrom(_))) | None => None,
        })
    }

    fn deregister_temporary_table(&self, name: &TableName) -> bool {
        let is_temporary = self.temporary_store.contains_table(name);
        self.temporary_store.set_table_type(name, None);
        is_temporary
    }
}

#[async_trait]
impl LocationSource for Warehouse {
    async fn list_locations(&self) -> Result<Vec<(TableName, Directory)>> {
        self.refresh().await?;
        let mut locations = Vec::new();
        for database in self.list_databases() {
            for table in self.list_tables(&database) {
                let name = TableName::new(&database, table);
                // A table with a corrupt manifest has no known location.
                let Ok(Some((catalog_store, TableEntry::Declared(metadata)))) =
                    self.find_entry(&name).await
                else {
                    continue;
                };
                let partitions = metadata.partitions.values().flatten();
                for location in metadata.definition.location.iter().chain(partitions) {
                    locations.push((name.clone(), catalog_store.root.parse_location(location)?));
                }
            }
        }
        Ok(locations)
    }
}

impl Drop for Warehouse {
    fn drop(&mut self) {
        // The runtime may be shared with other sessions, so release the temporary tables' in-memory
        // store.
        self.base_state
            .runtime_env()
            .deregister_object_store(self.temporary_store.root.store_url.as_ref())
            .ok();
    }
}

impl fmt::Debug for Warehouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Warehouse")
            .field("location", &self.location())
            .finish_non_exhaustive()
    }
}
