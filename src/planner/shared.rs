//! A logical subplan that is evaluated once, so that all of its copies return the same rows.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::common::plan::Plan;
use crate::exec::shared::{SharedExec, SharedState};

/// Blocks filter, limit and projection pushdown, because any copy may be the one that is executed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct SharedPlan {
    pub id: Uuid,
    pub input: LogicalPlan,
}

impl SharedPlan {
    pub fn wrap(input: LogicalPlan) -> LogicalPlan {
        Self::wrap_with_id(input, Uuid::new_v4())
    }

    pub fn wrap_with_id(input: LogicalPlan, id: Uuid) -> LogicalPlan {
        let node = Arc::new(Self { id, input });
        LogicalPlan::Extension(Extension { node })
    }

    pub fn downcast(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(Extension { node }) => node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

impl UserDefinedLogicalNodeCore for SharedPlan {
    fn name(&self) -> &str {
        "Shared"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Shared")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            id: self.id,
            input: inputs.swap_remove(0),
        })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}

/// Plans all copies of a [`SharedPlan`] in one query with the same [`SharedState`].
#[derive(Debug, Default)]
pub struct SharedPlanner(Mutex<HashMap<Uuid, Arc<SharedState>>>);

#[async_trait]
impl ExtensionPlanner for SharedPlanner {
    async fn plan_extension(
        &self,
        _planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _logical_inputs: &[&LogicalPlan],
        physical_inputs: &[Plan],
        _session: &dyn Session,
        _planning: &PhysicalPlanningContext,
    ) -> Result<Option<Plan>> {
        Ok(node.as_any().downcast_ref::<SharedPlan>().map(|shared| {
            let mut states = self.0.lock();
            let display_id = states.len() + 1;
            let create_state = || Arc::new(SharedState::new(shared.id, display_id));
            let state = Arc::clone(states.entry(shared.id).or_insert_with(create_state));
            Arc::new(SharedExec::new(Arc::clone(&physical_inputs[0]), state)) as _
        }))
    }
}
