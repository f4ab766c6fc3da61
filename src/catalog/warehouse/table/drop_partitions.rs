//! `ALTER TABLE ... DROP PARTITION`.

use std::collections::HashSet;

use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Operator;
use itertools::Itertools;

use super::Table;
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::table::definition::partition::{Partition, PartitionSpec};
use crate::table::definition::partition_condition::{
    Comparison, PartitionCondition, resolve_conditions,
};

impl Table {
    /// `ALTER TABLE ... DROP PARTITION`. The files of an external table are excluded from it, not
    /// deleted.
    pub async fn drop_partition(
        &self,
        state: &SessionState,
        partition: &PartitionSpec,
        if_exists: bool,
    ) -> Result<()> {
        let conditions = partition
            .iter()
            .cloned()
            .map(|(column, value)| PartitionCondition {
                column,
                operator: Operator::Eq,
                value,
            });
        let clauses = [conditions.collect_vec()];
        self.drop_partitions(state, &clauses, if_exists).await
    }

    /// Atomically drops the partitions that satisfy all conditions of any of `clauses`.
    pub(crate) async fn drop_partitions(
        &self,
        state: &SessionState,
        clauses: &[Vec<PartitionCondition>],
        if_exists: bool,
    ) -> Result<()> {
        let clauses: Vec<_> = clauses
            .iter()
            .map(|clause| resolve_conditions(&self.name, self.partition_columns(), clause))
            .try_collect()?;
        let _write_guard = self.state.write_lock.lock().await;
        let mut backoff = Backoff::default();
        loop {
            let base = self.load_snapshot().await?;
            let names = self.find_partitions(&base, &clauses, if_exists)?;
            if names.is_empty() {
                return Ok(());
            }
            let mut metadata = base.metadata.clone();
            metadata.partitions.retain(|name, _| !names.contains(name));
            let files = base.files.iter();
            let mut files = files
                .filter(|file| names.contains(&file.partition.name))
                .collect_vec();
            if self.is_external() {
                let paths = files.drain(..).filter_map(|file| file.path.clone());
                metadata.excluded_files.extend(paths);
            }
            let files = self
                .check_deletable(&base, files, state.runtime_env())
                .await?;
            if self.try_commit_metadata(&base, metadata, files).await? {
                return Ok(());
            }
            self.catalog_log.wait_for_retry(&mut backoff).await?;
        }
    }

    /// Returns the names of the partitions that match any of `clauses`. Unless `if_exists` is set,
    /// fails if one of them matches none.
    fn find_partitions(
        &self,
        snapshot: &Snapshot,
        clauses: &[Vec<Comparison>],
        if_exists: bool,
    ) -> Result<HashSet<String>> {
        let added_partitions = (snapshot.metadata.partitions.keys())
            .filter_map(|name| Partition::parse(self.partition_columns(), name).ok())
            .collect_vec();
        let listed_partitions = snapshot.files.iter().map(|file| &*file.partition);
        let partitions = listed_partitions
            .dedup()
            .chain(&added_partitions)
            .collect_vec();
        let mut names = HashSet::new();
        for clause in clauses {
            let matches = (partitions.iter())
                .filter(|partition| clause.iter().all(|c| c.matches_partition(partition)))
                .collect_vec();
            if matches.is_empty() && !if_exists {
                return exec_err!("{} has no such partition", self.name);
            }
            names.extend(matches.iter().map(|partition| partition.name.clone()));
        }
        Ok(names)
    }
}
