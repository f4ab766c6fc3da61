//! Builds the logical plan of an `INSERT`, which maps a query's columns to a table's.

use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::Table;
use super::committers::StagingCommitter;
use super::write::StagedFiles;
use crate::bucket::BucketHash;
use crate::catalog::warehouse::storage::log::Version;
use crate::table::definition::partition::PartitionSpec;
use crate::table::insert::{align_columns, build_insert, plan_insert};

impl Table {
    /// Returns the plan of `INSERT INTO | OVERWRITE t PARTITION (partition) (columns) query`.
    ///
    /// The query's columns map by position to `columns` or, if that is empty, to every column
    /// without a static value in `partition`. If `query` ends in `ORDER BY`, each file is sorted in
    /// that order.
    pub fn insert(
        &self,
        query: LogicalPlan,
        partition: &PartitionSpec,
        columns: &[String],
        op: InsertOp,
    ) -> Result<LogicalPlan> {
        plan_insert(self, query, partition, columns, op)
    }

    /// Projects and casts `query` to the table's schema. `column_names` is the statement's column
    /// list, which may be empty.
    pub(crate) fn align_columns(
        &self,
        query: LogicalPlan,
        column_names: &[String],
    ) -> Result<LogicalPlan> {
        align_columns(self, &self.partition_selector, query, column_names)
    }

    /// Plans a staged write of `input`, the result of [`Self::align_columns`]. The caller commits
    /// it on `base`.
    pub(crate) async fn plan_staged_write(
        &self,
        state: &SessionState,
        input: LogicalPlan,
        base: Arc<Version>,
        bucket_hash: Option<BucketHash>,
    ) -> Result<StagedWrite> {
        let committer = Arc::new(StagingCommitter {
            table: self.clone(),
            base,
            bucket_hash,
            staged_files: Default::default(),
        });
        let provider = self
            .to_file_table()
            .with_committer(Arc::clone(&committer) as _);
        let insert = build_insert(provider, input, InsertOp::Append)?;
        let plan = state.create_physical_plan(&insert).await?;
        Ok(StagedWrite { plan, committer })
    }
}

/// A planned write whose files the caller commits.
pub struct StagedWrite {
    plan: Arc<dyn ExecutionPlan>,
    committer: Arc<StagingCommitter>,
}

impl StagedWrite {
    /// Executes the plan from its root, because an operator above the writer evaluates scalar
    /// subqueries.
    pub async fn execute(self, state: &SessionState) -> Result<StagedFiles> {
        collect(self.plan, state.task_ctx()).await?;
        let staged = self.committer.staged_files.lock().take();
        staged.ok_or_else(|| {
            internal_datafusion_err!("the plan of a write did not run its TableWriteExec")
        })
    }
}
