//! The parts of a session that a view keeps: its dialect, parser settings and default database.

use std::collections::BTreeMap;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use crate::catalog::warehouse::Warehouse;
use crate::common::config::{DIALECT_KEY, Settings};
use crate::hiveql::plan::remove_dialect;
use crate::table::definition::name::TableName;
use crate::table::view::ViewDefinition;

const PARSER_SETTINGS_PREFIX: &str = "datafusion.sql_parser.";
const DEFAULT_CATALOG_KEY: &str = "datafusion.catalog.default_catalog";

/// Returns the definition, without columns, of a view on `query` that is created in `state`.
pub fn capture_definition(state: &SessionState, query: String) -> Result<ViewDefinition> {
    let options = state.config_options();
    let defaults = list_parser_settings(&ConfigOptions::new());
    let mut settings = list_parser_settings(options);
    settings.retain(|key, value| defaults.get(key) != Some(value));
    let warehouse = Warehouse::of(state.config())?;
    let default_database = match warehouse.resolve_name(state, &TableReference::bare("")) {
        Some(name) => name.database,
        None => {
            settings.insert(
                DEFAULT_CATALOG_KEY.into(),
                options.catalog.default_catalog.clone(),
            );
            options.catalog.default_schema.clone()
        }
    };
    Ok(ViewDefinition {
        query,
        dialect: Settings::from_config(options).dialect,
        settings,
        default_database,
        columns: Vec::new(),
        comment: None,
        properties: BTreeMap::new(),
    })
}

fn list_parser_settings(options: &ConfigOptions) -> BTreeMap<String, String> {
    let entries = options.entries().into_iter();
    entries
        .filter(|entry| entry.key.starts_with(PARSER_SETTINGS_PREFIX))
        .filter_map(|entry| Some((entry.key, entry.value?)))
        .collect()
}

/// Returns a copy of `state` in which to plan `definition.query`.
pub(super) fn create_view_state(
    state: &SessionState,
    definition: &ViewDefinition,
) -> Result<SessionState> {
    let (warehouse, mut state) = (Warehouse::of(state.config())?, remove_dialect(state));
    let options = state.config_mut().options_mut();
    options.catalog.default_catalog = warehouse.get_catalog_name().to_owned();
    options.catalog.default_schema = definition.default_database.clone();
    options.sql_parser = Default::default();
    options.set(DIALECT_KEY, definition.dialect.get_name())?;
    for (key, value) in &definition.settings {
        options.set(key, value)?;
    }
    Ok(state)
}

/// Returns the name that identifies the view `reference`. Outside the default catalog, its database
/// is `<catalog>.<schema>`.
pub fn get_view_name(state: &SessionState, reference: &TableReference) -> Result<TableName> {
    let name = Warehouse::of(state.config())?.resolve_name(state, reference);
    Ok(name.unwrap_or_else(|| {
        let current = &state.config_options().catalog;
        let name = (reference.clone()).resolve(&current.default_catalog, &current.default_schema);
        TableName::new(format!("{}.{}", name.catalog, name.schema), &*name.table)
    }))
}
