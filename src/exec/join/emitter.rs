//! Coalesces a join's output into full batches and emits them.

use std::future::Future;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, TryEmitter, async_try_stream};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use super::JoinMetrics;
use crate::common::memory::compact_for_output;
use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::select::gather::new_batch_with_row_count;

/// The producer side of one output stream. It also records the join's compute time, which excludes
/// waiting for the input or the consumer.
pub struct JoinEmitter {
    pub metrics: Arc<JoinMetrics>,
    pub context: Arc<TaskContext>,
    pub batch_size: usize,
    emitter: TryEmitter<RecordBatch, DataFusionError>,
    coalescer: Option<BatchCoalescer>,
    compute_start: Instant,
}

impl JoinEmitter {
    /// Returns a stream of the batches that `join` pushes. `join` runs only while the stream is
    /// polled.
    pub fn create_stream<F>(
        schema: &SchemaRef,
        metrics: &Arc<JoinMetrics>,
        context: &Arc<TaskContext>,
        join: impl FnOnce(Self) -> F + Send + 'static,
    ) -> SendableRecordBatchStream
    where
        F: Future<Output = Result<Self>> + Send + 'static,
    {
        let (metrics, context) = (Arc::clone(metrics), Arc::clone(context));
        let batch_size = context.session_config().batch_size();
        // Concatenating dictionaries would cost more than emitting small batches.
        let mut types = schema.fields().iter().map(|field| field.data_type());
        let should_coalesce =
            types.len() > 0 && !types.any(|t| matches!(t, DataType::Dictionary(..)));
        let coalescer = should_coalesce.then(|| {
            BatchCoalescer::new(Arc::clone(schema), batch_size)
                .with_biggest_coalesce_batch_size(Some(batch_size / 8))
        });
        let batches = async_try_stream(move |emitter| async move {
            let output = Self {
                metrics,
                context,
                batch_size,
                emitter,
                coalescer,
                compute_start: Instant::now(),
            };
            join(output).await?.finish().await
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(schema), batches))
    }

    pub async fn push_batch(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.coalescer {
            _ if batch.num_rows() == 0 => {}
            Some(coalescer) => {
                // A large batch bypasses the coalescer without a copy, so flush first to preserve
                // the order.
                if batch.num_rows() > self.batch_size / 8 {
                    coalescer.finish_buffered_batch()?;
                }
                coalescer.push_batch(batch)?;
                self.emit_completed_batches().await;
            }
            None => self.emit_batch(batch).await,
        }
        Ok(())
    }

    /// Pushes `row_count` rows with no columns, as for `count(*)`.
    pub async fn push_row_count(&mut self, schema: &SchemaRef, row_count: usize) -> Result<()> {
        for range in chunk_ranges(row_count, self.batch_size) {
            self.push_batch(new_batch_with_row_count(
                Arc::clone(schema),
                Vec::new(),
                range.len(),
            )?)
            .await?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// Reads the next batch of `input`, excluding the wait from the compute time.
    pub async fn next_input_batch(
        &mut self,
        input: &mut SendableRecordBatchStream,
    ) -> Result<Option<RecordBatch>> {
        self.await_untimed(input.try_next()).await
    }

    /// Awaits `future`, excluding the wait from the compute time.
    pub async fn await_untimed<T>(&mut self, future: impl Future<Output = T>) -> T {
        self.record_compute_time();
        let value = future.await;
        self.compute_start = Instant::now();
        value
    }

    async fn finish(mut self) -> Result<()> {
        if let Some(coalescer) = &mut self.coalescer {
            coalescer.finish_buffered_batch()?;
        }
        self.emit_completed_batches().await;
        self.record_compute_time();
        self.metrics.baseline.done();
        Ok(())
    }

    async fn emit_completed_batches(&mut self) {
        while let Some(batch) = self
            .coalescer
            .as_mut()
            .and_then(BatchCoalescer::next_completed_batch)
        {
            self.emit_batch(batch).await;
        }
    }

    async fn emit_batch(&mut self, batch: RecordBatch) {
        let batch = compact_for_output(batch, &self.context);
        self.metrics.baseline.record_output(batch.num_rows());
        self.metrics.actual_rows.add(batch.num_rows());
        self.metrics.baseline.output_batches().add(1);
        self.record_compute_time();
        self.emitter.emit(batch).await;
        self.compute_start = Instant::now();
    }

    fn record_compute_time(&self) {
        self.metrics
            .baseline
            .elapsed_compute()
            .add_elapsed(self.compute_start);
    }
}
