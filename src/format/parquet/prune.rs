//! Row group and page pruning with statistics and Bloom filters.
//!
//! Errors are ignored and prune nothing. Reading the rows reports any real problem.

use std::ops::Range;

use arrow::datatypes::DataType;
use datafusion::datasource::physical_plan::parquet::BloomFilterStatistics;
use datafusion::physical_expr::utils::Guarantee;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use itertools::Itertools;
use parquet::bloom_filter::Sbbf;

use super::catch_decoder_panic;
use super::file::ParquetFile;
use super::zone_maps::ParquetZoneMaps;
use crate::common::fields::is_char;
use crate::format::pruning::Pruner;
use crate::format::statistics::contains_floats;

/// Bytes to fetch for a Bloom filter whose length is not in the footer: the Java writer's maximum
/// size plus the header.
const DEFAULT_BLOOM_FILTER_BYTES: u64 = (1 << 20) + 64;

/// The selected rows of one row group.
pub struct RowGroupSelection {
    pub row_group_index: usize,
    /// Ascending, disjoint and non-empty.
    pub ranges: Vec<Range<usize>>,
}

impl RowGroupSelection {
    pub fn new(row_group_index: usize, rows: Range<usize>) -> Self {
        let ranges = Vec::from([rows]);
        Self {
            row_group_index,
            ranges,
        }
    }

    pub fn row_count(&self) -> usize {
        self.ranges.iter().map(Range::len).sum()
    }

    fn remove_rows(&mut self, rows: &Range<usize>) {
        let subtract =
            |r: &Range<usize>| [r.start..r.end.min(rows.start), r.start.max(rows.end)..r.end];
        let ranges = self.ranges.iter().flat_map(subtract);
        self.ranges = ranges.filter(|range| !range.is_empty()).collect();
    }
}

/// Removes the row groups and pages that cannot match from `selections`.
pub async fn prune_selections(
    pruner: &Pruner,
    file: &ParquetFile,
    selections: &mut Vec<RowGroupSelection>,
) {
    let footer = &file.footer;
    let count_rows = |selections: &[RowGroupSelection]| {
        selections
            .iter()
            .map(RowGroupSelection::row_count)
            .sum::<usize>()
    };
    let list_indices = |selections: &[RowGroupSelection]| {
        selections
            .iter()
            .map(|selection| selection.row_group_index)
            .collect_vec()
    };
    let (initial_row_group_count, initial_row_count) = (selections.len(), count_rows(selections));

    let zones = ParquetZoneMaps::from_row_groups(footer, list_indices(selections));
    for zone_index in pruner.find_pruned_row_groups(&zones) {
        selections[zone_index].ranges.clear();
    }
    if let Some(predicate) = pruner.get_row_group_predicate() {
        for selection in selections.iter_mut() {
            if !selection.ranges.is_empty()
                && is_pruned_by_bloom_filters(file, selection.row_group_index, predicate).await
            {
                selection.ranges.clear();
            }
        }
    }
    selections.retain(|selection| !selection.ranges.is_empty());

    for column in pruner.list_page_columns() {
        let Some(zones) = ParquetZoneMaps::try_from_pages(footer, list_indices(selections), column)
        else {
            continue;
        };
        for zone_index in pruner.find_pruned_pages(&zones, column) {
            let (row_group_index, rows) = &zones.page_rows()[zone_index];
            if let Ok(index) = selections
                .binary_search_by_key(row_group_index, |selection| selection.row_group_index)
            {
                selections[index].remove_rows(rows);
            }
        }
    }
    selections.retain(|selection| !selection.ranges.is_empty());
    let metrics = &pruner.metrics;
    metrics
        .row_groups_skipped
        .add(initial_row_group_count - selections.len());
    metrics
        .rows_skipped
        .add(initial_row_count - count_rows(selections));
}

async fn is_pruned_by_bloom_filters(
    file: &ParquetFile,
    row_group_index: usize,
    predicate: &PruningPredicate,
) -> bool {
    let guarantees = predicate.literal_guarantees().iter();
    for guarantee in guarantees.filter(|g| g.guarantee == Guarantee::In) {
        if let Some(filter) =
            read_bloom_filter(file, row_group_index, guarantee.column.name()).await
            && predicate
                .prune(&filter)
                .is_ok_and(|may_match| may_match == [false])
        {
            return true;
        }
    }
    false
}

async fn read_bloom_filter(
    file: &ParquetFile,
    row_group_index: usize,
    column_name: &str,
) -> Option<BloomFilterStatistics> {
    let footer = &file.footer;
    let column = footer.get_column(footer.table_schema.index_of(column_name).ok()?)?;
    let (file_type, table_type) = (column.field.data_type(), column.table_field.data_type());
    // A Bloom filter contains hashes of the stored bytes, which differ between -0.0 and 0.0.
    let is_hash_compatible = (file_type == table_type && !contains_floats(file_type))
        || (table_type.is_string() && (file_type.is_string() || file_type == &DataType::Binary));
    // A stored CHAR value may be padded, so its hash can differ from that of the decoded value.
    let leaf_index = column
        .leaf_index
        .filter(|_| is_hash_compatible && !is_char(&column.table_field))?;
    let chunk = footer.row_groups()[row_group_index].column(leaf_index);
    let start = u64::try_from(chunk.bloom_filter_offset()?).ok()?;
    let length = chunk
        .bloom_filter_length()
        .map_or(DEFAULT_BLOOM_FILTER_BYTES, |n| n as u64);
    let byte_range = start..start.saturating_add(length).min(file.handle.size());
    let source = file.handle.fetch(|| Vec::from([byte_range])).await.ok()?;
    let sbbf = catch_decoder_panic(|| Sbbf::read_from_column_chunk(chunk, &source)).ok()??;
    if sbbf.num_blocks() == 0 {
        return None;
    }
    let mut filter = BloomFilterStatistics::new();
    filter.insert(
        column_name,
        sbbf,
        chunk.column_type(),
        chunk.column_descr().type_length(),
    );
    Some(filter)
}
