//! One execution of a plan on a cluster.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion_distributed::{MaybeEncoded, SetPlanRequest};
use tokio::sync::mpsc::UnboundedSender;
use tonic::codegen::http::HeaderMap;

use super::task_config::TaskConfig;
use super::task_splits;
use super::worker_metrics::WorkerMetrics;
use crate::common::plan::Plan;

/// State shared by all `WorkerClient`s of one query execution.
pub(super) struct QueryExecution {
    config_headers: HeaderMap,
    error_sender: UnboundedSender<DataFusionError>,
    pub worker_metrics: Arc<WorkerMetrics>,
}

impl QueryExecution {
    pub fn new(
        task_config: &TaskConfig,
        error_sender: UnboundedSender<DataFusionError>,
    ) -> Result<Self> {
        Ok(Self {
            config_headers: task_config.to_headers()?,
            error_sender,
            worker_metrics: Arc::default(),
        })
    }

    /// Specializes the stage plan in `request` for its task and adds the task configuration to
    /// `headers`. Also returns the specialized plan.
    pub fn prepare_task_request(
        &self,
        mut headers: HeaderMap,
        mut request: SetPlanRequest,
        context: &TaskContext,
    ) -> Result<(HeaderMap, SetPlanRequest, Plan)> {
        let MaybeEncoded::Decoded(stage) = &request.plan else {
            return internal_err!("the stage plan was serialized before split assignment");
        };
        let task = task_splits::StageTask {
            index: request.task_key.task_number,
            count: request.task_count,
        };
        let plan =
            task.specialize_for_task(Arc::clone(stage), context.session_config().options())?;
        request.plan = MaybeEncoded::Decoded(Arc::clone(&plan));
        headers.extend(self.config_headers.clone());
        Ok((headers, request, plan))
    }

    /// Fails the query immediately, and returns a copy of `error`. datafusion-distributed would
    /// report the error only after waiting for the output rows.
    pub fn abort_query(&self, error: DataFusionError) -> DataFusionError {
        let copy = DataFusionError::Execution(error.to_string());
        let _ = self.error_sender.send(error);
        copy
    }
}
