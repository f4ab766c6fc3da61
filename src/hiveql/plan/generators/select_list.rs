//! Moves the generators of a select list to its `FROM` clause.

use std::mem::take;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, ObjectName, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableFactor, TableWithJoins, Value, WildcardAdditionalOptions,
};

use super::kind::Generator;
use crate::hiveql::names::{FunctionNames, SELECT_GENERATOR_PREFIX};
use crate::hiveql::syntax::{
    build_alias, build_call, build_derived, build_select_all, get_arguments_mut,
    has_own_expression, is_same_name, take_expr, to_query,
};

/// Whether `expr` calls a generator. A scalar function of the session takes precedence.
fn is_generator(expr: &Expr, state: &SessionState) -> bool {
    Generator::from_call(expr)
        .is_some_and(|generator| !state.scalar_functions().contains_key(&generator.name))
}

fn get_expr_mut(item: &mut SelectItem) -> Option<&mut Expr> {
    match item {
        SelectItem::UnnamedExpr(expr)
        | SelectItem::ExprWithAlias { expr, .. }
        | SelectItem::ExprWithAliases { expr, .. } => Some(expr),
        _ => None,
    }
}

pub fn move_generators_to_from(
    select: &mut Select,
    state: &SessionState,
    alias_count: &mut usize,
) -> Result<()> {
    if !has_own_expression(&mut select.projection, &|expr| is_generator(expr, state)) {
        return Ok(());
    }
    let functions = FunctionNames::new(state);
    let is_grouped =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    // A generator reads the rows that remain after filtering and aggregation.
    if is_grouped
        || has_own_expression(&mut select.projection, &|expr| functions.is_aggregate(expr))
        || has_own_expression(&mut select.selection, &|expr| functions.is_volatile(expr))
    {
        *select = move_input_to_subquery(select.clone(), state)?;
    }
    for mut item in take(&mut select.projection) {
        let call = get_expr_mut(&mut item)
            .filter(|expr| is_generator(expr, state))
            .map(take_expr);
        let Some(expr) = call else {
            if has_own_expression(&mut item, &|expr| is_generator(expr, state)) {
                return plan_err!(
                    "a generator cannot be nested in an expression, as in {item}: use LATERAL VIEW"
                );
            }
            select.projection.push(item);
            continue;
        };
        let aliases = match item {
            SelectItem::ExprWithAlias { alias, .. } => vec![alias],
            SelectItem::ExprWithAliases { aliases, .. } => aliases,
            _ => Vec::new(),
        };
        *alias_count += 1;
        let name = Ident::new(format!("{SELECT_GENERATOR_PREFIX}{alias_count}"));
        // Generated column names cannot conflict with those of the input.
        let columns =
            Vec::from_iter((0..aliases.len()).map(|index| Ident::new(format!("{name}_{index}"))));
        if aliases.is_empty() {
            let qualifier =
                SelectItemQualifiedWildcardKind::ObjectName(ObjectName::from(name.clone()));
            select
                .projection
                .push(SelectItem::QualifiedWildcard(qualifier, Default::default()));
        }
        let items = columns.iter().cloned().map(Expr::Identifier).zip(aliases);
        select
            .projection
            .extend(items.map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias }));
        let relation = TableFactor::TableFunction {
            expr,
            alias: Some(build_alias(name, columns)),
        };
        select.from.push(TableWithJoins {
            relation,
            joins: Vec::new(),
        });
    }
    Ok(())
}

/// Returns a `SELECT` of the generators of `inner`, over a subquery that computes their arguments
/// and the other items.
fn move_input_to_subquery(mut inner: Select, state: &SessionState) -> Result<Select> {
    let is_window = |expr: &Expr| matches!(expr, Expr::Function(call) if call.over.is_some());
    if has_own_expression(&mut inner.projection, &is_window) {
        return not_impl_err!(
            "a generator with both an aggregate and a window function is not supported: use a subquery"
        );
    }
    let (mut projection, mut arguments) = (Vec::new(), Vec::new());
    for (index, item) in inner.projection.iter_mut().enumerate() {
        let mut outer_item = item.clone();
        let Some(expr) = get_expr_mut(&mut outer_item) else {
            return not_impl_err!(
                "a generator beside * is not supported in this query: use LATERAL VIEW"
            );
        };
        let hidden_name = Ident::new(format!("__item_{index}"));
        if is_generator(expr, state) {
            let all_arguments = get_arguments_mut(expr).into_iter().flatten();
            for argument in all_arguments.filter(|argument| !matches!(argument, Expr::Value(_))) {
                let alias = Ident::new(format!("__argument_{}", arguments.len()));
                let expr = std::mem::replace(argument, Expr::Identifier(alias.clone()));
                arguments.push(SelectItem::ExprWithAlias { expr, alias });
            }
            // The other items keep their positions, which `GROUP BY` may reference.
            let placeholder = Expr::value(Value::Null);
            *item = SelectItem::ExprWithAlias {
                expr: placeholder,
                alias: hidden_name,
            };
            projection.push(outer_item);
            continue;
        }
        let name = match &*item {
            SelectItem::ExprWithAlias { alias, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(alias)) => alias.clone(),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts))
                if let Some(name) = parts.last() =>
            {
                name.clone()
            }
            _ => Ident::with_quote('`', expr.to_string()),
        };
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_))
        {
            *item = SelectItem::ExprWithAlias {
                expr: take_expr(expr),
                alias: name.clone(),
            };
        }
        projection.push(SelectItem::UnnamedExpr(Expr::Identifier(name)));
    }
    inner.projection.extend(arguments);
    let distinct = inner.distinct.take();
    Ok(Select {
        projection,
        distinct,
        ..build_select_all(build_derived(to_query(inner), None))
    })
}

/// Rewrites `s.*` to `inline(array(s))` unless `s` is a relation of `select`, so that it expands the
/// fields of a struct.
pub fn expand_struct_wildcards(select: &mut Select) {
    for item in &mut select.projection {
        if let SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(name),
            options,
        ) = item
            && *options == WildcardAdditionalOptions::default()
            && let Some(parts) = name
                .0
                .iter()
                .map(|part| part.as_ident().cloned())
                .collect::<Option<Vec<_>>>()
            && parts
                .last()
                .is_some_and(|name| !select.from.iter().any(|table| joins_relation(table, name)))
        {
            let value = match &parts[..] {
                [column] => Expr::Identifier(column.clone()),
                _ => Expr::CompoundIdentifier(parts),
            };
            *item = SelectItem::UnnamedExpr(build_call("inline", [build_call("array", [value])]));
        }
    }
}

fn joins_relation(table: &TableWithJoins, name: &Ident) -> bool {
    let mut relations = table
        .joins
        .iter()
        .map(|join| &join.relation)
        .chain([&table.relation]);
    relations.any(|relation| match relation {
        TableFactor::NestedJoin {
            table_with_joins,
            alias: None,
        } => joins_relation(table_with_joins, name),
        TableFactor::Table {
            name: table,
            alias: None,
            ..
        } => table
            .0
            .last()
            .and_then(|part| part.as_ident())
            .is_none_or(|table| is_same_name(table, name)),
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::NestedJoin { alias, .. }
        | TableFactor::TableFunction { alias, .. } => alias
            .as_ref()
            .is_some_and(|alias| is_same_name(&alias.name, name)),
        _ => true,
    })
}
