//! The directories of uncommitted files, and the removal of those whose writer has crashed.
//!
//! A staging directory must survive the commits of other writers, so that its own commit can be
//! retried. On a local file system its writer holds a file lock. Elsewhere it has a lease, which
//! starts at the time in the directory's name.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use datafusion::common::{Result, exec_err};

use super::log::CommitLog;
use crate::common::tasks::spawn_detached;
use crate::table::directory::Directory;
use crate::table::write::generate_write_id;

const LOCK_FILE: &str = "_lock";

/// How long a writer without a lock may take to commit.
const LEASE: Duration = Duration::from_hours(6 * 24);

/// The age at which a directory without a lock is deleted. It exceeds [`LEASE`] by a margin for
/// clock skew.
const EXPIRY_AGE: Duration = Duration::from_hours(7 * 24);

/// A directory of uncommitted files, which are deleted if the write is cancelled.
#[derive(Debug)]
pub struct StagingArea {
    pub directory: Directory,
    /// `<write_id>-<creation time in seconds>`.
    pub name: String,
    /// Makes the names of this write's files unique.
    pub write_id: String,
    /// Must be cleared while a manifest may refer to the files.
    pub delete_on_drop: bool,
    lock: Option<File>,
}

impl StagingArea {
    /// Deletes the staged files. Errors are ignored, because a later commit removes what remains.
    pub async fn discard(mut self) {
        self.delete_on_drop = false;
        self.directory.delete_all().await.ok();
    }

    /// Makes the directory entries of `paths` durable. Fails if one of the files is missing, or if
    /// another writer may soon delete it.
    pub async fn seal_files(&self, paths: &[String]) -> Result<()> {
        if self.lock.is_none() && get_age(&self.name).is_some_and(|age| age > LEASE) {
            return exec_err!(
                "the write took more than {} hours, so its files in {} have expired",
                LEASE.as_secs() / 3600,
                self.directory
            );
        }
        let listing = self.directory.list().await?;
        if let Some(path) = paths.iter().find(|path| !listing.contains_key(*path)) {
            return exec_err!("the staged file {}/{path} is missing", self.directory);
        }
        let paths = paths.iter().map(|path| format!("{}/{path}", self.name));
        let parent = self.directory.path.parent().unwrap_or_default();
        (self.directory.with_path(parent))
            .sync_directories(Vec::from_iter(paths).iter().map(String::as_str))
            .await
    }
}

impl Drop for StagingArea {
    fn drop(&mut self) {
        if self.delete_on_drop {
            let directory = self.directory.clone();
            spawn_detached(async move { directory.delete_all().await });
        }
    }
}

impl CommitLog {
    pub fn create_staging_area(&self) -> Result<StagingArea> {
        let write_id = generate_write_id();
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("{write_id}-{}", now.as_secs());
        let directory = self.get_staging_directory(&name)?;
        Ok(StagingArea {
            lock: (directory.to_local_path()).and_then(|path| create_lock(&path).ok()),
            directory,
            name,
            write_id,
            delete_on_drop: true,
        })
    }

    /// Deletes the staging directories that no writer can commit any more. The changes of version
    /// `applied_number` must have been applied.
    pub(super) async fn remove_abandoned_staging(&self, applied_number: u64) -> Result<()> {
        let staged = self.metadata_directory.child("staged")?;
        for name in staged.list_entries().await?.0 {
            let directory = self.get_staging_directory(&name)?;
            let is_abandoned = match name.split('-').next().map(str::parse::<u64>) {
                // A directory that is named for a version is useful only until that version exists.
                Some(Ok(number)) => number <= applied_number,
                // The writer may have committed before it crashed, so the log is read last.
                _ => {
                    has_lost_writer(&directory, &name)
                        && self.read_latest_number().await? == applied_number
                }
            };
            if is_abandoned {
                directory.delete_all().await.ok();
            }
        }
        Ok(())
    }
}

/// Creates `directory` with a lock file that no other process can observe unlocked.
fn create_lock(directory: &Path) -> std::io::Result<File> {
    fs::create_dir_all(directory)?;
    let temporary_path = directory.join(LOCK_FILE).with_extension("new");
    let file = File::create(&temporary_path)?;
    file.try_lock()?;
    fs::rename(temporary_path, directory.join(LOCK_FILE))?;
    Ok(file)
}

fn has_lost_writer(directory: &Directory, name: &str) -> bool {
    let open_lock = |path: std::path::PathBuf| File::open(path.join(LOCK_FILE));
    match directory.to_local_path().map(open_lock) {
        Some(Ok(lock)) => lock.try_lock_shared().is_ok(),
        Some(Err(error)) if error.kind() != ErrorKind::NotFound => false,
        _ => get_age(name).is_some_and(|age| age > EXPIRY_AGE),
    }
}

fn get_age(name: &str) -> Option<Duration> {
    let creation_time = Duration::from_secs(name.rsplit_once('-')?.1.parse().ok()?);
    UNIX_EPOCH.elapsed().ok()?.checked_sub(creation_time)
}
