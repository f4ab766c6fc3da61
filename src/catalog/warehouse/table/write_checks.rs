//! Checks that prevent a write from modifying files or directories that its table does not own
//! exclusively.

use std::collections::BTreeMap;
use std::sync::Weak;

use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;

use super::Table;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::table::definition::name::TableName;
use crate::table::directory::Directory;
use crate::table::directory::data_files::check_directory_writable;
use crate::table::file_classifier::FileClassifier;

/// Provides the locations of a session's tables.
#[async_trait]
pub trait LocationSource: Send + Sync {
    /// Returns the table name and `LOCATION` of each table and partition that has one.
    async fn list_locations(&self) -> Result<Vec<(TableName, Directory)>>;
}

/// A session's [`LocationSource`], as an extension of its configuration.
pub struct SessionLocations(pub Weak<dyn LocationSource>);

impl Table {
    /// Fails if the table's `LOCATION` belongs to a warehouse, a streaming sink or another table.
    ///
    /// Two tables with the same directory share their rows, so that case fails only if
    /// `deletes_files` is set.
    pub(crate) async fn check_location(
        &self,
        deletes_files: bool,
        context: &TaskContext,
    ) -> Result<()> {
        let (name, directory) = (&self.name, &self.data_log.data_directory);
        if !self.is_external() {
            return Ok(());
        }
        check_directory_writable(name, directory).await?;
        let source = context.session_config().get_extension::<SessionLocations>();
        let Some(source) = source.and_then(|source| source.0.upgrade()) else {
            return Ok(());
        };
        for (other_table, location) in source.list_locations().await? {
            let overlaps = match (directory.contains(&location), location.contains(directory)) {
                (true, true) => deletes_files,
                (is_inside, is_parent) => is_inside || is_parent,
            };
            if overlaps && other_table != *name {
                return exec_err!(
                    "cannot write to {name}: its location {directory} overlaps {location}, which \
                     contains files of the table {other_table}. Drop one of the tables, which keeps its files"
                );
            }
        }
        Ok(())
    }

    /// Fails if the table has partition directories for a column that `PARTITIONED BY` does not
    /// list.
    pub(super) fn check_partition_depth(&self, snapshot: &Snapshot) -> Result<()> {
        match snapshot.find_undeclared_partitions().next() {
            Some((column, file)) => exec_err!(
                "cannot write to {}: {} is in a directory of the partition column {column}, which \
                 PARTITIONED BY does not list",
                self.name,
                self.data_log
                    .data_directory
                    .with_path(file.meta.location.clone())
            ),
            None => Ok(()),
        }
    }

    /// Returns the sizes of `files` by path. Fails if one is not a data file of this table.
    pub(super) async fn check_deletable(
        &self,
        snapshot: &Snapshot,
        files: Vec<&ListedFile>,
        runtime: &RuntimeEnv,
    ) -> Result<BTreeMap<String, u64>> {
        let classifier = FileClassifier {
            directory: &self.data_log.data_directory,
            definition: &self.definition,
            written_paths: snapshot.version.manifest.written_paths().collect(),
            runtime,
        };
        let files = Vec::from_iter(
            files
                .iter()
                .filter_map(|file| Some((file.path.clone()?, file.meta.clone()))),
        );
        classifier.check_deletable(&self.name, files).await
    }
}
