//! The configuration of a scan.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::splits;
use super::splits::FileSplit;
use super::statistics::TableStatistics;
use super::table::{BucketPartitioning, TableFiles};
use crate::common::estimate::CardinalityEstimate;
use crate::common::runtime_filter::RuntimeFilterTarget;

/// The configuration of a scan. All column indices and expressions refer to the table schema.
#[derive(Clone, Debug)]
pub(crate) struct ScanConfig {
    /// The table. Its `layout` is an error if validation found a file that violates it.
    pub table: Arc<TableFiles>,
    /// The number of the table's sort columns that a plan may rely on: all of them, or 0.
    pub trusted_sort_column_count: usize,
    pub table_statistics: Arc<TableStatistics>,
    pub skipped_bucket_count: usize,
    pub partitions: Arc<[Vec<FileSplit>]>,
    pub bucket_partitioning: Option<BucketPartitioning>,
    pub projection: Vec<usize>,
    /// For each output column, whether it is emitted as a dictionary array.
    pub dictionary_encoded: Vec<bool>,
    pub schema: SchemaRef,
    pub filters: Vec<Arc<dyn PhysicalExpr>>,
    /// Used only to prune row groups. The operators that created them still filter the rows.
    pub dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    pub runtime_filters: Vec<RuntimeFilterTarget>,
    pub fetch: Option<usize>,
    pub sampled_estimate: Option<Arc<SampledEstimate>>,
}

/// The rows of the table that pass the first `filter_count` filters, as measured during planning.
#[derive(Debug)]
pub(crate) struct SampledEstimate {
    pub estimate: CardinalityEstimate,
    pub filter_count: usize,
}

impl ScanConfig {
    pub fn new(
        table: TableFiles,
        table_statistics: TableStatistics,
        projection: Vec<usize>,
        target_partitions: usize,
    ) -> Result<Self> {
        Ok(Self {
            partitions: splits::plan_splits(
                &table,
                table_statistics.get_row_count(),
                target_partitions,
            )
            .into(),
            schema: Arc::new(table.schema.project(&projection)?),
            dictionary_encoded: vec![false; projection.len()],
            projection,
            trusted_sort_column_count: table.order.len(),
            table: Arc::new(table),
            table_statistics: Arc::new(table_statistics),
            skipped_bucket_count: 0,
            bucket_partitioning: None,
            filters: Vec::new(),
            dynamic_filters: Vec::new(),
            runtime_filters: Vec::new(),
            fetch: None,
            sampled_estimate: None,
        })
    }

    /// Returns the numbers of scanned and pruned buckets, or `None` if both are 0.
    pub fn get_bucket_counts(&self) -> Option<(usize, usize)> {
        let scanned_buckets = self.table.files.iter().filter_map(|file| file.bucket);
        let counts = (scanned_buckets.unique().count(), self.skipped_bucket_count);
        (counts != (0, 0)).then_some(counts)
    }

    pub fn get_key_range_index(&self, partition: usize) -> usize {
        let to_range_index = |partitioning: &BucketPartitioning| {
            partition / partitioning.run_count.unwrap_or(1) % (partitioning.split_points.len() + 1)
        };
        self.bucket_partitioning.as_ref().map_or(0, to_range_index)
    }
}
