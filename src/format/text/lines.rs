//! Reads an optionally compressed file as blocks of whole lines.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::async_try_stream;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use memchr::{memchr_iter, memchr2, memrchr2};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::Codec;
use crate::format::version::PinnedStore;

/// The number of bytes fetched and parsed at a time: large enough for few requests, and small
/// enough to stay in cache.
const BLOCK_BYTES: usize = 1 << 20;

/// The maximum line length for reading and writing.
pub const MAX_LINE_BYTES: usize = 64 << 20;

pub struct TextFile {
    store: PinnedStore,
    pub meta: ObjectMeta,
}

impl TextFile {
    pub fn new(store: Arc<dyn ObjectStore>, meta: &ObjectMeta) -> Self {
        Self {
            store: PinnedStore::new(store, [meta]),
            meta: meta.clone(),
        }
    }
    /// Streams the lines that start within `range` as blocks, each with its offset in the
    /// decompressed text.
    pub fn read_blocks(
        &self,
        range: Range<u64>,
    ) -> impl Stream<Item = Result<(u64, Vec<u8>)>> + '_ {
        async_try_stream(move |mut emitter| async move {
            let end = if range.end < self.meta.size {
                range.end
            } else {
                u64::MAX
            };
            // Start one byte early and discard the first line, to keep a line that starts at
            // `range.start`.
            let mut offset = range.start.saturating_sub(1);
            let mut in_previous_split_line = range.start > 0;
            // Whether a CR ended the previous line, so that a LF after it belongs to that line too.
            let mut follows_cr = false;
            let mut text = Vec::new();
            let mut chunks = self.read_text_from(offset);
            while let Some(chunk) = chunks.try_next().await? {
                text.extend_from_slice(&chunk);
                if in_previous_split_line {
                    let line_end = memchr2(b'\n', b'\r', &text);
                    in_previous_split_line = line_end.is_none();
                    follows_cr = line_end.is_some_and(|index| text[index] == b'\r');
                    offset += text.drain(..line_end.map_or(text.len(), |at| at + 1)).len() as u64;
                }
                if !text.is_empty() && std::mem::take(&mut follows_cr) && text[0] == b'\n' {
                    text.remove(0);
                    offset += 1;
                }
                let Some(max_line_start) = end.checked_sub(offset + 1) else {
                    return Ok(());
                };
                let tail = text.get(max_line_start as usize..).unwrap_or_default();
                if let Some(at) = memchr2(b'\n', b'\r', tail) {
                    text.truncate(max_line_start as usize + at + 1);
                    break;
                }
                if text.len() < BLOCK_BYTES / 2 {
                    continue;
                }
                if let Some(at) = memrchr2(b'\n', b'\r', &text) {
                    follows_cr = at + 1 == text.len() && text[at] == b'\r';
                    let remainder = text.split_off(at + 1);
                    let block = std::mem::replace(&mut text, remainder);
                    emitter.emit((offset, block)).await;
                    offset += at as u64 + 1;
                } else if text.len() > MAX_LINE_BYTES {
                    let (path, limit) = (&self.meta.location, MAX_LINE_BYTES >> 20);
                    return exec_err!("{path}: a line exceeds the limit of {limit} MiB");
                }
            }
            if !text.is_empty() {
                emitter.emit((offset, text)).await;
            }
            Ok(())
        })
    }

    /// Returns the 1-based line number at byte `offset`. Only errors need it, so it rereads the
    /// file.
    pub async fn find_line_number(&self, offset: u64) -> Result<usize> {
        let (mut remaining_bytes, mut lf_count, mut cr_count) = (offset as usize, 0, 0);
        let mut chunks = self.read_text_from(0);
        while remaining_bytes > 0
            && let Some(chunk) = chunks.try_next().await?
        {
            let prefix = &chunk[..remaining_bytes.min(chunk.len())];
            lf_count += memchr_iter(b'\n', prefix).count();
            cr_count += memchr_iter(b'\r', prefix).count();
            remaining_bytes -= prefix.len();
        }
        Ok(1 + lf_count.max(cr_count))
    }

    fn read_text_from(&self, start: u64) -> BoxStream<'_, Result<Bytes>> {
        let (location, size) = (&self.meta.location, self.meta.size);
        let fetch_block = move |offset| {
            self.store
                .get_range(location, offset..size.min(offset + BLOCK_BYTES as u64))
        };
        let raw_chunks = stream::iter((start..size).step_by(BLOCK_BYTES))
            .then(fetch_block)
            .boxed();
        let codec = Codec::from_extension(location.extension().filter(|_| size > 0));
        let add_path = move |error| DataFusionError::from(error).context(location.to_string());
        codec.decompress(raw_chunks).map_err(add_path).boxed()
    }
}
