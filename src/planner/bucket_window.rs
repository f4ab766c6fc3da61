//! Window functions that are partitioned by the bucket columns, without a shuffle.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;

use super::bucket_aggregate::{derive_key_properties, leaves_cores_idle};
use super::properties::column_mapping::get_window_functions;
use crate::common::config::Settings;
use crate::common::plan::Plan;
use crate::exec::bucket_window::BucketWindowExec;

/// Replaces a built-in window operator, if no window partition spans two buckets.
pub fn try_plan_bucket_window(
    plan: &Plan,
    settings: &Settings,
    config: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some(functions @ [first, ..]) = get_window_functions(plan) else {
        return Ok(None);
    };
    let input = plan.children()[0];
    let is_supported = (settings.merge_join || settings.bucket_map_join)
        && functions.iter().all(|function| {
            function.partition_by() == first.partition_by()
                && function.order_by() == first.order_by()
        })
        && derive_key_properties(input, first.partition_by())
            .is_some_and(|properties| !leaves_cores_idle(&properties, input, config));
    if !is_supported {
        return Ok(None);
    }
    Ok(Some(Arc::new(BucketWindowExec::try_new(
        Arc::clone(input),
        functions.to_vec(),
    )?)))
}
