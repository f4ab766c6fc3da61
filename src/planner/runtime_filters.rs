//! Pushes each join's build keys down to the scans on its probe side, as a runtime filter.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase,
};
use datafusion::physical_plan::joins::CrossJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::windows::WindowExpr;
use itertools::Itertools;

use super::bucket_aggregate::is_simple_grouping;
use super::properties::column_mapping::{
    JoinNode, SIDES, as_row_wise_projection, get_window_functions,
};
use super::statistics::estimate_plan;
use crate::common::estimate::CardinalityEstimate;
use crate::common::expr::{create_column, get_column_index};
use crate::common::plan::{Plan, replace_child};
use crate::common::runtime_filter::{RuntimeFilterHandle, RuntimeFilterId, RuntimeFilterTarget};
use crate::exec::aggregate::LocalAggregateExec;
use crate::exec::bucket_queue::BucketQueueExec;
use crate::exec::join::{Join, JoinSpec};
use crate::scan::TableScanExec;

/// Connects the join `plan` to every probe-side scan that can filter on its keys. Returns `None` if
/// there is no such scan.
pub fn push_down_runtime_filter(plan: &Plan, config: &ConfigOptions) -> Result<Option<Plan>> {
    let Some(node) = JoinNode::try_from_plan(plan) else {
        return Ok(None);
    };
    let (join, probe) = (node.join(), node.input(JoinSide::Right));
    let is_enabled = config.optimizer.enable_join_dynamic_filter_pushdown
        && !join.spec.emits_unmatched(JoinSide::Right);
    if !is_enabled || join.runtime_filter.is_some() {
        return Ok(None);
    }

    // A merge join publishes only a lower bound of its keys, which prunes rows only if its build
    // side is filtered.
    let is_unfiltered =
        |estimate: CardinalityEstimate| estimate.row_count >= estimate.unfiltered_row_count;
    if matches!(node, JoinNode::Merge(_)) && is_unfiltered(estimate_plan(&join.build)) {
        return Ok(None);
    }

    // A scan can filter only on a prefix of the keys, and some keys may not reach it. A map join
    // can reorder its keys, so try each rotation.
    let key_count = join.spec.on.len().max(1);
    let is_map = matches!(node, JoinNode::Map(_));
    for first_key_index in 0..if is_map { key_count } else { 1 } {
        let mut spec = JoinSpec::clone(&join.spec);
        spec.on.rotate_left(first_key_index);
        let columns = Vec::from_iter(
            spec.list_runtime_filter_keys()
                .iter()
                .map_while(get_column_index),
        );
        let pushdown = RuntimeFilterPushdown {
            handle: Arc::new(RuntimeFilterHandle::new(RuntimeFilterId::generate())),
            config,
            is_per_partition: !is_map,
        };
        let filtered = pushdown.push_down(probe, &columns)?;
        if let Some(filtered) = filtered {
            let filter_handle = Some(pushdown.handle);
            return Ok(Some(node.with_join_and_probe(
                Join {
                    runtime_filter: filter_handle,
                    ..join.with_spec(spec)
                },
                filtered,
            )));
        }
    }
    Ok(None)
}

struct RuntimeFilterPushdown<'a> {
    config: &'a ConfigOptions,
    handle: Arc<RuntimeFilterHandle>,
    /// Whether each partition has its own key set. The filter then passes only through operators
    /// that preserve partition indices.
    is_per_partition: bool,
}

impl RuntimeFilterPushdown<'_> {
    /// Rewrites `plan` so that its scans may drop the rows whose `columns` match no prefix of a
    /// build key. Returns `None` if no scan can.
    fn push_down(&self, plan: &Plan, columns: &[usize]) -> Result<Option<Plan>> {
        if columns.is_empty() || plan.fetch().is_some() {
            return Ok(None);
        }
        if let Some(scan) = plan.downcast_ref::<TableScanExec>() {
            let filter = RuntimeFilterTarget {
                columns: columns.to_vec(),
                handle: Arc::clone(&self.handle),
            };
            return Ok(Some(Arc::new(scan.with_runtime_filter(filter))));
        }
        if plan.children().is_empty() {
            return self.push_into_source(plan, columns);
        }
        let mut filtered: Option<Plan> = None;
        for (index, input) in plan.children().into_iter().enumerate() {
            let map_column = |&column: &usize| self.find_source_column(plan, index, column);
            let sources = Vec::from_iter(columns.iter().map_while(map_column));
            if let Some(input) = self.push_down(input, &sources)? {
                filtered = Some(replace_child(
                    filtered.as_ref().unwrap_or(plan),
                    index,
                    input,
                )?);
            }
        }
        Ok(filtered)
    }

    /// Offers the filter to any other `source` as a dynamic filter, as `HashJoinExec` does.
    fn push_into_source(&self, source: &Plan, columns: &[usize]) -> Result<Option<Plan>> {
        let schema = source.schema();
        // A source resolves a filter's columns by name. The join's bounds have the value type of a
        // dictionary.
        let is_supported = |&&column: &&usize| {
            let field = schema.field(column);
            schema.index_of(field.name()).ok() == Some(column)
                && !matches!(field.data_type(), DataType::Dictionary(..))
        };
        let key_columns = columns
            .iter()
            .take_while(is_supported)
            .map(|&column| create_column(&schema, column))
            .collect_vec();
        if self.is_per_partition || key_columns.is_empty() {
            return Ok(None);
        }
        let filter = self.handle.create_dynamic_filter(key_columns);
        let filters = ChildPushdownResult {
            parent_filters: vec![ChildFilterPushdownResult {
                filter,
                child_results: Vec::new(),
            }],
            self_filters: Vec::new(),
        };
        Ok(source
            .handle_child_pushdown_result(FilterPushdownPhase::Post, filters, self.config)?
            .updated_node)
    }

    /// Maps the output `column` of `plan` to a column of the child at `input_index`, if each row of
    /// that child affects only output rows with the same value.
    fn find_source_column(&self, plan: &Plan, input_index: usize, column: usize) -> Option<usize> {
        let get_source_index = |exprs: &[PhysicalExprRef]| get_column_index(exprs.get(column)?);
        if let Some((_, columns)) = as_row_wise_projection(plan) {
            return get_source_index(&columns);
        }
        if let Some(node) = JoinNode::try_from_plan(plan) {
            let preserves_partitions = matches!(
                (node, SIDES[input_index]),
                (JoinNode::BucketMap(_), _) | (JoinNode::Map(_), JoinSide::Right)
            );
            return find_join_source_column(&node.join().spec, SIDES[input_index], column)
                .filter(|_| preserves_partitions || !self.is_per_partition);
        }
        if let Some(aggregate) = plan.downcast_ref::<LocalAggregateExec>() {
            let preserves_partitions = aggregate.grouping.run_count() == 1;
            return get_source_index(&aggregate.aggregation.group_by.input_exprs())
                .filter(|_| preserves_partitions || !self.is_per_partition);
        }
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            return get_source_index(&aggregate.group_expr().input_exprs())
                .filter(|_| is_simple_grouping(aggregate) && !self.is_per_partition);
        }
        if let Some(functions) = get_window_functions(plan) {
            // Dropping a whole window partition does not affect the others.
            let is_partition_key = |function: &Arc<dyn WindowExpr>| {
                function
                    .partition_by()
                    .iter()
                    .any(|key| get_column_index(key) == Some(column))
            };
            return (functions.iter().all(is_partition_key) && !self.is_per_partition)
                .then_some(column);
        }
        if plan.is::<CrossJoinExec>() {
            let left_column_count = plan.children()[0].schema().fields().len();
            let source = match input_index {
                0 => (column < left_column_count).then_some(column),
                _ => column.checked_sub(left_column_count),
            };
            return source.filter(|_| !self.is_per_partition);
        }
        let only_redistributes_rows = plan.is::<RepartitionExec>()
            || plan.is::<CoalescePartitionsExec>()
            || plan.is::<BucketQueueExec>()
            || plan.is::<SortExec>()
            || plan.is::<InterleaveExec>()
            || plan.is::<UnionExec>();
        (only_redistributes_rows && !self.is_per_partition).then_some(column)
    }
}

fn find_join_source_column(spec: &JoinSpec, side: JoinSide, column: usize) -> Option<usize> {
    // Dropping a row of `side` would NULL-extend its matches on the other side instead of removing
    // them.
    let other = side.negate();
    if spec.emits_unmatched(other) {
        return None;
    }
    spec.get_source_column(column, side).or_else(|| {
        // A join key of the other side equals the corresponding key of `side`.
        let other_column = spec
            .get_source_column(column, other)
            .filter(|_| !spec.emits_unmatched(side))?;
        let key_index = spec
            .key_exprs(other)
            .iter()
            .position(|key| get_column_index(key) == Some(other_column))?;
        get_column_index(&spec.key_exprs(side)[key_index])
    })
}

/// Collects the ids of the runtime filters that the table scans in `plan` apply.
pub fn collect_applied_filters(plan: &Plan) -> Vec<RuntimeFilterId> {
    match plan.downcast_ref::<TableScanExec>() {
        Some(scan) => scan
            .config
            .runtime_filters
            .iter()
            .map(|filter| filter.handle.id())
            .collect(),
        None => plan
            .children()
            .into_iter()
            .flat_map(collect_applied_filters)
            .collect(),
    }
}
