//! The optimizer rule and query planner that distribute a session's plans over its cluster.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion_distributed::NetworkBoundaryExt;

use super::cluster::Cluster;
use super::exec::ClusterExec;
use super::serializable::create_validation_context;
use super::stage_planner::{StagePlanner, coalesce_partitions};
use super::worker_metrics::AnalyzeOptions;
use crate::common::config::Settings;
use crate::common::plan::Plan;
use crate::table::write::TableWriteExec;

/// Default input size per task. For smaller inputs, the startup cost of a task is likely to exceed
/// the benefit.
const DEFAULT_BYTES_PER_TASK: u64 = 16 << 20;

/// Returns `state` configured to use `cluster`, replacing any previous cluster.
pub fn with_cluster(mut state: SessionState, cluster: Cluster) -> SessionState {
    state.config_mut().set_extension(Arc::new(cluster.clone()));
    let rule = DistributeRule { cluster };
    let mut rules = state.physical_optimizers().to_vec();
    rules.retain(|other| other.name() != rule.name());
    rules.push(Arc::new(rule));
    let planner = DistributedAnalyzePlanner(Arc::clone(state.query_planner()));
    let session_id = state.session_id().to_owned();
    SessionStateBuilder::new_from_existing(state)
        .with_session_id(session_id)
        .with_physical_optimizer_rules(rules)
        .with_query_planner(Arc::new(planner))
        .build()
}

/// Splits the plan into stages. It is the last physical optimizer rule, so that a plain `EXPLAIN`
/// also shows the stages.
#[derive(Debug)]
struct DistributeRule {
    cluster: Cluster,
}

impl DistributeRule {
    fn distribute_query(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let bytes_per_task = Settings::from_config(config).bytes_per_task;
        let validation_context = create_validation_context(&plan)?;
        let stage_planner = StagePlanner {
            worker_count: self.cluster.get_available_workers().len().max(1),
            memory_limit: self.cluster.min_memory_limit(),
            bytes_per_task: bytes_per_task.unwrap_or(DEFAULT_BYTES_PER_TASK).max(1),
            validation_context: &validation_context,
        };
        let root_stage = stage_planner.plan_single_task(&coalesce_partitions(Arc::clone(&plan)))?;
        if !root_stage.exists(|node| Ok(node.is_network_boundary()))? {
            return Ok(plan);
        }
        Ok(Arc::new(ClusterExec::new(
            root_stage,
            self.cluster.clone(),
            None,
        )?))
    }
}

impl PhysicalOptimizerRule for DistributeRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if plan.exists(|node| Ok(node.is::<ClusterExec>()))? {
            return Ok(plan);
        }
        if !plan.exists(|node| Ok(node.is::<TableWriteExec>()))? {
            return self.distribute_query(plan, config);
        }
        // The writer itself runs on the client.
        let distribute_writer_input = |node: Plan| match node
            .downcast_ref()
            .is_some_and(|writer: &TableWriteExec| !writer.requires_local_execution)
        {
            true => node
                .map_children(|input| self.distribute_query(input, config).map(Transformed::yes)),
            false => Ok(Transformed::no(node)),
        };
        Ok(plan.transform_up(distribute_writer_input)?.data)
    }

    fn name(&self) -> &str {
        "distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Replaces `AnalyzeExec` with a `ClusterExec` that reports worker metrics. A rule cannot do this,
/// because `AnalyzeExec` is added after the optimizer rules have run.
#[derive(Debug)]
struct DistributedAnalyzePlanner(Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for DistributedAnalyzePlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = self.0.create_physical_plan(plan, session).await?;
        if let Some(analyze) = plan.downcast_ref::<AnalyzeExec>()
            && let Some(cluster_exec) = analyze.input().downcast_ref::<ClusterExec>()
        {
            return Ok(Arc::new(cluster_exec.with_analyze_options(
                AnalyzeOptions {
                    schema: analyze.schema(),
                    verbose: analyze.verbose(),
                },
            )?));
        }
        Ok(plan)
    }
}
