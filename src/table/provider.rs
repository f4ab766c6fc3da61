//! The `TableProvider` of a table in any catalog.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::definition::name::TableName;
use super::definition::partition::PartitionSelector;
use super::definition::{TableDefinition, partition};
use super::inspect::TableInspector;
use super::snapshot::SnapshotSource;
use super::write::{Committer, TableWriteExec};
use crate::scan::{TableFiles, TableScanExec};

/// A table in a catalog.
#[async_trait]
pub trait CatalogTable: SnapshotSource + TableInspector + Debug {
    fn get_name(&self) -> &TableName;

    /// Returns the validated definition, whose partition columns are last.
    fn get_definition(&self) -> &TableDefinition;

    /// Returns a field for each column of the definition.
    fn get_schema(&self) -> SchemaRef;

    /// Whether the table outlives the session.
    fn is_persistent(&self) -> bool;

    /// Returns a copy of the table whose writes are restricted to the partitions in `selector`.
    fn with_partition_selector(&self, selector: PartitionSelector) -> Arc<dyn CatalogTable>;

    /// Creates the committer of an `INSERT`, after the scans of its input have been planned.
    async fn create_committer(
        &self,
        session: &dyn Session,
        op: InsertOp,
    ) -> Result<Arc<dyn Committer>>;
}

/// Scans a [`CatalogTable`] with [`TableScanExec`], and writes it with [`TableWriteExec`].
#[derive(Clone, Debug)]
pub struct FileTable {
    pub source: Arc<dyn CatalogTable>,
    /// Overrides [`CatalogTable::create_committer`].
    committer: Option<Arc<dyn Committer>>,
}

impl FileTable {
    pub fn new(source: Arc<dyn CatalogTable>) -> Self {
        Self {
            source,
            committer: None,
        }
    }

    pub fn with_committer(mut self, committer: Arc<dyn Committer>) -> Self {
        self.committer = Some(committer);
        self
    }

    fn is_partition_filter(&self, filter: &Expr) -> bool {
        partition::is_partition_filter(self.source.get_definition().split_columns().1, filter)
    }

    /// Lists the partitions that `filters` select, then calls `plan_scan` with their files and the
    /// remaining filters.
    pub(super) async fn scan_with<F: Future<Output = Result<TableScanExec>>>(
        &self,
        session: &dyn Session,
        filters: &[Expr],
        plan_scan: impl FnOnce(TableFiles, Vec<Expr>) -> F,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (partition_filters, remaining_filters): (Vec<_>, _) = filters
            .iter()
            .cloned()
            .partition(|filter| self.is_partition_filter(filter));
        let snapshot = self.source.list_files(session, &partition_filters).await?;
        let mut scan = plan_scan(snapshot.files, remaining_filters).await?;
        if scan.layout().is_err()
            && let Some(reason) = snapshot.layout_diagnosis.await?
        {
            scan = scan.with_layout_error(reason);
        }
        Ok(Arc::new(scan))
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.source.get_schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.is_partition_filter(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan_scan = |files, filters: Vec<Expr>| async move {
            TableScanExec::plan_scan(files, session, projection, &filters, limit).await
        };
        self.scan_with(session, filters, plan_scan).await
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        op: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let committer = match &self.committer {
            Some(committer) => Arc::clone(committer),
            None => self.source.create_committer(session, op).await?,
        };
        let (name, definition) = (self.source.get_name(), self.source.get_definition());
        let write = TableWriteExec::new(name, definition, input, committer)?;
        Ok(Arc::new(write))
    }
}
