//! A parsed statement.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::sqlparser::ast;

use super::object_stores;
use super::object_stores::StoreAccess;
use super::parse::{self, Command, TableCommand};
use super::position::Position;
use super::run::run_command;

/// A statement of a [`Script`](crate::Script).
#[derive(Debug)]
pub struct Statement {
    text: String,
    position: Position,
    command: Command,
    stores: Vec<StoreAccess>,
}

impl Statement {
    pub(super) fn parse(text: String, position: Position, options: &ConfigOptions) -> Result<Self> {
        let mut command = parse::parse_statement(&text, &position, options)?;
        if let Command::View(_, view_command) = &mut command {
            view_command.copy_query_text(&text, &position);
        }
        Ok(Self {
            stores: object_stores::collect_store_accesses(&command, options),
            text,
            position,
            command,
        })
    }

    /// The statement text, after variable substitution and comment removal.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The start position of the statement in its script.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Whether the result describes tables, settings or a plan, and so should be displayed without
    /// truncation.
    pub fn is_description(&self) -> bool {
        use ast::Statement::{ExplainTable, ShowVariable};
        match &self.command {
            Command::Sql(sql) => match sql.as_ref() {
                Sql::Statement(sql) => matches!(**sql, ShowVariable { .. } | ExplainTable { .. }),
                sql => matches!(sql, Sql::Explain(_)),
            },
            command => matches!(command, Command::Set(_) | Command::Show(_)),
        }
    }

    /// Whether the result is the number of rows that the statement wrote.
    pub fn is_write(&self) -> bool {
        use ast::Statement::{Delete, Insert, Query, Update};
        match &self.command {
            Command::Sql(sql) => match sql.as_ref() {
                Sql::Statement(sql) => match sql.as_ref() {
                    Query(query) => matches!(*query.body, ast::SetExpr::Insert(_)),
                    sql => matches!(sql, Insert(_) | Update(_) | Delete(_)),
                },
                sql => matches!(sql, Sql::CopyTo(_)),
            },
            Command::Alter(_, command) => matches!(
                command,
                TableCommand::Load { .. } | TableCommand::Compact(_)
            ),
            command => matches!(
                command,
                Command::InsertDirectory(_) | Command::MultiInsert(_)
            ),
        }
    }

    /// The locations that the statement declares or copies to, for a caller that registers
    /// object stores on demand.
    pub fn stores(&self) -> Vec<StoreAccess> {
        self.stores.clone()
    }

    /// Runs the statement. DDL and writes are complete when this returns. A query executes when its
    /// result is collected.
    pub async fn run(self, ctx: &SessionContext) -> Result<DataFrame> {
        let result = run_command(ctx, self.command, &self.text).await;
        result.map_err(|error| self.position.blame(error))
    }
}
