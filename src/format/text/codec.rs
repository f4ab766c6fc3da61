//! Compression codecs for text files.

use std::io;

use async_compression::tokio::bufread::{
    BzDecoder, GzipDecoder, XzDecoder, ZlibDecoder, ZstdDecoder,
};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{Error, Result};
use tokio_util::io::{ReaderStream, StreamReader};

/// The size of a chunk of decompressed text.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Plain,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
    Zlib,
    Unsupported,
}

impl Codec {
    /// Infers the codec from a file extension, as Hadoop does.
    pub fn from_extension(extension: Option<&str>) -> Self {
        match extension.map(str::to_lowercase).as_deref() {
            Some("gz") => Self::Gzip,
            Some("bz2") => Self::Bzip2,
            Some("xz") => Self::Xz,
            Some("zst" | "zstd") => Self::Zstd,
            Some("deflate") => Self::Zlib,
            Some("snappy" | "lz4" | "lzo" | "lzo_deflate" | "zip") => Self::Unsupported,
            _ => Self::Plain,
        }
    }

    /// Decodes every compressed stream in `chunks`: `cat`, pbzip2 and pzstd write several to a file.
    pub fn decompress<'a>(
        self,
        chunks: BoxStream<'a, Result<Bytes>>,
    ) -> BoxStream<'a, Result<Bytes>> {
        macro_rules! decode_with {
            ($decoder:ident) => {{
                let mut decoder =
                    $decoder::new(StreamReader::new(chunks.map_err(io::Error::other)));
                decoder.multiple_members(true);
                ReaderStream::with_capacity(decoder, CHUNK_BYTES).boxed()
            }};
        }
        let text = match self {
            Self::Plain => return chunks,
            Self::Gzip => decode_with!(GzipDecoder),
            Self::Bzip2 => decode_with!(BzDecoder),
            Self::Xz => decode_with!(XzDecoder),
            Self::Zstd => decode_with!(ZstdDecoder),
            Self::Zlib => decode_with!(ZlibDecoder),
            Self::Unsupported => {
                let message = "unsupported compression: a text file must be uncompressed, .gz, .bz2, .xz, .zst or .deflate";
                stream::iter([Err(io::Error::other(message))]).boxed()
            }
        };
        let to_store_error = |error: io::Error| {
            error.downcast().unwrap_or_else(|error| Error::Generic {
                store: "decompression",
                source: error.into(),
            })
        };
        text.map_err(to_store_error).boxed()
    }
}
