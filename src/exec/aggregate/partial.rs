//! The partial stage: raw rows to partial states. It never spills, because it can emit early.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::aggregates::AggregateOutputMode;
use datafusion::physical_plan::metrics::Time;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::aggregation::{Accumulators, Aggregation};
use super::aggregator::{HashAggregator, create_reservation};
use super::grouping_sets::{GroupingSetExpander, create_empty_input_states};
use crate::common::expr::evaluate_exprs;
use crate::kernel::select::gather::decode_dictionary;

/// Larger states no longer fit the CPU cache, so they are emitted early to free memory.
const MAX_STATE_BYTES: usize = 64 << 20;

/// `aggregation.schema` must be the schema of the partial states.
pub fn aggregate_partial(
    aggregation: Arc<Aggregation>,
    mut input: SendableRecordBatchStream,
    partition: usize,
    elapsed_compute: Time,
    context: &TaskContext,
) -> BoxStream<'static, Result<RecordBatch>> {
    let reservation = create_reservation(partition, context);
    let batch_size = context.session_config().batch_size();
    let options = &context.session_config().options().execution;
    let probe_row_count = options.skip_partial_aggregation_probe_rows_threshold;
    let max_groups_per_row = options.skip_partial_aggregation_probe_ratio_threshold;
    let has_grouping_sets = aggregation.group_by.has_grouping_set();
    let input_schema = input.schema();
    // Decoding the keys of every row would cost more than grouping by dictionary keys.
    let can_skip = !has_grouping_sets && !aggregation.has_only_dictionary_keys(&input_schema);
    let copy_count = match has_grouping_sets {
        true => GroupingSetExpander::MAX_COPY_COUNT,
        false => 1,
    };
    Box::pin(async_try_stream(move |mut emitter| async move {
        let (mut input_ended, mut is_reducing, mut is_input_empty) = (false, true, true);
        while !input_ended && is_reducing {
            let (mut aggregator, mut row_count) = (HashAggregator::new(&aggregation)?, 0);
            input_ended = loop {
                let Some(batch) = input.try_next().await? else {
                    break true;
                };
                if batch.num_rows() == 0 {
                    continue;
                }
                let _timer = elapsed_compute.timer();
                aggregator.update_batch(&batch)?;
                (row_count, is_input_empty) = (row_count + batch.num_rows(), false);
                is_reducing = !can_skip
                    || row_count < probe_row_count
                    || aggregator.group_count() as f64 <= max_groups_per_row * row_count as f64;
                let size = aggregator.allocated_bytes();
                if reservation.try_resize(size * copy_count).is_err()
                    || size > MAX_STATE_BYTES
                    || !is_reducing
                {
                    break false;
                }
            };
            let mut batches: Box<dyn Iterator<Item = Result<RecordBatch>> + Send> = {
                let (_timer, schema) = (elapsed_compute.timer(), Arc::clone(&aggregation.schema));
                match has_grouping_sets {
                    true => Box::new(GroupingSetExpander::new(
                        &aggregation,
                        aggregator,
                        batch_size,
                    )?),
                    false => Box::new(aggregator.into_batches(
                        AggregateOutputMode::Partial,
                        schema,
                        batch_size,
                    )?),
                }
            };
            while let Some(batch) = next_timed(&mut batches, &elapsed_compute) {
                emitter.emit(batch?).await;
            }
            reservation.free();
        }
        if has_grouping_sets && is_input_empty {
            for batch in create_empty_input_states(&aggregation, &input_schema)? {
                emitter.emit(batch).await;
            }
        }
        if !input_ended {
            let accumulators = Accumulators::new(&aggregation)?;
            while let Some(batch) = input.try_next().await? {
                let timer = elapsed_compute.timer();
                let states = convert_rows_to_states(&accumulators, &batch)?;
                timer.done();
                emitter.emit(states).await;
            }
        }
        Ok(())
    }))
}

/// Advances `iterator`, and adds the duration to `elapsed_compute`.
pub fn next_timed<T>(iterator: &mut impl Iterator<Item = T>, elapsed_compute: &Time) -> Option<T> {
    let _timer = elapsed_compute.timer();
    iterator.next()
}

/// Returns one partial state per row of `batch`.
fn convert_rows_to_states(accumulators: &Accumulators, batch: &RecordBatch) -> Result<RecordBatch> {
    let aggregation = &accumulators.aggregation;
    let keys = evaluate_exprs(&aggregation.group_by.input_exprs(), batch)?;
    let mut columns: Vec<_> = keys
        .iter()
        .map(decode_dictionary)
        .collect::<Result<_, _>>()?;
    for (index, state) in accumulators.states.iter().enumerate() {
        let (arguments, filter) = aggregation.evaluate_arguments(index, batch)?;
        columns.extend(state.convert_to_state(&arguments, filter.as_ref())?);
    }
    Ok(RecordBatch::try_new(
        Arc::clone(&aggregation.schema),
        columns,
    )?)
}
