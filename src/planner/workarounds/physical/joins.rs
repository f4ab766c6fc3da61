//! Workarounds for DataFusion's built-in join operators.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_expr::expressions::CaseExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{
    HashJoinExec, NestedLoopJoinExec, PartitionMode, PiecewiseMergeJoinExec, SortMergeJoinExec,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::barrier::{BarrierExec, BarrierKind, apply_with_barriers, apply_with_isolation};
use super::patch::ApplyRule;
use crate::common::plan::Plan;

fn get_join_type(node: &Plan) -> Option<JoinType> {
    (node
        .downcast_ref()
        .map(|join: &NestedLoopJoinExec| *join.join_type()))
    .or_else(|| {
        node.downcast_ref()
            .map(|join: &HashJoinExec| *join.join_type())
    })
    .or_else(|| node.downcast_ref().map(SortMergeJoinExec::join_type))
    .or_else(|| node.downcast_ref().map(PiecewiseMergeJoinExec::join_type))
}

/// A replacement for `node`, if it is a join that needs one.
pub fn correct_join(node: &Plan) -> Result<Option<Plan>> {
    let Some(join_type) = get_join_type(node) else {
        return Ok(None);
    };
    let node = match node.downcast_ref() {
        Some(join) if let Some(corrected) = add_filter_column(join)? => corrected,
        _ => Arc::clone(node),
    };
    // The join reports the constants of both inputs, even for an input that it NULL-extends.
    let is_null_extended = [JoinType::Right, JoinType::Left]
        .map(|outer_type| [outer_type, JoinType::Full].contains(&join_type));
    let inputs =
        node.children()
            .into_iter()
            .zip(is_null_extended)
            .map(|(input, is_null_extended)| {
                match is_null_extended && !input.equivalence_properties().eq_group().is_empty() {
                    true => {
                        BarrierExec::wrap(Arc::clone(input), BarrierKind::NullExtendedConstants)
                    }
                    false => Arc::clone(input),
                }
            });
    let inputs = inputs.collect();
    replace_children_if_necessary(node, inputs).map(Some)
}

/// Whether `node` can deadlock with dynamic filters. A partition of a partitioned hash join with an
/// empty build side never polls its probe input, while a hash join in that input waits for all of
/// its partitions to build its dynamic filter.
pub fn can_starve_probe_join(node: &Plan) -> bool {
    fn reaches_join(node: &Plan) -> bool {
        node.is::<HashJoinExec>()
            || !node.is::<RepartitionExec>() && node.children().into_iter().any(reaches_join)
    }
    node.downcast_ref::<HashJoinExec>().is_some_and(|join| {
        *join.partition_mode() == PartitionMode::Partitioned && reaches_join(join.right())
    })
}

/// Adds an unused column to a filter that references none, because the sort-merge join ignores such
/// a filter.
fn add_filter_column(join: &SortMergeJoinExec) -> Result<Option<Plan>> {
    let filter = join
        .filter
        .as_ref()
        .filter(|filter| filter.column_indices().is_empty());
    let (Some(filter), Some(field)) = (filter, join.left.schema().fields().first().cloned()) else {
        return Ok(None);
    };
    let column = ColumnIndex {
        index: 0,
        side: JoinSide::Left,
    };
    let schema = Schema::new([Arc::new((*field).clone().with_nullable(true))]);
    let filter = JoinFilter::new(
        Arc::clone(filter.expression()),
        vec![column],
        Arc::new(schema),
    );
    let join = SortMergeJoinExec::try_new(
        Arc::clone(&join.left),
        Arc::clone(&join.right),
        join.on.clone(),
        Some(filter),
        join.join_type,
        join.sort_options.clone(),
        join.null_equality,
    )?;
    Ok(Some(Arc::new(join)))
}

pub fn push_down_projections(plan: Plan, config: &ConfigOptions, rule: ApplyRule) -> Result<Plan> {
    let apply = |plan| apply_with_barriers(plan, is_misprojected_merge, |plan| rule(plan, config));
    let isolate = |node: &Plan| {
        if !has_conditional_filter(node)? {
            return Ok(None);
        }
        Ok(Some(
            Arc::clone(node)
                .map_children(|input| apply(input).map(Transformed::yes))?
                .data,
        ))
    };
    apply_with_isolation(plan, isolate, apply)
}

/// Whether `node` is a nested-loop join with a `CASE` in its filter. Projection pushdown evaluates
/// parts of the filter for every input row, even those inside a `CASE` branch.
fn has_conditional_filter(node: &Plan) -> Result<bool> {
    match node.downcast_ref().and_then(NestedLoopJoinExec::filter) {
        Some(filter) => filter.expression().exists(|expr| Ok(expr.is::<CaseExpr>())),
        None => Ok(false),
    }
}

/// Whether `node` is a sort-merge join that projection pushdown breaks. The rule does not update
/// the column indices of the filter, and assumes that every join type outputs the columns of both
/// sides.
fn is_misprojected_merge(node: &Plan) -> bool {
    use JoinType::{Full, Inner, Left, Right};
    node.downcast_ref::<SortMergeJoinExec>()
        .is_some_and(|join| {
            join.filter.is_some() || !matches!(join.join_type, Inner | Left | Right | Full)
        })
}
