//! The protocol that moves an entry from one commit log to another atomically.
//!
//! ```text
//! reserve    commit `renamed_from` to the target's log; it holds the target's future manifest
//! commit     commit `renamed_to` to the source's log, and delete the source's files
//! complete   commit that manifest to the target's log, then an empty one to the source's
//! ```
//!
//! The second step decides the rename, and fails if the source has changed since the first. Until
//! then the target does not exist. Afterwards, whoever reads either log completes the rename.

use std::sync::Arc;

use datafusion::common::Result;

use super::store::CatalogStore;
use crate::catalog::warehouse::manifest_v1::{Manifest, RenameLink, RenameReservation, TableEntry};
use crate::catalog::warehouse::storage::log::{CommitLog, Version};
use crate::table::definition::name::TableName;

/// What to do if a name is reserved by a rename that is not committed.
#[derive(Clone, Copy, PartialEq)]
pub enum Reservation {
    Keep,
    Cancel,
}

impl CatalogStore {
    /// Reads the entry of a table or a view from its log.
    pub async fn read_entry(&self, name: &TableName) -> Result<Option<TableEntry>> {
        let version = self.read_settled_version(name, Reservation::Keep).await?;
        let entry = version.manifest.table.as_ref();
        Ok(entry
            .filter(|entry| entry.get_table_type().is_some())
            .cloned())
    }

    /// Returns the latest version in the log of `name`, after completing any committed rename.
    pub async fn read_settled_version(
        &self,
        name: &TableName,
        reservation_policy: Reservation,
    ) -> Result<Arc<Version>> {
        let log = self.open_log(name)?;
        loop {
            let version = log.read_latest_version().await?;
            let reservation = match &version.manifest.table {
                Some(TableEntry::RenamedFrom(reservation)) => reservation,
                Some(TableEntry::RenamedTo(target)) => {
                    self.complete_rename(&log, &version, target).await?;
                    continue;
                }
                _ => return Ok(version),
            };
            let source_log = self.open_linked_log(&reservation.source)?;
            let source = source_log.read_latest_version().await?;
            if let Some(TableEntry::RenamedTo(target)) = &source.manifest.table
                && target.id == reservation.source.id
            {
                self.complete_rename(&source_log, &source, target).await?;
            } else if log.read_latest_number().await? != version.number {
                // Another process has completed or cancelled the rename.
            } else if reservation_policy == Reservation::Keep {
                return Ok(version);
            } else if source.number == reservation.source_version {
                // Use up the version number that the rename needs.
                let unchanged = source.manifest.with_files_deleted(Default::default());
                source_log.try_commit(&source, unchanged, None).await?;
            } else {
                remove_reservation(&log, &version, reservation).await?;
            }
        }
    }

    /// `source` is the version in `source_log` that committed the rename to `target`.
    async fn complete_rename(
        &self,
        source_log: &CommitLog,
        source: &Version,
        target: &RenameLink,
    ) -> Result<()> {
        let target_log = self.open_linked_log(target)?;
        let version = target_log.read_latest_version().await?;
        if let Some(TableEntry::RenamedFrom(reservation)) = &version.manifest.table
            && reservation.source.id == target.id
        {
            // A conflict means that another process has committed the same manifest.
            let manifest = reservation.manifest.as_ref().clone();
            target_log.try_commit(&version, manifest, None).await?;
        }
        let committed = source_log.try_commit(source, Manifest::default(), None);
        committed.await.map(drop)
    }

    fn open_linked_log(&self, link: &RenameLink) -> Result<CommitLog> {
        self.open_log(&TableName::new(&link.database, &link.table))
    }
}

/// Frees the name that `version` reserves for a rename that can no longer be committed.
async fn remove_reservation(
    log: &CommitLog,
    version: &Version,
    reservation: &RenameReservation,
) -> Result<()> {
    if log
        .try_commit(version, Manifest::default(), None)
        .await?
        .is_some()
        && let Some(pending) = &reservation.manifest.pending
    {
        let staging_directory = log.get_staging_directory(&pending.staging_name)?;
        staging_directory.delete_all().await.ok();
    }
    Ok(())
}
