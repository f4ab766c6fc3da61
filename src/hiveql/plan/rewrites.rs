//! Rewrites the constructs that DataFusion would plan with different semantics.

use std::mem::take;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, Join, JoinConstraint, JoinOperator,
    NamedWindowDefinition, NamedWindowExpr, OrderBy, OrderByKind, Query, Select, SelectItem,
    SetExpr, SetOperator, TableWithJoins, UnaryOperator, Value, WildcardAdditionalOptions,
    WindowSpec,
};

use crate::hiveql::syntax::{
    build_case, build_derived, build_select_all, has_own_expression, is_same_name, take_expr,
    to_query,
};

/// In `SELECT a AS b, -a AS a .. ORDER BY a`, DataFusion sorts by the first item, because its
/// expression equals the sort key. Replaces that expression with an equivalent one that does not
/// match the key.
pub(super) fn distinguish_shadowed_columns(select: &mut Select) {
    let aliases: Vec<Ident> = (select.projection.iter())
        .filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.clone()),
            _ => None,
        })
        .collect();
    for item in &mut select.projection {
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && let Expr::Identifier(column) = &*expr
            && !is_same_name(column, alias)
            && aliases.iter().any(|other| is_same_name(column, other))
        {
            wrap_in_case(expr);
        }
    }
}

/// Wraps `expr` in `CASE WHEN true`, which changes its name but not its value. The optimizer
/// removes the wrapper.
pub fn wrap_in_case(expr: &mut Expr) {
    *expr = build_case([(Expr::value(Value::Boolean(true)), take_expr(expr))]);
}

/// Gives the commas of `from` the precedence of `JOIN`, as in Hive and Spark.
pub(super) fn convert_commas_to_joins(from: &mut Vec<TableWithJoins>) {
    let joined = take(from).into_iter().reduce(|mut left, right| {
        let join_operator = JoinOperator::Join(JoinConstraint::None);
        left.joins.push(Join {
            relation: right.relation,
            global: false,
            join_operator,
        });
        left.joins.extend(right.joins);
        left
    });
    from.extend(joined);
}

/// Rewrites `MINUS` to `EXCEPT`.
pub(super) fn rewrite_minus(body: &mut SetExpr) {
    if let SetExpr::SetOperation {
        left, op, right, ..
    } = body
    {
        if *op == SetOperator::Minus {
            *op = SetOperator::Except;
        }
        rewrite_minus(left);
        rewrite_minus(right);
    }
}

/// The parser treats the entire remaining expression as the right operand of `IS [NOT] DISTINCT
/// FROM`. Applied bottom-up, this hoists each unparenthesized `AND` and `OR` above the operators of
/// higher precedence.
pub(super) fn correct_precedence(expr: &mut Expr) {
    let (operand, moves_and) = match expr {
        Expr::IsDistinctFrom(_, operand)
        | Expr::IsNotDistinctFrom(_, operand)
        | Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: operand,
        } => (operand, true),
        Expr::BinaryOp {
            op: BinaryOperator::And,
            right,
            ..
        } => (right, false),
        _ => return,
    };
    let Expr::BinaryOp { left, op, right } = &mut **operand else {
        return;
    };
    if *op == BinaryOperator::Or || moves_and && *op == BinaryOperator::And {
        let (op, right) = (op.clone(), Box::new(take_expr(right)));
        **operand = take_expr(left);
        let mut left = Box::new(take_expr(expr));
        correct_precedence(&mut left);
        *expr = Expr::BinaryOp { left, op, right };
    }
}

/// Merges the clauses of the base window `w` into `(w ORDER BY ..)`. DataFusion ignores the base
/// window.
pub(super) fn inherit_window(
    window: &mut WindowSpec,
    definitions: &[NamedWindowDefinition],
) -> Result<()> {
    let Some(name) = take(&mut window.window_name) else {
        return Ok(());
    };
    let Some(NamedWindowDefinition(_, NamedWindowExpr::WindowSpec(base))) = definitions
        .iter()
        .find(|definition| is_same_name(&definition.0, &name))
    else {
        return plan_err!(
            "the window {name} is not defined by an earlier item of the WINDOW clause"
        );
    };
    if !window.partition_by.is_empty()
        || !window.order_by.is_empty() && !base.order_by.is_empty()
        || window.window_frame.is_some() && base.window_frame.is_some()
    {
        return plan_err!("a window cannot override a clause of the window {name}");
    }
    window.partition_by.clone_from(&base.partition_by);
    window.order_by.extend_from_slice(&base.order_by);
    window.window_frame = window
        .window_frame
        .take()
        .or_else(|| base.window_frame.clone());
    Ok(())
}

/// DataFusion cannot sort by `t.a` if the select list has the alias `a`. Computes such keys in a
/// subquery, whose order the `hive` dialect keeps.
pub(super) fn hide_shadowed_sort_keys(query: &mut Query) {
    let (
        SetExpr::Select(select),
        Some(OrderBy {
            kind: OrderByKind::Expressions(keys),
            ..
        }),
    ) = (query.body.as_mut(), &mut query.order_by)
    else {
        return;
    };
    if select.distinct.is_some() {
        return;
    }
    let mut hidden_items = Vec::new();
    let definitions = Vec::from_iter(select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((alias, expr)),
        _ => None,
    }));
    let is_alias = |name: &Ident| {
        definitions
            .iter()
            .any(|(alias, _)| is_same_name(alias, name))
    };
    for key in keys.iter_mut().map(|key| &mut key.expr) {
        if definitions.iter().all(|(_, expr)| *expr != key)
            && has_own_expression(
                key,
                &|expr| matches!(expr, Expr::CompoundIdentifier(parts) if parts.last().is_some_and(is_alias)),
            )
            && !has_own_expression(
                key,
                &|expr| matches!(expr, Expr::Identifier(name) if is_alias(name)),
            )
        {
            let alias = Ident::new(format!("__order_key_{}", hidden_items.len()));
            hidden_items.push((
                std::mem::replace(key, Expr::Identifier(alias.clone())),
                alias,
            ));
        }
    }
    if hidden_items.is_empty() {
        return;
    }
    let hidden_names = hidden_items
        .iter()
        .map(|(_, alias)| alias.clone().into())
        .collect();
    select.projection.extend(
        hidden_items
            .into_iter()
            .map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias }),
    );
    let options = WildcardAdditionalOptions {
        opt_exclude: Some(ExcludeSelectItem::Multiple(hidden_names)),
        ..Default::default()
    };
    let (settings, pipe_operators) = (query.settings.take(), take(&mut query.pipe_operators));
    let outer = Select {
        projection: vec![SelectItem::Wildcard(options)],
        ..build_select_all(build_derived(query.clone(), None))
    };
    *query = Query {
        settings,
        pipe_operators,
        ..to_query(outer)
    };
}
