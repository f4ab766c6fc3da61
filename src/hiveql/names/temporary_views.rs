//! Finds a temporary view from any database, because in Spark it belongs to none.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::ObjectName;

use super::scope::{get_planned_name, quote_ident};
use crate::common::config::{Dialect, Settings};
use crate::table::view::View;

/// The database in which each temporary view is registered, by the view's name.
#[derive(Clone, Default)]
struct ViewDatabases(HashMap<String, String>);

/// Records that the temporary view `name` is in the current database, unless `name` is qualified.
pub fn record_temporary_view(ctx: &SessionContext, name: &TableReference) {
    let state = ctx.state_ref();
    let mut state = state.write();
    let config = state.config_mut();
    let mut databases: ViewDatabases =
        Arc::unwrap_or_clone(config.get_extension().unwrap_or_default());
    if name.schema().is_none() {
        databases.0.insert(
            name.table().to_owned(),
            config.options().catalog.default_schema.clone(),
        );
    }
    config.set_extension(Arc::new(databases));
}

/// Returns `name`, qualified if it is that of a temporary view in another database.
pub async fn qualify_temporary_view(state: &SessionState, name: &ObjectName) -> ObjectName {
    let options = state.config_options();
    if let [part] = &name.0[..]
        && let Some(table) = part
            .as_ident()
            .map(|ident| get_planned_name(ident, options.sql_parser.enable_ident_normalization))
        && let Some(databases) = state.config().get_extension::<ViewDatabases>()
        && let Some(database) = databases
            .0
            .get(&table)
            .filter(|database| **database != options.catalog.default_schema)
        && Settings::from_config(options).dialect == Dialect::Hive
        && let Ok(schema) =
            state.schema_for_ref(TableReference::partial(database.as_str(), table.as_str()))
        && let Ok(Some(provider)) = schema.table(&table).await
        && provider
            .downcast_ref::<View>()
            .is_some_and(|view| !view.is_persistent)
    {
        return vec![quote_ident(database), quote_ident(&table)].into();
    }
    name.clone()
}
