//! `EXPLAIN ANALYZE` output for distributed queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::async_try_stream;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion_distributed::{
    DistributedMetricsFormat, NetworkBoundaryExt, TaskMetrics, WorkerToCoordinatorMsg,
    display_plan_ascii, rewrite_distributed_plan_with_metrics,
};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::common::plan::Plan;

type WorkerMessageStream = BoxStream<'static, Result<WorkerToCoordinatorMsg>>;

/// The output schema and options of an `EXPLAIN ANALYZE`.
#[derive(Clone, Debug)]
pub(super) struct AnalyzeOptions {
    pub schema: SchemaRef,
    pub verbose: bool,
}

/// Task and row counts, keyed by worker address.
#[derive(Default)]
pub(super) struct WorkerMetrics(Mutex<BTreeMap<String, WorkerTotals>>);

#[derive(Default)]
struct WorkerTotals {
    task_count: usize,
    rows_read: usize,
}

impl WorkerMetrics {
    /// Forwards the `messages` of the task that runs `plan`, and records its metrics under
    /// `worker`.
    pub fn collect_task_metrics(
        self: &Arc<Self>,
        worker: String,
        plan: Plan,
        mut messages: WorkerMessageStream,
    ) -> WorkerMessageStream {
        let worker_metrics = Arc::clone(self);
        Box::pin(async_try_stream(|mut emitter| async move {
            let nodes = collect_pre_order(&plan);
            // A task whose output is never read sends no metrics. Defaults to empty metrics,
            // because the client would otherwise wait indefinitely.
            let mut metrics = TaskMetrics {
                pre_order_plan_metrics: vec![MetricsSet::new(); nodes.len()],
                task_metrics: MetricsSet::new(),
            };
            while let Some(message) = messages.try_next().await? {
                match message {
                    WorkerToCoordinatorMsg::TaskMetrics(reported_metrics) => {
                        metrics = reported_metrics
                    }
                    other => emitter.emit(other).await,
                }
            }
            let row_counts = (nodes.iter().zip(&metrics.pre_order_plan_metrics))
                .filter(|(node, _)| node.children().is_empty() && !node.is_network_boundary())
                .filter_map(|(_, metrics)| metrics.output_rows());
            worker_metrics.record_task(worker, row_counts.sum());
            emitter
                .emit(WorkerToCoordinatorMsg::TaskMetrics(metrics))
                .await;
            Ok(())
        }))
    }

    fn record_task(&self, worker: String, rows_read: usize) {
        let mut workers = self.0.lock();
        let totals = workers.entry(worker).or_default();
        totals.task_count += 1;
        totals.rows_read += rows_read;
    }

    /// Builds the `EXPLAIN ANALYZE` result for `plan`, which must have finished executing.
    pub async fn to_batch(
        &self,
        plan: Plan,
        analyze_options: &AnalyzeOptions,
    ) -> Result<RecordBatch> {
        let format = match analyze_options.verbose {
            true => DistributedMetricsFormat::PerTask,
            false => DistributedMetricsFormat::Aggregated,
        };
        let plan = rewrite_distributed_plan_with_metrics(plan, format).await?;
        let metrics = collect_pre_order(&plan)
            .into_iter()
            .filter_map(|node| node.metrics());
        let metrics = metrics.collect_vec();
        let sum_metric = |name: &str| -> usize {
            let values = metrics.iter().flat_map(MetricsSet::iter).map(|m| m.value());
            let matching = values.filter(|value| value.name() == name);
            matching.map(|value| value.as_usize()).sum()
        };
        let (row_bytes, plan_bytes) = (
            sum_metric("bytes_transferred"),
            sum_metric("plan_bytes_sent"),
        );
        let format_worker = |(
            name,
            WorkerTotals {
                task_count,
                rows_read,
            },
        ): (&String, &WorkerTotals)| {
            format!("{name}: tasks={task_count}, rows_read={rows_read}")
        };
        let lines = [
            ("Plan with Metrics", display_plan_ascii(plan.as_ref(), true)),
            (
                "Workers",
                self.0.lock().iter().map(format_worker).join("\n"),
            ),
            (
                "Bytes Sent",
                format!("rows={row_bytes}, plans={plan_bytes}"),
            ),
        ];
        let (titles, texts): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
        let columns = [StringArray::from(titles), StringArray::from(texts)];
        let columns = columns.map(|column| Arc::new(column) as ArrayRef).into();
        Ok(RecordBatch::try_new(
            Arc::clone(&analyze_options.schema),
            columns,
        )?)
    }
}

fn collect_pre_order(plan: &Plan) -> Vec<&Plan> {
    let descendants = plan.children().into_iter().flat_map(collect_pre_order);
    std::iter::once(plan).chain(descendants).collect()
}
