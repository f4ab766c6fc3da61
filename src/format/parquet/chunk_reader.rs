//! [`ByteSource`] as the input of the `parquet` crate's readers.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::format::byte_source::{ByteSource, slice_fetched_range};

/// Buffer size for reading a page header. Sufficient unless the header has long statistics.
const PAGE_HEADER_BUFFER_BYTES: usize = 256;

impl ByteSource {
    /// Returns a source for reading the pages of `chunk`.
    pub fn clone_for_chunk(&self, chunk: &ColumnChunkMetaData) -> Self {
        match chunk.compression() {
            Compression::UNCOMPRESSED => self.clone(),
            _ => self.clone_for_compressed_data(),
        }
    }
}

impl Length for ByteSource {
    fn len(&self) -> u64 {
        self.get_file_size()
    }
}

impl ChunkReader for ByteSource {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(match self {
            Self::Local(file, ..) => {
                let cursor = PositionedReader(Arc::clone(file), start);
                Box::new(BufReader::with_capacity(PAGE_HEADER_BUFFER_BYTES, cursor))
            }
            Self::Fetched(ranges, _) => Box::new(slice_fetched_range(ranges, start).reader()),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.read_bytes(start, length)?)
    }
}

/// Reads a shared file from its own offset, independently of other readers.
struct PositionedReader(Arc<Mutex<File>>, u64);

impl Read for PositionedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(self.1))?;
        let byte_count = file.read(buffer)?;
        self.1 += byte_count as u64;
        Ok(byte_count)
    }
}
