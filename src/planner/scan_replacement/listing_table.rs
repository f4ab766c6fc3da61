//! Replaces DataFusion's Parquet scan with `TableScanExec`.

use std::sync::Arc;

use arrow::datatypes::TimeUnit;
use datafusion::common::Result;
use datafusion::config::{ConfigOptions, TableParquetOptions};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;
use parquet::arrow::arrow_reader::ArrowReaderOptions;

use crate::format::parquet::{Footer, ParquetDialect};
use crate::format::{FileFormatSpec, FileStatistics};
use crate::scan::{
    DataFile, ScanConfig, StorageDescriptor, TableFiles, TableScanExec, TableStatistics,
};

/// Returns a `TableScanExec` equivalent to `plan`, if `plan` is a built-in Parquet scan that has
/// not been customized or changed by an optimizer rule.
pub fn try_replace_parquet_scan(
    plan: &Arc<dyn ExecutionPlan>,
    config: &ConfigOptions,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let Some((scan_config, source)) = as_parquet_scan(plan) else {
        return Ok(None);
    };
    let (Some(dialect), Some(projection)) = (get_dialect(source), get_column_projection(source))
    else {
        return Ok(None);
    };
    if is_customized(scan_config, source) {
        return Ok(None);
    }
    let files = || {
        scan_config
            .file_groups
            .iter()
            .flat_map(|group| group.iter())
    };
    let storage = Arc::new(StorageDescriptor {
        store: scan_config.object_store_url.clone(),
        format: FileFormatSpec::Parquet(dialect.into()),
    });
    let to_data_file = |file: &PartitionedFile| DataFile {
        storage: Arc::clone(&storage),
        statistics: None,
        meta: file.object_meta.clone(),
        partition_values: file.partition_values.clone(),
        bucket: None,
        is_validated: false,
    };
    let name = files().next().map_or_else(String::new, infer_table_name);
    let table = TableFiles {
        layout: Err(format!("{name} is not bucketed")),
        name,
        store: scan_config.object_store_url.clone(),
        schema: Arc::clone(source.table_schema().table_schema()),
        partition_column_count: scan_config.table_partition_cols().len(),
        format: storage.format.clone(),
        files: (files().filter(|f| f.object_meta.size > 0).map(to_data_file)).collect(),
        order: Vec::new(),
        validation_cache: Arc::default(),
        snapshot_version: None,
    };
    let statistics = scan_config.statistics();
    if statistics.column_statistics.len() != table.schema.fields().len() {
        return Ok(None);
    }
    let largest_file = files().max_by_key(|file| file.object_meta.size);
    let footer = largest_file.and_then(|file| get_cached_footer(&table, source, file, dialect));
    let table_statistics = TableStatistics::new(&table, statistics, footer);
    let mut scan = ScanConfig::new(
        table,
        table_statistics,
        projection,
        config.execution.target_partitions,
    )?;
    (scan.schema, scan.fetch) = (plan.schema(), scan_config.limit);
    Ok(Some(Arc::new(TableScanExec::from(scan))))
}

pub fn as_parquet_scan(plan: &Arc<dyn ExecutionPlan>) -> Option<(&FileScanConfig, &ParquetSource)> {
    plan.downcast_ref::<DataSourceExec>()?
        .downcast_to_file_source()
}

/// Whether `plan` is DataFusion's scan of Parquet files that are not on the local file system.
pub fn is_remote_parquet_scan(plan: &Arc<dyn ExecutionPlan>) -> bool {
    as_parquet_scan(plan)
        .is_some_and(|(scan, _)| scan.object_store_url != ObjectStoreUrl::local_filesystem())
}

fn get_dialect(source: &ParquetSource) -> Option<ParquetDialect> {
    let TableParquetOptions { global, .. } = source.table_parquet_options();
    let int96_unit = match global
        .coerce_int96
        .as_deref()
        .map(str::to_lowercase)
        .as_deref()
    {
        _ if global.coerce_int96_tz.is_some() => return None,
        None | Some("ns") => TimeUnit::Nanosecond,
        Some("us") => TimeUnit::Microsecond,
        Some("ms") => TimeUnit::Millisecond,
        Some("s") => TimeUnit::Second,
        Some(_) => return None,
    };
    Some(ParquetDialect::DataFusion(int96_unit))
}

fn get_column_projection(source: &ParquetSource) -> Option<Vec<usize>> {
    let columns = source.projection()?.iter();
    columns
        .map(|column| column.expr.downcast_ref().map(Column::index))
        .collect()
}

/// Whether the scan does anything other than read whole files from the object store.
fn is_customized(scan_config: &FileScanConfig, source: &ParquetSource) -> bool {
    let options = source.table_parquet_options();
    let is_customized_file = |file: &PartitionedFile| {
        let marker = file.extension::<BuiltinReaderFactory>();
        let has_builtin_reader = source
            .parquet_file_reader_factory()
            .is_none_or(|factory| marker.is_some_and(|marker| Arc::ptr_eq(&marker.0, factory)));
        !has_builtin_reader
            || file.range.is_some()
            || file.arrow_schema.is_some()
            || file.extensions.len() > usize::from(marker.is_some())
    };
    source.filter().is_some()
        || scan_config.output_partitioning.is_some()
        || scan_config.expr_adapter_factory.is_some()
        || options.crypto.file_decryption.is_some()
        || options.crypto.factory_id.is_some()
        // Disabling these options implies that the files' statistics are not trusted.
        || !(options.global.pruning && options.global.enable_page_index)
        || !options.global.bloom_filter_on_read
        || !source.table_schema().virtual_columns().is_empty()
        || scan_config.file_groups.iter().any(|group| group.iter().any(is_customized_file))
}

/// A file extension that identifies DataFusion's own reader factory, which cannot be downcast.
struct BuiltinReaderFactory(Arc<dyn ParquetFileReaderFactory>);

/// Records that the reader factory of `plan` is DataFusion's own, so that the scan can be replaced.
/// `plan` must come from DataFusion's `ParquetFormat`.
pub fn mark_builtin_reader(plan: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    let Some((scan_config, source)) = as_parquet_scan(&plan) else {
        return plan;
    };
    let Some(factory) = source.parquet_file_reader_factory() else {
        return plan;
    };
    let marker = Arc::new(BuiltinReaderFactory(Arc::clone(factory)));
    let mut scan_config = scan_config.clone();
    for group in &mut scan_config.file_groups {
        for index in 0..group.len() {
            group[index].extensions.insert_arc(Arc::clone(&marker));
        }
    }
    DataSourceExec::from_data_source(scan_config)
}

/// Whether [`mark_builtin_reader`] has processed the scan.
pub fn has_reader_marker(scan_config: &FileScanConfig) -> bool {
    let mut files = scan_config
        .file_groups
        .iter()
        .flat_map(|group| group.iter());
    files
        .next()
        .is_some_and(|file| file.extensions.contains::<BuiltinReaderFactory>())
}

/// Undoes [`mark_builtin_reader`], because a scan with file extensions cannot be serialized.
pub fn remove_reader_marker(mut scan_config: FileScanConfig) -> FileScanConfig {
    for group in &mut scan_config.file_groups {
        for index in 0..group.len() {
            let extensions = &mut group[index].extensions;
            if extensions.len() == 1 && extensions.contains::<BuiltinReaderFactory>() {
                *extensions = Default::default();
            }
        }
    }
    scan_config
}

/// Returns the footer of `file` if it is available without waiting. Listing the table usually
/// caches it.
fn get_cached_footer(
    table: &TableFiles,
    source: &ParquetSource,
    file: &PartitionedFile,
    dialect: ParquetDialect,
) -> Option<Arc<dyn FileStatistics>> {
    let (factory, metrics) = (
        source.parquet_file_reader_factory()?,
        ExecutionPlanMetricsSet::new(),
    );
    tokio::runtime::Handle::try_current().ok()?;
    let mut reader = factory
        .create_reader(0, file.clone(), None, &metrics)
        .ok()?;
    let options = ArrowReaderOptions::new();
    let metadata = reader.get_metadata(Some(&options)).now_or_never()?.ok()?;
    let footer = Footer::new(
        &table.schema,
        table.stored_column_count(),
        metadata,
        dialect,
    );
    Some(Arc::new(footer.ok()?))
}

fn infer_table_name(file: &PartitionedFile) -> String {
    if let Some(table) = &file.table_reference {
        return table.table().to_owned();
    }
    let parts: Vec<_> = file.object_meta.location.parts().collect();
    let directory = parts.iter().rev().nth(1 + file.partition_values.len());
    directory
        .or(parts.last())
        .map_or("", AsRef::as_ref)
        .to_owned()
}
