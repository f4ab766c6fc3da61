//! Database statements. A Hive database is a DataFusion schema.

use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, SchemaProvider};
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, SessionContext};

use super::results::create_empty_result;
use crate::catalog::metastore::Metastore;
use crate::catalog::warehouse::Warehouse;

/// Refreshes the warehouse's cached names, and returns the session's default catalog.
pub(super) async fn load_catalog(state: &SessionState) -> Result<Arc<dyn CatalogProvider>> {
    Warehouse::of(state.config())?.refresh().await?;
    let name = &state.config().options().catalog.default_catalog;
    let catalog = state.catalog_list().catalog(name);
    catalog.ok_or_else(|| plan_datafusion_err!("the catalog {name} does not exist"))
}

pub(super) async fn find_database(
    state: &SessionState,
    name: &str,
) -> Result<Arc<dyn SchemaProvider>> {
    let database = load_catalog(state).await?.schema(name);
    database.ok_or_else(|| plan_datafusion_err!("the database {name} does not exist"))
}

pub(super) async fn create_database(
    ctx: &SessionContext,
    name: &str,
    if_not_exists: bool,
) -> Result<DataFrame> {
    let config = ctx.copied_config();
    match Metastore::find(&config) {
        Some(metastore) => metastore.create_database(name, if_not_exists).await?,
        None => {
            Warehouse::of(&config)?
                .create_database(name, if_not_exists)
                .await?
        }
    }
    create_empty_result(ctx)
}

pub(super) async fn drop_database(
    ctx: &SessionContext,
    name: &str,
    if_exists: bool,
    cascade: bool,
) -> Result<DataFrame> {
    let state = ctx.state();
    if !drop_catalog_database(&state, name, cascade).await? {
        let catalog = load_catalog(&state).await?;
        match catalog.schema(name) {
            Some(_) => drop(catalog.deregister_schema(name, cascade)?),
            None if if_exists => {}
            None => return plan_err!("the database {name} does not exist"),
        }
    }
    create_empty_result(ctx)
}

/// Returns `false` if neither the warehouse nor the metastore has the database `name`.
pub(super) async fn drop_catalog_database(
    state: &SessionState,
    name: &str,
    cascade: bool,
) -> Result<bool> {
    let is_dropped = Warehouse::of(state.config())?
        .drop_database(name, cascade)
        .await?;
    match Metastore::find(state.config()) {
        Some(metastore) if !is_dropped => metastore.drop_database(name, cascade).await,
        _ => Ok(is_dropped),
    }
}

pub(super) async fn use_database(ctx: &SessionContext, name: &str) -> Result<DataFrame> {
    find_database(&ctx.state(), name).await?;
    let state = ctx.state_ref();
    state
        .write()
        .config_mut()
        .options_mut()
        .catalog
        .default_schema = name.to_owned();
    create_empty_result(ctx)
}
