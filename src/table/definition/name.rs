//! A table's name within a warehouse.

use std::fmt;

use datafusion::common::utils::quote_identifier;

pub const DEFAULT_DATABASE: &str = "default";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self {
            database: database.into(),
            table: table.into(),
        }
    }
}

/// Formats the name as a SQL identifier, omitting the default database.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.database != DEFAULT_DATABASE {
            write!(f, "{}.", quote_identifier(&self.database))?;
        }
        f.write_str(&quote_identifier(&self.table))
    }
}
