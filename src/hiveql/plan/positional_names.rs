//! Gives unnamed columns the names that Hive and Spark derive from their positions.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, SelectItem, SetExpr, TableAlias, Visit, visit_expressions,
};

use crate::hiveql::syntax::{build_alias, take_expr};

/// Whether `node` references a column whose name is `prefix` followed by a number.
pub(super) fn references_numbered_column(node: &impl Visit, prefix: &str) -> bool {
    let is_numbered = |name: &Ident| {
        name.value
            .to_lowercase()
            .strip_prefix(prefix)
            .is_some_and(|number| number.parse::<usize>().is_ok())
    };
    let flow = visit_expressions(node, |expr| match expr {
        Expr::Identifier(name) if is_numbered(name) => ControlFlow::Break(()),
        Expr::CompoundIdentifier(parts) if parts.iter().any(is_numbered) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    flow.is_break()
}

/// Names each unnamed expression `_c0`, `_c1` and so on after its index, as Hive does.
pub(super) fn name_expressions(items: &mut [SelectItem]) {
    for (index, item) in items.iter_mut().enumerate() {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            | SelectItem::ExprWithAlias { .. } => {}
            SelectItem::UnnamedExpr(expr) => {
                *item = SelectItem::ExprWithAlias {
                    expr: take_expr(expr),
                    alias: Ident::new(format!("_c{index}")),
                };
            }
            _ => break,
        }
    }
}

/// Returns the columns `col1`, `col2` and so on if `query` is a `VALUES` list, as in Spark.
pub(super) fn name_values(
    query: &Query,
    alias: Option<&TableAlias>,
    alias_count: &mut usize,
) -> Option<TableAlias> {
    let SetExpr::Values(values) = query.body.as_ref() else {
        return None;
    };
    let name = match alias {
        Some(alias) if alias.columns.is_empty() => alias.name.clone(),
        Some(_) => return None,
        None => {
            *alias_count += 1;
            Ident::new(format!("__values_{alias_count}"))
        }
    };
    let ordinals = 1..=values.rows.first()?.content.len();
    Some(build_alias(
        name,
        ordinals.map(|ordinal| Ident::new(format!("col{ordinal}"))),
    ))
}
