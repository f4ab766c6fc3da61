//! Streaming aggregation of sorted rows: a group is emitted as soon as the key changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::compute::kernels::cmp::distinct;
use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::metrics::Time;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::aggregation::{Accumulators, Aggregation};
use crate::common::expr::evaluate_exprs;
use crate::kernel::select::gather::{Selection, new_batch_with_row_count};

pub fn aggregate_sorted(
    aggregation: Arc<Aggregation>,
    mut input: BoxStream<'static, Result<RecordBatch>>,
    elapsed_compute: Time,
) -> BoxStream<'static, Result<RecordBatch>> {
    Box::pin(async_try_stream(|mut emitter| async move {
        let mut aggregator = SortedAggregator {
            accumulators: Accumulators::new(&aggregation)?,
            open_key: None,
        };
        while let Some(batch) = input.try_next().await? {
            let timer = elapsed_compute.timer();
            let completed = aggregator.push_batch(&batch)?;
            timer.done();
            if let Some(groups) = completed {
                emitter.emit(groups).await;
            }
        }
        if let Some(key) = aggregator.open_key.take() {
            emitter.emit(aggregator.emit_groups(key)?).await;
        }
        Ok(())
    }))
}

struct SortedAggregator {
    accumulators: Accumulators,
    /// The key of group 0, which the next batch may continue.
    open_key: Option<Vec<ArrayRef>>,
}

impl SortedAggregator {
    /// Accumulates `batch` and returns the groups that it completed.
    fn push_batch(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        let row_count = batch.num_rows();
        if row_count == 0 {
            return Ok(None);
        }
        let keys = evaluate_exprs(&self.accumulators.aggregation.group_by.input_exprs(), batch)?;
        let row = |row| keys.iter().map(|key| key.slice(row, 1)).collect::<Vec<_>>();
        let open_key = self
            .open_key
            .replace(row(row_count - 1))
            .unwrap_or_else(|| row(0));

        // Compare each row's key with the previous row's. A difference ends the previous key's
        // group.
        let (mut previous_keys, mut boundaries) = (Vec::new(), BooleanBuffer::new_unset(row_count));
        for (open_key, key) in open_key.iter().zip(&keys) {
            let shifted = concat(&[open_key, &key.slice(0, row_count - 1)])?;
            boundaries = &boundaries | distinct(&shifted, key)?.values();
            previous_keys.push(shifted);
        }
        let mut group_index = 0;
        let next_group_index = |is_boundary| {
            group_index += usize::from(is_boundary);
            group_index
        };
        let group_indexes: Vec<usize> = boundaries.iter().map(next_group_index).collect();
        self.accumulators
            .update_batch(batch, &group_indexes, group_index + 1)?;
        if group_index == 0 {
            return Ok(None);
        }
        let completed = Selection::from_mask(&boundaries);
        let keys = previous_keys
            .iter()
            .map(|key| completed.apply_to_array(key))
            .collect::<Result<_, _>>()?;
        self.emit_groups(keys).map(Some)
    }

    /// Emits the first groups, whose keys are in `columns`.
    fn emit_groups(&mut self, mut columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let group_count = columns[0].len();
        for state in &mut self.accumulators.states {
            columns.push(state.evaluate(EmitTo::First(group_count))?);
        }
        Ok(new_batch_with_row_count(
            Arc::clone(&self.accumulators.aggregation.schema),
            columns,
            group_count,
        )?)
    }
}
