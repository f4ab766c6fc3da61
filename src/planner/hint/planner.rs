//! Converts logical hint nodes to physical ones.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use log::warn;

use super::{HintExec, HintNode, JoinHint};
use crate::planner::shared::SharedPlanner;
use crate::planner::shared_cte::share_subplans;

/// DataFusion's physical planner, extended with hint nodes and shared plans.
#[derive(Debug)]
pub struct HintedQueryPlanner {
    /// The user's query planner, if any. A session has only one, so this planner delegates to it.
    custom_planner: Option<Arc<dyn QueryPlanner + Send + Sync>>,
}

impl HintedQueryPlanner {
    pub fn wrap_planner(planner: &Arc<dyn QueryPlanner + Send + Sync>) -> Self {
        // The default planner's type is private.
        let get_type_id = |planner: &dyn Any| planner.type_id();
        let default_state = SessionStateBuilder::new().build();
        let is_custom =
            get_type_id(planner.as_ref()) != get_type_id(default_state.query_planner().as_ref());
        Self {
            custom_planner: is_custom.then(|| Arc::clone(planner)),
        }
    }
}

#[async_trait]
impl QueryPlanner for HintedQueryPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(custom_planner) = &self.custom_planner else {
            let plan = share_subplans(plan, session, create_physical_planner).await?;
            return create_physical_planner()
                .create_physical_plan(&plan, session)
                .await;
        };
        let plan = JoinHint::remove_hint_nodes(plan.clone())?;
        if plan.transformed {
            warn!("join hints are ignored because the session has a custom QueryPlanner");
        }
        custom_planner
            .create_physical_plan(&plan.data, session)
            .await
    }
}

fn create_physical_planner() -> DefaultPhysicalPlanner {
    DefaultPhysicalPlanner::with_extension_planners(vec![
        Arc::new(HintPlanner),
        Arc::new(SharedPlanner::default()),
    ])
}

/// Converts a [`HintNode`] into a [`HintExec`].
#[derive(Debug)]
struct HintPlanner;

#[async_trait]
impl ExtensionPlanner for HintPlanner {
    async fn plan_extension(
        &self,
        _planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _logical_inputs: &[&LogicalPlan],
        physical_inputs: &[Arc<dyn ExecutionPlan>],
        _session: &dyn Session,
        _planning: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let hint_node = node.as_any().downcast_ref::<HintNode>();
        Ok(hint_node.map(|hint_node| {
            Arc::new(HintExec::new(
                hint_node.hint,
                Arc::clone(&physical_inputs[0]),
            )) as _
        }))
    }
}
