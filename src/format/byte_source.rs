//! Byte-range access to local and remote files.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use chrono::{DateTime, Utc};
use datafusion::common::{Result, exec_err};
use object_store::local::LocalFileSystem;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;

use super::version::{PinnedStore, get_local_version};

/// Maximum size of a buffer that is retained for the next page. A merge keeps many files open.
const MAX_REUSED_BUFFER_BYTES: usize = 256 * 1024;

/// Maximum size of [`COMPRESSED_PAGE_BUFFER`]. Writers limit pages to about 1 MiB by default.
const MAX_THREAD_BUFFER_BYTES: usize = 1280 * 1024;

thread_local! {
    /// A compressed page is released as soon as it is decompressed, so all columns and files that a
    /// thread reads can share one buffer, which stays in the CPU cache.
    static COMPRESSED_PAGE_BUFFER: RefCell<Bytes> = const { RefCell::new(Bytes::new()) };
}

/// Local files up to this size are read at once, which is cheaper than one read per page and
/// header.
const SMALL_FILE_MAX_BYTES: u64 = 32 * 1024;

/// An open file in an object store.
pub struct FileHandle {
    store: PinnedStore,
    meta: ObjectMeta,
    /// A source for the entire file. `None` if the file is remote.
    local_source: Option<ByteSource>,
}

impl FileHandle {
    pub async fn open(
        store: Arc<dyn ObjectStore>,
        meta: &ObjectMeta,
        is_local: bool,
    ) -> Result<Self> {
        let file = match is_local {
            true => open_local_file(&*store, meta).await?,
            false => None,
        };
        let create_source = |mut file: File| {
            let metadata = file.metadata()?;
            let (listed_size, current_size) = (meta.size, metadata.len());
            if current_size != listed_size {
                return exec_err!(
                    "the file size changed from {listed_size} to {current_size} bytes after listing"
                );
            }
            let is_listed_version = match &meta.version {
                Some(_) => meta.version == get_local_version(&metadata),
                None => meta.last_modified == DateTime::<Utc>::from(metadata.modified()?),
            };
            // In a manually constructed DataFusion scan, files have no ETag and a placeholder
            // modification time.
            if !is_listed_version && meta.e_tag.is_some() {
                return exec_err!("the file was modified after listing");
            }
            if listed_size > SMALL_FILE_MAX_BYTES {
                return Ok(ByteSource::Local(
                    Arc::new(Mutex::new(file)),
                    listed_size,
                    ReusableBuffer::default(),
                ));
            }
            let mut bytes = vec![0; listed_size as usize];
            file.read_exact(&mut bytes)?;
            Ok(ByteSource::Fetched([(0, bytes.into())].into(), listed_size))
        };
        Ok(Self {
            local_source: file.map(create_source).transpose()?,
            meta: meta.clone(),
            store: PinnedStore::new(store, [meta]),
        })
    }

    pub fn is_local(&self) -> bool {
        self.local_source.is_some()
    }

    pub fn size(&self) -> u64 {
        self.meta.size
    }

    /// Returns a source from which `ranges` can be read synchronously.
    ///
    /// A local file is read lazily, one page at a time, so that each page is decoded while it is in
    /// the CPU cache and only one page is in memory.
    pub async fn fetch(&self, ranges: impl FnOnce() -> Vec<Range<u64>>) -> Result<ByteSource> {
        let size = self.meta.size;
        if let Some(source) = &self.local_source {
            return Ok(source.clone());
        }
        let mut ranges = ranges();
        ranges.retain(|range| !range.is_empty() && range.end <= size);
        ranges.sort_by_key(|range| range.start);
        let fetched = self.store.get_ranges(&self.meta.location, &ranges).await?;
        let starts = ranges.iter().map(|range| range.start);
        Ok(ByteSource::Fetched(starts.zip(fetched).collect(), size))
    }
}

/// Opens the local file that backs `meta`. Returns `None` if `store` returns a stream instead.
async fn open_local_file(store: &dyn ObjectStore, meta: &ObjectMeta) -> Result<Option<File>> {
    // Bypasses `store.get`, whose dispatch to a blocking thread costs as much as reading a small
    // file.
    let root_filesystem = LocalFileSystem::new();
    if store.to_string() == root_filesystem.to_string()
        && let Ok(file) = File::open(root_filesystem.path_to_filesystem(&meta.location)?)
    {
        return Ok(Some(file));
    }
    Ok(match store.get(&meta.location).await?.payload {
        GetResultPayload::File(file, _) => Some(file),
        GetResultPayload::Stream(_) => None,
    })
}

/// Synchronous access to a file's bytes. The `u64` in each variant is the file size.
#[derive(Clone)]
pub enum ByteSource {
    Local(Arc<Mutex<File>>, u64, ReusableBuffer),
    /// Fetched byte ranges with their start offsets, in ascending order.
    Fetched(Arc<[(u64, Bytes)]>, u64),
}

/// The buffer that a source last returned. Reusing it avoids zeroing a new allocation.
pub enum ReusableBuffer {
    Owned(Mutex<Bytes>),
    /// [`COMPRESSED_PAGE_BUFFER`].
    ThreadLocal,
}

impl Default for ReusableBuffer {
    fn default() -> Self {
        Self::Owned(Mutex::default())
    }
}

impl Clone for ReusableBuffer {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl ReusableBuffer {
    fn read_from(&self, length: usize, file: &mut File) -> io::Result<Bytes> {
        let mut read_into = |cached_buffer: &mut Bytes, max_cached_bytes| {
            let reusable = std::mem::take(cached_buffer).try_into_mut().ok();
            let reusable = reusable.filter(|buffer| buffer.len() >= length);
            // Allocates 1/16 extra, because the pages of a column vary slightly in size.
            let mut buffer = reusable.unwrap_or_else(|| BytesMut::zeroed(length + length / 16));
            file.read_exact(&mut buffer[..length])?;
            let buffer = buffer.freeze();
            if buffer.len() <= max_cached_bytes {
                *cached_buffer = buffer.clone();
            }
            Ok(buffer.slice(..length))
        };
        match self {
            Self::Owned(buffer) => read_into(&mut buffer.lock(), MAX_REUSED_BUFFER_BYTES),
            Self::ThreadLocal => COMPRESSED_PAGE_BUFFER
                .with_borrow_mut(|buffer| read_into(buffer, MAX_THREAD_BUFFER_BYTES)),
        }
    }
}

impl ByteSource {
    /// Returns a source for bytes that are released before the thread's next read.
    pub fn clone_for_compressed_data(&self) -> Self {
        match self {
            Self::Local(file, size, _) => {
                Self::Local(Arc::clone(file), *size, ReusableBuffer::ThreadLocal)
            }
            Self::Fetched(..) => self.clone(),
        }
    }

    pub fn get_file_size(&self) -> u64 {
        let (Self::Local(_, size, _) | Self::Fetched(_, size)) = self;
        *size
    }

    /// Fails if the range is outside the file, or was not fetched.
    pub fn read_bytes(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let out_of_bounds_error = || {
            let message = format!("the {length} bytes at offset {start} are out of bounds");
            io::Error::new(io::ErrorKind::UnexpectedEof, message)
        };
        if start.saturating_add(length as u64) > self.get_file_size() {
            return Err(out_of_bounds_error());
        }
        match self {
            Self::Local(file, _, buffer) => {
                let mut file = file.lock();
                file.seek(SeekFrom::Start(start))?;
                buffer.read_from(length, &mut file)
            }
            Self::Fetched(ranges, _) => {
                let bytes = slice_fetched_range(ranges, start);
                (length <= bytes.len())
                    .then(|| bytes.slice(..length))
                    .ok_or_else(out_of_bounds_error)
            }
        }
    }

    pub fn buffered_bytes(&self) -> usize {
        match self {
            Self::Local(..) => 0,
            Self::Fetched(ranges, _) => ranges.iter().map(|(_, bytes)| bytes.len()).sum(),
        }
    }
}

/// Returns the bytes from offset `start` to the end of the fetched range that contains it.
pub fn slice_fetched_range(ranges: &[(u64, Bytes)], start: u64) -> Bytes {
    let preceding = &ranges[..ranges.partition_point(|(range_start, _)| *range_start <= start)];
    preceding
        .last()
        .map_or_else(Bytes::new, |(range_start, bytes)| {
            bytes.slice(((start - range_start) as usize).min(bytes.len())..)
        })
}
