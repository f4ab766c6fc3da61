//! A directory's commit log: numbered manifests, of which the highest is current.

use std::sync::{Arc, OnceLock};

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::backoff::Backoff;
use crate::catalog::warehouse::manifest_v1;
use crate::catalog::warehouse::manifest_v1::Manifest;
use crate::format::version::get_local_version;
use crate::table::directory::Directory;

/// The hidden subdirectory of an external table's location that contains its data log.
pub const EXTERNAL_LOG_DIRECTORY: &str = "_mapjoin";

/// The maximum number of read attempts when concurrent commits invalidate a read.
const MAX_READ_ATTEMPTS: usize = 10;

/// The commit log of one data directory.
#[derive(Clone, Debug)]
pub struct CommitLog {
    /// Contains `log/` and `staged/`.
    pub metadata_directory: Directory,
    /// The directory whose changes are logged.
    pub data_directory: Directory,
    pub version_cache: VersionCache,
}

/// The most recently read version, with the metadata of the manifest file that was then the latest.
/// Shared between clones.
#[derive(Clone, Debug, Default)]
pub struct VersionCache(Arc<Mutex<Option<CachedVersion>>>);

type CachedVersion = (ObjectMeta, Arc<Version>);

/// A manifest and its version number. Number 0 denotes an empty log.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub number: u64,
    pub manifest: Manifest,
    /// Caches this version with its archived write records.
    pub(super) expanded: OnceLock<Arc<Version>>,
}

impl Version {
    pub fn new(number: u64, manifest: Manifest) -> Self {
        Self {
            number,
            manifest,
            expanded: OnceLock::new(),
        }
    }
}

impl CommitLog {
    async fn find_latest_manifest(&self) -> Result<Option<(u64, ObjectMeta)>> {
        self.metadata_directory
            .child("log")?
            .find_latest_file(parse_manifest_number)
            .await
    }

    pub async fn read_latest_number(&self) -> Result<u64> {
        Ok(self
            .find_latest_manifest()
            .await?
            .map_or(0, |(number, _)| number))
    }

    /// Lists the log on every call, and reads a manifest only if the latest file has changed.
    pub async fn read_latest_version(&self) -> Result<Arc<Version>> {
        for _ in 0..MAX_READ_ATTEMPTS {
            let Some((number, file)) = self.find_latest_manifest().await? else {
                return Ok(Arc::default());
            };
            if let Some((cached_meta, version)) = &*self.version_cache.0.lock()
                && *cached_meta == file
            {
                return Ok(Arc::clone(version));
            }
            if let Some(manifest) = self.read_manifest(number).await? {
                let version = Arc::new(Version::new(number, manifest));
                *self.version_cache.0.lock() = Some((file, Arc::clone(&version)));
                return Ok(version);
            }
        }
        Err(self.conflict_error())
    }

    /// Returns the manifest in effect at version `number`, or `None` if a writer has deleted it as
    /// expired.
    async fn read_manifest(&self, number: u64) -> Result<Option<Manifest>> {
        for name in (1..=number).rev().map(format_manifest_path) {
            let Some(bytes) = self.metadata_directory.read(&name).await? else {
                return Ok(None);
            };
            // A power failure can leave a manifest empty. Its changes were never applied, so it is
            // skipped.
            if !bytes.is_empty() {
                return manifest_v1::decode_json(
                    &bytes,
                    &format_args!("{}/{name}", self.metadata_directory),
                )
                .map(Some);
            }
        }
        Ok(Some(Manifest::default()))
    }

    /// If the latest manifest is corrupt, returns an empty version with the same number.
    pub async fn get_replacement_if_corrupt(&self) -> Result<Option<Version>> {
        let number = self.read_latest_number().await?;
        let stored = self
            .metadata_directory
            .read(&format_manifest_path(number))
            .await?;
        let is_corrupt =
            stored.is_some_and(|bytes| !bytes.is_empty() && manifest_v1::is_corrupt(&bytes));
        Ok(is_corrupt.then(|| Version {
            number,
            ..Default::default()
        }))
    }

    /// Returns a token that changes whenever an entry is added to or removed from the data directory
    /// itself, or `None` if it is not local.
    pub fn get_directory_version(&self) -> Option<String> {
        get_local_version(&self.data_directory.to_local_path()?.metadata().ok()?)
    }

    /// Waits before another attempt to commit. Fails with a conflict if no attempts remain.
    pub async fn wait_for_retry(&self, backoff: &mut Backoff) -> Result<()> {
        let has_attempts = backoff.wait_for_retry().await?;
        has_attempts.ok_or_else(|| self.conflict_error())
    }

    pub fn conflict_error(&self) -> DataFusionError {
        exec_datafusion_err!(
            "another writer changed the table in {} first, so this statement changed nothing. \
             Run it again",
            self.data_directory
        )
    }

    pub fn get_staging_directory(&self, name: &str) -> Result<Directory> {
        self.metadata_directory.child(&format!("staged/{name}"))
    }
}

pub(super) fn format_manifest_path(number: u64) -> String {
    format!("log/{number:020}.json")
}

pub(super) fn parse_manifest_number(file_name: &str) -> Option<u64> {
    file_name.strip_suffix(".json")?.parse().ok()
}
