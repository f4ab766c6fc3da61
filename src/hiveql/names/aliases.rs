//! Applies Spark's rules for the aliases of a select list, by replacing references to them.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, OrderBy, OrderByKind, Select, SelectItem, VisitMut, VisitorMut,
    visit_expressions,
};
use itertools::Itertools;
use std::collections::HashSet;
use std::ops::ControlFlow;

use super::Resolver;
use super::grouping_sets::list_grouping_keys;
use super::scope::Scope;
use crate::hiveql::syntax::{has_own_expression, is_same_name, rewrite_own_expressions};

/// Limits on an expression after its aliases are replaced, because each may double its size.
const MAX_NODE_COUNT: usize = 20_000;
const MAX_DEPTH: usize = 500;

/// An alias and its expression.
type Definition = (Ident, Expr);

impl Resolver {
    pub(super) fn apply_alias_rules(
        &self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
        scope: &Scope,
    ) -> Result<()> {
        self.add_implicit_aliases(&mut select.projection, scope);
        let definitions = self.inline_lateral_aliases(&mut select.projection, scope)?;
        self.inline_having_aliases(select, &definitions, scope);
        let Some(OrderBy {
            kind: OrderByKind::Expressions(keys),
            ..
        }) = order_by
        else {
            return Ok(());
        };
        // DataFusion may fail to find a sort key in the select list if it has an alias there.
        let is_alias = |expr: &Expr| matches!(expr, Expr::Identifier(name) if find_definition(&definitions, name).is_some());
        for key in keys.iter_mut().map(|key| &mut key.expr) {
            if matches!(key, Expr::Value(_))
                || !self.functions.is_aggregate(key) && has_own_expression(key, &is_alias)
            {
                continue;
            }
            let canonical_key = self.get_canonical_key(key, scope);
            let is_equal = |(alias, expr): &&Definition| {
                self.get_canonical_key(expr, scope) == canonical_key
                    && find_definition(&definitions, alias).is_some()
            };
            if let Some((alias, _)) = definitions.iter().find(is_equal) {
                *key = Expr::Identifier(alias.clone());
            }
        }
        Ok(())
    }

    /// Names each struct field after the field, and each cast of a column after the column, unless
    /// that name is taken.
    fn add_implicit_aliases(&self, items: &mut [SelectItem], scope: &Scope) {
        let names = items.iter().map(|item| match item {
            SelectItem::UnnamedExpr(expr) => get_implicit_name(expr).cloned(),
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.clone()),
            _ => None,
        });
        let names = names.collect_vec();
        let has_wildcard = items.iter().any(|item| {
            matches!(
                item,
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
            )
        });
        for (item, name) in items.iter_mut().zip(&names) {
            if let (SelectItem::UnnamedExpr(expr), Some(name)) = (&*item, name)
                && self.get_column_key(expr, scope).is_none()
                && names
                    .iter()
                    .flatten()
                    .filter(|other| is_same_name(other, name))
                    .count()
                    == 1
                && !(has_wildcard && scope.find_column(name, self.normalize_idents).is_some())
            {
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: name.clone(),
                };
            }
        }
    }

    /// Replaces each reference to the alias of an earlier item, unless an input column has that
    /// name. Returns all aliases.
    fn inline_lateral_aliases(
        &self,
        items: &mut [SelectItem],
        scope: &Scope,
    ) -> Result<Vec<Definition>> {
        let (mut definitions, mut visible) = (Vec::new(), Vec::new());
        // Each identifier is compared with every visible alias, so unreferenced ones are left out.
        let referenced_names = collect_referenced_names(items);
        for item in items {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
                _ => continue,
            };
            let reference = get_implicit_name(expr).cloned();
            let is_inlined = !visible.is_empty() && self.inline_aliases(expr, &visible, scope)?;
            if is_inlined && expr.visit(&mut SizeLimit::default()).is_break() {
                return plan_err!(
                    "an expression is too large with its lateral aliases replaced: use a subquery"
                );
            }
            let Some(alias) = alias else {
                if let Some(alias) = reference.filter(|_| is_inlined) {
                    *item = SelectItem::ExprWithAlias {
                        expr: expr.clone(),
                        alias,
                    };
                }
                continue;
            };
            // A relation whose columns are unknown may have one of this name.
            let may_be_column = scope.find_column(&alias, self.normalize_idents).is_some()
                || self.has_unknown_columns;
            if !may_be_column && referenced_names.contains(&alias.value.to_lowercase()) {
                visible.push((alias.clone(), expr.clone()));
            }
            definitions.push((alias, expr.clone()));
        }
        Ok(definitions)
    }

    /// Returns whether `node` referenced one of `definitions`.
    fn inline_aliases(
        &self,
        node: &mut Expr,
        definitions: &[Definition],
        scope: &Scope,
    ) -> Result<bool> {
        let mut result = Ok(false);
        rewrite_own_expressions(node, &mut |expr| {
            let (name, fields) = match expr {
                _ if result.is_err() => return true,
                Expr::Identifier(name) => (&*name, &[][..]),
                Expr::CompoundIdentifier(parts) => (&parts[0], &parts[1..]),
                Expr::Lambda(lambda) => {
                    let is_parameter = |alias| {
                        lambda
                            .params
                            .iter()
                            .any(|parameter| is_same_name(&parameter.name, alias))
                    };
                    let visible = definitions
                        .iter()
                        .filter(|(alias, _)| !is_parameter(alias))
                        .cloned()
                        .collect_vec();
                    if let inlined @ (Ok(true) | Err(_)) =
                        self.inline_aliases(&mut lambda.body, &visible, scope)
                    {
                        result = inlined;
                    }
                    return true;
                }
                // `t.items[0]` has the root `t`.
                Expr::CompoundFieldAccess { root, access_chain } => {
                    return matches!((&**root, access_chain.first()), (Expr::Identifier(name), Some(AccessExpr::Dot(_)))
                        if scope.find_relations(name, self.normalize_idents).is_some());
                }
                _ => return false,
            };
            let is_qualifier = !fields.is_empty()
                && self
                    .scopes
                    .iter()
                    .any(|scope| scope.find_relations(name, self.normalize_idents).is_some());
            let Some(mut value) = find_definition(definitions, name).filter(|_| !is_qualifier)
            else {
                return true;
            };
            result = match has_own_expression(&mut value, &|expr| self.functions.is_volatile(expr))
            {
                true => not_impl_err!(
                    "the lateral alias {name} of a nondeterministic expression is not supported: use a subquery"
                ),
                false => Ok(true),
            };
            let access_chain = fields
                .iter()
                .map(|field| AccessExpr::Dot(Expr::Identifier(field.clone())))
                .collect_vec();
            *expr = match access_chain.is_empty() {
                true => value,
                false => Expr::CompoundFieldAccess {
                    root: Box::new(value),
                    access_chain,
                },
            };
            true
        });
        result
    }

    /// In `HAVING`, an alias takes precedence over an input column, except within an aggregate or a
    /// grouping key.
    fn inline_having_aliases(
        &self,
        select: &mut Select,
        definitions: &[Definition],
        scope: &Scope,
    ) {
        if select.having.is_none() {
            return;
        }
        let keys = list_grouping_keys(&select.group_by)
            .map(|key| self.get_canonical_key(key, scope))
            .collect_vec();
        rewrite_own_expressions(&mut select.having, &mut |expr| {
            if self.functions.is_aggregate(expr)
                || matches!(expr, Expr::Lambda(_) | Expr::CompoundFieldAccess { .. })
                || keys.contains(&self.get_canonical_key(expr, scope))
            {
                return true;
            }
            let value = match expr {
                Expr::Identifier(name)
                    if scope.find_column(name, self.normalize_idents).is_some() =>
                {
                    find_definition(definitions, name)
                }
                _ => None,
            };
            value.map(|value| *expr = value).is_some()
        });
    }
}

/// Returns the lowercase first part of each name in the expressions of `items`.
fn collect_referenced_names(items: &[SelectItem]) -> HashSet<String> {
    let mut names = HashSet::new();
    for item in items {
        let _ = visit_expressions(item, |expr| {
            let name = match expr {
                Expr::Identifier(name) => Some(name),
                Expr::CompoundIdentifier(parts) => parts.first(),
                _ => None,
            };
            names.extend(name.map(|name| name.value.to_lowercase()));
            ControlFlow::<()>::Continue(())
        });
    }
    names
}

/// Returns the expression of the alias `name`, in parentheses, if exactly one item has that alias.
fn find_definition(definitions: &[Definition], name: &Ident) -> Option<Expr> {
    let (_, expr) = definitions
        .iter()
        .filter(|(alias, _)| is_same_name(alias, name))
        .exactly_one()
        .ok()?;
    Some(Expr::Nested(Box::new(expr.clone())))
}

fn get_implicit_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(field) => get_implicit_name(field),
            AccessExpr::Subscript(_) => None,
        },
        Expr::Cast { expr, .. } => get_implicit_name(expr),
        _ => None,
    }
}

/// Breaks at an expression that exceeds `MAX_NODE_COUNT` or `MAX_DEPTH`.
#[derive(Default)]
struct SizeLimit {
    node_count: usize,
    depth: usize,
}

impl VisitorMut for SizeLimit {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        (self.node_count, self.depth) = (self.node_count + 1, self.depth + 1);
        match self.node_count > MAX_NODE_COUNT || self.depth > MAX_DEPTH {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
