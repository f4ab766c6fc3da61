//! Iterates over a file's row groups, one window of rows at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{UInt32Array, new_null_array};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::arrow_fallback::ArrowFallbackDecoder;
use super::chunk::ChunkDecoder;
use super::corrupt_file_error;
use super::file::ParquetFile;
use super::footer::Footer;
use super::prune::{RowGroupSelection, prune_selections};
use super::zone_maps::ParquetZoneMaps;
use crate::common::memory::get_max_batch_bytes;
use crate::common::reservation::PoolReservation;
use crate::format::byte_source::ByteSource;
use crate::format::claims::RowGroupClaims;
use crate::format::input::ReadRequest;
use crate::format::pruning::DynamicPruner;
use crate::format::traits::FileReader;
use crate::format::values::ColumnValues;

pub struct ParquetReader {
    file: ParquetFile,
    /// Leaf indices of all columns that may be read.
    leaf_indices: Vec<usize>,
    max_window_rows: usize,
    max_window_bytes: usize,
    /// Number of rows that precede the sample. Zero unless the request is for a sample.
    sample_start_row: usize,
    remaining_row_groups: std::vec::IntoIter<RowGroupSelection>,
    dynamic_pruner: Option<DynamicPruner>,
    claims: Arc<RowGroupClaims>,
    current_row_group: Option<RowGroupState>,
    fallback_metadata: Option<ArrowReaderMetadata>,
    /// Accounts for the bytes fetched from a remote store. `None` for a local file.
    reservation: Option<PoolReservation>,
}

/// The row group being read.
struct RowGroupState {
    selection: RowGroupSelection,
    source: ByteSource,
    /// Indexed by table column. Each decoder is created on first use.
    decoders: Vec<Option<ColumnDecoder>>,
    /// Index of the range in `selection` that contains `window`.
    range_index: usize,
    window: Range<usize>,
    max_window_rows: usize,
    /// Total number of rows in the previous windows of this row group.
    consumed_row_count: usize,
}

enum ColumnDecoder {
    Flat(Box<ChunkDecoder>),
    Fallback(Box<ArrowFallbackDecoder>),
}

impl ParquetReader {
    pub async fn new(
        file: ParquetFile,
        request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Self> {
        let footer = &file.footer;
        let row_counts = footer.row_groups().iter().map(|g| g.num_rows() as usize);
        let selections = request
            .range
            .to_row_group_ranges(&row_counts.collect_vec())
            .into_iter();
        let mut selections: Vec<_> = selections
            .map(|(group, rows)| RowGroupSelection::new(group, rows))
            .collect();
        let mut sample_start_row = 0;
        if let Some(rows) = selections.first_mut().filter(|_| request.is_sample) {
            // Samples the last rows: the last page of a key column is usually `PLAIN`-encoded, so
            // the dictionary need not be read.
            sample_start_row = rows.ranges[0].end.saturating_sub(request.window_row_count);
            rows.ranges[0].start = sample_start_row;
        }
        let mut dynamic_pruner = None;
        if let Some(pruner) = request.pruner.filter(|_| !footer.is_small_file()) {
            prune_selections(&pruner, &file, &mut selections).await;
            dynamic_pruner = pruner.into_dynamic();
        }
        let columns = request
            .columns
            .iter()
            .filter_map(|&column| footer.get_column(column));
        Ok(Self {
            leaf_indices: columns
                .flat_map(|column| footer.get_leaf_indices(column))
                .collect(),
            max_window_rows: request.window_row_count,
            max_window_bytes: get_max_batch_bytes(context),
            sample_start_row,
            remaining_row_groups: selections.into_iter(),
            dynamic_pruner,
            claims: Arc::default(),
            current_row_group: None,
            fallback_metadata: None,
            reservation: (!file.handle.is_local())
                .then(|| PoolReservation::new(MemoryConsumer::new("TableScanExec"), context)),
            file,
        })
    }

    /// Reads the rows of the current window that are in `selection`, or all if it is `None`.
    fn decode_column(
        &mut self,
        column_index: usize,
        selection: Option<&UInt32Array>,
    ) -> Result<ColumnValues> {
        let footer = &self.file.footer;
        let Some(group) = &mut self.current_row_group else {
            return datafusion::common::internal_err!(
                "ParquetReader has no current window to read a column from"
            );
        };
        let Some(column) = footer.get_column(column_index) else {
            let field = footer.table_schema.field(column_index);
            if !field.is_nullable() {
                let name = field.name();
                return datafusion::common::exec_err!("non-nullable column {name} is missing");
            }
            let row_count = selection.map_or(group.window.len(), UInt32Array::len);
            let nulls = new_null_array(field.data_type(), row_count);
            return Ok(ColumnValues::Plain(nulls));
        };
        let (
            RowGroupSelection {
                row_group_index,
                ranges,
            },
            source,
        ) = (&group.selection, &group.source);
        let decoder = match &mut group.decoders[column_index] {
            Some(decoder) => decoder,
            empty_slot => empty_slot.insert(
                match ChunkDecoder::new(
                    footer,
                    *row_group_index,
                    column,
                    source,
                    group.window.start,
                )? {
                    Some(decoder) => ColumnDecoder::Flat(Box::new(decoder)),
                    None => {
                        let metadata = match &self.fallback_metadata {
                            Some(metadata) => metadata,
                            None => self
                                .fallback_metadata
                                .insert(ArrowFallbackDecoder::create_reader_metadata(footer)?),
                        };
                        let (metadata, batch_size) = (metadata.clone(), group.max_window_rows);
                        let decoder = ArrowFallbackDecoder::new(
                            metadata,
                            *row_group_index,
                            ranges,
                            column,
                            source,
                            batch_size,
                        );
                        ColumnDecoder::Fallback(Box::new(decoder?))
                    }
                },
            ),
        };
        match decoder {
            ColumnDecoder::Flat(decoder) => decoder.read(
                group.window.clone(),
                selection.map(|rows| &rows.values()[..]),
            ),
            ColumnDecoder::Fallback(decoder) => {
                let start = group.consumed_row_count;
                let values = decoder.read(start..start + group.window.len())?;
                match selection {
                    Some(selection) => values.take(selection, None),
                    None => Ok(values),
                }
            }
        }
    }

    /// Limits a window of rows of the row group's average size to `max_window_bytes`.
    fn compute_max_window_rows(&self, row_group_index: usize) -> usize {
        let group = &self.file.footer.row_groups()[row_group_index];
        let chunk_sizes = self.leaf_indices.iter().map(|&leaf_index| {
            let chunk = group.column(leaf_index);
            // Dictionary encoding hides the size of repeated strings, unless the writer recorded it.
            chunk
                .uncompressed_size()
                .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0)) as f64
        });
        let row_bytes = chunk_sizes.sum::<f64>() / group.num_rows().max(1) as f64;
        ((self.max_window_bytes as f64 / row_bytes.max(1.0)) as usize)
            .clamp(1, self.max_window_rows.max(1))
    }

    fn get_chunk_byte_range(
        &self,
        row_group_index: usize,
        leaf_index: usize,
    ) -> Result<Range<u64>> {
        let chunk = self.file.footer.row_groups()[row_group_index].column(leaf_index);
        let start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        match (u64::try_from(start), u64::try_from(chunk.compressed_size())) {
            (Ok(start), Ok(length)) if start + length <= self.file.handle.size() => {
                Ok(start..start + length)
            }
            _ => Err(corrupt_file_error(&format!(
                "column chunk {leaf_index} of row group {row_group_index} is outside the file's bounds"
            ))),
        }
    }
}

#[async_trait]
impl FileReader for ParquetReader {
    async fn next_window(&mut self) -> Result<Option<usize>> {
        loop {
            if let Some(rows) =
                (self.current_row_group.as_mut()).and_then(RowGroupState::next_window)
            {
                return Ok(Some(rows));
            }
            self.current_row_group = None;
            let Some(rows) = self.remaining_row_groups.next() else {
                return Ok(None);
            };
            let is_last = self.remaining_row_groups.as_slice().is_empty();
            if !self.claims.try_claim(rows.row_group_index, is_last) {
                continue;
            }
            let footer = &self.file.footer;
            if let Some(pruner) = &mut self.dynamic_pruner {
                let zones = ParquetZoneMaps::from_row_groups(footer, vec![rows.row_group_index]);
                if pruner.should_prune(&zones, rows.row_count()) {
                    continue;
                }
            }
            let chunks: Vec<_> = (self.leaf_indices.iter())
                .map(|&leaf_index| self.get_chunk_byte_range(rows.row_group_index, leaf_index))
                .try_collect()?;
            let get_byte_ranges =
                || compute_selected_byte_ranges(footer, &rows, &self.leaf_indices, chunks);
            let source = self.file.handle.fetch(get_byte_ranges).await?;
            // A scan cannot spill, but reserving its bytes makes other operators spill earlier.
            if let Some(reservation) = &self.reservation {
                reservation.resize(source.buffered_bytes());
            }
            let column_count = footer.table_schema.fields().len();
            self.current_row_group = Some(RowGroupState {
                max_window_rows: self.compute_max_window_rows(rows.row_group_index),
                selection: rows,
                source,
                decoders: (0..column_count).map(|_| None).collect(),
                range_index: 0,
                window: 0..0,
                consumed_row_count: 0,
            });
        }
    }

    fn read_column(&mut self, column_index: usize) -> Result<ColumnValues> {
        self.decode_column(column_index, None)
    }

    fn read_selected_rows(
        &mut self,
        column_index: usize,
        selection: &UInt32Array,
    ) -> Result<ColumnValues> {
        self.decode_column(column_index, Some(selection))
    }

    fn share_row_groups(&mut self, claims: Arc<RowGroupClaims>) {
        self.claims = claims;
    }

    fn get_start_row(&self) -> u64 {
        self.sample_start_row as u64
    }
}

impl RowGroupState {
    fn next_window(&mut self) -> Option<usize> {
        if self.window.end == self.selection.ranges.get(self.range_index)?.end {
            self.range_index += 1;
        }
        let range = self.selection.ranges.get(self.range_index)?;
        let start = range.start.max(self.window.end);
        self.consumed_row_count += self.window.len();
        self.window = start..range.end.min(start.saturating_add(self.max_window_rows));
        Some(self.window.len())
    }
}

/// Returns the byte ranges of `chunks` that are needed to read `selection`. With a page index,
/// these are the dictionary page and the data pages that overlap `selection`.
fn compute_selected_byte_ranges(
    footer: &Footer,
    selection: &RowGroupSelection,
    leaf_indices: &[usize],
    chunks: Vec<Range<u64>>,
) -> Vec<Range<u64>> {
    let mut byte_ranges = Vec::new();
    for (&leaf_index, chunk) in leaf_indices.iter().zip(chunks) {
        let Some(pages) = footer
            .get_page_locations(selection.row_group_index, leaf_index)
            .filter(|p| !p.is_empty())
        else {
            byte_ranges.push(chunk);
            continue;
        };
        let dictionary_range = chunk.start..pages[0].offset as u64;
        byte_ranges.push(dictionary_range);
        for (i, page) in pages.iter().enumerate() {
            let first_row = page.first_row_index as usize;
            let end_row = pages
                .get(i + 1)
                .map_or(usize::MAX, |p| p.first_row_index as usize);
            if selection
                .ranges
                .iter()
                .any(|r| r.start < end_row && first_row < r.end)
            {
                let start = page.offset as u64;
                byte_ranges.push(start..start.saturating_add(page.compressed_page_size as u64));
            }
        }
    }
    byte_ranges
}
