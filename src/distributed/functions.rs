//! The functions of a worker's session.
//!
//! A serialized plan identifies a function only by its name, which a function of the `hive` dialect
//! may share with one of DataFusion's. So the client lists the ones that a query calls.

use std::collections::BTreeSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::aggregates::AggregateExec;

use crate::common::plan::Plan;
use crate::dialect::functions::FUNCTIONS;
use crate::dialect::operators::OPERATORS;
use crate::planner::workarounds::logical::create_float_min_max;

/// Returns the names of the dialect's functions that `node` itself calls.
pub(super) fn list_called_hive_functions(node: &Plan) -> Result<Vec<String>> {
    let mut names = Vec::new();
    node.apply_expressions(&mut |root| {
        root.apply(|expr| {
            if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
                && (FUNCTIONS.scalar.iter()).any(|function| function.as_ref() == call.fun())
            {
                names.push(call.fun().name().to_owned());
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    for call in node.downcast_ref().map_or_default(AggregateExec::aggr_expr) {
        if (FUNCTIONS.aggregate.iter()).any(|function| function.as_ref() == call.fun()) {
            names.push(call.fun().name().to_owned());
        }
    }
    Ok(names)
}

/// Returns the names of the dialect's functions that any node of `plan` calls.
pub(super) fn collect_hive_functions(plan: &Plan) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    plan.apply(|node| {
        names.extend(list_called_hive_functions(node)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(names)
}

/// Adds this crate's operator functions to `builder`, and the dialect's functions that are named in
/// `hive_functions`.
pub(super) fn register_functions(
    builder: &mut SessionStateBuilder,
    hive_functions: &BTreeSet<String>,
) {
    // A later function replaces an earlier one.
    let scalars = builder.scalar_functions().get_or_insert_default();
    scalars.extend(OPERATORS.list_functions().cloned());
    scalars.extend(
        FUNCTIONS
            .scalar
            .iter()
            .filter(|function| hive_functions.contains(function.name()))
            .cloned(),
    );
    let aggregates = builder.aggregate_functions().get_or_insert_default();
    aggregates.extend(create_float_min_max());
    aggregates.extend(
        FUNCTIONS
            .aggregate
            .iter()
            .filter(|function| hive_functions.contains(function.name()))
            .cloned(),
    );
}
