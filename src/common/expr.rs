//! Helpers for physical expressions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;

/// Returns the index of the column that `expr` is, or `None` for any other expression.
pub fn get_column_index(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// Creates a reference to the column at `index` of `schema`.
pub fn create_column(schema: &Schema, index: usize) -> PhysicalExprRef {
    Arc::new(Column::new(schema.field(index).name(), index))
}

/// Returns the distinct indices of the columns that `expr` reads, in ascending order.
pub fn collect_column_indices(expr: &PhysicalExprRef) -> Vec<usize> {
    collect_columns(expr)
        .iter()
        .map(Column::index)
        .sorted()
        .dedup()
        .collect()
}

/// Replaces each column in `expr` with the result of `replace`.
pub fn replace_columns(
    expr: &PhysicalExprRef,
    replace: impl Fn(&Column) -> PhysicalExprRef,
) -> Result<PhysicalExprRef> {
    let replace_node = |expr: PhysicalExprRef| {
        Ok(expr
            .downcast_ref()
            .map(&replace)
            .map_or(Transformed::no(expr), Transformed::yes))
    };
    Ok(Arc::clone(expr).transform_up(replace_node)?.data)
}

/// Rebinds `expr` to `schema`, in which its column `index` has the index `map_index(index)`.
pub fn remap_columns(
    expr: PhysicalExprRef,
    schema: &Schema,
    map_index: impl Fn(usize) -> usize,
) -> Result<PhysicalExprRef> {
    replace_columns(&expr, |column| {
        create_column(schema, map_index(column.index()))
    })
}

pub fn evaluate_exprs(exprs: &[PhysicalExprRef], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs
        .iter()
        .map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows()))
        .collect()
}
