//! Moves `/*+ MAPJOIN(t) */` from a query block to the relation that it names.
//!
//! DataFusion passes relations to a `RelationPlanner`, but not query blocks. The hint of a table is
//! encoded as `t WITH (MAPJOIN)`, which users of `SessionContext::sql` can also write directly. A
//! derived table has no such clause, so its hint is encoded as a setting of its query.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, OptimizerHint, Select, Setting, TableFactor, TableWithJoins,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use log::warn;

use crate::planner::hint::JoinHint;

pub(super) const HINT_SETTING_KEY: &str = "mapjoin_hint";

/// Hints that need no warning: the probe side is always streamed, and a table's layout determines
/// its files.
const REDUNDANT_HINTS: [&str; 5] = [
    "STREAMTABLE",
    "COALESCE",
    "REBALANCE",
    "REPARTITION",
    "REPARTITION_BY_RANGE",
];

fn parse_hint_name(name: &str) -> Option<JoinHint> {
    match name.to_ascii_uppercase().as_str() {
        "MAPJOIN" | "BROADCAST" | "BROADCASTJOIN" => Some(JoinHint::MapJoin),
        "MERGE" | "MERGEJOIN" | "SHUFFLE_MERGE" => Some(JoinHint::Merge),
        _ => None,
    }
}

/// Attaches the hints of `select` to its relations. An invalid hint logs a warning and never fails
/// the query.
pub(super) fn attach_hints(select: &mut Select) {
    let comments = std::mem::take(&mut select.optimizer_hints);
    let mut relations = collect_relations(&mut select.from);
    for (name, arguments) in comments.iter().flat_map(parse_hint_comment) {
        let Some(hint) = parse_hint_name(&name) else {
            if !REDUNDANT_HINTS.contains(&name.to_ascii_uppercase().as_str()) {
                warn!("ignoring unknown hint {name}");
            }
            continue;
        };
        if arguments.is_empty() {
            warn!("ignoring hint {name}: it has no table argument");
        }
        for target in arguments {
            // An alias shadows a table of the same name.
            let has_matching_alias = relations
                .iter()
                .any(|candidate| matches_alias(candidate, &target));
            let matches_target = if has_matching_alias {
                matches_alias
            } else {
                matches_table_name
            };
            let mut is_attached = false;
            for relation in relations
                .iter_mut()
                .filter(|candidate| matches_target(candidate, &target))
            {
                is_attached |= add_hint(relation, hint);
            }
            if !is_attached {
                let target = target.join(".");
                warn!("ignoring hint {name}({target}): no such table in the FROM clause");
            }
        }
    }
}

/// Returns the relations in `from`, flattening nested joins.
pub(super) fn collect_relations(from: &mut [TableWithJoins]) -> Vec<&mut TableFactor> {
    let factors = from.iter_mut().flat_map(|table| {
        let joined = table.joins.iter_mut().map(|join| &mut join.relation);
        std::iter::once(&mut table.relation).chain(joined)
    });
    factors
        .flat_map(|factor| match factor {
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => collect_relations(std::slice::from_mut(table_with_joins)),
            factor => vec![factor],
        })
        .collect()
}

/// The parts of a qualified name, in lowercase.
type NameParts = Vec<String>;

fn to_name_parts(name: &ObjectName) -> NameParts {
    let idents = name.0.iter().filter_map(|part| part.as_ident());
    idents.map(|ident| ident.value.to_lowercase()).collect()
}

fn parse_hint_comment(comment: &OptimizerHint) -> Vec<(String, Vec<NameParts>)> {
    let mut hints = Vec::new();
    let mut parse_hints = || -> Result<(), ParserError> {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(&comment.text)?;
        while parser.peek_token() != Token::EOF {
            let name = parser.parse_identifier()?.value;
            let mut arguments = Vec::new();
            if parser.consume_token(&Token::LParen) {
                while !parser.consume_token(&Token::RParen) {
                    match parser.maybe_parse(|parser| parser.parse_object_name(false))? {
                        Some(name) => arguments.push(to_name_parts(&name)),
                        None if parser.next_token() == Token::EOF => {
                            parser.expect_token(&Token::RParen)?;
                        }
                        None => {}
                    }
                }
            }
            hints.push((name, arguments));
            let _ = parser.consume_token(&Token::Comma);
        }
        Ok(())
    };
    if let Err(error) = parse_hints() {
        warn!("cannot parse hint {comment}: {error}");
    }
    hints
}

fn matches_alias(relation: &TableFactor, target: &[String]) -> bool {
    match relation {
        TableFactor::Table { alias, name, .. } if alias.is_none() => {
            to_name_parts(name).ends_with(target)
        }
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => alias
            .as_ref()
            .is_some_and(|alias| target == [alias.name.value.to_lowercase()]),
        _ => false,
    }
}

fn matches_table_name(relation: &TableFactor, target: &[String]) -> bool {
    matches!(relation, TableFactor::Table { name, .. }
        if to_name_parts(name).ends_with(target) || target.ends_with(&to_name_parts(name)))
}

fn add_hint(relation: &mut TableFactor, hint: JoinHint) -> bool {
    let value = Expr::Identifier(Ident::new(hint.to_string()));
    match relation {
        TableFactor::Table { with_hints, .. } => with_hints.push(value),
        TableFactor::Derived { subquery, .. } => {
            let key = Ident::new(HINT_SETTING_KEY);
            let settings = subquery.settings.get_or_insert_default();
            settings.push(Setting { key, value });
        }
        _ => return false,
    }
    true
}

/// Removes the join hints from `relation` and returns the effective one. `MAPJOIN` takes precedence
/// over `MERGE`, as in Spark.
pub(super) fn take_hint(relation: &mut TableFactor) -> Option<JoinHint> {
    let to_hint = |expr: &Expr| match expr {
        Expr::Identifier(name) => parse_hint_name(&name.value),
        _ => None,
    };
    let hints: Vec<Expr> = match relation {
        TableFactor::Table { with_hints, .. } => {
            let join_hints = with_hints.extract_if(.., |expr| to_hint(expr).is_some());
            join_hints.collect()
        }
        TableFactor::Derived { subquery, .. } => {
            let settings = subquery.settings.as_mut()?;
            let join_hints =
                settings.extract_if(.., |setting| setting.key.value == HINT_SETTING_KEY);
            join_hints.map(|setting| setting.value).collect()
        }
        _ => return None,
    };
    let hints = hints.iter().filter_map(to_hint);
    hints.min_by_key(|hint| *hint != JoinHint::MapJoin)
}
