//! Executes a `SortExec` without a limit by [`ExternalSorter`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{TaskContext, async_try_stream};
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::common::memory::{MemoryBudget, compact_for_output};
use crate::common::sort::ExternalSorter;

pub fn sort_partition(
    sort: &SortExec,
    partition: usize,
    spill_metrics: SpillMetrics,
    elapsed_compute: Time,
    context: Arc<TaskContext>,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let mut input = sort.input().execute(partition, Arc::clone(&context))?;
    let budget = MemoryBudget::for_partition(sort, partition, &context);
    let mut sorter = ExternalSorter::new(
        input.schema(),
        sort.expr().clone(),
        budget,
        spill_metrics,
        &context,
    );
    Ok(Box::pin(async_try_stream(move |mut emitter| async move {
        while let Some(batch) = input.try_next().await? {
            let _timer = elapsed_compute.timer();
            sorter.push(batch).await?;
        }
        drop(input);
        let mut timer = elapsed_compute.timer();
        let mut sorted = sorter.finish().await?;
        while let Some(batch) = sorted.try_next().await? {
            let batch = compact_for_output(batch, &context);
            timer.stop();
            emitter.emit(batch).await;
            tokio::task::coop::consume_budget().await;
            timer.restart();
        }
        Ok(())
    })))
}
