//! Lets an append skip listing a large table, so that its cost does not grow with the history.
//!
//! An append lists the table only to refuse a directory whose files contradict the definition, and
//! to find the names of its partition directories. Once that has succeeded, the manifest says so,
//! until another statement is committed or another engine changes a local table's top directory.
//! Queries always list and validate the files, so no result depends on this.

use datafusion::common::Result;

use super::Table;
use super::write::StagedFiles;
use crate::catalog::warehouse::manifest_v1::{DirectoryCheck, WriteLayout};
use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::table::write::OverwriteMode;

/// A table with fewer files is listed for every append.
const MIN_FILE_COUNT: usize = 64;

impl Table {
    /// Returns the snapshot against which a write is checked.
    pub(super) async fn load_write_base(&self, overwrite_mode: OverwriteMode) -> Result<Snapshot> {
        if overwrite_mode == OverwriteMode::Append
            && let Some(snapshot) = self.load_unlisted_snapshot().await?
            && self.is_directory_checked(&snapshot).await?
        {
            return Ok(snapshot);
        }
        self.load_snapshot().await
    }

    /// Returns `None` if an append depends on which partitions have files.
    pub(super) async fn load_unlisted_snapshot(&self) -> Result<Option<Snapshot>> {
        let version = self.data_log.read_latest_version().await?;
        let metadata = self.load_metadata(&version).await?;
        let needs_listing = self.definition.is_immutable()? || !metadata.excluded_files.is_empty();
        Ok((!needs_listing).then(|| Snapshot::without_listing(version, metadata)))
    }

    async fn is_directory_checked(&self, snapshot: &Snapshot) -> Result<bool> {
        let manifest = &snapshot.version.manifest;
        let (Some(check), Some(layout)) = (&manifest.directory_check, &manifest.write_layout)
        else {
            return Ok(false);
        };
        let bucket_hash = (self.definition.get_declared_hash()?)
            .filter(|_| self.definition.buckets.is_some())
            .or(layout.bucket_hash);
        // An unfinished or later append also changes the directory's version.
        Ok(check.partitioned_by == self.definition.partitioned_by
            && *layout == WriteLayout::from_definition(&self.definition, bucket_hash)
            && (manifest.pending.is_some()
                || check.directory_version == self.data_log.get_directory_version()
                || self.data_log.read_latest_number().await? != snapshot.version.number))
    }

    /// Returns the check to record for an append that started on `base` and commits on `latest`.
    pub(super) async fn get_next_directory_check(
        &self,
        base: &Snapshot,
        latest: &Snapshot,
        staged: &StagedFiles,
    ) -> Result<Option<DirectoryCheck>> {
        // An object store has no directory versions that would reveal another engine's changes.
        let can_detect_changes =
            !self.is_external() || self.data_log.get_directory_version().is_some();
        let is_checked = match base.is_listed {
            true => {
                base.files.len() >= MIN_FILE_COUNT
                    && staged.has_canonical_directories
                    && can_detect_changes
            }
            false => self.is_directory_checked(latest).await?,
        };
        Ok(is_checked.then(|| DirectoryCheck {
            partitioned_by: self.definition.partitioned_by.clone(),
            directory_version: None,
        }))
    }
}
