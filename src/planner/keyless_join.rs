//! Recognizes DataFusion's joins that have no equality keys.

use datafusion::common::JoinType;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};

use crate::common::plan::Plan;
use crate::exec::join::JoinSpec;

/// Extracts the [`JoinSpec`] of a built-in nested loop or cross join. Returns `None` for other
/// operators, and for a join that has an unbounded input.
pub fn extract_keyless_join_spec(plan: &Plan) -> Option<JoinSpec> {
    let (join_type, filter, projection) = match plan.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) => (
            *join.join_type(),
            join.filter().cloned(),
            join.projection().as_deref(),
        ),
        None => (plan.is::<CrossJoinExec>()).then_some((JoinType::Inner, None, None))?,
    };
    let inputs = plan.children();
    if (inputs.iter()).any(|input| input.boundedness().is_unbounded()) {
        return None;
    }
    let (left, right) = (inputs[0].schema(), inputs[1].schema());
    let mut spec = JoinSpec::try_new(&left, &right, Vec::new(), join_type).ok()?;
    if let Some(columns) = projection {
        spec = spec.project(columns).ok()?;
    }
    // A cross join merges the schema metadata of its inputs in its own way.
    spec.schema = plan.schema();
    Some(spec.with_filter(filter))
}

/// Returns the reason that a join without keys has no index, or `None` if it has one.
pub fn explain_missing_index(spec: &JoinSpec) -> Option<String> {
    let reason = match spec.filter {
        None => "the join has no condition",
        Some(_) => "the condition has no indexable equality or inequality between the two sides",
    };
    spec.describe_index().is_none().then(|| reason.to_owned())
}
