//! Runs the statements that create, change and drop views, and decides which views are persistent.

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::TableType;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::ObjectName;
use log::info;

use super::create::persists_all_tables;
use super::entry::{change_view_properties, find_entry, register_temporary_view, rename_entry};
use super::metastore::{drop_from_metastore, resolve_in_metastore};
use super::results::create_empty_result;
use crate::catalog::warehouse::{CreateOptions, Warehouse};
use crate::common::config::secrets::{is_secret, redact_urls};
use crate::hiveql::names::{
    TableAccess, qualify_temporary_view, record_temporary_view, resolve_table,
};
use crate::hiveql::parse::{CreateView, EntryChange, ViewCommand};
use crate::hiveql::views::{
    SourceKind, capture_definition, derive_columns, get_view_name, plan_view_query,
};
use crate::table::view::View;

pub(super) async fn run_view_command(
    ctx: &SessionContext,
    name: &ObjectName,
    command: ViewCommand,
) -> Result<DataFrame> {
    let state = ctx.state();
    let name = match command {
        ViewCommand::Create(_) => name.clone(),
        _ => qualify_temporary_view(&state, name).await,
    };
    let name = &resolve_table(&state, &name, TableAccess::Modify).await?;
    // This precedes opening the view, which fails if the view is not supported.
    if matches!(command, ViewCommand::Drop { .. })
        && drop_from_metastore(&state, name, TableType::View).await?
    {
        return create_empty_result(ctx);
    }
    let entry = find_entry(&state, name).await?;
    let view = entry
        .as_ref()
        .and_then(|entry| entry.downcast_ref::<View>());
    let is_persistent = view.is_some_and(|view| view.is_persistent);
    match (command, entry.as_ref().map(|entry| entry.table_type())) {
        (ViewCommand::Create(create), Some(_)) if create.if_not_exists => {}
        (ViewCommand::Create(create), Some(_)) if !create.or_replace => {
            return plan_err!("the table or view {name} already exists");
        }
        (_, Some(TableType::Base | TableType::Temporary)) => {
            return plan_err!("{name} is a table, not a view");
        }
        (ViewCommand::Create(create), _) => create_view(ctx, name, *create, is_persistent).await?,
        (ViewCommand::Drop { if_exists: true }, None) => {}
        (_, None) => return plan_err!("the view {name} does not exist"),
        (ViewCommand::Change(_), _) if resolve_in_metastore(&state, name).await?.is_some() => {
            return plan_err!("ALTER VIEW supports only AS for the metastore view {name}");
        }
        (ViewCommand::Drop { .. }, _) => {
            if !Warehouse::of(state.config())?
                .drop_table(&state, name)
                .await?
            {
                ctx.deregister_table(name.clone())?;
            }
        }
        (ViewCommand::SetQuery(query), _) => {
            let create = CreateView {
                or_replace: true,
                temporary: !is_persistent,
                comment: view.and_then(|view| view.definition.comment.clone()),
                properties: view.map_or_default(|view| view.definition.properties.clone()),
                query,
                ..Default::default()
            };
            create_view(ctx, name, create, is_persistent).await?;
        }
        (ViewCommand::Change(EntryChange::Rename(new_name)), _) => {
            rename_entry(ctx, name, &new_name).await?;
        }
        (ViewCommand::Change(EntryChange::Properties(changes)), _) => match view {
            Some(view) => change_view_properties(ctx, name, view.clone(), &changes).await?,
            None => return plan_err!("the view {name} has no properties: DataFusion created it"),
        },
    }
    create_empty_result(ctx)
}

async fn create_view(
    ctx: &SessionContext,
    name: &TableReference,
    create: CreateView,
    replaces_persistent_view: bool,
) -> Result<()> {
    if create.temporary && replaces_persistent_view {
        return plan_err!("a temporary and a persistent view cannot both be named {name}");
    }
    let state = ctx.state();
    let (warehouse, view_name) = (Warehouse::of(state.config())?, get_view_name(&state, name)?);
    let has_hive_clause = create.comment.is_some()
        || !create.properties.is_empty()
        || create.columns.iter().any(|(_, comment)| comment.is_some());
    let mut definition = capture_definition(&state, create.query.text)?;
    (definition.comment, definition.properties) = (create.comment, create.properties);
    (definition.properties).retain(|key, value| !is_secret(key, value));
    let query = plan_view_query(&state, &definition, vec![view_name.clone()]).await?;
    definition.columns = derive_columns(&state, &query.plan, create.columns)?;

    let metastore = resolve_in_metastore(&state, name).await?;
    let is_persistence_requested = !create.temporary
        && (warehouse.location().is_some() || metastore.is_some())
        && warehouse.resolve_name(&state, name).is_some()
        && (replaces_persistent_view
            || has_hive_clause
            || persists_all_tables(&state)
            || query.find_source(SourceKind::Persistent).is_some());
    let temporary_source = query.find_source(SourceKind::Temporary);
    let reason = match temporary_source.map(|source| redact_urls(source.table())) {
        None if is_persistence_requested => {
            let options = CreateOptions {
                if_not_exists: create.if_not_exists,
                or_replace: create.or_replace,
                temporary: false,
            };
            return match metastore {
                Some((metastore, name)) => metastore.create_view(&name, &definition, options).await,
                None => {
                    warehouse
                        .create_view(&state, name, definition, options)
                        .await
                }
            };
        }
        Some(source) if replaces_persistent_view => {
            return plan_err!(
                "the persistent view {name} cannot read {source}, which is temporary"
            );
        }
        Some(source) => format!(", because other sessions cannot read {source}"),
        None => String::new(),
    };
    register_temporary_view(ctx, name, View::new(view_name, definition, false))?;
    if create.temporary {
        record_temporary_view(ctx, name);
    } else {
        info!(
            "view {name} is not persisted in the warehouse{reason}: it is dropped when the process exits"
        );
    }
    Ok(())
}
