//! Lists the files that a scan of a warehouse table reads.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::Table;
use super::snapshots::{get_snapshot_cell, pin_version, take_single_scan};
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::common::fields::find_field;
use crate::table::definition::Column;
use crate::table::definition::partition::{Partition, is_partition_filter, prune_partitions};
use crate::table::directory::data_files::check_directory_exists;
use crate::table::infer::read_file_schema;
use crate::table::layout::check_file_names;
use crate::table::{SnapshotSource, TableSnapshot};

#[async_trait]
impl SnapshotSource for Table {
    async fn list_files<'a>(
        &'a self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<TableSnapshot<'a>> {
        let snapshot = self.get_query_snapshot(session, partition_filters).await?;
        if self.is_external()
            && snapshot.files.is_empty()
            && snapshot.metadata.partitions.is_empty()
        {
            check_directory_exists(&self.data_log.data_directory).await?;
        }
        let partitions = snapshot
            .files
            .iter()
            .map(|file| &*file.partition)
            .collect_vec();
        let is_selected = prune_partitions(
            session,
            self.partition_columns(),
            &partitions,
            partition_filters,
        )?;
        let files = snapshot
            .files
            .iter()
            .zip(is_selected)
            .filter_map(|(file, is_selected)| is_selected.then_some(file))
            .collect_vec();
        snapshot.record_reads(files.iter().copied());
        self.check_readable(&snapshot, &files, session.runtime_env())
            .await?;

        let context = session.task_ctx();
        let bucket_hash = self.resolve_bucket_hash(&snapshot, &context).await?;
        let files = self.build_table_files(&snapshot, &files, bucket_hash);
        check_file_names(&files, &self.format_repair_hint())?;
        let layout_diagnosis = Box::pin(async move {
            match bucket_hash {
                Some(hash) => self.find_hash_mismatch(&snapshot, hash, &context).await,
                None => Ok(None),
            }
        });
        Ok(TableSnapshot {
            files,
            layout_diagnosis,
        })
    }
}

impl Table {
    /// Returns the snapshot that all scans of this table in the query share. If there is only one
    /// scan, it may lack partitions that fail `partition_filters`.
    async fn get_query_snapshot(
        &self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<Arc<Snapshot>> {
        let table_id = &self.state.table_id;
        let columns = self.partition_columns().get(..1).unwrap_or_default();
        let filters = partition_filters
            .iter()
            .filter(|filter| is_partition_filter(columns, filter));
        let filters = filters.cloned().collect_vec();
        // Inferring a bucket hash samples the files of all partitions.
        let infers_hash = self
            .bucket_spec
            .as_ref()
            .is_some_and(|buckets| buckets.declared_hash.is_none());
        let snapshot = if take_single_scan(&self.name) && !filters.is_empty() && !infers_hash {
            let selector = |names| select_directories(session, columns, &filters, names);
            Arc::new(self.load_partial_snapshot(Some(&selector)).await?)
        } else {
            let cell = get_snapshot_cell(table_id).unwrap_or_default();
            let load = || async { self.load_snapshot().await.map(Arc::new) };
            Arc::clone(cell.get_or_try_init(load).await?)
        };
        if pin_version(table_id, snapshot.version.number) != snapshot.version.number {
            return Err(self.data_log.conflict_error());
        }
        Ok(snapshot)
    }

    /// Fails if reading `files` would return different rows than Hive and Spark do.
    pub(super) async fn check_readable(
        &self,
        snapshot: &Snapshot,
        files: &[&ListedFile],
        runtime: &RuntimeEnv,
    ) -> Result<()> {
        // A stored definition may have unsupported properties. They do not affect files that this
        // crate wrote.
        if let Err(error) = self.definition.check_supported_properties() {
            let written_paths: HashSet<_> = snapshot
                .version
                .manifest
                .written_paths()
                .map(Some)
                .collect();
            if files
                .iter()
                .any(|file| file.has_rows() && !written_paths.contains(&file.path.as_deref()))
            {
                return Err(error.context(format!("cannot read {}", self.name)));
            }
        }
        let data_columns = self.definition.split_columns().0;
        let undeclared = snapshot
            .find_undeclared_partitions()
            .unique_by(|(column, _)| column.clone());
        for (column, file) in undeclared.collect_vec() {
            if Column::find_index(data_columns, &column).is_none() {
                continue;
            }
            let directory = &self.data_log.data_directory;
            let is_stored =
                match read_file_schema(&self.storage.format, directory, &file.meta, runtime).await?
                {
                    Some(stored) => find_field(stored.schema.fields(), &column)?.is_some(),
                    None => false,
                };
            if !is_stored {
                return exec_err!(
                    "the column {column} of {} is in the directory names above {}, and not in the file. \
                     List it in PARTITIONED BY",
                    self.name,
                    self.data_log
                        .data_directory
                        .with_path(file.meta.location.clone())
                );
            }
        }
        Ok(())
    }
}

/// Removes the directory `names` whose value of `columns` fails `filters`. Keeps each name that is
/// not a partition, so that the listing can report it.
fn select_directories(
    session: &dyn Session,
    columns: &[Column],
    filters: &[Expr],
    names: Vec<String>,
) -> Vec<String> {
    let partitions = names
        .iter()
        .map(|name| Partition::parse(columns, name).ok())
        .collect_vec();
    let parsed = partitions.iter().flatten().collect_vec();
    // A filter may fail on the value of an empty directory, which the query never evaluates.
    let Ok(is_selected) = prune_partitions(session, columns, &parsed, filters) else {
        return names;
    };
    let mut is_selected = is_selected.into_iter();
    names
        .into_iter()
        .zip(&partitions)
        .filter(|(_, partition)| partition.is_none() || is_selected.next() == Some(true))
        .map(|(name, _)| name)
        .collect()
}
