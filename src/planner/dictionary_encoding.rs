//! Keeps columns dictionary-encoded for the operators that can process dictionary keys.
//!
//! A join looks up each entry of a Parquet dictionary once. An aggregate hashes each dictionary
//! value once, whether the dictionary comes from Parquet or is a column of a join's build side.

use std::sync::Arc;

use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::properties::column_mapping::JoinNode;
use super::statistics::estimate_plan;
use crate::common::expr::get_column_index;
use crate::common::plan::{Plan, replace_child};
use crate::exec::aggregate::{
    Aggregation, GroupingStrategy, LocalAggregateExec, create_stage, supports_packed_keys,
};
use crate::exec::bucket_queue::BucketQueueExec;
use crate::exec::join::Join;
use crate::scan::TableScanExec;

/// Minimum ratio of probe rows to build rows at which dictionary-encoding a build column is faster.
const MIN_ROWS_PER_DICTIONARY_ENTRY: f64 = 4.0;

/// Minimum input row count for grouping by dictionary keys. Smaller inputs end before the cache of
/// keys is warm.
const MIN_AGGREGATE_INPUT_ROWS: f64 = 10_000.0;

pub fn push_down_dictionary_encoding(plan: &Plan) -> Result<Option<Plan>> {
    match (JoinNode::try_from_plan(plan), plan.downcast_ref()) {
        (Some(node @ (JoinNode::Map(_) | JoinNode::BucketMap(_))), _) => try_encode_probe_key(node),
        (_, Some(aggregate)) => try_encode_group_keys(plan, aggregate),
        _ => Ok(None),
    }
}

fn try_encode_probe_key(node: JoinNode) -> Result<Option<Plan>> {
    let (join, probe) = (node.join(), node.input(JoinSide::Right));
    let key = match &join.spec.on[..] {
        [(_, key)] => {
            get_column_index(key).filter(|&key| !join.spec.reads_column(JoinSide::Right, key))
        }
        _ => None,
    };
    let probe = key
        .map(|key| try_encode_column(probe, key))
        .transpose()?
        .flatten();
    Ok(probe.map(|probe| node.with_join_and_probe(join.clone(), probe)))
}

fn try_encode_group_keys(plan: &Plan, aggregate: &AggregateExec) -> Result<Option<Plan>> {
    let is_supported = matches!(
        aggregate.mode(),
        AggregateMode::Partial | AggregateMode::Single
    ) && supports_packed_keys(aggregate)
        && *aggregate.input_order_mode() == InputOrderMode::Linear;
    if !is_supported
        || estimate_plan(aggregate.input()).unfiltered_row_count < MIN_AGGREGATE_INPUT_ROWS
    {
        return Ok(None);
    }
    let is_partial = *aggregate.mode() == AggregateMode::Partial;
    let raw_input = Arc::clone(aggregate.input());
    let state_schema = match is_partial {
        true => plan.schema(),
        false => create_stage(aggregate, AggregateMode::Partial, Arc::clone(&raw_input))?.schema(),
    };
    let aggregation = Aggregation::from_aggregate_exec(aggregate, state_schema);
    let keys = aggregation.group_by.input_exprs();
    let mut input = encode_keys(&raw_input, &aggregation, &keys)?;
    if !aggregation.has_only_dictionary_keys(&input.schema()) {
        // Mixed keys are packed, which is faster with dictionary encoding only for strings.
        // `LocalAggregateExec` does not propagate the equivalences of the plain keys.
        if !is_partial || !plan.equivalence_properties().eq_group().is_empty() {
            return Ok(None);
        }
        let string_keys = keys.into_iter().zip(aggregation.schema.fields());
        let string_keys = string_keys.filter(|(_, field)| field.data_type().is_string());
        let string_keys: Vec<_> = string_keys.map(|(key, _)| key).collect();
        input = encode_keys(&raw_input, &aggregation, &string_keys)?;
        if Arc::ptr_eq(&input, &raw_input) {
            return Ok(None);
        }
    }
    let partial: Plan = Arc::new(LocalAggregateExec::new(
        input,
        aggregation,
        GroupingStrategy::Dictionary,
    ));
    Ok(Some(match is_partial {
        true => partial,
        false => create_stage(aggregate, AggregateMode::Final, partial)?,
    }))
}

/// Rewrites `input` to output those of `keys` dictionary-encoded that are columns that no other
/// expression of `aggregation` reads.
fn encode_keys(input: &Plan, aggregation: &Aggregation, keys: &[PhysicalExprRef]) -> Result<Plan> {
    let mut other_exprs = aggregation.group_by.input_exprs();
    other_exprs.retain(|key| get_column_index(key).is_none());
    other_exprs.extend(aggregation.input_expressions());
    let mut input = Arc::clone(input);
    for column in keys.iter().filter_map(get_column_index) {
        if !references_column(other_exprs.iter().cloned(), column) {
            input = try_encode_column(&input, column)?.unwrap_or(input);
        }
    }
    Ok(input)
}

/// Rewrites `plan` to output `column` dictionary-encoded. Returns `None` if that is unsupported or
/// the dictionary would be too large.
fn try_encode_column(plan: &Plan, column: usize) -> Result<Option<Plan>> {
    let data_type = plan.schema().field(column).data_type().clone();
    if data_type.is_nested() || matches!(data_type, arrow::datatypes::DataType::Dictionary(..)) {
        return Ok(None);
    }
    if let Some(scan) = plan
        .downcast_ref::<TableScanExec>()
        .filter(|scan| scan.is_dictionary_encoded(column))
    {
        return Ok(Some(Arc::new(scan.with_dictionaries(&[column])?)));
    }
    if let Some(node) = JoinNode::try_from_plan(plan) {
        return try_encode_join_column(node, column);
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let exprs = projection.expr();
        let other_exprs = exprs
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != column)
            .map(|(_, other)| Arc::clone(&other.expr));
        let source = get_column_index(&exprs[column].expr)
            .filter(|&source| !references_column(other_exprs, source));
        let input = source
            .map(|source| try_encode_column(projection.input(), source))
            .transpose()?
            .flatten();
        return input
            .map(|input| Ok(Arc::new(ProjectionExec::try_new(exprs.to_vec(), input)?) as Plan))
            .transpose();
    }
    if plan.is::<BucketQueueExec>() {
        return try_encode_column(plan.children()[0], column)?
            .map(|input| replace_child(plan, 0, input))
            .transpose();
    }
    Ok(None)
}

fn try_encode_join_column(node: JoinNode, column: usize) -> Result<Option<Plan>> {
    let (join, probe) = (node.join(), node.input(JoinSide::Right));
    let (side, source) = (
        join.spec.output[column].side,
        join.spec.output[column].index,
    );
    let encoded_join = join.with_spec(join.spec.with_dictionary_output(column));
    if side == JoinSide::Left && !matches!(node, JoinNode::Merge(_)) {
        let is_beneficial = estimate_plan(&join.build).row_count * MIN_ROWS_PER_DICTIONARY_ENTRY
            <= estimate_plan(probe).unfiltered_row_count;
        return Ok(is_beneficial.then(|| node.with_join_and_probe(encoded_join, Arc::clone(probe))));
    }
    if side == JoinSide::None || references_column(join.spec.key_exprs(side), source) {
        return Ok(None);
    }
    Ok(
        try_encode_column(node.input(side), source)?.map(|input| match side {
            JoinSide::Left => node.with_join_and_probe(
                Join {
                    build: input,
                    ..encoded_join
                },
                Arc::clone(probe),
            ),
            _ => node.with_join_and_probe(encoded_join, input),
        }),
    )
}

fn references_column(exprs: impl IntoIterator<Item = PhysicalExprRef>, column: usize) -> bool {
    exprs.into_iter().any(|expr| {
        collect_columns(&expr)
            .iter()
            .any(|referenced| referenced.index() == column)
    })
}
