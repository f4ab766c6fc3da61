//! Resolves the names in `PIVOT` and `UNPIVOT`, and derives the names of their columns.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, Ident, PivotValueSource, TableFactor, Value, VisitMut,
};
use itertools::Itertools;

use super::Resolver;
use super::scope::{Scope, get_planned_name};
use crate::hiveql::syntax::rewrite_own_expressions;

/// Returns the items of `(a, b)`, or else `expr` itself.
pub fn get_tuple_items(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::Tuple(items) => items,
        Expr::Nested(item) => get_tuple_items(item),
        _ => std::slice::from_ref(expr),
    }
}

fn format_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) if let Some(name) = parts.last() => name.value.clone(),
        Expr::Value(literal) if literal.value == Value::Null => "null".to_owned(),
        Expr::Value(literal) if let Some(text) = literal.value.clone().into_string() => text,
        Expr::TypedString(literal)
            if let Some(text) = literal.value.value.clone().into_string() =>
        {
            text
        }
        Expr::Tuple(items) => format!("{{{}}}", items.iter().map(format_name).join(", ")),
        _ => expr.to_string(),
    }
}

fn get_name(item: &ExprWithAlias) -> String {
    item.alias
        .as_ref()
        .map_or_else(|| format_name(&item.expr), |alias| alias.value.clone())
}

/// Returns the name of the column of each pair of a value and an aggregate function.
pub fn get_pivot_names(values: &[ExprWithAlias], functions: &[ExprWithAlias]) -> Vec<String> {
    let pairs = values.iter().cartesian_product(functions);
    let names = pairs.map(|(value, function)| match functions.len() {
        1 => get_name(value),
        _ => format!("{}_{}", get_name(value), get_name(function)),
    });
    names.collect()
}

/// Returns the value that identifies the rows of `column` in the result of `UNPIVOT`.
pub fn get_unpivot_label(column: &ExprWithAlias) -> String {
    match &column.alias {
        Some(alias) => alias.value.clone(),
        None => get_tuple_items(&column.expr)
            .iter()
            .map(format_name)
            .join("_"),
    }
}

impl Resolver {
    /// Resolves the `PIVOT` or `UNPIVOT` clause of `factor`, whose input has the columns of `scope`.
    /// Returns the names of its columns if they are known.
    pub(super) fn resolve_pivot(
        &mut self,
        factor: &mut TableFactor,
        scope: Scope,
    ) -> Result<Option<Vec<String>>> {
        let mut columns = scope.get_visible_columns().cloned().collect_vec();
        // The aliases preserve the names as written, which resolution changes.
        let set_aliases = |items: &mut Vec<ExprWithAlias>,
                           get_alias: fn(&ExprWithAlias) -> String| {
            items
                .iter_mut()
                .for_each(|item| item.alias = Some(Ident::with_quote('`', get_alias(item))));
        };
        match factor {
            TableFactor::Pivot {
                aggregate_functions,
                value_column,
                value_source: PivotValueSource::List(values),
                ..
            } => {
                set_aliases(aggregate_functions, get_name);
                set_aliases(values, get_name);
                self.resolve_consumed_columns(aggregate_functions, &scope, &mut columns)?;
                self.resolve_consumed_columns(value_column, &scope, &mut columns)?;
                self.resolve_consumed_columns(values, &scope, &mut columns)?;
                columns.extend(get_pivot_names(values, aggregate_functions));
            }
            TableFactor::Unpivot {
                value,
                name,
                columns: items,
                ..
            } => {
                set_aliases(items, get_unpivot_label);
                self.resolve_consumed_columns(items, &scope, &mut columns)?;
                columns.push(get_planned_name(name, self.normalize_idents));
                columns.extend(get_tuple_items(value).iter().filter_map(|item| match item {
                    Expr::Identifier(name) => Some(get_planned_name(name, self.normalize_idents)),
                    _ => None,
                }));
            }
            _ => {}
        }
        Ok(scope
            .get_relations()
            .all(|relation| relation.is_complete)
            .then_some(columns))
    }

    /// Resolves `node` in `scope`, and removes from `columns` those that it references.
    fn resolve_consumed_columns(
        &mut self,
        node: &mut impl VisitMut,
        scope: &Scope,
        columns: &mut Vec<String>,
    ) -> Result<()> {
        self.scopes.push(scope.clone());
        self.resolve_expressions(node, &[])?;
        self.scopes.pop();
        rewrite_own_expressions(node, &mut |expr| {
            let name = match (self.get_column_key(expr, scope), &*expr) {
                (Some((_, name)), _) => name,
                (None, Expr::CompoundIdentifier(parts)) => {
                    get_planned_name(&parts[0], self.normalize_idents)
                }
                _ => return false,
            };
            columns.retain(|column| *column != name);
            true
        });
        Ok(())
    }
}
