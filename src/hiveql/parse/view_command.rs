//! The parsed representation of the statements on views, and of the clauses that tables share.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::ast::ObjectName;

use crate::hiveql::position::Position;
use crate::table::property_changes::PropertyChanges;

#[derive(Debug)]
pub enum ViewCommand {
    Create(Box<CreateView>),
    /// `ALTER VIEW ... AS`.
    SetQuery(QueryText),
    Change(EntryChange),
    Drop {
        if_exists: bool,
    },
}

#[derive(Debug, Default)]
pub struct CreateView {
    pub if_not_exists: bool,
    pub or_replace: bool,
    pub temporary: bool,
    /// The name and the comment of each listed column.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub query: QueryText,
}

/// A clause of `ALTER TABLE` or `ALTER VIEW`.
#[derive(Debug)]
pub enum EntryChange {
    Rename(ObjectName),
    Properties(PropertyChanges),
}

/// The query that ends a statement.
#[derive(Debug, Default)]
pub struct QueryText {
    /// The line and column of its first token in the script.
    pub start: (u64, u64),
    /// Empty until [`ViewCommand::copy_query_text`] is called.
    pub text: String,
}

impl ViewCommand {
    /// Copies the query, if any, from `statement`, which begins at `position` in its script.
    pub fn copy_query_text(&mut self, statement: &str, position: &Position) {
        let query = match self {
            Self::Create(view) => &mut view.query,
            Self::SetQuery(query) => query,
            Self::Change(_) | Self::Drop { .. } => return,
        };
        let (mut position, mut rest) = (position.clone(), statement);
        while (position.line, position.column) < query.start
            && let Some(c) = rest.chars().next()
        {
            let (consumed, remainder) = rest.split_at(c.len_utf8());
            position.advance(consumed);
            rest = remainder;
        }
        query.text = rest.trim().to_owned();
    }
}
