//! The statistics of an ORC file, for the planner.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use orc_rust::proto::ColumnStatistics;

use super::file::OrcFile;
use super::stripe::{RowIndexes, StreamKind, StripeLayout};
use super::zone_maps::{OrcZoneMaps, Zones};
use crate::format::byte_source::{ByteSource, FileHandle};
use crate::format::input::InputFile;
use crate::format::statistics::{FileStatistics, ZoneMaps};

const MIN_ROWS_PER_DICTIONARY_ENTRY: usize = 4;

/// A smaller file gains nothing from keeping its dictionaries.
const MIN_ROWS_FOR_DICTIONARY: usize = 1024;

/// A file with more stripes has enough bounds without those of its row groups.
const MAX_STRIPES_FOR_ROW_GROUP_BOUNDS: usize = 8;

pub struct OrcStatistics {
    file: OrcFile,
    /// Each stripe, with a source for its row indexes. Empty unless they were requested.
    stripes: Vec<(StripeLayout, ByteSource)>,
}

impl OrcStatistics {
    pub async fn load(
        input: &InputFile<'_>,
        file: OrcFile,
        include_row_groups: bool,
    ) -> Result<Self> {
        let (tail, mut stripes) = (&file.tail, Vec::new());
        if include_row_groups
            && (1..tail.row_count()).contains(&tail.row_group_size)
            && tail.stripes.len() <= MAX_STRIPES_FOR_ROW_GROUP_BOUNDS
        {
            let store = Arc::clone(&input.store);
            let handle = FileHandle::open(store, input.meta, input.is_local).await?;
            let ids = tail.columns.iter().map(|column| column.id).collect_vec();
            for stripe_index in 0..tail.stripes.len() {
                let layout = StripeLayout::load(tail, &handle, stripe_index).await?;
                let source = layout
                    .fetch_streams(&handle, &ids, StreamKind::RowIndex)
                    .await?;
                stripes.push((layout, source));
            }
        }
        Ok(Self { file, stripes })
    }

    fn to_zone_maps<'a>(&'a self, zones: Zones<'a>) -> Box<dyn ZoneMaps + 'a> {
        Box::new(OrcZoneMaps {
            file: &self.file,
            zones,
            timestamp_margin_millis: None,
        })
    }
}

impl fmt::Debug for OrcStatistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}

impl FileStatistics for OrcStatistics {
    fn get_row_count(&self) -> usize {
        self.file.tail.row_count()
    }

    fn get_null_count(&self, column: usize) -> Option<usize> {
        let null_counts = self.get_zone_maps().get_null_counts(column)?;
        null_counts.iter().map(|count| Some(count? as usize)).sum()
    }

    fn get_zone_maps(&self) -> Box<dyn ZoneMaps + '_> {
        self.to_zone_maps(Zones::Stripes(0..self.file.tail.stripes.len()))
    }

    /// ORC's row groups correspond to Parquet's pages.
    fn get_page_zone_maps(&self, column: usize) -> Option<Box<dyn ZoneMaps + '_>> {
        let (tail, id) = (&self.file.tail, self.file.get_column(column)?.id);
        let (mut entries, mut row_counts) = (Vec::new(), Vec::new());
        for (layout, source) in &self.stripes {
            entries.extend(layout.read_row_index(tail, source, id)?);
            row_counts.extend(layout.count_row_group_rows(tail));
        }
        let has_row_groups = !entries.is_empty();
        let indexes = Cow::Owned(RowIndexes::from([(id, entries)]));
        has_row_groups.then(|| {
            self.to_zone_maps(Zones::RowGroups {
                indexes,
                row_counts,
            })
        })
    }

    fn estimate_decoded_width(&self, column: usize) -> Option<usize> {
        let (tail, column) = (&self.file.tail, self.file.get_column(column)?);
        if column.data_type == DataType::Boolean {
            return Some(1);
        }
        let get_byte_count = |statistics: &ColumnStatistics| {
            let binary_bytes = || statistics.binary_statistics.as_ref()?.sum;
            (statistics.string_statistics.as_ref()).map_or_else(binary_bytes, |strings| strings.sum)
        };
        let byte_count = get_byte_count(tail.stripe_statistics.first()?.get(column.id)?)?;
        Some(
            16 + usize::try_from(byte_count)
                .ok()?
                .checked_div(tail.stripes[0].row_count)?,
        )
    }

    /// Judges by the first stripe.
    fn should_keep_dictionary(&self, column: usize) -> bool {
        let tail = &self.file.tail;
        let column = self.file.get_column(column);
        let entry_count = column.and_then(|column| tail.first_dictionary_sizes.get(column.id));
        entry_count.is_some_and(|&entry_count| {
            let row_count = tail.stripes[0].row_count;
            row_count > MIN_ROWS_FOR_DICTIONARY
                && (1..=row_count / MIN_ROWS_PER_DICTIONARY_ENTRY).contains(&entry_count)
        })
    }
}
