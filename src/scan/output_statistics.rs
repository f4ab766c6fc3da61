//! The statistics of a scan's output, after its filters, projection and limit.

use datafusion::common::{ColumnStatistics, Statistics};

use super::config::ScanConfig;
use crate::common::estimate::{CardinalityEstimate, estimate_filter, inherit_column_statistics};

impl ScanConfig {
    /// Estimates every column of the table, before the filters.
    pub fn estimate_unfiltered_rows(&self) -> CardinalityEstimate {
        CardinalityEstimate::from_statistics(&self.table_statistics.statistics, &self.table.schema)
    }

    /// Estimates the output across all partitions.
    pub fn estimate_output(&self) -> CardinalityEstimate {
        let filtered = match &self.sampled_estimate {
            Some(sampled) => estimate_filter(
                sampled.estimate.clone(),
                self.filters.iter().skip(sampled.filter_count),
            ),
            None => estimate_filter(self.estimate_unfiltered_rows(), &self.filters),
        };
        let max_row_count = self.fetch.map_or(usize::MAX, |fetch| {
            fetch.saturating_mul(self.partitions.len())
        });
        let row_count = filtered.row_count.min(max_row_count as f64);
        filtered
            .select_columns(&self.projection)
            .with_row_count(row_count)
    }

    /// Computes the statistics of the output, whose estimate is `estimate`. They are exact only if
    /// the scan returns every row.
    pub fn compute_statistics(&self, estimate: &CardinalityEstimate) -> Statistics {
        let table = &self.table_statistics.statistics;
        let returns_all_rows = self.fetch.is_none()
            && self.filters.is_empty()
            && self.runtime_filters.is_empty()
            && self.dynamic_filters.is_empty();
        let columns = self.projection.iter().zip(&self.dictionary_encoded).map(
            |(&column, &is_dictionary)| match (is_dictionary, returns_all_rows) {
                (true, _) => ColumnStatistics::new_unknown(),
                (false, true) => table.column_statistics[column].clone(),
                (false, false) => inherit_column_statistics(&table.column_statistics[column]),
            },
        );
        let statistics = estimate.to_statistics(columns.collect());
        match returns_all_rows {
            true => statistics.with_num_rows(table.num_rows),
            false => statistics,
        }
    }
}
