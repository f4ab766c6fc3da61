//! Plans a `SELECT` of thousands of columns in linear time.
//!
//! DataFusion's SQL planner formats the name of each item of a select list once for every later
//! item. A long list is therefore planned in chunks, whose projections are concatenated.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, Projection};
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Query, Select, SelectItem, SetExpr, Statement, TableFactor, Value,
};

/// A select list with fewer columns is planned whole.
const MIN_COLUMN_COUNT: usize = 256;

const CHUNK_COLUMN_COUNT: usize = 64;

/// Equivalent to [`SessionState::statement_to_plan`].
pub(super) async fn plan_any_width(state: &SessionState, sql: Sql) -> Result<LogicalPlan> {
    if let Sql::Statement(statement) = &sql
        && let Statement::Query(query) = statement.as_ref()
        && let Some(select) = get_plain_select(query)
        && let Some(plan) = try_plan_wide_select(state, query, select).await
    {
        return Ok(plan);
    }
    state.statement_to_plan(sql).await
}

/// Returns the `SELECT` of `query` if no other clause depends on its list, and if its `FROM` is
/// cheap to plan repeatedly.
fn get_plain_select(query: &Query) -> Option<&Select> {
    let select = query.body.as_select()?;
    let is_plain = query.with.is_none()
        && query.order_by.is_none()
        && query.pipe_operators.is_empty()
        && select.having.is_none()
        && select.qualify.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.from.iter().all(|table| {
            table.joins.is_empty() && matches!(table.relation, TableFactor::Table { .. })
        });
    is_plain.then_some(select)
}

/// Returns `None` if the list is short or is not a plain projection, or if planning fails.
async fn try_plan_wide_select(
    state: &SessionState,
    query: &Query,
    select: &Select,
) -> Option<LogicalPlan> {
    let is_whole_table =
        select.from.len() == 1 && select.projection == [SelectItem::Wildcard(Default::default())];
    if !is_whole_table && select.projection.len() < MIN_COLUMN_COUNT {
        return None;
    }
    let (mut select, mut template) = (select.clone(), query.clone());
    let items = std::mem::take(&mut select.projection);
    *template.body = SetExpr::Select(Box::new(select));
    let constant = SelectItem::UnnamedExpr(Expr::value(Value::Null));
    let input = plan_projection(state, &template, &[constant]).await?.input;
    if is_whole_table {
        let is_wide = input.schema().fields().len() >= MIN_COLUMN_COUNT;
        return is_wide.then(|| Arc::unwrap_or_clone(input));
    }
    let (mut exprs, mut fields) = (Vec::new(), Vec::new());
    for chunk in items.chunks(CHUNK_COLUMN_COUNT) {
        let projection = plan_projection(state, &template, chunk).await?;
        // An aggregate, a window function or `unnest` adds an operator below the projection.
        if projection.input != input {
            return None;
        }
        let chunk_fields = projection.schema.iter();
        fields
            .extend(chunk_fields.map(|(qualifier, field)| (qualifier.cloned(), Arc::clone(field))));
        exprs.extend(projection.expr);
    }
    let schema = DFSchema::new_with_metadata(fields, input.schema().metadata().clone()).ok()?;
    let projection = Projection::try_new_with_schema(exprs, input, Arc::new(schema));
    projection.ok().map(LogicalPlan::Projection)
}

/// Plans `template` with the select list `items`. Returns `None` unless the root is a projection.
async fn plan_projection(
    state: &SessionState,
    template: &Query,
    items: &[SelectItem],
) -> Option<Projection> {
    let mut query = Box::new(template.clone());
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.projection = items.to_vec();
    }
    let sql = Sql::Statement(Box::new(Statement::Query(query)));
    match state.statement_to_plan(sql).await {
        Ok(LogicalPlan::Projection(projection)) => Some(projection),
        _ => None,
    }
}
