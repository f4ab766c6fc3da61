//! Compresses the streams of a new file.

use async_compression::Level;
use async_compression::codecs::{EncodeV2, ZlibEncoder, ZstdEncoder};
use async_compression::core::util::{PartialBuffer, WriteBuffer};
use orc_rust::proto::CompressionKind;

use crate::format::orc::compression::{ChunkHeader, DEFAULT_BLOCK_BYTES};

const ZSTD_LEVEL: i32 = 3;

/// The lengths of zlib's header and checksum, which ORC omits.
const ZLIB_FRAME_BYTES: (usize, usize) = (2, 4);

/// Returns the codec that `name` denotes, or Snappy if it is not one that can be written.
pub fn choose_codec(name: Option<&str>) -> CompressionKind {
    match name {
        Some("none" | "uncompressed") => CompressionKind::None,
        Some("zlib") => CompressionKind::Zlib,
        Some("zstd") => CompressionKind::Zstd,
        _ => CompressionKind::Snappy,
    }
}

pub fn compress_stream(codec: CompressionKind, stream: &[u8]) -> Vec<u8> {
    if codec == CompressionKind::None {
        return stream.to_vec();
    }
    let compress_block = |block: &[u8]| {
        let compressed = match codec {
            CompressionKind::Zlib => run_encoder(ZlibEncoder::new(Level::Default.into()), block)
                .map(|frame| frame[ZLIB_FRAME_BYTES.0..frame.len() - ZLIB_FRAME_BYTES.1].to_vec()),
            CompressionKind::Zstd => run_encoder(ZstdEncoder::new(ZSTD_LEVEL), block),
            _ => snap::raw::Encoder::new().compress_vec(block).ok(),
        };
        match compressed.filter(|compressed| compressed.len() < block.len()) {
            Some(compressed) => ChunkHeader::prepend(&compressed, true),
            None => ChunkHeader::prepend(block, false),
        }
    };
    Vec::from_iter(stream.chunks(DEFAULT_BLOCK_BYTES).map(compress_block)).concat()
}

/// Returns `None` if the result would be longer than `block`.
fn run_encoder(mut encoder: impl EncodeV2, block: &[u8]) -> Option<Vec<u8>> {
    let mut buffer = vec![0; block.len()];
    let (mut input, mut output) = (
        PartialBuffer::new(block),
        WriteBuffer::new_initialized(&mut buffer),
    );
    while !output.has_no_spare_space() {
        if !input.unwritten().is_empty() {
            encoder.encode(&mut input, &mut output).ok()?;
        } else if encoder.finish(&mut output).ok()? {
            return Some(output.written().to_vec());
        }
    }
    None
}
