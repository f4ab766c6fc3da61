//! Rewrites the generators in `FROM` to the form that the relation planner expects.

use std::mem::take;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, Select, TableFactor, TableWithJoins,
};

use super::kind::{Generator, is_generator_join};
use super::select_list::move_generators_to_from;
use crate::hiveql::plan::hints::collect_relations;
use crate::hiveql::plan::rewrites::convert_commas_to_joins;
use crate::hiveql::syntax::{build_call_with, build_select_all, to_query};

/// Converts each generator of `select` to `JOIN TABLE(call)` within a parenthesized join, because a
/// relation planner sees only one relation. `alias_count` numbers the generated aliases.
pub fn lower_generators(
    select: &mut Select,
    state: &SessionState,
    alias_count: &mut usize,
) -> Result<()> {
    move_generators_to_from(select, state, alias_count)?;
    let mut has_generator = false;
    for relation in collect_relations(&mut select.from) {
        convert_table_function(relation, state);
        has_generator |= matches!(relation, TableFactor::TableFunction { .. });
    }
    if !has_generator {
        return Ok(());
    }
    convert_commas_to_joins(&mut select.from);
    for mut table in take(&mut select.from) {
        wrap_conditional_generators(&mut table);
        let is_nested = table.joins.iter().any(is_generator_join);
        select.from.push(match is_nested {
            true => TableWithJoins {
                relation: TableFactor::NestedJoin {
                    table_with_joins: Box::new(table),
                    alias: None,
                },
                joins: Vec::new(),
            },
            false => table,
        });
    }
    Ok(())
}

/// Converts `[LATERAL] explode(..)` to `TABLE(explode(..))`, unless the session has a table function
/// of that name.
fn convert_table_function(relation: &mut TableFactor, state: &SessionState) {
    let (name, arguments, alias) = match relation {
        TableFactor::Table {
            name,
            args: Some(arguments),
            alias,
            with_ordinality: false,
            sample: None,
            ..
        } if arguments.settings.is_none() => (name, &mut arguments.args, alias),
        TableFactor::Function {
            name,
            args,
            alias,
            with_ordinality: false,
            ..
        } => (name, args, alias),
        _ => return,
    };
    if let Some(generator) = Generator::from_name(&name.to_string())
        && !state.table_functions().contains_key(&generator.name)
    {
        *relation = TableFactor::TableFunction {
            expr: build_call_with(&generator.name, take(arguments)),
            alias: alias.take(),
        };
    }
}

/// Moves each generator that has a join type or a condition into a lateral subquery.
fn wrap_conditional_generators(table: &mut TableWithJoins) {
    if let TableFactor::NestedJoin {
        table_with_joins, ..
    } = &mut table.relation
    {
        wrap_conditional_generators(table_with_joins);
    }
    for Join {
        relation,
        join_operator,
        ..
    } in &mut table.joins
    {
        let lateral = match join_operator {
            JoinOperator::Join(JoinConstraint::None) => None,
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_) => {
                Some(false)
            }
            _ => Some(true),
        };
        match (&mut *relation, lateral) {
            (
                TableFactor::NestedJoin {
                    table_with_joins, ..
                },
                _,
            ) => wrap_conditional_generators(table_with_joins),
            (TableFactor::TableFunction { alias, .. }, Some(lateral)) => {
                let alias = alias.take();
                let subquery = Box::new(to_query(build_select_all(relation.clone())));
                *relation = TableFactor::Derived {
                    lateral,
                    subquery,
                    alias,
                    sample: None,
                };
            }
            _ => {}
        }
    }
}
