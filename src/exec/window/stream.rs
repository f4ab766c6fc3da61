//! Buffers sorted rows until their window partitions are complete.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{LexicographicalComparator, SortColumn, concat_batches};
use datafusion::common::Result;
use datafusion::execution::{TaskContext, async_try_stream};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::frames::PartitionedBatch;
use super::function::WindowFunction;
use crate::common::expr::evaluate_exprs;
use crate::common::memory::{BufferedBatches, MemoryBudget, compact_for_output};
use crate::common::plan::{Plan, replace_child};
use crate::exec::replay::ReplayExec;
use crate::kernel::select::gather::split_batch;

/// Executes a built-in window operator.
pub struct WindowEvaluator {
    builtin: Plan,
    exprs: Vec<Arc<dyn WindowExpr>>,
    functions: Vec<WindowFunction>,
}

impl WindowEvaluator {
    /// Returns `None` unless `plan` is a supported window operator.
    pub fn try_new(plan: &Plan) -> Option<Self> {
        let exprs = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(window) if window.input_order_mode != InputOrderMode::Sorted => return None,
            Some(window) => window.window_expr(),
            None => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let first = exprs.first()?;
        let create_function = |expr: &Arc<dyn WindowExpr>| {
            let has_same_keys =
                expr.partition_by() == first.partition_by() && expr.order_by() == first.order_by();
            // `WindowAggExec` would evaluate any function in this way, after buffering all rows.
            (WindowFunction::try_new(&**expr).or(plan
                .is::<WindowAggExec>()
                .then_some(WindowFunction::Builtin)))
            .filter(|_| has_same_keys)
        };
        Some(Self {
            builtin: Arc::clone(plan),
            functions: exprs.iter().map(create_function).collect::<Option<_>>()?,
            exprs: exprs.to_vec(),
        })
    }

    pub fn execute(
        self,
        partition: usize,
        elapsed_compute: Time,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let child = Arc::clone(self.builtin.children()[0]);
        let mut input = child.execute(partition, Arc::clone(&context))?;
        let budget = MemoryBudget::for_partition(&*self.builtin, partition, &context);
        let batch_size = context.session_config().batch_size();
        Ok(Box::pin(async_try_stream(move |mut emitter| async move {
            let (mut pending, mut input_ended) = (BufferedBatches::new(budget), false);
            while !input_ended {
                let batch = input.try_next().await?;
                input_ended = batch.is_none();
                let timer = elapsed_compute.timer();
                let batch = batch.unwrap_or_else(|| RecordBatch::new_empty(child.schema()));
                let split_row = self.find_last_partition_start(&batch)?;
                let mut output = None;
                if split_row > 0 || input_ended && pending.row_count > 0 {
                    let mut batches = pending.take_batches();
                    batches.push(batch.slice(0, split_row));
                    let complete = concat_batches(&child.schema(), &batches)?;
                    drop(batches);
                    output = Some(self.evaluate_partitions(&complete)?);
                }
                timer.done();
                for batch in output
                    .into_iter()
                    .flat_map(|batch| split_batch(batch, batch_size))
                {
                    emitter.emit(compact_for_output(batch, &context)).await;
                }
                let fits = pending.push(batch.slice(split_row, batch.num_rows() - split_row));
                if !fits && !input_ended && self.builtin.is::<BoundedWindowAggExec>() {
                    // That operator is slower, but buffers only the rows of a frame.
                    let rows = stream::iter(pending.take_batches()).map(Ok).chain(input);
                    drop(pending);
                    let source =
                        ReplayExec::create_plan(Arc::clone(child.properties()), rows.boxed());
                    let mut output =
                        replace_child(&self.builtin, 0, source)?.execute(partition, context)?;
                    while let Some(batch) = output.try_next().await? {
                        emitter.emit(batch).await;
                    }
                    break;
                }
            }
            Ok(())
        })))
    }

    /// Returns the first row of `batch` that is in the same window partition as its last row.
    fn find_last_partition_start(&self, batch: &RecordBatch) -> Result<usize> {
        let Some(last_row) = batch.num_rows().checked_sub(1) else {
            return Ok(0);
        };
        let keys = evaluate_exprs(self.exprs[0].partition_by(), batch)?.into_iter();
        let keys: Vec<_> = keys
            .map(|values| SortColumn {
                values,
                options: None,
            })
            .collect();
        let comparator = LexicographicalComparator::try_new(&keys)?;
        let (mut low, mut high) = (0, last_row);
        while low < high {
            let middle = low.midpoint(high);
            match comparator.compare(middle, last_row).is_eq() {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        Ok(low)
    }

    /// Appends the value of each function to the columns of `batch`.
    fn evaluate_partitions(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = PartitionedBatch::try_new(batch, &*self.exprs[0])?;
        let mut columns = batch.columns().to_vec();
        for (function, expr) in self.functions.iter().zip(&self.exprs) {
            columns.push(function.evaluate(&**expr, &rows)?);
        }
        Ok(RecordBatch::try_new(self.builtin.schema(), columns)?)
    }
}
