//! Decodes a flat column chunk one page at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use datafusion::common::Result;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::column::FileColumn;
use super::dictionary::Dictionary;
use super::footer::Footer;
use super::plain::{PlainDecoder, PlainDecoderKind};
use super::rle::RleDecoder;
use super::snappy::decompress_page;
use super::{catch_decoder_panic, corrupt_file_error};
use crate::format::byte_source::ByteSource;
use crate::format::values::ColumnValues;
use crate::kernel::simd;

pub struct ChunkDecoder {
    page_reader: SerializedPageReader<ByteSource>,
    column: FileColumn,
    decoder_kind: PlainDecoderKind,
    nullable: bool,
    /// Whether `page_reader` returns pages that are still compressed with Snappy.
    is_snappy: bool,
    dictionary: Option<Dictionary>,
    /// A second reader, positioned at the dictionary page, for a read that starts after row 0.
    /// Writers fall back to `PLAIN` pages when the dictionary is full, so the dictionary is decoded
    /// only if a page needs it.
    deferred_dictionary_reader: Option<SerializedPageReader<ByteSource>>,
    current_page: Option<DataPage>,
    /// From the first row of the next page to the end of the chunk.
    unread_rows: Range<usize>,
}

struct DataPage {
    rows: Range<usize>,
    /// The row at which `values` is positioned.
    next_row: usize,
    nulls: Option<NullBuffer>,
    /// One value per non-NULL row.
    values: PageValues,
}

enum PageValues {
    Plain(PlainDecoder),
    DictionaryKeys(RleDecoder),
}

impl ChunkDecoder {
    /// Returns `None` if the chunk requires `ArrowFallbackDecoder`.
    pub fn new(
        footer: &Footer,
        row_group_index: usize,
        column: &FileColumn,
        source: &ByteSource,
        first_row: usize,
    ) -> Result<Option<Self>> {
        let Some(leaf_index) = column.leaf_index else {
            return Ok(None);
        };
        let row_count = footer.row_groups()[row_group_index].num_rows() as usize;
        let chunk = footer.row_groups()[row_group_index].column(leaf_index);
        let Some(decoder_kind) = PlainDecoderKind::try_from_chunk(column, chunk) else {
            return Ok(None);
        };
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let raw_chunk = chunk
            .clone()
            .into_builder()
            .set_compression(Compression::UNCOMPRESSED)
            .build()?;
        let page_metadata = if is_snappy { &raw_chunk } else { chunk };
        let create_page_reader = || {
            let (source, locations) = (
                source.clone_for_chunk(chunk),
                footer
                    .get_page_locations(row_group_index, leaf_index)
                    .cloned(),
            );
            catch_decoder_panic(|| {
                SerializedPageReader::new(Arc::new(source), page_metadata, row_count, locations)
            })
        };
        let encodings = chunk.page_encoding_stats_mask();
        let has_plain_fallback =
            encodings.is_some_and(|encodings| encodings.is_set(Encoding::PLAIN));
        Ok(Some(Self {
            page_reader: create_page_reader()?,
            deferred_dictionary_reader: (has_plain_fallback && first_row > 0)
                .then(create_page_reader)
                .transpose()?,
            column: column.clone(),
            decoder_kind,
            nullable: chunk.column_descr().max_def_level() > 0,
            is_snappy,
            dictionary: None,
            current_page: None,
            unread_rows: 0..row_count,
        }))
    }

    /// Reads `rows`, which must follow the rows last read. Skipped pages are not decompressed.
    ///
    /// If `selection` is given, returns only the rows at these offsets from `rows.start`. It must be
    /// ascending and not empty.
    pub fn read(
        &mut self,
        rows: Range<usize>,
        mut selection: Option<&[u32]>,
    ) -> Result<ColumnValues> {
        let selected_count = selection.map_or(rows.len(), <[u32]>::len);
        let expected_row_count =
            self.unread_rows.end.saturating_mul(selected_count) / rows.len().max(1);
        let (mut parts, mut next_row) = (Vec::with_capacity(2), rows.start);
        while next_row < rows.end {
            let first_needed_row = match selection {
                None => next_row,
                Some([]) => break,
                Some([offset, ..]) => rows.start + *offset as usize,
            };
            // Drops an exhausted page first, so that the next page reuses its memory in the CPU
            // cache.
            let current_page =
                (self.current_page.take()).filter(|page| first_needed_row < page.rows.end);
            let mut page = match current_page {
                Some(page) => page,
                None => self.seek_to_row(first_needed_row)?,
            };
            let page_rows = rows.start.max(page.rows.start)..rows.end.min(page.rows.end);
            let page_selection = selection.as_mut().map(|remaining| {
                let count = remaining
                    .partition_point(|&offset| rows.start + (offset as usize) < page_rows.end);
                let (offsets, rest) = remaining.split_at(count);
                *remaining = rest;
                let base = (page_rows.start - rows.start) as u32;
                simd::map(offsets, move |offset| offset - base)
            });
            next_row = page_rows.end;
            parts.push(self.read_page(&mut page, page_rows, page_selection, expected_row_count)?);
            self.current_page = Some(page);
        }
        ColumnValues::concat(parts)
    }

    /// Like [`Self::read`], for `rows` within `page`.
    fn read_page(
        &mut self,
        page: &mut DataPage,
        rows: Range<usize>,
        selection: Option<Vec<u32>>,
        expected_row_count: usize,
    ) -> Result<ColumnValues> {
        let (skip_count, _) = page.count_non_null_values(page.next_row..rows.start);
        let (value_count, nulls) = page.count_non_null_values(rows.clone());
        page.next_row = rows.end;
        // Maps each selected row to its index among the non-NULL values.
        let selected_indices = selection.map(|offsets| match &nulls {
            None => UInt32Array::from(offsets),
            Some(nulls) => {
                let (ranks, validity) = simd::compute_ranks_at(nulls.inner(), &offsets);
                let nulls = Some(NullBuffer::new(validity)).filter(|nulls| nulls.null_count() > 0);
                UInt32Array::new(ranks.into(), nulls)
            }
        });
        match &mut page.values {
            PageValues::Plain(decoder) => {
                decoder.skip(skip_count)?;
                let indices = selected_indices.or_else(|| {
                    let ranks = simd::compute_ranks(nulls.as_ref()?.inner());
                    Some(UInt32Array::new(ranks.into(), nulls))
                });
                Ok(ColumnValues::Plain(match indices {
                    Some(indices) => decoder.read_at(value_count, &indices, &self.column)?,
                    None => decoder.read(value_count, &self.column)?,
                }))
            }
            PageValues::DictionaryKeys(decoder) => {
                let Some(dictionary) = &mut self.dictionary else {
                    return Err(corrupt_file_error(
                        "a dictionary-encoded page has no dictionary",
                    ));
                };
                decoder.skip(skip_count)?;
                let (keys, nulls) = match (selected_indices.map(UInt32Array::into_parts), nulls) {
                    (Some((_, indices, nulls)), _) => {
                        (decoder.read_at(value_count, &indices)?, nulls)
                    }
                    (None, Some(nulls)) => (
                        simd::expand(decoder.read(value_count)?, nulls.inner()),
                        Some(nulls),
                    ),
                    (None, None) => (decoder.read(value_count)?, None),
                };
                if value_count > 0 && simd::find_max(&keys) as usize >= dictionary.entry_count {
                    return Err(corrupt_file_error("a dictionary key is out of bounds"));
                }
                let keys = UInt32Array::new(keys.into(), nulls);
                dictionary.resolve_keys(keys, expected_row_count, &self.column)
            }
        }
    }

    fn seek_to_row(&mut self, row: usize) -> Result<DataPage> {
        let missing_rows_error =
            || corrupt_file_error("a column chunk has fewer rows than its row group");
        loop {
            if row > self.unread_rows.start {
                let next_page = catch_decoder_panic(|| self.page_reader.peek_next_page())?
                    .ok_or_else(missing_rows_error)?;
                let row_count = match next_page.is_dict {
                    true => self.deferred_dictionary_reader.is_some().then_some(0),
                    false => next_page.num_rows.or(next_page.num_levels),
                };
                if let Some(row_count) =
                    row_count.filter(|&row_count| row_count <= row - self.unread_rows.start)
                {
                    catch_decoder_panic(|| self.page_reader.skip_next_page())?;
                    self.unread_rows.start += row_count;
                    continue;
                }
            }
            let page = catch_decoder_panic(|| self.page_reader.get_next_page())?
                .ok_or_else(missing_rows_error)?;
            if let Some(page) = self.load_page(page)?.filter(|page| row < page.rows.end) {
                return Ok(page);
            }
        }
    }

    /// Stores a dictionary page and returns `None`, or returns a data page.
    fn load_page(&mut self, page: Page) -> Result<Option<DataPage>> {
        let (value_count, encoding) = (page.num_values() as usize, page.encoding());
        let mut bytes = match page {
            Page::DataPage { .. } | Page::DictionaryPage { .. } if self.is_snappy => {
                decompress_page(page.buffer())?
            }
            _ => page.buffer().clone(),
        };
        let levels = match page {
            Page::DictionaryPage { .. } => {
                self.dictionary = Some(Dictionary::new(
                    bytes,
                    value_count,
                    self.decoder_kind.clone(),
                ));
                return Ok(None);
            }
            Page::DataPage { .. } if !self.nullable => Bytes::new(),
            Page::DataPage {
                def_level_encoding: Encoding::RLE,
                ..
            } => {
                let length = bytes.first_chunk().map_or(0, |&n| u32::from_le_bytes(n));
                split_off_levels(&mut bytes, 4)?;
                split_off_levels(&mut bytes, length)?
            }
            Page::DataPage { .. } => {
                return Err(corrupt_file_error("definition levels are not RLE-encoded"));
            }
            Page::DataPageV2 {
                rep_levels_byte_len,
                def_levels_byte_len,
                is_compressed,
                ..
            } => {
                split_off_levels(&mut bytes, rep_levels_byte_len)?;
                let levels = split_off_levels(&mut bytes, def_levels_byte_len)?;
                if self.is_snappy && is_compressed {
                    bytes = decompress_page(&bytes)?;
                }
                levels
            }
        };
        if value_count > self.unread_rows.len() {
            return Err(corrupt_file_error(
                "a column chunk has more rows than its row group",
            ));
        }
        if encoding != Encoding::PLAIN
            && let Some(mut page_reader) = self.deferred_dictionary_reader.take()
            && let Some(dictionary_page @ Page::DictionaryPage { .. }) =
                catch_decoder_panic(|| page_reader.get_next_page())?
        {
            self.load_page(dictionary_page)?;
        }
        let values = match encoding {
            Encoding::PLAIN => PageValues::Plain(self.decoder_kind.create_decoder(bytes)),
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                PageValues::DictionaryKeys(RleDecoder::from_dictionary_keys(bytes)?)
            }
            _ => {
                return Err(corrupt_file_error(&format!(
                    "a page has the encoding {encoding}, which the footer omits"
                )));
            }
        };
        let start = self.unread_rows.start;
        self.unread_rows.start += value_count;
        Ok(Some(DataPage {
            rows: start..start + value_count,
            next_row: start,
            nulls: match self.nullable {
                true => RleDecoder::decode_nulls(levels, value_count)?,
                false => None,
            },
            values,
        }))
    }
}

impl DataPage {
    /// Returns the number of non-NULL values in `rows`, and their null buffer if any row is NULL.
    fn count_non_null_values(&self, rows: Range<usize>) -> (usize, Option<NullBuffer>) {
        let nulls = (self.nulls.as_ref())
            .map(|nulls| nulls.slice(rows.start - self.rows.start, rows.len()))
            .filter(|nulls| nulls.null_count() > 0);
        (
            rows.len() - nulls.as_ref().map_or(0, NullBuffer::null_count),
            nulls,
        )
    }
}

fn split_off_levels(bytes: &mut Bytes, length: u32) -> Result<Bytes> {
    match length as usize {
        length if length <= bytes.len() => Ok(bytes.split_to(length)),
        _ => Err(corrupt_file_error("a page's level data is truncated")),
    }
}
