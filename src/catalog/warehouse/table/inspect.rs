//! The statements that report on a table's files.

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use itertools::Itertools;

use super::Table;
use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::scan::TableFiles;
use crate::table::definition::partition::PartitionSpec;
use crate::table::inspect::{TableInspector, check_files, summarize_files};

#[async_trait]
impl TableInspector for Table {
    fn get_location(&self) -> String {
        self.location()
    }

    async fn list_partitions(
        &self,
        state: &SessionState,
        partition: &PartitionSpec,
    ) -> Result<Vec<String>> {
        self.partitions(state, partition).await
    }

    async fn check_files(&self, state: &SessionState) -> Result<RecordBatch> {
        self.check(state).await
    }

    async fn summarize_files(&self, state: &SessionState) -> Result<Vec<(&'static str, String)>> {
        self.summary(state).await
    }
}

impl Table {
    /// `CHECK TABLE`: validates the keys of every file, ignoring cached results. Returns one row
    /// per file, with the columns `file`, `bucket`, `rows`, `status` and `detail`. The status is
    /// `ok`, `misnamed`, `misplaced`, `unsorted` or `unreadable`.
    pub async fn check(&self, state: &SessionState) -> Result<RecordBatch> {
        let (snapshot, table_files) = self.list_table_files(state).await?;
        let mismatch = match &table_files.layout {
            Ok(layout) => {
                self.find_hash_mismatch(&snapshot, layout.bucketing.bucket_hash, &state.task_ctx())
                    .await?
            }
            Err(_) => None,
        };
        let repair_hint = mismatch.map_or_else(
            || self.format_repair_hint(),
            |mismatch| format!("Do not rewrite it: {mismatch}"),
        );
        check_files(&table_files, &repair_hint, state.task_ctx()).await
    }

    /// Returns the file statistics and layout that `DESCRIBE FORMATTED` shows, as label-value
    /// pairs.
    pub async fn summary(&self, state: &SessionState) -> Result<Vec<(&'static str, String)>> {
        let (_, table_files) = self.list_table_files(state).await?;
        Ok(summarize_files(&table_files))
    }

    async fn list_table_files(&self, state: &SessionState) -> Result<(Snapshot, TableFiles)> {
        let snapshot = self.load_snapshot().await?;
        let bucket_hash = self
            .resolve_bucket_hash(&snapshot, &state.task_ctx())
            .await?;
        let table_files =
            self.build_table_files(&snapshot, &snapshot.files.iter().collect_vec(), bucket_hash);
        Ok((snapshot, table_files))
    }
}
