//! Validates and normalizes a table definition.

use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::{Column, ColumnType, Format, TableDefinition};
use crate::bucket::Bucketing;

const MAX_COLUMNS: usize = 10_000;

impl TableDefinition {
    /// Validates the definition, moves the partition columns last, and normalizes column references
    /// to the declared letter case.
    pub(crate) fn into_validated(mut self) -> Result<Self> {
        self.remove_secrets();
        self.apply_serde_types();
        self.check_columns()?;
        let partition_columns =
            resolve_columns(&self.columns, &mut self.partitioned_by, "PARTITIONED BY")?;
        let get_partition_index =
            |column: &Column| partition_columns.iter().position(|c| c.name == column.name);
        self.columns.sort_by_key(get_partition_index);
        if let Some(column) = partition_columns
            .iter()
            .find(|c| c.column_type == ColumnType::Binary)
        {
            return plan_err!("PARTITIONED BY cannot use {}, which is BINARY", column.name);
        }
        let data_columns = self.split_columns().0.to_vec();
        if data_columns.is_empty() {
            return plan_err!(
                "a table requires at least one column that is not a partition column"
            );
        }
        if self.format == Format::SparkText && !self.has_only_string_column() {
            return plan_err!(
                "USING text requires exactly one column that is not a partition column, of type STRING"
            );
        }
        resolve_columns(
            &data_columns,
            self.sorted_by.iter_mut().map(|key| &mut key.column),
            "SORTED BY",
        )?;
        if let Some(buckets) = &mut self.buckets {
            if resolve_columns(&data_columns, &mut buckets.columns, "CLUSTERED BY")?.is_empty() {
                return plan_err!("CLUSTERED BY requires at least one column");
            }
            if !(1..=Bucketing::MAX_BUCKET_COUNT).contains(&buckets.count) {
                return plan_err!(
                    "the bucket count must be between 1 and {}, got {}",
                    Bucketing::MAX_BUCKET_COUNT,
                    buckets.count
                );
            }
        }
        if self.get_bool_property("transactional")? {
            return plan_err!("transactional (ACID) tables are not supported");
        }
        if self.location.is_none() {
            self.check_writable()?;
        }
        self.is_immutable()?;
        self.to_bucket_spec()?;
        Ok(self)
    }

    fn is_partition_column(partitioned_by: &[String], column: &Column) -> bool {
        (partitioned_by.iter()).any(|name| name.to_lowercase() == column.name.to_lowercase())
    }

    /// Whether the files hold exactly one column, and it is a string.
    pub(crate) fn has_only_string_column(&self) -> bool {
        let columns = self.columns.iter();
        let data_columns = columns.filter(|c| !Self::is_partition_column(&self.partitioned_by, c));
        data_columns
            .exactly_one()
            .is_ok_and(|column| column.column_type.data_type().is_string())
    }

    /// In Hive and Spark, `OpenCSVSerde` replaces the declared type of each column with `STRING`.
    fn apply_serde_types(&mut self) {
        for column in self
            .columns
            .iter_mut()
            .filter(|_| self.format == Format::HiveCsv)
        {
            if !Self::is_partition_column(&self.partitioned_by, column) {
                column.column_type = ColumnType::String;
            }
        }
    }

    /// Fails if the format cannot write a column. The partition columns must be last.
    pub(crate) fn check_writable(&self) -> Result<()> {
        let format = self.to_format_spec()?;
        let mut columns = self.split_columns().0.iter();
        match columns.find(|column| !format.can_write(&column.column_type.stored_type())) {
            Some(column) => plan_err!(
                "column {} has type {}, which can be read but not written as {}. Store the table as Parquet",
                column.name,
                column.column_type,
                format.name().to_uppercase()
            ),
            None => Ok(()),
        }
    }

    fn check_columns(&self) -> Result<()> {
        let supports_nested_types = self.to_format_spec()?.supports_nested_types();
        if self.columns.len() > MAX_COLUMNS {
            return plan_err!("a table can have at most {MAX_COLUMNS} columns");
        }
        if let Some(name) = self
            .columns
            .iter()
            .map(|c| c.name.to_lowercase())
            .duplicates()
            .next()
        {
            return plan_err!("duplicate column name {name}");
        }
        for Column {
            name, column_type, ..
        } in &self.columns
        {
            if name.is_empty() {
                return plan_err!("a column of type {column_type} has no name");
            }
            if !column_type.is_valid() {
                return plan_err!("column '{name}' of type {column_type} is not valid");
            }
            if !supports_nested_types && column_type.key_type().is_none() {
                return plan_err!(
                    "column {name} has type {column_type}, which requires a table stored as Parquet, ORC, JSON or TEXTFILE"
                );
            }
        }
        Ok(())
    }
}

/// Replaces each of `names` with its column's declared name, and returns those columns. `clause` is
/// used in error messages.
fn resolve_columns<'a>(
    columns: &[Column],
    names: impl IntoIterator<Item = &'a mut String>,
    clause: &str,
) -> Result<Vec<Column>> {
    let mut resolved: Vec<Column> = Vec::new();
    for name in names {
        let Some(column) = Column::find_index(columns, name).map(|index| &columns[index]) else {
            let column_names = columns.iter().map(|column| &column.name).join(", ");
            return plan_err!(
                "{clause} references {name}, which is not one of the columns {column_names}"
            );
        };
        if resolved.contains(column) {
            return plan_err!("{clause} lists the column {name} more than once");
        }
        if column.column_type.key_type().is_none() {
            return plan_err!(
                "{clause} cannot use {name}, which has type {}",
                column.column_type
            );
        }
        name.clone_from(&column.name);
        resolved.push(column.clone());
    }
    Ok(resolved)
}
