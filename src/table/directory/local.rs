//! Local file system operations that object_store lacks: fsync, directory management and
//! synchronous listing.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::object_store::ObjectStoreUrl;
use itertools::Itertools;
use object_store::ObjectMeta;

use super::Directory;
use crate::common::tasks::spawn_blocking;
use crate::format::version::get_local_version;

impl Directory {
    /// Returns the file system path, or `None` if this directory is not local.
    pub fn to_local_path(&self) -> Option<PathBuf> {
        (self.store_url == ObjectStoreUrl::local_filesystem())
            .then(|| self.to_url().to_file_path().ok())?
    }

    /// Implements [`Self::find_latest_file`] for a directory at `local_path`.
    pub(super) fn find_latest_local_file(
        &self,
        local_path: &Path,
        file_number: fn(&str) -> Option<u64>,
    ) -> Result<Option<(u64, ObjectMeta)>> {
        let entries: Vec<_> = match local_path.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            entries => entries?.collect::<Result<_, _>>()?,
        };
        let numbered = entries.iter().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some((file_number(&name)?, name))
        });
        let Some((file_number, name)) = numbered.max() else {
            return Ok(None);
        };
        let metadata = local_path.join(&name).metadata()?;
        let meta = ObjectMeta {
            location: self.join_path(&name)?,
            last_modified: metadata.modified()?.into(),
            size: metadata.len(),
            e_tag: None,
            version: None,
        };
        Ok(Some((file_number, meta)))
    }

    /// Sets `meta.version` for a local file, and clears it otherwise: listings of other stores have
    /// no version, so their `head` results must not have one either.
    pub(super) fn with_version(&self, mut meta: ObjectMeta) -> ObjectMeta {
        let is_local = self.store_url == ObjectStoreUrl::local_filesystem();
        let metadata = is_local.then(|| Path::new("/").join(meta.location.as_ref()).metadata());
        meta.version = metadata.and_then(|metadata| get_local_version(&metadata.ok()?));
        meta
    }

    /// Returns a symbolic link on the path to the subdirectory `relative_path`, if there is one.
    ///
    /// Links in a `LOCATION` or in a warehouse's own path are resolved when it is parsed.
    pub fn find_symbolic_link(&self, relative_path: &str) -> Option<PathBuf> {
        let path = self.to_local_path()?.join(relative_path);
        let mut ancestors = path
            .ancestors()
            .map(|path| path.components().collect::<PathBuf>());
        ancestors.find(|path| path.is_symlink())
    }

    /// Returns the relative paths of the local subdirectories at `depth`, including empty ones.
    pub async fn list_directories(&self, depth: usize) -> Result<Vec<String>> {
        let Some(root) = self.to_local_path().filter(|_| depth > 0) else {
            return Ok(Vec::new());
        };
        let list_level = move |parents: Vec<String>, _| {
            let children = parents.into_iter().flat_map(|parent| {
                let entries = root
                    .join(&parent)
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten();
                let names = entries
                    .filter(|entry| entry.path().is_dir())
                    .filter_map(|entry| entry.file_name().into_string().ok());
                names.map(move |name| format!("{parent}{name}/"))
            });
            children.sorted().collect()
        };
        spawn_blocking(move || Ok((0..depth).fold(vec![String::new()], list_level))).await
    }

    /// Recursively removes the symbolic links and then the empty directories of a managed
    /// directory. Links are not followed.
    pub async fn remove_links_and_empty_directories(&self) -> Result<()> {
        fn remove_recursively(path: &Path) -> std::io::Result<()> {
            if path.is_symlink() {
                return fs::remove_file(path);
            }
            if path.is_dir() {
                path.read_dir()?
                    .try_for_each(|entry| remove_recursively(&entry?.path()))?;
                // The error for a non-empty directory is expected.
                fs::remove_dir(path).ok();
            }
            Ok(())
        }
        self.run_on_local_path(|root| match root.parent().is_some_and(Path::is_symlink) {
            true => Ok(()),
            false => remove_recursively(root),
        })
        .await
    }

    pub(super) async fn remove_directory(&self) -> Result<()> {
        self.run_on_local_path(|root| fs::remove_dir_all(root))
            .await
    }

    pub async fn create_directory(&self) -> Result<()> {
        self.run_on_local_path(|root| fs::create_dir_all(root))
            .await
    }

    /// Removes the parent directories of `files` that are now empty.
    pub async fn remove_empty_directories(&self, files: impl Iterator<Item = &str>) -> Result<()> {
        let directories = collect_parent_directories(files);
        self.run_on_local_path(move |root| {
            for directory in directories
                .iter()
                .rev()
                .filter(|d| !d.as_os_str().is_empty())
            {
                // The error for a non-empty directory is expected.
                fs::remove_dir(root.join(directory)).ok();
            }
            Ok(())
        })
        .await
    }

    /// Makes the contents of a local file durable with fsync.
    pub async fn sync_file(&self, relative_path: &str) -> Result<()> {
        let relative_path = relative_path.to_owned();
        self.run_on_local_path(move |root| {
            let file = fs::OpenOptions::new()
                .write(true)
                .open(root.join(relative_path))?;
            file.sync_all()
        })
        .await
    }

    /// Makes the directory entries of `files`, and of this directory, durable with fsync.
    pub async fn sync_directories(&self, files: impl Iterator<Item = &str>) -> Result<()> {
        let directories = collect_parent_directories(files);
        self.run_on_local_path(move |root| {
            let subdirectories = directories.iter().map(|directory| root.join(directory));
            for directory in subdirectories.chain(root.parent().map(PathBuf::from)) {
                // Some platforms cannot open or sync a directory.
                fs::File::open(directory).and_then(|d| d.sync_all()).ok();
            }
            Ok(())
        })
        .await
    }

    /// Runs `operation` on a blocking thread if this directory is local. `NotFound` errors are
    /// ignored.
    async fn run_on_local_path(
        &self,
        operation: impl FnOnce(&Path) -> std::io::Result<()> + Send + 'static,
    ) -> Result<()> {
        let Some(local_path) = self.to_local_path() else {
            return Ok(());
        };
        match spawn_blocking(move || Ok(operation(&local_path))).await? {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(exec_datafusion_err!("{self}: {error}"))
            }
            _ => Ok(()),
        }
    }
}

/// Returns all ancestor directories of `files`, parents before children.
fn collect_parent_directories<'a>(files: impl Iterator<Item = &'a str>) -> BTreeSet<PathBuf> {
    let get_ancestors = |file| Path::new(file).ancestors().skip(1).map(PathBuf::from);
    files.flat_map(get_ancestors).collect()
}
