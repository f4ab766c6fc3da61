//! The statements that drop databases, tables and views. The server deletes the managed files.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::TableType;

use super::Metastore;
use crate::catalog::metastore::rpc::{TableKind, TableRecord};
use crate::catalog::metastore::schema::check_no_external_owner;
use crate::table::definition::name::{DEFAULT_DATABASE, TableName};

impl Metastore {
    /// `DROP DATABASE`. Returns `false` if the metastore has no such database.
    pub async fn drop_database(&self, schema: &str, cascade: bool) -> Result<bool> {
        let name = self.names.to_database_name(schema);
        if name == DEFAULT_DATABASE {
            return plan_err!("the default database cannot be dropped");
        }
        if !self.has_database(name) {
            return Ok(false);
        }
        let tables = self.client.list_tables(name).await?;
        let session_tables = self
            .names
            .get_session_schema(name)
            .map(|schema| schema.table_names());
        if let Some(table) = tables
            .iter()
            .chain(session_tables.iter().flatten())
            .next()
            .filter(|_| !cascade)
        {
            return plan_err!(
                "the database {name} still has the table {table}. Drop it, or add CASCADE"
            );
        }
        for table in tables {
            if let Some(record) = self.client.get_table(&TableName::new(name, table)).await? {
                check_droppable(&record)?;
            }
        }
        self.client.drop_database(name, cascade).await?;
        self.names.deregister_session_schema(name, true)?;
        self.refresh_databases().await?;
        Ok(true)
    }

    /// `DROP TABLE` or `DROP VIEW`, according to `table_type`. Returns `false` if `name` does not exist.
    pub async fn drop_table(&self, name: &TableName, table_type: TableType) -> Result<bool> {
        let Some(record) = self.load_record(name).await? else {
            return Ok(false);
        };
        match (
            record.get_kind() == TableKind::View,
            table_type == TableType::View,
        ) {
            (true, false) => return plan_err!("{name} is a view: use DROP VIEW"),
            (false, true) => return plan_err!("{name} is a table, not a view: use DROP TABLE"),
            _ => check_droppable(&record)?,
        }
        self.client.drop_table(name, true).await?;
        self.set_table_type(name, None);
        Ok(true)
    }
}

/// Hive's client takes locks or calls the storage handler before it drops such a table.
fn check_droppable(record: &TableRecord) -> Result<()> {
    let checked = check_no_external_owner(&record.get_parameters());
    checked.map_err(|error| error.context(format!("cannot drop the table {}", record.get_name())))
}
