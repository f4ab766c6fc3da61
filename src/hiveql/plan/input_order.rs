//! Keeps the order of a sorted subquery, also for `collect_list`, `first` and `last`.
//!
//! Hive and Spark scripts sort a subquery to order these aggregates. DataFusion aggregates rows in
//! any order, so the sort keys become the `ORDER BY` of each such aggregate.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, SortExpr, ident};

use crate::common::config::{Dialect, Settings};

const ORDER_SENSITIVE_FUNCTIONS: [&str; 6] = [
    "array_agg",
    "collect_list",
    "first",
    "first_value",
    "last",
    "last_value",
];

/// In the `hive` dialect, stops the SQL planner from dropping the `ORDER BY` of a subquery, which
/// also orders a result and selects the rows of an outer `LIMIT`. The physical optimizer removes a
/// sort that nothing depends on.
pub(super) fn keep_subquery_sorts(state: &mut SessionState) {
    if Settings::from_config(state.config_options()).dialect == Dialect::Hive {
        state
            .config_mut()
            .options_mut()
            .sql_parser
            .enable_subquery_sort_elimination = false;
    }
}

fn depends_on_input_order(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(call)
        if ORDER_SENSITIVE_FUNCTIONS.contains(&call.func.name()) && call.params.order_by.is_empty() && !call.params.distinct)
}

pub(super) fn order_aggregates_by_input(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Aggregate(aggregate) = &node else {
            return Ok(Transformed::no(node));
        };
        if !aggregate.aggr_expr.iter().any(depends_on_input_order) {
            return Ok(Transformed::no(node));
        }
        let Some((input, keys)) = expose_sort_keys(&aggregate.input)? else {
            return Ok(Transformed::no(node));
        };
        let keys = keys
            .into_iter()
            .map(|key| Ok(key.with_expr(normalize_col(key.expr.clone(), &input)?)));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let functions = aggregate
            .aggr_expr
            .iter()
            .map(|function| match function.clone() {
                Expr::AggregateFunction(mut call) if depends_on_input_order(function) => {
                    call.params.order_by.clone_from(&keys);
                    Expr::AggregateFunction(call).alias(function.schema_name().to_string())
                }
                function => function,
            });
        let ordered = Aggregate::try_new(
            Arc::new(input),
            aggregate.group_expr.clone(),
            functions.collect(),
        )?;
        Ok(Transformed::yes(LogicalPlan::Aggregate(ordered)))
    })?;
    Ok(plan.data)
}

/// If `plan` outputs rows in the order of a sort, returns it with an additional column for each sort
/// key, and the order of those columns.
fn expose_sort_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let get_key_name = |index| format!("__sort_key_{index}");
    let input = match plan {
        LogicalPlan::Sort(sort) => {
            let (mut columns, mut keys) = (
                Vec::from_iter(plan.schema().columns().into_iter().map(Expr::Column)),
                Vec::new(),
            );
            for (index, key) in sort.expr.iter().enumerate() {
                columns.push(key.expr.clone().alias(get_key_name(index)));
                keys.push(key.with_expr(ident(get_key_name(index))));
            }
            return Ok(Some((
                LogicalPlanBuilder::from(plan.clone())
                    .project(columns)?
                    .build()?,
                keys,
            )));
        }
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::Limit(_) => plan.inputs()[0],
        _ => return Ok(None),
    };
    let Some((input, keys)) = expose_sort_keys(input)? else {
        return Ok(None);
    };
    let plan = match plan {
        LogicalPlan::Projection(projection) => {
            let columns = projection
                .expr
                .iter()
                .chain(keys.iter().map(|key| &key.expr))
                .cloned();
            LogicalPlanBuilder::from(input).project(columns)?.build()?
        }
        _ => plan.with_new_exprs(plan.expressions(), vec![input])?,
    };
    Ok(Some((plan, keys)))
}
