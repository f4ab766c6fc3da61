//! Cost-based join ordering.
//!
//! Adjacent joins are flattened into a [`JoinGraph`]. The search finds its cheapest tree, bushy or
//! not, which is rebuilt from DataFusion's join operators for the strategy selection that follows.

mod cost;
mod graph;
mod rebuild;
mod search;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;

use crate::common::plan::Plan;
use cost::CostModel;
use graph::{GraphNode, JoinGraph};

/// The written order is kept unless another costs less than this fraction of it.
const MAX_COST_RATIO: f64 = 0.9;

/// Reorders every group of three or more joined relations in `plan`.
pub fn reorder_joins(plan: &Plan) -> Result<Plan> {
    let plan = reorder_relations(plan)?;
    let Some(graph) = JoinGraph::try_from_plan(&plan)? else {
        return Ok(plan);
    };
    let model = CostModel::new(&graph);
    let written_cost = search::evaluate_written_order(&graph, &model);
    let best = search::find_best_tree(&graph, &model);
    let Some(best) =
        best.filter(|best| written_cost.is_none_or(|cost| best.cost < cost * MAX_COST_RATIO))
    else {
        return Ok(plan);
    };
    let reordered = rebuild::build_plan(&graph, &best, &plan.schema())?;
    // Inputs with conflicting schema metadata make the result depend on their order.
    Ok(if reordered.schema() == plan.schema() {
        reordered
    } else {
        plan
    })
}

/// Reorders the joins inside the relations of the graph whose root is `plan`.
fn reorder_relations(plan: &Plan) -> Result<Plan> {
    let node = GraphNode::try_from_plan(plan);
    let children = plan
        .children()
        .into_iter()
        .enumerate()
        .map(|(index, child)| {
            match node.as_ref().is_some_and(|node| node.is_graph_input(index))
                && GraphNode::try_from_plan(child).is_some()
            {
                true => reorder_relations(child),
                false => reorder_joins(child),
            }
        });
    replace_children_if_necessary(Arc::clone(plan), children.collect::<Result<_>>()?)
}
