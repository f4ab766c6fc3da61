//! Partitions each co-bucketed subtree so that each partition reads one bucket group.
//!
//! Before this pass its scans are not partitioned by bucket, and DataFusion's rules may have
//! inserted repartitions between its operators. The pass repartitions the scans by bucket, removes
//! those repartitions, and adds a [`BucketQueueExec`] on top, which restores the partition count
//! that the rest of the plan expects.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    DataFusionError, Result, ScalarValue, internal_datafusion_err, internal_err,
};
use datafusion::physical_plan::ExecutionPlanProperties;
use itertools::Itertools;

use super::bucket_aggregate::{derive_key_properties, is_sorted_on_groups};
use super::properties::bucketing::{BucketAlignment, BucketProperties};
use super::properties::column_mapping::{
    JoinNode, SIDES, as_row_wise_projection, get_round_robin_input,
};
use super::statistics::estimate_plan;
use crate::common::plan::{Plan, replace_child};
use crate::exec::aggregate::{GroupingStrategy, LocalAggregateExec};
use crate::exec::bucket_join::{BucketJoinExec, BucketMapping, MapEach, MergeEach};
use crate::exec::bucket_queue::BucketQueueExec;
use crate::exec::bucket_window::BucketWindowExec;
use crate::exec::join::Join;
use crate::exec::map_join::MapJoinExec;
use crate::scan::{BucketPartitioning, TableScanExec};

/// Minimum row count for a key range of a bucket group to get its own partition.
const MIN_RANGE_ROWS: f64 = 100_000.0;

pub fn enforce_bucket_partitioning(plan: Plan) -> Result<Plan> {
    partition_subtrees(plan, false)
}

/// Partitions every co-bucketed subtree of `plan`. `validate_first` is set below a limit, which can
/// end the query before a file is fully read, so layouts must be validated before the scan instead
/// of during it.
fn partition_subtrees(plan: Plan, validate_first: bool) -> Result<Plan> {
    if plan.is::<BucketQueueExec>() {
        return Ok(plan);
    }
    if !requires_bucket_partitioning(&plan) {
        let validate_first = validate_first || plan.fetch().is_some();
        return Ok(plan
            .map_children(|child| partition_subtrees(child, validate_first).map(Transformed::yes))?
            .data);
    }
    let group_count = BucketProperties::try_from_plan(&plan)
        .map_err(create_alignment_error)?
        .bucketing
        .bucket_count;
    let (scans, partition_count) = (
        collect_aligned_scans(&plan),
        plan.output_partitioning().partition_count(),
    );
    let split_points = compute_split_points(&scans, group_count, partition_count);
    let mut weights = vec![0; group_count as usize];
    for file in scans.iter().flat_map(|scan| scan.files()) {
        weights[(file.bucket.unwrap_or(0) % group_count) as usize] += file.meta.size;
    }
    let weights = weights
        .into_iter()
        .flat_map(|weight| vec![weight; split_points.len() + 1])
        .collect();
    let has_unvalidated_files = scans.iter().any(|scan| !scan.is_validated());
    let partitioner = BucketPartitioner {
        partitioning: BucketPartitioning {
            group_count,
            split_points,
            run_count: None,
            validate_upfront: validate_first,
        },
        has_unvalidated_files,
    };
    Ok(Arc::new(BucketQueueExec::new(
        partitioner.partition_plan(&plan, None)?,
        weights,
        partition_count,
    )))
}

fn requires_bucket_partitioning(plan: &Plan) -> bool {
    matches!(
        JoinNode::try_from_plan(plan),
        Some(JoinNode::BucketMap(_) | JoinNode::Merge(_))
    ) || plan.is::<BucketWindowExec>()
        || plan
            .downcast_ref::<LocalAggregateExec>()
            .is_some_and(|node| node.grouping != GroupingStrategy::Dictionary)
}

/// Collects the scans whose bucketing the subtree `plan` relies on.
fn collect_aligned_scans(plan: &Plan) -> Vec<&TableScanExec> {
    match (plan.downcast_ref(), JoinNode::try_from_plan(plan)) {
        (Some(scan), _) => vec![scan],
        (_, Some(JoinNode::Map(map))) => collect_aligned_scans(map.probe()),
        _ => plan
            .children()
            .into_iter()
            .flat_map(collect_aligned_scans)
            .collect(),
    }
}

/// Computes the key values that split each bucket group into ranges when `group_count` is too small
/// for `partition_count`. Empty unless all `scans` are sorted ascending on the same bucket column.
fn compute_split_points(
    scans: &[&TableScanExec],
    group_count: u32,
    partition_count: usize,
) -> Vec<ScalarValue> {
    // Matching rows are equal in every bucket column, so they fall in the same range of any one of
    // them.
    let get_split_column = |scan: &&TableScanExec| {
        let sort = scan
            .order()
            .first()
            .filter(|sort| !sort.options.descending)?;
        let key_index = scan
            .layout()
            .ok()?
            .columns
            .iter()
            .position(|&column| column == sort.column)?;
        Some((
            key_index,
            scan.table_schema().field(sort.column).data_type().clone(),
        ))
        .filter(|split_column| !split_column.1.is_floating())
    };
    let group_count = group_count as usize;
    if group_count >= 2 * partition_count
        || group_count.is_multiple_of(partition_count)
        || !matches!(
            scans.iter().map(get_split_column).all_equal_value(),
            Ok(Some(_))
        )
    {
        return Vec::new();
    }
    let estimate_row_count =
        |scan: &TableScanExec| estimate_plan(&(Arc::new(scan.clone()) as Plan)).row_count;
    let largest_scan = scans
        .iter()
        .max_by(|a, b| estimate_row_count(a).total_cmp(&estimate_row_count(b)));
    largest_scan.map_or(Vec::new(), |scan| {
        let max_range_count =
            (estimate_row_count(scan) / group_count as f64 / MIN_RANGE_ROWS) as usize;
        scan.compute_split_points(
            (2 * partition_count)
                .div_ceil(group_count)
                .min(max_range_count)
                .max(1),
        )
    })
}

struct BucketPartitioner {
    partitioning: BucketPartitioning,
    has_unvalidated_files: bool,
}

impl BucketPartitioner {
    /// `run_count` is `Some` if the parent relies on order and reads each bucket group as that many
    /// sorted runs.
    fn partition_plan(&self, plan: &Plan, run_count: Option<usize>) -> Result<Plan> {
        if let Some(scan) = plan.downcast_ref::<TableScanExec>() {
            return Ok(Arc::new(scan.with_bucket_partitioning(
                BucketPartitioning {
                    run_count,
                    ..self.partitioning.clone()
                },
            )?));
        }
        if let Some(input) = get_round_robin_input(plan) {
            return self.partition_plan(input, run_count);
        }
        if let Some((input, _)) = as_row_wise_projection(plan) {
            return replace_child(plan, 0, self.partition_plan(input, run_count)?);
        }
        if let Some(node) = JoinNode::try_from_plan(plan) {
            return self.partition_join(node, run_count.is_some());
        }
        if let Some(window) = plan.downcast_ref::<BucketWindowExec>() {
            let input = plan.children()[0];
            if derive_key_properties(input, window.functions()[0].partition_by()).is_none() {
                return Err(create_alignment_error(
                    "the PARTITION BY keys do not include every bucket column".into(),
                ));
            }
            return replace_child(plan, 0, self.partition_plan(input, None)?);
        }
        let Some(LocalAggregateExec {
            input,
            aggregation,
            grouping,
            ..
        }) = plan.downcast_ref()
        else {
            return internal_err!(
                "unexpected operator {} between a bucketed scan and its bucket join or aggregate",
                plan.name()
            );
        };
        let properties = derive_key_properties(input, &aggregation.group_by.input_exprs())
            .ok_or_else(|| {
                create_alignment_error(
                    "the GROUP BY keys do not include every bucket column".into(),
                )
            })?;
        let is_sorted = matches!(grouping, GroupingStrategy::SortedRuns(_));
        if is_sorted && !is_sorted_on_groups(&properties, aggregation) {
            return Err(create_alignment_error(
                "the aggregate's input is not sorted on its GROUP BY keys".into(),
            ));
        }
        // A parent join may have combined several buckets into one bucket group. No key occurs in
        // two buckets, so each is aggregated separately, and the results either remain separate
        // runs or are concatenated.
        let (grouping, run_count) = match (
            is_sorted,
            run_count,
            properties.max_run_count(self.partitioning.group_count),
        ) {
            (false, ..) => (*grouping, None),
            (true, Some(run_count), _) => (GroupingStrategy::SortedRuns(1), Some(run_count)),
            (true, None, run_count) => (GroupingStrategy::SortedRuns(run_count), Some(run_count)),
        };
        let input = self.partition_plan(input, run_count)?;
        Ok(Arc::new(LocalAggregateExec::new(
            input,
            Arc::clone(aggregation),
            grouping,
        )))
    }

    fn partition_join(&self, node: JoinNode, preserves_order: bool) -> Result<Plan> {
        let (join, inputs) = (node.join(), SIDES.map(|side| node.input(side)));
        let with_build = |build| Join {
            build,
            swap_threshold_rows: None,
            ..join.clone()
        };
        if let JoinNode::Map(_) = node {
            let build =
                partition_subtrees(Arc::clone(&join.build), self.partitioning.validate_upfront)?;
            return Ok(Arc::new(MapJoinExec::from_joins(
                vec![with_build(build)],
                self.partition_plan(inputs[1], None)?,
                true,
            )));
        }
        let alignment =
            BucketAlignment::try_from_inputs(&join.spec, inputs).map_err(create_alignment_error)?;
        let bucket_mapping = BucketMapping {
            bucket_counts: alignment.bucket_counts,
            group_count: self.partitioning.group_count,
            drains_inputs: self.has_unvalidated_files,
            is_hash_partitioned: false,
        };
        let JoinNode::Merge(merge) = node else {
            let [build, probe] = inputs.map(|input| self.partition_plan(input, None));
            return Ok(Arc::new(BucketJoinExec::from_parts(
                with_build(build?),
                probe?,
                bucket_mapping,
                MapEach,
            )));
        };
        if !alignment
            .merge_keys
            .map_err(create_alignment_error)?
            .into_iter()
            .map(|(_, order)| order)
            .eq(merge.strategy.order.iter().copied())
        {
            return Err(create_alignment_error(
                "the sort order of the merge join's inputs has changed".into(),
            ));
        }
        let run_counts = |input| {
            Ok::<_, DataFusionError>(
                BucketProperties::try_from_plan(input)
                    .map_err(create_alignment_error)?
                    .max_run_count(self.partitioning.group_count),
            )
        };
        let run_counts = [run_counts(inputs[0])?, run_counts(inputs[1])?];
        let [build, probe] =
            [0, 1].map(|side| self.partition_plan(inputs[side], Some(run_counts[side])));
        let strategy = MergeEach {
            run_counts,
            preserves_order,
            ..merge.strategy.clone()
        };
        Ok(Arc::new(BucketJoinExec::from_parts(
            with_build(build?),
            probe?,
            bucket_mapping,
            strategy,
        )))
    }
}

fn create_alignment_error(reason: String) -> DataFusionError {
    internal_datafusion_err!("an optimizer rule invalidated the bucket alignment: {reason}")
}
