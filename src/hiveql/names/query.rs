//! Resolves the names in a query, clause by clause, and derives the names of its columns.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, OrderBy, OrderByKind, Query, Select, SetExpr, SetOperator, SetQuantifier,
};

use super::grouping_sets::expand_repeated_keys;
use super::scope::{
    Relation, Scope, ScopeMember, find_matching_name, get_planned_name, set_resolved_name,
};
use super::select_list::OutputColumn;
use super::{Cte, Resolver};
use crate::common::config::Dialect;

impl Resolver {
    /// Returns the names of the query's columns. An expression without an alias has none.
    pub(super) fn resolve_query(&mut self, query: &mut Query) -> Result<Vec<String>> {
        let outer_cte_count = self.ctes.len();
        if let Some(with) = &mut query.with {
            for cte in &mut with.cte_tables {
                let name = get_planned_name(&cte.alias.name, self.normalize_idents);
                let mut planned_name = name.clone();
                if self.ctes[..outer_cte_count]
                    .iter()
                    .any(|outer| outer.name == name)
                {
                    planned_name = format!("__shadowing_{outer_cte_count}_{name}");
                    set_resolved_name(&mut cte.alias.name, &planned_name, self.normalize_idents);
                }
                let alias_columns = self.get_alias_columns(&cte.alias);
                let create_cte = |columns| Cte {
                    name: name.clone(),
                    planned_name: planned_name.clone(),
                    columns: alias_columns.clone().unwrap_or(columns),
                };
                if with.recursive
                    && let SetExpr::SetOperation { left, .. } = cte.query.body.as_ref()
                {
                    // The recursive term references the columns of the anchor term.
                    let columns = self.resolve_query_body(&mut left.clone(), &mut None)?;
                    self.ctes.push(create_cte(columns));
                }
                let columns = self.resolve_query(&mut cte.query)?;
                self.ctes.push(create_cte(columns));
            }
        }
        let columns = self.resolve_query_body(&mut query.body, &mut query.order_by)?;
        self.resolve_expressions(&mut query.limit_clause, &[])?;
        self.scopes.push(to_scope(&columns));
        self.resolve_expressions(&mut query.pipe_operators, &[])?;
        self.scopes.pop();
        self.ctes.truncate(outer_cte_count);
        Ok(columns)
    }

    fn resolve_query_body(
        &mut self,
        body: &mut SetExpr,
        order_by: &mut Option<OrderBy>,
    ) -> Result<Vec<String>> {
        let columns = match body {
            SetExpr::Select(select) => return self.resolve_select(select, order_by),
            SetExpr::Query(query) => self.resolve_query(query)?,
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier,
                op,
            } => {
                let mut columns = self.resolve_query_body(left, &mut None)?;
                let mut right_columns = self.resolve_query_body(right, &mut None)?;
                if *op != SetOperator::Union {
                    self.distinguish_operand_columns(left);
                    self.distinguish_operand_columns(right);
                }
                use SetQuantifier::{AllByName, ByName, DistinctByName};
                if matches!(set_quantifier, ByName | AllByName | DistinctByName) {
                    right_columns.retain(|column| !columns.contains(column));
                    columns.extend(right_columns);
                }
                columns
            }
            SetExpr::Values(values) => {
                self.resolve_expressions(values, &[])?;
                let column_count = values.rows.first().map_or(0, |row| row.content.len());
                (1..=column_count)
                    .map(|ordinal| format!("column{ordinal}"))
                    .collect()
            }
            other => {
                self.resolve_expressions(other, &[])?;
                Vec::new()
            }
        };
        self.scopes.push(to_scope(&columns));
        self.resolve_expressions(order_by, &[])?;
        self.scopes.pop();
        Ok(columns)
    }

    fn resolve_select(
        &mut self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
    ) -> Result<Vec<String>> {
        let scope = self.resolve_from(&mut select.from)?;
        self.scopes.push(scope.clone());
        if self.dialect == Dialect::Hive {
            self.apply_alias_rules(select, order_by, &scope)?;
        }
        self.rewrite_grouping_sets(select, order_by, &scope)?;
        let outputs = self.resolve_select_list(select)?;
        let names = Vec::from_iter(outputs.iter().map(|output| output.emitted_name.clone()));
        self.resolve_expressions(&mut select.selection, &[])?;
        self.resolve_expressions(&mut select.named_window, &[])?;
        self.resolve_expressions(&mut select.distinct, &names)?;
        self.resolve_expressions(&mut select.group_by, &names)?;
        self.resolve_expressions(&mut select.having, &names)?;
        self.resolve_expressions(&mut select.qualify, &names)?;
        if let Some(OrderBy {
            kind: OrderByKind::Expressions(keys),
            ..
        }) = order_by
        {
            for key in keys {
                if !self.resolve_output_alias(&mut key.expr, &outputs) {
                    self.resolve_expressions(key, &names)?;
                }
            }
        }
        self.scopes.pop();
        expand_repeated_keys(&mut select.group_by, |key| {
            self.get_canonical_key(key, &scope)
        });
        self.distinguish_aggregates(select, order_by, &scope);
        Ok(names)
    }

    /// Resolves `key` against the aliases in `outputs`, and returns whether one matched. In `ORDER
    /// BY`, an alias takes precedence over an input column.
    fn resolve_output_alias(&self, key: &mut Expr, outputs: &[OutputColumn]) -> bool {
        let Expr::Identifier(ident) = key else {
            return false;
        };
        let planned_name = get_planned_name(ident, self.normalize_idents);
        let matches_alias = |output: &&OutputColumn| {
            output.alias.as_ref().is_some_and(|alias| {
                let name = get_planned_name(alias, self.normalize_idents);
                name == planned_name
                    || alias.quote_style != Some('"')
                        && find_matching_name(ident, [&name], self.normalize_idents).is_some()
            })
        };
        let output = outputs.iter().find(matches_alias);
        output
            .inspect(|output| set_resolved_name(ident, &output.emitted_name, self.normalize_idents))
            .is_some()
    }
}

fn to_scope(columns: &[String]) -> Scope {
    Scope(vec![ScopeMember::Relation(Relation {
        qualifier: Vec::new(),
        columns: columns.to_vec(),
        is_complete: true,
        hidden_columns: Vec::new(),
    })])
}
