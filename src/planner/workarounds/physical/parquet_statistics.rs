//! Prevents DataFusion's Parquet scans from relying on incorrect statistics.
//!
//! Float bounds exclude NaN, and Bloom filters distinguish -0.0 from 0.0. Deprecated bounds use
//! signed byte order. A missing `null_count` does not mean zero, and a row group without statistics
//! still has values. DataFusion assumes otherwise, so it treats `[NaN, 1.5]` as a constant, returns
//! wrong results for `max` and `count`, and prunes matching rows. It also treats the
//! `sorting_columns` of each row group as the sort order of the whole file.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource, ParquetFileReaderFactory,
    ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{collect_columns, conjunction, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use futures::future::BoxFuture;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::{LogicalType, Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use crate::format::contains_floats;
use crate::planner::scan_replacement::listing_table::{
    as_parquet_scan, has_reader_marker, remove_reader_marker,
};
use crate::scan::is_dynamic;

/// The two steps of the correction, as optimizer rules.
#[derive(Clone, Copy, Debug)]
pub enum BuiltinStatisticsRule {
    /// Runs before every other rule, and marks the plan's column statistics as inexact. A scan
    /// with a reader marker was corrected when it was planned.
    PlanStatistics,
    /// Runs after the last filter pushdown, and prevents filters from pruning matching rows.
    /// Scans are no longer replaced by then, so it also removes their reader marker.
    Pruning,
}

impl PhysicalOptimizerRule for BuiltinStatisticsRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let corrected = plan.transform_up(|plan| {
            let scan = as_parquet_scan(&plan)
                .filter(|(config, _)| matches!(self, Self::Pruning) || !has_reader_marker(config));
            let config = scan.map(|(config, source)| match self {
                Self::PlanStatistics => correct_plan_statistics(config, source),
                Self::Pruning => remove_reader_marker(
                    correct_pruning(config, source).unwrap_or_else(|| config.clone()),
                ),
            });
            Ok(match config {
                Some(config) => Transformed::yes(DataSourceExec::from_data_source(config) as _),
                None => Transformed::no(plan),
            })
        });
        Ok(corrected?.data)
    }

    fn name(&self) -> &str {
        match self {
            Self::PlanStatistics => "correct_builtin_statistics",
            Self::Pruning => "correct_builtin_pruning",
        }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Marks the statistics of the columns in `file_schema` as inexact, and removes unreliable bounds.
fn make_inexact(statistics: &Statistics, file_schema: &Schema) -> Statistics {
    let mut statistics = statistics.clone();
    for (column, field) in statistics
        .column_statistics
        .iter_mut()
        .zip(file_schema.fields())
    {
        *column = column.clone().to_inexact();
        let bounds = column
            .min_value
            .get_value()
            .zip(column.max_value.get_value());
        if contains_floats(field.data_type()) || bounds.is_some_and(|(min, max)| min > max) {
            column.min_value = Precision::Absent;
            column.max_value = Precision::Absent;
        }
    }
    statistics
}

fn correct_plan_statistics(config: &FileScanConfig, source: &ParquetSource) -> FileScanConfig {
    let correct =
        |statistics: &Statistics| make_inexact(statistics, source.table_schema().file_schema());
    let correct_file = |file: &PartitionedFile| PartitionedFile {
        statistics: file.statistics.as_deref().map(correct).map(Arc::new),
        ..file.clone()
    };
    let correct_group = |group: &FileGroup| {
        let corrected = FileGroup::new(group.iter().map(correct_file).collect());
        match group.file_statistics(None) {
            Some(statistics) => corrected.with_statistics(Arc::new(correct(statistics))),
            None => corrected,
        }
    };
    let mut files = config.file_groups.iter().flat_map(|group| group.iter());
    let mut builder = FileScanConfigBuilder::from(config.clone())
        .with_file_groups(config.file_groups.iter().map(correct_group).collect())
        .with_statistics(correct(&config.statistics()));
    if files.all(|file| file.ordering.is_some()) {
        builder = builder.with_output_ordering(Vec::new());
    }
    builder.build()
}

fn correct_pruning(config: &FileScanConfig, source: &ParquetSource) -> Option<FileScanConfig> {
    let schema = source.table_schema().table_schema();
    let reads_floats = |expr: &Arc<dyn PhysicalExpr>| {
        let columns = collect_columns(expr);
        let mut fields = columns
            .iter()
            .flat_map(|column| schema.field_with_name(column.name()));
        fields.any(|field| contains_floats(field.data_type()))
    };
    let predicate = source.filter()?;
    // A join's dynamic filter compares keys bitwise, so 0.0 would not match -0.0.
    let conjuncts = split_conjunction(&predicate).into_iter().cloned();
    let predicate =
        conjunction(conjuncts.filter(|conjunct| !(is_dynamic(conjunct) && reads_floats(conjunct))));
    let source = source.with_predicate(predicate);
    let source = match source.parquet_file_reader_factory().cloned() {
        Some(factory) => {
            source.with_parquet_file_reader_factory(Arc::new(MaskedStatistics(factory)))
        }
        None => {
            let mut options = source.table_parquet_options().clone();
            options.global.pruning = false;
            options.global.enable_page_index = false;
            options.global.bloom_filter_on_read = false;
            source.with_table_parquet_options(options)
        }
    };
    let builder = FileScanConfigBuilder::from(config.clone());
    Some(builder.with_source(Arc::new(source)).build())
}

/// A reader, or reader factory, that removes misleading statistics from footers.
#[derive(Debug)]
struct MaskedStatistics<T>(T);

impl ParquetFileReaderFactory for MaskedStatistics<Arc<dyn ParquetFileReaderFactory>> {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        let reader = self.0.create_reader(partition, file, size_hint, metrics)?;
        Ok(Box::new(MaskedStatistics(reader)))
    }
}

impl AsyncFileReader for MaskedStatistics<Box<dyn AsyncFileReader + Send>> {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.0.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.0.get_byte_ranges(ranges)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let metadata = self.0.get_metadata(options);
        async { mask_statistics(metadata.await?) }.boxed()
    }
}

fn mask_statistics(metadata: Arc<ParquetMetaData>) -> ParquetResult<Arc<ParquetMetaData>> {
    if !metadata
        .row_groups()
        .iter()
        .flat_map(|group| group.columns())
        .any(is_misleading)
    {
        return Ok(metadata);
    }
    let mut builder = Arc::unwrap_or_clone(metadata).into_builder();
    let (mut groups, mut column_index) = (builder.take_row_groups(), builder.take_column_index());
    for (row_group_index, group) in groups.iter_mut().enumerate() {
        let chunks = group.columns_mut().iter_mut().enumerate();
        for (leaf_index, chunk) in chunks.filter(|(_, chunk)| is_misleading(chunk)) {
            *chunk = (chunk.clone().into_builder())
                .clear_statistics()
                .set_bloom_filter_offset(None)
                .set_bloom_filter_length(None)
                .set_column_index_offset(None)
                .set_column_index_length(None)
                .build()?;
            if let Some(pages) = column_index
                .as_mut()
                .and_then(|i| i.get_mut(row_group_index)?.get_mut(leaf_index))
            {
                *pages = ColumnIndexMetaData::NONE;
            }
        }
    }
    Ok(Arc::new(
        builder
            .set_row_groups(groups)
            .set_column_index(column_index)
            .build(),
    ))
}

fn is_misleading(chunk: &ColumnChunkMetaData) -> bool {
    let is_signed_integer = matches!(chunk.column_type(), Type::INT32 | Type::INT64)
        && chunk.column_descr().sort_order().is_signed();
    chunk.statistics().is_some_and(|statistics| {
        statistics.null_count_opt().is_none()
            || statistics.is_min_max_deprecated() && !is_signed_integer
    }) || matches!(chunk.column_type(), Type::FLOAT | Type::DOUBLE)
        || chunk.column_descr().logical_type_ref() == Some(&LogicalType::Float16)
}
