//! Locates the streams of a stripe, and the start of each row group in them.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::common::Result;
use itertools::Itertools;
use orc_rust::proto::column_encoding::Kind as Encoding;
pub use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::{ColumnEncoding, RowIndex, RowIndexEntry, StripeFooter};

use super::error::corrupt_file_error;
use super::protobuf::FromValue;
use super::schema::{Kind, OrcColumn};
use super::stream::{StreamLocation, StreamPosition, read_message};
use super::tail::FileTail;
use crate::format::byte_source::{ByteSource, FileHandle};
use crate::kernel::parallelism::chunk_ranges;

/// The row index of each column ID, with one entry for each row group.
pub type RowIndexes = HashMap<usize, Vec<RowIndexEntry>>;

/// Streams by column ID and kind.
pub type StreamLocations = HashMap<(usize, StreamKind), StreamLocation>;

/// The contents of a stripe footer.
pub struct StripeLayout {
    pub row_count: usize,
    /// Zero if the file has no row index.
    pub row_group_count: usize,
    /// The zone in which the writer interpreted timestamps. Empty if it is not recorded.
    pub writer_zone: String,
    encodings: Vec<ColumnEncoding>,
    byte_ranges: HashMap<(usize, StreamKind), Range<u64>>,
}

/// How the integers of a column are encoded, and whether it has a dictionary.
#[derive(Clone, Copy)]
pub struct ColumnLayout {
    pub is_rle_v2: bool,
    pub dictionary_size: Option<usize>,
}

impl StripeLayout {
    pub async fn load(tail: &FileTail, handle: &FileHandle, stripe_index: usize) -> Result<Self> {
        let extent = &tail.stripes[stripe_index];
        let source = handle.fetch(|| Vec::from([extent.footer.clone()])).await?;
        let footer: StripeFooter = read_message(
            &source,
            tail.codec,
            extent.footer.clone(),
            "a stripe footer",
        )?;
        let (mut byte_ranges, mut start) = (HashMap::new(), extent.streams.start);
        for stream in &footer.streams {
            let end = start.saturating_add(stream.length());
            if end > extent.streams.end {
                return Err(corrupt_file_error(
                    "a stream extends past the end of its stripe",
                ));
            }
            if let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or(0)) {
                byte_ranges.insert((stream.column() as usize, kind), start..end);
            }
            start = end;
        }
        Ok(Self {
            row_count: extent.row_count,
            row_group_count: match tail.row_group_size {
                0 => 0,
                size => extent.row_count.div_ceil(size),
            },
            writer_zone: footer.writer_timezone.unwrap_or_default(),
            encodings: footer.columns,
            byte_ranges,
        })
    }

    /// Returns the row count of each row group.
    pub fn count_row_group_rows(&self, tail: &FileTail) -> Vec<u64> {
        let row_groups = chunk_ranges(self.row_count, tail.row_group_size.max(1));
        row_groups.map(|rows| rows.len() as u64).collect()
    }

    pub fn get_column_layout(&self, column: &OrcColumn) -> Result<ColumnLayout> {
        let parse = |encoding: &ColumnEncoding| {
            let kind = Encoding::try_from(encoding.kind.unwrap_or(0)).ok()?;
            let has_dictionary = matches!(kind, Encoding::Dictionary | Encoding::DictionaryV2);
            (!has_dictionary || column.data_type.is_string()).then_some(ColumnLayout {
                is_rle_v2: matches!(kind, Encoding::DirectV2 | Encoding::DictionaryV2),
                dictionary_size: has_dictionary.then_some(encoding.dictionary_size() as usize),
            })
        };
        (self.encodings.get(column.id).and_then(parse))
            .ok_or_else(|| corrupt_file_error("a column has no valid encoding"))
    }

    /// Fetches the streams of `kind` of the columns with `ids`.
    pub async fn fetch_streams(
        &self,
        handle: &FileHandle,
        ids: &[usize],
        kind: StreamKind,
    ) -> Result<ByteSource> {
        let ranges = ids
            .iter()
            .filter_map(|&id| self.byte_ranges.get(&(id, kind)));
        handle.fetch(|| ranges.cloned().collect()).await
    }

    /// Parses an index stream. Returns `None` if it is missing or invalid, since the rows can be read
    /// without it.
    pub fn read_index<T: FromValue>(
        &self,
        tail: &FileTail,
        source: &ByteSource,
        id: usize,
        kind: StreamKind,
    ) -> Option<T> {
        let range = self.byte_ranges.get(&(id, kind))?;
        read_message(source, tail.codec, range.clone(), "an index").ok()
    }

    pub fn read_row_index(
        &self,
        tail: &FileTail,
        source: &ByteSource,
        id: usize,
    ) -> Option<Vec<RowIndexEntry>> {
        let index: RowIndex = self.read_index(tail, source, id, StreamKind::RowIndex)?;
        Some(index.entry).filter(|entries| entries.len() == self.row_group_count)
    }

    /// Adds the data streams of `column` and its descendants to `locations`. If `indexes` has all
    /// their positions, limits them to `row_groups` and returns true.
    pub fn locate_streams(
        &self,
        tail: &FileTail,
        column: &OrcColumn,
        (indexes, row_groups): (&RowIndexes, Range<usize>),
        locations: &mut StreamLocations,
    ) -> Result<bool> {
        let (mut positions, mut can_seek) = (Vec::new(), true);
        for node in column.list_nodes() {
            let mut streams = list_seekable_streams(node.kind, self.get_column_layout(node)?);
            if self
                .byte_ranges
                .contains_key(&(node.id, StreamKind::Present))
            {
                streams.insert(0, (StreamKind::Present, 2));
            }
            let kinds = streams.iter().map(|(kind, _)| *kind);
            for kind in kinds.chain([StreamKind::Length, StreamKind::DictionaryData]) {
                let location = StreamLocation {
                    byte_range: self.get_byte_range(node.id, kind),
                    positions: Vec::new(),
                };
                locations.insert((node.id, kind), location);
            }
            let entries = indexes.get(&node.id);
            match entries.and_then(|entries| self.parse_positions(tail, node.id, &streams, entries))
            {
                Some(parsed) => positions.extend(parsed),
                None => can_seek = false,
            }
        }
        for (key, positions) in positions.into_iter().filter(|_| can_seek) {
            let location = locations.entry(key).or_default();
            location.positions = positions;
            restrict_to_row_groups(location, &row_groups);
        }
        Ok(can_seek)
    }

    /// A writer may omit an empty stream.
    fn get_byte_range(&self, id: usize, kind: StreamKind) -> Range<u64> {
        self.byte_ranges
            .get(&(id, kind))
            .cloned()
            .unwrap_or_default()
    }

    /// Divides the numbers of each index entry among `streams`. Returns `None` if they do not match.
    fn parse_positions(
        &self,
        tail: &FileTail,
        id: usize,
        streams: &[(StreamKind, usize)],
        entries: &[RowIndexEntry],
    ) -> Option<HashMap<(usize, StreamKind), Vec<StreamPosition>>> {
        let mut remaining_numbers = entries
            .iter()
            .map(|entry| entry.positions.iter())
            .collect_vec();
        let parse_stream = |&(kind, run_number_count): &(StreamKind, usize)| {
            let range = self.get_byte_range(id, kind);
            let positions = remaining_numbers.iter_mut().map(|numbers| {
                let chunk_offset = range.start.checked_add(*numbers.next()?)?;
                let mut take_if = |is_stored| match is_stored {
                    true => numbers.next().map(|&number| number as usize),
                    false => Some(0),
                };
                (chunk_offset <= range.end).then_some(StreamPosition {
                    chunk_offset,
                    byte_offset: take_if(tail.codec.is_some())?,
                    value_count: take_if(run_number_count > 0)?,
                    bit_count: take_if(run_number_count > 1)?,
                })
            });
            Some(((id, kind), positions.collect::<Option<_>>()?))
        };
        let positions = streams.iter().map(parse_stream).collect::<Option<_>>()?;
        (remaining_numbers.iter().all(|numbers| numbers.len() == 0)).then_some(positions)
    }
}

/// Returns the value streams of a column in the order of its index entries, each with the count of
/// numbers that locate a value within a run.
fn list_seekable_streams(kind: Kind, layout: ColumnLayout) -> Vec<(StreamKind, usize)> {
    use StreamKind::{Data, Length, Secondary};
    match kind {
        _ if layout.dictionary_size.is_some() => vec![(Data, 1)],
        Kind::Boolean => vec![(Data, 2)],
        Kind::Byte | Kind::Short | Kind::Int | Kind::Long | Kind::Date => vec![(Data, 1)],
        Kind::Float | Kind::Double => vec![(Data, 0)],
        Kind::String | Kind::Varchar | Kind::Char | Kind::Binary => vec![(Data, 0), (Length, 1)],
        Kind::Decimal => vec![(Data, 0), (Secondary, 1)],
        Kind::Timestamp | Kind::TimestampInstant => vec![(Data, 1), (Secondary, 1)],
        Kind::List | Kind::Map => vec![(Length, 1)],
        Kind::Struct | Kind::Union => Vec::new(),
    }
}

/// Shrinks the byte range of `location`, so that less is fetched from a remote store.
fn restrict_to_row_groups(location: &mut StreamLocation, row_groups: &Range<usize>) {
    let offsets = location
        .positions
        .iter()
        .map(|position| position.chunk_offset);
    if let Some(start) = offsets.clone().nth(row_groups.start) {
        location.byte_range.start = start;
    }
    // The last run may extend into the chunk of a later row group, but not past it.
    if let Some(end) = offsets.skip(row_groups.end).dedup().nth(2) {
        location.byte_range.end = end;
    }
}
