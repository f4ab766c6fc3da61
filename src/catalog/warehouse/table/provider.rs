//! A warehouse table as a [`CatalogTable`] and as a `TableProvider`.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::Table;
use super::committers::InsertCommitter;
use super::snapshots::get_snapshot_cell;
use crate::table::definition::TableDefinition;
use crate::table::definition::name::TableName;
use crate::table::definition::partition::PartitionSelector;
use crate::table::write::{Committer, OverwriteMode};
use crate::table::{CatalogTable, FileTable, SampledTable};

/// Returns `provider` as a [`FileTable`], if it is a catalog table or a sample of one.
pub fn to_file_table(provider: &dyn TableProvider) -> Option<FileTable> {
    let sampled = provider
        .downcast_ref::<SampledTable>()
        .map(|sampled| &sampled.table);
    let table = sampled.or(provider.downcast_ref()).cloned();
    table.or_else(|| provider.downcast_ref().map(Table::to_file_table))
}

impl Table {
    pub(super) fn to_file_table(&self) -> FileTable {
        FileTable::new(Arc::new(self.clone()))
    }
}

#[async_trait]
impl CatalogTable for Table {
    fn get_name(&self) -> &TableName {
        &self.name
    }

    fn get_definition(&self) -> &TableDefinition {
        &self.definition
    }

    fn get_schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn is_persistent(&self) -> bool {
        self.is_persistent
    }

    fn with_partition_selector(&self, selector: PartitionSelector) -> Arc<dyn CatalogTable> {
        Arc::new(Self {
            partition_selector: selector,
            ..self.clone()
        })
    }

    async fn create_committer(
        &self,
        session: &dyn Session,
        op: InsertOp,
    ) -> Result<Arc<dyn Committer>> {
        let overwrite_mode = OverwriteMode::resolve(
            op,
            &self.definition,
            &self.partition_selector,
            session.config_options(),
        )?;
        let read_snapshot = match get_snapshot_cell(&self.state.table_id) {
            Some(cell) => cell,
            // Under another query planner, the scans of the input do not share their snapshot.
            None => Arc::new(Arc::new(self.load_snapshot().await?).into()),
        };
        Ok(Arc::new(InsertCommitter {
            table: self.clone(),
            overwrite_mode,
            read_snapshot,
        }))
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.get_schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.to_file_table().supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.to_file_table()
            .scan(session, projection, filters, limit)
            .await
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        op: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.to_file_table().insert_into(session, input, op).await
    }
}
