//! A directory in an object store.

mod data_file_changes;
pub mod data_files;
mod local;
pub mod partitions;
pub mod streaming_sink;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use url::{Position, Url};

/// The maximum number of concurrent object store requests.
pub const CONCURRENT_REQUESTS: usize = 16;

/// A local directory or an object store prefix. Relative paths are `/`-separated and are not
/// escaped.
#[derive(Clone, Debug)]
pub struct Directory {
    /// The store is resolved on each use, because a session may register it later.
    store_registry: Arc<dyn ObjectStoreRegistry>,
    pub store_url: ObjectStoreUrl,
    pub path: Path,
}

impl Directory {
    /// Parses `location`, which is a URL or a local path. A relative path is made absolute.
    pub fn parse(location: &str, store_registry: &Arc<dyn ObjectStoreRegistry>) -> Result<Self> {
        let invalid_location_error =
            |reason: &dyn fmt::Display| plan_datafusion_err!("location '{location}': {reason}");
        let parse_local = |path: &std::path::Path| {
            let absolute = std::path::absolute(path).map_err(|e| invalid_location_error(&e))?;
            Result::<_>::Ok((
                ObjectStoreUrl::local_filesystem(),
                Path::from_absolute_path(resolve_path(&absolute)),
            ))
        };
        let (store_url, path) = match Url::parse(location) {
            // A one-letter scheme is a Windows drive letter.
            Ok(url) if url.scheme().len() > 1 && !url.cannot_be_a_base() => {
                if url.password().is_some() || url.query().or(url.fragment()).is_some() {
                    return plan_err!("a location cannot contain a password, '?' or '#'");
                }
                match url.to_file_path().ok().filter(|_| url.scheme() == "file") {
                    Some(path) => parse_local(&path)?,
                    None => (
                        ObjectStoreUrl::parse(&url[..Position::BeforePath])?,
                        Path::from_url_path(url.path()),
                    ),
                }
            }
            _ => parse_local(location.as_ref())?,
        };
        let path = path.map_err(|e| invalid_location_error(&e))?;
        Ok(Self {
            store_registry: Arc::clone(store_registry),
            store_url,
            path,
        })
    }

    /// Parses another `location` with the same object store registry.
    pub fn parse_location(&self, location: &str) -> Result<Self> {
        Self::parse(location, &self.store_registry)
    }

    pub fn get_store(&self) -> Result<Arc<dyn ObjectStore>> {
        // DataFusion reports a store that is not registered as an internal error.
        self.store_registry
            .get_store(self.store_url.as_ref())
            .map_err(|error| match error {
                DataFusionError::Internal(_) => plan_datafusion_err!(
                    "cannot open {self}: the session has no object store for {}",
                    self.store_url
                ),
                other => other,
            })
    }

    /// Returns the full path of `relative_path`. Fails on a `..` segment.
    pub fn join_path(&self, relative_path: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{relative_path}", self.path))?)
    }

    pub fn child(&self, relative_path: &str) -> Result<Self> {
        Ok(self.with_path(self.join_path(relative_path)?))
    }

    /// Returns `path` in the same object store.
    pub fn with_path(&self, path: Path) -> Self {
        Self {
            path,
            ..self.clone()
        }
    }

    pub fn contains(&self, other: &Self) -> bool {
        let get_store_name = |directory: &Self| {
            let (scheme, authority) = directory
                .store_url
                .as_str()
                .split_once(':')
                .unwrap_or_default();
            let scheme = match scheme {
                "s3a" | "s3n" => "s3",
                "gcs" => "gs",
                other => other,
            };
            format!("{scheme}:{authority}")
        };
        other.path.prefix_matches(&self.path) && get_store_name(self) == get_store_name(other)
    }

    /// Lists all files recursively, keyed by relative path.
    pub async fn list(&self) -> Result<BTreeMap<String, ObjectMeta>> {
        let files = self
            .get_store()?
            .list(Some(&self.path))
            .try_collect()
            .await?;
        Ok(self.index_by_relative_path(files))
    }

    /// Like [`Self::list`], but may omit the subdirectory `excluded_name`.
    ///
    /// For a local directory, a non-recursive listing takes half the time, so it is tried first.
    pub async fn list_excluding(
        &self,
        excluded_name: Option<&str>,
    ) -> Result<BTreeMap<String, ObjectMeta>> {
        if self.to_local_path().is_some() {
            let listing = self
                .get_store()?
                .list_with_delimiter(Some(&self.path))
                .await?;
            let mut directories = listing.common_prefixes.iter();
            if directories.all(|directory| directory.filename() == excluded_name) {
                return Ok(self.index_by_relative_path(listing.objects));
            }
        }
        self.list().await
    }

    /// Returns the names of the direct subdirectories, and the direct child files by name.
    pub async fn list_children(&self) -> Result<(Vec<String>, BTreeMap<String, ObjectMeta>)> {
        let listing = self
            .get_store()?
            .list_with_delimiter(Some(&self.path))
            .await?;
        let names = listing.common_prefixes.iter().filter_map(Path::filename);
        Ok((
            names.map(String::from).collect(),
            self.index_by_relative_path(listing.objects),
        ))
    }

    /// Lists all files in the subdirectory `name`, keyed by their paths relative to this directory.
    pub async fn list_subdirectory(&self, name: &str) -> Result<BTreeMap<String, ObjectMeta>> {
        let files = self.get_store()?.list(Some(&self.join_path(name)?));
        Ok(self.index_by_relative_path(files.try_collect().await?))
    }

    fn index_by_relative_path(&self, files: Vec<ObjectMeta>) -> BTreeMap<String, ObjectMeta> {
        let entry = |meta: ObjectMeta| {
            let relative_path = meta.location.as_ref().get(self.path.as_ref().len()..);
            let relative_path = relative_path.unwrap_or_default().trim_start_matches('/');
            (relative_path.to_owned(), self.with_version(meta))
        };
        files.into_iter().map(entry).collect()
    }

    /// Returns the direct child file for whose name `parse_number` returns the highest number.
    ///
    /// Every query calls this on a few small directories. A local directory is read on the calling
    /// thread, which is much faster than object_store's dispatch to a blocking thread.
    pub async fn find_latest_file(
        &self,
        file_number: fn(&str) -> Option<u64>,
    ) -> Result<Option<(u64, ObjectMeta)>> {
        if let Some(Ok(latest)) =
            (self.to_local_path()).map(|path| self.find_latest_local_file(&path, file_number))
        {
            return Ok(latest);
        }
        let listing = self
            .get_store()?
            .list_with_delimiter(Some(&self.path))
            .await?;
        let with_number = |meta: ObjectMeta| Some((file_number(meta.location.filename()?)?, meta));
        let files = listing.objects.into_iter().filter_map(with_number);
        Ok(files.max_by_key(|(file_number, _)| *file_number))
    }

    /// Returns the names of the direct subdirectories and of the direct child files.
    pub async fn list_entries(&self) -> Result<(Vec<String>, Vec<String>)> {
        let listing = self
            .get_store()?
            .list_with_delimiter(Some(&self.path))
            .await?;
        let name = |path: &Path| path.filename().map(String::from);
        // The S3 console and Hadoop mark a directory with an empty object at the directory's own
        // path.
        let files = listing
            .objects
            .iter()
            .filter(|meta| meta.location != self.path);
        let files = files.filter_map(|meta| name(&meta.location));
        Ok((
            listing.common_prefixes.iter().filter_map(name).collect(),
            files.collect(),
        ))
    }

    pub async fn head(&self, relative_path: &str) -> Result<Option<ObjectMeta>> {
        let meta = ignore_not_found(
            self.get_store()?
                .head(&self.join_path(relative_path)?)
                .await,
        )?;
        Ok(meta.map(|meta| self.with_version(meta)))
    }

    pub async fn read(&self, relative_path: &str) -> Result<Option<Bytes>> {
        let (store, path) = (self.get_store()?, self.join_path(relative_path)?);
        ignore_not_found(async { store.get(&path).await?.bytes().await }.await)
    }

    pub async fn write(&self, relative_path: &str, bytes: Vec<u8>) -> Result<()> {
        self.get_store()?
            .put(&self.join_path(relative_path)?, bytes.into())
            .await?;
        Ok(())
    }

    pub async fn delete(&self, relative_path: &str) -> Result<()> {
        ignore_not_found(
            self.get_store()?
                .delete(&self.join_path(relative_path)?)
                .await,
        )
        .map(drop)
    }

    /// Deletes the directory recursively, including incomplete local uploads.
    pub async fn delete_all(&self) -> Result<()> {
        let files = self.list().await?.into_values();
        let files = files.map(|meta| Ok(meta.location));
        let mut deleted = self.get_store()?.delete_stream(stream::iter(files).boxed());
        while let Some(result) = deleted.next().await {
            ignore_not_found(result)?;
        }
        self.remove_directory().await
    }

    pub(super) fn to_url(&self) -> Url {
        let mut url: Url = Url::clone(self.store_url.as_ref());
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(self.path.parts());
        }
        url
    }
}

/// Formats an absolute location that [`Directory::parse`] accepts.
impl fmt::Display for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_local_path() {
            Some(local_path) => local_path.display().fmt(f),
            None => self.to_url().fmt(f),
        }
    }
}

pub fn ignore_not_found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// Canonicalizes the longest existing prefix of `path`, and appends the remainder.
fn resolve_path(path: &std::path::Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => resolve_path(parent).join(name),
            _ => path.into(),
        })
}
