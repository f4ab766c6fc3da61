//! Bucket pruning for samples on a table's bucket columns.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::provider::FileTable;
use crate::bucket::Bucketing;
use crate::scan::{TableFiles, TableScanExec};

/// A table whose scan may prune rows outside `bucket`. Pruning is inexact, so a filter above the
/// scan removes the remaining ones.
#[derive(Debug)]
pub struct SampledTable {
    pub table: FileTable,
    /// Indices of the sampled columns in the table schema.
    pub columns: Vec<usize>,
    pub bucketing: Bucketing,
    pub bucket: u32,
}

#[async_trait]
impl TableProvider for SampledTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan_scan = |files: TableFiles, _| async move {
            let layout = files
                .layout
                .as_ref()
                .ok()
                .filter(|layout| layout.columns == self.columns);
            let group_count = layout
                .and_then(|layout| layout.bucketing.count_aligned_groups(&self.bucketing).ok());
            let is_bucket_selected = |bucket| {
                group_count
                    .is_none_or(|group_count| bucket % group_count == self.bucket % group_count)
            };
            TableScanExec::plan_bucket_scan(files, session, projection, &is_bucket_selected).await
        };
        self.table.scan_with(session, filters, plan_scan).await
    }
}
