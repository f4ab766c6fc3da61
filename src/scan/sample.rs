//! Estimates a scan's filters by evaluating them during planning: on all rows of a small table, or
//! on the first rows of a large one.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::execution::TaskContext;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;

use super::config::SampledEstimate;
use super::exec::TableScanExec;
use super::splits::{FileSplit, assign_splits};
use super::table::DataFile;
use crate::common::estimate::{
    CardinalityEstimate, ValueRange, estimate_filter, is_range_predicate,
};
use crate::format::FractionalRange;
use crate::kernel::min_max::compute_min_max;

/// The number of rows that are read from a large table.
const SAMPLE_ROW_COUNT: f64 = 8192.0;

/// The first rows of a file may be atypical, so a sample without a match reduces the estimate from
/// statistics by at most this factor.
const MIN_EMPTY_SAMPLE_RATIO: f64 = 0.01;

impl TableScanExec {
    /// Whether both scans read the same columns of the same files, with the same filters.
    pub(crate) fn reads_same_rows(&self, other: &Self) -> bool {
        let (a, b) = (&self.config, &other.config);
        a.projection == b.projection
            && a.filters == b.filters
            && a.table.schema == b.table.schema
            && a.table.files.iter().map(|file| &file.meta).eq(b
                .table
                .files
                .iter()
                .map(|file| &file.meta))
    }

    /// Estimates the rows that the filters select, within a Tokio runtime. A table of up to
    /// `max_row_count` rows is read entirely.
    ///
    /// Returns `None` if statistics suffice, or if the rows cannot be read without waiting. An error
    /// is left for the execution to report.
    pub(crate) fn sample_filters(
        &self,
        max_row_count: f64,
        context: &Arc<TaskContext>,
    ) -> Option<Arc<SampledEstimate>> {
        let scan = &self.config;
        let is_local = |file: &DataFile| {
            file.storage.store == ObjectStoreUrl::local_filesystem()
                && file.storage.format.has_statistics()
        };
        if scan.filters.is_empty()
            || scan.sampled_estimate.is_some()
            || !scan.table.files.iter().all(is_local)
        {
            return None;
        }
        let table = scan.estimate_unfiltered_rows();
        let estimate = match table.row_count <= max_row_count.max(SAMPLE_ROW_COUNT) {
            true => self.measure_all_rows(table, context)?,
            false => self.measure_first_rows(table, context)?,
        };
        let sampled = SampledEstimate {
            estimate,
            filter_count: scan.filters.len(),
        };
        Some(Arc::new(sampled))
    }

    /// Counts the selected rows, and finds the range of each unique key among them. A filter on a
    /// date dimension, for example, selects a narrow range of its key.
    fn measure_all_rows(
        &self,
        table: CardinalityEstimate,
        context: &Arc<TaskContext>,
    ) -> Option<CardinalityEstimate> {
        let scan = &self.config;
        let keys = scan
            .projection
            .iter()
            .copied()
            .filter(|&column| table.columns[column].is_key)
            .collect_vec();
        let splits = assign_splits(&scan.table, 1).pop()?;
        let batches = self.read_now(splits, &keys, scan.filters.clone(), context)?;
        let mut estimate = table.clone();
        estimate.columns = estimate_filter(table.clone(), &scan.filters).columns;
        for (column, source) in estimate.columns.iter_mut().zip(&table.columns) {
            column.min_row_count = source.min_row_count;
        }
        for (index, &key) in keys.iter().enumerate() {
            let ranges = batches.iter().filter_map(|batch| {
                let bounds = compute_min_max(batch.column(index))?;
                let [min, max] = [0, 1].map(|row| ScalarValue::try_from_array(&bounds, row).ok());
                ValueRange::from_bounds(&min?, &max?)
            });
            if let Some((min, max)) = ranges
                .flat_map(|range| [range.min, range.max])
                .minmax()
                .into_option()
            {
                estimate.columns[key].restrict_range(min, max);
                estimate.columns[key].is_range_tight = true;
            }
        }
        Some(estimate.with_row_count(count_rows(&batches)))
    }

    /// Measures the filters that the value ranges cannot estimate. The first rows would misjudge a
    /// range of a sorted column.
    fn measure_first_rows(
        &self,
        table: CardinalityEstimate,
        context: &Arc<TaskContext>,
    ) -> Option<CardinalityEstimate> {
        let scan = &self.config;
        let (range_filters, other_filters): (Vec<_>, Vec<_>) = scan
            .filters
            .iter()
            .cloned()
            .partition(|filter| is_range_predicate(&table, filter));
        let file_index = scan
            .table
            .find_largest_file_index()
            .filter(|_| !other_filters.is_empty())?;
        let total_bytes: u64 = scan.table.files.iter().map(|file| file.meta.size).sum();
        let file_row_count =
            table.row_count * scan.table.files[file_index].meta.size as f64 / total_bytes as f64;
        let range = FractionalRange {
            end: (SAMPLE_ROW_COUNT / file_row_count).min(1.0),
            ..FractionalRange::FULL
        };
        let statistical_selectivity =
            estimate_filter(table.clone(), &other_filters).row_count / table.row_count;
        let batches = self.read_now(
            vec![FileSplit { file_index, range }],
            &[],
            other_filters,
            context,
        )?;
        let sample_row_count = range.end * file_row_count;
        let selectivity = match count_rows(&batches) {
            0.0 => (0.5 / sample_row_count).max(statistical_selectivity * MIN_EMPTY_SAMPLE_RATIO),
            match_count => (match_count / sample_row_count).min(1.0),
        };
        let mut estimate = estimate_filter(table, &range_filters);
        estimate
            .columns
            .iter_mut()
            .for_each(|column| column.is_range_tight = false);
        let row_count = estimate.row_count * selectivity;
        Some(estimate.with_row_count(row_count))
    }

    /// Reads `columns` of the rows of `splits` that pass `filters`, unless that has to wait.
    fn read_now(
        &self,
        splits: Vec<FileSplit>,
        columns: &[usize],
        filters: Vec<PhysicalExprRef>,
        context: &Arc<TaskContext>,
    ) -> Option<Vec<RecordBatch>> {
        let schema = Arc::new(self.config.table.schema.project(columns).ok()?);
        let scan = self.with_config(|scan| {
            (scan.partitions, scan.filters, scan.schema) = ([splits].into(), filters, schema);
            (scan.projection, scan.dictionary_encoded) =
                (columns.to_vec(), vec![false; columns.len()]);
        });
        let batches = scan.execute(0, Arc::clone(context)).ok()?.try_collect();
        tokio::task::unconstrained(batches).now_or_never()?.ok()
    }
}

fn count_rows(batches: &[RecordBatch]) -> f64 {
    batches.iter().map(RecordBatch::num_rows).sum::<usize>() as f64
}
