//! A declared table: its scans, and the statements that modify or inspect it.

mod alter;
mod bucket_hash;
mod committers;
mod definition_change;
mod directory_check;
pub mod drop_partitions;
mod insert;
mod inspect;
mod layout;
mod lossless;
pub mod provider;
mod rewrite;
pub mod snapshot_planner;
mod snapshots;
mod source;
mod transaction;
pub mod write;
pub mod write_checks;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::manifest_v1::{Manifest, TableEntry, TableMetadata};
use super::storage::listing::{DirectorySelector, list_selected_data_files};
use super::storage::log::{CommitLog, EXTERNAL_LOG_DIRECTORY, Version, VersionCache};
use super::storage::snapshot::{ListedFile, Snapshot};
use crate::bucket::BucketHash;
use crate::scan::{StorageDescriptor, ValidationCache};
use crate::table::definition::name::TableName;
use crate::table::definition::partition::{PartitionSelector, PartitionSpec};
use crate::table::definition::{BucketSpec, Column, TableDefinition};

/// A table declared with Hive's or Spark's clauses. Its files are listed again for each query.
#[derive(Clone, Debug)]
pub struct Table {
    name: TableName,
    definition: TableDefinition,
    schema: SchemaRef,
    /// The store and format of all data files.
    storage: Arc<StorageDescriptor>,
    bucket_spec: Option<BucketSpec>,
    /// The commit log of the definition.
    catalog_log: CommitLog,
    /// The commit log of the data files. For a managed table it equals `catalog_log`. For an
    /// external table it is inside the `LOCATION`, so that writers from all warehouses share it.
    pub(super) data_log: CommitLog,
    state: Arc<TableState>,
    is_persistent: bool,
    /// The partitions that a statement on this provider is restricted to.
    partition_selector: PartitionSelector,
}

/// Per-process state of a table, cached between statements.
#[derive(Debug)]
pub(super) struct TableState {
    pub table_id: String,
    validation_cache: Arc<ValidationCache>,
    /// The most recently read versions of the catalog log and of an external table's data log.
    pub catalog_version_cache: VersionCache,
    data_version_cache: VersionCache,
    /// Serializes the writers in this process. Writers in different processes conflict at commit
    /// instead.
    write_lock: tokio::sync::Mutex<()>,
    /// The most recently sampled files and the bucket hashes that they match.
    inferred_hashes: Mutex<Option<(Vec<ObjectMeta>, Vec<BucketHash>)>>,
}

impl TableState {
    pub fn new(table_id: &str, validation_cache: ValidationCache) -> Self {
        Self {
            table_id: table_id.into(),
            validation_cache: Arc::new(validation_cache),
            catalog_version_cache: Default::default(),
            data_version_cache: Default::default(),
            write_lock: Default::default(),
            inferred_hashes: Default::default(),
        }
    }
}

impl Table {
    /// Creates a table from a validated `definition` that is stored in `catalog_log`.
    pub(super) fn new(
        name: TableName,
        definition: TableDefinition,
        catalog_log: CommitLog,
        state: Arc<TableState>,
        is_persistent: bool,
    ) -> Result<Self> {
        let data_log = match &definition.location {
            Some(location) => {
                let data_directory = catalog_log.metadata_directory.parse_location(location)?;
                CommitLog {
                    metadata_directory: data_directory.child(EXTERNAL_LOG_DIRECTORY)?,
                    data_directory,
                    version_cache: state.data_version_cache.clone(),
                }
            }
            None => catalog_log.clone(),
        };
        let fields = definition
            .columns
            .iter()
            .map(Column::to_field)
            .collect_vec();
        Ok(Self {
            name,
            storage: Arc::new(StorageDescriptor {
                store: data_log.data_directory.store_url.clone(),
                format: definition.to_format_spec()?,
            }),
            bucket_spec: definition.to_bucket_spec()?,
            definition,
            schema: Arc::new(Schema::new(fields)),
            catalog_log,
            data_log,
            state,
            is_persistent,
            partition_selector: PartitionSelector::default(),
        })
    }

    /// Returns the table's definition, with the partition columns last.
    pub fn definition(&self) -> &TableDefinition {
        &self.definition
    }

    /// Returns the directory of the table's data files.
    pub fn location(&self) -> String {
        self.data_log.data_directory.to_string()
    }

    /// Whether the table outlives the session.
    pub fn lasts(&self) -> bool {
        self.is_persistent
    }

    /// Whether the table has a `LOCATION`, so that the warehouse does not own its files.
    pub(super) fn is_external(&self) -> bool {
        self.definition.location.is_some()
    }

    fn partition_columns(&self) -> &[Column] {
        self.definition.split_columns().1
    }

    /// Returns a copy of this table restricted to the partitions that match `partition`.
    fn with_partition_spec(&self, partition: &PartitionSpec) -> Result<Self> {
        let mut table = self.clone();
        table.partition_selector =
            PartitionSelector::new(&self.name.to_string(), self.partition_columns(), partition)?;
        Ok(table)
    }

    fn filter_selected_files<'a>(
        &self,
        files: &'a [ListedFile],
    ) -> impl Iterator<Item = &'a ListedFile> {
        files
            .iter()
            .filter(|file| self.partition_selector.contains(&file.partition))
    }

    /// Returns this table's metadata in `manifest`. Fails if the table has been dropped or
    /// replaced.
    fn get_metadata(&self, manifest: &Manifest) -> Result<TableMetadata> {
        match &manifest.table {
            Some(TableEntry::Declared(metadata)) if metadata.id == self.state.table_id => {
                Ok(metadata.clone())
            }
            _ => exec_err!("the table {} has been dropped or replaced", self.name),
        }
    }

    async fn load_snapshot(&self) -> Result<Snapshot> {
        self.load_partial_snapshot(None).await
    }

    /// Loads a snapshot that may lack the files in the directories that `selector` rejects.
    async fn load_partial_snapshot(
        &self,
        selector: Option<DirectorySelector<'_>>,
    ) -> Result<Snapshot> {
        let (version, listing) = list_selected_data_files(&self.data_log, selector).await?;
        let metadata = self.load_metadata(&version).await?;
        Snapshot::new(&self.data_log, version, metadata, listing).await
    }

    /// Returns the metadata that applies to `data_version`, a version of the data log.
    async fn load_metadata(&self, data_version: &Version) -> Result<TableMetadata> {
        match self.is_external() {
            true => self.get_metadata(&self.catalog_log.read_latest_version().await?.manifest),
            false => self.get_metadata(&data_version.manifest),
        }
    }
}
