//! Catalog storage: a warehouse directory, or an in-memory store for temporary tables.
//!
//! ```text
//! _mapjoin.json                       marks the directory as a warehouse
//! _catalog/<database>/_database.json
//! _catalog/<database>/<table>/        the table's commit log and layout validation results
//! <table>/                            data files of a table in the default database
//! <database>.db/<table>/              data files of a table in any other database
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::TableType;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{Mutex, RwLock};
use percent_encoding::percent_decode_str;

use crate::catalog::warehouse::manifest_v1;
use crate::catalog::warehouse::manifest_v1::{Marker, TableMetadata};
use crate::catalog::warehouse::storage::log::CommitLog;
use crate::catalog::warehouse::storage::validation_store;
use crate::catalog::warehouse::table::{Table, TableState};
use crate::table::definition::name::{DEFAULT_DATABASE, TableName};
use crate::table::directory::data_files::WAREHOUSE_MARKER;
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

const DATABASE_MARKER: &str = "_database.json";

/// Leaves room for a suffix within the 255-byte limit on a directory name.
const MAX_ESCAPED_NAME_BYTES: usize = 240;

/// The databases and tables under one root directory.
#[derive(Debug)]
pub struct CatalogStore {
    pub root: Directory,
    pub is_persistent: bool,
    /// Cached table names and types by database, because DataFusion's name lookups are synchronous.
    table_names: RwLock<BTreeMap<String, BTreeMap<String, TableType>>>,
    table_states: Mutex<HashMap<TableName, Arc<TableState>>>,
}

impl CatalogStore {
    pub fn new(root: Directory, is_persistent: bool) -> Self {
        Self {
            root,
            is_persistent,
            table_names: Default::default(),
            table_states: Default::default(),
        }
    }

    /// Writes the warehouse marker to `root`, which must be empty. Returns `false` if it is already
    /// a warehouse.
    pub async fn initialize(&self) -> Result<bool> {
        if self.has_marker().await? {
            return Ok(false);
        }
        let (directories, files) = self.root.list_entries().await?;
        let existing_entry = directories
            .into_iter()
            .chain(files)
            .find(|name| !name.starts_with('.') && !name.ends_with("_$folder$"));
        if let Some(existing_entry) = existing_entry
            && !self.has_marker().await?
        {
            return exec_err!(
                "{} is not a warehouse and is not empty: it contains {existing_entry}. Choose another directory",
                self.root
            );
        }
        write_marker(&self.root, WAREHOUSE_MARKER).await?;
        Ok(true)
    }

    /// Whether `root` is a local regular file. In that case only statements that need a warehouse
    /// fail.
    pub fn is_root_a_file(&self) -> bool {
        self.root.to_local_path().is_some_and(|path| path.is_file())
    }

    async fn has_marker(&self) -> Result<bool> {
        let Some(bytes) = self.root.read(WAREHOUSE_MARKER).await? else {
            return Ok(false);
        };
        manifest_v1::decode_json::<Marker>(
            &bytes,
            &format_args!("{}/{WAREHOUSE_MARKER}", self.root),
        )?;
        Ok(true)
    }

    /// Returns the commit log of a table's definition. For a managed table it also covers the data
    /// files.
    pub fn open_log(&self, name: &TableName) -> Result<CommitLog> {
        let table = escape_name(&name.table)?;
        let data_directory = match name.database.as_str() {
            DEFAULT_DATABASE => self.root.child(&table)?,
            other => self
                .root
                .child(&format!("{}.db/{table}", escape_name(other)?))?,
        };
        let state = self.table_states.lock().get(name).cloned();
        Ok(CommitLog {
            metadata_directory: self.get_database_directory(&name.database)?.child(&table)?,
            data_directory,
            version_cache: state.map_or_else(Default::default, |state| {
                state.catalog_version_cache.clone()
            }),
        })
    }

    /// Returns the directory that contains the commit logs of the tables in database `name`.
    pub fn get_database_directory(&self, name: &str) -> Result<Directory> {
        self.root.child(&format!("_catalog/{}", escape_name(name)?))
    }

    pub async fn create_database(&self, name: &str) -> Result<()> {
        write_marker(&self.get_database_directory(name)?, DATABASE_MARKER).await?;
        self.table_names.write().entry(name.into()).or_default();
        Ok(())
    }

    /// Keeps the logs of the database's dropped tables, so that a stale writer still gets a
    /// conflict.
    pub async fn drop_database(&self, name: &str) -> Result<()> {
        self.get_database_directory(name)?
            .delete(DATABASE_MARKER)
            .await?;
        self.table_names.write().remove(name);
        Ok(())
    }

    /// Reloads the cached database and table names from storage.
    pub async fn refresh(&self) -> Result<()> {
        let mut table_names = BTreeMap::new();
        if !self.is_root_a_file() && self.has_marker().await? {
            for database in self.root.child("_catalog")?.list_entries().await?.0 {
                let database = unescape_name(&database);
                let (tables, files) = self
                    .get_database_directory(&database)?
                    .list_entries()
                    .await?;
                let tables = self.list_live_tables(&database, tables).await?;
                if !tables.is_empty() || files.iter().any(|file| file == DATABASE_MARKER) {
                    table_names.insert(database, tables);
                }
            }
        }
        *self.table_names.write() = table_names;
        Ok(())
    }

    /// Returns the names and types of the tables in `directories` that have not been dropped.
    async fn list_live_tables(
        &self,
        database: &str,
        directories: Vec<String>,
    ) -> Result<BTreeMap<String, TableType>> {
        let get_live_name = |directory: String| async move {
            let name = TableName::new(database, unescape_name(&directory));
            let latest = self.read_entry(&name).await;
            // A table with a corrupt manifest is still listed; the error is reported when it is
            // used.
            let table_type = latest.map_or(Some(TableType::Base), |entry| entry?.get_table_type());
            Result::<_>::Ok(table_type.map(|table_type| (name.table, table_type)))
        };
        let tables = stream::iter(directories)
            .map(get_live_name)
            .buffered(CONCURRENT_REQUESTS);
        let tables: Vec<_> = tables.try_collect().await?;
        Ok(tables.into_iter().flatten().collect())
    }

    pub fn list_databases(&self) -> Vec<String> {
        self.table_names.read().keys().cloned().collect()
    }

    pub fn list_tables(&self, database: &str) -> Vec<String> {
        let table_names = self.table_names.read();
        (table_names.get(database)).map_or_default(|tables| tables.keys().cloned().collect())
    }

    pub fn get_table_type(&self, name: &TableName) -> Option<TableType> {
        let table_names = self.table_names.read();
        table_names.get(&name.database)?.get(&name.table).copied()
    }

    pub fn contains_table(&self, name: &TableName) -> bool {
        self.get_table_type(name).is_some()
    }

    /// Updates the cached names. `None` means that there is no table `name`.
    pub fn set_table_type(&self, name: &TableName, table_type: Option<TableType>) {
        let mut table_names = self.table_names.write();
        if let Some(table_type) = table_type {
            table_names
                .entry(name.database.clone())
                .or_default()
                .insert(name.table.clone(), table_type);
        } else if let Some(tables) = table_names.get_mut(&name.database) {
            tables.remove(&name.table);
        }
    }

    /// Opens the table described by `metadata`, which need not be committed yet.
    pub async fn open_table(&self, name: &TableName, metadata: &TableMetadata) -> Result<Table> {
        let definition = metadata.definition.clone().into_validated()?;
        let state = self.load_table_state(name, &metadata.id).await?;
        Table::new(
            name.clone(),
            definition,
            self.open_log(name)?,
            state,
            self.is_persistent,
        )
    }

    /// Returns the cached state of the table with this `id`, loading it on first use.
    async fn load_table_state(&self, name: &TableName, id: &str) -> Result<Arc<TableState>> {
        let get_cached_state = |states: &HashMap<_, Arc<TableState>>| {
            states
                .get(name)
                .filter(|state| state.table_id == id)
                .cloned()
        };
        if let Some(state) = get_cached_state(&self.table_states.lock()) {
            return Ok(state);
        }
        let validation_cache =
            validation_store::load_validation_cache(self.open_log(name)?.metadata_directory, id)
                .await;
        let mut states = self.table_states.lock();
        let state = get_cached_state(&states)
            .unwrap_or_else(|| Arc::new(TableState::new(id, validation_cache)));
        states.insert(name.clone(), Arc::clone(&state));
        Ok(state)
    }

    pub async fn evict_table(&self, name: &TableName) -> Result<()> {
        self.set_table_type(name, None);
        self.table_states.lock().remove(name);
        validation_store::delete_validation_results(&self.open_log(name)?.metadata_directory).await
    }
}

async fn write_marker(directory: &Directory, name: &str) -> Result<()> {
    directory
        .write(name, manifest_v1::encode_json(&Marker {})?)
        .await?;
    directory.sync_file(name).await
}

/// Percent-encodes `name` as a directory name that is not hidden, cannot traverse paths, and is
/// unique on case-insensitive file systems.
fn escape_name(name: &str) -> Result<String> {
    let escaped = name.bytes().enumerate().map(|(index, byte)| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' => char::from(byte).to_string(),
        b'_' if index > 0 => "_".into(),
        _ => format!("%{byte:02X}"),
    });
    let escaped: String = escaped.collect();
    if !(1..=MAX_ESCAPED_NAME_BYTES).contains(&escaped.len()) {
        return plan_err!(
            "the name '{name:.60}' must be 1 to {MAX_ESCAPED_NAME_BYTES} bytes long, counting 3 for each byte \
             that is not a lower-case letter, a digit, '_' or '-'"
        );
    }
    Ok(escaped)
}

fn unescape_name(directory: &str) -> String {
    percent_decode_str(directory).decode_utf8_lossy().into()
}
