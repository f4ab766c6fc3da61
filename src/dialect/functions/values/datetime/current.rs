//! The start time of the query, and the session time zone.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ScalarUDF, lit};

use super::calendar::Zone;
use crate::common::config::get_session_zone_id;
use crate::dialect::functions::scalar::STRING_TYPE;
use crate::dialect::functions::values::arguments::coerce_nothing;
use crate::dialect::functions::values::rewritten::define_rewritten_function;
use crate::dialect::timestamps::{TIMESTAMP_TYPE, get_session_zone};

pub fn create_functions() -> Vec<Arc<ScalarUDF>> {
    vec![
        define_rewritten_function(
            &["current_timestamp", "now"],
            coerce_nothing,
            |_| Ok(TIMESTAMP_TYPE),
            |_, context| {
                Ok(lit(ScalarValue::TimestampMicrosecond(
                    Some(get_start_time(context)?),
                    None,
                )))
            },
        ),
        define_rewritten_function(
            &["current_date", "curdate"],
            coerce_nothing,
            |_| Ok(DataType::Date32),
            |_, context| {
                let zone = Zone::from(get_session_zone(context.config_options())?);
                Ok(lit(ScalarValue::Date32(Some(
                    zone.to_days(get_start_time(context)?) as i32,
                ))))
            },
        ),
        define_rewritten_function(
            &["current_timezone"],
            coerce_nothing,
            |_| Ok(STRING_TYPE),
            |_, context| {
                let zone_id = get_session_zone_id(context.config_options()).unwrap_or("UTC");
                Ok(lit(ScalarValue::new_utf8view(zone_id)))
            },
        ),
    ]
}

/// In microseconds.
pub fn get_start_time(context: &SimplifyContext) -> Result<i64> {
    let start_time = context.query_execution_start_time();
    let start_time = start_time
        .ok_or_else(|| plan_datafusion_err!("the current time is not available outside a query"))?;
    Ok(start_time.timestamp_micros())
}
