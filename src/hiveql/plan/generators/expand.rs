//! Plans a generator over the rows that it reads.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::Int32Array;
use arrow::datatypes::DataType;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{
    Column, NullHandling, Result, ScalarValue, TableReference, UnnestOptions, not_impl_err,
    plan_datafusion_err, plan_err,
};
use datafusion::functions::core::get_field;
use datafusion::functions_nested::expr_fn::{array_length, map_keys, map_values};
use datafusion::functions_nested::range::range_udf;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident, lit, when,
};
use datafusion::sql::sqlparser::ast::{self, TableAlias, TableFactor, TableWithJoins};

use super::kind::{Generator, GeneratorKind, is_generator_join};
use crate::dialect::expressions::ExprBuilder;
use crate::dialect::timestamps::get_session_zone;
use crate::hiveql::syntax::{get_arguments_mut, take_expr};
use crate::planner::workarounds::logical::remove_unsound_dependencies;

/// The maximum number of rows of `stack` that have no argument.
const MAX_PADDING_ROWS: usize = 1000;

/// A plan with the rows of a generator, and the default name and the value of each of its columns.
type Generated = (LogicalPlan, Vec<(String, Expr)>);

/// Plans `table`, which joins at least one generator.
pub fn plan_joins(
    mut table: TableWithJoins,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let nest = |table| TableFactor::NestedJoin {
        table_with_joins: Box::new(table),
        alias: None,
    };
    if let Some(TableFactor::TableFunction { expr, alias }) = table
        .joins
        .pop_if(|join| is_generator_join(join))
        .map(|join| join.relation)
    {
        let input = context.plan(nest(table))?;
        return plan_generator(input, expr, alias, context);
    }
    let index = table
        .joins
        .iter()
        .rposition(is_generator_join)
        .map_or(0, |index| index + 1);
    let joins = table.joins.split_off(index);
    context.plan(nest(TableWithJoins {
        relation: nest(table),
        joins,
    }))
}

/// Returns the columns of `input`, followed by those of the generator `call`.
pub fn plan_generator(
    input: LogicalPlan,
    mut call: ast::Expr,
    alias: Option<TableAlias>,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let Some(generator) = Generator::from_call(&call) else {
        let text = call.to_string();
        return not_impl_err!(
            "the generator {} is not supported",
            text.split('(').next().unwrap_or_default()
        );
    };
    let name = &generator.name;
    let arguments = get_arguments_mut(&mut call).unwrap_or_default().into_iter();
    let arguments =
        arguments.map(|argument| context.sql_to_expr(take_expr(argument), input.schema()));
    let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
    let input_columns = input.schema().columns();
    let (plan, mut outputs) = match (generator.kind, &arguments[..]) {
        (GeneratorKind::Stack, [row_count, values @ ..]) if !values.is_empty() => {
            plan_stack(input, row_count, values, context)?
        }
        (GeneratorKind::JsonTuple | GeneratorKind::ParseUrlTuple, [text, keys @ ..])
            if !keys.is_empty() =>
        {
            (input, plan_tuple(&generator, text, keys, context)?)
        }
        (GeneratorKind::Stack | GeneratorKind::JsonTuple | GeneratorKind::ParseUrlTuple, _) => {
            return plan_err!("{name} requires at least two arguments");
        }
        (_, [collection]) => plan_explode(input, &generator, collection.clone())?,
        _ => return plan_err!("{name} requires one argument"),
    };
    let mut qualifier = None;
    if let Some(TableAlias {
        name: table,
        columns,
        ..
    }) = alias
    {
        if !columns.is_empty() && columns.len() != outputs.len() {
            return plan_err!(
                "{name} returns {} column(s), but has {} alias(es)",
                outputs.len(),
                columns.len()
            );
        }
        for ((name, _), column) in outputs.iter_mut().zip(columns) {
            *name = context.normalize_ident(column.name);
        }
        qualifier = Some(TableReference::bare(context.normalize_ident(table)));
    }
    let outputs = outputs
        .into_iter()
        .map(|(name, value)| value.alias_qualified(qualifier.clone(), name));
    let columns = input_columns.into_iter().map(Expr::Column).chain(outputs);
    remove_unsound_dependencies(LogicalPlanBuilder::from(plan).project(columns)?.build()?)
}

fn plan_explode(input: LogicalPlan, generator: &Generator, collection: Expr) -> Result<Generated> {
    let (name, is_inline) = (&generator.name, generator.kind == GeneratorKind::Inline);
    let data_type = collection.get_type(input.schema())?;
    let (mut names, mut lists, element_type) = match &data_type {
        DataType::Map(..) => (
            vec!["key", "value"],
            vec![map_keys(collection.clone()), map_values(collection)],
            &data_type,
        ),
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => {
            (vec!["col"], vec![collection], element.data_type())
        }
        _ if is_inline => (Vec::new(), Vec::new(), &DataType::Null),
        _ => return plan_err!("{name} requires an array or a map, found {data_type}"),
    };
    if is_inline {
        let DataType::Struct(fields) = element_type else {
            return plan_err!("{name} requires an array of structs, found {data_type}");
        };
        let (plan, elements) = unnest_lists(input, lists, generator.is_outer)?;
        let outputs = fields.iter().map(|field| {
            // The fields of a NULL struct may have values.
            let value = get_field().call(vec![elements[0].clone(), lit(field.name())]);
            Ok((
                field.name().to_lowercase(),
                when(elements[0].clone().is_not_null(), value).end()?,
            ))
        });
        return Ok((plan, outputs.collect::<Result<_>>()?));
    }
    let has_position = generator.kind == GeneratorKind::PosExplode;
    if has_position {
        names.insert(0, "pos");
        lists.insert(
            0,
            range_udf().call(vec![cast(array_length(lists[0].clone()), DataType::Int64)]),
        );
    }
    let (plan, mut elements) = unnest_lists(input, lists, generator.is_outer)?;
    if has_position {
        elements[0] = cast(elements[0].clone(), DataType::Int32);
    }
    Ok((
        plan,
        names.into_iter().map(String::from).zip(elements).collect(),
    ))
}

fn plan_stack(
    input: LogicalPlan,
    row_count: &Expr,
    values: &[Expr],
    context: &dyn RelationPlannerContext,
) -> Result<Generated> {
    let max_row_count = values.len() + MAX_PADDING_ROWS;
    let row_count = row_count
        .as_literal()
        .filter(|count| count.data_type().is_integer());
    let row_count = row_count.and_then(|count| count.to_string().parse().ok());
    let Some(row_count @ 1..) = row_count.filter(|&count: &usize| count <= max_row_count) else {
        return plan_err!(
            "the first argument of stack must be an integer from 1 to {max_row_count}"
        );
    };
    let mut rows = Vec::from_iter(
        values
            .chunks(values.len().div_ceil(row_count))
            .map(<[_]>::to_vec),
    );
    rows.resize(row_count, Vec::new());
    let (plan, columns) = stack_rows(input, rows, context)?;
    let outputs = columns.into_iter().enumerate();
    Ok((
        plan,
        outputs
            .map(|(index, value)| (format!("col{index}"), value))
            .collect(),
    ))
}

/// Repeats each row of `input` once for each of `rows`. Also returns the columns of `rows`, in which
/// the values that a row lacks are NULL.
pub fn stack_rows(
    input: LogicalPlan,
    mut rows: Vec<Vec<Expr>>,
    context: &dyn RelationPlannerContext,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let zone = &get_session_zone(context.context_provider().options())?;
    let (builder, column_count) = (
        ExprBuilder {
            schema: input.schema(),
            zone,
        },
        rows.first().map_or(0, Vec::len),
    );
    for index in 0..column_count {
        let column = rows
            .iter_mut()
            .filter_map(|row| row.get_mut(index))
            .collect();
        builder.widen_in_place(column, "a column of stack or UNPIVOT")?;
    }
    let indices = Int32Array::from_iter_values((0..).take(rows.len()));
    let indices = SingleRowListArrayBuilder::new(Arc::new(indices)).build_list_scalar();
    let (plan, elements) = unnest_lists(input, vec![lit(indices)], false)?;
    let columns = (0..column_count).map(|column_index| {
        let branches = (0_i32..).zip(&rows).filter_map(|(row_index, row)| {
            Some((
                Box::new(lit(row_index)),
                Box::new(row.get(column_index)?.clone()),
            ))
        });
        Expr::Case(Case::new(
            Some(Box::new(elements[0].clone())),
            branches.collect(),
            None,
        ))
    });
    Ok((plan, columns.collect()))
}

/// Returns the columns of `json_tuple` or `parse_url_tuple`, which yield one row for each input row.
fn plan_tuple(
    generator: &Generator,
    text: &Expr,
    keys: &[Expr],
    context: &dyn RelationPlannerContext,
) -> Result<Vec<(String, Expr)>> {
    let (name, is_json) = (&generator.name, generator.kind == GeneratorKind::JsonTuple);
    let function = context.context_provider().get_function_meta(if is_json {
        "get_json_field"
    } else {
        "parse_url"
    });
    let function =
        function.ok_or_else(|| plan_datafusion_err!("{name} requires the hive dialect"))?;
    let outputs = keys.iter().enumerate().map(|(index, key)| {
        let mut arguments = vec![text.clone()];
        match key.as_literal().and_then(ScalarValue::try_as_str).flatten() {
            _ if is_json => arguments.push(key.clone()),
            Some(part) => arguments.extend(part.splitn(2, ':').map(lit)),
            None => return plan_err!("the parts of {name} must be string literals"),
        }
        Ok((format!("c{index}"), function.call(arguments)))
    });
    outputs.collect()
}

/// Returns a plan with the columns of `input`, and one row for each index of `lists`, whose
/// elements are the returned columns.
fn unnest_lists(
    input: LogicalPlan,
    lists: Vec<Expr>,
    is_outer: bool,
) -> Result<(LogicalPlan, Vec<Expr>)> {
    let input_columns = input.schema().columns();
    let get_hidden_name = |index| format!("__generated_{index}");
    let mut seen_names = HashSet::new();
    let (mut values, mut outputs) = (Vec::new(), Vec::new());
    for column in &input_columns {
        // `UnnestExec` maps its input's order and partitioning by unqualified name.
        if seen_names.insert(&column.name) {
            values.push(Expr::Column(column.clone()));
            outputs.push(Expr::Column(column.clone()));
        } else {
            let name = get_hidden_name(values.len());
            values.push(Expr::Column(column.clone()).alias(&name));
            outputs.push(ident(name).alias_qualified(column.relation.clone(), &column.name));
        }
    }
    let list_names = Vec::from_iter((values.len()..).take(lists.len()).map(get_hidden_name));
    values.extend(
        lists
            .into_iter()
            .zip(&list_names)
            .map(|(list, name)| list.alias(name)),
    );
    let elements = Vec::from_iter(list_names.iter().map(ident));
    outputs.extend_from_slice(&elements);
    let options = UnnestOptions::new().with_null_handling(match is_outer {
        true => NullHandling::PreserveAndExpandEmpty,
        false => NullHandling::Drop,
    });
    let plan = LogicalPlanBuilder::from(input)
        .project(values)?
        .unnest_columns_with_options(
            list_names.into_iter().map(Column::from_name).collect(),
            options,
        )?
        .project(outputs)?;
    Ok((plan.build()?, elements))
}
