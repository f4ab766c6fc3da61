//! The statements that list, add and truncate partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::common::{Result, exec_err, plan_err};
use datafusion::execution::SessionState;
use object_store::path::Path;

use super::Table;
use crate::catalog::warehouse::manifest_v1::{TableEntry, TableMetadata};
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::table::definition::partition::{Partition, PartitionSpec};
use crate::table::definition::partition_condition::reject_empty_values;
use crate::table::directory::data_files::{check_directory_exists, find_warehouse};

impl Table {
    /// `SHOW PARTITIONS`: returns the names, such as `day=2024-01-31/hour=7`, of the partitions
    /// that match `partition`.
    pub async fn partitions(
        &self,
        _state: &SessionState,
        partition: &PartitionSpec,
    ) -> Result<Vec<String>> {
        let table = self.select_partitions(partition)?;
        let snapshot = table.load_snapshot().await?;
        let (names, directories) = (
            table.list_partition_names(&snapshot),
            snapshot.get_partition_directories(&[]),
        );
        Ok(names
            .iter()
            .map(|name| directories.get_path(name))
            .collect())
    }

    /// `ALTER TABLE ... ADD PARTITION`. A partition with a custom `location` is read-only. Adding a
    /// dropped partition of an external table restores its files.
    pub async fn add_partition(
        &self,
        _state: &SessionState,
        partition: &PartitionSpec,
        location: Option<&str>,
        if_not_exists: bool,
    ) -> Result<()> {
        let table = self.select_partitions(partition)?;
        let Some(partition) = table
            .partition_selector
            .to_single_partition(self.partition_columns())?
        else {
            return plan_err!(
                "ADD PARTITION requires a value for each of {}",
                self.definition.partitioned_by.join(", ")
            );
        };
        partition.check_name_length()?;
        let location = match location {
            Some(location) => {
                self.resolve_partition_location(&partition, location)
                    .await?
            }
            None => None,
        };
        let _write_guard = self.state.write_lock.lock().await;
        let mut backoff = Backoff::default();
        loop {
            let base = table.load_snapshot().await?;
            // Hive scripts add every directory that they find, so adding a partition that was only
            // discovered by listing is not an error.
            let exists = base.metadata.partitions.contains_key(&partition.name)
                || location.is_some() && table.filter_selected_files(&base.files).next().is_some();
            match (exists, if_not_exists) {
                (true, true) => return Ok(()),
                (true, false) => {
                    return exec_err!("{} already has the partition {}", self.name, partition.name);
                }
                (false, _) => {}
            }
            let mut metadata = base.metadata.clone();
            for path in table
                .filter_selected_files(&base.excluded_files)
                .filter_map(|file| file.path.as_ref())
            {
                metadata.excluded_files.remove(path);
            }
            metadata
                .partitions
                .insert(partition.name.clone(), location.clone());
            if self
                .try_commit_metadata(&base, metadata, BTreeMap::new())
                .await?
            {
                return Ok(());
            }
            self.catalog_log.wait_for_retry(&mut backoff).await?;
        }
    }

    /// Returns the absolute form of `location`, or `None` if it is the partition's default
    /// directory.
    async fn resolve_partition_location(
        &self,
        partition: &Partition,
        location: &str,
    ) -> Result<Option<String>> {
        let data_directory = &self.data_log.data_directory;
        let directory = match data_directory.parse_location(location)? {
            _ if !location.contains(':') && std::path::Path::new(location).is_relative() => {
                data_directory.child(location)?
            }
            absolute => absolute,
        };
        let relative = directory
            .path
            .parts()
            .skip(data_directory.path.parts().count())
            .collect::<Path>();
        if data_directory.contains(&directory)
            && relative.parts().count() == partition.values.len()
            && Partition::parse(self.partition_columns(), relative.as_ref())
                .is_ok_and(|parsed| parsed == *partition)
        {
            return Ok(None);
        }
        if directory.store_url != data_directory.store_url
            || data_directory.contains(&directory)
            || directory.contains(data_directory)
        {
            return plan_err!(
                "the location of the partition {0} must be {data_directory}/{0}, or a directory in the same object store that does not overlap the table's",
                partition.name
            );
        }
        if let Some(root) = find_warehouse(&directory).await {
            return plan_err!(
                "the location of the partition {} is inside the warehouse {root}",
                partition.name
            );
        }
        check_directory_exists(&directory).await?;
        Ok(Some(directory.to_string()))
    }

    /// `TRUNCATE TABLE`: deletes the rows of the partitions that match `partition`. The partitions
    /// remain listed.
    pub async fn truncate(&self, state: &SessionState, partition: &PartitionSpec) -> Result<()> {
        reject_empty_values(partition)?;
        let table = self.with_partition_spec(partition)?;
        let _write_guard = self.state.write_lock.lock().await;
        let mut backoff = Backoff::default();
        loop {
            let base = table.load_snapshot().await?;
            if self.is_external()
                || table
                    .filter_selected_files(&base.files)
                    .any(|file| file.path.is_none())
            {
                return plan_err!(
                    "cannot truncate {}: files with a LOCATION are not managed by the warehouse",
                    self.name
                );
            }
            let mut metadata = base.metadata.clone();
            for name in table
                .list_partition_names(&base)
                .into_iter()
                .filter(|name| !name.is_empty())
            {
                metadata.partitions.entry(name).or_default();
            }
            let files = table.filter_selected_files(&base.files).collect();
            let files = self
                .check_deletable(&base, files, state.runtime_env())
                .await?;
            if self.try_commit_metadata(&base, metadata, files).await? {
                return Ok(());
            }
            self.catalog_log.wait_for_retry(&mut backoff).await?;
        }
    }

    /// Commits `metadata` as the table's entry, and deletes the managed `files_to_delete`. Returns
    /// `false` if another writer has committed since `base`.
    pub(super) async fn try_commit_metadata(
        &self,
        base: &Snapshot,
        metadata: TableMetadata,
        files_to_delete: BTreeMap<String, u64>,
    ) -> Result<bool> {
        let version = match self.is_external() {
            true => self.catalog_log.read_latest_version().await?,
            false => Arc::clone(&base.version),
        };
        if self.get_metadata(&version.manifest)? != base.metadata {
            return Ok(false);
        }
        let mut next_manifest = version.manifest.with_files_deleted(files_to_delete);
        next_manifest.table = Some(TableEntry::Declared(metadata));
        let committed = self.catalog_log.try_commit(&version, next_manifest, None);
        Ok(committed.await?.is_some())
    }

    pub(super) fn select_partitions(&self, partition: &PartitionSpec) -> Result<Self> {
        if self.partition_columns().is_empty() {
            return plan_err!("{} is not partitioned", self.name);
        }
        self.with_partition_spec(partition)
    }

    fn list_partition_names(&self, snapshot: &Snapshot) -> BTreeSet<String> {
        let is_selected = |name: &&String| {
            Partition::parse(self.partition_columns(), name)
                .is_ok_and(|p| self.partition_selector.contains(&p))
        };
        let listed_names = self
            .filter_selected_files(&snapshot.files)
            .map(|file| &file.partition.name);
        listed_names
            .chain(snapshot.metadata.partitions.keys().filter(is_selected))
            .cloned()
            .collect()
    }
}
