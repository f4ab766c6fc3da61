//! Finds the subplans of a query that have the same operators over the same tables.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use itertools::Itertools;
use uuid::Uuid;

use super::safety::is_shareable;
use crate::planner::shared::SharedPlan;

/// An aggregate, a window or a join.
pub struct Candidate {
    pub plan: LogicalPlan,
    /// The post-order index of the root.
    pub index: usize,
    /// The post-order index of the first descendant.
    first_index: usize,
    /// Whether an enclosing plan is already shared.
    pub is_in_shared_plan: bool,
    /// Whether it is in a further copy of a shared plan, and so causes no additional work.
    pub is_duplicate: bool,
}

impl Candidate {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.first_index <= other.index && other.first_index <= self.index
    }
}

/// Calls `rewrite` on each node of `plan` and of its subqueries, with the node's post-order index.
pub fn rewrite_by_index(
    plan: &LogicalPlan,
    mut rewrite: impl FnMut(usize, LogicalPlan) -> Transformed<LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut node_count = 0;
    let rewritten = plan.clone().transform_up_with_subqueries(|node| {
        node_count += 1;
        Ok(rewrite(node_count - 1, node))
    })?;
    Ok(rewritten.data)
}

/// Returns the classes of two or more candidates with the same shape, largest subplans first.
pub fn find_candidate_classes(plan: &LogicalPlan) -> Result<Vec<Vec<Candidate>>> {
    let mut roots: Vec<(usize, LogicalPlan)> = Vec::new();
    // The index range of each shared plan, and whether an earlier one has the same id.
    let (mut shared_ranges, mut shared_ids) = (Vec::new(), HashSet::new());
    rewrite_by_index(plan, |index, node| {
        match &node {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Join(_) => {
                roots.push((index, node.clone()));
            }
            // The columns that are dropped right after a join need not be buffered.
            LogicalPlan::Projection(projection)
                if matches!(*projection.input, LogicalPlan::Join(_))
                    && projection
                        .expr
                        .iter()
                        .all(|expr| expr.try_as_col().is_some()) =>
            {
                roots.pop();
                roots.push((index, node.clone()));
            }
            _ if let Some(shared) = SharedPlan::downcast(&node) => {
                shared_ranges.push((
                    get_first_index(index, &node)..index,
                    !shared_ids.insert(shared.id),
                ));
            }
            _ => {}
        }
        Transformed::no(node)
    })?;
    let create_candidate = |(index, plan)| {
        let mut enclosing = shared_ranges
            .iter()
            .filter(|(range, _)| range.contains(&index));
        Candidate {
            first_index: get_first_index(index, &plan),
            is_in_shared_plan: enclosing.clone().next().is_some(),
            is_duplicate: enclosing.any(|&(_, is_duplicate)| is_duplicate),
            plan,
            index,
        }
    };
    let same_shapes = roots
        .into_iter()
        .into_group_map_by(|(_, plan)| hash_shape(plan))
        .into_values();
    // A class has the same shared plans in all members, so that no two shared plans can come to
    // wait for each other.
    let mut classes = (same_shapes.filter(|roots| roots.len() > 1))
        .flat_map(|roots| {
            let candidates = roots
                .into_iter()
                .filter(|(_, plan)| is_shareable(plan))
                .map(create_candidate);
            candidates
                .into_group_map_by(|candidate| collect_shared_ids(&candidate.plan))
                .into_values()
        })
        .filter(|class| {
            class
                .iter()
                .filter(|candidate| !candidate.is_duplicate)
                .count()
                > 1
        })
        .collect_vec();
    classes.sort_by_cached_key(|class| (Reverse(count_operators(&class[0].plan)), class[0].index));
    Ok(classes)
}

/// Calls `visit` on each node of `plan` and of its subqueries.
pub fn visit_nodes(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) {
    // The traversal returns only the errors of its closure.
    let _ = plan.apply_with_subqueries(|node| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The post-order index of the first descendant of `plan`, whose own index is `index`.
fn get_first_index(index: usize, plan: &LogicalPlan) -> usize {
    let mut node_count = 0;
    visit_nodes(plan, |_| node_count += 1);
    (index + 1).saturating_sub(node_count)
}

fn collect_shared_ids(plan: &LogicalPlan) -> BTreeSet<Uuid> {
    let mut ids = BTreeSet::new();
    visit_nodes(plan, |node| {
        ids.extend(SharedPlan::downcast(node).map(|shared| shared.id))
    });
    ids
}

/// Skips the operators in which copies may differ.
fn skip_row_wise_operators(mut plan: &LogicalPlan) -> &LogicalPlan {
    while let LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) =
        plan
    {
        plan = plan.inputs()[0];
    }
    plan
}

fn count_operators(plan: &LogicalPlan) -> usize {
    let inputs = skip_row_wise_operators(plan).inputs();
    1 + inputs.into_iter().map(count_operators).sum::<usize>()
}

fn hash_shape(plan: &LogicalPlan) -> u64 {
    let (plan, mut hasher) = (skip_row_wise_operators(plan), DefaultHasher::new());
    discriminant(plan).hash(&mut hasher);
    match plan {
        LogicalPlan::TableScan(scan) => get_table_address(scan).hash(&mut hasher),
        LogicalPlan::Join(join) => (join.join_type, join.on.len()).hash(&mut hasher),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.len().hash(&mut hasher),
        _ => {}
    }
    for input in plan.inputs() {
        hash_shape(input).hash(&mut hasher);
    }
    hasher.finish()
}

/// Identifies the table of `scan`. Its name does not: all calls of a table function have the same.
pub fn get_table_address(scan: &TableScan) -> usize {
    match source_as_provider(&scan.source) {
        Ok(provider) => Arc::as_ptr(&provider).addr(),
        Err(_) => Arc::as_ptr(&scan.source).addr(),
    }
}

/// Collects the scans of `plan` and of its subqueries.
pub fn collect_scans(plan: &LogicalPlan) -> Vec<TableScan> {
    let mut scans = Vec::new();
    visit_nodes(plan, |node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans.push(scan.clone());
        }
    });
    scans
}
