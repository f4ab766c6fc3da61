//! Executes sorts, windows, and large aggregates and decimal projections with this crate's kernels,
//! and enables work stealing in scans.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::projection::ProjectionExec;

use super::statistics::estimate_plan;
use crate::common::plan::Plan;
use crate::exec::aggregate::{as_decimal_arithmetic, supports_packed_keys};
use crate::exec::specialized::{SpecializedExec, is_supported_sort};
use crate::exec::window::WindowEvaluator;
use crate::scan::TableScanExec;

/// Minimum row count of the largest table below a specialized aggregate or projection.
const MIN_SOURCE_ROWS: f64 = 10_000.0;

pub fn try_specialize_operator(plan: &Plan) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<TableScanExec>() {
        return Ok(scan
            .try_enable_work_stealing()
            .map(|scan| Arc::new(scan) as Plan));
    }
    let has_decimal_arithmetic = |projection: &ProjectionExec| {
        let schema = projection.input().schema();
        (projection.expr().iter())
            .any(|column| as_decimal_arithmetic(&column.expr, &schema).is_some())
    };
    let is_supported = plan.downcast_ref().is_some_and(has_decimal_arithmetic)
        || plan.downcast_ref().is_some_and(supports_packed_keys);
    let is_large_source = |node: &Plan| {
        Ok(node.children().is_empty()
            && estimate_plan(node).unfiltered_row_count >= MIN_SOURCE_ROWS)
    };
    let is_beneficial = plan.downcast_delegate().is_none()
        && !plan.boundedness().is_unbounded()
        && (plan.downcast_ref().is_some_and(is_supported_sort)
            || WindowEvaluator::try_new(plan).is_some()
            || is_supported && plan.exists(is_large_source)?);
    Ok(is_beneficial.then(|| Arc::new(SpecializedExec::new(Arc::clone(plan))) as Plan))
}
