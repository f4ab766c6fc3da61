//! Compares a plan with the result of its serialization round trip.
//!
//! DataFusion's serialization silently omits some options, such as a window function's `IGNORE
//! NULLS`, `FILTER` and direction.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::physical_plan::aggregates::AggregateExec;

use super::functions::list_called_hive_functions;
use crate::common::plan::Plan;
use crate::planner::properties::column_mapping::get_window_functions;

/// Returns the first node of `original` that differs from its counterpart in `decoded`.
pub(super) fn find_difference<'a>(original: &'a Plan, decoded: &Plan) -> Result<Option<&'a Plan>> {
    let (inputs, decoded_inputs) = (original.children(), decoded.children());
    if original.name() != decoded.name()
        || original.schema().fields() != decoded.schema().fields()
        || original.fetch() != decoded.fetch()
        || inputs.len() != decoded_inputs.len()
        || describe_computation(original)? != describe_computation(decoded)?
    {
        return Ok(Some(original));
    }
    let differences = inputs.into_iter().zip(decoded_inputs);
    let mut differences = differences.map(|(input, decoded)| find_difference(input, decoded));
    differences.find_map(Result::transpose).transpose()
}

/// Formats the expressions that `node` evaluates and the options of its functions.
fn describe_computation(node: &Plan) -> Result<Vec<String>> {
    // A function of the `hive` dialect may have the name of one of DataFusion's.
    let mut parts = list_called_hive_functions(node)?;
    node.apply_expressions(&mut |expr| {
        parts.push(expr.to_string());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        parts.extend(aggregate.aggr_expr().iter().map(|function| {
            let options = [
                function.is_distinct(),
                function.ignore_nulls(),
                function.is_reversed(),
            ];
            format!(
                "{} {options:?} {:?}",
                function.fun().name(),
                function.order_bys()
            )
        }));
    }
    let windows = get_window_functions(node);
    // The options are private fields, which only the `Debug` output exposes.
    parts.extend(
        windows
            .unwrap_or_default()
            .iter()
            .map(|function| format!("{function:?}")),
    );
    Ok(parts)
}
