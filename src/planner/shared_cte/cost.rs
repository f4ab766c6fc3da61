//! Estimates the work of an unoptimized physical plan. The unit is the decoding of one value.

use std::collections::HashMap;

use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use itertools::Itertools;
use uuid::Uuid;

use crate::common::estimate::CardinalityEstimate;
use crate::common::expr::get_column_index;
use crate::common::plan::Plan;
use crate::exec::shared::SharedExec;
use crate::planner::statistics::estimate_plan;

/// The fraction of a scan's cost that remains when its filters reject every row.
const MIN_SCAN_FRACTION: f64 = 0.3;
const BUFFER_COST_PER_VALUE: f64 = 1.0;
const READ_COST_PER_VALUE: f64 = 0.25;

/// A filter that a scan below is expected to apply: its column's name and its selectivity.
type PushedFilter = (String, f64);

#[derive(Default)]
pub struct PlanCost {
    pub total: f64,
    /// The cost of the input of each [`SharedExec`] if that operator were absent, so that runtime
    /// filters and limits would reach the input.
    pub by_shared_id: HashMap<Uuid, f64>,
}

impl PlanCost {
    pub fn from_plan(plan: &Plan) -> Self {
        let mut cost = Self::default();
        cost.total = cost.visit_node(plan, &estimate_plan(plan), &[], false);
        cost
    }

    /// `is_limited` tells that a limit is expected to stop `plan` after a few rows.
    fn visit_node(
        &mut self,
        plan: &Plan,
        estimate: &CardinalityEstimate,
        filters: &[PushedFilter],
        is_limited: bool,
    ) -> f64 {
        let children = plan.children();
        if let Some(shared) = plan.downcast_ref::<SharedExec>() {
            let cost = self.visit_node(children[0], estimate, filters, is_limited);
            self.by_shared_id.insert(shared.id(), cost);
            return cost;
        }
        let is_blocking = plan.is::<SortExec>() || plan.is::<AggregateExec>();
        let is_limited = !is_blocking
            && (is_limited || plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>());
        let estimates = children
            .iter()
            .map(|child| estimate_plan(child))
            .collect_vec();
        let mut child_filters = children
            .iter()
            .map(|child| push_down_filters(plan, child, filters))
            .collect_vec();
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            add_runtime_filter(join, &estimates, &mut child_filters);
        } else if plan.is::<FilterExec>()
            && children[0].children().is_empty()
            && let Some(field) = children[0].schema().fields().first()
        {
            let selectivity = estimate.row_count / estimates[0].row_count.max(1.0);
            child_filters[0].push((field.name().clone(), selectivity));
        }

        let (mut own_cost, mut input_cost) = (0.0, 0.0);
        if children.is_empty() {
            let selectivity = get_selectivity(estimate) * multiply_selectivities(filters);
            let fraction = MIN_SCAN_FRACTION + (1.0 - MIN_SCAN_FRACTION) * selectivity;
            own_cost = estimate.unfiltered_row_count * count_columns(plan) * fraction;
        }
        for ((child, estimate), filters) in children.into_iter().zip(&estimates).zip(&child_filters)
        {
            own_cost += estimate.row_count
                * multiply_selectivities(filters)
                * get_cost_per_row(plan, child);
            input_cost += self.visit_node(child, estimate, filters, is_limited);
        }
        if is_limited {
            input_cost
        } else {
            input_cost + own_cost
        }
    }
}

/// The cost of buffering the rows of `producer` and reading them `reader_count` times.
pub fn estimate_buffer_cost(producer: &Plan, reader_count: usize) -> f64 {
    let cost_per_value = BUFFER_COST_PER_VALUE + READ_COST_PER_VALUE * reader_count as f64;
    estimate_plan(producer).row_count * count_columns(producer) * cost_per_value
}

fn count_columns(plan: &Plan) -> f64 {
    plan.schema().fields().len() as f64
}

fn get_selectivity(estimate: &CardinalityEstimate) -> f64 {
    (estimate.row_count / estimate.unfiltered_row_count.max(1.0)).min(1.0)
}

fn multiply_selectivities(filters: &[PushedFilter]) -> f64 {
    filters.iter().map(|(_, selectivity)| selectivity).product()
}

/// The cost of `plan` for each row of its `input`.
fn get_cost_per_row(plan: &Plan, input: &Plan) -> f64 {
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let call_count = aggregate.aggr_expr().len() as f64;
        // A `FILTER` clause copies the selected rows of all columns.
        let filter_count = aggregate.filter_expr().iter().flatten().count() as f64;
        return match aggregate.group_expr().expr().len() {
            0 => 0.1 * call_count + 0.05 * filter_count * count_columns(input),
            key_count => 2.0 + key_count as f64 + 0.5 * call_count,
        };
    }
    if plan.is::<SortExec>() || plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>() {
        4.0 + count_columns(input)
    } else if plan.is::<HashJoinExec>() {
        1.0 + 0.25 * count_columns(input)
    } else {
        0.1
    }
}

/// Returns those `filters` on the output of `plan` that reach `child`.
fn push_down_filters(plan: &Plan, child: &Plan, filters: &[PushedFilter]) -> Vec<PushedFilter> {
    let schema = child.schema();
    let keeps_columns = plan.is::<HashJoinExec>()
        || plan.is::<FilterExec>()
        || plan.is::<AggregateExec>()
        || plan.is::<UnionExec>();
    let find_source = |name: &String| match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => get_column_index(
            &projection
                .expr()
                .iter()
                .find(|column| column.alias == *name)?
                .expr,
        ),
        None => schema
            .fields()
            .find(name)
            .map(|(index, _)| index)
            .filter(|_| keeps_columns),
    };
    let push_down = |(name, selectivity): &PushedFilter| {
        Some((
            schema.field(find_source(name)?).name().clone(),
            *selectivity,
        ))
    };
    filters.iter().filter_map(push_down).collect()
}

/// Adds the filter that the smaller input of `join` is expected to apply to the larger one.
fn add_runtime_filter(
    join: &HashJoinExec,
    estimates: &[CardinalityEstimate],
    filters: &mut [Vec<PushedFilter>],
) {
    use JoinType::{Full, Left, LeftAnti, LeftMark, Right, RightAnti, RightMark};
    let inputs = [join.left(), join.right()];
    let (build, probe) = if estimates[0].row_count <= estimates[1].row_count {
        (0, 1)
    } else {
        (1, 0)
    };
    let keeps_unmatched_probe_rows = matches!(
        (join.join_type(), probe),
        (Full, _) | (Left | LeftAnti | LeftMark, 0) | (Right | RightAnti | RightMark, 1)
    );
    // A filter below an aggregate removes far fewer of its keys than of its input rows.
    let has_aggregate = inputs[build].exists(|node| Ok(node.is::<AggregateExec>()));
    if keeps_unmatched_probe_rows || has_aggregate.unwrap_or(true) {
        return;
    }
    if let Some(key) = join
        .on()
        .iter()
        .find_map(|(left, right)| get_column_index([left, right][probe]))
    {
        let selectivity =
            get_selectivity(&estimates[build]) * multiply_selectivities(&filters[build]);
        filters[probe].push((
            inputs[probe].schema().field(key).name().clone(),
            selectivity,
        ));
    }
}
