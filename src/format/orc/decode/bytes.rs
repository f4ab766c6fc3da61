//! Reads streams of run-length encoded bytes, and of the bits that are packed in them.

use arrow::buffer::{BooleanBuffer, Buffer};
use datafusion::common::Result;

use crate::format::orc::stream::StreamReader;

pub struct ByteDecoder {
    stream: StreamReader,
    /// The bytes that are decoded and not yet consumed.
    pending: Vec<u8>,
}

impl ByteDecoder {
    pub fn new(stream: StreamReader) -> Self {
        Self {
            stream,
            pending: Vec::new(),
        }
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = std::mem::take(&mut self.pending);
        while bytes.len() < count {
            let input = self.stream.peek_padded()?;
            let run_bytes = match input[0].cast_signed() {
                header @ 0.. => {
                    bytes.resize(bytes.len() + header as usize + 3, input[1]);
                    2
                }
                header => {
                    let literals = &input[1..][..header.unsigned_abs().into()];
                    bytes.extend_from_slice(literals);
                    1 + literals.len()
                }
            };
            self.stream.consume(run_bytes)?;
        }
        self.pending = bytes[count..].to_vec();
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Returns the number of bits that precede the row group in the next byte.
    pub fn seek(&mut self, row_group: usize) -> Result<usize> {
        let position = self.stream.seek(row_group)?;
        self.pending.clear();
        self.read(position.value_count)?;
        Ok(position.bit_count)
    }
}

/// Reads bits, which are packed from the most significant one.
pub struct BitDecoder {
    bytes: ByteDecoder,
    /// The number of consumed bits in the next byte.
    bit_offset: usize,
}

impl BitDecoder {
    pub fn new(stream: StreamReader) -> Self {
        Self {
            bytes: ByteDecoder::new(stream),
            bit_offset: 0,
        }
    }

    pub fn read(&mut self, count: usize) -> Result<BooleanBuffer> {
        let (start, end) = (self.bit_offset, self.bit_offset.saturating_add(count));
        let mut bytes = self.bytes.read(end.div_ceil(8))?;
        self.bit_offset = end % 8;
        if let Some(&last_byte) = bytes.last().filter(|_| self.bit_offset > 0) {
            self.bytes.pending.insert(0, last_byte);
        }
        for byte in &mut bytes {
            *byte = byte.reverse_bits();
        }
        let bits = Buffer::from_vec(bytes).bit_slice(start, count);
        Ok(BooleanBuffer::new(bits, 0, count))
    }

    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        let bit_count = self.bytes.seek(row_group)?;
        self.bit_offset = 0;
        self.read(bit_count).map(drop)
    }
}
