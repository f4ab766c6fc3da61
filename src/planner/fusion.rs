//! Fuses consecutive map joins on one probe stream into one operator, like Hive's
//! `noconditionaltask`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::projection::ProjectionExec;

use super::properties::column_mapping::as_row_wise_projection;
use super::runtime_filters::collect_applied_filters;
use super::statistics::estimate_plan;
use crate::common::config::Settings;
use crate::common::plan::Plan;
use crate::exec::join::Join;
use crate::exec::map_join::MapJoinExec;

/// Default limit on the total size of fused build sides, estimated without filters. Fused joins
/// cannot swap sides, and spill at a higher cost.
const DEFAULT_MAX_FUSED_BYTES: f64 = 256e6;

/// Fuses the map join `plan` with the map join on its probe side, inlining any projections between
/// them.
pub fn try_fuse_map_joins(plan: &Plan, settings: &Settings) -> Result<Option<Plan>> {
    let Some(upper) = as_fusible_join(plan).filter(|_| settings.fuse_map_joins) else {
        return Ok(None);
    };
    let (mut upper_joins, mut input) = (upper.joins().to_vec(), upper.probe());
    while let Some((projection_input, columns)) =
        as_row_wise_projection(input).filter(|_| input.is::<ProjectionExec>())
    {
        let Some(spec) = upper_joins[0].spec.try_inline_projection(&columns)? else {
            return Ok(None);
        };
        (upper_joins[0], input) = (upper_joins[0].with_spec(spec), projection_input);
    }
    let Some(lower) = as_fusible_join(input) else {
        return Ok(None);
    };
    let record_dependencies = |join: Join| Join {
        awaited_filters: collect_applied_filters(&join.build),
        ..join
    };
    let joins: Vec<Join> = lower
        .joins()
        .iter()
        .cloned()
        .chain(upper_joins)
        .map(record_dependencies)
        .collect();
    let estimates = joins.iter().map(|join| estimate_plan(&join.build));
    let is_within_limit = match settings.max_fused_bytes {
        Some(max_bytes) => {
            estimates
                .map(|estimate| estimate.total_bytes())
                .sum::<f64>()
                <= max_bytes as f64
        }
        None => {
            estimates
                .map(|estimate| estimate.unfiltered_row_count * estimate.row_width())
                .sum::<f64>()
                <= DEFAULT_MAX_FUSED_BYTES
        }
    };
    Ok(is_within_limit
        .then(|| Arc::new(lower.with_inputs(joins, Arc::clone(lower.probe()))) as Plan))
}

fn as_fusible_join(plan: &Plan) -> Option<&MapJoinExec> {
    plan.downcast_ref::<MapJoinExec>()
        .filter(|node| node.is_row_wise())
}
