//! A session's metastore: attaching it, and resolving table names.

mod create;
mod drop;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use super::locations::LocationMap;
use super::rpc::{Client, TableKind, TableRecord};
use super::schema::decode_view;
use super::table::MetastoreTable;
use super::table::violations::load_validation_cache;
use crate::catalog::Catalog;
use crate::catalog::names::NameMapping;
use crate::catalog::providers::attach_catalog;
use crate::catalog::warehouse::Warehouse;
use crate::scan::ValidationCache;
use crate::table::FileTable;
use crate::table::definition::name::{DEFAULT_DATABASE, TableName};
use crate::table::view::View;

/// The address of a Hive metastore, and how to access the locations that it records.
///
/// ```
/// use datafusion_mapjoin::MetastoreOptions;
///
/// let options = MetastoreOptions::new("thrift://metastore:9083")
///     .with_location_mapping("hdfs://namenode:8020", "/mnt/hdfs");
/// ```
#[derive(Clone, Debug)]
pub struct MetastoreOptions {
    uris: String,
    location_mappings: Vec<(String, String)>,
}

impl MetastoreOptions {
    /// `uris` is `thrift://host:port`, or several separated by commas, which are tried in order.
    pub fn new(uris: impl Into<String>) -> Self {
        Self {
            uris: uris.into(),
            location_mappings: Vec::new(),
        }
    }

    /// Accesses the locations that start with `prefix` in `target`, a directory or an object store
    /// URL. The longest matching prefix applies.
    #[must_use]
    pub fn with_location_mapping(
        mut self,
        prefix: impl Into<String>,
        target: impl Into<String>,
    ) -> Self {
        self.location_mappings.push((prefix.into(), target.into()));
        self
    }
}

impl From<&str> for MetastoreOptions {
    fn from(uris: &str) -> Self {
        Self::new(uris)
    }
}

impl From<&String> for MetastoreOptions {
    fn from(uris: &String) -> Self {
        Self::new(uris)
    }
}

/// The databases, tables and views of a Hive metastore. The session's own tables and those of its
/// warehouse take precedence over them.
#[derive(Debug)]
pub struct Metastore {
    client: Client,
    locations: Arc<LocationMap>,
    names: NameMapping,
    /// The databases, each with the tables that were last listed or loaded. Only DataFusion's
    /// synchronous methods use the tables.
    known_names: Mutex<BTreeMap<String, BTreeMap<String, TableType>>>,
    /// Keyed by table location.
    validation_caches: Mutex<HashMap<String, Arc<ValidationCache>>>,
}

impl Metastore {
    /// Connects to the metastore, and lists its databases.
    pub async fn connect(state: &SessionState, options: MetastoreOptions) -> Result<Arc<Self>> {
        let store_registry = &state.runtime_env().object_store_registry;
        let metastore = Arc::new(Self {
            client: Client::new(&options.uris)?,
            locations: Arc::new(LocationMap::new(
                &options.location_mappings,
                store_registry,
            )?),
            names: Warehouse::of(state.config())?.get_names().clone(),
            known_names: Mutex::default(),
            validation_caches: Mutex::default(),
        });
        metastore.refresh_databases().await?;
        let default_schema = metastore.names.to_schema_name(DEFAULT_DATABASE);
        if default_schema != DEFAULT_DATABASE && metastore.has_database(default_schema) {
            return plan_err!(
                "the session's default schema {default_schema} would hide the metastore's database of that \
                 name. Create the session with datafusion.catalog.default_schema set to {DEFAULT_DATABASE}"
            );
        }
        Ok(metastore)
    }

    /// Makes the tables visible in `state`, replacing any metastore attached earlier.
    pub fn attach(self: Arc<Self>, state: &mut SessionState) {
        attach_catalog(state, Arc::clone(&self) as _, self.names.clone());
        state.config_mut().set_extension(self);
    }

    /// Returns the metastore attached to the session with this `config`, if any.
    pub fn find(config: &SessionConfig) -> Option<Arc<Self>> {
        config.get_extension()
    }

    pub async fn refresh_databases(&self) -> Result<()> {
        let databases = self.client.list_databases().await?;
        let mut known_names = self.known_names.lock();
        let mut previous = std::mem::take(&mut *known_names);
        for database in databases {
            let tables = previous.remove(&database).unwrap_or_default();
            known_names.insert(database, tables);
        }
        // The schema would make a dropped database appear to exist. It stays if it has tables.
        for database in previous.keys() {
            self.names.deregister_session_schema(database, false).ok();
        }
        Ok(())
    }

    /// Reloads the table names of the DataFusion schema `schema`, or of all databases.
    pub async fn refresh_tables(&self, schema: Option<&str>) -> Result<()> {
        let mut databases = self.list_databases();
        databases.retain(|database| {
            schema.is_none_or(|schema| self.names.to_database_name(schema) == database)
        });
        for database in databases {
            let tables = self.client.list_tables(&database).await?.into_iter();
            let views = self.client.list_views(&database).await?.into_iter();
            let entries = tables
                .map(|name| (name, TableType::Base))
                .chain(views.map(|name| (name, TableType::View)));
            self.known_names.lock().insert(database, entries.collect());
        }
        Ok(())
    }

    pub fn clear_table_names(&self) {
        self.known_names
            .lock()
            .values_mut()
            .for_each(BTreeMap::clear);
    }

    fn has_database(&self, database: &str) -> bool {
        self.known_names.lock().contains_key(database)
    }

    /// Returns the name under which the metastore would hold `name`. Returns `None` if its database is
    /// not in the metastore, or if the session or the warehouse has such a table.
    pub async fn resolve_name(
        &self,
        state: &SessionState,
        name: &TableReference,
    ) -> Result<Option<TableName>> {
        let Some(name) = self.names.resolve_name(state, name) else {
            return Ok(None);
        };
        let is_hidden = self.names.is_session_table(&name)
            || Warehouse::of(state.config())?
                .load_table(&name)
                .await?
                .is_some();
        let name = TableName::new(name.database, name.table.to_lowercase());
        Ok((!is_hidden && self.has_database(&name.database)).then_some(name))
    }

    /// Returns the table `name`, or `None` if there is none or it is a view.
    pub async fn find_table(&self, name: &TableName) -> Result<Option<MetastoreTable>> {
        match self.load_record(name).await? {
            Some(record) if record.get_kind() != TableKind::View => {
                self.open_table(&record).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn load_record(&self, name: &TableName) -> Result<Option<TableRecord>> {
        if !self.has_database(&name.database) {
            return Ok(None);
        }
        let record = self.client.get_table(name).await?;
        self.set_table_type(
            name,
            record.as_ref().map(|record| match record.get_kind() {
                TableKind::View => TableType::View,
                TableKind::Managed | TableKind::External => TableType::Base,
            }),
        );
        Ok(record)
    }

    fn get_table_type(&self, name: &TableName) -> Option<TableType> {
        self.known_names
            .lock()
            .get(&name.database)?
            .get(&name.table.to_lowercase())
            .copied()
    }

    fn set_table_type(&self, name: &TableName, table_type: Option<TableType>) {
        if let Some(tables) = self.known_names.lock().get_mut(&name.database) {
            match table_type {
                Some(table_type) => tables.insert(name.table.to_lowercase(), table_type),
                None => tables.remove(&name.table.to_lowercase()),
            };
        }
    }

    async fn open_table(&self, record: &TableRecord) -> Result<MetastoreTable> {
        let table = MetastoreTable::new(record, &self.client, &self.locations);
        let mut table = table.map_err(|error| {
            error.context(format!("cannot open the table {}", record.get_name()))
        })?;
        if table.definition().buckets.is_some() {
            let location = table.directory.to_string();
            let cached = self.validation_caches.lock().get(&location).cloned();
            table.validation_cache = match cached {
                Some(cache) => cache,
                None => Arc::new(load_validation_cache(&table.directory).await),
            };
            self.validation_caches
                .lock()
                .insert(location, Arc::clone(&table.validation_cache));
        }
        Ok(table)
    }
}

#[async_trait]
impl Catalog for Metastore {
    fn get_kind(&self) -> &'static str {
        "metastore"
    }

    fn list_databases(&self) -> BTreeSet<String> {
        self.known_names.lock().keys().cloned().collect()
    }

    fn list_tables(&self, database: &str) -> Vec<String> {
        let known_names = self.known_names.lock();
        known_names
            .get(database)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .cloned()
            .collect()
    }

    fn contains_table(&self, name: &TableName) -> bool {
        self.get_table_type(name).is_some()
    }

    fn is_view(&self, name: &TableName) -> bool {
        self.get_table_type(name) == Some(TableType::View)
    }

    async fn load_table(&self, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>> {
        // The name may be a file path or a URL with a credential, which another provider resolves.
        if name.table.contains(['.', ':']) {
            return Ok(None);
        }
        let Some(record) = self.load_record(name).await? else {
            return Ok(None);
        };
        if record.get_kind() == TableKind::View {
            let definition = decode_view(&record)
                .map_err(|error| error.context(format!("cannot open the view {name}")))?;
            return Ok(Some(Arc::new(View::new(
                record.get_name(),
                definition,
                true,
            ))));
        }
        Ok(Some(Arc::new(FileTable::new(Arc::new(
            self.open_table(&record).await?,
        )))))
    }

    fn deregister_temporary_table(&self, _name: &TableName) -> bool {
        false
    }
}
