//! The stages that emit final values. If the groups do not fit in memory, their states and the
//! remaining input go to `AggregateExec`, which spills.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateMode, AggregateOutputMode,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricValue, Time};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::aggregation::{Aggregation, create_stage};
use super::aggregator::{HashAggregator, create_reservation};
use super::partial::{aggregate_partial, next_timed};
use crate::common::plan::unknown_partitioning_properties;
use crate::common::reservation::get_pool_limit;
use crate::exec::replay::ReplayExec;

/// Executes `aggregate`, whose output mode must be final.
pub fn aggregate_complete(
    aggregate: &AggregateExec,
    partition: usize,
    metrics: ExecutionPlanMetricsSet,
    elapsed_compute: Time,
    context: Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let mut stage = CompleteStage {
        aggregate: aggregate.clone(),
        input: aggregate.input().execute(partition, Arc::clone(&context))?,
        has_raw_input: aggregate.mode().input_mode() == AggregateInputMode::Raw,
        partition,
        elapsed_compute: elapsed_compute.clone(),
        context: Arc::clone(&context),
    };
    let mut aggregation = Aggregation::from_aggregate_exec(aggregate, aggregate.schema());
    if aggregation.group_by.has_grouping_set() {
        stage = stage.with_state_input()?;
        aggregation = Arc::new(Aggregation {
            group_by: aggregation.group_by.as_final(),
            ..Arc::unwrap_or_clone(aggregation)
        });
    }
    let reservation = create_reservation(partition, &context);
    let batch_size = context.session_config().batch_size();
    // The states are not reserved while `AggregateExec` reads them, so they are limited to a
    // fraction of the pool.
    let partition_count = aggregate.input().output_partitioning().partition_count();
    let max_bytes = get_pool_limit(&**context.memory_pool()) / 4 / partition_count.max(1);
    Ok(Box::pin(async_try_stream(move |mut emitter| async move {
        let mut aggregator = HashAggregator::new(&aggregation)?;
        while let Some(batch) = stage.input.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let timer = elapsed_compute.timer();
            if stage.has_raw_input {
                aggregator.update_batch(&batch)?;
            } else {
                let (keys, states) = batch.columns().split_at(aggregation.group_by.expr().len());
                aggregator.merge_states(keys, states)?;
            }
            timer.done();
            let size = aggregator.allocated_bytes();
            if size > max_bytes || aggregator.is_full() || reservation.try_resize(size).is_err() {
                drop((reservation, batch));
                let mut output = stage.execute_builtin(aggregator, &metrics)?;
                while let Some(batch) = output.try_next().await? {
                    emitter.emit(batch).await;
                }
                return Ok(());
            }
        }
        // Releases the resources of the input.
        drop(stage);
        let timer = elapsed_compute.timer();
        let schema = Arc::clone(&aggregation.schema);
        let mut batches =
            aggregator.into_batches(AggregateOutputMode::Final, schema, batch_size)?;
        timer.done();
        while let Some(batch) = next_timed(&mut batches, &elapsed_compute) {
            emitter.emit(batch?).await;
        }
        Ok(())
    })))
}

struct CompleteStage {
    aggregate: AggregateExec,
    input: SendableRecordBatchStream,
    has_raw_input: bool,
    partition: usize,
    elapsed_compute: Time,
    context: Arc<TaskContext>,
}

impl CompleteStage {
    /// Passes raw input through a partial stage.
    fn with_state_input(mut self) -> Result<Self> {
        if std::mem::take(&mut self.has_raw_input) {
            let raw_input = Arc::clone(self.aggregate.input());
            let schema = create_stage(&self.aggregate, AggregateMode::Partial, raw_input)?.schema();
            let states = aggregate_partial(
                Aggregation::from_aggregate_exec(&self.aggregate, Arc::clone(&schema)),
                self.input,
                self.partition,
                self.elapsed_compute.clone(),
                &self.context,
            );
            self.input = Box::pin(RecordBatchStreamAdapter::new(schema, states));
        }
        Ok(self)
    }

    /// Runs `AggregateExec` on the states of `aggregator` and the remaining input, and registers
    /// its spill metrics in `metrics`.
    fn execute_builtin(
        self,
        aggregator: HashAggregator,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let Self {
            aggregate,
            input,
            context,
            ..
        } = self.with_state_input()?;
        let (schema, batch_size) = (input.schema(), context.session_config().batch_size());
        let states = aggregator.into_batches(
            AggregateOutputMode::Partial,
            Arc::clone(&schema),
            batch_size,
        )?;
        // `Chain` drops the states once they are consumed.
        let states = futures::stream::iter(states).chain(input);
        let source =
            ReplayExec::create_plan(unknown_partitioning_properties(schema, 1), states.boxed());
        let builtin = create_stage(&aggregate, AggregateMode::Final, source)?;
        let output = builtin.execute(0, context)?;
        for metric in builtin.metrics().unwrap_or_default().iter() {
            use MetricValue::{SpillCount, SpilledBytes, SpilledRows};
            if matches!(
                metric.value(),
                SpillCount(_) | SpilledBytes(_) | SpilledRows(_)
            ) {
                metrics.register(Arc::clone(metric));
            }
        }
        Ok(output)
    }
}
