//! `GROUP BY` and `DISTINCT` on the bucket columns, without a shuffle.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};

use super::properties::bucketing::BucketProperties;
use super::statistics::estimate_plan;
use super::strategy::LARGE_INPUT_MIN_ROWS;
use crate::common::config::Settings;
use crate::common::plan::Plan;
use crate::exec::aggregate::{Aggregation, GroupingStrategy, LocalAggregateExec};

/// Replaces a partial and final aggregate pair with one [`LocalAggregateExec`], if no group spans
/// two buckets.
pub fn try_plan_bucket_aggregate(
    plan: &Plan,
    settings: &Settings,
    config: &ConfigOptions,
) -> Result<Option<Plan>> {
    let is_final = |aggregate: &&AggregateExec| {
        matches!(
            aggregate.mode(),
            AggregateMode::Final | AggregateMode::FinalPartitioned
        )
    };
    let partial = plan
        .downcast_ref()
        .filter(is_final)
        .and_then(|aggregate| aggregate.input().downcast_ref());
    let Some(partial) = partial.filter(|aggregate: &&AggregateExec| {
        *aggregate.mode() == AggregateMode::Partial && is_simple_grouping(aggregate)
    }) else {
        return Ok(None);
    };
    let (input, aggregation) = (
        partial.input(),
        Aggregation::from_aggregate_exec(partial, plan.schema()),
    );
    let properties = derive_key_properties(input, &aggregation.group_by.input_exprs())
        .filter(|_| settings.merge_join || settings.bucket_map_join);
    let Some(properties) = properties else {
        return Ok(None);
    };

    let group_count = properties.bucketing.bucket_count;
    let is_streaming = is_sorted_on_groups(&properties, &aggregation)
        && properties.max_run_count(group_count) == 1
        && aggregation.is_vectorized();
    // Only sorted buckets can be split into key ranges, so a large unsorted input with few buckets
    // would leave cores idle.
    if !is_streaming && leaves_cores_idle(&properties, input, config) {
        return Ok(None);
    }
    let grouping = if is_streaming {
        GroupingStrategy::SortedRuns(1)
    } else {
        GroupingStrategy::Buckets
    };
    Ok(Some(Arc::new(LocalAggregateExec::new(
        Arc::clone(input),
        aggregation,
        grouping,
    ))))
}

/// Whether `input` is large and has too few buckets to process each on one core.
pub fn leaves_cores_idle(
    properties: &BucketProperties,
    input: &Plan,
    config: &ConfigOptions,
) -> bool {
    properties.bucketing.bucket_count as usize * 2 <= config.execution.target_partitions
        && estimate_plan(input).row_count > LARGE_INPUT_MIN_ROWS
}

/// Whether `aggregate` has one non-empty grouping set, no limit, and no function with `ORDER BY`.
pub fn is_simple_grouping(aggregate: &AggregateExec) -> bool {
    let unordered = aggregate
        .aggr_expr()
        .iter()
        .all(|function| function.order_bys().is_empty());
    unordered
        && aggregate.group_expr().is_single()
        && !aggregate.group_expr().is_empty()
        && aggregate.limit_options().is_none()
}

/// Projects the bucket properties of `input` onto `keys`. Returns `None` unless those
/// include every bucket column and equal keys share a bucket.
pub fn derive_key_properties(input: &Plan, keys: &[PhysicalExprRef]) -> Option<BucketProperties> {
    let properties = BucketProperties::try_from_plan(input)
        .ok()?
        .project(keys, &input.schema());
    let covers_bucket_columns = properties.bucketing.colocates_equal_keys()
        && properties
            .keys
            .iter()
            .all(|equivalent_columns| !equivalent_columns.is_empty());
    covers_bucket_columns.then_some(properties)
}

/// Whether the rows of each group are contiguous within a sorted run.
pub fn is_sorted_on_groups(properties: &BucketProperties, aggregation: &Aggregation) -> bool {
    let sort_columns: Vec<_> = properties
        .order
        .iter()
        .map(|(equivalent_columns, _)| equivalent_columns)
        .take_while(|equivalent_columns| !equivalent_columns.is_empty())
        .collect();
    (0..aggregation.group_by.expr().len()).all(|column_index| {
        // -0.0 and 0.0 are one group, but can be interleaved in a sorted file.
        let data_type = aggregation.schema.field(column_index).data_type();
        !data_type.is_floating()
            && !data_type.is_nested()
            && sort_columns
                .iter()
                .any(|equivalent_columns| equivalent_columns.contains(&column_index))
    })
}
