//! Wraps a built-in physical optimizer rule in a workaround.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::common::plan::Plan;

/// Applies a built-in rule to a plan.
pub type ApplyRule<'a> = &'a dyn Fn(Plan, &ConfigOptions) -> Result<Plan>;

pub type Patch = fn(Plan, &ConfigOptions, ApplyRule) -> Result<Plan>;

/// A built-in `rule` wrapped by the workaround `patch`.
#[derive(Debug)]
pub struct PatchedRule {
    pub rule: PhysicalRule,
    pub patch: Patch,
}

impl PhysicalOptimizerRule for PatchedRule {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        (self.patch)(plan, config, &|plan, config| {
            self.rule.optimize(plan, config)
        })
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}

pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
