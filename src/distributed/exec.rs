//! The root operator of a distributed plan.

use std::fmt::{self, Formatter};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    ReplaceChildrenOptions,
};
use datafusion_distributed::{
    DistributedExec, DistributedExt, NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse,
    RouteTasksHandler, Stage,
};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc::unbounded_channel;
use url::Url;
use uuid::Uuid;

use super::client::WorkerClientResolver;
use super::cluster::Cluster;
use super::codecs::register_codecs;
use super::functions::collect_hive_functions;
use super::query_execution::QueryExecution;
use super::task_config::TaskConfig;
use super::worker_metrics::AnalyzeOptions;
use crate::common::plan::{
    Plan, expect_children, fmt_explain_fields, impl_with_new_children,
    unknown_partitioning_properties,
};
use crate::scan::{TableScanExec, find_violating_file};

/// Runs its input's stages on the available workers, and fails as soon as any worker fails.
#[derive(Clone, Debug)]
pub(super) struct ClusterExec {
    /// The final stage, which runs on the client.
    root_stage: Plan,
    cluster: Cluster,
    /// Set when this node replaces `AnalyzeExec`, which cannot collect worker metrics.
    analyze_options: Option<AnalyzeOptions>,
    properties: Arc<PlanProperties>,
}

impl ClusterExec {
    pub fn new(
        root_stage: Plan,
        cluster: Cluster,
        analyze_options: Option<AnalyzeOptions>,
    ) -> Result<Self> {
        let properties = match &analyze_options {
            Some(analyze_options) => {
                unknown_partitioning_properties(Arc::clone(&analyze_options.schema), 1)
            }
            None => Arc::clone(root_stage.properties()),
        };
        Ok(Self {
            root_stage: assign_stage_ids(root_stage)?,
            cluster,
            analyze_options,
            properties,
        })
    }

    pub fn with_analyze_options(&self, analyze_options: AnalyzeOptions) -> Result<Self> {
        Self::new(
            Arc::clone(&self.root_stage),
            self.cluster.clone(),
            Some(analyze_options),
        )
    }

    fn execute_query(self, context: Arc<TaskContext>) -> impl Stream<Item = Result<RecordBatch>> {
        async_try_stream(|mut emitter| async move {
            self.cluster.roll_call().await?;
            let (error_sender, mut error_receiver) = unbounded_channel();
            let options = context.session_config().options();
            let task_config = TaskConfig::new(
                options,
                self.cluster.store_options(),
                collect_hive_functions(&self.root_stage)?,
            );
            let execution = Arc::new(QueryExecution::new(&task_config, error_sender)?);
            // Workers identify a task by its query id, so each execution needs a new id.
            let root_stage = assign_stage_ids(Arc::clone(&self.root_stage))?;
            let plan: Plan =
                Arc::new(DistributedExec::new(root_stage).with_metrics_collection(true));
            let mut batches = plan.execute(0, self.create_task_context(&execution, &context))?;
            let result = loop {
                let next = tokio::select! {
                    biased;
                    Some(error) = error_receiver.recv() => Err(error),
                    next = batches.try_next() => next,
                };
                match next {
                    Ok(Some(_)) if self.analyze_options.is_some() => {}
                    Ok(Some(batch)) => emitter.emit(batch).await,
                    end_result => break end_result,
                }
            };
            drop(batches);
            if let Err(error) = result {
                return Err(self.handle_query_failure(error, &context).await);
            }
            if let Some(analyze_options) = &self.analyze_options {
                emitter
                    .emit(
                        execution
                            .worker_metrics
                            .to_batch(plan, analyze_options)
                            .await?,
                    )
                    .await;
            }
            Ok(())
        })
    }

    /// Returns a copy of `context` with the codec, task router and channel resolver that
    /// datafusion-distributed requires.
    fn create_task_context(
        &self,
        execution: &Arc<QueryExecution>,
        context: &TaskContext,
    ) -> Arc<TaskContext> {
        let mut workers = self.cluster.get_available_workers();
        // Starts at a random worker, so that stages with few tasks do not all run on the first one.
        let rotation = Uuid::new_v4().as_u128() as usize % workers.len().max(1);
        workers.rotate_left(rotation);
        let mut config = context.session_config().clone();
        register_codecs(&mut config, Arc::default());
        config.set_distributed_route_tasks_handler(RoundRobinTaskRouter(workers));
        config.set_distributed_channel_resolver(WorkerClientResolver {
            connections: Arc::clone(&self.cluster.connections),
            execution: Some(Arc::clone(execution)),
        });
        Arc::new(TaskContext::new(
            context.task_id(),
            context.session_id(),
            config,
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        ))
    }

    /// Records unavailable workers and files that violate their layout, so that the next query
    /// avoids them. Returns the health check's error if there is one, otherwise `error`.
    async fn handle_query_failure(
        &self,
        error: DataFusionError,
        context: &Arc<TaskContext>,
    ) -> DataFusionError {
        if let Err(worker_error) = self.cluster.roll_call().await {
            log::debug!("distributed query failed: {error}");
            return worker_error;
        }
        let Some(path) = find_violating_file(&error) else {
            return error;
        };
        let mut nodes = vec![&self.root_stage];
        while let Some(node) = nodes.pop() {
            nodes.extend(node.children());
            let scan = node.downcast_ref::<TableScanExec>();
            if let Some(scan) = scan.filter(|scan| scan.bucket_partitioning().is_some()) {
                scan.validate_file(path, context).await;
            }
        }
        error
    }
}

/// Numbers the stages bottom-up and assigns them a new query id.
fn assign_stage_ids(plan: Plan) -> Result<Plan> {
    let (query_id, mut stage_count) = (Uuid::new_v4(), 0);
    let numbered = plan.transform_up(|node| {
        let Some(boundary) = node.as_network_boundary() else {
            return Ok(Transformed::no(node));
        };
        let mut stage = boundary.input_stage().clone();
        if let Stage::Local(stage) = &mut stage {
            stage_count += 1;
            (stage.query_id, stage.num) = (query_id, stage_count);
        }
        Ok(Transformed::yes(boundary.with_input_stage(stage)? as Plan))
    });
    Ok(numbered?.data)
}

/// Routes task `i` of every stage to the same worker, so that rows exchanged between those tasks do
/// not cross the network.
struct RoundRobinTaskRouter(Vec<Url>);

impl RouteTasksHandler for RoundRobinTaskRouter {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        let urls = self.0.iter().cycle().take(event.task_count).cloned();
        Some(Ok(RouteTasksEventResponse::new(urls.collect())))
    }
}

impl DisplayAs for ClusterExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut Formatter) -> fmt::Result {
        let fields = vec![(
            "workers",
            self.cluster.get_available_workers().len().to_string(),
        )];
        fmt_explain_fields(self.name(), &[fields], format, f)
    }
}

impl ExecutionPlan for ClusterExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.root_stage]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    impl_with_new_children!();

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Plan>,
        _: ReplaceChildrenOptions,
    ) -> Result<Plan> {
        let [root_stage] = expect_children(children)?;
        let (cluster, analyze_options) = (self.cluster.clone(), self.analyze_options.clone());
        Ok(Arc::new(Self::new(root_stage, cluster, analyze_options)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if partition > 0 {
            return internal_err!("ClusterExec has no partition {partition}");
        }
        let batches = self.clone().execute_query(context).boxed();
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
