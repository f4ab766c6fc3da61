//! Routes statements to the session's metastore.

use std::sync::Arc;

use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use datafusion::prelude::SessionContext;

use crate::catalog::metastore::Metastore;
use crate::hiveql::parse::{Command, EntryChange, TableCommand};
use crate::table::definition::name::TableName;

/// Reloads the database names before `command`, because DataFusion resolves them synchronously.
pub(super) async fn refresh_databases(ctx: &SessionContext, command: &Command) -> Result<()> {
    let metastore = Metastore::find(ctx.state_ref().read().config());
    match metastore {
        Some(metastore) if !matches!(command, Command::Set(_)) => {
            metastore.refresh_databases().await
        }
        _ => Ok(()),
    }
}

/// Reloads the table names of `schema`, or of all schemas.
pub(super) async fn refresh_tables(state: &SessionState, schema: Option<&str>) -> Result<()> {
    match Metastore::find(state.config()) {
        Some(metastore) => metastore.refresh_tables(schema).await,
        None => Ok(()),
    }
}

/// Returns the metastore and the name in it, if `name` refers to the metastore. The table need not
/// exist.
pub(super) async fn resolve_in_metastore(
    state: &SessionState,
    name: &TableReference,
) -> Result<Option<(Arc<Metastore>, TableName)>> {
    let Some(metastore) = Metastore::find(state.config()) else {
        return Ok(None);
    };
    let name = metastore.resolve_name(state, name).await?;
    Ok(name.map(|name| (metastore, name)))
}

/// Drops the table or view `name`. Returns `false` if it is not in the metastore.
pub(super) async fn drop_from_metastore(
    state: &SessionState,
    name: &TableReference,
    table_type: TableType,
) -> Result<bool> {
    match resolve_in_metastore(state, name).await? {
        Some((metastore, name)) => metastore.drop_table(&name, table_type).await,
        None => Ok(false),
    }
}

pub(super) async fn run_metastore_command(
    state: &SessionState,
    metastore: &Metastore,
    name: &TableName,
    command: TableCommand,
) -> Result<()> {
    let Some(table) = metastore.find_table(name).await? else {
        return plan_err!("the metastore has no table {name}");
    };
    let statement = match command {
        TableCommand::Truncate(partition) => return table.truncate(state, &partition).await,
        TableCommand::AddPartitions {
            partitions,
            if_not_exists,
        } => return table.add_partitions(&partitions, if_not_exists).await,
        TableCommand::DropPartitions {
            partitions,
            if_exists,
        } => return table.drop_partitions(&partitions, if_exists).await,
        TableCommand::Repair => return table.repair_partitions().await,
        TableCommand::NoOp => return Ok(()),
        TableCommand::Load { .. } => "LOAD DATA",
        TableCommand::Compact(_) => "COMPACT",
        TableCommand::AddColumns(_) => "ADD COLUMNS",
        TableCommand::Change(EntryChange::Rename(_)) => "RENAME TO",
        TableCommand::Change(EntryChange::Properties(_)) => "changing TBLPROPERTIES",
    };
    not_impl_err!("{statement} is not supported for the metastore table {name}")
}
