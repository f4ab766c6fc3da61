//! Runs write plans: `INSERT`, `COPY` and DataFusion's other DML.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::prelude::{DataFrame, SessionContext};

use super::results::create_count_result;
use crate::common::config::{Dialect, Settings};
use crate::table::unset_overwrite_mode::RequireOverwriteMode;

/// Executes `plan` eagerly. `SessionContext::sql` would defer it until `collect`, which scripts
/// never call.
pub(super) async fn run_write(ctx: &SessionContext, plan: LogicalPlan) -> Result<DataFrame> {
    create_count_result(ctx, execute_write(&ctx.state(), plan).await?)
}

/// Returns the number of rows written.
pub(super) async fn execute_write(state: &SessionState, plan: LogicalPlan) -> Result<u64> {
    if let LogicalPlan::Dml(dml) = &plan
        && dml.op == WriteOp::Insert(InsertOp::Overwrite)
        && let Ok(provider) = source_as_provider(&dml.target)
        && let Some(table) = provider.downcast_ref::<MemTable>()
    {
        let input = DataFrame::new(state.clone(), dml.input.as_ref().clone());
        return overwrite_mem_table(table, input.collect().await?).await;
    }
    let mut state = state.clone();
    if Settings::from_config(state.config_options()).dialect == Dialect::Hive {
        state
            .config_mut()
            .set_extension(Arc::new(RequireOverwriteMode));
    }
    let batches = DataFrame::new(state, plan).collect().await?;
    let counts = batches.iter().filter_map(|batch| batch.columns().first());
    let counts = counts.filter_map(|column| column.as_primitive_opt::<UInt64Type>());
    Ok(counts.flat_map(|counts| counts.values()).sum())
}

/// Replaces the contents of `table` with `batches`, and returns the row count. DataFusion's
/// `MemTable` supports only appending inserts.
pub(super) async fn overwrite_mem_table(
    table: &MemTable,
    batches: Vec<RecordBatch>,
) -> Result<u64> {
    let apply_table_schema =
        |batch: RecordBatch| RecordBatch::try_new(table.schema(), batch.columns().to_vec());
    let batches = batches
        .into_iter()
        .map(apply_table_schema)
        .collect::<Result<Vec<_>, _>>()?;
    table.sort_order.lock().clear();
    for (partition_index, partition) in table.batches.iter().enumerate() {
        let partition_batches = batches
            .iter()
            .skip(partition_index)
            .step_by(table.batches.len());
        *partition.write().await = partition_batches.cloned().collect();
    }
    Ok(batches.iter().map(|batch| batch.num_rows() as u64).sum())
}
