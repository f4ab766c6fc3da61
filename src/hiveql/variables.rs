//! Script variables, and `${...}` substitution of variables and settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::limits::check_statement_size;
use crate::common::config::get_raw_value;

pub(super) const HIVEVAR: &str = "hivevar:";
pub(super) const HIVECONF: &str = "hiveconf:";

/// User-defined variables, keyed by `hivevar:name` or `hiveconf:name`.
#[derive(Debug, Clone, Default)]
struct Variables(BTreeMap<String, String>);

/// Applies `update` to the session's configuration and variables. Variables are copy-on-write,
/// like settings, so sessions created from the same state are isolated.
pub(super) fn update_variables(
    ctx: &SessionContext,
    update: impl FnOnce(&mut SessionConfig, &mut BTreeMap<String, String>),
) {
    let state = ctx.state_ref();
    let mut state = state.write();
    let config = state.config_mut();
    let mut variables: Variables = Arc::unwrap_or_clone(config.get_extension().unwrap_or_default());
    update(config, &mut variables.0);
    config.set_extension(Arc::new(variables));
}

/// Returns all settings and variables by key, with secrets unredacted.
pub(super) fn list_entries(config: &SessionConfig) -> BTreeMap<String, Option<String>> {
    let variables: Arc<Variables> = config.get_extension().unwrap_or_default();
    let variables = variables
        .0
        .iter()
        .map(|(key, value)| (key.clone(), Some(value.clone())));
    let settings = config.options().entries().into_iter();
    let settings = settings.map(|entry| {
        // `ConfigOptions::entries` redacts secrets, so prefer the raw value.
        let raw_value = get_raw_value(config.options(), &entry.key).map(String::from);
        (entry.key, raw_value.or(entry.value))
    });
    settings.chain(variables).collect()
}

/// Substitutes `${hivevar:x}`, `${hiveconf:x}` and `${x}` in `text`, including inside literals. An
/// undefined `${x}` is left unchanged, because `regexp_replace` uses that syntax for capture
/// groups.
pub(super) fn substitute_variables(mut text: &str, config: &SessionConfig) -> Result<String> {
    check_statement_size(text.len())?;
    let mut entries = None;
    let mut output = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        output.push_str(before);
        let is_name_char = |c: char| c.is_alphanumeric() || "_.:-".contains(c);
        let (name, after) = rest.split_at(rest.len() - rest.trim_start_matches(is_name_char).len());
        let after_brace = after.strip_prefix('}');
        let entries = entries.get_or_insert_with(|| list_entries(config));
        match (after_brace, find_variable(&name.to_lowercase(), entries)) {
            (Some(after), Some(value)) => {
                check_statement_size(output.len() + value.len() + after.len())?;
                output.push_str(value);
                text = after;
            }
            (Some(_), None) if name.contains(':') => {
                return plan_err!(
                    "${{{name}}} is not set; define it with --hivevar x=.., \
                     --hiveconf x=.., SET hivevar:x=.. or SET hiveconf:x=.."
                );
            }
            _ => {
                output.push_str("${");
                text = rest;
            }
        }
    }
    Ok(output + text)
}

fn find_variable<'a>(name: &str, entries: &'a BTreeMap<String, Option<String>>) -> Option<&'a str> {
    let setting = name.strip_prefix(HIVECONF).unwrap_or(name);
    let keys = [
        format!("{HIVEVAR}{name}"),
        format!("{HIVECONF}{setting}"),
        setting.to_owned(),
    ];
    keys.iter().find_map(|key| entries.get(key)?.as_deref())
}
