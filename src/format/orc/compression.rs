//! ORC's compression. A compressed stream is a sequence of chunks, each with a three-byte header.

use std::cell::RefCell;
use std::io::Read;
use std::panic::catch_unwind;

use async_compression::codecs::{DecodeV2, DecodedSize, ZlibDecoder, ZstdDecoder};
use async_compression::core::util::{PartialBuffer, WriteBuffer};
use bytes::Bytes;
use datafusion::common::{Result, exec_err};
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{CompressionKind, PostScript};
use orc_rust::reader::metadata::read_metadata;

use super::error::corrupt_file_error;
use super::protobuf::MessageBuilder;
use super::schema::Kind;

pub const HEADER_BYTES: usize = 3;

/// The largest length that a chunk header can represent.
const MAX_BLOCK_BYTES: usize = 1 << 23;

pub const DEFAULT_BLOCK_BYTES: usize = 256 << 10;

/// ORC stores raw DEFLATE data, which the zlib decoder accepts after this header.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x9c];

const MAX_DEFLATE_RATIO: usize = 1032;

thread_local! {
    /// A decoder allocates tables that are larger than most chunks, so each thread reuses one.
    static ZLIB_DECODER: RefCell<ZlibDecoder> = RefCell::default();
    static ZSTD_DECODER: RefCell<ZstdDecoder> = RefCell::default();
}

#[derive(Clone, Copy, Debug)]
enum Algorithm {
    Zlib,
    Snappy,
    Zstd,
    /// LZ4 or LZO.
    Library(Compression),
}

/// The compression of a file.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    algorithm: Algorithm,
    /// The maximum decompressed size of a chunk.
    block_bytes: usize,
}

pub struct ChunkHeader {
    pub length: usize,
    pub is_compressed: bool,
}

impl ChunkHeader {
    /// `bytes` must have at least [`HEADER_BYTES`] bytes.
    pub fn parse(bytes: &[u8]) -> Self {
        let header = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]);
        Self {
            length: header as usize >> 1,
            is_compressed: header & 1 == 0,
        }
    }

    /// Returns `chunk` with its header.
    pub fn prepend(chunk: &[u8], is_compressed: bool) -> Vec<u8> {
        let header = chunk.len() << 1 | usize::from(!is_compressed);
        [&header.to_le_bytes()[..HEADER_BYTES], chunk].concat()
    }
}

impl Codec {
    /// Returns `None` for an uncompressed file.
    pub fn from_postscript(postscript: &PostScript) -> Result<Option<Self>> {
        let block_bytes = (postscript.compression_block_size)
            .map_or(DEFAULT_BLOCK_BYTES, |size| size as usize)
            .min(MAX_BLOCK_BYTES);
        let id = postscript.compression.unwrap_or(0);
        let algorithm = match CompressionKind::try_from(id) {
            Ok(CompressionKind::None) => return Ok(None),
            Ok(CompressionKind::Zlib) => Algorithm::Zlib,
            Ok(CompressionKind::Snappy) => Algorithm::Snappy,
            Ok(CompressionKind::Zstd) => Algorithm::Zstd,
            Ok(kind) if let Some(compression) = create_library_codec(kind, block_bytes) => {
                Algorithm::Library(compression)
            }
            _ => {
                return exec_err!(
                    "the ORC compression {id} is not supported: use ZLIB, SNAPPY, ZSTD, LZ4 or LZO, \
                     but not BROTLI"
                );
            }
        };
        Ok(Some(Self {
            algorithm,
            block_bytes,
        }))
    }

    /// Decompresses `chunk` to `buffer[start..]`, which grows as needed. Returns the decompressed
    /// length.
    pub fn decompress(&self, chunk: &[u8], buffer: &mut Vec<u8>, start: usize) -> Result<usize> {
        let max_length = match self.algorithm {
            Algorithm::Zlib => Some(chunk.len() * MAX_DEFLATE_RATIO),
            Algorithm::Snappy => snap::raw::decompress_len(chunk).ok(),
            Algorithm::Zstd => ZstdDecoder::decoded_size(chunk).ok().map(|n| n as usize),
            Algorithm::Library(_) => None,
        };
        // The additional byte distinguishes a full block from a block that is too long.
        let capacity = max_length.unwrap_or(usize::MAX).min(self.block_bytes) + 1;
        let output = get_writable_range(buffer, start, capacity);
        let length = match self.algorithm {
            Algorithm::Zlib => ZLIB_DECODER.with_borrow_mut(|decoder| {
                // Without zlib's trailer, the decoder never reports the end.
                run_decoder(decoder, &[&ZLIB_HEADER, chunk], output).map(|(length, _)| length)
            }),
            Algorithm::Snappy => snap::raw::Decoder::new().decompress(chunk, output).ok(),
            Algorithm::Zstd => ZSTD_DECODER.with_borrow_mut(|decoder| {
                let (length, is_complete) = run_decoder(decoder, &[chunk], output)?;
                is_complete.then_some(length)
            }),
            Algorithm::Library(compression) => run_library_codec(compression, chunk, output),
        };
        (length.filter(|&length| length < capacity))
            .ok_or_else(|| corrupt_file_error("a chunk cannot be decompressed"))
    }
}

/// Returns `length` bytes of `buffer` from `start`, and grows `buffer` if it is shorter.
pub fn get_writable_range(buffer: &mut Vec<u8>, start: usize, length: usize) -> &mut [u8] {
    if buffer.len() < start + length {
        buffer.reserve_exact(start + length - buffer.len());
        buffer.resize(start + length, 0);
    }
    &mut buffer[start..start + length]
}

/// Decodes the concatenation of `inputs`. Returns the length of the output, and whether the decoder
/// reported the end of the data.
fn run_decoder(
    decoder: &mut impl DecodeV2,
    inputs: &[&[u8]],
    output: &mut [u8],
) -> Option<(usize, bool)> {
    decoder.reinit().ok()?;
    let (mut output, mut is_complete) = (WriteBuffer::new_initialized(output), false);
    for &input in inputs {
        let mut input = PartialBuffer::new(input);
        while !input.unwritten().is_empty() {
            let consumed_bytes = input.written_len();
            is_complete = decoder.decode(&mut input, &mut output).ok()?;
            if input.written_len() == consumed_bytes {
                return None;
            }
        }
    }
    Some((output.written_len(), is_complete))
}

/// `orc-rust` creates a codec only from the tail of a file, so this passes it that of an empty file.
fn create_library_codec(kind: CompressionKind, block_bytes: usize) -> Option<Compression> {
    let root_type = MessageBuilder::default().with_unsigned(1, Kind::Struct as u64);
    let footer = MessageBuilder::default().with_bytes(4, root_type);
    let footer = ChunkHeader::prepend(footer.as_ref(), false);
    let postscript = MessageBuilder::default()
        .with_unsigned(1, footer.len() as u64)
        .with_unsigned(2, kind as u64)
        .with_unsigned(3, block_bytes as u64)
        .with_unsigned(5, 0);
    let postscript = postscript.as_ref();
    let tail = [&footer, postscript, &[postscript.len() as u8]].concat();
    read_metadata(&mut Bytes::from(tail)).ok()?.compression()
}

fn run_library_codec(compression: Compression, chunk: &[u8], output: &mut [u8]) -> Option<usize> {
    let (stream, limit) = (
        Bytes::from(ChunkHeader::prepend(chunk, true)),
        output.len() as u64,
    );
    // The library reports invalid data by panicking.
    let decompressed = catch_unwind(move || {
        let mut bytes = Vec::new();
        let mut reader = Decompressor::new(stream, Some(compression), Vec::new()).take(limit);
        reader.read_to_end(&mut bytes).ok().map(|_| bytes)
    });
    let decompressed = decompressed.ok()??;
    output[..decompressed.len()].copy_from_slice(&decompressed);
    Some(decompressed.len())
}
