//! Plans `PIVOT` as an aggregate with one filter for each value, and `UNPIVOT` as `stack`.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, not_impl_err, plan_err};
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlannerContext};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr,
    ident, lit, when,
};
use datafusion::sql::sqlparser::ast::{
    self, ExprWithAlias, NullInclusion, PivotValueSource, TableFactor,
};

use super::generators::stack_rows;
use crate::dialect::expressions::ExprBuilder;
use crate::dialect::timestamps::get_session_zone;
use crate::hiveql::names::{get_pivot_names, get_tuple_items, get_unpivot_label};

pub(super) fn plan_pivot(
    relation: TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<PlannedRelation> {
    let (plan, alias) = match relation {
        TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source: PivotValueSource::List(values),
            default_on_null: None,
            alias,
        } => {
            let input = context.plan(*table)?;
            (
                aggregate_by_value(input, &aggregate_functions, &value_column, &values, context)?,
                alias,
            )
        }
        TableFactor::Unpivot {
            table,
            value,
            name,
            columns,
            null_inclusion,
            alias,
        } => {
            let mut names = vec![context.normalize_ident(name)];
            for item in get_tuple_items(&value) {
                let ast::Expr::Identifier(name) = item else {
                    return plan_err!("UNPIVOT requires a column name, found {item}");
                };
                names.push(context.normalize_ident(name.clone()));
            }
            let (input, keeps_nulls) = (
                context.plan(*table)?,
                null_inclusion == Some(NullInclusion::IncludeNulls),
            );
            (
                stack_columns(input, &names, &columns, keeps_nulls, context)?,
                alias,
            )
        }
        _ => {
            return not_impl_err!("PIVOT with ANY, a subquery or DEFAULT ON NULL is not supported");
        }
    };
    Ok(PlannedRelation::new(plan, alias))
}

fn plan_expressions<'a>(
    exprs: impl IntoIterator<Item = &'a ast::Expr>,
    input: &LogicalPlan,
    context: &mut dyn RelationPlannerContext,
) -> Result<Vec<Expr>> {
    let plan_expr =
        |expr: &ast::Expr| normalize_col(context.sql_to_expr(expr.clone(), input.schema())?, input);
    exprs.into_iter().map(plan_expr).collect()
}

/// Returns the columns of `input` that `exprs` do not reference.
fn get_other_columns<'a>(input: &LogicalPlan, exprs: impl Iterator<Item = &'a Expr>) -> Vec<Expr> {
    let referenced: HashSet<_> = exprs.flat_map(Expr::column_refs).collect();
    let columns = input.schema().columns().into_iter();
    columns
        .filter(|column| !referenced.contains(column))
        .map(Expr::Column)
        .collect()
}

fn aggregate_by_value(
    input: LogicalPlan,
    functions: &[ExprWithAlias],
    keys: &[ast::Expr],
    values: &[ExprWithAlias],
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let mut names = get_pivot_names(values, functions).into_iter();
    let keys = plan_expressions(keys, &input, context)?;
    let functions = plan_expressions(
        functions.iter().map(|function| &function.expr),
        &input,
        context,
    )?;
    let groups = get_other_columns(&input, keys.iter().chain(&functions));
    // If each result is a number or a boolean, Spark returns NULL for a value that has no rows, even
    // from `count`. Otherwise it returns the aggregate of no rows.
    let is_null_if_absent = functions.iter().all(|function| {
        (function.get_type(input.schema()))
            .is_ok_and(|data_type| data_type.is_numeric() || data_type == DataType::Boolean)
    });
    let (mut aggregates, mut outputs) = (Vec::new(), groups.clone());
    let mut add_aggregate = |aggregate: Expr| {
        let name = format!("__pivot_{}", aggregates.len());
        aggregates.push(aggregate.alias(&name));
        ident(name)
    };
    for value in values {
        let condition = match_value(&keys, &value.expr, &input, context)?;
        let row_count = add_aggregate(count(lit(1)).filter(condition.clone()).build()?);
        for (function, name) in functions.iter().zip(&mut names) {
            let result = function.clone().transform_down(|expr| {
                let Expr::AggregateFunction(mut aggregate) = expr else {
                    return Ok(Transformed::no(expr));
                };
                let filters = aggregate
                    .params
                    .filter
                    .take()
                    .map(|filter| *filter)
                    .into_iter();
                aggregate.params.filter =
                    conjunction(filters.chain([condition.clone()])).map(Box::new);
                Ok(Transformed::yes(add_aggregate(Expr::AggregateFunction(
                    aggregate,
                ))))
            })?;
            if !result.transformed {
                return plan_err!("PIVOT requires an aggregate function, found {function}");
            }
            outputs.push(match is_null_if_absent {
                true => when(row_count.clone().gt(lit(0_i64)), result.data)
                    .end()?
                    .alias(name),
                false => result.data.alias(name),
            });
        }
    }
    LogicalPlanBuilder::from(input)
        .aggregate(groups, aggregates)?
        .project(outputs)?
        .build()
}

/// Returns the condition that `keys` equal `value`, which is cast to their types.
fn match_value(
    keys: &[Expr],
    value: &ast::Expr,
    input: &LogicalPlan,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    let items = get_tuple_items(value);
    if items.len() != keys.len() {
        return plan_err!(
            "the PIVOT value {value} does not have {} item(s)",
            keys.len()
        );
    }
    let zone = &get_session_zone(context.context_provider().options())?;
    let (builder, mut equalities) = (
        ExprBuilder {
            schema: input.schema(),
            zone,
        },
        Vec::new(),
    );
    for (key, item) in keys.iter().zip(items) {
        let item = context.sql_to_expr(item.clone(), &DFSchema::empty())?;
        let item = builder.coerce(item, &builder.get_type(key)?)?;
        equalities.push(binary_expr(key.clone(), Operator::IsNotDistinctFrom, item));
    }
    Ok(conjunction(equalities).unwrap_or(lit(true)))
}

/// `names` are the name of the label column, followed by those of the value columns.
fn stack_columns(
    input: LogicalPlan,
    names: &[String],
    columns: &[ExprWithAlias],
    keeps_nulls: bool,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let mut rows = Vec::new();
    for column in columns {
        let mut row = plan_expressions(get_tuple_items(&column.expr), &input, context)?;
        row.insert(0, lit(get_unpivot_label(column)));
        if row.len() != names.len() {
            return plan_err!(
                "the UNPIVOT item {} does not have {} column(s)",
                column.expr,
                names.len() - 1
            );
        }
        rows.push(row);
    }
    let mut outputs = get_other_columns(&input, rows.iter().flatten());
    let (plan, values) = stack_rows(input, rows, context)?;
    outputs.extend(
        values
            .into_iter()
            .zip(names)
            .map(|(value, name)| value.alias(name)),
    );
    let plan = LogicalPlanBuilder::from(plan).project(outputs)?;
    match disjunction(names[1..].iter().map(|name| ident(name).is_not_null())) {
        Some(has_value) if !keeps_nulls => plan.filter(has_value)?.build(),
        _ => plan.build(),
    }
}
