//! The interface through which a catalog makes written files part of a table.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};

use super::context::{WriteTarget, WrittenFile};
use super::write_files;
use crate::scan::SnapshotVersion;
use crate::table::definition::{SortKey, TableDefinition};

/// Runs a write as a transaction on one table.
#[async_trait]
pub trait Committer: Debug + Send + Sync {
    /// Whether the write may replace existing rows.
    fn is_overwrite(&self) -> bool;

    /// Chooses a [`WriteTarget`], calls [`WriteInput::write_to`] once, and commits the files.
    /// Returns the row count. On failure or cancellation, it must discard the uncommitted files.
    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64>;
}

/// The rows of a write.
pub struct WriteInput<'a> {
    pub(super) plan: Arc<dyn ExecutionPlan>,
    pub(super) metrics: &'a ExecutionPlanMetricsSet,
    /// The per-file sort order that the query requests.
    pub order: &'a [SortKey],
    /// The versions of the tables that the query scans.
    pub read_versions: &'a [SnapshotVersion],
}

/// Returns a unique value for [`WriteTarget::write_id`].
pub fn generate_write_id() -> String {
    let mut write_id = uuid::Uuid::new_v4().simple().to_string();
    // The leading letter prevents other engines from parsing the ID in a file name as a number.
    write_id.replace_range(..16, "w");
    write_id
}

impl<'a> WriteInput<'a> {
    /// Returns the requested order if it refines the declared one, and otherwise the declared one.
    pub fn choose_order(&self, definition: &'a TableDefinition) -> &'a [SortKey] {
        match self.order.starts_with(&definition.sorted_by) {
            true => self.order,
            false => &definition.sorted_by,
        }
    }
    /// Executes the query, and writes its rows to new files in `target`.
    pub async fn write_to(
        self,
        target: WriteTarget,
        context: Arc<TaskContext>,
    ) -> Result<Vec<WrittenFile>> {
        let inputs = execute_stream_partitioned(self.plan, Arc::clone(&context))?;
        write_files(target, inputs, context, self.metrics).await
    }
}
