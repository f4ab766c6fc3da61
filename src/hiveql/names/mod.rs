//! Resolves the names in a statement, once, before DataFusion plans it.
//!
//! DataFusion matches names case-sensitively, and resolves the key of `JOIN ... USING` to an
//! arbitrary side. This module rewrites the syntax tree to avoid both: each identifier is replaced
//! with the exact name of the table or column that it refers to, and each `USING` and `NATURAL`
//! join becomes a join with `ON`. Unresolved names are left for DataFusion to report.

mod aliases;
mod expressions;
mod from;
mod functions;
mod grouping_sets;
mod output_names;
mod pivot;
mod query;
mod scope;
mod select_list;
mod table_cache;
mod tables;
mod temporary_views;
mod views;

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement as Sql};
use datafusion::sql::sqlparser::ast::{
    AssignmentTarget, FromTable, Insert, ObjectName, ObjectType, Statement, TableObject,
    TableWithJoins, Update, visit_relations,
};

use itertools::Itertools;

pub use functions::FunctionNames;
pub use pivot::{get_pivot_names, get_tuple_items, get_unpivot_label};
pub use scope::SELECT_GENERATOR_PREFIX;
pub use table_cache::with_table_cache;
pub use tables::{TableAccess, resolve_table};
pub use views::{SessionViewExpander, ViewExpander};

pub use temporary_views::{qualify_temporary_view, record_temporary_view};

use self::scope::{Scope, find_matching_name, set_resolved_name};
use self::tables::{ResolvedTable, resolve_name};
use super::stack::with_large_stack;
use crate::common::config::{Dialect, Settings};

struct Cte {
    name: String,
    /// It differs from `name` if the CTE shadows another, which DataFusion rejects.
    planned_name: String,
    columns: Vec<String>,
}

/// Name resolution state during the traversal of a statement.
struct Resolver {
    /// Resolved tables, keyed by the name as written in the statement.
    tables: HashMap<ObjectName, ResolvedTable>,
    /// The visible CTEs, innermost last.
    ctes: Vec<Cte>,
    /// The `FROM` clauses that enclose the current expression, innermost last.
    scopes: Vec<Scope>,
    /// `datafusion.sql_parser.enable_ident_normalization`.
    normalize_idents: bool,
    generated_alias_count: usize,
    functions: FunctionNames,
    dialect: Dialect,
    /// Whether a relation so far has columns that are unknown before planning.
    has_unknown_columns: bool,
}

/// Rewrites `sql` so that DataFusion resolves its names as Hive and Spark do.
pub async fn resolve_names(state: &SessionState, mut sql: &mut Sql) -> Result<()> {
    while let Sql::Explain(explain) = sql {
        sql = &mut explain.statement;
    }
    let (mut target, mut sources) = (None, Vec::new());
    let mut add_source = |name: &ObjectName| {
        sources.push(name.clone());
        ControlFlow::<()>::Continue(())
    };
    match sql {
        Sql::Statement(statement) => {
            if let Some((name, access)) = get_target(statement) {
                let resolved = resolve_name(state, name, access).await?;
                *name = resolved.name.clone();
                target = Some(resolved);
            }
            let _ = with_large_stack(|| visit_relations(statement.as_ref(), &mut add_source));
        }
        Sql::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => {
                _ = with_large_stack(|| visit_relations(query, &mut add_source))
            }
            CopyToSource::Relation(name) => {
                *name = resolve_name(state, name, TableAccess::Read).await?.name
            }
        },
        Sql::CreateExternalTable(table) => {
            table.name = resolve_name(state, &table.name, TableAccess::CreateAsWritten)
                .await?
                .name;
        }
        _ => {}
    }
    let mut resolver = Resolver {
        tables: HashMap::new(),
        ctes: Vec::new(),
        scopes: Vec::new(),
        normalize_idents: state.config_options().sql_parser.enable_ident_normalization,
        generated_alias_count: 0,
        functions: FunctionNames::new(state),
        dialect: Settings::from_config(state.config_options()).dialect,
        has_unknown_columns: false,
    };
    for name in sources.into_iter().unique().collect_vec() {
        let table = resolve_name(
            state,
            &qualify_temporary_view(state, &name).await,
            TableAccess::Read,
        )
        .await?;
        resolver.tables.insert(name, table);
    }
    let target_columns = target.and_then(|table| table.columns).unwrap_or_default();
    with_large_stack(|| match &mut *sql {
        Sql::Statement(statement) => resolver.resolve_statement(statement, &target_columns),
        Sql::CopyTo(CopyToStatement {
            source: CopyToSource::Query(query),
            ..
        }) => resolver.resolve_query(query).map(drop),
        _ => Ok(()),
    })?;
    views::expand_views(state, sql).await
}

/// Returns the table that `statement` creates, modifies or describes, and the kind of access.
fn get_target(statement: &mut Statement) -> Option<(&mut ObjectName, TableAccess)> {
    use datafusion::sql::sqlparser::ast::TableFactor::Table;
    Some(match statement {
        Statement::CreateTable(table) => (&mut table.name, TableAccess::CreateAsWritten),
        Statement::CreateView(view) => (&mut view.name, TableAccess::CreateAsWritten),
        Statement::Insert(Insert {
            table: TableObject::TableName(name),
            ..
        })
        | Statement::Update(Update {
            table:
                TableWithJoins {
                    relation: Table { name, .. },
                    ..
                },
            ..
        }) => (name, TableAccess::Modify),
        Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                &mut delete.from;
            let Table { name, .. } = &mut from.first_mut()?.relation else {
                return None;
            };
            (name, TableAccess::Modify)
        }
        Statement::Drop {
            object_type: ObjectType::Table | ObjectType::View,
            names,
            ..
        } => (names.first_mut()?, TableAccess::Modify),
        Statement::ExplainTable { table_name, .. } => (table_name, TableAccess::Read),
        _ => return None,
    })
}

impl Resolver {
    fn resolve_statement(
        &mut self,
        statement: &mut Statement,
        target_columns: &[String],
    ) -> Result<()> {
        let normalize_idents = self.normalize_idents;
        let resolve_column_name = |name: &mut ObjectName| {
            if let Some(ident) = scope::get_idents_mut(name).pop()
                && let Some(resolved_name) =
                    find_matching_name(ident, target_columns, normalize_idents)
            {
                set_resolved_name(ident, resolved_name, normalize_idents);
            }
        };
        match statement {
            Statement::Insert(insert) => insert.columns.iter_mut().for_each(resolve_column_name),
            Statement::Update(update) => {
                for assignment in &mut update.assignments {
                    if let AssignmentTarget::ColumnName(name) = &mut assignment.target {
                        resolve_column_name(name);
                    }
                }
                let scope = self.resolve_from(std::slice::from_mut(&mut update.table))?;
                self.scopes.push(scope);
            }
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                    &mut delete.from;
                let scope = self.resolve_from(from)?;
                self.scopes.push(scope);
            }
            _ => {}
        }
        self.resolve_expressions(statement, &[])
    }
}
