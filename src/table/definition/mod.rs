//! Table definitions, as declared by `CREATE TABLE`.

pub mod listing_table;
pub mod name;
pub mod partition;
pub mod partition_condition;
pub mod properties;
mod spec;
mod storage;
mod text_options;
mod types;
mod unsupported;
mod validate;

use std::collections::BTreeMap;

use arrow::datatypes::Field;
use serde::{Deserialize, Serialize};

pub use spec::BucketSpec;
pub use storage::{StorageDescription, format_delimiter};
pub use types::ColumnType;

/// A table's columns, format, layout and location.
///
/// ```
/// use datafusion_mapjoin::{ColumnType, TableDefinition};
///
/// // CREATE TABLE orders (id INT, customer_id BIGINT) USING parquet
/// // CLUSTERED BY (customer_id) SORTED BY (customer_id) INTO 8 BUCKETS LOCATION '/data/orders'
/// let orders = TableDefinition::spark()
///     .with_column("id", ColumnType::Int)
///     .with_column("customer_id", ColumnType::BigInt)
///     .clustered_by(["customer_id"], 8)
///     .sorted_by(["customer_id"])
///     .with_location("/data/orders");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableDefinition {
    /// The file format, which also determines whether Spark's or Hive's bucket hash is used.
    pub format: Format,
    /// All columns, including partition columns. If empty, they are inferred from the query that
    /// populates the table, or from the Parquet or ORC files and partition directories at `location`.
    pub columns: Vec<Column>,
    /// The partition columns. They become the table's last columns, in this order.
    pub partitioned_by: Vec<String>,
    /// `CLUSTERED BY ... INTO n BUCKETS`.
    pub buckets: Option<Buckets>,
    /// `SORTED BY`: the order of the rows in each file.
    pub sorted_by: Vec<SortKey>,
    /// The directory of an external table. If `None`, the warehouse manages the files.
    pub location: Option<String>,
    /// `TBLPROPERTIES`.
    pub properties: BTreeMap<String, String>,
    /// `COMMENT`.
    pub comment: Option<String>,
}

/// The file format of a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// `USING parquet`, bucketed by Spark's hash.
    SparkParquet,
    /// `STORED AS PARQUET`, bucketed by Hive's hash.
    HiveParquet,
    /// `STORED AS TEXTFILE`, bucketed by Hive's hash.
    Text {
        /// `FIELDS TERMINATED BY`: an ASCII character.
        delimiter: char,
        /// `ESCAPED BY`: an ASCII character.
        escape: Option<char>,
        /// `NULL DEFINED AS`.
        null: String,
    },
    /// `USING orc`, bucketed by Spark's hash.
    SparkOrc,
    /// `STORED AS ORC`, bucketed by Hive's hash.
    HiveOrc,
    /// `USING csv`, bucketed by Spark's hash. Its options, such as `sep`, are properties.
    SparkCsv,
    /// `USING json`, bucketed by Spark's hash. Its options are properties.
    SparkJson,
    /// `USING text`, bucketed by Spark's hash: each line is the value of one string column.
    SparkText,
    /// Hive's `OpenCSVSerde`, bucketed by Hive's hash. Every column is a `STRING`.
    HiveCsv,
    /// Hive's `JsonSerDe`, bucketed by Hive's hash.
    HiveJson,
}

impl Format {
    /// Text with this delimiter, no escapes, and `\N` for NULL. Hive's default is `'\x01'`.
    pub fn text(delimiter: char) -> Self {
        Self::Text {
            delimiter,
            escape: None,
            null: r"\N".into(),
        }
    }
}

/// A declared column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// The column name. It is matched case-insensitively against the columns of a file.
    pub name: String,
    /// The declared type.
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    /// `COMMENT`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    pub(crate) fn new(name: impl Into<String>, column_type: ColumnType) -> Self {
        Self {
            name: name.into(),
            column_type,
            comment: None,
        }
    }

    /// Returns the index of the column `name` in `columns`, ignoring case.
    pub(crate) fn find_index(columns: &[Self], name: &str) -> Option<usize> {
        let name = name.to_lowercase();
        columns
            .iter()
            .position(|column| column.name.to_lowercase() == name)
    }

    pub(crate) fn to_field(&self) -> Field {
        self.column_type.to_field(&self.name, false)
    }
}

/// `CLUSTERED BY (columns) INTO count BUCKETS`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    /// The columns that are hashed, in this order.
    pub columns: Vec<String>,
    /// The number of buckets, from 1 to 100,000.
    pub count: u32,
}

/// A column of `SORTED BY`. As in Hive and Spark, NULL is the smallest value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    /// The column's name.
    pub column: String,
    /// `DESC`.
    pub descending: bool,
}

impl From<&str> for SortKey {
    /// Creates an ascending key on `column`.
    fn from(column: &str) -> Self {
        Self {
            column: column.into(),
            descending: false,
        }
    }
}

impl TableDefinition {
    /// Creates an empty definition with the given `format`.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            columns: Vec::new(),
            partitioned_by: Vec::new(),
            buckets: None,
            sorted_by: Vec::new(),
            location: None,
            properties: BTreeMap::new(),
            comment: None,
        }
    }

    /// `USING parquet`.
    pub fn spark() -> Self {
        Self::new(Format::SparkParquet)
    }

    /// `STORED AS PARQUET`.
    pub fn hive() -> Self {
        Self::new(Format::HiveParquet)
    }

    /// Adds a column.
    pub fn with_column(mut self, name: impl Into<String>, column_type: ColumnType) -> Self {
        self.columns.push(Column::new(name, column_type));
        self
    }

    /// `PARTITIONED BY (columns)`.
    pub fn partitioned_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partitioned_by = columns.into_iter().map(Into::into).collect();
        self
    }

    /// `CLUSTERED BY (columns) INTO count BUCKETS`.
    pub fn clustered_by(
        mut self,
        columns: impl IntoIterator<Item = impl Into<String>>,
        count: u32,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        self.buckets = Some(Buckets { columns, count });
        self
    }

    /// `SORTED BY (keys)`.
    pub fn sorted_by(mut self, keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Self {
        self.sorted_by = keys.into_iter().map(Into::into).collect();
        self
    }

    /// `LOCATION`: a directory path, or a URL in a registered object store.
    pub fn with_location(mut self, location: impl Into<String>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// Sets one of `TBLPROPERTIES`, such as `bucketing_version` or `skip.header.line.count`.
    pub fn with_property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(key.into(), value.into());
        self
    }

    /// `COMMENT`.
    pub fn with_comment(mut self, comment: impl Into<String>) -> Self {
        self.comment = Some(comment.into());
        self
    }

    /// `LIKE`: copies the definition without its location and comment.
    pub fn like(&self) -> Self {
        Self {
            location: None,
            comment: None,
            ..self.clone()
        }
    }

    /// Returns the data columns and the partition columns. The definition must be validated, so
    /// that the partition columns are last.
    pub(crate) fn split_columns(&self) -> (&[Column], &[Column]) {
        self.columns
            .split_at(self.columns.len().saturating_sub(self.partitioned_by.len()))
    }
}
