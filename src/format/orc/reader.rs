//! Iterates over the stripes of a file, one window of rows at a time.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use async_trait::async_trait;
use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use itertools::Itertools;

use super::bloom_filter::find_row_groups_without_values;
use super::decode::{ColumnDecoder, StripeStreams};
use super::file::OrcFile;
use super::schema::OrcColumn;
use super::stripe::{RowIndexes, StreamKind, StreamLocations, StripeLayout};
use super::zone_maps::{ANY_ZONE_MARGIN_MILLIS, OrcZoneMaps, UTC_MARGIN_MILLIS, Zones};
use crate::common::reservation::PoolReservation;
use crate::common::time_zone::is_utc;
use crate::format::byte_source::FileHandle;
use crate::format::convert::convert_exactly;
use crate::format::input::ReadRequest;
use crate::format::pruning::{DynamicPruner, Pruner};
use crate::format::traits::FileReader;
use crate::format::values::ColumnValues;

pub struct OrcReader {
    file: OrcFile,
    handle: FileHandle,
    /// The table columns that may be read, and that the file has.
    columns: Vec<usize>,
    max_window_rows: usize,
    /// The index and the requested rows of each stripe that is not yet open.
    remaining_stripes: std::vec::IntoIter<(usize, Range<usize>)>,
    pruner: Option<Pruner>,
    dynamic_pruner: Option<DynamicPruner>,
    current_stripe: Option<StripeState>,
    /// Accounts for the bytes fetched from a remote store. `None` for a local file.
    reservation: Option<PoolReservation>,
}

/// The stripe being read.
struct StripeState {
    streams: StripeStreams,
    /// The rows after `window`: ascending, disjoint and not empty.
    remaining_rows: VecDeque<Range<usize>>,
    window: Range<usize>,
    /// Indexed by table column.
    columns: Vec<ColumnState>,
}

#[derive(Default)]
struct ColumnState {
    /// Created on first use.
    decoder: Option<Box<ColumnDecoder>>,
    next_row: usize,
    can_seek: bool,
}

impl OrcReader {
    pub fn new(
        file: OrcFile,
        handle: FileHandle,
        request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Self> {
        let mut columns = Vec::new();
        for &column_index in request.columns {
            if let Some(column) = file.get_column(column_index) {
                column.check_supported()?;
                columns.push(column_index);
            }
        }
        let row_counts = file.tail.stripes.iter().map(|stripe| stripe.row_count);
        let mut stripes = request.range.to_row_group_ranges(&row_counts.collect_vec());
        if let Some((_, rows)) = stripes.first_mut().filter(|_| request.is_sample) {
            rows.end = rows
                .end
                .min(rows.start.saturating_add(request.window_row_count));
        }
        if let Some(pruner) = &request.pruner {
            let zones = get_stripe_zone_maps(&file, 0..file.tail.stripes.len());
            let pruned = pruner.find_pruned_row_groups(&zones);
            for (_, rows) in stripes.extract_if(.., |(index, _)| pruned.contains(index)) {
                pruner.metrics.row_groups_skipped.add(1);
                pruner.metrics.rows_skipped.add(rows.len());
            }
        }
        Ok(Self {
            columns,
            max_window_rows: request.window_row_count,
            remaining_stripes: stripes.into_iter(),
            dynamic_pruner: request.pruner.clone().and_then(Pruner::into_dynamic),
            pruner: request.pruner,
            current_stripe: None,
            reservation: (!handle.is_local())
                .then(|| PoolReservation::new(MemoryConsumer::new("TableScanExec"), context)),
            file,
            handle,
        })
    }

    fn list_columns(&self) -> impl Iterator<Item = (usize, &OrcColumn)> {
        (self.columns.iter()).filter_map(|&index| Some((index, self.file.get_column(index)?)))
    }

    /// Returns `None` if every one of `rows` is pruned.
    async fn open_stripe(&self, index: usize, rows: Range<usize>) -> Result<Option<StripeState>> {
        let tail = &self.file.tail;
        let layout = StripeLayout::load(tail, &self.handle, index).await?;
        let mut indexes = RowIndexes::new();
        if layout.row_group_count > 1 && (self.pruner.is_some() || rows.len() < layout.row_count) {
            let nodes = self
                .list_columns()
                .flat_map(|(_, column)| column.list_nodes());
            let ids = nodes.map(|node| node.id).collect_vec();
            let source = layout
                .fetch_streams(&self.handle, &ids, StreamKind::RowIndex)
                .await?;
            let read_index = |&id| Some((id, layout.read_row_index(tail, &source, id)?));
            indexes.extend(ids.iter().filter_map(read_index));
        }
        let remaining_rows = self.prune_row_groups(&layout, &indexes, rows).await;
        let Some((first, last)) = remaining_rows.front().zip(remaining_rows.back()) else {
            return Ok(None);
        };
        let group_size = tail.row_group_size.max(1);
        let row_groups = first.start / group_size..last.end.div_ceil(group_size);
        let mut locations = StreamLocations::new();
        let mut columns = Vec::new();
        columns.resize_with(self.file.table_schema.fields().len(), ColumnState::default);
        for (index, column) in self.list_columns() {
            let selection = (&indexes, row_groups.clone());
            columns[index].can_seek =
                layout.locate_streams(tail, column, selection, &mut locations)?;
        }
        let byte_ranges = locations
            .values()
            .map(|location| location.byte_range.clone());
        let source = self.handle.fetch(|| byte_ranges.collect()).await?;
        // A scan cannot spill, but reserving its bytes makes other operators spill earlier.
        if let Some(reservation) = &self.reservation {
            reservation.resize(source.buffered_bytes());
        }
        Ok(Some(StripeState {
            streams: StripeStreams {
                tail: Arc::clone(tail),
                layout,
                source,
                locations,
            },
            remaining_rows,
            window: 0..0,
            columns,
        }))
    }

    /// Returns the parts of `rows` that are in row groups that may match.
    async fn prune_row_groups(
        &self,
        layout: &StripeLayout,
        indexes: &RowIndexes,
        rows: Range<usize>,
    ) -> VecDeque<Range<usize>> {
        let (Some(pruner), false) = (&self.pruner, indexes.is_empty()) else {
            return [rows].into();
        };
        let (file, size) = (&self.file, self.file.tail.row_group_size);
        let mut pruned = pruner.find_pruned_row_groups(&OrcZoneMaps {
            file,
            zones: Zones::RowGroups {
                indexes: Cow::Borrowed(indexes),
                row_counts: layout.count_row_group_rows(&file.tail),
            },
            timestamp_margin_millis: Some(match is_utc(&layout.writer_zone) {
                true => UTC_MARGIN_MILLIS,
                false => ANY_ZONE_MARGIN_MILLIS,
            }),
        });
        let predicate = pruner.get_row_group_predicate();
        for guarantee in predicate.map_or(&[][..], |predicate| predicate.literal_guarantees()) {
            let row_groups = find_row_groups_without_values(file, &self.handle, layout, guarantee);
            pruned.extend(row_groups.await.unwrap_or_default());
        }
        pruned.sort_unstable();
        let mut ranges = VecDeque::<Range<usize>>::new();
        for row_group in rows.start / size..rows.end.div_ceil(size) {
            let range = rows.start.max(row_group * size)..rows.end.min((row_group + 1) * size);
            match ranges.back_mut() {
                _ if pruned.binary_search(&row_group).is_ok() => {
                    pruner.metrics.row_groups_skipped.add(1);
                    pruner.metrics.rows_skipped.add(range.len());
                }
                Some(previous) if previous.end == range.start => previous.end = range.end,
                _ => ranges.push_back(range),
            }
        }
        ranges
    }

    /// Reads the rows of the current window that are in `selection`, or all if it is `None`.
    fn decode_column(
        &mut self,
        index: usize,
        selection: Option<&UInt32Array>,
    ) -> Result<ColumnValues> {
        let Some(stripe) = &mut self.current_stripe else {
            return internal_err!("OrcReader has no current window to read a column from");
        };
        let field = self.file.table_schema.field(index);
        let Some(column) = self.file.get_column(index) else {
            let row_count = selection.map_or(stripe.window.len(), UInt32Array::len);
            return Ok(ColumnValues::Plain(new_null_array(
                field.data_type(),
                row_count,
            )));
        };
        let convert = |array: &ArrayRef| convert_exactly(array, field);
        let mut decode = || {
            let (state, window) = (&mut stripe.columns[index], &stripe.window);
            let decoder = match &mut state.decoder {
                Some(decoder) => decoder,
                empty_slot => {
                    let mut decoder = ColumnDecoder::new(&stripe.streams, column)?;
                    decoder.convert_dictionary(convert)?;
                    empty_slot.insert(Box::new(decoder))
                }
            };
            let group_size = self.file.tail.row_group_size;
            if state.can_seek && window.start - window.start % group_size > state.next_row {
                decoder.seek(window.start / group_size)?;
                state.next_row = window.start - window.start % group_size;
            }
            decoder.skip(window.start - state.next_row)?;
            state.next_row = window.end;
            let mut values = decoder.read(window.len())?;
            if let Some(selection) = selection {
                values = values.take(selection, None)?;
            }
            match values {
                ColumnValues::Plain(array) => convert(&array).map(ColumnValues::Plain),
                dictionary => Ok(dictionary),
            }
        };
        decode().map_err(|error| error.context(format!("column {}", field.name())))
    }
}

fn get_stripe_zone_maps(file: &OrcFile, stripes: Range<usize>) -> OrcZoneMaps<'_> {
    OrcZoneMaps {
        file,
        zones: Zones::Stripes(stripes),
        timestamp_margin_millis: Some(ANY_ZONE_MARGIN_MILLIS),
    }
}

#[async_trait]
impl FileReader for OrcReader {
    async fn next_window(&mut self) -> Result<Option<usize>> {
        loop {
            if let Some(stripe) = &mut self.current_stripe
                && let Some(rows) = stripe.remaining_rows.pop_front()
            {
                let end = rows
                    .end
                    .min(rows.start.saturating_add(self.max_window_rows));
                if end < rows.end {
                    stripe.remaining_rows.push_front(end..rows.end);
                }
                stripe.window = rows.start..end;
                return Ok(Some(stripe.window.len()));
            }
            self.current_stripe = None;
            let Some((index, rows)) = self.remaining_stripes.next() else {
                return Ok(None);
            };
            let is_pruned = self.dynamic_pruner.as_mut().is_some_and(|pruner| {
                pruner.should_prune(
                    &get_stripe_zone_maps(&self.file, index..index + 1),
                    rows.len(),
                )
            });
            if !is_pruned {
                self.current_stripe = self.open_stripe(index, rows).await?;
            }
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
}
