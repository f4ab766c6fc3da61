//! Stores the rows of a plan in a temporary file, for the duration of one statement.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::streaming::PartitionStream;
use futures::TryStreamExt;

use crate::common::spill::{ChunkWriter, SpillPartition};

/// Executes `plan`, and returns a plan with the same columns that reads the stored rows in order.
pub(super) async fn materialize(state: &SessionState, plan: &LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let get_stored_name = |index| format!("__stored_{index}");
    let renamed = columns
        .iter()
        .enumerate()
        .map(|(index, column)| Expr::Column(column.clone()).alias(get_stored_name(index)));
    let renamed = LogicalPlanBuilder::from(plan.clone())
        .project(renamed)?
        .build()?;
    let context = state.task_ctx();
    let mut batches = execute_stream(
        state.create_physical_plan(&renamed).await?,
        Arc::clone(&context),
    )?;
    let schema = batches.schema();
    let mut rows = SpillPartition::empty(Arc::clone(&schema));
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let mut writer = ChunkWriter::create_with_purpose(
        "storing the source of FROM .. INSERT",
        metrics,
        &context,
    )?;
    while let Some(batch) = batches.try_next().await? {
        writer.append(&batch, &mut rows)?;
    }
    writer.finish()?;
    let table = StreamingTable::try_new(
        Arc::clone(&schema),
        vec![Arc::new(StoredRows { schema, rows })],
    )?;
    let restored = columns.into_iter().enumerate();
    let restored = restored.map(|(index, column)| {
        ident(get_stored_name(index)).alias_qualified(column.relation, column.name)
    });
    LogicalPlanBuilder::scan("__stored", provider_as_source(Arc::new(table)), None)?
        .project(restored)?
        .build()
}

struct StoredRows {
    schema: SchemaRef,
    rows: SpillPartition,
}

impl fmt::Debug for StoredRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StoredRows({} rows)", self.rows.row_count())
    }
}

impl PartitionStream for StoredRows {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.read_stream()
    }
}
