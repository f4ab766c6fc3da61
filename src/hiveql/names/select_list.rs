//! Resolves a select list: expands `*` over `USING` joins, and gives repeated items distinct names.

use std::collections::HashSet;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, ReplaceSelectItem, Select, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::Resolver;
use super::output_names::OutputKey;
use super::scope::{
    Scope, ScopeMember, find_matching_name, get_idents_mut, get_planned_name, quote_ident,
    set_resolved_name,
};

/// An output column of a query that other clauses can reference.
pub struct OutputColumn {
    /// The alias as written, if any.
    pub alias: Option<Ident>,
    /// The name in the result, which has a suffix if an earlier column has the same name.
    pub emitted_name: String,
}

impl Resolver {
    pub(super) fn resolve_select_list(&mut self, select: &mut Select) -> Result<Vec<OutputColumn>> {
        let scope = self.scopes.last().cloned().unwrap_or_default();
        let has_merged_keys = scope
            .0
            .iter()
            .any(|member| matches!(member, ScopeMember::Key(_)));
        if has_merged_keys && select.projection.is_empty() && !select.from.is_empty() {
            select
                .projection
                .push(SelectItem::Wildcard(Default::default()));
        }
        let mut items = Vec::new();
        for mut item in std::mem::take(&mut select.projection) {
            let column = match &item {
                SelectItem::UnnamedExpr(Expr::Identifier(ident)) => {
                    scope.find_column(ident, self.normalize_idents)
                }
                _ => None,
            };
            self.resolve_expressions(&mut item, &[])?;
            match item {
                SelectItem::UnnamedExpr(expr) if let Some((name, _)) = column => {
                    items.push(to_named_item(expr, name))
                }
                SelectItem::Wildcard(mut options) => {
                    self.resolve_wildcard_options(
                        &mut options,
                        scope.get_visible_columns().collect(),
                    )?;
                    match has_merged_keys || scope.0.iter().any(ScopeMember::is_select_generator) {
                        true => items.extend(self.expand_wildcard(&scope, options)),
                        false => items.push(SelectItem::Wildcard(options)),
                    }
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(ref mut name),
                    ref mut options,
                ) => {
                    if let Some(ident) = get_idents_mut(name).pop()
                        && let Some((resolved_name, relations)) =
                            scope.find_relations(ident, self.normalize_idents)
                    {
                        set_resolved_name(ident, resolved_name, self.normalize_idents);
                        self.resolve_wildcard_options(
                            options,
                            relations
                                .iter()
                                .flat_map(|relation| &relation.columns)
                                .collect(),
                        )?;
                    }
                    items.push(item);
                }
                item => items.push(item),
            }
        }
        select.projection = items;
        Ok(self.assign_output_names(&mut select.projection, &scope))
    }

    /// Resolves the column names in `EXCLUDE`, `EXCEPT` and `REPLACE`.
    fn resolve_wildcard_options(
        &self,
        options: &mut WildcardAdditionalOptions,
        columns: Vec<&String>,
    ) -> Result<()> {
        let is_complete = self
            .scopes
            .last()
            .is_some_and(|scope| scope.get_relations().all(|relation| relation.is_complete));
        let mut idents = get_excluded_mut(options);
        let mut resolve_column_name = |ident: &mut Ident| match find_matching_name(
            ident,
            columns.iter().copied(),
            self.normalize_idents,
        ) {
            Some(resolved_name) => {
                set_resolved_name(ident, resolved_name, self.normalize_idents);
                Ok(())
            }
            None if is_complete && ident.quote_style != Some('"') => {
                plan_err!("* has no column {ident} to exclude or replace")
            }
            None => Ok(()),
        };
        idents.drain(..).try_for_each(&mut resolve_column_name)?;
        let mut replacements = options
            .opt_replace
            .iter_mut()
            .flat_map(|replace| &mut replace.items);
        replacements.try_for_each(|replacement| resolve_column_name(&mut replacement.column_name))
    }

    /// Expands `*` to each merged key, and to `relation.* EXCLUDE (keys)` for each relation.
    fn expand_wildcard(
        &self,
        scope: &Scope,
        mut options: WildcardAdditionalOptions,
    ) -> Vec<SelectItem> {
        let get_name = |ident: &Ident| get_planned_name(ident, self.normalize_idents);
        let excluded = get_excluded_mut(&mut options)
            .into_iter()
            .map(|ident| get_name(ident))
            .collect_vec();
        let replacements = options
            .opt_replace
            .map(|replace| replace.items)
            .unwrap_or_default();
        let expand_member = |member: &ScopeMember| {
            let is_visible = |name: &String| member.get_visible_columns().contains(name);
            let mut replacements = replacements
                .iter()
                .filter(|item| is_visible(&get_name(&item.column_name)));
            let relation = match member {
                _ if member.is_select_generator() => return None,
                ScopeMember::Key(key) if excluded.contains(&key.name) => return None,
                ScopeMember::Key(key) => {
                    return Some(match replacements.next() {
                        Some(item) => SelectItem::ExprWithAlias {
                            expr: item.expr.clone(),
                            alias: quote_ident(&key.name),
                        },
                        None => to_named_item(*key.expr.clone(), &key.name),
                    });
                }
                ScopeMember::Relation(relation) => relation,
            };
            let omitted = excluded
                .iter()
                .filter(|name| is_visible(name))
                .chain(&relation.hidden_columns);
            let omitted = omitted.map(|name| quote_ident(name).into()).collect_vec();
            let items = replacements.cloned().collect_vec();
            let options = WildcardAdditionalOptions {
                opt_exclude: (!omitted.is_empty()).then_some(ExcludeSelectItem::Multiple(omitted)),
                opt_replace: (!items.is_empty()).then_some(ReplaceSelectItem { items }),
                ..Default::default()
            };
            let qualifier = ObjectName::from(
                relation
                    .qualifier
                    .iter()
                    .map(|part| quote_ident(part))
                    .collect_vec(),
            );
            Some(SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(qualifier),
                options,
            ))
        };
        scope.0.iter().filter_map(expand_member).collect()
    }

    /// Aliases each item with a duplicate name as `name:1`, `name:2` and so on, as DataFusion does
    /// in subqueries.
    fn assign_output_names(&self, items: &mut [SelectItem], scope: &Scope) -> Vec<OutputColumn> {
        let wildcards = items
            .iter_mut()
            .map(|item| self.get_wildcard_keys(item, scope))
            .collect_vec();
        let mut keys: HashSet<OutputKey> = wildcards.iter().flatten().cloned().collect();
        let mut names: HashSet<String> = keys.iter().map(|(_, name)| name.clone()).collect();
        let mut outputs = Vec::new();
        for (item, wildcard) in items.iter_mut().zip(wildcards) {
            outputs.extend(wildcard.into_iter().map(|(_, emitted_name)| OutputColumn {
                alias: None,
                emitted_name,
            }));
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
                _ => continue,
            };
            let column = self.get_column_key(expr, scope).filter(|_| alias.is_none());
            let mut is_named = alias.is_some() || column.is_some();
            let mut key = match &alias {
                Some(alias) => (None, get_planned_name(alias, self.normalize_idents)),
                None => column.unwrap_or_else(|| self.get_expression_key(expr, scope)),
            };
            // A qualified name also conflicts with the same name without a qualifier.
            let is_taken = |(qualifier, name): &OutputKey| match qualifier {
                Some(_) => {
                    keys.contains(&(qualifier.clone(), name.clone()))
                        || keys.contains(&(None, name.clone()))
                }
                None => names.contains(name),
            };
            if is_taken(&key) {
                let mut candidates = (1..).map(|count| (None, format!("{}:{count}", key.1)));
                key = candidates
                    .find(|candidate| !is_taken(candidate))
                    .unwrap_or_default();
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias: quote_ident(&key.1),
                };
                is_named = true;
            }
            outputs.extend(is_named.then(|| OutputColumn {
                alias,
                emitted_name: key.1.clone(),
            }));
            names.insert(key.1.clone());
            keys.insert(key);
        }
        outputs
    }

    fn get_wildcard_keys(&self, item: &mut SelectItem, scope: &Scope) -> Vec<OutputKey> {
        let (relations, options) = match item {
            SelectItem::Wildcard(options) => (scope.get_relations().collect(), options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => {
                let found = get_idents_mut(name)
                    .pop()
                    .and_then(|ident| scope.find_relations(ident, self.normalize_idents));
                (
                    found.map(|(_, relations)| relations).unwrap_or_default(),
                    options,
                )
            }
            _ => return Vec::new(),
        };
        let excluded = get_excluded_mut(options)
            .into_iter()
            .map(|ident| get_planned_name(ident, self.normalize_idents))
            .collect_vec();
        let keys = relations.into_iter().flat_map(|relation| {
            relation
                .columns
                .iter()
                .map(|column| (relation.qualifier.last().cloned(), column.clone()))
        });
        keys.filter(|(_, column)| !excluded.contains(column))
            .collect()
    }
}

/// Builds the select item for the column `name`, which resolved to `expr`. Adds an alias unless
/// `expr` is a column reference.
fn to_named_item(expr: Expr, name: &str) -> SelectItem {
    match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(expr),
        expr => SelectItem::ExprWithAlias {
            expr,
            alias: quote_ident(name),
        },
    }
}

fn get_excluded_mut(options: &mut WildcardAdditionalOptions) -> Vec<&mut Ident> {
    let names = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => &mut names[..],
        None => &mut [],
    };
    let except = options.opt_except.iter_mut();
    let except = except.flat_map(|except| {
        std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
    });
    names
        .iter_mut()
        .filter_map(|name| get_idents_mut(name).pop())
        .chain(except)
        .collect()
}
