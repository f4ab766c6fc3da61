//! `SHOW`, `DESCRIBE` and `CHECK TABLE`.

use arrow::array::StringArray;
use arrow::compute::kernels::comparison::ilike;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::TableType;
use datafusion::prelude::{DataFrame, SessionContext};
use itertools::Itertools;

use super::alter::reject_other_table;
use super::describe_view::{describe_view_columns, describe_view_formatted, format_create_view};
use super::entry::find_view;
use super::results::create_text_result;
use super::{database, format_ddl, metastore};
use crate::catalog::find_catalog_table;
use crate::common::config::secrets::redact_urls;
use crate::hiveql::names::{TableAccess, resolve_table};
use crate::hiveql::parse::ShowCommand;
use crate::table::CatalogTable;
use crate::table::view::View;
use std::sync::Arc;

const DESCRIBE_COLUMNS: [&str; 3] = ["column_name", "data_type", "comment"];

pub(super) async fn run_show(ctx: &SessionContext, show: ShowCommand) -> Result<DataFrame> {
    let state = ctx.state();
    let resolve_name = async |name| resolve_table(&state, &name, TableAccess::Read).await;
    match show {
        ShowCommand::Databases { pattern } => {
            let names = filter_names(
                database::load_catalog(&state).await?.schema_names(),
                pattern,
            )?;
            create_text_result(ctx, ["database_name"], names.into_iter().map(|name| [name]))
        }
        ShowCommand::Tables {
            database,
            pattern,
            only_views,
        } => show_tables(ctx, database, pattern, only_views).await,
        ShowCommand::Properties(name, key) => {
            let name = resolve_name(name).await?;
            let mut properties = match find_view(&state, &name).await? {
                Some(view) => view.definition.properties,
                None => {
                    let table = get_catalog_table(ctx, &name, "SHOW TBLPROPERTIES").await?;
                    table.get_definition().properties.clone()
                }
            };
            properties.retain(|other, _| {
                key.as_ref()
                    .is_none_or(|key| key.eq_ignore_ascii_case(other))
            });
            create_text_result(
                ctx,
                ["key", "value"],
                properties.into_iter().map(Into::into),
            )
        }
        ShowCommand::CreateTable(name) => {
            let name = resolve_name(name).await?;
            let text = match find_catalog_table(&state, &name).await? {
                Some(table) => format_ddl::format_create_table(&name, table.get_definition()),
                None if let Some(view) = find_view(&state, &name).await? => {
                    format_create_view(&name, &view)
                }
                None => get_builtin_definition(ctx, &name).await?,
            };
            create_text_result(ctx, ["definition"], [[text]])
        }
        ShowCommand::Partitions(name, partition) => {
            let table =
                get_catalog_table(ctx, &resolve_name(name).await?, "SHOW PARTITIONS").await?;
            let partitions = table.list_partitions(&state, &partition).await?;
            create_text_result(
                ctx,
                ["partition"],
                partitions.into_iter().map(|name| [name]),
            )
        }
        ShowCommand::Formatted(name) => {
            let name = resolve_name(name).await?;
            match find_catalog_table(&state, &name).await? {
                Some(table) => describe_formatted(ctx, &name, &*table).await,
                None if let Some(view) = find_view(&state, &name).await? => {
                    create_text_result(ctx, DESCRIBE_COLUMNS, describe_view_formatted(&name, &view))
                }
                None => {
                    let schema = ctx.table_provider(name).await?.schema();
                    let fields = schema.fields().iter();
                    let rows = fields.map(|field| {
                        [
                            field.name().clone(),
                            field.data_type().to_string(),
                            String::new(),
                        ]
                    });
                    create_text_result(ctx, DESCRIBE_COLUMNS, rows)
                }
            }
        }
        ShowCommand::Check(name) => {
            let table = get_catalog_table(ctx, &resolve_name(name).await?, "CHECK TABLE").await?;
            ctx.read_batch(table.check_files(&state).await?)
        }
    }
}

/// Returns the Hive or Spark table `name`, or an error that names `statement`.
async fn get_catalog_table(
    ctx: &SessionContext,
    name: &TableReference,
    statement: &str,
) -> Result<Arc<dyn CatalogTable>> {
    match find_catalog_table(&ctx.state(), name).await? {
        Some(table) => Ok(table),
        None => reject_other_table(ctx, name, statement).await,
    }
}

async fn show_tables(
    ctx: &SessionContext,
    database: Option<String>,
    pattern: Option<String>,
    only_views: bool,
) -> Result<DataFrame> {
    let state = ctx.state();
    let defaults = &state.config().options().catalog;
    let name = database.unwrap_or_else(|| defaults.default_schema.clone());
    let database = database::find_database(&state, &name).await?;
    metastore::refresh_tables(&state, Some(&name)).await?;
    let mut rows = Vec::new();
    for table in filter_names(database.table_names(), pattern)? {
        // A table that cannot be opened is still listed.
        let kind = match database.table_type(&table).await {
            Ok(Some(TableType::View)) => "VIEW",
            _ if only_views => continue,
            _ => "BASE TABLE",
        };
        let catalog = defaults.default_catalog.clone();
        rows.push([catalog, name.clone(), table, kind.to_owned()]);
    }
    let columns = ["table_catalog", "table_schema", "table_name", "table_type"];
    create_text_result(ctx, columns, rows)
}

async fn get_builtin_definition(ctx: &SessionContext, name: &TableReference) -> Result<String> {
    let table = ctx.table_provider(name.clone()).await?;
    match table.get_table_definition() {
        Some(text) => Ok(redact_urls(text)),
        None => plan_err!("table {name} has no stored definition: use DESCRIBE"),
    }
}

/// Returns the sorted `names` that match `pattern`, which may use Hive's `*` and `|` or SQL's `%`
/// and `_`.
fn filter_names(mut names: Vec<String>, pattern: Option<String>) -> Result<Vec<String>> {
    names.sort();
    let Some(pattern) = pattern else {
        return Ok(names);
    };
    let array = StringArray::from_iter_values(&names);
    let match_pattern = |alternative| ilike(&array, &StringArray::new_scalar(alternative));
    let masks: Vec<_> = pattern
        .replace('*', "%")
        .split('|')
        .map(match_pattern)
        .try_collect()?;
    let rows = names.into_iter().enumerate();
    let matched_rows =
        rows.filter(|(row_index, _)| masks.iter().any(|mask| mask.value(*row_index)));
    Ok(matched_rows.map(|(_, name)| name).collect())
}

pub(super) fn describe_table(ctx: &SessionContext, table: &dyn CatalogTable) -> Result<DataFrame> {
    create_text_result(ctx, DESCRIBE_COLUMNS, describe_columns(table))
}

pub(super) fn describe_view(ctx: &SessionContext, view: &View) -> Result<DataFrame> {
    create_text_result(ctx, DESCRIBE_COLUMNS, describe_view_columns(view))
}

fn describe_columns(table: &dyn CatalogTable) -> impl Iterator<Item = [String; 3]> {
    table.get_definition().columns.iter().map(|column| {
        let comment = column.comment.clone().unwrap_or_default();
        [column.name.clone(), column.column_type.to_string(), comment]
    })
}

/// Returns the columns followed by one row per table attribute, in Hive's and Spark's layout.
async fn describe_formatted(
    ctx: &SessionContext,
    name: &TableReference,
    table: &dyn CatalogTable,
) -> Result<DataFrame> {
    let definition = table.get_definition();
    let (buckets, bucket_columns) = match &definition.buckets {
        Some(buckets) => (buckets.count.to_string(), buckets.columns.join(", ")),
        None => Default::default(),
    };
    let kind = match (table.is_persistent(), &definition.location) {
        (false, _) => "TEMPORARY",
        (_, Some(_)) => "EXTERNAL",
        (_, None) => "MANAGED",
    };
    let mut details = vec![
        ("Table", name.to_string()),
        ("Type", kind.to_owned()),
        ("Comment", definition.comment.clone().unwrap_or_default()),
        (
            "Format",
            format_ddl::format_storage_clause(&definition.format).replace('\n', " "),
        ),
        ("Location", table.get_location()),
        ("Partition Columns", definition.partitioned_by.join(", ")),
        ("Num Buckets", buckets),
        ("Bucket Columns", bucket_columns),
        (
            "Sort Columns",
            format_ddl::format_sort_keys(&definition.sorted_by),
        ),
    ];
    details.extend(table.summarize_files(&ctx.state()).await?);
    details.extend(
        definition
            .properties
            .iter()
            .map(|(key, v)| (key.as_str(), v.clone())),
    );
    details.retain(|(_, value)| !value.is_empty());
    details.insert(0, ("# Detailed Table Information", String::new()));
    let details = details
        .into_iter()
        .map(|(label, value)| [label.to_owned(), value, String::new()]);
    create_text_result(
        ctx,
        DESCRIBE_COLUMNS,
        describe_columns(table).chain(details),
    )
}
