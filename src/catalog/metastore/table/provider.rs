//! A metastore table as a [`CatalogTable`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;

use super::MetastoreTable;
use super::write::InsertCommitter;
use crate::table::definition::TableDefinition;
use crate::table::definition::name::TableName;
use crate::table::definition::partition::{Partition, PartitionSelector, PartitionSpec};
use crate::table::inspect::{TableInspector, check_files, summarize_files};
use crate::table::write::{Committer, OverwriteMode};
use crate::table::{CatalogTable, SnapshotSource};

const REPAIR_HINT: &str = "Rewrite the files with INSERT OVERWRITE";

#[async_trait]
impl CatalogTable for MetastoreTable {
    fn get_name(&self) -> &TableName {
        &self.name
    }

    fn get_definition(&self) -> &TableDefinition {
        self.definition()
    }

    fn get_schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn is_persistent(&self) -> bool {
        true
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
        let options = session.config_options();
        Ok(Arc::new(InsertCommitter {
            table: self.clone(),
            overwrite_mode: OverwriteMode::resolve(
                op,
                self.definition(),
                &self.partition_selector,
                options,
            )?,
        }))
    }
}

#[async_trait]
impl TableInspector for MetastoreTable {
    fn get_location(&self) -> String {
        self.decoded.location.clone()
    }

    async fn list_partitions(
        &self,
        _state: &SessionState,
        partition: &PartitionSpec,
    ) -> Result<Vec<String>> {
        let selector = self.parse_partition_spec(partition)?;
        let mut names = self.list_partition_names().await?;
        names.retain(|(_, partition)| selector.contains(partition));
        names.sort_by(|a, b| a.0.cmp(&b.0));
        // The metastore's column names are lowercase, and Spark shows the declared ones.
        let restore_case = |(name, partition): (String, Partition)| match partition
            .name
            .eq_ignore_ascii_case(&name)
        {
            true => partition.name,
            false => name,
        };
        Ok(names.into_iter().map(restore_case).collect())
    }

    async fn check_files(&self, state: &SessionState) -> Result<RecordBatch> {
        check_files(
            &self.list_table_files(state, &[]).await?,
            REPAIR_HINT,
            state.task_ctx(),
        )
        .await
    }

    async fn summarize_files(&self, state: &SessionState) -> Result<Vec<(&'static str, String)>> {
        Ok(summarize_files(&self.list_files(state, &[]).await?.files))
    }
}
