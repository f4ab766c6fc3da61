//! Executes commands against the session and its warehouse.

mod accesses;
mod alter;
mod create;
mod database;
mod describe_view;
mod directory;
mod entry;
mod format_ddl;
mod materialize;
mod metastore;
mod multi_insert;
mod results;
mod set;
mod show;
mod sql;
mod view;
mod write;

use datafusion::common::Result;
use datafusion::prelude::{DataFrame, SessionContext};

pub use create::Keep;
pub use results::create_empty_result;
pub use set::set_value;

use super::parse::Command;

/// Runs `command`. `text` is the statement text.
pub async fn run_command(ctx: &SessionContext, command: Command, text: &str) -> Result<DataFrame> {
    Box::pin(metastore::refresh_databases(ctx, &command)).await?;
    // Box each future to keep the enclosing script's future small.
    match command {
        Command::Sql(sql) => Box::pin(sql::run_sql(ctx, *sql, text)).await,
        Command::Set(set) => Box::pin(set::run_set_command(ctx, set)).await,
        Command::CreateTable(table) => Box::pin(create::create_hive_table(ctx, *table)).await,
        Command::CreateExternalParquet(table, sql) => {
            match Box::pin(create::ensure_directory_location(ctx, &table)).await? {
                true => Box::pin(create::create_external_parquet_table(ctx, *table)).await,
                false => Box::pin(sql::run_sql(ctx, *sql, text)).await,
            }
        }
        Command::CreateDatabase {
            name,
            if_not_exists,
        } => Box::pin(database::create_database(ctx, &name, if_not_exists)).await,
        Command::DropDatabase {
            name,
            if_exists,
            cascade,
        } => Box::pin(database::drop_database(ctx, &name, if_exists, cascade)).await,
        Command::InsertDirectory(statement) => {
            Box::pin(directory::insert_into_directory(ctx, *statement)).await
        }
        Command::MultiInsert(branches) => {
            Box::pin(multi_insert::run_multi_insert(ctx, branches)).await
        }
        Command::NoOp => create_empty_result(ctx),
        Command::Use(name) => Box::pin(database::use_database(ctx, &name)).await,
        Command::Alter(table, change) => {
            Box::pin(alter::run_table_command(ctx, &table, change)).await
        }
        Command::View(view, command) => Box::pin(view::run_view_command(ctx, &view, command)).await,
        Command::Show(show_command) => Box::pin(show::run_show(ctx, show_command)).await,
    }
}
