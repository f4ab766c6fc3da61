//! The analyzer rule that replaces placeholder functions.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFunctionDefinition,
};
use datafusion::optimizer::AnalyzerRule;

use super::call::AggregateCall;
use super::placeholder::Placeholder;

/// Replaces the `hive` dialect's aggregate and window functions with expressions over executable
/// ones, and changes no other plan. It must run after type coercion.
///
/// ```text
/// Aggregate: avg(price)   =>   Projection: divide_decimal_sum(#0, #1) AS avg(price)
///                                Aggregate: sum(price), count(price)
/// ```
#[derive(Debug)]
pub struct ExpandAggregates;

impl AnalyzerRule for ExpandAggregates {
    fn name(&self) -> &str {
        "expand_aggregates"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(expand_node)?.data)
    }
}

fn expand_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (input, calls) = match &node {
        LogicalPlan::Aggregate(aggregate) => (&aggregate.input, &aggregate.aggr_expr),
        LogicalPlan::Window(window) => (&window.input, &window.window_expr),
        _ => return Ok(Transformed::no(node)),
    };
    if calls
        .iter()
        .all(|call| find_placeholder(remove_aliases(call)).is_none())
    {
        return Ok(Transformed::no(node));
    }
    let columns = node.schema().columns();
    let (passed_columns, call_columns) = columns.split_at(columns.len() - calls.len());
    let mut outputs: Vec<_> = passed_columns.iter().cloned().map(Expr::Column).collect();
    let mut new_calls = Vec::new();
    for (call, column) in calls.iter().zip(call_columns) {
        let expanded = expand_call(remove_aliases(call), input.schema())?;
        if is_call(&expanded) && find_call(&new_calls, &expanded).is_none() {
            new_calls.push(
                NamePreserver::new_for_projection()
                    .save(call)
                    .restore(expanded),
            );
            outputs.push(Expr::Column(column.clone()));
        } else {
            let output = extract_calls(expanded, &column.name, &mut new_calls)?;
            outputs.push(output.alias_qualified(column.relation.clone(), &column.name));
        }
    }
    let input = Arc::clone(input);
    let mut plan = match node {
        LogicalPlan::Aggregate(aggregate) => {
            LogicalPlan::Aggregate(Aggregate::try_new(input, aggregate.group_expr, new_calls)?)
        }
        _ => LogicalPlan::Window(Window::try_new(new_calls, input)?),
    };
    if outputs.iter().any(|output| output.try_as_col().is_none()) {
        plan = LogicalPlan::Projection(Projection::try_new(outputs, Arc::new(plan))?);
    }
    Ok(Transformed::yes(plan))
}

/// Moves the calls in `expr` to `calls`, and refers to their results instead.
fn extract_calls(expr: Expr, output_name: &str, calls: &mut Vec<Expr>) -> Result<Expr> {
    let extracted = expr.transform_down(|expr| {
        if !is_call(&expr) {
            return Ok(Transformed::no(expr));
        }
        let name = find_call(calls, &expr).unwrap_or_else(|| {
            let name = format!("{output_name}#{}", calls.len());
            calls.push(expr.alias(&name));
            name
        });
        let column = Expr::Column(Column::new_unqualified(name));
        Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
    })?;
    Ok(extracted.data)
}

/// Returns the column name of an equal call. DataFusion fails on two equal calls in one window.
fn find_call(calls: &[Expr], call: &Expr) -> Option<String> {
    let equal_call = calls.iter().find(|other| remove_aliases(other) == call)?;
    (!call.is_volatile()).then(|| equal_call.qualified_name().1)
}

fn is_call(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
}

fn remove_aliases(mut expr: &Expr) -> &Expr {
    while let Expr::Alias(alias) = expr {
        expr = &alias.expr;
    }
    expr
}

fn find_placeholder(expr: &Expr) -> Option<&Placeholder> {
    match expr {
        Expr::AggregateFunction(call) => call.func.inner().downcast_ref(),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => function.inner().downcast_ref(),
            WindowFunctionDefinition::WindowUDF(function) => function.inner().downcast_ref(),
        },
        _ => None,
    }
}

fn expand_call(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    let Some(placeholder) = find_placeholder(expr) else {
        return Ok(expr.clone());
    };
    let (arguments, is_distinct, filter, null_treatment, order_by, window) = match expr {
        Expr::AggregateFunction(AggregateFunction { params, .. }) => (
            &params.args,
            params.distinct,
            &params.filter,
            params.null_treatment,
            params.order_by.clone(),
            None,
        ),
        Expr::WindowFunction(call) => {
            let params = &call.params;
            (
                &params.args,
                params.distinct,
                &params.filter,
                params.null_treatment,
                Vec::new(),
                Some(params.clone()),
            )
        }
        _ => return Ok(expr.clone()),
    };
    let argument_types = arguments.iter().map(|argument| argument.get_type(schema));
    (placeholder.expand)(AggregateCall {
        name: placeholder.name,
        arguments: arguments.clone(),
        argument_types: argument_types.collect::<Result<_>>()?,
        return_type: expr.get_type(schema)?,
        is_distinct,
        filter: filter.as_deref().cloned(),
        order_by,
        null_treatment,
        window,
    })
}
