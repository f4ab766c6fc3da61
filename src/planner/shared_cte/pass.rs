//! Decides which subplans to share, and replaces them.

use std::collections::HashMap;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{LogicalPlan, TableScan, WriteOp};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use itertools::Itertools;
use log::debug;
use uuid::Uuid;

use super::candidates::{
    Candidate, collect_scans, find_candidate_classes, get_table_address, rewrite_by_index,
    visit_nodes,
};
use super::cost::{PlanCost, estimate_buffer_cost};
use super::merge::try_merge_plans;
use super::merged_plan::MergedPlan;
use crate::common::config::Settings;
use crate::common::plan::Plan;
use crate::planner::shared::SharedPlan;
use crate::planner::statistics::estimate_plan;

/// The maximum cost of a shared plan, as a fraction of the cost of its copies.
const MAX_COST_RATIO: f64 = 0.85;

/// The minimum fraction of a query's cost that sharing must be able to save.
const MIN_SAVED_FRACTION: f64 = 0.02;

/// The maximum number of copies of one producer. It bounds the planning time, because each reader
/// contains the producer, whose size grows with the number of copies.
const MAX_COPY_COUNT: usize = 32;

/// The maximum nesting depth of new shared plans. Each round shares parts of the earlier producers.
const MAX_ROUND_COUNT: usize = 3;

/// The name of the physical optimizer rule of a session that has a cluster.
const DISTRIBUTE_RULE_NAME: &str = "distribute";

/// Shares the similar subplans of the optimized `plan`.
/// Leaves `plan` unchanged if each of its tables fits in one batch.
pub async fn share_subplans(
    plan: &LogicalPlan,
    session: &dyn Session,
    create_planner: fn() -> DefaultPhysicalPlanner,
) -> Result<LogicalPlan> {
    let state = session.as_any().downcast_ref::<SessionState>();
    let Some(state) = state.filter(|state| Settings::from_config(state.config_options()).enabled)
    else {
        return Ok(plan.clone());
    };
    match plan {
        LogicalPlan::Dml(statement) if !matches!(statement.op, WriteOp::Insert(_)) => {
            Ok(plan.clone())
        }
        LogicalPlan::Ddl(_) | LogicalPlan::Statement(_) => Ok(plan.clone()),
        LogicalPlan::Explain(_)
        | LogicalPlan::Analyze(_)
        | LogicalPlan::Dml(_)
        | LogicalPlan::Copy(_) => {
            let input = Box::pin(share_subplans(plan.inputs()[0], session, create_planner)).await?;
            Ok(plan
                .clone()
                .map_children(|_| Ok(Transformed::yes(input.clone())))?
                .data)
        }
        // The rewrites are optional, and physical planning reports any error of the query itself.
        _ => Ok(rewrite_query(plan, state, create_planner)
            .await
            .unwrap_or_else(|error| {
                debug!("subplans are not shared: {error}");
                plan.clone()
            })),
    }
}

async fn rewrite_query(
    plan: &LogicalPlan,
    state: &SessionState,
    create_planner: fn() -> DefaultPhysicalPlanner,
) -> Result<LogicalPlan> {
    let mut is_recursive = false;
    visit_nodes(plan, |node| {
        is_recursive |= matches!(node, LogicalPlan::RecursiveQuery(_))
    });
    // Each iteration of a recursive query resets its shared plans. On a cluster, all operators
    // above a shared plan would run on the client.
    let has_cluster = state
        .physical_optimizers()
        .iter()
        .any(|rule| rule.name() == DISTRIBUTE_RULE_NAME);
    let scans = collect_scans(plan);
    let can_share =
        !is_recursive && !has_cluster && !scans.iter().map(get_table_address).all_unique();
    let mut classes = if can_share {
        find_candidate_classes(plan)?
    } else {
        Vec::new()
    };
    if classes.is_empty() || !has_large_table(&scans, state).await? {
        return Ok(plan.clone());
    }
    let mut plan = plan.clone();
    let builder = SessionStateBuilder::new_from_existing(state.clone());
    let state_without_rules = builder.with_physical_optimizer_rules(Vec::new()).build();
    let pass = SharingPass {
        state: state_without_rules,
        create_planner,
    };
    for _ in 0..MAX_ROUND_COUNT {
        let Some(rewritten) = pass.try_share_subplans(&plan, &classes).await? else {
            break;
        };
        plan = rewritten;
        classes = find_candidate_classes(&plan)?;
        classes.retain(|class| class.iter().any(|candidate| candidate.is_in_shared_plan));
    }
    Ok(plan)
}

/// Whether one of `scans` reads more than a batch of rows.
async fn has_large_table(scans: &[TableScan], state: &SessionState) -> Result<bool> {
    for scan in scans.iter().unique_by(|scan| get_table_address(scan)) {
        let (provider, filters) = (
            source_as_provider(&scan.source)?,
            unnormalize_cols(scan.filters.clone()),
        );
        let plan = provider
            .scan(state, scan.projection.as_ref(), &filters, scan.fetch)
            .await?;
        if estimate_plan(&plan).unfiltered_row_count > state.config().batch_size() as f64 {
            return Ok(true);
        }
    }
    Ok(false)
}

struct SharingPass {
    /// The session without physical optimizer rules, in which plans are created for estimates.
    state: SessionState,
    create_planner: fn() -> DefaultPhysicalPlanner,
}

impl SharingPass {
    async fn create_physical_plan(&self, plan: &LogicalPlan) -> Result<Plan> {
        (self.create_planner)()
            .create_physical_plan(plan, &self.state)
            .await
    }

    async fn try_share_subplans(
        &self,
        plan: &LogicalPlan,
        classes: &[Vec<Candidate>],
    ) -> Result<Option<LogicalPlan>> {
        if classes.is_empty() {
            return Ok(None);
        }
        // A shared plan of its own marks each candidate in the physical plan.
        let get_marker_id = |index: usize| Uuid::from_u128(index as u128);
        let marked = rewrite_by_index(plan, |index, node| {
            match classes
                .iter()
                .flatten()
                .any(|candidate| candidate.index == index)
            {
                true => Transformed::yes(SharedPlan::wrap_with_id(node, get_marker_id(index))),
                false => Transformed::no(node),
            }
        })?;
        let marked = self.create_physical_plan(&marked).await?;
        if marked.exists(|node| Ok(node.boundedness().is_unbounded()))? {
            return Ok(None);
        }
        let cost = PlanCost::from_plan(&marked);
        let get_cost = |copy: &&Candidate| {
            cost.by_shared_id
                .get(&get_marker_id(copy.index))
                .filter(|_| !copy.is_duplicate)
                .copied()
                .unwrap_or_default()
        };
        let can_save_enough = |copies: &[&Candidate]| {
            let max_cost = copies.iter().map(get_cost).fold(0.0, f64::max);
            copies.iter().map(get_cost).sum::<f64>() - max_cost > cost.total * MIN_SAVED_FRACTION
        };

        let (mut replaced, mut readers) = (Vec::<&Candidate>::new(), HashMap::new());
        for class in classes {
            let mut remaining = Vec::from_iter(class);
            loop {
                remaining
                    .retain(|candidate| !replaced.iter().any(|other| other.overlaps(candidate)));
                if !can_save_enough(&remaining) {
                    break;
                }
                let Some((copies, merged)) = take_mergeable_copies(&mut remaining) else {
                    continue;
                };
                let max_cost = copies.iter().map(get_cost).sum::<f64>() * MAX_COST_RATIO;
                if can_save_enough(&copies)
                    && let Some(producer) = self.try_create_producer(&merged, max_cost).await?
                {
                    for (copy, mapping) in copies.iter().zip(&merged.copies) {
                        readers.insert(
                            copy.index,
                            mapping.create_reader(producer.clone(), &copy.plan)?,
                        );
                    }
                    replaced.extend(copies);
                }
            }
        }
        if readers.is_empty() {
            return Ok(None);
        }
        rewrite_by_index(plan, |index, node| {
            readers
                .remove(&index)
                .map_or(Transformed::no(node), Transformed::yes)
        })
        .map(Some)
    }

    /// Returns the [`SharedPlan`] of `merged`, unless it is estimated to exceed `max_cost`.
    async fn try_create_producer(
        &self,
        merged: &MergedPlan,
        max_cost: f64,
    ) -> Result<Option<LogicalPlan>> {
        let mut producer = merged.project_used_columns()?;
        // The session's rule has the workarounds that the built-in one lacks.
        let mut rules = self.state.optimizers().iter();
        if let Some(rule) = rules.find(|rule| rule.name() == OptimizeProjections::new().name()) {
            producer = rule.rewrite(producer, &self.state)?.data;
        }
        let physical_plan = self.create_physical_plan(&producer).await?;
        let cost = PlanCost::from_plan(&physical_plan).total
            + estimate_buffer_cost(&physical_plan, merged.copies.len());
        Ok((cost <= max_cost).then(|| SharedPlan::wrap(producer)))
    }
}

/// Removes the first of `candidates` and those that can be merged with it. Returns `None` if none
/// can.
fn take_mergeable_copies<'a>(
    candidates: &mut Vec<&'a Candidate>,
) -> Option<(Vec<&'a Candidate>, MergedPlan)> {
    let try_merge = |copies: &[&Candidate]| {
        try_merge_plans(&copies.iter().map(|copy| &copy.plan).collect_vec())
    };
    let count = candidates.len().min(MAX_COPY_COUNT);
    if let Some(merged) = try_merge(&candidates[..count]) {
        return Some((candidates.drain(..count).collect(), merged));
    }
    let (mut copies, mut merged) = (vec![candidates.remove(0)], None);
    let mut attempt_count = 0;
    candidates.retain(|&candidate| {
        attempt_count += 1;
        if attempt_count >= MAX_COPY_COUNT {
            return true;
        }
        let Some(extended) = try_merge(&[&copies[..], &[candidate]].concat()) else {
            return true;
        };
        copies.push(candidate);
        merged = Some(extended);
        false
    });
    Some((copies, merged?))
}
