//! Runs `SET` and `RESET` for settings and script variables.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, ResetVariable, SetVariable, Statement};
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};

use super::results::{create_empty_result, create_text_result};
use crate::common::config::secrets::redact_value;
use crate::common::config::{self, DIALECT_KEY, Settings, ZONE_KEYS};
use crate::hiveql::parse::raw::{SetCommand, unquote};
use crate::hiveql::variables::{HIVECONF, HIVEVAR, list_entries, update_variables};

const TIME_ZONE_KEY: &str = "datafusion.execution.time_zone";

pub(super) async fn run_set_command(
    ctx: &SessionContext,
    command: SetCommand,
) -> Result<DataFrame> {
    match command {
        SetCommand::Assign { key, value } => set_value(ctx, &key, &value).await?,
        SetCommand::Reset(keys) if keys.is_empty() => update_variables(ctx, |config, variables| {
            // The dialect is kept, because the rest of the script is written in it.
            let dialect = Settings::from_config(config.options()).dialect;
            config::reset_settings(config.options_mut(), None);
            let _ = config.options_mut().set(DIALECT_KEY, dialect.get_name());
            variables.retain(|name, _| name.starts_with(HIVEVAR));
        }),
        SetCommand::Reset(keys) => {
            for key in keys {
                reset_value(ctx, &key).await?;
            }
        }
        SetCommand::Show(key) => {
            let config = ctx.copied_config();
            let (ConfigKey::Setting(name) | ConfigKey::Variable(name)) =
                ConfigKey::parse(&key, &config)?;
            let value = list_entries(&config).remove(&name).flatten();
            let value = value
                .as_deref()
                .map_or("<undefined>", |value| redact_value(&name, value))
                .to_owned();
            return create_text_result(ctx, ["key", "value"], [[key, value]]);
        }
        SetCommand::List { include_all } => {
            let rows = list_entries(&ctx.copied_config())
                .into_iter()
                .filter(|(key, _)| include_all || !key.starts_with("datafusion."))
                .filter_map(|(key, value)| {
                    Some([key.clone(), redact_value(&key, &value?).to_owned()])
                });
            return create_text_result(ctx, ["key", "value"], rows);
        }
    }
    create_empty_result(ctx)
}

enum ConfigKey {
    /// A key of DataFusion's configuration.
    Setting(String),
    /// A script variable, including its prefix.
    Variable(String),
}

impl ConfigKey {
    fn parse(key: &str, config: &SessionConfig) -> Result<Self> {
        let key = key.to_lowercase();
        let name = key.strip_prefix(HIVECONF).unwrap_or(&key);
        if name.is_empty() || name == HIVEVAR {
            return plan_err!("SET requires a key before the '='");
        }
        if name.starts_with(HIVEVAR) {
            return Ok(Self::Variable(key));
        }
        if matches!(name, "timezone" | "time.zone") {
            return Ok(Self::Setting(TIME_ZONE_KEY.to_owned()));
        }
        config::reject_near_miss(name)?;
        let prefix = name.split_once('.').map(|(prefix, _)| prefix);
        let mut extensions = config.options().extensions.iter();
        let is_registered = prefix == Some("datafusion")
            || extensions.any(|(extension_prefix, _)| prefix == Some(extension_prefix));
        // A dotted key with an unknown prefix is more likely a typo than a variable, so it is
        // validated as a setting.
        Ok(match is_registered || (prefix.is_some() && name == key) {
            true => Self::Setting(name.to_owned()),
            false => Self::Variable(format!("{HIVECONF}{name}")),
        })
    }
}

/// Equivalent to `SET key=value`.
pub async fn set_value(ctx: &SessionContext, key: &str, value: &str) -> Result<()> {
    match ConfigKey::parse(key, &ctx.copied_config())? {
        // A variable keeps its quotes, because they are part of the substituted text.
        ConfigKey::Variable(name) => update_variables(ctx, |_, variables| {
            variables.insert(name, value.to_owned());
        }),
        ConfigKey::Setting(variable) => {
            let (key, value) = (variable.clone(), unquote(value));
            let statement = Statement::SetVariable(SetVariable { variable, value });
            let plan = LogicalPlan::Statement(statement);
            ctx.execute_logical_plan(plan).await?;
            // The session time zone is the one that was set last.
            if ZONE_KEYS.contains(&key.as_str()) || key == TIME_ZONE_KEY {
                update_variables(ctx, |config, _| {
                    for other in ZONE_KEYS.into_iter().filter(|other| *other != key) {
                        config::reset_settings(config.options_mut(), Some(other));
                    }
                });
            }
        }
    }
    Ok(())
}

async fn reset_value(ctx: &SessionContext, key: &str) -> Result<()> {
    match ConfigKey::parse(key, &ctx.copied_config())? {
        ConfigKey::Variable(name) => update_variables(ctx, |_, variables| {
            variables.remove(&name);
        }),
        ConfigKey::Setting(key) if config::is_extension_key(&key) => {
            update_variables(ctx, |config, _| {
                config::reset_settings(config.options_mut(), Some(&key));
            })
        }
        ConfigKey::Setting(variable) => {
            let statement = Statement::ResetVariable(ResetVariable { variable });
            let plan = LogicalPlan::Statement(statement);
            ctx.execute_logical_plan(plan).await?;
        }
    }
    Ok(())
}
