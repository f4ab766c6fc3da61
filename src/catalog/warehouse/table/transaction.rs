//! The second half of a write to a table: commits the staged files, and retries on a later version
//! unless a concurrent commit conflicts with the write.
//!
//! An append conflicts only with a change to the table's identity or to the rules for writing it. An
//! overwrite also conflicts with a change to the files of a partition that it replaces or reads.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;

use super::Table;
use super::write::StagedFiles;
use crate::catalog::warehouse::manifest_v1::WriteLayout;
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::table::unset_overwrite_mode::check_overwrite_mode;
use crate::table::write::{OverwriteMode, WriteInput};

/// A write whose files are staged.
struct Transaction<'a> {
    table: &'a Table,
    /// The snapshot that the statement read.
    base: &'a Snapshot,
    overwrite_mode: OverwriteMode,
    replaces_selection: bool,
    written_partitions: HashSet<String>,
}

impl Table {
    /// Writes `input`, commits it on `base` or a later version, and returns the row count.
    pub(super) async fn write_and_commit(
        &self,
        base: &Snapshot,
        input: WriteInput<'_>,
        overwrite_mode: OverwriteMode,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        // An overwrite that was planned before `ADD COLUMNS` would lose the new columns' values.
        if overwrite_mode != OverwriteMode::Append
            && base.metadata.definition.columns != self.definition.columns
        {
            return Err(self.data_log.conflict_error());
        }
        let (runtime, config) = (context.runtime_env(), context.session_config().clone());
        let mut staged = self
            .stage_write(base, input, overwrite_mode, context)
            .await?;
        let written_partitions = staged.files.iter().map(|file| file.partition.name.clone());
        let transaction = Transaction {
            table: self,
            base,
            overwrite_mode,
            replaces_selection: self.replaces_selection(overwrite_mode)?,
            written_partitions: written_partitions.collect(),
        };
        let result = match check_overwrite_mode(
            self,
            overwrite_mode,
            &config,
            transaction.list_kept_partitions(),
        ) {
            Ok(()) => transaction.commit_files(&mut staged, &runtime).await,
            error => error,
        };
        let row_count = staged.row_count();
        if staged.staging.delete_on_drop {
            staged.staging.discard().await;
        }
        result.map(|()| row_count)
    }
}

impl Transaction<'_> {
    async fn commit_files(&self, staged: &mut StagedFiles, runtime: &RuntimeEnv) -> Result<()> {
        let (table, mut backoff) = (self.table, Backoff::default());
        let mut reloaded = None;
        loop {
            let latest = reloaded.as_ref().unwrap_or(self.base);
            if self.try_commit(latest, staged, runtime).await? {
                return Ok(());
            }
            table.data_log.wait_for_retry(&mut backoff).await?;
            reloaded = match self.overwrite_mode {
                OverwriteMode::Append => table.load_unlisted_snapshot().await?,
                _ => None,
            };
            if reloaded.is_none() {
                reloaded = Some(table.load_snapshot().await?);
            }
        }
    }

    /// Returns `false` if `latest` is no longer the latest version.
    async fn try_commit(
        &self,
        latest: &Snapshot,
        staged: &mut StagedFiles,
        runtime: &RuntimeEnv,
    ) -> Result<bool> {
        let (table, version) = (self.table, &latest.version);
        // The staged files remain valid after `ADD COLUMNS`.
        let bucket_hash = staged.write_layout.bucket_hash;
        staged.write_layout =
            WriteLayout::from_definition(&latest.metadata.definition, bucket_hash);
        if self.has_conflict(latest, &staged.write_layout)? {
            return Err(table.data_log.conflict_error());
        }
        let replaced_files = self.list_replaced_files(latest);
        let written_partitions = self.written_partitions.iter().map(String::as_str).collect();
        table.check_partitions_writable(latest, &written_partitions, &replaced_files)?;
        let files_to_delete = match table.check_deletable(latest, replaced_files, runtime).await {
            Ok(files_to_delete) => files_to_delete,
            Err(_) if table.data_log.read_latest_number().await? != version.number => {
                return Ok(false);
            }
            Err(error) => return Err(error),
        };
        let is_append = self.overwrite_mode == OverwriteMode::Append;
        let mut next = staged.apply_to(
            version.manifest.with_files_deleted(files_to_delete),
            is_append.then_some(version.number + 1),
        );
        if is_append {
            next.directory_check = table
                .get_next_directory_check(self.base, latest, staged)
                .await?;
        }
        let committed = table
            .data_log
            .try_commit(version, next, Some(&mut staged.staging));
        Ok(committed.await?.is_some())
    }

    /// Returns the selected partitions that have rows, and that the write leaves unchanged.
    fn list_kept_partitions(&self) -> impl Iterator<Item = &str> {
        let files = self.table.filter_selected_files(&self.base.files);
        let names = files
            .filter(|file| file.has_rows())
            .map(|file| file.partition.name.as_str());
        names.filter(|name| !self.replaces_selection && !self.written_partitions.contains(*name))
    }

    fn has_conflict(&self, latest: &Snapshot, write_layout: &WriteLayout) -> Result<bool> {
        let (planned, current) = (&self.table.definition, &latest.metadata.definition);
        let base_layout = self.base.version.manifest.write_layout.as_ref();
        let latest_layout = latest.version.manifest.write_layout.as_ref();
        Ok(planned.is_immutable()? != current.is_immutable()?
            || planned.get_declared_hash()? != current.get_declared_hash()?
            || latest_layout != base_layout && latest_layout != Some(write_layout)
            || self.overwrite_mode != OverwriteMode::Append
                && self.list_dependencies(latest) != self.list_dependencies(self.base))
    }

    fn list_replaced_files<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a ListedFile> {
        let excluded_files = match self.overwrite_mode {
            OverwriteMode::Append => return Vec::new(),
            OverwriteMode::Partitions => &snapshot.excluded_files[..],
            OverwriteMode::AllSelected => &[],
        };
        let is_replaced = |file: &&ListedFile| {
            self.written_partitions.contains(&file.partition.name)
                || self.replaces_selection
                    && self.table.partition_selector.contains(&file.partition)
        };
        let files = snapshot.files.iter().chain(excluded_files);
        files.filter(is_replaced).collect()
    }

    /// Returns the path and size of each file in `snapshot` that the write replaces or that is in a
    /// partition that it read.
    fn list_dependencies<'a>(&self, snapshot: &'a Snapshot) -> HashSet<(&'a str, u64)> {
        let read_partitions = self.base.read_partitions.lock();
        let files = snapshot.files.iter();
        let read_files = files.filter(|file| read_partitions.contains(&file.partition.name));
        (read_files.chain(self.list_replaced_files(snapshot)))
            .map(|file| {
                let path = file.path.as_deref().unwrap_or(file.meta.location.as_ref());
                (path, file.meta.size)
            })
            .collect()
    }
}
