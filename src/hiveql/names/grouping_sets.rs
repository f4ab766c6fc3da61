//! Rewrites Hive's grouping sets and `grouping__id`, and the forms that DataFusion mishandles.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, GroupByExpr, GroupByWithModifier, Ident, OrderBy,
    Select, SelectItem, Value,
};
use itertools::Itertools;

use super::Resolver;
use super::output_names::OutputKey;
use super::scope::Scope;
use crate::hiveql::syntax::{
    build_binary, build_call, build_conjunction, get_arguments_mut, get_call_name, is_same_name,
    rewrite_own_expressions,
};

/// Maximum number of `CUBE` elements that DataFusion expands.
const MAX_CUBE_LENGTH: usize = 12;

/// DataFusion's `grouping` returns a bit for each key in an `INT`.
const MAX_GROUPING_ID_BITS: usize = 31;

/// Returns the keys of `group_by` in order, with repeats.
pub(super) fn list_grouping_keys(group_by: &GroupByExpr) -> impl Iterator<Item = &Expr> {
    let clauses = match group_by {
        GroupByExpr::Expressions(clauses, _) => &clauses[..],
        GroupByExpr::All(_) => &[],
    };
    clauses.iter().flat_map(|clause| match clause {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            sets.iter().flatten().collect()
        }
        key => vec![key],
    })
}

impl Resolver {
    /// Rewrites `WITH ROLLUP`, `WITH CUBE` and a trailing `GROUPING SETS` to the standard forms,
    /// and `grouping__id` and `grouping_id()` to `grouping(keys)`.
    pub(super) fn rewrite_grouping_sets(
        &self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
        scope: &Scope,
    ) -> Result<()> {
        let has_sets = |clause: &Expr| {
            matches!(
                clause,
                Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_)
            )
        };
        let GroupByExpr::Expressions(clauses, modifiers) = &mut select.group_by else {
            return Ok(());
        };
        if modifiers.is_empty() && !clauses.iter().any(has_sets) {
            return Ok(());
        }
        let (mut modifier, get_canonical_key) = (modifiers.pop(), |key: &Expr| {
            self.get_canonical_key(key, scope)
        });
        let trailing_sets = match &mut modifier {
            Some(GroupByWithModifier::GroupingSets(sets)) => Some(sets),
            _ => None,
        };
        for clause in clauses.iter_mut().chain(trailing_sets) {
            let keys = match clause {
                Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
                    sets.iter_mut().flatten().collect()
                }
                key => vec![key],
            };
            keys.into_iter()
                .for_each(|key| self.resolve_item_reference(key, &select.projection, scope));
        }
        let mut keys = list_grouping_keys(&select.group_by)
            .unique_by(|key| get_canonical_key(key))
            .cloned()
            .collect_vec();
        if let (Some(modifier), GroupByExpr::Expressions(clauses, _)) =
            (modifier, &mut select.group_by)
        {
            let singletons = clauses.drain(..).map(|key| vec![key]).collect();
            clauses.push(match modifier {
                GroupByWithModifier::GroupingSets(Expr::GroupingSets(mut sets)) => {
                    let used_keys = sets.iter().flatten().map(get_canonical_key).collect_vec();
                    // A key that is in no set is always NULL. DataFusion knows only the keys of the
                    // sets, so add a set for those keys and discard its rows.
                    let unused_keys = keys
                        .iter()
                        .filter(|key| !used_keys.contains(&get_canonical_key(key)))
                        .cloned()
                        .collect_vec();
                    if let Some(key) = unused_keys.first() {
                        let one = Expr::value(Value::Number("1".into(), false));
                        let is_absent = build_binary(
                            build_call("grouping", [key.clone()]),
                            BinaryOperator::Eq,
                            one,
                        );
                        select.having =
                            build_conjunction(select.having.take().into_iter().chain([is_absent]));
                        sets.push(unused_keys);
                    }
                    keys = keys
                        .iter()
                        .chain(sets.iter().flatten())
                        .unique_by(|key| get_canonical_key(key))
                        .cloned()
                        .collect();
                    Expr::GroupingSets(sets)
                }
                GroupByWithModifier::Cube => Expr::Cube(singletons),
                _ => Expr::Rollup(singletons),
            });
        }
        self.replace_grouping_ids(select, order_by, &keys, scope)
    }

    /// Replaces `key` with the item that it references by position or by alias, if any.
    fn resolve_item_reference(&self, key: &mut Expr, items: &[SelectItem], scope: &Scope) {
        let item = match &*key {
            Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => {
                let is_single = |item: &&SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
                let index = digits.parse::<usize>().ok().and_then(|position| position.checked_sub(1));
                index.and_then(|index| items.iter().take_while(is_single).nth(index))
            }
            Expr::Identifier(name) if !self.has_unknown_columns && scope.find_column(name, self.normalize_idents).is_none() => {
                items.iter().find(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if is_same_name(alias, name)))
            }
            _ => None,
        };
        if let Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item {
            key.clone_from(expr);
        }
    }

    fn replace_grouping_ids(
        &self,
        select: &mut Select,
        order_by: &mut Option<OrderBy>,
        keys: &[Expr],
        scope: &Scope,
    ) -> Result<()> {
        let is_grouping_id = |expr: &Expr| match expr {
            Expr::Identifier(name) => {
                name.value.eq_ignore_ascii_case("grouping__id")
                    && scope.find_column(name, self.normalize_idents).is_none()
            }
            _ => get_call_name(expr).as_deref() == Some("grouping_id"),
        };
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && is_grouping_id(expr)
            {
                let alias = Ident::with_quote('`', expr.to_string().to_lowercase());
                *item = SelectItem::ExprWithAlias {
                    expr: expr.clone(),
                    alias,
                };
            }
        }
        let mut bit_count = 0;
        let mut replace_grouping_id = |expr: &mut Expr| {
            if !is_grouping_id(expr) {
                return false;
            }
            let arguments = get_arguments_mut(expr)
                .into_iter()
                .flatten()
                .map(|key| key.clone())
                .collect_vec();
            let arguments = if arguments.is_empty() {
                keys.to_vec()
            } else {
                arguments
            };
            bit_count = bit_count.max(arguments.len());
            *expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(build_call("grouping", arguments)),
                data_type: DataType::BigInt(None),
                array: false,
                format: None,
            };
            true
        };
        rewrite_own_expressions(&mut select.projection, &mut replace_grouping_id);
        rewrite_own_expressions(&mut select.having, &mut replace_grouping_id);
        rewrite_own_expressions(&mut select.qualify, &mut replace_grouping_id);
        rewrite_own_expressions(order_by, &mut replace_grouping_id);
        match bit_count > MAX_GROUPING_ID_BITS {
            true => plan_err!("grouping__id supports at most {MAX_GROUPING_ID_BITS} keys"),
            false => Ok(()),
        }
    }
}

/// Expands a `ROLLUP` or `CUBE` with duplicate keys to `GROUPING SETS`, the only form in which
/// DataFusion merges equal keys. `get_canonical_key` returns the same value for equivalent keys.
pub(super) fn expand_repeated_keys(
    group_by: &mut GroupByExpr,
    get_canonical_key: impl Fn(&Expr) -> OutputKey,
) {
    let GroupByExpr::Expressions(clauses, _) = group_by else {
        return;
    };
    for clause in clauses {
        let sets: Vec<Vec<Expr>> = match &*clause {
            Expr::Rollup(keys) | Expr::Cube(keys)
                if keys.iter().flatten().map(&get_canonical_key).all_unique() =>
            {
                continue;
            }
            Expr::Rollup(keys) => (0..=keys.len())
                .map(|length| keys[..length].concat())
                .collect(),
            Expr::Cube(keys) if keys.len() <= MAX_CUBE_LENGTH => keys
                .iter()
                .cloned()
                .powerset()
                .map(|set| set.concat())
                .collect(),
            _ => continue,
        };
        let sets = sets
            .into_iter()
            .map(|set| set.into_iter().unique_by(&get_canonical_key).collect());
        *clause = Expr::GroupingSets(sets.collect());
    }
}
