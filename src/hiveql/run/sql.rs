//! Runs statements parsed by DataFusion, using its planner unless the warehouse handles them.

use datafusion::common::Result;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, TableType};
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{ObjectType, Statement};

use super::results::create_empty_result;
use super::{create, database, entry, metastore, show, write};
use crate::catalog::find_catalog_table;
use crate::catalog::metastore::Metastore;
use crate::catalog::warehouse::Warehouse;
use crate::hiveql::plan;

pub(super) async fn run_sql(ctx: &SessionContext, mut sql: Sql, text: &str) -> Result<DataFrame> {
    let state = ctx.state();
    let warehouse = Warehouse::of(state.config())?;
    // `information_schema` lists tables synchronously, so refresh the cached names first.
    if text.to_ascii_lowercase().contains("information_schema") {
        warehouse.refresh().await?;
        metastore::refresh_tables(&state, None).await?;
    }
    // DataFusion's `SHOW COLUMNS` opens every known table, and planning makes the named one known.
    if let Sql::Statement(statement) = &sql
        && matches!(**statement, Statement::ShowColumns { .. })
        && let Some(metastore) = Metastore::find(state.config())
    {
        metastore.clear_table_names();
    }
    let planning_state = plan::prepare_statement(&state, &mut sql).await?;
    let normalize_idents = state.config_options().sql_parser.enable_ident_normalization;
    let to_table_reference = |name| object_name_to_table_reference(name, normalize_idents);
    let mut temporary = false;
    match &mut sql {
        // DataFusion's built-in tables are temporary, but it rejects the `TEMPORARY` keyword.
        Sql::CreateExternalTable(table) => temporary = std::mem::take(&mut table.temporary),
        Sql::Statement(statement) => match statement.as_mut() {
            Statement::CreateTable(table) => temporary = std::mem::take(&mut table.temporary),
            Statement::Drop {
                object_type: ObjectType::Table,
                names,
                ..
            } if let [name] = names.as_slice() => {
                let name = to_table_reference(name.clone())?;
                if warehouse.drop_table(&state, &name).await?
                    || metastore::drop_from_metastore(&state, &name, TableType::Base).await?
                {
                    return create_empty_result(ctx);
                }
            }
            Statement::ExplainTable { table_name, .. } => {
                let name = to_table_reference(table_name.clone())?;
                if let Some(table) = find_catalog_table(&planning_state, &name).await? {
                    return show::describe_table(ctx, &*table);
                }
                if let Some(view) = entry::find_view(&planning_state, &name).await? {
                    return show::describe_view(ctx, &view);
                }
            }
            Statement::ShowColumns { .. } => warehouse.refresh().await?,
            _ => {}
        },
        _ => {}
    }
    match plan::plan_statement(&planning_state, sql).await? {
        LogicalPlan::Ddl(DdlStatement::CreateCatalogSchema(schema))
            if create::persists_all_tables(&state) =>
        {
            database::create_database(ctx, &schema.schema_name, schema.if_not_exists).await
        }
        LogicalPlan::Ddl(DdlStatement::DropCatalogSchema(schema)) => {
            let name = schema.name.schema_name();
            if schema.name.to_string() == name
                && database::drop_catalog_database(&state, name, schema.cascade).await?
            {
                return create_empty_result(ctx);
            }
            let ddl = DdlStatement::DropCatalogSchema(schema);
            ctx.execute_logical_plan(LogicalPlan::Ddl(ddl)).await
        }
        LogicalPlan::Ddl(ddl) => create::run_builtin_ddl(ctx, ddl, temporary).await,
        plan @ (LogicalPlan::Dml(_) | LogicalPlan::Copy(_)) => write::run_write(ctx, plan).await,
        plan @ LogicalPlan::Statement(_) => ctx.execute_logical_plan(plan).await,
        plan => Ok(DataFrame::new(state, plan)),
    }
}
