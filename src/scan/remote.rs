//! Corrects how DataFusion's CSV and JSON scans read from an object store.
//!
//! They request byte ranges without `If-Match`, and so mix two versions of an object that is
//! replaced during the scan. They also stop after the first stream of a bzip2, xz or zstd file.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{GetExt, Result};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::physical_plan::{
    CsvSource, FileOpener, FileScanConfig, FileSource, JsonSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan};
use object_store::ObjectStore;

use crate::format::text::Codec;
use crate::format::version::PinnedStore;

/// Gives each remote CSV and JSON scan a [`PinnedStore`]. It runs after every rule that changes scans.
#[derive(Debug)]
pub struct PinRemoteFiles;

impl PhysicalOptimizerRule for PinRemoteFiles {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pin_scan = |node: Arc<dyn ExecutionPlan>| {
            let Some(scan) = node.downcast_ref::<DataSourceExec>() else {
                return Ok(Transformed::no(node));
            };
            let config = scan.data_source().downcast_ref::<FileScanConfig>();
            let Some(config) = config.filter(|config| {
                let source = config.file_source();
                config.object_store_url != ObjectStoreUrl::local_filesystem()
                    && (source.is::<CsvSource>() || source.is::<JsonSource>())
            }) else {
                return Ok(Transformed::no(node));
            };
            let mut config = config.clone();
            config.file_source = Arc::new(PinnedSource(config.file_source));
            let scan = scan.clone().with_data_source(Arc::new(config));
            Ok(Transformed::yes(Arc::new(scan) as _))
        };
        Ok(plan.transform_up(pin_scan)?.data)
    }

    fn name(&self) -> &str {
        "pin_remote_files"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct PinnedSource(Arc<dyn FileSource>);

impl FileSource for PinnedSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let files = config.file_groups.iter().flat_map(|group| group.iter());
        let extension = config.file_compression_type.get_ext();
        let store = PinnedStore::new(store, files.map(|file| &file.object_meta))
            .with_codec(Codec::from_extension(extension.strip_prefix('.')));
        let mut config = config.clone();
        config.file_compression_type = FileCompressionType::UNCOMPRESSED;
        self.0
            .create_file_opener(Arc::new(store), &config, partition)
    }

    fn table_schema(&self) -> &TableSchema {
        self.0.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self(self.0.with_batch_size(batch_size)))
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.0.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.0.metrics()
    }

    fn file_type(&self) -> &str {
        self.0.file_type()
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_extra(format, f)
    }

    fn supports_repartitioning(&self) -> bool {
        self.0.supports_repartitioning()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }
}
