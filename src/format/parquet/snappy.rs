//! Decompresses Snappy pages into reused buffers. The `parquet` crate would zero a new buffer for
//! each page.

use std::cell::RefCell;

use bytes::Bytes;
use datafusion::common::Result;

use super::corrupt_file_error;

/// The densest Snappy element copies 64 bytes for 3 bytes of input.
const MAX_COMPRESSION_RATIO: usize = 22;

/// The limits of a thread's free list. Writers limit pages to about 1 MiB by default.
const MAX_FREE_BUFFER_COUNT: usize = 16;
const MAX_FREE_BYTES: usize = 4 << 20;

thread_local! {
    /// The most recently released buffer is last.
    static FREE_BUFFERS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer that returns to the free list of the thread that drops it.
struct PageBuffer(Vec<u8>);

impl PageBuffer {
    /// Returns at least `length` bytes with arbitrary contents.
    fn acquire(length: usize) -> Self {
        // Arrays may retain a page, and their memory size counts only `length` bytes.
        let fits = |buffer: &Vec<u8>| (length..=length + length / 4).contains(&buffer.len());
        let free_buffer = FREE_BUFFERS
            .with_borrow_mut(|buffers| Some(buffers.remove(buffers.iter().rposition(fits)?)));
        // The pages of a column vary slightly in size.
        Self(free_buffer.unwrap_or_else(|| vec![0; length + length / 16]))
    }
}

impl AsRef<[u8]> for PageBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for PageBuffer {
    fn drop(&mut self) {
        // The free list is unavailable while its thread exits.
        let _ = FREE_BUFFERS.try_with(|buffers| {
            let mut buffers = buffers.borrow_mut();
            buffers.push(std::mem::take(&mut self.0));
            while buffers.len() > MAX_FREE_BUFFER_COUNT
                || buffers.iter().map(Vec::len).sum::<usize>() > MAX_FREE_BYTES
            {
                buffers.remove(0);
            }
        });
    }
}

pub fn decompress_page(compressed: &[u8]) -> Result<Bytes> {
    // A version 2 page of only NULLs may have no compressed data.
    if compressed.is_empty() {
        return Ok(Bytes::new());
    }
    let to_error = |error: snap::Error| corrupt_file_error(&error.to_string());
    let length = snap::raw::decompress_len(compressed).map_err(to_error)?;
    if length / MAX_COMPRESSION_RATIO > compressed.len() {
        return Err(corrupt_file_error(
            "a Snappy page declares an impossible size",
        ));
    }
    let mut buffer = PageBuffer::acquire(length);
    snap::raw::Decoder::new()
        .decompress(compressed, &mut buffer.0)
        .map_err(to_error)?;
    Ok(Bytes::from_owner(buffer).slice(..length))
}
