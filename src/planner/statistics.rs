//! Applies the cardinality estimator to physical plans.

use datafusion::common::stats::Precision;
use datafusion::common::{JoinType, Statistics};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use super::properties::column_mapping::JoinNode;
use crate::common::estimate::CardinalityEstimate;
use crate::common::estimate::{ColumnEstimate, estimate_filter, estimate_join};
use crate::common::plan::Plan;
use crate::exec::aggregate::LocalAggregateExec;
use crate::exec::map_join::MapJoinExec;
use crate::scan::TableScanExec;

/// Assumed file bytes per row, for files without a row count.
const FILE_BYTES_PER_ROW: u64 = 50;

/// Estimates the output of `plan`.
pub fn estimate_plan(plan: &Plan) -> CardinalityEstimate {
    let estimate = try_estimate_join(plan).unwrap_or_else(|| estimate_operator(plan));
    match plan.fetch() {
        Some(fetch) if (fetch as f64) < estimate.row_count => estimate.with_row_count(fetch as f64),
        _ => estimate,
    }
}

fn try_estimate_join(plan: &Plan) -> Option<CardinalityEstimate> {
    if let Some(map_join) = plan.downcast_ref::<MapJoinExec>() {
        return Some(map_join.joins().iter().fold(
            estimate_plan(map_join.probe()),
            |probe, join| {
                join.spec
                    .estimate_output([&estimate_plan(&join.build), &probe])
            },
        ));
    }
    let estimate_inputs = || [0, 1].map(|index| estimate_plan(plan.children()[index]));
    if let Some(node) = JoinNode::try_from_plan(plan) {
        return Some(
            node.join()
                .spec
                .estimate_output(estimate_inputs().each_ref()),
        );
    }
    let estimate_builtin_join = |join_type: JoinType,
                                 on: &[(PhysicalExprRef, PhysicalExprRef)],
                                 filter: Option<&JoinFilter>,
                                 projection: Option<&[usize]>| {
        let inputs = plan.children();
        let (_, output) = build_join_schema(&inputs[0].schema(), &inputs[1].schema(), &join_type);
        let estimate = estimate_join(estimate_inputs().each_ref(), join_type, on, filter, &output);
        projection
            .map(|columns| estimate.select_columns(columns))
            .unwrap_or(estimate)
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        Some(estimate_builtin_join(
            join.join_type,
            join.on(),
            join.filter(),
            join.projection.as_deref(),
        ))
    } else if let Some(join) = plan.downcast_ref::<SortMergeJoinExec>() {
        Some(estimate_builtin_join(
            join.join_type,
            join.on(),
            join.filter.as_ref(),
            None,
        ))
    } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
        Some(estimate_builtin_join(
            *join.join_type(),
            &[],
            join.filter(),
            join.projection().as_deref(),
        ))
    } else {
        plan.is::<CrossJoinExec>()
            .then(|| estimate_builtin_join(JoinType::Inner, &[], None, None))
    }
}

fn estimate_operator(plan: &Plan) -> CardinalityEstimate {
    let (children, schema) = (plan.children(), plan.schema());
    let Some((first_input, other_inputs)) = children.split_first() else {
        return estimate_source(plan);
    };
    let input = estimate_plan(first_input);
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let filtered = estimate_filter(input, [filter.predicate()]);
        return filter
            .projection()
            .as_deref()
            .map(|columns| filtered.select_columns(columns))
            .unwrap_or(filtered);
    }
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let columns = projection.expr().iter().zip(schema.fields());
        return input.with_columns(
            columns
                .map(|(column, field)| input.estimate_expr(&column.expr, field.data_type()))
                .collect(),
        );
    }
    if let Some(aggregate) = plan.downcast_ref::<LocalAggregateExec>() {
        return input.aggregate(&aggregate.aggregation.group_by, &schema);
    }
    if let Some(aggregate) = plan.downcast_ref::<AggregateExec>()
        && aggregate.mode().input_mode() == AggregateInputMode::Raw
    {
        return input.aggregate(aggregate.group_expr(), &schema);
    }
    let other_estimates = other_inputs.iter().map(|input| estimate_plan(input));
    if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        return other_estimates.fold(input, |union, other| union.union(&other));
    }
    // Any other operator is assumed to keep the rows of its largest input, and the leading columns
    // that have the same names.
    let input_schema = first_input.schema();
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        match input_schema
            .fields()
            .get(index)
            .is_some_and(|source| source.name() == field.name())
        {
            true => input.columns[index],
            false => ColumnEstimate::new_unknown(field.data_type(), input.row_count),
        }
    });
    let other_row_counts = other_estimates
        .take_while(|_| !plan.is::<ScalarSubqueryExec>())
        .map(|other| other.row_count);
    input
        .with_columns(columns.collect())
        .with_row_count(other_row_counts.fold(input.row_count, f64::max))
}

fn estimate_source(leaf: &Plan) -> CardinalityEstimate {
    if let Some(scan) = leaf.downcast_ref::<TableScanExec>() {
        return scan.estimate_output().clone();
    }
    let statistics = StatisticsContext::new().compute(leaf.as_ref(), &StatisticsArgs::new());
    let mut statistics = statistics.map_or_else(
        |_| Statistics::new_unknown(&leaf.schema()),
        std::sync::Arc::unwrap_or_clone,
    );
    if let (Precision::Absent, Some(bytes)) = (statistics.num_rows, get_stored_bytes(leaf)) {
        statistics.num_rows = Precision::Inexact((bytes / FILE_BYTES_PER_ROW) as usize);
    }
    CardinalityEstimate::from_statistics(&statistics, &leaf.schema())
}

/// Sums the sizes of the files that `plan` reads. A source without files contributes its estimated
/// decoded size.
pub fn estimate_file_bytes(plan: &Plan) -> u64 {
    match plan.children() {
        children if children.is_empty() => {
            get_stored_bytes(plan).unwrap_or_else(|| estimate_plan(plan).total_bytes() as u64)
        }
        children => children.into_iter().map(estimate_file_bytes).sum(),
    }
}

fn get_stored_bytes(leaf: &Plan) -> Option<u64> {
    if let Some(scan) = leaf.downcast_ref::<TableScanExec>() {
        return Some(scan.files().iter().map(|file| file.meta.size).sum());
    }
    let config = leaf
        .downcast_ref::<DataSourceExec>()?
        .data_source()
        .downcast_ref::<FileScanConfig>()?;
    Some(
        config
            .file_groups
            .iter()
            .flat_map(|group| group.iter())
            .map(|file| file.effective_size())
            .sum(),
    )
}
