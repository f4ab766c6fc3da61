//! Evaluates expressions on pairs of build and probe rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, Result};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::columns::select_rows;
use crate::kernel::select::gather::{Selection, new_batch_with_row_count, to_selection_mask};
use crate::kernel::select::pairs::RowPairs;
use crate::kernel::simd;

/// The columns of a join's inputs, as `[build, probe]`.
pub type JoinColumns<'a> = [&'a [ArrayRef]; 2];

/// Builds a batch of `schema` with one row for each of `pairs`.
pub fn gather_columns(
    schema: &SchemaRef,
    sources: &[ColumnIndex],
    [build, probe]: JoinColumns,
    pairs: &RowPairs,
) -> Result<RecordBatch> {
    let columns = sources.iter().zip(schema.fields());
    let columns = columns.map(|(source, field)| match source.side {
        JoinSide::Right => select_rows(&probe[source.index], &pairs.probe, field.data_type()),
        _ => select_rows(&build[source.index], &pairs.build, field.data_type()),
    });
    Ok(new_batch_with_row_count(
        Arc::clone(schema),
        columns.collect::<Result<_>>()?,
        pairs.len(),
    )?)
}

/// Evaluates an `operand` that reads only the side that `batch` belongs to.
pub fn evaluate_operand(operand: &JoinFilter, batch: &RecordBatch) -> Result<ArrayRef> {
    let rows = RowPairs {
        probe: Selection::all(batch.num_rows()),
        build: Selection::all(batch.num_rows()),
    };
    let sources = operand.column_indices();
    let input = gather_columns(operand.schema(), sources, [batch.columns(); 2], &rows)?;
    let values = operand.expression().evaluate(&input)?;
    values.into_array(batch.num_rows())
}

/// Returns the mask of the `pairs` that satisfy `filter`.
pub fn evaluate_filter(
    filter: &JoinFilter,
    columns: JoinColumns,
    pairs: &RowPairs,
) -> Result<BooleanBuffer> {
    let input = gather_columns(filter.schema(), filter.column_indices(), columns, pairs)?;
    // Whether DataFusion short-circuits depends on the other rows of the batch.
    evaluate_predicate(filter.expression(), &input)
        .or_else(|_| evaluate_short_circuited(filter.expression(), &input))
}

/// Returns the mask of the rows for which `predicate` is true.
pub fn evaluate_predicate(
    predicate: &PhysicalExprRef,
    input: &RecordBatch,
) -> Result<BooleanBuffer> {
    let values = predicate.evaluate(input)?.into_array(input.num_rows())?;
    Ok(match values.data_type().is_null() {
        true => BooleanBuffer::new_unset(input.num_rows()),
        false => to_selection_mask(as_boolean_array(&values)?),
    })
}

/// Returns a predicate that is true where `predicate` is false or NULL.
pub fn negate_predicate(predicate: PhysicalExprRef) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(
        predicate,
        Operator::IsDistinctFrom,
        lit(true),
    ))
}

/// Like [`evaluate_predicate`], but evaluates the right operand of `AND` and `OR` only for the rows
/// that the left operand does not decide.
fn evaluate_short_circuited(
    predicate: &PhysicalExprRef,
    input: &RecordBatch,
) -> Result<BooleanBuffer> {
    if input.num_rows() == 0 {
        return Ok(BooleanBuffer::new_unset(0));
    }
    let Some(binary) = predicate.downcast_ref::<BinaryExpr>() else {
        return evaluate_predicate(predicate, input);
    };
    let evaluate_left = || evaluate_short_circuited(binary.left(), input);
    let is_undecided = match binary.op() {
        Operator::And => evaluate_left()?,
        Operator::Or => !&evaluate_left()?,
        Operator::IsDistinctFrom if binary.right().eq(&lit(true)) => return Ok(!&evaluate_left()?),
        _ => return evaluate_predicate(predicate, input),
    };
    let rows = Selection::from_mask(&is_undecided);
    let right = evaluate_short_circuited(binary.right(), &rows.apply_to_batch(input)?)?;
    let mut flags = vec![*binary.op() == Operator::Or; input.num_rows()];
    for (row, flag) in is_undecided.set_indices().zip(&right) {
        flags[row] = flag;
    }
    Ok(simd::build_mask(&flags, |flag| flag))
}
