//! Runs `CREATE TABLE`, and decides which tables are persistent.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference, exec_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateMemoryTable, DdlStatement, LogicalPlan};
use datafusion::prelude::{DataFrame, SessionContext};
use log::{info, warn};
use object_store::ObjectStoreExt;
use url::Url;

use super::metastore::resolve_in_metastore;
use super::results::create_empty_result;
use crate::catalog::find_catalog_table;
use crate::catalog::metastore::Metastore;
use crate::catalog::warehouse::{CreateOptions, Warehouse, to_file_table};
use crate::hiveql::names::{TableAccess, resolve_table};
use crate::hiveql::object_stores::is_store_option;
use crate::hiveql::parse::CreateTable;
use crate::hiveql::plan;
use crate::table::definition::{ColumnType, Format, TableDefinition};

/// Which tables a warehouse persists after the session ends. `TEMPORARY` tables are never
/// persisted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Tables declared with a Hive or Spark clause, such as `CLUSTERED BY`, `STORED AS` or `USING`,
    /// and tables derived from them with `LIKE` or `AS SELECT`.
    HiveTables,
    /// Also the tables of DataFusion's built-in `CREATE TABLE` and `CREATE EXTERNAL TABLE`.
    AllTables,
}

pub(super) fn persists_all_tables(state: &SessionState) -> bool {
    state.config().get_extension::<Keep>().as_deref() == Some(&Keep::AllTables)
        || Metastore::find(state.config()).is_some()
}

/// Returns whether the table's location is a directory. Creates a missing local directory.
pub(super) async fn ensure_directory_location(
    ctx: &SessionContext,
    create: &CreateTable,
) -> Result<bool> {
    let location = create.definition.location.as_deref().unwrap_or_default();
    let url = ListingTableUrl::parse(location)?;
    if url.get_glob().is_some() || matches!(url.scheme(), "http" | "https") {
        return Ok(false);
    }
    let has_file_name = !url.is_collection() && url.prefix().extension() == Some("parquet");
    let parsed_url: &Url = url.as_ref();
    match parsed_url
        .to_file_path()
        .ok()
        .filter(|_| url.scheme() == "file")
    {
        Some(path) if path.exists() => Ok(path.is_dir()),
        Some(_) if has_file_name => Ok(false),
        Some(path) => match std::fs::create_dir_all(&path) {
            Ok(()) => Ok(true),
            Err(error) => exec_err!("cannot create the location {}: {error}", path.display()),
        },
        None => {
            let Ok(store) = ctx.runtime_env().object_store(&url) else {
                return Ok(true);
            };
            Ok(url.is_collection() || store.head(url.prefix()).await.is_err())
        }
    }
}

/// Runs a statement that is valid in both grammars with Hive semantics. The table is persistent
/// only with [`Keep::AllTables`], like a DataFusion external table.
pub(super) async fn create_external_parquet_table(
    ctx: &SessionContext,
    mut create: CreateTable,
) -> Result<DataFrame> {
    let state = ctx.state();
    let name = resolve_table(&state, &create.name, TableAccess::Modify).await?;
    let is_implicitly_temporary = !create.temporary && !persists_all_tables(&state);
    create.temporary |= is_implicitly_temporary;
    let result = create_hive_table(ctx, create).await?;
    if is_implicitly_temporary {
        log_temporary_table("table", &name);
    }
    Ok(result)
}

pub(super) async fn create_hive_table(
    ctx: &SessionContext,
    create: CreateTable,
) -> Result<DataFrame> {
    let state = ctx.state();
    let CreateTable {
        name,
        mut definition,
        if_not_exists,
        or_replace,
        mut temporary,
        ..
    } = create;
    let name = resolve_table(&state, &name, TableAccess::Modify).await?;
    create
        .not_null_columns
        .iter()
        .for_each(|column| warn_not_null_unenforced(column));
    definition.properties.retain(|key, _| !is_store_option(key));
    if let Some(source_name) = &create.like {
        if create.query.is_some() {
            return plan_err!("CREATE TABLE {name} has both LIKE and AS");
        }
        let source_name = &resolve_table(&state, source_name, TableAccess::Read).await?;
        let (source_definition, is_persistent) =
            match find_catalog_table(&state, source_name).await? {
                Some(table) => (table.get_definition().like(), table.is_persistent()),
                None => (
                    schema_to_definition(&ctx.table_provider(source_name.clone()).await?.schema())?,
                    false,
                ),
            };
        let has_clause =
            create.has_explicit_format || definition != TableDefinition::new(Format::text('\x01'));
        if !(temporary || is_persistent || has_clause || persists_all_tables(&state)) {
            log_temporary_table("table", &name);
            temporary = true;
        }
        definition =
            apply_clause_overrides(source_definition, definition, create.has_explicit_format);
    }
    let options = CreateOptions {
        if_not_exists,
        or_replace,
        temporary,
    };
    let query = match create.query {
        Some(query) => Some(plan::plan_table_query(&state, query, &mut definition).await?),
        None => None,
    };
    create_in_catalog(
        &state,
        &name,
        definition,
        query,
        options,
        create.is_external,
    )
    .await?;
    create_empty_result(ctx)
}

/// Creates a table in the metastore if that has its database, and otherwise in the warehouse, where
/// only a location makes a table external.
async fn create_in_catalog(
    state: &SessionState,
    name: &TableReference,
    definition: TableDefinition,
    query: Option<LogicalPlan>,
    options: CreateOptions,
    is_external: bool,
) -> Result<()> {
    if !options.temporary
        && let Some((metastore, name)) = resolve_in_metastore(state, name).await?
    {
        return metastore
            .create_table(state, &name, definition, query, options, is_external)
            .await;
    }
    let warehouse = Warehouse::of(state.config())?;
    if !options.temporary
        && warehouse.location().is_none()
        && Metastore::find(state.config()).is_some()
    {
        return plan_err!(
            "cannot create {name}: a temporary table has that name, or its database is not in the metastore"
        );
    }
    match query {
        Some(query) => warehouse
            .create_table_as(state, name, definition, query, options)
            .await
            .map(drop),
        None => {
            warehouse
                .create_table(state, name, definition, options)
                .await
        }
    }
}

/// Overrides `source_definition`, which `LIKE` copied, with the statement's explicit `clauses`.
fn apply_clause_overrides(
    mut source_definition: TableDefinition,
    clauses: TableDefinition,
    has_explicit_format: bool,
) -> TableDefinition {
    if has_explicit_format {
        source_definition.format = clauses.format;
    }
    if clauses.buckets.is_some() {
        (source_definition.buckets, source_definition.sorted_by) =
            (clauses.buckets, clauses.sorted_by);
    }
    if !clauses.partitioned_by.is_empty() {
        source_definition.partitioned_by = clauses.partitioned_by;
    }
    source_definition.properties.extend(clauses.properties);
    (source_definition.location, source_definition.comment) = (clauses.location, clauses.comment);
    source_definition
}

/// Returns a Parquet table definition with the columns of `schema`.
fn schema_to_definition(schema: &Schema) -> Result<TableDefinition> {
    schema
        .fields()
        .iter()
        .try_fold(TableDefinition::hive(), |table, field| {
            Ok(table.with_column(field.name(), ColumnType::from_arrow(field.data_type())?))
        })
}

/// Runs DDL that DataFusion planned. A persistent table is created in the warehouse.
pub(super) async fn run_builtin_ddl(
    ctx: &SessionContext,
    ddl: DdlStatement,
    temporary: bool,
) -> Result<DataFrame> {
    let state = ctx.state();
    let warehouse = Warehouse::of(state.config())?;
    let (kind, name, if_not_exists) = match &ddl {
        DdlStatement::CreateMemoryTable(table) => ("table", &table.name, table.if_not_exists),
        DdlStatement::CreateExternalTable(table) => ("table", &table.name, table.if_not_exists),
        DdlStatement::CreateView(view) => ("view", &view.name, false),
        _ => return ctx.execute_logical_plan(LogicalPlan::Ddl(ddl)).await,
    };
    let name = name.clone();
    if if_not_exists && find_catalog_table(&state, &name).await?.is_some() {
        return create_empty_result(ctx);
    }
    match ddl {
        DdlStatement::CreateMemoryTable(table)
            if !temporary
                && (persists_all_tables(&state) || reads_persistent_table(&table.input)?) =>
        {
            persist_table(&state, table).await?;
        }
        DdlStatement::CreateExternalTable(_)
            if !temporary && Metastore::find(state.config()).is_some() =>
        {
            return plan_err!(
                "the metastore cannot store DataFusion's CREATE EXTERNAL TABLE {name}: make it TEMPORARY, or declare \
 its columns and a directory with Hive's or Spark's clauses"
            );
        }
        DdlStatement::CreateExternalTable(mut table)
            if !temporary && persists_all_tables(&state) =>
        {
            table.options.retain(|key, _| !is_store_option(key));
            warehouse.create_external(&state, &table).await?;
        }
        ddl => {
            ctx.execute_logical_plan(LogicalPlan::Ddl(ddl)).await?;
            if !temporary {
                log_temporary_table(kind, &name);
            }
        }
    }
    create_empty_result(ctx)
}

fn warn_not_null_unenforced(column: &str) {
    warn!("NOT NULL on the column {column} is not enforced");
}

fn log_temporary_table(kind: &str, name: &TableReference) {
    info!("{kind} {name} is not persisted in the warehouse: it is dropped when the process exits");
}

async fn persist_table(state: &SessionState, table: CreateMemoryTable) -> Result<()> {
    let CreateMemoryTable {
        name,
        input,
        if_not_exists,
        or_replace,
        ..
    } = table;
    if let Some((column, _)) = table.column_defaults.first() {
        return plan_err!(
            "the warehouse cannot persist the DEFAULT of {name}.{column}: remove it, or make the \
             table TEMPORARY"
        );
    }
    let options = CreateOptions {
        if_not_exists,
        or_replace,
        temporary: false,
    };
    let LogicalPlan::EmptyRelation(empty) = input.as_ref() else {
        let (table, query) = (TableDefinition::hive(), Arc::unwrap_or_clone(input));
        return create_in_catalog(state, &name, table, Some(query), options, false).await;
    };
    let fields = empty.schema.fields();
    for field in fields.iter().filter(|field| !field.is_nullable()) {
        warn_not_null_unenforced(field.name());
    }
    // Use Hive's default text format if possible, which a subsequent `LOAD DATA` usually expects.
    let mut definition = schema_to_definition(empty.schema.as_arrow())?;
    if !fields.iter().any(|field| field.data_type().is_nested()) {
        definition.format = Format::text('\x01');
    }
    create_in_catalog(state, &name, definition, None, options, false).await
}

fn reads_persistent_table(plan: &LogicalPlan) -> Result<bool> {
    let mut has_persistent_input = false;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            has_persistent_input |=
                to_file_table(&*provider).is_some_and(|table| table.source.is_persistent());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(has_persistent_input)
}
