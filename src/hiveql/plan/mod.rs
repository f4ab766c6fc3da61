//! Converts queries and `INSERT` statements to logical plans.
//!
//! DataFusion's SQL planner builds the plan. `lower` and `insert` first rewrite the clauses that it
//! would ignore or reject, and it calls `relation` to apply each table's hint and sample.

mod expressions;
mod generators;
mod hints;
mod input_order;
mod insert;
mod lower;
mod multi_column;
mod pivot;
mod positional_names;
mod relation;
mod rewrites;
mod sample;
mod types;
mod unsupported_clauses;
mod wide_select;

use std::borrow::Cow;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::{Query, Statement};
pub use expressions::remove_dialect;
use insert::InsertTarget;
use jiff::tz::TimeZone;
use lower::lower_statement;
pub use relation::HiveRelationPlanner;
pub(super) use rewrites::wrap_in_case;
pub use types::HiveTypePlanner;

use super::limits::check_plan_depth;
use super::names::{resolve_names, with_table_cache};
use super::stack::{poll_with_large_stack, with_large_stack};
use crate::common::config::{Dialect, Settings};
use crate::dialect::timestamps::get_session_zone;
use crate::table::definition::TableDefinition;

/// Plans the query of a view or of a write, in the dialect that `state` selects. The
/// result keeps its meaning inside a plan of either dialect.
pub async fn plan_query(state: &SessionState, query: Box<Query>) -> Result<LogicalPlan> {
    let mut sql = Sql::Statement(Box::new(Statement::Query(query)));
    let state = prepare_statement(state, &mut sql).await?;
    plan_with_datafusion(&state, sql).await
}

/// Plans the query whose rows are written to the new table or directory `definition`.
pub async fn plan_table_query(
    state: &SessionState,
    query: Box<Query>,
    definition: &mut TableDefinition,
) -> Result<LogicalPlan> {
    let plan = plan_query(state, query).await?;
    match get_hive_zone(state)? {
        Some(zone) => expressions::convert_table_query(plan, definition, &zone),
        None => Ok(plan),
    }
}

/// Rewrites Hive's clauses and resolves names. Returns the state in which to plan `sql`.
pub async fn prepare_statement(state: &SessionState, sql: &mut Sql) -> Result<SessionState> {
    let state = match sql {
        // Its `WITH ORDER` describes existing files, by DataFusion's NULL ordering.
        Sql::CreateExternalTable(_) => Cow::Borrowed(state),
        _ => expressions::apply_dialect(state)?,
    };
    let state = state.as_ref();
    with_large_stack(|| lower_statement(sql, state))?;
    if get_hive_zone(state)?.is_some() {
        with_large_stack(|| expressions::name_select_items(sql))?;
    }
    let mut state = with_table_cache(state);
    input_order::keep_subquery_sorts(&mut state);
    resolve_names(&state, sql).await?;
    Ok(state)
}

/// Plans a statement that [`prepare_statement`] has processed.
pub async fn plan_statement(state: &SessionState, sql: Sql) -> Result<LogicalPlan> {
    let is_query =
        matches!(&sql, Sql::Statement(statement) if matches!(**statement, Statement::Query(_)));
    let plan = plan_with_target(state, sql).await?;
    let Some(zone) = get_hive_zone(state)? else {
        return Ok(plan);
    };
    with_large_stack(|| match plan {
        LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => {
            let input = expressions::convert_stored_values(plan.inputs()[0].clone(), &zone)?;
            plan.with_new_exprs(Vec::new(), vec![input])
        }
        _ if is_query && !matches!(plan, LogicalPlan::Ddl(_)) => {
            expressions::convert_query_output(plan, &zone)
        }
        _ => expressions::convert_stored_values(plan, &zone),
    })
}

/// Returns the session time zone if `state` selects the `hive` dialect.
fn get_hive_zone(state: &SessionState) -> Result<Option<TimeZone>> {
    let options = state.config_options();
    (Settings::from_config(options).dialect == Dialect::Hive)
        .then(|| get_session_zone(options))
        .transpose()
}

/// Plans `sql`, whose target may be a warehouse table.
async fn plan_with_target(state: &SessionState, mut sql: Sql) -> Result<LogicalPlan> {
    let inner_statement = match &mut sql {
        Sql::Explain(explain) => explain.statement.as_mut(),
        sql => sql,
    };
    let Some(target) = InsertTarget::take_from_statement(state, inner_statement).await? else {
        return plan_with_datafusion(state, sql).await;
    };
    match plan_with_datafusion(state, sql).await? {
        explain @ (LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) => {
            let insert = target.plan_insert(explain.inputs()[0].clone())?;
            explain.with_new_exprs(Vec::new(), vec![insert])
        }
        input_plan => target.plan_insert(input_plan),
    }
}

async fn plan_with_datafusion(state: &SessionState, mut sql: Sql) -> Result<LogicalPlan> {
    let zone = get_hive_zone(state)?;
    if zone.is_some() {
        with_large_stack(|| expressions::lower_expressions(&mut sql))?;
    }
    let plan = poll_with_large_stack(Box::pin(wide_select::plan_any_width(state, sql))).await?;
    check_plan_depth(&plan)?;
    with_large_stack(|| {
        input_order::order_aggregates_by_input(match zone {
            Some(zone) => expressions::convert_scanned_timestamps(plan, &zone)?,
            None => plan,
        })
    })
}
