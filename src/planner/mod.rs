//! Join strategy and build side selection, and the passes that complete the physical plan.
//!
//! Two rules run before and after DataFusion's built-in ones. [`ChooseJoins`] runs before any
//! `RepartitionExec` is inserted, and substitutes this crate's operators. [`FinishJoins`] runs
//! after every rule that moves operators, because those rules would not preserve its changes.
//!
//! | Rule | Steps |
//! | --- | --- |
//! | [`ChooseJoins`] | `scan_replacement`, `sampling`, `join_order`, `strategy`, `bucket_aggregate`, `bucket_window` |
//! | [`FinishJoins`] | `bucket_partitioning`, `runtime_filters`, `dictionary_encoding`, `fusion`, `specialization` |

mod bucket_aggregate;
mod bucket_partitioning;
mod bucket_window;
mod dictionary_encoding;
mod fusion;
pub(crate) mod hint;
mod join_order;
mod keyless_join;
pub mod properties;
mod runtime_filters;
mod sampling;
pub mod scan_replacement;
mod shared;
mod shared_cte;
mod specialization;
pub(crate) mod statistics;
mod strategy;
pub(crate) mod subquery;
pub(crate) mod workarounds;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use properties::column_mapping::get_window_functions;
use workarounds::physical::PhysicalRule;
use workarounds::physical::parquet_statistics::BuiltinStatisticsRule;

use crate::common::config::Settings;
use crate::common::plan::{Plan, rewrite_up};
use crate::scan::PinRemoteFiles;

/// Inserts this crate's physical optimizer rules into `rules` and applies the workarounds to the
/// built-in ones. Returns `rules` unchanged if it already contains [`ChooseJoins`].
pub fn add_physical_rules(
    mut rules: Vec<PhysicalRule>,
    runtime: Arc<RuntimeEnv>,
) -> Vec<PhysicalRule> {
    let find_rule_index = |rules: &[PhysicalRule], anchor: &dyn PhysicalOptimizerRule| {
        rules.iter().position(|rule| rule.name() == anchor.name())
    };
    let choose_joins = ChooseJoins::new(runtime);
    if find_rule_index(&rules, &choose_joins).is_some() {
        return rules;
    }
    let join_selection_index = find_rule_index(&rules, &JoinSelection::new()).unwrap_or(0);
    rules.insert(join_selection_index, Arc::new(choose_joins));
    rules.insert(0, Arc::new(BuiltinStatisticsRule::PlanStatistics));
    let sanity_check_index =
        find_rule_index(&rules, &SanityCheckPlan::new()).unwrap_or(rules.len());
    rules.splice(
        sanity_check_index..sanity_check_index,
        [
            Arc::new(FinishJoins) as PhysicalRule,
            // After `FinishJoins`, which adds dynamic filters to built-in scans.
            Arc::new(BuiltinStatisticsRule::Pruning),
            Arc::new(PinRemoteFiles),
        ],
    );
    rules
        .into_iter()
        .filter_map(workarounds::physical::patch_rule)
        .collect()
}

/// Orders joins by cost, and replaces built-in joins, Parquet scans, and aggregates on bucket
/// columns with this crate's operators. It must run before DataFusion's `JoinSelection`, and be
/// followed by [`FinishJoins`]. [`with_mapjoin`](crate::MapJoinExt::with_mapjoin) registers both.
#[derive(Debug)]
pub struct ChooseJoins {
    runtime: Arc<RuntimeEnv>,
}

impl ChooseJoins {
    /// Creates the rule. It samples local tables through `runtime`, to estimate their filters.
    pub fn new(runtime: Arc<RuntimeEnv>) -> Self {
        Self { runtime }
    }
}

impl PhysicalOptimizerRule for ChooseJoins {
    fn optimize(&self, mut plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let settings = Settings::from_config(config);
        if settings.enabled {
            plan = scan_replacement::replace_parquet_scans(plan, config)?;
            plan = sampling::sample_scan_filters(
                plan,
                &self.runtime,
                config.execution.target_partitions,
            )?;
            if config.optimizer.join_reordering {
                plan = join_order::reorder_joins(&plan)?;
            }
            plan = rewrite_up(plan, |node| {
                match strategy::select_join_strategy(node, &settings, config)? {
                    None if get_window_functions(node).is_some() => {
                        bucket_window::try_plan_bucket_window(node, &settings, config)
                    }
                    None => bucket_aggregate::try_plan_bucket_aggregate(node, &settings, config),
                    replacement => Ok(replacement),
                }
            })?;
        }
        strategy::remove_hints(plan)
    }

    fn name(&self) -> &str {
        "choose_map_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Removes redundant repartitions, assigns buckets to partitions, pushes down runtime filters and
/// dictionary encoding, and fuses map joins.
#[derive(Debug)]
pub struct FinishJoins;

impl PhysicalOptimizerRule for FinishJoins {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let settings = Settings::from_config(config);
        if !settings.enabled {
            return Ok(plan);
        }
        let plan = scan_replacement::remove_redundant_repartitions(plan, config)?;
        let plan = bucket_partitioning::enforce_bucket_partitioning(plan)?;
        let plan = rewrite_up(plan, |node| {
            runtime_filters::push_down_runtime_filter(node, config)
        })?;
        let plan = rewrite_up(plan, dictionary_encoding::push_down_dictionary_encoding)?;
        let plan = rewrite_up(plan, |node| fusion::try_fuse_map_joins(node, &settings))?;
        rewrite_up(plan, specialization::try_specialize_operator)
    }

    fn name(&self) -> &str {
        "finish_map_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

    use super::*;

    #[test]
    fn rules_are_inserted_before_their_anchors() {
        let rules = add_physical_rules(PhysicalOptimizer::new().rules, Arc::default());
        let find_index = |rule: &dyn PhysicalOptimizerRule| {
            rules
                .iter()
                .position(|other| other.name() == rule.name())
                .unwrap()
        };
        assert_eq!(
            find_index(&ChooseJoins::new(Arc::default())) + 1,
            find_index(&JoinSelection::new())
        );
        assert_eq!(
            find_index(&FinishJoins) + 3,
            find_index(&SanityCheckPlan::new())
        );
    }
}
