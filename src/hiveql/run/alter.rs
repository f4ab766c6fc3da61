//! Runs the statements that modify an existing table.

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::TableType;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::ObjectName;

use super::entry::{change_view_properties, find_view, rename_entry};
use super::metastore::{resolve_in_metastore, run_metastore_command};
use super::results::{create_count_result, create_empty_result};
use super::write::overwrite_mem_table;
use crate::catalog::warehouse::{Table, Warehouse};
use crate::hiveql::names::{TableAccess, resolve_table};
use crate::hiveql::parse::{EntryChange, TableCommand};

/// Returns the warehouse table `name`. If it is another kind of table, returns an error that names
/// `statement`.
pub(super) async fn get_hive_table(
    ctx: &SessionContext,
    name: &TableReference,
    statement: &str,
) -> Result<Arc<Table>> {
    let state = ctx.state();
    if let Some(table) = Warehouse::of(state.config())?.table(&state, name).await? {
        return Ok(table);
    }
    reject_other_table(ctx, name, statement).await
}

pub(super) async fn reject_other_table<T>(
    ctx: &SessionContext,
    name: &TableReference,
    statement: &str,
) -> Result<T> {
    if ctx.table_provider(name.clone()).await?.table_type() == TableType::View {
        return plan_err!("{statement} requires a table, and {name} is a view");
    }
    plan_err!(
        "{statement} requires a Hive or Spark table, and {name} is not one: declare it with \
         STORED AS TEXTFILE, ROW FORMAT DELIMITED or USING parquet"
    )
}

pub(super) async fn run_table_command(
    ctx: &SessionContext,
    name: &ObjectName,
    command: TableCommand,
) -> Result<DataFrame> {
    let state = ctx.state();
    let name = &resolve_table(&state, name, TableAccess::Modify).await?;
    if !matches!(command, TableCommand::NoOp)
        && let Some((metastore, name)) = resolve_in_metastore(&state, name).await?
    {
        run_metastore_command(&state, &metastore, &name, command).await?;
        return create_empty_result(ctx);
    }
    match command {
        TableCommand::Load {
            source,
            partition,
            op,
        } => {
            let table = get_hive_table(ctx, name, "LOAD DATA").await?;
            return create_count_result(ctx, table.load(&state, &source, &partition, op).await?);
        }
        TableCommand::Compact(partition) => {
            let table = get_hive_table(ctx, name, "COMPACT").await?;
            return create_count_result(ctx, table.compact(&state, &partition).await?);
        }
        TableCommand::Truncate(partition) => {
            let provider = ctx.table_provider(name.clone()).await?;
            match provider.downcast_ref::<MemTable>() {
                Some(table) if partition.is_empty() => {
                    _ = overwrite_mem_table(table, Vec::new()).await?
                }
                _ => {
                    let table = get_hive_table(ctx, name, "TRUNCATE").await?;
                    table.truncate(&state, &partition).await?;
                }
            }
        }
        TableCommand::AddPartitions {
            partitions,
            if_not_exists,
        } => {
            let table = get_hive_table(ctx, name, "ADD PARTITION").await?;
            for (partition, location) in partitions {
                table
                    .add_partition(&state, &partition, location.as_deref(), if_not_exists)
                    .await?;
            }
        }
        TableCommand::DropPartitions {
            partitions,
            if_exists,
        } => {
            let table = get_hive_table(ctx, name, "DROP PARTITION").await?;
            table
                .drop_partitions(&state, &partitions, if_exists)
                .await?;
        }
        TableCommand::AddColumns(columns) => {
            let table = get_hive_table(ctx, name, "ADD COLUMNS").await?;
            table.add_columns(&columns).await?;
        }
        TableCommand::Change(EntryChange::Rename(new_name)) => {
            rename_entry(ctx, name, &new_name).await?
        }
        TableCommand::Change(EntryChange::Properties(changes)) => {
            match find_view(&state, name).await? {
                Some(view) => change_view_properties(ctx, name, view, &changes).await?,
                None => {
                    let table = get_hive_table(ctx, name, "ALTER TABLE with TBLPROPERTIES").await?;
                    table.change_properties(&changes).await?;
                }
            }
        }
        TableCommand::Repair | TableCommand::NoOp => drop(ctx.table_provider(name.clone()).await?),
    }
    create_empty_result(ctx)
}
