//! Selects the fastest strategy for a join that is correct and that the settings allow.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinSide, Result, plan_err};
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::hint::{HintExec, JoinHint, find_hint};
use super::keyless_join::{explain_missing_index, extract_keyless_join_spec};
use super::properties::bucketing::{BucketAlignment, describe_source};
use super::statistics::{estimate_file_bytes, estimate_plan};
use crate::common::config::Settings;
use crate::common::estimate::CardinalityEstimate;
use crate::common::plan::{Plan, rewrite_up};
use crate::exec::bucket_join::{BucketJoinExec, BucketMapping, MapEach, MergeEach};
use crate::exec::join::{Join, JoinSpec};
use crate::exec::map_join::MapJoinExec;

/// Row count above which an input is large. On smaller inputs the strategies take about the same
/// time.
pub const LARGE_INPUT_MIN_ROWS: f64 = 500_000.0;

/// A build side of up to this many rows fits in the CPU cache, so it is never swapped.
const SMALL_BUILD_MAX_ROWS: f64 = 65_536.0;

/// Maximum file count in a bucket group for a merge, which buffers one page of every column of
/// every file.
const MAX_MERGED_FILES: usize = 32;

pub fn remove_hints(plan: Plan) -> Result<Plan> {
    rewrite_up(plan, |node| {
        Ok(node
            .downcast_ref::<HintExec>()
            .map(|hint| Arc::clone(hint.input())))
    })
}

/// Returns a replacement for `plan` if it is a supported built-in join.
pub fn select_join_strategy(
    plan: &Plan,
    settings: &Settings,
    config: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some(spec) = extract_join_spec(plan).or_else(|| extract_keyless_join_spec(plan)) else {
        return Ok(None);
    };
    let create_input = |index: usize| JoinInput::new(plan.children()[index], settings);
    let original = JoinCandidate {
        spec,
        build: create_input(0)?,
        probe: create_input(1)?,
    };
    let mut join = original.clone();
    if join.should_swap_sides(settings, config) {
        join = join.swap_sides();
    }
    let hint = join.build.hint.or(join.probe.hint);
    let allows_map_join = match hint {
        Some(hint) => hint == JoinHint::MapJoin,
        None => settings.auto_map_join && join.build.is_small_table,
    };

    if join.spec.on.is_empty() {
        let reason = explain_missing_index(&join.spec);
        return Ok(allows_map_join.then(|| join.into_map_join(reason, config)));
    }

    let alignment = match settings.merge_join || settings.bucket_map_join {
        true => BucketAlignment::try_from_inputs(&join.spec, [&join.build.plan, &join.probe.plan]),
        false => Err("the settings turn bucket joins off".to_owned()),
    };
    let no_merge_reason = alignment.as_ref().map_or_else(
        |reason| Some(reason.clone()),
        |alignment| get_no_merge_reason(alignment, hint, settings),
    );
    if let (Some(reason), Some(_)) = (&no_merge_reason, hint) {
        if settings.enforce_merge_join && settings.merge_join {
            return plan_err!(
                "hive.enforce.sortmergebucketmapjoin is set, but no sort-merge-bucket join is possible: {reason}"
            );
        }
        if settings.enforce_bucket_map_join && settings.bucket_map_join && alignment.is_err() {
            return plan_err!(
                "hive.enforce.bucketmapjoin is set, but no bucket map join is possible: {reason}"
            );
        }
    }

    let can_prefer_map_join =
        allows_map_join && hint.is_none() && join.probe.estimate.row_count > LARGE_INPUT_MIN_ROWS;
    let no_bucket_join_reason = match (alignment, no_merge_reason) {
        (Err(reason), _) => reason,
        _ if can_prefer_map_join
            && join.build.estimate.row_count
                < SMALL_BUILD_MAX_ROWS.min(join.probe.estimate.row_count / 64.0) =>
        {
            format!(
                "{} is so small that one table of it is faster than going by bucket",
                describe_source(&join.build.plan)
            )
        }
        (Ok(alignment), None) => return join.into_merge_join(alignment).map(Some),
        (Ok(_), Some(reason)) if !settings.bucket_map_join => {
            format!("{reason}, and hive.optimize.bucketmapjoin is false")
        }
        (Ok(alignment), Some(reason))
            if can_prefer_map_join
                && alignment.group_count as usize * 2 <= config.execution.target_partitions =>
        {
            format!(
                "{reason}, and {} groups of buckets would leave cores idle",
                alignment.group_count
            )
        }
        (Ok(alignment), Some(reason)) => {
            let (join, probe) = join.into_parts(Some(reason));
            return Ok(Some(Arc::new(BucketJoinExec::from_parts(
                join,
                probe,
                create_bucket_mapping(&alignment),
                MapEach,
            ))));
        }
    };
    if !allows_map_join {
        return original.into_builtin_merge_join(plan).map(Some);
    }
    Ok(Some(
        join.into_map_join(Some(no_bucket_join_reason), config),
    ))
}

/// Extracts the [`JoinSpec`] of a built-in hash or sort-merge join. Returns `None` for other
/// operators, and for a join that is null-aware, has a limit or has an unbounded input.
pub fn extract_join_spec(plan: &Plan) -> Option<JoinSpec> {
    let (on, join_type, filter, null_equality, projection) =
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let join = Some(join).filter(|join| !join.null_aware && join.fetch().is_none())?;
            (
                join.on(),
                join.join_type,
                &join.filter,
                join.null_equality,
                join.projection.as_deref(),
            )
        } else {
            let join = plan.downcast_ref::<SortMergeJoinExec>()?;
            (
                join.on(),
                join.join_type,
                &join.filter,
                join.null_equality,
                None,
            )
        };
    let inputs = plan.children();
    if inputs
        .iter()
        .any(|input| input.boundedness().is_unbounded())
    {
        return None;
    }
    let spec = JoinSpec::try_new(
        &inputs[0].schema(),
        &inputs[1].schema(),
        on.to_vec(),
        join_type,
    )
    .ok()?;
    let spec = spec
        .with_filter(filter.clone())
        .with_null_equality(null_equality);
    projection
        .map_or(Ok(spec.clone()), |columns| spec.project(columns))
        .ok()
}

/// Returns the reason that a sort-merge-bucket join cannot be used, or `None` if it can.
fn get_no_merge_reason(
    alignment: &BucketAlignment,
    hint: Option<JoinHint>,
    settings: &Settings,
) -> Option<String> {
    let file_count = alignment.run_counts[0].max(alignment.run_counts[1]);
    Some(match &alignment.merge_keys {
        Err(reason) => reason.clone(),
        _ if !settings.merge_join => "hive.optimize.bucketmapjoin.sortedmerge is false".to_owned(),
        _ if !settings.auto_merge_join && hint.is_none() => {
            "hive.auto.convert.sortmerge.join is false and there is no hint".to_owned()
        }
        _ if file_count > MAX_MERGED_FILES => format!(
            "a group of buckets has {file_count} files, and at most {MAX_MERGED_FILES} are merged"
        ),
        _ => return None,
    })
}

fn create_bucket_mapping(alignment: &BucketAlignment) -> BucketMapping {
    BucketMapping {
        bucket_counts: alignment.bucket_counts,
        group_count: alignment.group_count,
        drains_inputs: true,
        is_hash_partitioned: false,
    }
}

#[derive(Clone)]
struct JoinInput {
    plan: Plan,
    hint: Option<JoinHint>,
    estimate: CardinalityEstimate,
    /// Whether `hive.mapjoin.smalltable.filesize` allows it as the build side without a hint.
    is_small_table: bool,
}

impl JoinInput {
    fn new(input: &Plan, settings: &Settings) -> Result<Self> {
        let hint = find_hint(input);
        let plan = remove_hints(Arc::clone(input))?;
        Ok(Self {
            hint: hint.filter(|&hint| hint != JoinHint::MapJoin || !settings.ignore_hints),
            estimate: estimate_plan(&plan),
            is_small_table: settings
                .max_small_table_bytes
                .is_none_or(|max_bytes| estimate_file_bytes(&plan) <= max_bytes),
            plan,
        })
    }

    fn is_hinted_build(&self) -> bool {
        self.hint == Some(JoinHint::MapJoin)
    }
}

/// A join with its inputs assigned to the build and probe sides.
#[derive(Clone)]
struct JoinCandidate {
    spec: JoinSpec,
    build: JoinInput,
    probe: JoinInput,
}

impl JoinCandidate {
    fn swap_sides(self) -> Self {
        Self {
            spec: self.spec.swap(),
            build: self.probe,
            probe: self.build,
        }
    }

    fn should_swap_sides(&self, settings: &Settings, config: &ConfigOptions) -> bool {
        let get_build_priority = |side: &JoinInput| {
            (
                side.is_hinted_build(),
                side.is_small_table && settings.auto_map_join,
            )
        };
        let is_cheaper = config.optimizer.join_reordering
            && self.probe.estimate.build_cost() < self.build.estimate.build_cost();
        get_build_priority(&self.probe) > get_build_priority(&self.build)
            || get_build_priority(&self.probe) == get_build_priority(&self.build) && is_cheaper
    }

    fn into_parts(self, reason: Option<String>) -> (Join, Plan) {
        let name = describe_source(&self.build.plan);
        let estimate = self
            .spec
            .estimate_output([&self.build.estimate, &self.probe.estimate]);
        (
            Join {
                name,
                fallback_reason: reason,
                estimated_row_count: Some(estimate.row_count.round() as usize),
                ..Join::new(self.build.plan, self.spec)
            },
            self.probe.plan,
        )
    }

    fn into_map_join(self, reason: Option<String>, config: &ConfigOptions) -> Plan {
        let can_swap = self.build.hint.or(self.probe.hint).is_none()
            && self.probe.is_small_table
            && config.optimizer.join_reordering;
        let swap_threshold_rows =
            can_swap.then(|| self.probe.estimate.row_count.max(SMALL_BUILD_MAX_ROWS) as usize);
        let (join, probe) = self.into_parts(reason);
        let join = Join {
            swap_threshold_rows,
            ..join
        };
        Arc::new(MapJoinExec::from_joins(vec![join], probe, false))
    }

    fn into_merge_join(mut self, mut alignment: BucketAlignment) -> Result<Plan> {
        // A merge materializes neither side, so swapping is free, and it preserves only the probe
        // side's order.
        let tracks_only_build = self.spec.needs_match_flags(JoinSide::Left)
            && !self.spec.needs_match_flags(JoinSide::Right);
        if tracks_only_build && !self.build.is_hinted_build() {
            self = self.swap_sides();
            alignment.bucket_counts.reverse();
            alignment.run_counts.reverse();
        }
        let (keys, order): (Vec<_>, Vec<_>) =
            alignment.merge_keys.iter().flatten().copied().unzip();
        self.spec =
            MergeEach::restrict_merge_keys(&self.spec, &keys, &self.build.plan, &self.probe.plan)?;
        let (join, probe) = self.into_parts(None);
        let strategy = MergeEach {
            order,
            run_counts: [1, 1],
            preserves_order: false,
        };
        Ok(Arc::new(BucketJoinExec::from_parts(
            join,
            probe,
            create_bucket_mapping(&alignment),
            strategy,
        )))
    }

    /// Replaces `builtin_join` with DataFusion's sort-merge join, which can spill. A hash join with
    /// an embedded projection is returned unchanged.
    fn into_builtin_merge_join(self, builtin_join: &Plan) -> Result<Plan> {
        if builtin_join
            .downcast_ref::<HashJoinExec>()
            .is_some_and(HashJoinExec::contains_projection)
        {
            return Ok(Arc::clone(builtin_join));
        }
        let JoinSpec {
            on,
            filter,
            join_type,
            null_equality,
            ..
        } = self.spec;
        let order = vec![SortOptions::default(); on.len()];
        let (left, right) = (self.build.plan, self.probe.plan);
        Ok(Arc::new(SortMergeJoinExec::try_new(
            left,
            right,
            on,
            filter,
            join_type,
            order,
            null_equality,
        )?))
    }
}
