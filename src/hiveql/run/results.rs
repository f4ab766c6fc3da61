//! Builds the results of non-query statements.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::prelude::{DataFrame, SessionContext};

/// Returns a result with no columns and no rows, as DataFusion does for DDL.
pub fn create_empty_result(ctx: &SessionContext) -> Result<DataFrame> {
    let plan = LogicalPlanBuilder::empty(false).build()?;
    Ok(DataFrame::new(ctx.state(), plan))
}

/// Returns `row_count` in a `count` column, as DataFusion does for `INSERT`.
pub(super) fn create_count_result(ctx: &SessionContext, row_count: u64) -> Result<DataFrame> {
    let column: ArrayRef = Arc::new(UInt64Array::from(vec![row_count]));
    ctx.read_batch(RecordBatch::try_from_iter([("count", column)])?)
}

pub(super) fn create_text_result<const N: usize>(
    ctx: &SessionContext,
    column_names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<DataFrame> {
    let rows: Vec<_> = rows.into_iter().collect();
    let columns = column_names.iter().enumerate().map(|(column_index, name)| {
        let values = StringArray::from_iter_values(rows.iter().map(|row| &row[column_index]));
        (name, Arc::new(values) as ArrayRef)
    });
    ctx.read_batch(RecordBatch::try_from_iter(columns)?)
}
