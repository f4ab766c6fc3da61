//! Names each unnamed item of a select list by its text, so that no output name depends on how an
//! expression is planned.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as Sql};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectItem, Statement, TableFactor, VisitMut, VisitorMut,
};

use crate::hiveql::syntax::build_alias;

/// Applies `visitor` to `sql` if the statement has expressions that the dialect evaluates.
pub(super) fn visit_statement(
    sql: &mut Sql,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    use Statement::*;
    let flow = match sql {
        Sql::Explain(explain) => return visit_statement(&mut explain.statement, visitor),
        Sql::CopyTo(CopyToStatement {
            source: CopyToSource::Query(query),
            ..
        }) => query.visit(visitor),
        Sql::Statement(statement)
            if matches!(
                **statement,
                Query(_)
                    | Insert(_)
                    | Update(_)
                    | Delete(_)
                    | CreateTable(_)
                    | CreateView(_)
                    | Prepare { .. }
            ) =>
        {
            statement.visit(visitor)
        }
        _ => return Ok(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}

/// Names the items of `sql` before name resolution rewrites them. Casts and fields are left for it,
/// because they may inherit the name of a column.
pub fn name_select_items(sql: &mut Sql) -> Result<()> {
    visit_statement(sql, &mut ItemNamer)
}

struct ItemNamer;

impl VisitorMut for ItemNamer {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        name_items(select, |expr| {
            !matches!(expr, Expr::Cast { .. } | Expr::CompoundFieldAccess { .. })
        });
        // In these clauses, DataFusion replaces an unqualified column with an alias of its name.
        if (select.having.is_some() || select.qualify.is_some())
            && let [table] = &mut select.from[..]
            && let TableFactor::Derived {
                alias: alias @ None,
                ..
            } = &mut table.relation
        {
            *alias = Some(build_alias(Ident::new("__subquery"), []));
        }
        ControlFlow::Continue(())
    }
}

/// Names the unnamed expressions of `select` for which `is_included` holds.
pub(super) fn name_items(select: &mut Select, is_included: impl Fn(&Expr) -> bool) {
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && !has_own_name(expr)
            && is_included(expr)
        {
            let alias = Ident::with_quote('"', expr.to_string());
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias,
            };
        }
    }
}

/// Whether `expr` is a column, or a call of `unnest`, which may expand to several.
fn has_own_name(expr: &Expr) -> bool {
    match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
        Expr::Nested(inner) => has_own_name(inner),
        Expr::Function(call) => call.name.to_string().eq_ignore_ascii_case("unnest"),
        _ => false,
    }
}
