//! The steps of creating a table: check the name, prepare the directory, and commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, TableReference, exec_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

use super::Warehouse;
use super::rename_protocol::Reservation;
use super::store::CatalogStore;
use crate::catalog::warehouse::manifest_v1::{Manifest, TableEntry};
use crate::catalog::warehouse::storage::listing::list_data_files;
use crate::catalog::warehouse::storage::log::{CommitLog, Version};
use crate::catalog::warehouse::storage::ownership::list_managed_files;
use crate::catalog::warehouse::table::write::StagedFiles;
use crate::table::definition::TableDefinition;
use crate::table::definition::name::TableName;
use crate::table::directory::Directory;

/// The modifiers of a `CREATE TABLE` statement.
#[derive(Clone, Copy, Debug, Default)]
pub struct CreateOptions {
    /// `IF NOT EXISTS`.
    pub if_not_exists: bool,
    /// `OR REPLACE`. The existing table remains readable until the new one is committed.
    pub or_replace: bool,
    /// `TEMPORARY`: the table is dropped with the session. Without a location, its files are stored
    /// in memory.
    pub temporary: bool,
}

/// A `CREATE TABLE` in progress: the new table's name and the version that it replaces.
pub struct PendingCreate<'a> {
    pub catalog_store: &'a CatalogStore,
    /// The directory of the session's persistent tables, even if this one is temporary.
    warehouse_root: Option<&'a Directory>,
    pub name: TableName,
    pub log: CommitLog,
    pub base: Arc<Version>,
    /// The managed data files of the replaced table, as sizes by path.
    pub files_to_delete: BTreeMap<String, u64>,
    if_not_exists: bool,
}

impl PendingCreate<'_> {
    /// Returns the value of [`Manifest::create_marker`] for this table.
    pub fn to_marker(&self) -> String {
        format!("{} in {}", self.name, self.log.metadata_directory)
    }
    /// Makes `definition.location` absolute and returns it. Fails if it overlaps the warehouse.
    pub fn resolve_location(&self, definition: &mut TableDefinition) -> Result<Option<Directory>> {
        let Some(location) = &mut definition.location else {
            return Ok(None);
        };
        let directory = self.catalog_store.root.parse_location(location)?;
        if let Some(root) = self
            .warehouse_root
            .filter(|root| directory.contains(root) || root.contains(&directory))
        {
            return plan_err!(
                "the location {directory} overlaps the warehouse {root}. Choose a directory outside it, \
                 or omit LOCATION"
            );
        }
        *location = directory.to_string();
        Ok(Some(directory))
    }
}

impl Warehouse {
    /// Checks that `name` can be created. Returns `None` if it exists and `options.if_not_exists`
    /// is set.
    pub(super) async fn begin_create(
        &self,
        state: &SessionState,
        name: &TableReference,
        table_type: TableType,
        options: CreateOptions,
    ) -> Result<Option<PendingCreate<'_>>> {
        let Some(name) = self.names.resolve_name(state, name) else {
            return plan_err!(
                "cannot create {name}: tables with Hive's or Spark's clauses must be in the catalog {}",
                self.names.default_catalog
            );
        };
        self.check_database_exists(&name.database).await?;
        let catalog_store = self
            .persistent_store
            .as_ref()
            .filter(|_| !options.temporary)
            .unwrap_or(&self.temporary_store);
        let log = catalog_store.open_log(&name)?;
        if !catalog_store.is_root_a_file() {
            catalog_store
                .read_settled_version(&name, Reservation::Cancel)
                .await?;
        }
        let (base, files_to_delete) = list_managed_files(&log, state.runtime_env()).await?;
        if (base.manifest.table.as_ref()).is_some_and(|entry| entry.get_table_type().is_none()) {
            return Err(log.conflict_error());
        }
        let existing = self.find_entry(&name).await?;
        if existing.is_some() || self.names.is_session_table(&name) {
            if options.if_not_exists {
                return Ok(None);
            } else if !options.or_replace {
                return plan_err!("the table {name} already exists");
            } else if existing
                .is_some_and(|(other, _)| other.is_persistent != catalog_store.is_persistent)
            {
                return plan_err!("a temporary and a persistent table cannot both be named {name}");
            }
            let existing_type = base
                .manifest
                .table
                .as_ref()
                .and_then(TableEntry::get_table_type);
            match existing_type.filter(|existing_type| *existing_type != table_type) {
                Some(TableType::View) => {
                    return plan_err!("cannot replace the view {name} with a table");
                }
                Some(_) => return plan_err!("cannot replace the table {name} with a view"),
                None => {}
            }
        } else if catalog_store.is_persistent && base.manifest.table.is_some() {
            return Err(log.conflict_error());
        }
        Ok(Some(PendingCreate {
            warehouse_root: self
                .persistent_store
                .as_ref()
                .map(|catalog_store| &catalog_store.root),
            catalog_store,
            name,
            log,
            base,
            files_to_delete,
            if_not_exists: options.if_not_exists,
        }))
    }

    /// Initializes the warehouse if necessary. Fails if a managed table's directory contains files
    /// that do not belong to the replaced table.
    pub(super) async fn prepare_directory(
        &self,
        pending_create: &PendingCreate<'_>,
        definition: &TableDefinition,
    ) -> Result<()> {
        self.initialize_store(pending_create.catalog_store).await?;
        if definition.location.is_none() {
            let (version, files) = list_data_files(&pending_create.log).await?;
            // `commit_create` handles the conflict.
            if version.number != pending_create.base.number {
                return Ok(());
            }
            if let Some((path, _)) = files.iter().find(|(path, meta)| {
                meta.size > 0 && !pending_create.files_to_delete.contains_key(*path)
            }) {
                return exec_err!(
                    "the directory for table {} already contains {path}. Move it out of {}",
                    pending_create.name,
                    pending_create.log.data_directory
                );
            }
        }
        Ok(())
    }

    /// Commits `entry`, together with the `staged` files of a managed table.
    pub(super) async fn commit_create(
        &self,
        state: &SessionState,
        pending_create: PendingCreate<'_>,
        entry: TableEntry,
        mut staged: Option<StagedFiles>,
    ) -> Result<()> {
        let PendingCreate {
            catalog_store,
            name,
            log,
            base,
            files_to_delete,
            if_not_exists,
            ..
        } = pending_create;
        let (is_managed, table_type) = (entry.is_managed(), entry.get_table_type());
        let next_manifest = Manifest {
            table: Some(entry),
            ..Default::default()
        }
        .with_files_deleted(files_to_delete);
        let next_manifest = match &staged {
            Some(staged) => staged.apply_to(next_manifest, None),
            None => next_manifest,
        };
        let staging = staged.as_mut().map(|staged| &mut staged.staging);
        if log
            .try_commit(&base, next_manifest, staging)
            .await?
            .is_none()
        {
            let exists = if_not_exists && self.find_entry(&name).await?.is_some();
            return exists.ok_or_else(|| log.conflict_error());
        }
        if let Some(schema) = self
            .names
            .get_session_schema(&name.database)
            .filter(|_| self.names.is_session_table(&name))
        {
            schema.deregister_table(&name.table)?;
        }
        catalog_store.set_table_type(&name, table_type);
        if let Some(listing_cache) = state.runtime_env().cache_manager.get_list_files_cache() {
            listing_cache.drop_table_entries(&TableReference::bare(name.table))?;
        }
        if is_managed {
            log.data_directory.create_directory().await?;
        }
        Ok(())
    }
}
