//! Resolves the column names in expressions.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Ident, Query, SetExpr, Value, Values, VisitMut, VisitorMut,
};

use super::Resolver;
use super::scope::{Scope, ScopeMember, find_matching_name, get_idents_mut, set_resolved_name};
use crate::hiveql::syntax::wrap_in_query;

impl Resolver {
    /// Resolves every expression and subquery in `node`. `aliases` contains the select list's
    /// output names if they are in scope for the clause.
    pub(super) fn resolve_expressions(
        &mut self,
        node: &mut impl VisitMut,
        aliases: &[String],
    ) -> Result<()> {
        let mut visitor = ExpressionVisitor {
            resolver: self,
            aliases,
            resolved_exprs: Vec::new(),
            resolved_query: None,
        };
        node.visit(&mut visitor).break_value().map_or(Ok(()), Err)
    }

    /// Resolves the leading qualifier and column in `parts`. Returns a replacement for the first
    /// part if it is a `USING` key or has the name of a hidden one.
    fn resolve_column(&self, parts: &mut [&mut Ident], aliases: &[String]) -> Option<Expr> {
        let normalize_idents = self.normalize_idents;
        for (depth, scope) in self.scopes.iter().rev().enumerate() {
            for index in 0..(parts.len() - 1).min(3) {
                let Some((qualifier, relations)) =
                    scope.find_relations(parts[index], normalize_idents)
                else {
                    continue;
                };
                let relations = relations
                    .into_iter()
                    .filter(|relation| index == 0 || relation.qualifier.len() > index);
                let relations = Vec::from_iter(relations);
                let columns = relations.iter().flat_map(|relation| &relation.columns);
                let Some(column) = find_matching_name(parts[index + 1], columns, normalize_idents)
                else {
                    continue;
                };
                let prefix = relations[0].qualifier.iter().rev().skip(1);
                for (part, resolved_name) in parts[..index].iter_mut().rev().zip(prefix) {
                    if let Some(resolved_name) =
                        find_matching_name(part, [resolved_name], normalize_idents)
                    {
                        set_resolved_name(part, resolved_name, normalize_idents);
                    }
                }
                set_resolved_name(parts[index], qualifier, normalize_idents);
                set_resolved_name(parts[index + 1], column, normalize_idents);
                return None;
            }
            if let Some((column, member_indices)) = scope.find_column(parts[0], normalize_idents) {
                set_resolved_name(parts[0], column, normalize_idents);
                return match &scope.0[*member_indices
                    .first()
                    .filter(|_| member_indices.len() == 1)?]
                {
                    ScopeMember::Key(key) => Some(*key.expr.clone()),
                    // Qualify the name if DataFusion would find it ambiguous with a hidden key.
                    ScopeMember::Relation(relation) => (scope.get_relations())
                        .any(|other| other.hidden_columns.iter().any(|hidden| hidden == column))
                        .then(|| relation.get_column_expr(column)),
                };
            }
            if let Some(alias) =
                find_matching_name(parts[0], aliases, normalize_idents).filter(|_| depth == 0)
            {
                set_resolved_name(parts[0], alias, normalize_idents);
                return None;
            }
        }
        None
    }
}

/// `VisitorMut` cannot skip a subtree, so a resolved node is replaced with a placeholder in the
/// pre-visit and restored in the post-visit.
struct ExpressionVisitor<'a> {
    resolver: &'a mut Resolver,
    aliases: &'a [String],
    resolved_exprs: Vec<Option<Expr>>,
    resolved_query: Option<Query>,
}

impl ExpressionVisitor<'_> {
    /// Resolves `expr`, and returns whether its children are also resolved.
    fn resolve_expr(&mut self, expr: &mut Expr) -> Result<bool> {
        match expr {
            Expr::Identifier(ident) => {
                if let Some(key) = self.resolver.resolve_column(&mut [ident], self.aliases) {
                    *expr = key;
                }
            }
            Expr::CompoundIdentifier(parts) => {
                self.resolver
                    .resolve_column(&mut Vec::from_iter(parts), self.aliases);
            }
            // `t.items[1].price` parses as the root `t` and an `access_chain` of three elements.
            Expr::CompoundFieldAccess { root, access_chain } => {
                if let Expr::Identifier(first) = root.as_mut() {
                    let names = access_chain.iter_mut().map_while(|step| match step {
                        AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
                        _ => None,
                    });
                    let mut parts = Vec::from_iter(std::iter::once(first).chain(names));
                    self.resolver.resolve_column(&mut parts, self.aliases);
                } else {
                    self.resolver.resolve_expressions(root, self.aliases)?;
                }
                for step in access_chain {
                    if let AccessExpr::Subscript(subscript) = step {
                        self.resolver.resolve_expressions(subscript, self.aliases)?;
                    }
                }
            }
            // Only the `hive` dialect has double-quoted strings.
            Expr::Value(literal) if let Value::DoubleQuotedString(text) = &literal.value => {
                let columns = (self.resolver.scopes.iter()).flat_map(Scope::get_visible_columns);
                if columns.chain(self.aliases).any(|name| name == text) {
                    return plan_err!(
                        "\"{text}\" is ambiguous: write '{text}' for the string, or `{text}` for the column"
                    );
                }
            }
            Expr::Function(function) => {
                for ident in get_idents_mut(&mut function.name) {
                    if ident.quote_style == Some('`') {
                        ident.value = ident.value.to_lowercase();
                    }
                }
                return Ok(false);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl VisitorMut for ExpressionVisitor<'_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        let is_resolved = self
            .resolve_expr(expr)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        let resolved = is_resolved.then(|| std::mem::replace(expr, Expr::value(Value::Null)));
        self.resolved_exprs.push(resolved);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Self::Break> {
        if let Some(resolved) = self.resolved_exprs.pop().flatten() {
            *expr = resolved;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        self.resolver
            .resolve_query(query)
            .map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        let empty_values = Values {
            explicit_row: false,
            value_keyword: false,
            rows: Vec::new(),
        };
        self.resolved_query = Some(std::mem::replace(
            query,
            wrap_in_query(SetExpr::Values(empty_values)),
        ));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        if let Some(resolved) = self.resolved_query.take() {
            *query = resolved;
        }
        ControlFlow::Continue(())
    }
}
