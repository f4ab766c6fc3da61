//! Commits changes to an existing table's partitions.
//!
//! Every call to the metastore precedes the first change to an existing partition, so its failure
//! leaves the rows as they were, for every engine. A new partition is added only once it has its
//! files.

use std::collections::{BTreeMap, HashSet};

use datafusion::common::{Result, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use itertools::Itertools;
use log::warn;

use super::MetastoreTable;
use super::partitions::{StoredPartition, split_values};
use super::scan::{ListedPartition, list_partition_files};
use crate::catalog::metastore::journal::{FilesByLocation, Transaction};
use crate::catalog::metastore::rpc::TableRecord;
use crate::catalog::metastore::schema::parameters::remove_statistics;
use crate::table::directory::Directory;
use crate::table::file_classifier::FileClassifier;

pub struct PartitionChange {
    pub stored: StoredPartition,
    /// The partition's new files, relative to the staging directory.
    pub staged_paths: Vec<String>,
    pub is_dropped: bool,
}

impl PartitionChange {
    /// Returns the staged files of `changes` by their destinations.
    pub async fn measure_files(
        changes: &[Self],
        transaction: &Transaction,
    ) -> Result<FilesByLocation> {
        let staged_files = transaction.staging_directory.list().await?;
        let mut files = FilesByLocation::new();
        for change in changes {
            let sizes = files.entry(change.stored.location.clone()).or_default();
            for path in &change.staged_paths {
                let Some(meta) = staged_files.get(path) else {
                    return exec_err!(
                        "{}/{path} was deleted during the write",
                        transaction.staging_directory
                    );
                };
                sizes.insert(
                    meta.location.filename().unwrap_or_default().into(),
                    meta.size,
                );
            }
        }
        Ok(files)
    }

    /// Returns the staged path and the destination of each file of the selected `changes`.
    pub fn list_moves(
        changes: &[Self],
        is_selected: impl Fn(&StoredPartition) -> bool,
    ) -> Vec<(String, Directory)> {
        let selected = changes.iter().filter(|change| is_selected(&change.stored));
        let moves = selected.flat_map(|change| {
            change
                .staged_paths
                .iter()
                .map(|path| (path.clone(), change.stored.directory.clone()))
        });
        moves.collect()
    }
}

impl MetastoreTable {
    /// Adds the staged files to their partitions. If `is_overwrite` is set, they replace all files of
    /// the partitions in `changes`.
    pub(super) async fn commit_changes(
        &self,
        transaction: &mut Transaction,
        changes: Vec<PartitionChange>,
        is_overwrite: bool,
        runtime: &RuntimeEnv,
    ) -> Result<()> {
        transaction
            .begin(PartitionChange::measure_files(&changes, transaction).await?)
            .await?;
        let mut replaced_files = FilesByLocation::new();
        if is_overwrite || self.definition().is_immutable()? {
            let partitions = changes.iter().map(|change| change.stored.clone()).collect();
            for listed in list_partition_files(partitions).await? {
                if !is_overwrite && listed.1.values().any(|meta| meta.size > 0) {
                    return exec_err!(
                        "cannot append to {}: it has the property immutable, and {} already contains rows",
                        self.name,
                        listed.0.directory
                    );
                }
                let location = listed.0.location.clone();
                replaced_files.insert(location, self.check_replaceable(listed, runtime).await?);
            }
        }
        let record = self.load_record().await?;
        if record.is_materialized_view() {
            return exec_err!("cannot write to {}: it is a materialized view", self.name);
        }
        self.clear_statistics(&record).await?;
        let existing = changes
            .iter()
            .filter_map(|change| change.stored.record.as_ref());
        let outdated = existing.filter_map(|partition| {
            let parameters = remove_statistics(partition.get_parameters())?;
            Some(partition.clone().with_parameters(&parameters))
        });
        self.client
            .alter_partitions(&self.name, &outdated.collect_vec())
            .await?;

        let is_new =
            |stored: &StoredPartition| self.has_partition_records() && stored.record.is_none();
        transaction
            .publish(PartitionChange::list_moves(&changes, is_new))
            .await?;
        let mut added = Vec::new();
        for PartitionChange { stored, .. } in &changes {
            if is_new(stored) {
                added.push(
                    record
                        .create_partition(&split_values(&stored.partition.name), &stored.location),
                );
            }
        }
        self.client.add_partitions(&self.name, &added).await?;
        transaction
            .publish(PartitionChange::list_moves(&changes, |stored| {
                !is_new(stored)
            }))
            .await?;
        transaction.commit(replaced_files).await?;

        for PartitionChange {
            stored, is_dropped, ..
        } in &changes
        {
            if let Some(partition) = stored.record.as_ref().filter(|_| *is_dropped) {
                match self
                    .client
                    .drop_partition(&self.name, &partition.get_values(), false)
                    .await
                {
                    Ok(()) => self.remove_empty_directory(stored).await,
                    // The rows are correct, and a rerun of a query that reads the table would change them.
                    Err(error) => warn!(
                        "the partition {} of {} is empty, but not dropped: {error}",
                        stored.partition.name, self.name
                    ),
                }
            }
        }
        Ok(())
    }

    pub(super) async fn clear_statistics(&self, record: &TableRecord) -> Result<()> {
        match remove_statistics(record.get_parameters()) {
            Some(parameters) => {
                self.client
                    .alter_table(record.clone().with_parameters(&parameters))
                    .await
            }
            None => Ok(()),
        }
    }

    /// Keeps `MSCK REPAIR TABLE` from adding the dropped partition again.
    async fn remove_empty_directory(&self, stored: &StoredPartition) {
        let relative_path = stored
            .directory
            .path
            .as_ref()
            .strip_prefix(self.directory.path.as_ref());
        if let Some(path) = relative_path.and_then(|path| path.strip_prefix('/')) {
            let file = format!("{path}/file");
            self.directory
                .remove_empty_directories([file.as_str()].into_iter())
                .await
                .ok();
        }
    }

    /// Returns the sizes of a partition's files. Fails if one is not a data file, or if another writer
    /// added it after this statement read the partition.
    async fn check_replaceable(
        &self,
        (stored, files): ListedPartition,
        runtime: &RuntimeEnv,
    ) -> Result<BTreeMap<String, u64>> {
        let scanned_paths = self
            .scanned_files
            .lock()
            .get(&stored.directory.path)
            .cloned();
        if let Some(scanned_paths) = scanned_paths
            && files
                .values()
                .any(|meta| !scanned_paths.contains(&meta.location))
        {
            return exec_err!(
                "another writer changed {} after this statement read it. Run the statement again",
                self.name
            );
        }
        // The classifier gets the partition's directory, which has no further partition levels.
        let mut definition = self.get_partition_definition(&stored)?;
        definition
            .columns
            .truncate(definition.split_columns().0.len());
        definition.partitioned_by.clear();
        let classifier = FileClassifier {
            directory: &stored.directory,
            definition: &definition,
            written_paths: HashSet::new(),
            runtime,
        };
        classifier
            .check_deletable(&self.name, files.into_iter().collect())
            .await
    }
}
