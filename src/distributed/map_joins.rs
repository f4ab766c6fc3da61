//! Distributed map joins: the build side is broadcast to every task, and the probe side is not
//! moved.

use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use datafusion::physical_plan::projection::ProjectionExec;

use super::boundary::{BoundaryOperation, ROW_ID_COLUMN};
use super::stage_planner::{Stage, StagePlanner};
use crate::common::plan::{Plan, get_partition_count};
use crate::exec::join::{Join, JoinSpec};
use crate::exec::map_join::MapJoinExec;
use crate::planner::statistics::estimate_plan;

/// Maximum estimated size of a broadcast build side, regardless of the workers' memory limit.
const MAX_BROADCAST_BYTES: usize = 2 << 30;

impl StagePlanner<'_> {
    /// The `MapJoinExec` case of [`StagePlanner::plan_distributed`].
    pub(super) fn plan_distributed_map_join(
        &self,
        node: &MapJoinExec,
        task_count: usize,
    ) -> Result<Option<Plan>> {
        let Some(mut probe_plan) = self.plan_distributed(node.probe(), task_count)? else {
            return Ok(None);
        };
        let apply_joins = |joins: Vec<Join>, probe: Plan| match joins.is_empty() {
            true => probe,
            false => Arc::new(node.with_inputs(joins, probe)),
        };
        let mut fused_joins = Vec::new();
        for join in node.joins() {
            let build_stage = self.plan_input_stage(&join.build)?;
            let with_build = |build| Join {
                build,
                ..join.clone()
            };
            let keys = collect_hashable_keys(join)?;
            if !self.fits_broadcast(join) && !node.preserves_partitions() && !keys.is_empty() {
                let (build_keys, probe_keys) = keys.into_iter().unzip();
                let (plan, partition_count) = (
                    apply_joins(take(&mut fused_joins), probe_plan),
                    get_partition_count(node.probe()),
                );
                let build =
                    build_stage.into_shuffle(Partitioning::Hash(build_keys, partition_count))?;
                let probe = Stage { plan, task_count }
                    .into_shuffle(Partitioning::Hash(probe_keys, partition_count))?;
                probe_plan = apply_joins(vec![with_build(build)], probe);
            } else if join.spec.needs_match_flags(JoinSide::Left) {
                let build = build_stage.into_broadcast(BoundaryOperation::BroadcastInput {
                    append_row_ids: true,
                })?;
                probe_plan = plan_join_with_match_merge(
                    with_build(build),
                    apply_joins(take(&mut fused_joins), probe_plan),
                    task_count,
                )?;
            } else {
                fused_joins.push(with_build(build_stage.into_broadcast(
                    BoundaryOperation::BroadcastInput {
                        append_row_ids: false,
                    },
                )?));
            }
        }
        Ok(Some(apply_joins(fused_joins, probe_plan)))
    }

    /// Whether the build side is small enough to broadcast. The sender buffers a broadcast in
    /// memory and cannot spill it.
    fn fits_broadcast(&self, join: &Join) -> bool {
        let max_bytes = self.memory_limit.map_or(usize::MAX, |limit| limit / 4);
        estimate_plan(&join.build).total_bytes() <= max_bytes.min(MAX_BROADCAST_BYTES) as f64
    }
}

/// Returns the key pairs for which values that the join considers equal have equal DataFusion
/// hashes. Excludes floating-point and nested types.
fn collect_hashable_keys(join: &Join) -> Result<Vec<(PhysicalExprRef, PhysicalExprRef)>> {
    let mut keys = Vec::new();
    for pair in &join.spec.on {
        let data_type = pair.0.data_type(&join.build.schema())?;
        let value_type = match &data_type {
            DataType::Dictionary(_, value_type) => value_type,
            other => other,
        };
        keys.extend((!value_type.is_floating() && !value_type.is_nested()).then(|| pair.clone()));
    }
    Ok(keys)
}

/// Plans a join whose output depends on whether each build row matched. The last build column must
/// be the row id.
///
/// Each task joins the entire build side with its part of the probe side. Only the match results of
/// individual build rows are then shuffled, and merged with those of the other tasks.
fn plan_join_with_match_merge(join: Join, mut probe: Plan, task_count: usize) -> Result<Plan> {
    let join_type = join.spec.join_type;
    let row_id_index = join.build.schema().fields().len() - 1;
    let mut spec = append_output_column(
        &join.spec,
        JoinSide::Left,
        row_id_index,
        ROW_ID_COLUMN,
        DataType::Int64,
    );
    if join.spec.emits_pairs() {
        let index = probe.schema().fields().len();
        spec = append_output_column(&spec, JoinSide::Right, index, "probed", DataType::Boolean);
        probe = append_true_column(probe, "probed")?;
    } else if join_type == JoinType::LeftMark {
        spec = append_output_column(&spec, JoinSide::None, 0, "matched", DataType::Boolean);
    }
    let (tag_index, partition_count) = (join.spec.output.len(), get_partition_count(&probe));
    let joined = MapJoinExec::from_joins(vec![join.with_spec(spec)], probe, false);
    let plan = BoundaryOperation::TagMatches(join_type.into()).create_exec(Arc::new(joined));
    let by_tag = Partitioning::Hash(
        vec![Arc::new(Column::new(ROW_ID_COLUMN, tag_index))],
        partition_count,
    );
    Ok(BoundaryOperation::MergeMatches
        .create_exec(Stage { plan, task_count }.into_shuffle(by_tag)?))
}

fn append_output_column(
    spec: &JoinSpec,
    side: JoinSide,
    index: usize,
    name: &str,
    data_type: DataType,
) -> JoinSpec {
    let mut extended_spec = spec.clone();
    let mut fields = spec.schema.fields().to_vec();
    fields.push(Arc::new(Field::new(name, data_type, true)));
    extended_spec.schema = Arc::new(Schema::new_with_metadata(
        fields,
        spec.schema.metadata().clone(),
    ));
    extended_spec.output.push(ColumnIndex { index, side });
    extended_spec
}

fn append_true_column(input: Plan, name: &str) -> Result<Plan> {
    let schema = input.schema();
    let names = schema.fields().iter().map(|field| field.name());
    let columns = (names.enumerate())
        .map(|(index, name)| (Arc::new(Column::new(name, index)) as _, name.clone()))
        .chain([(lit(true), name.to_owned())]);
    let columns: Vec<(PhysicalExprRef, String)> = columns.collect();
    Ok(Arc::new(ProjectionExec::try_new(columns, input)?))
}
