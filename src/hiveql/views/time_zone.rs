//! The time zone that Spark stores with a view.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use crate::common::config::ZONE_KEYS;
use crate::common::time_zone::parse_zone;
use crate::dialect::timestamps::{get_session_zone, is_utc_zone};
use crate::table::view::ViewDefinition;

/// Parts of the names of the functions that use the time zone without a timestamp argument.
const ZONE_FUNCTION_WORDS: [&str; 4] = ["time", "current_date", "curdate", "now"];

/// Fails if `plan` may depend on the view's zone and the session has another, because a query is
/// executed in one zone.
pub(super) fn check_time_zone(
    state: &SessionState,
    definition: &ViewDefinition,
    plan: &LogicalPlan,
) -> Result<()> {
    let Some(zone_id) = definition.settings.get(ZONE_KEYS[0]) else {
        return Ok(());
    };
    let session_zone = get_session_zone(state.config_options())?;
    if parse_zone(zone_id)
        .is_ok_and(|zone| zone == session_zone || is_utc_zone(&zone) && is_utc_zone(&session_zone))
    {
        return Ok(());
    }
    let text = definition.query.to_lowercase();
    let mut uses_zone = ZONE_FUNCTION_WORDS.iter().any(|word| text.contains(word));
    plan.apply_with_subqueries(|node| {
        let mut fields = node.schema().fields().iter();
        uses_zone |= fields.any(|field| matches!(field.data_type(), DataType::Timestamp(..)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    match uses_zone {
        true => plan_err!(
            "it was created in another time zone: run SET spark.sql.session.timeZone = {zone_id}"
        ),
        false => Ok(()),
    }
}
