//! Emits the unmatched, semi and mark rows of one side, once their match flags are final.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion::common::{JoinSide, Result};

use super::columns::select_rows;
use super::{BuildSide, JoinEmitter, JoinSpec};
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::select::gather::{Selection, new_batch_with_row_count};

/// Emits the unmatched, semi or mark rows of `batch`, given its `matched` flags.
pub async fn emit_final_probe_rows(
    spec: &JoinSpec,
    batch: &RecordBatch,
    matched: &BooleanBuffer,
    output: &mut JoinEmitter,
) -> Result<()> {
    let is_complete = spec.emits_pairs() && matched.count_set_bits() == matched.len();
    if spec.needs_match_flags(JoinSide::Right) && !is_complete {
        output
            .push_batch(build_single_side_batch(
                spec,
                JoinSide::Right,
                batch.columns(),
                matched,
            )?)
            .await?;
    }
    Ok(())
}

impl BuildSide {
    /// Emits the unmatched, semi or mark rows of the build side. All probers must have been
    /// dropped.
    pub async fn emit_final_build_rows(&self, output: &mut JoinEmitter) -> Result<()> {
        if !self.spec.needs_match_flags(JoinSide::Left) {
            return Ok(());
        }
        let matched = self.take_matched_rows();
        for range in chunk_ranges(self.row_count, output.batch_size) {
            let (offset, len) = (range.start, range.len());
            let columns: Vec<_> = self
                .columns
                .iter()
                .map(|column| column.slice(offset, len))
                .collect();
            output
                .push_batch(build_single_side_batch(
                    &self.spec,
                    JoinSide::Left,
                    &columns,
                    &matched.slice(offset, len),
                )?)
                .await?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

/// Builds the final rows of `side` from its `matched` flags, with NULLs in the other side's
/// columns.
fn build_single_side_batch(
    spec: &JoinSpec,
    side: JoinSide,
    columns: &[ArrayRef],
    matched: &BooleanBuffer,
) -> Result<RecordBatch> {
    let rows = match (spec.emits_matched(side), spec.emits_unmatched(side)) {
        (true, true) => Selection::all(matched.len()),
        (true, false) => Selection::from_mask(matched),
        (false, _) => Selection::from_mask(&!matched),
    };
    let columns = spec
        .output
        .iter()
        .zip(spec.schema.fields())
        .map(|(source, field)| match source.side {
            JoinSide::None => Ok(Arc::new(BooleanArray::new(matched.clone(), None)) as ArrayRef),
            source_side if source_side == side => {
                select_rows(&columns[source.index], &rows, field.data_type())
            }
            _ => Ok(new_null_array(field.data_type(), rows.len())),
        });
    Ok(new_batch_with_row_count(
        Arc::clone(&spec.schema),
        columns.collect::<Result<_>>()?,
        rows.len(),
    )?)
}
