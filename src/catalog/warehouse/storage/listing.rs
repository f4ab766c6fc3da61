//! Lists a table's data files consistently, even during a concurrent write.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;

use super::backoff::{Backoff, sleep_ms};
use super::log::{CommitLog, EXTERNAL_LOG_DIRECTORY, Version};
use crate::catalog::warehouse::manifest_v1::PendingChanges;
use crate::table::directory::data_files::retain_visible_files;
use crate::table::directory::streaming_sink::SINK_LOG_DIRECTORY;
use crate::table::directory::{CONCURRENT_REQUESTS, Directory};

/// Successive delays while a reader waits for a writer to publish. Staged files are about to be
/// moved, unless the writer has crashed.
const PUBLISH_BACKOFF_MS: [u64; 3] = [5, 20, 50];

/// Returns those of the given top-level subdirectory names that may contain files of interest.
pub type DirectorySelector<'a> = &'a (dyn Fn(Vec<String>) -> Vec<String> + Sync);

/// Returns the latest version of `log`, with all its write records, and its data files, keyed by
/// relative path.
pub async fn list_data_files(
    log: &CommitLog,
) -> Result<(Arc<Version>, BTreeMap<String, ObjectMeta>)> {
    list_selected_data_files(log, None).await
}

/// Like [`list_data_files`], but may omit the subdirectories that `selector` rejects.
pub async fn list_selected_data_files(
    log: &CommitLog,
    selector: Option<DirectorySelector<'_>>,
) -> Result<(Arc<Version>, BTreeMap<String, ObjectMeta>)> {
    let mut backoff = Backoff::default();
    loop {
        let version = read_published_version(log).await?;
        let listing = list_selected_files(&log.data_directory, selector).await?;
        let mut files = retain_visible_files(&log.data_directory, listing).await?;
        if let Some(pending) = &version.manifest.pending {
            apply_pending_to_listing(log, pending, &mut files).await?;
        }
        if log.read_latest_number().await? == version.number
            || remove_later_appends(
                version.number,
                &*log.read_latest_version().await?,
                &mut files,
            )
        {
            return Ok((version, files));
        }
        if !backoff.wait_for_retry().await? {
            return exec_err!(
                "another writer changed {} during every listing attempt. Run the statement again",
                log.data_directory
            );
        }
    }
}

/// Returns the latest version, after a short wait for its writer to publish its files.
async fn read_published_version(log: &CommitLog) -> Result<Arc<Version>> {
    let mut version = log.read_latest_with_archives().await?;
    for delay_ms in PUBLISH_BACKOFF_MS {
        let pending = version.manifest.pending.as_ref();
        if pending.is_none_or(|pending| pending.files_to_publish.is_empty()) {
            break;
        }
        sleep_ms(delay_ms).await?;
        let latest = log.read_latest_with_archives().await?;
        // The writer of a later version has published the files of this one first.
        if latest.number != version.number && latest.manifest.pending.is_some() {
            break;
        }
        version = latest;
    }
    Ok(version)
}

/// If every version after `number` up to `latest` is an append, removes their files from `files`
/// and returns `true`.
fn remove_later_appends(
    number: u64,
    latest: &Version,
    files: &mut BTreeMap<String, ObjectMeta>,
) -> bool {
    let writes = latest.manifest.writes.iter();
    let appends = Vec::from_iter(writes.filter(|write| write.appended_in > Some(number)));
    for path in appends.iter().flat_map(|write| write.files.keys()) {
        files.remove(path);
    }
    number + appends.len() as u64 == latest.number
}

async fn apply_pending_to_listing(
    log: &CommitLog,
    pending: &PendingChanges,
    files: &mut BTreeMap<String, ObjectMeta>,
) -> Result<()> {
    files.retain(|path, meta| pending.files_to_delete.get(path) != Some(&meta.size));
    let staging_directory = log.get_staging_directory(&pending.staging_name)?;
    for path in &pending.files_to_publish {
        if !files.contains_key(path) {
            // Check the staging directory first, so that a concurrently moved file is found at its
            // destination.
            let meta = match staging_directory.head(path).await? {
                None => log.data_directory.head(path).await?,
                staged_meta => staged_meta,
            };
            files.extend(meta.map(|meta| (path.clone(), meta)));
        }
    }
    Ok(())
}

/// Lists `directory` recursively. Skips the subdirectories that `selector` rejects, unless one
/// listing of everything is likely to be faster.
async fn list_selected_files(
    directory: &Directory,
    selector: Option<DirectorySelector<'_>>,
) -> Result<BTreeMap<String, ObjectMeta>> {
    if let Some(selector) = selector {
        let (mut names, mut files) = directory.list_children().await?;
        names.retain(|name| name != EXTERNAL_LOG_DIRECTORY);
        // An object store needs one request per subdirectory, instead of one per 1,000 files.
        let max_selected_count = match directory.to_local_path() {
            Some(_) => names.len() / 2,
            None => CONCURRENT_REQUESTS.min(names.len() / 2),
        };
        // Every file in a streaming sink's log must be found in the listing.
        let has_sink_log = names.iter().any(|name| name == SINK_LOG_DIRECTORY);
        let selected = selector(names);
        if selected.len() <= max_selected_count && !has_sink_log {
            let list = |name: String| async move { directory.list_subdirectory(&name).await };
            let listings = stream::iter(selected)
                .map(list)
                .buffered(CONCURRENT_REQUESTS);
            files.extend(
                listings
                    .try_collect::<Vec<_>>()
                    .await?
                    .into_iter()
                    .flatten(),
            );
            return Ok(files);
        }
    }
    directory.list_excluding(Some(EXTERNAL_LOG_DIRECTORY)).await
}
