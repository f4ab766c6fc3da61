//! Table statistics for the planner, derived from file metadata without reading rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{concat, sort};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use itertools::Itertools;

use super::table::TableFiles;
use crate::format::{FileStatistics, ZoneMaps};

/// The assumed size of a value of unknown width: a 16-byte view plus out-of-line data.
const DEFAULT_VALUE_BYTES: usize = 32;

/// The assumed size of a text field, including its delimiter.
const ESTIMATED_TEXT_FIELD_BYTES: usize = 8;

/// Partition columns are dictionary-encoded if the average file has more rows than this.
const MIN_FILE_ROWS_FOR_DICTIONARY: usize = 1024;

/// For a table with more files, column bounds are estimated from a sample of about this many.
const MAX_FILES_FOR_BOUNDS: usize = 128;

#[derive(Debug)]
pub(crate) struct TableStatistics {
    /// Statistics over the table schema. Complete only for the scan's initial projection.
    pub(super) statistics: Statistics,
    /// The statistics of the largest file, taken as representative of all files' encodings and key
    /// ranges.
    largest_file: Option<Arc<dyn FileStatistics>>,
}

impl TableStatistics {
    /// Aggregates `file_statistics`, which has one entry for each file of `table`. Column statistics
    /// are computed only for `columns`, and only if every file has statistics.
    pub fn from_files(
        table: &TableFiles,
        file_statistics: &[Option<Arc<dyn FileStatistics>>],
        columns: &[usize],
    ) -> Self {
        let files: Option<Vec<_>> = file_statistics.iter().map(Option::as_deref).collect();
        let Some(files) = files.filter(|files| !files.is_empty() || table.format.has_statistics())
        else {
            return Self::from_file_sizes(table);
        };
        let mut statistics = Statistics::new_unknown(&table.schema);
        let row_counts = files.iter().map(|file| file.get_row_count());
        statistics.num_rows = Precision::Exact(row_counts.fold(0, usize::saturating_add));
        for &column in columns.iter().filter(|&&c| c < table.stored_column_count()) {
            statistics.column_statistics[column] = compute_column_statistics(&files, column);
        }
        let largest_file = table
            .find_largest_file_index()
            .and_then(|index| file_statistics[index].clone());
        Self::new(table, statistics, largest_file)
    }

    /// Estimates the row count from file sizes, as for text files.
    pub fn from_file_sizes(table: &TableFiles) -> Self {
        let bytes: u64 = table.files.iter().map(|file| file.meta.size).sum();
        let row_bytes = ESTIMATED_TEXT_FIELD_BYTES * table.stored_column_count().max(1);
        let row_count = Precision::Inexact((bytes as usize).div_ceil(row_bytes));
        let statistics = Statistics::new_unknown(&table.schema).with_num_rows(row_count);
        Self::new(table, statistics, None)
    }

    /// Completes `statistics` with each column's decoded size.
    pub fn new(
        table: &TableFiles,
        mut statistics: Statistics,
        largest_file: Option<Arc<dyn FileStatistics>>,
    ) -> Self {
        let columns = statistics.column_statistics.iter_mut();
        for (index, (column, field)) in columns.zip(table.schema.fields()).enumerate() {
            let width = (field.data_type().primitive_width())
                .or_else(|| largest_file.as_ref()?.estimate_decoded_width(index))
                .unwrap_or(DEFAULT_VALUE_BYTES);
            let bytes = statistics
                .num_rows
                .map(|row_count| row_count.saturating_mul(width));
            column.byte_size = bytes.to_inexact();
        }
        Self {
            statistics,
            largest_file,
        }
    }

    pub fn get_row_count(&self) -> Option<usize> {
        self.statistics.num_rows.get_value().copied()
    }

    pub fn is_dictionary_encoded(&self, table: &TableFiles, column: usize) -> bool {
        let data_type = table.schema.field(column).data_type();
        if column >= table.stored_column_count() {
            return !matches!(data_type, arrow::datatypes::DataType::Dictionary(..))
                && self.get_row_count() > Some(MIN_FILE_ROWS_FOR_DICTIONARY * table.files.len());
        }
        (self.largest_file.as_ref()).is_some_and(|file| file.should_keep_dictionary(column))
    }

    /// Computes split points for `column` from the largest file's page or row group minimums. Hash
    /// bucketing gives all files a similar key distribution, so one file is sufficient.
    pub fn compute_split_points(
        &self,
        column: usize,
        range_count: usize,
    ) -> Option<Vec<ScalarValue>> {
        let file = self.largest_file.as_ref()?;
        let page_min_values = file
            .get_page_zone_maps(column)
            .and_then(|zones| zones.get_min_values(column));
        let min_values = page_min_values.or_else(|| file.get_zone_maps().get_min_values(column))?;
        let min_values = sort(&min_values, None).ok()?;
        let min_values = min_values.slice(
            min_values.null_count(),
            min_values.len() - min_values.null_count(),
        );
        let indices = (1..range_count)
            .map(|range_index| (range_index * min_values.len() + range_count / 2) / range_count);
        let points = indices
            .filter(|index| (1..min_values.len()).contains(index))
            .filter_map(|index| ScalarValue::try_from_array(&min_values, index).ok());
        Some(points.dedup().collect())
    }
}

fn compute_column_statistics(files: &[&dyn FileStatistics], column: usize) -> ColumnStatistics {
    let step = files.len().div_ceil(MAX_FILES_FOR_BOUNDS).max(1);
    let all_bounds = |get_bounds: &dyn Fn(&dyn ZoneMaps) -> Option<ArrayRef>| {
        let sample = files.iter().step_by(step).chain(files.last());
        let arrays = sample.map(|file| get_bounds(&*file.get_zone_maps()));
        let arrays: Vec<_> = arrays.collect::<Option<_>>()?;
        let all_bounds = concat(&arrays.iter().map(AsRef::as_ref).collect_vec()).ok()?;
        (all_bounds.null_count() == 0 && !all_bounds.is_empty()).then_some(all_bounds)
    };
    // String bounds may be truncated, and so may not be values of the column.
    let find_extremum = |get_bounds: &dyn Fn(&dyn ZoneMaps) -> Option<ArrayRef>, is_max: bool| {
        let values = all_bounds(get_bounds).filter(|values| values.data_type().is_primitive())?;
        let index = if is_max { values.len() - 1 } else { 0 };
        ScalarValue::try_from_array(&sort(&values, None).ok()?, index).ok()
    };
    let null_count = files.iter().map(|file| file.get_null_count(column));
    let to_precision = |value: Option<ScalarValue>| match value {
        Some(value) if step == 1 => Precision::Exact(value),
        Some(value) => Precision::Inexact(value),
        None => Precision::Absent,
    };
    let null_count: Option<usize> = null_count.sum();
    ColumnStatistics::new_unknown()
        .with_min_value(to_precision(find_extremum(
            &|zones| zones.get_min_values(column),
            false,
        )))
        .with_max_value(to_precision(find_extremum(
            &|zones| zones.get_max_values(column),
            true,
        )))
        .with_null_count(null_count.map_or(Precision::Absent, Precision::Exact))
}
