//! End-to-end scan tests, which compare with the `parquet` crate's reader and DataFusion's scan.

mod decoding;
mod dialects;
mod filters;
mod floats;
mod layouts;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::util::display::array_value_to_string;
use datafusion::common::{DFSchema, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::{ExecutionPlan, collect_partitioned};
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use tempfile::TempDir;

use super::{DataFile, StorageDescriptor, TableFiles, TableScanExec};
use crate::format::FileFormatSpec;
use crate::format::parquet::ParquetDialect;

/// A table that a test adds files to.
struct Fixture {
    context: SessionContext,
    store: Arc<dyn ObjectStore>,
    directory: TempDir,
    table: TableFiles,
}

impl Fixture {
    fn new(schema: SchemaRef) -> Self {
        Self::with_config(
            schema,
            false,
            SessionConfig::new().with_target_partitions(3),
        )
    }

    /// If `is_remote` is set, the table is in an in-memory object store instead of the local file
    /// system.
    fn with_config(schema: SchemaRef, is_remote: bool, config: SessionConfig) -> Self {
        let context = SessionContext::new_with_config(config);
        let url = ObjectStoreUrl::parse(if is_remote { "memory://" } else { "file://" }).unwrap();
        if is_remote {
            context.register_object_store(url.as_ref(), Arc::new(InMemory::new()));
        }
        Self {
            store: context.runtime_env().object_store(&url).unwrap(),
            context,
            directory: TempDir::new().unwrap(),
            table: TableFiles {
                name: "t".into(),
                store: url,
                schema,
                partition_column_count: 0,
                format: FileFormatSpec::Parquet(ParquetDialect::Hive.into()),
                files: Vec::new(),
                layout: Err("t is not bucketed".into()),
                order: Vec::new(),
                validation_cache: Arc::default(),
                snapshot_version: None,
            },
        }
    }

    fn directory(&self) -> &Path {
        self.directory.path()
    }

    async fn add_file(&mut self, name: &str, bytes: Vec<u8>) -> &mut DataFile {
        let path =
            object_store::path::Path::from_absolute_path(self.directory().join(name)).unwrap();
        self.store.put(&path, bytes.into()).await.unwrap();
        self.table.files.retain(|file| file.meta.location != path);
        self.table.files.push(DataFile {
            meta: self.store.head(&path).await.unwrap(),
            partition_values: Vec::new(),
            bucket: None,
            is_validated: false,
            storage: Arc::new(StorageDescriptor {
                store: self.table.store.clone(),
                format: self.table.format.clone(),
            }),
            statistics: None,
        });
        self.table.files.last_mut().unwrap()
    }

    async fn plan_scan(&self) -> Result<TableScanExec> {
        let state = self.context.state();
        let plan = TableScanExec::plan_scan(self.table.clone(), &state, None, &[], None);
        futures::FutureExt::boxed(plan).await
    }

    /// Plans a scan with `predicate`, and pushes the predicate down into it.
    async fn plan_filtered_scan(&self, predicate: &str) -> TableScanExec {
        let schema = DFSchema::try_from(Arc::clone(&self.table.schema)).unwrap();
        let filter = self.context.parse_sql_expr(predicate, &schema).unwrap();
        let physical = self.context.create_physical_expr(filter.clone(), &schema);
        let (state, filters) = (self.context.state(), [filter]);
        let scan = TableScanExec::plan_scan(self.table.clone(), &state, None, &filters, None).await;
        let pushdown = scan
            .unwrap()
            .push_down_filters([physical.unwrap()].into_iter());
        let scan = pushdown.unwrap().updated_node.unwrap();
        scan.downcast_ref::<TableScanExec>().unwrap().clone()
    }

    async fn collect_partitions(&self, scan: &TableScanExec) -> Result<Vec<Vec<RecordBatch>>> {
        collect_partitioned(Arc::new(scan.clone()), self.context.task_ctx()).await
    }

    async fn read_scan(&self, scan: &TableScanExec) -> Result<RecordBatch> {
        let batches = self.collect_partitions(scan).await?.concat();
        Ok(concat_batches(&scan.schema(), &batches)?)
    }

    async fn read_all(&self) -> Result<RecordBatch> {
        self.read_scan(&self.plan_scan().await?).await
    }
}

fn create_batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    let columns = columns.map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Row groups of 2,000 rows in pages of 250.
fn create_small_page_properties() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_max_row_group_row_count(Some(2000))
        .set_data_page_row_count_limit(250)
        .set_write_batch_size(250)
}

fn encode_parquet(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let properties = Some(properties.build());
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// Formats each row as a string, and sorts the result.
fn format_rows(batches: &[RecordBatch]) -> Vec<String> {
    let mut rows = Vec::new();
    for batch in batches {
        rows.extend((0..batch.num_rows()).map(|row| {
            let format_value = |column: &ArrayRef| array_value_to_string(column, row).unwrap();
            batch
                .columns()
                .iter()
                .map(format_value)
                .collect::<Vec<_>>()
                .join("|")
        }));
    }
    rows.sort();
    rows
}

fn get_metric(scan: &dyn ExecutionPlan, name: &str) -> usize {
    scan.metrics()
        .unwrap()
        .sum_by_name(name)
        .unwrap()
        .as_usize()
}
