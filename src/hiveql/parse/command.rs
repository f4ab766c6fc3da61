//! The parsed representation of a statement.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{ObjectName, Query};

use super::raw::SetCommand;
use super::view_command::{EntryChange, ViewCommand};
use crate::table::definition::partition_condition::PartitionCondition;
use crate::table::definition::{Column, TableDefinition};

/// `PARTITION (ds='x', hr)`: a column with no value is dynamic.
pub type Partition = Vec<(String, Option<ScalarValue>)>;

#[derive(Debug)]
pub enum Command {
    /// A statement parsed by DataFusion, including queries and `INSERT`.
    Sql(Box<Statement>),
    Set(SetCommand),
    CreateTable(Box<CreateTable>),
    /// `CREATE EXTERNAL TABLE t (..) STORED AS PARQUET LOCATION ..`, which is valid in both
    /// grammars. It has Hive semantics if the location is a directory, and DataFusion semantics if
    /// it is a file or a glob.
    CreateExternalParquet(Box<CreateTable>, Box<Statement>),
    CreateDatabase {
        name: String,
        if_not_exists: bool,
    },
    DropDatabase {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    /// `INSERT OVERWRITE DIRECTORY`, as the table with that location, format and query.
    InsertDirectory(Box<CreateTable>),
    /// The branches of `FROM .. INSERT .. INSERT ..`, each with its own copy of the source.
    MultiInsert(Vec<Command>),
    /// A statement that clears a cache that does not exist here.
    NoOp,
    Use(String),
    Alter(ObjectName, TableCommand),
    View(ObjectName, ViewCommand),
    Show(ShowCommand),
}

#[derive(Debug)]
pub struct CreateTable {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub or_replace: bool,
    pub temporary: bool,
    /// Whether the statement says `EXTERNAL`.
    pub is_external: bool,
    /// Its properties may still contain object store credentials.
    pub definition: TableDefinition,
    /// Whether a clause specifies the format. Otherwise it is Hive's default.
    pub has_explicit_format: bool,
    /// The columns declared `NOT NULL`, which is not enforced.
    pub not_null_columns: Vec<String>,
    pub like: Option<ObjectName>,
    pub query: Option<Box<Query>>,
}

/// An operation on an existing table.
#[derive(Debug)]
pub enum TableCommand {
    Load {
        source: String,
        partition: Partition,
        op: InsertOp,
    },
    Truncate(Partition),
    Compact(Partition),
    AddPartitions {
        partitions: Vec<(Partition, Option<String>)>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<Vec<PartitionCondition>>,
        if_exists: bool,
    },
    AddColumns(Vec<Column>),
    Change(EntryChange),
    /// `MSCK REPAIR`. It has no effect in the warehouse, where each query lists the partitions.
    Repair,
    /// `ANALYZE` and `REFRESH` have no effect, because each query reads the file list and statistics.
    NoOp,
}

#[derive(Debug)]
pub enum ShowCommand {
    Databases {
        pattern: Option<String>,
    },
    Tables {
        database: Option<String>,
        pattern: Option<String>,
        only_views: bool,
    },
    /// `SHOW TBLPROPERTIES`, optionally for one key.
    Properties(ObjectName, Option<String>),
    CreateTable(ObjectName),
    Partitions(ObjectName, Partition),
    Formatted(ObjectName),
    Check(ObjectName),
}
