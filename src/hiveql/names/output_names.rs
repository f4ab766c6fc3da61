//! Predicts the output names that DataFusion assigns to expressions, which must be unique within an
//! operator.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, OrderBy, Select, SelectItem,
    SetExpr, visit_expressions_mut,
};
use itertools::Itertools;

use super::Resolver;
use super::scope::{Scope, ScopeMember, get_planned_name, quote_ident};
use crate::hiveql::plan::wrap_in_case;

/// The qualifier and name that DataFusion requires to be unique in a projection.
pub(super) type OutputKey = (Option<String>, String);

impl Resolver {
    /// Makes the names of aggregates unique where they differ only in a cast or a subquery.
    pub(super) fn distinguish_aggregates(
        &self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
        scope: &Scope,
    ) {
        let mut variants_by_name: HashMap<OutputKey, Vec<OutputKey>> = HashMap::new();
        let mut distinguish_aggregate = |expr: &mut Expr| {
            if matches!(expr, Expr::Function(call) if self.functions.aggregates.contains(&call.name.to_string().to_lowercase()))
            {
                let canonical_key = self.get_canonical_key(expr, scope);
                let variants = variants_by_name
                    .entry(self.get_expression_key(expr, scope))
                    .or_default();
                let index = variants
                    .iter()
                    .position(|other| *other == canonical_key)
                    .unwrap_or_else(|| {
                        variants.push(canonical_key);
                        variants.len() - 1
                    });
                if index > 0
                    && let Expr::Function(call) = expr
                    && let FunctionArguments::List(list) = &mut call.args
                    && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) =
                        list.args.first_mut()
                {
                    (0..index).for_each(|_| wrap_in_case(argument));
                }
            }
            ControlFlow::<()>::Continue(())
        };
        let _ = visit_expressions_mut(&mut select.projection, &mut distinguish_aggregate);
        let _ = visit_expressions_mut(&mut select.having, &mut distinguish_aggregate);
        let _ = visit_expressions_mut(&mut select.qualify, &mut distinguish_aggregate);
        let _ = visit_expressions_mut(order_by, &mut distinguish_aggregate);
    }

    /// Aliases duplicate column names in `operand`, because DataFusion pairs the columns of
    /// `EXCEPT` and `INTERSECT` by unqualified name.
    pub(super) fn distinguish_operand_columns(&self, operand: &mut SetExpr) {
        let SetExpr::Select(select) = operand else {
            return;
        };
        let mut names = HashSet::new();
        for (index, item) in select.projection.iter_mut().enumerate() {
            if let SelectItem::UnnamedExpr(expr) = item
                && let Expr::CompoundIdentifier(parts) = &*expr
                && let Some(name) = parts
                    .last()
                    .map(|part| get_planned_name(part, self.normalize_idents))
                && !names.insert(name.clone())
            {
                let (expr, alias) = (expr.clone(), quote_ident(&format!("{name}:{index}")));
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
    }

    /// Returns the key of `expr` if it is a column reference.
    pub(super) fn get_column_key(&self, expr: &Expr, scope: &Scope) -> Option<OutputKey> {
        let get_name = |ident| get_planned_name(ident, self.normalize_idents);
        match expr {
            Expr::Nested(inner) => self.get_column_key(inner, scope),
            Expr::Identifier(ident) => {
                let member = scope
                    .find_column(ident, self.normalize_idents)
                    .map(|(_, member_indices)| &scope.0[member_indices[0]]);
                let qualifier = match member {
                    Some(ScopeMember::Relation(relation)) => relation.qualifier.last().cloned(),
                    _ => None,
                };
                Some((qualifier, get_name(ident)))
            }
            Expr::CompoundIdentifier(parts) if let [.., qualifier, column] = &parts[..] => {
                scope.find_relations(qualifier, self.normalize_idents)?;
                Some((Some(get_name(qualifier)), get_name(column)))
            }
            _ => None,
        }
    }

    /// Returns a key that is equal for any two expressions to which DataFusion would assign the
    /// same name. DataFusion omits casts, subqueries and parentheses from a name, and qualifies
    /// each column.
    pub(super) fn get_expression_key(&self, expr: &Expr, scope: &Scope) -> OutputKey {
        let mut expr = expr.clone();
        let _ = visit_expressions_mut(&mut expr, |part| {
            match part {
                Expr::Cast { expr: inner, .. } => *part = inner.as_ref().clone(),
                Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                    *part = Expr::Identifier(Ident::new("subquery"));
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        self.get_canonical_key(&expr, scope)
    }

    /// Returns a key that is equal for expressions that differ only in parentheses, function name
    /// case or column qualification.
    pub(super) fn get_canonical_key(&self, expr: &Expr, scope: &Scope) -> OutputKey {
        let mut expr = expr.clone();
        let mut column = None;
        let _ = visit_expressions_mut(&mut expr, |part| {
            match part {
                Expr::Nested(inner) => *part = inner.as_ref().clone(),
                Expr::Function(function) => {
                    function.name = Ident::new(function.name.to_string().to_lowercase()).into()
                }
                _ if let Some((qualifier, name)) = self.get_column_key(part, scope) => {
                    *part = Expr::Identifier(Ident::new(qualifier.iter().chain([&name]).join(".")));
                    column = Some((part.clone(), (qualifier, name)));
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        match column {
            Some((column_expr, key)) if column_expr == expr => key,
            _ => (None, expr.to_string()),
        }
    }
}
