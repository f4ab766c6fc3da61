//! Creates the session state in which one statement is planned.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use datafusion::common::{Result, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};

use super::planner::HiveExprPlanner;
use super::relations::HiveSetPlanner;
use crate::common::config::{DIALECT_KEY, Dialect, Settings, ZONE_KEYS, get_raw_value};
use crate::common::time_zone::is_utc;
use crate::dialect::functions::FUNCTIONS;
use crate::dialect::timestamps::get_session_zone;

const NULLS_LAST_KEY: &str = "hive.default.nulls.last";

/// The state from which [`apply_dialect`] derived one for the `hive` dialect, if it did.
struct OriginalState(Option<SessionState>);

/// A state with DataFusion's built-in functions.
static DEFAULT_STATE: LazyLock<SessionState> =
    LazyLock::new(|| SessionStateBuilder::new_with_default_features().build());

/// Returns a copy of `state` without the functions and operators that [`apply_dialect`] added for an
/// enclosing statement. Its settings and catalogs are those of `state`.
pub fn remove_dialect(state: &SessionState) -> SessionState {
    match state.config().get_extension::<OriginalState>().as_deref() {
        Some(OriginalState(Some(original))) => {
            let mut result = original.clone();
            *result.config_mut() = state
                .config()
                .clone()
                .with_extension(Arc::new(OriginalState(None)));
            result.register_catalog_list(Arc::clone(state.catalog_list()));
            result
        }
        _ => state.clone(),
    }
}

/// Adds the functions, operators and NULL ordering of the dialect that the settings of `state` select.
pub fn apply_dialect(state: &SessionState) -> Result<Cow<'_, SessionState>> {
    let options = state.config_options();
    let nulls_last = get_raw_value(options, NULLS_LAST_KEY)
        .map(|value| value.trim().eq_ignore_ascii_case("true"));
    if Settings::from_config(options).dialect == Dialect::DataFusion {
        let has_zone =
            |key: &&str| get_raw_value(options, key).is_some_and(|zone_id| !is_utc(zone_id));
        let key = ZONE_KEYS
            .into_iter()
            .find(has_zone)
            .or((nulls_last == Some(false)).then_some(NULLS_LAST_KEY));
        return match key {
            Some(key) => plan_err!(
                "the datafusion dialect cannot apply {key}: RESET it, or SET {DIALECT_KEY}=hive"
            ),
            None => Ok(Cow::Borrowed(state)),
        };
    } else if state
        .config()
        .get_extension::<OriginalState>()
        .is_some_and(|original| original.0.is_some())
    {
        return Ok(Cow::Borrowed(state));
    }
    let mut result = state.clone();
    register_functions(state, &mut result)?;
    let zone = get_session_zone(options)?;
    result.register_expr_planner(Arc::new(HiveExprPlanner { zone: zone.clone() }))?;
    result.register_relation_planner(Arc::new(HiveSetPlanner { zone }))?;
    let config = result.config_mut();
    config.set_extension(Arc::new(OriginalState(Some(state.clone()))));
    let null_ordering = &mut config.options_mut().sql_parser.default_null_ordering;
    if null_ordering == "nulls_max" && nulls_last != Some(true) {
        *null_ordering = "nulls_min".to_owned();
    }
    Ok(Cow::Owned(result))
}

/// Registers Hive's functions in `result`, except where `state` has a user's function of that name.
fn register_functions(state: &SessionState, result: &mut SessionState) -> Result<()> {
    macro_rules! register {
        ($functions:ident, $get_registry:ident, $register:ident) => {
            for function in &FUNCTIONS.$functions {
                result.$register(Arc::clone(function))?;
            }
            for function in state.$get_registry().values() {
                let builtin = DEFAULT_STATE.$get_registry().get(function.name());
                if builtin.is_none_or(|builtin| {
                    (builtin.inner().as_ref() as &dyn Any).type_id()
                        != (function.inner().as_ref() as &dyn Any).type_id()
                }) {
                    result.$register(Arc::clone(function))?;
                }
            }
        };
    }
    register!(scalar, scalar_functions, register_udf);
    register!(aggregate, aggregate_functions, register_udaf);
    register!(
        higher_order,
        higher_order_functions,
        register_higher_order_function
    );
    register!(window, window_functions, register_udwf);
    Ok(())
}
