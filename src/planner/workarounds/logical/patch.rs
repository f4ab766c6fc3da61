//! Wraps a built-in logical optimizer rule in a workaround.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// Applies a built-in rule to a node or, for a rule without an apply order, to a plan.
pub type ApplyRule<'a> = &'a dyn Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

pub type Patch = fn(LogicalPlan, ApplyRule) -> Result<Transformed<LogicalPlan>>;

/// A built-in `rule` wrapped by the workaround `patch`.
#[derive(Debug)]
pub struct PatchedRule {
    pub rule: LogicalRule,
    pub patch: Patch,
}

impl OptimizerRule for PatchedRule {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        (self.patch)(plan, &|plan| self.rule.rewrite(plan, config))
    }
}

pub type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
