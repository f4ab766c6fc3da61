//! Replaces the views that a statement reads with their plans.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::Statement;

use crate::hiveql::stack::with_large_stack;

/// Plans views. It is a trait because planning a view resolves the names of its query in turn.
#[async_trait]
pub trait ViewExpander: Send + Sync {
    /// Stores a planned copy of each view among `references` in the table cache of `state`.
    async fn expand_views(&self, state: &SessionState, references: &[TableReference])
    -> Result<()>;
}

/// A session's [`ViewExpander`], as an extension of its configuration.
pub struct SessionViewExpander(pub Arc<dyn ViewExpander>);

/// Expands the views of `sql`, whose names must be resolved. `state` must have a table cache.
pub(super) async fn expand_views(state: &SessionState, sql: &Sql) -> Result<()> {
    // These need only the stored columns, so they also work on a view whose table is missing.
    let is_description = matches!(sql, Sql::Statement(statement)
        if matches!(**statement, Statement::ExplainTable { .. } | Statement::ShowColumns { .. }));
    match state.config().get_extension::<SessionViewExpander>() {
        Some(expander) if !is_description => {
            let references = with_large_stack(|| state.resolve_table_references(sql))?;
            expander.0.expand_views(state, &references).await
        }
        _ => Ok(()),
    }
}
