//! The protocol that makes a change to a directory atomic.
//!
//! ```text
//! stage     write the new files under staged/<id>/
//! commit    create log/<next version>.json; only one concurrent writer succeeds
//! publish   move the new files into the table's directory
//! delete    delete the files that they replace
//! finalize  rewrite the manifest without its pending changes
//! ```
//!
//! Only the commit step changes what readers see, because they apply pending changes to their
//! listing. The later steps are idempotent, and each writer first completes those of the previous
//! version.

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use object_store::PutMode;

use super::log::{CommitLog, Version, format_manifest_path, parse_manifest_number};
use super::staging::StagingArea;
use crate::catalog::warehouse::manifest_v1;
use crate::catalog::warehouse::manifest_v1::{Manifest, TableEntry};

/// The number of manifests retained. A stale writer detects a conflict only while the manifest with
/// its version number exists.
const RETAINED_MANIFEST_COUNT: u64 = 16;

impl CommitLog {
    /// Adds the conflict message to `error` if a version after `base` exists, because a concurrent
    /// commit may have deleted files that this writer was using.
    pub async fn add_conflict_context(
        &self,
        base: &Version,
        error: DataFusionError,
    ) -> DataFusionError {
        match self.read_latest_number().await {
            Ok(latest) if latest > base.number => error.context(self.conflict_error().message()),
            _ => error,
        }
    }

    /// Like [`Self::try_commit`], but fails if another writer committed first, or if `base` is a
    /// step of a rename.
    pub async fn commit(
        &self,
        base: &Version,
        next: Manifest,
        staging: Option<&mut StagingArea>,
    ) -> Result<Version> {
        let version = match &base.manifest.table {
            Some(entry) if entry.get_table_type().is_none() => None,
            _ => self.try_commit(base, next, staging).await?,
        };
        version.ok_or_else(|| self.conflict_error())
    }

    /// Commits `next` as the version after `base`. Returns `None` if another writer committed first;
    /// the files in `staging` can then be committed on a later version.
    pub async fn try_commit(
        &self,
        base: &Version,
        next: Manifest,
        mut staging: Option<&mut StagingArea>,
    ) -> Result<Option<Version>> {
        if self.read_latest_number().await? != base.number {
            return Ok(None);
        }
        let mut next = Version::new(base.number + 1, next);
        if base.manifest.pending.is_some() {
            let version_tokens = self.apply_pending_changes(&mut base.clone()).await?;
            next.manifest.set_version_tokens(&version_tokens);
        }
        self.archive_writes(&mut next).await?;
        next.manifest.commit_id = Some(uuid::Uuid::new_v4().to_string());
        if let Some(TableEntry::Declared(declared)) = &mut next.manifest.table {
            declared.definition.remove_secrets();
        }
        // A failed request may still have committed, so the staged files must not be deleted on drop.
        staging
            .iter_mut()
            .for_each(|area| area.delete_on_drop = false);
        let is_committed = self.try_create_manifest(&next).await?
            && (self.has_taken_effect(&next, staging.as_deref()).await)
                .map_err(|error| self.add_unknown_status_context(error))?;
        if !is_committed {
            staging
                .iter_mut()
                .for_each(|area| area.delete_on_drop = true);
            return Ok(None);
        }
        let complete = async {
            self.sync_manifest(next.number).await?;
            self.apply_pending_changes(&mut next).await?;
            self.remove_expired_metadata(&next).await
        };
        complete.await.map_err(|error| {
            error.context(format!(
                "the change to {} is committed, but cleanup of the directory failed and is deferred to the next write",
                self.data_directory
            ))
        })?;
        Ok(Some(next))
    }

    /// Creating a manifest also succeeds if its number has expired, but it then has no effect.
    async fn has_taken_effect(
        &self,
        version: &Version,
        staging: Option<&StagingArea>,
    ) -> Result<bool> {
        let latest = self.read_latest_number().await?;
        if latest < version.number + RETAINED_MANIFEST_COUNT {
            return Ok(true);
        }
        let pending = version.manifest.pending.as_ref();
        match (staging, pending.and_then(|p| p.files_to_publish.first())) {
            // A writer that committed on top of `version` has published its files.
            (Some(staging), Some(path)) => Ok(staging.directory.head(path).await?.is_none()),
            _ => Err(exec_datafusion_err!(
                "concurrent writers have reached version {latest}, and only the last {RETAINED_MANIFEST_COUNT} manifests are retained"
            )),
        }
    }

    /// Writes the manifest of `version`. Returns `false` if another writer has used its number.
    async fn try_create_manifest(&self, version: &Version) -> Result<bool> {
        let name = format_manifest_path(version.number);
        let (store, path) = (
            self.metadata_directory.get_store()?,
            self.metadata_directory.join_path(&name)?,
        );
        let bytes = manifest_v1::encode_json(&version.manifest)?;
        let Err(error) = store
            .put_opts(&path, bytes.into(), PutMode::Create.into())
            .await
        else {
            return Ok(true);
        };
        if matches!(error, object_store::Error::AlreadyExists { .. })
            && self.metadata_directory.to_local_path().is_some()
        {
            return Ok(false);
        }
        // A request can succeed although its response is lost, and its retry then fails as a
        // conflict. Comparing `commit_id` detects this.
        let stored = match self.metadata_directory.read(&name).await {
            Ok(Some(bytes)) => manifest_v1::decode_json::<Manifest>(&bytes, &name).ok(),
            // On a local file system, no request can still be in flight.
            Ok(None) if self.metadata_directory.to_local_path().is_some() => {
                return Err(error.into());
            }
            _ => None,
        };
        match stored.and_then(|manifest| manifest.commit_id) {
            Some(commit_id) => Ok(Some(commit_id) == version.manifest.commit_id),
            None => Err(self.add_unknown_status_context(error.into())),
        }
    }

    fn add_unknown_status_context(&self, error: DataFusionError) -> DataFusionError {
        error.context(format!(
            "it is unknown whether the change to {} was committed. Check whether it took effect before running it again",
            self.data_directory
        ))
    }

    async fn sync_manifest(&self, number: u64) -> Result<()> {
        let name = format_manifest_path(number);
        self.metadata_directory.sync_file(&name).await?;
        self.metadata_directory
            .sync_directories([name.as_str()].into_iter())
            .await
    }

    /// Deletes the manifests, archives and staging directories that `applied_version` supersedes.
    async fn remove_expired_metadata(&self, applied_version: &Version) -> Result<()> {
        self.remove_abandoned_staging(applied_version.number)
            .await?;
        self.remove_unused_archives(applied_version).await?;
        let (_, names) = self.metadata_directory.child("log")?.list_entries().await?;
        for number in names.iter().filter_map(|name| parse_manifest_number(name)) {
            if number + RETAINED_MANIFEST_COUNT <= applied_version.number {
                self.metadata_directory
                    .delete(&format_manifest_path(number))
                    .await?;
            }
        }
        Ok(())
    }
}
