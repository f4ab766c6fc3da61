//! Identifies this crate's join operators, and maps an operator's output columns to its input
//! columns.

use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowExpr};

use crate::common::expr::create_column;
use crate::common::plan::Plan;
use crate::exec::bucket_join::{BucketMapJoinExec, SortMergeBucketJoinExec};
use crate::exec::bucket_window::BucketWindowExec;
use crate::exec::join::Join;
use crate::exec::map_join::MapJoinExec;
use crate::planner::hint::HintExec;

/// The sides of a join, in the order of its children.
pub const SIDES: [JoinSide; 2] = [JoinSide::Left, JoinSide::Right];

/// A map join, bucket map join or sort-merge-bucket join before fusion, with one build child and
/// one probe child.
#[derive(Clone, Copy)]
pub enum JoinNode<'a> {
    Map(&'a MapJoinExec),
    BucketMap(&'a BucketMapJoinExec),
    Merge(&'a SortMergeBucketJoinExec),
}

impl<'a> JoinNode<'a> {
    pub fn try_from_plan(plan: &'a Plan) -> Option<Self> {
        let map = plan
            .downcast_ref::<MapJoinExec>()
            .filter(|map| map.joins().len() == 1)
            .map(Self::Map);
        map.or(plan.downcast_ref().map(Self::BucketMap))
            .or(plan.downcast_ref().map(Self::Merge))
            .filter(|node| match node {
                Self::Map(_) => true,
                Self::BucketMap(node) => !node.bucket_mapping.is_hash_partitioned,
                Self::Merge(node) => !node.bucket_mapping.is_hash_partitioned,
            })
    }

    pub fn join(self) -> &'a Join {
        match self {
            Self::Map(node) => &node.joins()[0],
            Self::BucketMap(node) => &node.join,
            Self::Merge(node) => &node.join,
        }
    }

    pub fn input(self, side: JoinSide) -> &'a Plan {
        match self {
            _ if side == JoinSide::Left => &self.join().build,
            Self::Map(node) => node.probe(),
            Self::BucketMap(node) => &node.probe,
            Self::Merge(node) => &node.probe,
        }
    }

    /// Creates an operator of the same kind from `join` and `probe`.
    pub fn with_join_and_probe(self, join: Join, probe: Plan) -> Plan {
        match self {
            Self::Map(node) => Arc::new(node.with_inputs(vec![join], probe)),
            Self::BucketMap(node) => Arc::new(node.with_inputs(join, probe)),
            Self::Merge(node) => Arc::new(node.with_inputs(join, probe)),
        }
    }
}

/// If `plan` only filters or projects rows, preserving their partition and order, returns its input
/// and an expression over that input for each output column.
pub fn as_row_wise_projection(plan: &Plan) -> Option<(&Plan, Vec<PhysicalExprRef>)> {
    let [input] = plan.children()[..] else {
        return None;
    };
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        return Some((
            input,
            projection
                .expr()
                .iter()
                .map(|output| Arc::clone(&output.expr))
                .collect(),
        ));
    }
    let projection = match plan.downcast_ref::<FilterExec>() {
        Some(_) if plan.fetch().is_some() => return None,
        Some(filter) => filter.projection().as_deref(),
        None if plan.is::<HintExec>() || plan.is::<CooperativeExec>() => None,
        None => return None,
    };
    let schema = input.schema();
    let column_indices =
        projection.map_or_else(|| (0..schema.fields().len()).collect(), <[_]>::to_vec);
    let create_column = |index| create_column(&schema, index);
    Some((
        input,
        column_indices.into_iter().map(create_column).collect(),
    ))
}

/// Returns the input of `plan`, if `plan` is a round-robin `RepartitionExec`, which only adds
/// parallelism.
pub fn get_round_robin_input(plan: &Plan) -> Option<&Plan> {
    let repartition = plan.downcast_ref::<RepartitionExec>()?;
    matches!(repartition.partitioning(), Partitioning::RoundRobinBatch(_))
        .then(|| repartition.input())
}

/// Returns the window functions of `plan`, which appends one column for each to its input.
pub fn get_window_functions(plan: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    (plan.downcast_ref().map(WindowAggExec::window_expr))
        .or_else(|| plan.downcast_ref().map(BoundedWindowAggExec::window_expr))
        .or_else(|| plan.downcast_ref().map(BucketWindowExec::functions))
}
