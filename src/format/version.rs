//! Identifies file versions, and pins reads to one version.

use std::collections::HashMap;
use std::fmt;
use std::fs::Metadata;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::text::Codec;

/// Returns a token that differs between any two versions of a file.
pub fn get_version_token(meta: &ObjectMeta) -> String {
    let token = meta.version.as_ref().or(meta.e_tag.as_ref());
    token.map_or_else(|| meta.last_modified.to_rfc3339(), String::clone)
}

/// The version of a local file, for [`ObjectMeta::version`].
///
/// A local ETag consists of the size and the modification time, which `cp -p` and `rsync --inplace`
/// preserve. Only Unix has a change time, which programs cannot set; elsewhere the ETag is used.
pub fn get_local_version(metadata: &Metadata) -> Option<String> {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            let (inode, seconds, nanos) = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
            let (modified, size) = (metadata.mtime(), metadata.len());
            Some(format!("{inode:x}-{seconds:x}.{nanos:x}-{modified:x}-{size:x}"))
        }
        _ => {
            let _ = metadata;
            None
        }
    }
}

/// A read-only view of a store, in which a request for a file fails once it has been replaced.
#[derive(Debug)]
pub struct PinnedStore {
    inner: Arc<dyn ObjectStore>,
    etags: HashMap<Path, String>,
    codec: Codec,
}

impl PinnedStore {
    /// Pins each of `files` to the version that was listed.
    pub fn new<'a>(
        inner: Arc<dyn ObjectStore>,
        files: impl IntoIterator<Item = &'a ObjectMeta>,
    ) -> Self {
        // `If-Match` never matches a weak ETag, which HTTP servers may send.
        let get_etag = |file: &ObjectMeta| {
            let etag = file.e_tag.clone().filter(|etag| !etag.starts_with("W/"))?;
            Some((file.location.clone(), etag))
        };
        Self {
            inner,
            etags: files.into_iter().filter_map(get_etag).collect(),
            codec: Codec::Plain,
        }
    }

    /// Makes the store decompress file contents with `codec`. Only whole files may then be
    /// requested.
    pub fn with_codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    fn create_read_only_error(&self, operation: &str) -> Error {
        Error::NotImplemented {
            operation: operation.into(),
            implementer: self.to_string(),
        }
    }
}

impl fmt::Display for PinnedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PinnedStore({})", self.inner)
    }
}

#[async_trait]
impl ObjectStore for PinnedStore {
    async fn get_opts(&self, location: &Path, mut options: GetOptions) -> Result<GetResult> {
        options.if_match = self.etags.get(location).cloned();
        let result = self.inner.get_opts(location, options).await?;
        if self.codec == Codec::Plain {
            return Ok(result);
        }
        Ok(GetResult {
            meta: result.meta.clone(),
            range: result.range.clone(),
            attributes: result.attributes.clone(),
            payload: object_store::GetResultPayload::Stream(
                self.codec.decompress(result.into_stream()),
            ),
        })
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        Err(self.create_read_only_error("put"))
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(self.create_read_only_error("put_multipart"))
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        Box::pin(futures::stream::iter([Err(
            self.create_read_only_error("delete")
        )]))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.create_read_only_error("copy"))
    }
}
