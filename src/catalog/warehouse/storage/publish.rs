//! The idempotent steps after a commit: publish, delete and finalize.

use std::collections::HashMap;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;

use super::log::{CommitLog, Version, format_manifest_path};
use crate::catalog::warehouse::manifest_v1::{self, PendingChanges};
use crate::format::version::get_version_token;
use crate::table::directory::{CONCURRENT_REQUESTS, ignore_not_found};

/// The number of files deleted between two checks that no later version exists.
const DELETE_BATCH_FILE_COUNT: usize = 256;

impl CommitLog {
    /// Applies the pending changes of a committed `version`, and rewrites its manifest without them.
    /// Returns the version token of each published file, by path.
    pub(super) async fn apply_pending_changes(
        &self,
        version: &mut Version,
    ) -> Result<HashMap<String, Option<String>>> {
        let Some(pending) = version.manifest.pending.take() else {
            return Ok(HashMap::new());
        };
        let version_tokens = self.publish_files(&pending).await?;
        self.delete_replaced_files(version.number, &pending).await?;
        let version_tokens = pending
            .files_to_publish
            .into_iter()
            .zip(version_tokens)
            .collect();
        version.manifest.set_version_tokens(&version_tokens);
        if let Some(check) = &mut version.manifest.directory_check {
            check.directory_version = self.get_directory_version();
        }
        self.rewrite_manifest(version).await?;
        if !pending.staging_name.is_empty() {
            let staging_directory = self.get_staging_directory(&pending.staging_name)?;
            staging_directory.delete_all().await.ok();
        }
        Ok(version_tokens)
    }

    /// Replaces a committed manifest with one that is equivalent for readers.
    pub async fn rewrite_manifest(&self, version: &Version) -> Result<()> {
        let path = self
            .metadata_directory
            .join_path(&format_manifest_path(version.number))?;
        let name = format!("{}-{}", version.number + 1, uuid::Uuid::new_v4().simple());
        let temporary_directory = self.get_staging_directory(&name)?;
        let write = async {
            let bytes = manifest_v1::encode_json(&version.manifest)?;
            temporary_directory.write("manifest", bytes).await?;
            // Sync before the rename, so that a power failure leaves either the old or the new
            // manifest.
            temporary_directory.sync_file("manifest").await?;
            let temporary_path = temporary_directory.join_path("manifest")?;
            let store = self.metadata_directory.get_store()?;
            Ok(store.rename(&temporary_path, &path).await?)
        };
        let result: Result<()> = write.await;
        temporary_directory.delete_all().await.ok();
        // A later writer has applied this version's changes, and may have deleted the temporary
        // file.
        if result.is_err() && self.read_latest_number().await? > version.number {
            return Ok(());
        }
        result
    }

    /// Moves the staged files into the data directory and returns their version tokens.
    async fn publish_files(&self, pending: &PendingChanges) -> Result<Vec<Option<String>>> {
        let (store, staging_directory) = (
            &self.data_directory.get_store()?,
            &self.get_staging_directory(&pending.staging_name)?,
        );
        let publish_file = |file: String| async move {
            ignore_not_found(
                store
                    .rename(
                        &staging_directory.join_path(&file)?,
                        &self.data_directory.join_path(&file)?,
                    )
                    .await,
            )?;
            Result::<_>::Ok(
                self.data_directory
                    .head(&file)
                    .await?
                    .as_ref()
                    .map(get_version_token),
            )
        };
        let moves = stream::iter(pending.files_to_publish.clone()).map(publish_file);
        let version_tokens = moves.buffered(CONCURRENT_REQUESTS).try_collect().await?;
        self.data_directory
            .sync_directories(pending.files_to_publish.iter().map(String::as_str))
            .await?;
        Ok(version_tokens)
    }

    async fn delete_replaced_files(&self, number: u64, pending: &PendingChanges) -> Result<()> {
        if pending.files_to_delete.is_empty() {
            return Ok(());
        }
        let files = pending.files_to_delete.clone().into_iter().collect_vec();
        for batch in files.chunks(DELETE_BATCH_FILE_COUNT) {
            // A later writer has deleted the files, and a rename may have reused their paths.
            if self.read_latest_number().await? != number {
                return Ok(());
            }
            self.data_directory
                .delete_data_files(batch.to_vec())
                .await?;
        }
        let files = || pending.files_to_delete.keys().map(String::as_str);
        // Under a `LOCATION`, a metastore may still list the directories as partitions.
        if !self.data_directory.contains(&self.metadata_directory) {
            self.data_directory
                .remove_empty_directories(files())
                .await?;
        }
        self.data_directory.sync_directories(files()).await
    }
}
