//! Resolves the names in `FROM`, and rewrites `USING` and `NATURAL` as `ON`.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, JoinConstraint, JoinOperator, TableAlias, TableFactor,
    TableWithJoins, Value,
};
use itertools::Itertools;

use super::Resolver;
use super::scope::{
    MergedKey, Relation, Scope, ScopeMember, find_matching_name, get_idents_mut, get_planned_name,
    quote_ident, set_resolved_name,
};
use crate::hiveql::syntax::{build_alias, build_call, build_derived, build_select_all, to_query};

/// The join side that supplies the value of a `USING` key.
#[derive(Clone, Copy, PartialEq)]
enum KeySource {
    Left,
    Right,
    Either,
}

/// Returns the join's constraint, its key source, and whether it outputs its left and right
/// columns.
fn get_join_parts(
    operator: &mut JoinOperator,
) -> Option<(&mut JoinConstraint, KeySource, [bool; 2])> {
    use JoinOperator::*;
    Some(match operator {
        Join(on) | Inner(on) | CrossJoin(on) | StraightJoin(on) | Left(on) | LeftOuter(on) => {
            (on, KeySource::Left, [true, true])
        }
        Right(on) | RightOuter(on) => (on, KeySource::Right, [true, true]),
        FullOuter(on) => (on, KeySource::Either, [true, true]),
        Semi(on) | LeftSemi(on) | Anti(on) | LeftAnti(on) => (on, KeySource::Left, [true, false]),
        RightSemi(on) | RightAnti(on) => (on, KeySource::Right, [false, true]),
        _ => return None,
    })
}

/// Whether `table` has a merged key or a generator, with which `*` may be expanded per relation.
fn expands_wildcard(table: &mut TableWithJoins) -> bool {
    let has_nested = |factor: &mut TableFactor| match factor {
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => expands_wildcard(table_with_joins),
        TableFactor::TableFunction { .. } => true,
        _ => false,
    };
    has_nested(&mut table.relation)
        || table.joins.iter_mut().any(|join| {
            let constraint =
                get_join_parts(&mut join.join_operator).map(|(constraint, ..)| constraint);
            matches!(
                constraint,
                Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
            ) || has_nested(&mut join.relation)
        })
}

impl Resolver {
    pub(super) fn resolve_from(&mut self, from: &mut [TableWithJoins]) -> Result<Scope> {
        let needs_aliases = from.iter_mut().any(expands_wildcard);
        let mut scope = Scope::default();
        for table in from {
            let joined = self.resolve_joins(table, &scope, needs_aliases)?;
            scope.0.extend(joined.0);
        }
        Ok(scope)
    }

    /// `preceding` contains the relations that are visible to a `LATERAL` subquery in addition to
    /// those of `table`.
    fn resolve_joins(
        &mut self,
        table: &mut TableWithJoins,
        preceding: &Scope,
        needs_aliases: bool,
    ) -> Result<Scope> {
        let mut left = self.resolve_factor(&mut table.relation, preceding, needs_aliases)?;
        for join in &mut table.joins {
            let visible = Scope([&preceding.0[..], &left.0].concat());
            let mut right = self.resolve_factor(&mut join.relation, &visible, needs_aliases)?;
            let Some((constraint, key_source, [outputs_left, outputs_right])) =
                get_join_parts(&mut join.join_operator)
            else {
                left.0.extend(right.0);
                continue;
            };
            let key_names = match constraint {
                JoinConstraint::Using(names) => {
                    let names = names.iter().map(|name| match &name.0[..] {
                        [part] if let Some(ident) = part.as_ident() => Ok(ident.clone()),
                        _ => plan_err!("USING requires an unqualified column name, found {name}"),
                    });
                    Some(names.collect::<Result<_>>()?)
                }
                JoinConstraint::Natural => Some(self.find_common_columns(&left, &right)?),
                JoinConstraint::On(condition) => {
                    self.scopes.push(Scope([&left.0[..], &right.0].concat()));
                    self.resolve_expressions(condition, &[])?;
                    self.scopes.pop();
                    None
                }
                JoinConstraint::None => None,
            };
            let mut members = Vec::new();
            if let Some(names) = key_names {
                let condition;
                (members, condition) = self.merge_keys(names, &mut left, &mut right, key_source)?;
                *constraint = JoinConstraint::On(condition);
            }
            members.extend(left.0.into_iter().filter(|_| outputs_left));
            members.extend(right.0.into_iter().filter(|_| outputs_right));
            left = Scope(members);
        }
        Ok(left)
    }

    fn find_common_columns(&self, left: &Scope, right: &Scope) -> Result<Vec<Ident>> {
        if let Some(function) = left
            .get_relations()
            .chain(right.get_relations())
            .find(|relation| !relation.is_complete)
        {
            return plan_err!(
                "NATURAL JOIN cannot determine the columns of {}: list them after its alias, or join with USING",
                function.qualifier.join(".")
            );
        }
        let names = left
            .get_visible_columns()
            .unique()
            .map(|name| Ident::with_quote('`', name));
        Ok(names
            .filter(|name| right.find_column(name, self.normalize_idents).is_some())
            .collect())
    }

    /// Hides the columns `names` on both sides. Returns the merged keys that replace them, and the
    /// join condition.
    fn merge_keys(
        &self,
        names: Vec<Ident>,
        left: &mut Scope,
        right: &mut Scope,
        source: KeySource,
    ) -> Result<(Vec<ScopeMember>, Expr)> {
        let (mut keys, mut equalities) = (Vec::new(), Vec::new());
        let build_binary_expr = |left, op, right| Expr::BinaryOp { left, op, right };
        for name in names {
            let left_key = self.take_key(left, &name, "left")?;
            let right_key = self.take_key(right, &name, "right")?;
            equalities.push(build_binary_expr(
                left_key.expr.clone(),
                BinaryOperator::Eq,
                right_key.expr.clone(),
            ));
            keys.push(ScopeMember::Key(match source {
                KeySource::Left => left_key,
                KeySource::Right => right_key,
                KeySource::Either => MergedKey {
                    name: left_key.name,
                    expr: build_call("coalesce", [*left_key.expr, *right_key.expr]).into(),
                },
            }));
        }
        let condition = equalities.into_iter().reduce(|conjunction, next| {
            build_binary_expr(conjunction.into(), BinaryOperator::And, next.into())
        });
        Ok((
            keys,
            condition.unwrap_or_else(|| Expr::value(Value::Boolean(true))),
        ))
    }

    /// Hides the column `ident` in `scope`, which is one side of a join, and returns it as a key.
    fn take_key(&self, scope: &mut Scope, ident: &Ident, side: &str) -> Result<MergedKey> {
        let (name, member_indices) = match scope.find_column(ident, self.normalize_idents) {
            Some((name, member_indices)) => (name.to_owned(), member_indices),
            None => {
                let is_function = |member: &ScopeMember| matches!(member, ScopeMember::Relation(relation) if !relation.is_complete);
                (
                    get_planned_name(ident, self.normalize_idents),
                    scope.0.iter().positions(is_function).collect(),
                )
            }
        };
        let index = match member_indices[..] {
            [index] => index,
            [] => {
                return plan_err!("the {side} side of the join has no column {name} for USING");
            }
            _ => {
                return plan_err!(
                    "the join column {name} is ambiguous: it occurs more than once on the {side} side"
                );
            }
        };
        let expr = match &mut scope.0[index] {
            ScopeMember::Relation(relation) => {
                relation.hidden_columns.push(name.clone());
                relation.get_column_expr(&name).into()
            }
            ScopeMember::Key(key) => {
                let expr = key.expr.clone();
                scope.0.remove(index);
                expr
            }
        };
        Ok(MergedKey { name, expr })
    }

    fn resolve_factor(
        &mut self,
        factor: &mut TableFactor,
        preceding: &Scope,
        needs_alias: bool,
    ) -> Result<Scope> {
        if let TableFactor::NestedJoin {
            table_with_joins,
            alias,
        } = factor
        {
            if alias.is_none() {
                return self.resolve_joins(table_with_joins, preceding, needs_alias);
            }
            // Rewrite an aliased join to a `SELECT *` subquery.
            let alias = alias.take();
            *factor = build_derived(to_query(build_select_all(factor.clone())), alias);
        }
        let is_lateral = !matches!(
            factor,
            TableFactor::Derived { lateral: false, .. }
                | TableFactor::Table { args: None, .. }
                | TableFactor::Pivot { .. }
                | TableFactor::Unpivot { .. }
        );
        self.scopes.extend(is_lateral.then(|| preceding.clone()));
        let (mut qualifier, mut columns) = self.resolve_source(factor)?;
        self.scopes
            .truncate(self.scopes.len() - usize::from(is_lateral));

        let (alias, sample) = match factor {
            TableFactor::Table { alias, sample, .. }
            | TableFactor::Derived { alias, sample, .. } => (alias, Some(sample)),
            TableFactor::Function { alias, .. }
            | TableFactor::UNNEST { alias, .. }
            | TableFactor::Pivot { alias, .. }
            | TableFactor::Unpivot { alias, .. }
            | TableFactor::TableFunction { alias, .. } => (alias, None),
            _ => return Ok(Scope::default()),
        };
        if needs_alias && alias.is_none() && qualifier.is_empty() {
            self.generated_alias_count += 1;
            let name = quote_ident(&format!("__relation_{}", self.generated_alias_count));
            *alias = Some(build_alias(name, []));
        }
        if let Some(alias) = alias {
            qualifier = vec![get_planned_name(&alias.name, self.normalize_idents)];
            columns = self.get_alias_columns(alias).or(columns);
        }
        self.has_unknown_columns |= columns.is_none();
        let scope = Scope(vec![ScopeMember::Relation(Relation {
            qualifier,
            is_complete: columns.is_some(),
            columns: columns.unwrap_or_default(),
            hidden_columns: Vec::new(),
        })]);
        if let Some(Some(sample)) = sample {
            self.scopes.push(scope.clone());
            self.resolve_expressions(sample, &[])?;
            self.scopes.pop();
        }
        Ok(scope)
    }

    /// Returns the qualifier that `factor` has without an alias, and its columns if they are known.
    fn resolve_source(
        &mut self,
        factor: &mut TableFactor,
    ) -> Result<(Vec<String>, Option<Vec<String>>)> {
        let normalize_idents = self.normalize_idents;
        let (name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                ..
            } => (name, alias),
            TableFactor::Derived { subquery, .. } => {
                return Ok((Vec::new(), Some(self.resolve_query(subquery)?)));
            }
            TableFactor::Pivot { table, .. } | TableFactor::Unpivot { table, .. } => {
                let scope = self.resolve_factor(table, &Scope::default(), false)?;
                return Ok((Vec::new(), self.resolve_pivot(factor, scope)?));
            }
            function => {
                self.resolve_expressions(function, &[])?;
                let is_series = matches!(function, TableFactor::Table { name, .. }
                    if ["range", "generate_series"].contains(&name.to_string().to_lowercase().as_str()));
                return Ok((Vec::new(), is_series.then(|| vec!["value".to_owned()])));
            }
        };
        if let [ident] = &mut get_idents_mut(name)[..]
            && let Some(resolved_name) = find_matching_name(
                ident,
                self.ctes.iter().map(|cte| &cte.name),
                normalize_idents,
            )
            && let Some(cte) = self.ctes.iter().rfind(|cte| cte.name == resolved_name)
        {
            set_resolved_name(ident, &cte.planned_name, normalize_idents);
            if cte.planned_name != cte.name {
                alias.get_or_insert_with(|| build_alias(quote_ident(&cte.name), []));
            }
            return Ok((vec![cte.name.clone()], Some(cte.columns.clone())));
        }
        let table = self.tables.get(name);
        if let Some(table) = table {
            name.clone_from(&table.name);
        }
        let qualifier = get_idents_mut(name)
            .into_iter()
            .map(|ident| get_planned_name(ident, normalize_idents));
        Ok((
            qualifier.collect(),
            table.and_then(|table| table.columns.clone()),
        ))
    }

    /// Returns the column names in `AS t (a, b)`, if any.
    pub(super) fn get_alias_columns(&self, alias: &TableAlias) -> Option<Vec<String>> {
        let names = alias
            .columns
            .iter()
            .map(|column| get_planned_name(&column.name, self.normalize_idents));
        Some(names.collect_vec()).filter(|names| !names.is_empty())
    }
}
