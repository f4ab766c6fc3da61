//! Plans a view's query, and in turn those of the views that it reads.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::Statement;
use itertools::Itertools;
use parking_lot::Mutex;

use super::columns::{ColumnMatching, project_columns};
use super::settings::{create_view_state, get_view_name};
use super::time_zone::check_time_zone;
use crate::catalog::warehouse::Warehouse;
use crate::common::config::secrets::is_secret;
use crate::hiveql::names::{SessionViewExpander, ViewExpander};
use crate::hiveql::parse::{Command, parse_statement};
use crate::hiveql::plan::plan_query;
use crate::hiveql::position::Position;
use crate::hiveql::stack::poll_with_large_stack;
use crate::table::definition::name::TableName;
use crate::table::view::{View, ViewDefinition};

/// The limit on views that read one another. It equals Spark's.
const MAX_VIEW_DEPTH: usize = 100;

/// Whether another session can read a table that a view's query names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    /// A table or a view of a catalog.
    Persistent,
    /// An absolute path or a URL.
    File,
    /// A temporary table or view, a relative path, or a URL with a credential.
    Temporary,
}

/// The plan of a view's query, before the view's column list is applied.
pub struct ViewQuery {
    pub plan: LogicalPlan,
    matching: ColumnMatching,
    sources: Vec<(TableReference, SourceKind)>,
}

impl ViewQuery {
    /// Returns the first table of this `kind` that the query names.
    pub fn find_source(&self, kind: SourceKind) -> Option<&TableReference> {
        let mut sources = self.sources.iter();
        sources.find_map(|(name, source_kind)| (*source_kind == kind).then_some(name))
    }
}

/// The views whose queries are being planned.
#[derive(Default)]
struct ViewScope {
    /// Outermost first.
    enclosing_views: Vec<TableName>,
    /// Collects the tables that the innermost query names. `None` outside of a view.
    sources: Option<Mutex<Vec<(TableReference, SourceKind)>>>,
}

/// Makes the statements that are planned in `state` expand their views.
pub fn register_view_expander(state: &mut SessionState) {
    set_scope(state, &Arc::default());
}

fn set_scope(state: &mut SessionState, scope: &Arc<ViewScope>) {
    let expander = SessionViewExpander(Arc::clone(scope) as _);
    state.config_mut().set_extension(Arc::new(expander));
}

#[async_trait]
impl ViewExpander for ViewScope {
    async fn expand_views(
        &self,
        state: &SessionState,
        references: &[TableReference],
    ) -> Result<()> {
        let warehouse = Warehouse::of(state.config())?;
        for reference in references {
            // DataFusion reports a table that is missing or cannot be opened.
            let Ok(schema) = state.schema_for_ref(reference.clone()) else {
                continue;
            };
            let table = reference.table();
            let Ok(Some(provider)) = schema.table(table).await else {
                continue;
            };
            if let Some(sources) = &self.sources {
                self.check_cycle(&get_view_name(state, reference)?)?;
                let name = warehouse.resolve_name(state, reference);
                let is_portable_path = (table.contains("://") || Path::new(table).is_absolute())
                    && !is_secret("location", table);
                let kind = match name.filter(|name| !warehouse.is_temporary(name)) {
                    Some(_) if schema.table_exist(table) => SourceKind::Persistent,
                    Some(_) if is_portable_path => SourceKind::File,
                    _ => SourceKind::Temporary,
                };
                sources.lock().push((reference.clone(), kind));
            }
            if let Some(view) = provider.downcast_ref::<View>()
                && view.plan.is_none()
            {
                let plan = Some(plan_view(state, view, &self.enclosing_views).await?);
                let planned_view = View {
                    plan,
                    ..view.clone()
                };
                schema.register_table(table.to_owned(), Arc::new(planned_view))?;
            }
        }
        Ok(())
    }
}

impl ViewScope {
    fn check_cycle(&self, name: &TableName) -> Result<()> {
        match self.enclosing_views.iter().position(|view| view == name) {
            Some(index) => plan_err!(
                "the view {name} is recursive: {} -> {name}",
                self.enclosing_views[index..].iter().join(" -> ")
            ),
            None => Ok(()),
        }
    }
}

/// Returns the plan of `view`, with its stored column names and types.
pub(super) async fn plan_view(
    state: &SessionState,
    view: &View,
    enclosing_views: &[TableName],
) -> Result<LogicalPlan> {
    let plan = async {
        let views = [enclosing_views, std::slice::from_ref(&view.name)].concat();
        let query = plan_view_query(state, &view.definition, views).await?;
        if view.is_persistent
            && let Some(source) = query.find_source(SourceKind::Temporary)
        {
            return plan_err!("a persistent view cannot read {source}, which is temporary");
        }
        check_time_zone(state, &view.definition, &query.plan)?;
        project_columns(state, query.plan, &view.definition.columns, query.matching)
    };
    plan.await.map_err(|error| match enclosing_views {
        [] => error.context(format!("cannot read the view {}", view.name)),
        _ => error,
    })
}

/// Plans `definition.query`. Fails if it reads one of `enclosing_views`, directly or through another
/// view.
pub async fn plan_view_query(
    state: &SessionState,
    definition: &ViewDefinition,
    enclosing_views: Vec<TableName>,
) -> Result<ViewQuery> {
    if enclosing_views.len() > MAX_VIEW_DEPTH {
        return plan_err!("nesting depth of views exceeds the limit of {MAX_VIEW_DEPTH}");
    }
    let scope = Arc::new(ViewScope {
        enclosing_views,
        sources: Some(Mutex::default()),
    });
    let mut state = create_view_state(state, definition)?;
    set_scope(&mut state, &scope);
    let command = parse_statement(
        &definition.query,
        &Position::new(None),
        state.config_options(),
    )?;
    let query = if let Command::Sql(sql) = command
        && let Sql::Statement(statement) = *sql
        && let Statement::Query(query) = *statement
    {
        query
    } else {
        return plan_err!("the text of the view is not a query");
    };
    let matching = ColumnMatching::for_query(&query);
    let plan = poll_with_large_stack(Box::pin(plan_query(&state, query))).await?;
    let sources = scope.sources.as_ref().map(|sources| sources.lock().clone());
    Ok(ViewQuery {
        plan,
        matching,
        sources: sources.unwrap_or_default(),
    })
}
