//! Reads the decompressed bytes of one stream, a chunk at a time.

use std::ops::Range;

use datafusion::common::Result;

use super::compression::{ChunkHeader, Codec, HEADER_BYTES, get_writable_range};
use super::error::corrupt_file_error;
use super::protobuf::{FromValue, decode_message};
use crate::format::byte_source::ByteSource;

/// The length of [`StreamReader::peek_padded`]. It exceeds that of the longest run: 512 integers of
/// 8 bytes, 31 patches, a header and the decoder's over-read.
pub const LOOKAHEAD_BYTES: usize = 4608;

/// The size of one read from an uncompressed stream.
const UNCOMPRESSED_CHUNK_BYTES: u64 = 64 << 10;

/// The point in a stream at which a row group starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamPosition {
    /// The file offset of a chunk, or of the byte itself if the file is not compressed.
    pub chunk_offset: u64,
    /// The offset in the decompressed chunk.
    pub byte_offset: usize,
    /// The number of values to skip in the run that starts there.
    pub value_count: usize,
    /// The number of bits to skip after those values, which are bytes.
    pub bit_count: usize,
}

/// The bytes of a stream that may be read.
#[derive(Clone, Debug, Default)]
pub struct StreamLocation {
    pub byte_range: Range<u64>,
    /// One for each row group. Empty if the stream cannot seek.
    pub positions: Vec<StreamPosition>,
}

pub struct StreamReader {
    source: ByteSource,
    codec: Option<Codec>,
    location: StreamLocation,
    next_chunk_offset: u64,
    /// `buffer[start..end]` holds the bytes that are decompressed and not yet consumed.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The file offset of the last chunk that was read, and its index in `buffer`.
    last_chunk: Option<(u64, usize)>,
}

impl StreamReader {
    pub fn new(source: &ByteSource, codec: Option<Codec>, location: StreamLocation) -> Self {
        Self {
            source: source.clone_for_compressed_data(),
            codec,
            next_chunk_offset: location.byte_range.start,
            location,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            last_chunk: None,
        }
    }

    /// Returns the next bytes: at least `min_length` of them, unless the stream ends first.
    #[inline]
    pub fn peek(&mut self, min_length: usize) -> Result<&[u8]> {
        while self.end - self.start < min_length && self.read_next_chunk()? {}
        Ok(&self.buffer[self.start..self.end])
    }

    /// Returns the next [`LOOKAHEAD_BYTES`] bytes. Those past the end of the stream are arbitrary, and
    /// [`Self::consume`] rejects them.
    #[inline]
    pub fn peek_padded(&mut self) -> Result<&[u8]> {
        self.peek(LOOKAHEAD_BYTES)?;
        Ok(get_writable_range(
            &mut self.buffer,
            self.start,
            LOOKAHEAD_BYTES,
        ))
    }

    /// Advances over `length` bytes that were peeked.
    #[inline]
    pub fn consume(&mut self, length: usize) -> Result<()> {
        if length > self.end - self.start {
            return Err(corrupt_file_error("a stream ends before its last value"));
        }
        self.start += length;
        Ok(())
    }

    /// Passes the next `element_count` elements of `element_bytes` bytes to `visit`, in slices of
    /// whole elements.
    pub fn visit_elements(
        &mut self,
        element_count: usize,
        element_bytes: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mut remaining_count = element_count;
        while remaining_count > 0 {
            let available_count = self.peek(element_bytes)?.len() / element_bytes;
            let count = available_count.clamp(1, remaining_count);
            let start = self.start;
            self.consume(count * element_bytes)?;
            visit(&self.buffer[start..self.start]);
            remaining_count -= count;
        }
        Ok(())
    }

    /// Moves to the byte at which the run that contains the start of `row_group` begins.
    pub fn seek(&mut self, row_group: usize) -> Result<StreamPosition> {
        let Some(&position) = self.location.positions.get(row_group) else {
            return Err(corrupt_file_error("a row group has no index entry"));
        };
        match self.last_chunk {
            Some((offset, index)) if offset == position.chunk_offset => self.start = index,
            _ => {
                (self.start, self.end, self.last_chunk) = (0, 0, None);
                self.next_chunk_offset = position.chunk_offset;
            }
        }
        self.visit_elements(position.byte_offset, 1, |_| {})?;
        Ok(position)
    }

    /// Appends a chunk to the unconsumed bytes. Returns false at the end of the stream.
    #[cold]
    fn read_next_chunk(&mut self) -> Result<bool> {
        let offset = self.next_chunk_offset;
        let remaining_bytes = self.location.byte_range.end.saturating_sub(offset);
        if remaining_bytes == 0 {
            return Ok(false);
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let (data_offset, length, codec) = match self.codec {
            None => (
                offset,
                remaining_bytes.min(UNCOMPRESSED_CHUNK_BYTES) as usize,
                None,
            ),
            Some(codec) => {
                let header = ChunkHeader::parse(&self.source.read_bytes(offset, HEADER_BYTES)?);
                if (HEADER_BYTES + header.length) as u64 > remaining_bytes {
                    return Err(corrupt_file_error(
                        "a chunk extends past the end of its stream",
                    ));
                }
                let codec = header.is_compressed.then_some(codec);
                (offset + HEADER_BYTES as u64, header.length, codec)
            }
        };
        let chunk = self.source.read_bytes(data_offset, length)?;
        self.last_chunk = Some((offset, self.end));
        self.next_chunk_offset = data_offset + length as u64;
        self.end += match codec {
            Some(codec) => codec.decompress(&chunk, &mut self.buffer, self.end)?,
            None => {
                get_writable_range(&mut self.buffer, self.end, length).copy_from_slice(&chunk);
                length
            }
        };
        Ok(true)
    }
}

/// Reads the message that fills `byte_range`. `name` identifies it in an error.
pub fn read_message<T: FromValue>(
    source: &ByteSource,
    codec: Option<Codec>,
    byte_range: Range<u64>,
    name: &str,
) -> Result<T> {
    let location = StreamLocation {
        byte_range,
        positions: Vec::new(),
    };
    let mut stream = StreamReader::new(source, codec, location);
    decode_message(stream.peek(usize::MAX)?)
        .ok_or_else(|| corrupt_file_error(&format!("{name} cannot be parsed")))
}
