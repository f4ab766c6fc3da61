//! The statements that add, drop and truncate partitions.

use std::collections::{BTreeSet, HashSet};

use datafusion::common::{Result, exec_err, plan_err};
use datafusion::execution::SessionState;

use super::MetastoreTable;
use super::commit::PartitionChange;
use super::partitions::split_values;
use crate::catalog::metastore::journal::Transaction;
use crate::catalog::metastore::locations::join_location;
use crate::table::definition::partition::{PartitionSelector, PartitionSpec};
use crate::table::definition::partition_condition::{
    PartitionCondition, reject_empty_values, resolve_conditions,
};
use crate::table::directory::data_files::check_directory_exists;

impl MetastoreTable {
    pub(super) fn parse_partition_spec(
        &self,
        partition: &PartitionSpec,
    ) -> Result<PartitionSelector> {
        if self.partition_columns().is_empty() {
            return plan_err!("{} is not partitioned", self.name);
        }
        PartitionSelector::new(&self.name.to_string(), self.partition_columns(), partition)
    }

    fn check_has_partition_records(&self) -> Result<()> {
        match (
            self.partition_columns().is_empty(),
            self.has_partition_records(),
        ) {
            (true, _) => plan_err!("{} is not partitioned", self.name),
            (_, false) => plan_err!(
                "the partitions of {} are its directories, and are not in the metastore. Run MSCK REPAIR TABLE in Spark first",
                self.name
            ),
            _ => Ok(()),
        }
    }

    /// `ALTER TABLE ... ADD PARTITION`, with the `LOCATION` of each partition that has one.
    pub async fn add_partitions(
        &self,
        partitions: &[(impl AsRef<PartitionSpec> + Sync, Option<String>)],
        if_not_exists: bool,
    ) -> Result<()> {
        self.check_has_partition_records()?;
        let record = self.load_record().await?;
        let mut names = self.list_canonical_names().await?;
        let mut added = Vec::new();
        for (spec, location) in partitions {
            let Some(partition) = self
                .parse_partition_spec(spec.as_ref())?
                .to_single_partition(self.partition_columns())?
            else {
                return plan_err!(
                    "ADD PARTITION requires a value for each of {}",
                    self.definition().partitioned_by.join(", ")
                );
            };
            partition.check_name_length()?;
            match (names.insert(partition.name.clone()), if_not_exists) {
                (true, _) => {}
                (false, true) => continue,
                (false, false) => {
                    return exec_err!("{} already has the partition {}", self.name, partition.name);
                }
            }
            let values = split_values(&partition.name);
            let location = match location {
                None => self.build_default_partition(partition)?.location,
                Some(path) if !path.starts_with('/') && !path.contains(':') => {
                    join_location(&self.decoded.location, path)
                }
                Some(text) => self.locations.to_location(text, &self.decoded.location)?,
            };
            self.locations
                .to_directory(&location)?
                .create_directory()
                .await?;
            added.push(record.create_partition(&values, &location));
        }
        if !added.is_empty() {
            self.clear_statistics(&record).await?;
        }
        self.client.add_partitions(&self.name, &added).await
    }

    /// `MSCK REPAIR TABLE`: adds a partition for each directory that has none.
    pub async fn repair_partitions(&self) -> Result<()> {
        if !self.has_partition_records() {
            return Ok(());
        }
        if self.directory.to_local_path().is_some() {
            check_directory_exists(&self.directory).await?;
        }
        let record = self.load_record().await?;
        let registered = self.find_partitions(|_| true).await?;
        let mut names: HashSet<_> = registered
            .iter()
            .map(|stored| stored.partition.name.clone())
            .collect();
        let used_paths: HashSet<_> = registered
            .into_iter()
            .map(|stored| stored.directory.path)
            .collect();
        let mut added = Vec::new();
        for (path, partition) in self.list_partition_directories().await? {
            // Another partition may have this directory as its custom location.
            if !used_paths.contains(&self.directory.join_path(&path)?)
                && names.insert(partition.name)
            {
                let location = join_location(&self.decoded.location, &path);
                added.push(record.create_partition(&split_values(&path), &location));
            }
        }
        if !added.is_empty() {
            self.clear_statistics(&record).await?;
        }
        self.client.add_partitions(&self.name, &added).await
    }

    /// `ALTER TABLE ... DROP PARTITION`: drops the partitions that satisfy all conditions of any of
    /// `clauses`. The server deletes their files if the table is managed.
    pub async fn drop_partitions(
        &self,
        clauses: &[Vec<PartitionCondition>],
        if_exists: bool,
    ) -> Result<()> {
        self.check_has_partition_records()?;
        let existing = self.list_partition_names().await?;
        let mut names = BTreeSet::new();
        for clause in clauses {
            let comparisons = resolve_conditions(&self.name, self.partition_columns(), clause)?;
            let matches = existing.iter().filter(|(_, partition)| {
                comparisons
                    .iter()
                    .all(|comparison| comparison.matches_partition(partition))
            });
            let matches = Vec::from_iter(matches.map(|(name, _)| name));
            if matches.is_empty() && !if_exists {
                return exec_err!("{} has no such partition", self.name);
            }
            names.extend(matches);
        }
        if !names.is_empty() {
            self.clear_statistics(&self.load_record().await?).await?;
        }
        for name in names {
            self.client
                .drop_partition(&self.name, &split_values(name), true)
                .await?;
        }
        Ok(())
    }

    /// `TRUNCATE TABLE`: deletes the rows of the partitions that match `partition`, which remain.
    pub async fn truncate(&self, state: &SessionState, partition: &PartitionSpec) -> Result<()> {
        if self.definition().location.is_some() {
            return plan_err!("cannot truncate {}: it is an external table", self.name);
        }
        reject_empty_values(partition)?;
        let selector =
            PartitionSelector::new(&self.name.to_string(), self.partition_columns(), partition)?;
        self.check_writable().await?;
        let partitions = self
            .find_partitions(|partition| selector.contains(partition))
            .await?;
        let to_change = |stored| PartitionChange {
            stored,
            staged_paths: Vec::new(),
            is_dropped: false,
        };
        let changes = partitions.into_iter().map(to_change).collect();
        let mut transaction = Transaction::new(&self.journals, None)?;
        let result = self
            .commit_changes(&mut transaction, changes, true, state.runtime_env())
            .await;
        transaction.close().await;
        result
    }

    async fn list_canonical_names(&self) -> Result<HashSet<String>> {
        let names = self.list_partition_names().await?.into_iter();
        Ok(names.map(|(_, partition)| partition.name).collect())
    }
}
