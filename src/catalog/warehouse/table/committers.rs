//! The ways in which a write to a warehouse table is committed.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use parking_lot::Mutex;

use super::Table;
use super::snapshots::SnapshotCell;
use super::write::StagedFiles;
use crate::bucket::BucketHash;
use crate::catalog::warehouse::storage::log::Version;
use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::scan::SnapshotVersion;
use crate::table::write::{Committer, OverwriteMode, WriteInput};

/// Commits an `INSERT`. An overwrite whose query reads the table detects conflicts against the
/// version that it read, so that it cannot lose the rows of a concurrent write.
#[derive(Debug)]
pub struct InsertCommitter {
    pub table: Table,
    pub overwrite_mode: OverwriteMode,
    pub read_snapshot: SnapshotCell,
}

#[async_trait]
impl Committer for InsertCommitter {
    fn is_overwrite(&self) -> bool {
        self.overwrite_mode != OverwriteMode::Append
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let table = &self.table;
        let _write_guard = table.state.write_lock.lock().await;
        let base = match self.read_snapshot.get().filter(|_| self.is_overwrite()) {
            Some(base) => Arc::clone(base),
            None => Arc::new(table.load_write_base(self.overwrite_mode).await?),
        };
        // A scan that was planned separately from this write may have read an earlier version.
        let is_stale = |version: &SnapshotVersion| {
            version.table_id == table.state.table_id && version.number != base.version.number
        };
        if self.is_overwrite() && input.read_versions.iter().any(is_stale) {
            return Err(table.data_log.conflict_error());
        }
        let mut read_versions = input.read_versions.iter();
        if read_versions.any(|version| version.table_id == table.state.table_id)
            && base.read_partitions.lock().is_empty()
        {
            base.record_reads(&base.files);
        }
        table
            .write_and_commit(&base, input, self.overwrite_mode, context)
            .await
    }
}

/// Commits on `base`. The caller holds the table's write lock.
#[derive(Debug)]
pub struct RewriteCommitter {
    pub table: Table,
    pub overwrite_mode: OverwriteMode,
    pub base: Snapshot,
}

#[async_trait]
impl Committer for RewriteCommitter {
    fn is_overwrite(&self) -> bool {
        self.overwrite_mode != OverwriteMode::Append
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        self.table
            .write_and_commit(&self.base, input, self.overwrite_mode, context)
            .await
    }
}

/// Leaves the files staged for the version after `base`, for `CREATE TABLE ... AS` to commit with
/// the definition.
#[derive(Debug)]
pub struct StagingCommitter {
    pub table: Table,
    pub base: Arc<Version>,
    pub bucket_hash: Option<BucketHash>,
    pub staged_files: Mutex<Option<StagedFiles>>,
}

#[async_trait]
impl Committer for StagingCommitter {
    fn is_overwrite(&self) -> bool {
        false
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let staged = self
            .table
            .stage_files(
                &self.base,
                self.bucket_hash,
                Default::default(),
                input,
                context,
            )
            .await?;
        Ok(self.staged_files.lock().insert(staged).row_count())
    }
}
