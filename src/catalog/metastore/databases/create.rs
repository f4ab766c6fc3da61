//! The statements that create databases and tables.

use std::sync::Arc;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::collect;

use super::Metastore;
use crate::bucket::BucketHash;
use crate::catalog::metastore::locations::join_location;
use crate::catalog::metastore::rpc::{TableKind, TableRecord};
use crate::catalog::metastore::schema::parameters::INCOMPLETE_CREATE;
use crate::catalog::metastore::schema::{encode_table, encode_view, is_valid_identifier};
use crate::catalog::metastore::table::MetastoreTable;
use crate::catalog::metastore::table::write::CreateCommitter;
use crate::catalog::warehouse::CreateOptions;
use crate::table::FileTable;
use crate::table::definition::TableDefinition;
use crate::table::definition::name::TableName;
use crate::table::infer::{infer_columns_from_files, infer_columns_from_schema};
use crate::table::insert::{align_columns, build_insert};
use crate::table::view::ViewDefinition;

impl Metastore {
    /// `CREATE DATABASE`.
    pub async fn create_database(&self, schema: &str, if_not_exists: bool) -> Result<()> {
        let name = &self.names.to_database_name(schema).to_lowercase();
        check_identifier(name)?;
        match (self.has_database(name), if_not_exists) {
            (true, true) => return Ok(()),
            (true, false) => return plan_err!("the database {name} already exists"),
            (false, _) => self.client.create_database(name).await?,
        }
        self.refresh_databases().await
    }

    /// `CREATE TABLE`, with or without a `query`. The table is external if it has a location or if
    /// `is_external` is set.
    pub async fn create_table(
        &self,
        state: &SessionState,
        name: &TableName,
        mut definition: TableDefinition,
        query: Option<LogicalPlan>,
        options: CreateOptions,
        is_external: bool,
    ) -> Result<()> {
        if !self.prepare_name(name, options).await? {
            return Ok(());
        }
        let database_location = self.client.get_database_location(&name.database).await?;
        let location = match &definition.location {
            Some(text) => self.locations.to_location(text, &database_location)?,
            None => join_location(&database_location, &name.table),
        };
        let kind = match is_external || definition.location.is_some() {
            true => TableKind::External,
            false => TableKind::Managed,
        };
        if definition.columns.is_empty() {
            self.infer_columns(state, &mut definition, query.as_ref(), &location)
                .await?;
        }
        let column_names =
            Vec::from_iter(definition.columns.iter().map(|column| column.name.clone()));
        // Spark and Hive 2 ignore the parameter, and know only version 1.
        if definition.buckets.is_some() && definition.get_declared_hash()?.is_none() {
            definition.set_bucketing_version(BucketHash::HiveV1);
        }
        definition.check_supported_properties()?;
        let record = encode_table(name, &definition.into_validated()?, kind, &location)?;
        let table = MetastoreTable::new(&record, &self.client, &self.locations)?;
        if query.is_some() || kind == TableKind::Managed {
            table
                .journals
                .recover_create(&table.directory, &name.to_string())
                .await?;
            table.check_location_is_empty().await?;
        }
        match query {
            Some(query) => write_new_table(state, table, record, query, &column_names).await,
            None => {
                self.client.create_table(record).await?;
                table.directory.create_directory().await
            }
        }
    }

    /// `CREATE [OR REPLACE] VIEW`.
    pub async fn create_view(
        &self,
        name: &TableName,
        definition: &ViewDefinition,
        options: CreateOptions,
    ) -> Result<()> {
        check_identifier(&name.table)?;
        let record = encode_view(name, definition)?;
        match self.load_record(name).await? {
            None => self.client.create_table(record).await,
            Some(_) if options.if_not_exists => Ok(()),
            Some(existing) if options.or_replace && existing.get_kind() == TableKind::View => {
                self.client.alter_table(record).await
            }
            Some(_) => plan_err!("the table or view {name} already exists"),
        }
    }

    /// Checks that `name` can be created. Returns `false` if it exists and `options.if_not_exists` is
    /// set.
    async fn prepare_name(&self, name: &TableName, options: CreateOptions) -> Result<bool> {
        check_identifier(&name.table)?;
        match self.load_record(name).await? {
            None => Ok(true),
            // The journal of the interrupted statement names the files to delete.
            Some(record) if record.get_parameters().contains_key(INCOMPLETE_CREATE) => {
                self.client.drop_table(name, false).await?;
                Ok(true)
            }
            Some(_) if options.if_not_exists => Ok(false),
            Some(_) if options.or_replace => not_impl_err!(
                "CREATE OR REPLACE TABLE is not supported for the metastore table {name}: drop it first, or use INSERT OVERWRITE"
            ),
            Some(_) => plan_err!("the table {name} already exists"),
        }
    }

    async fn infer_columns(
        &self,
        state: &SessionState,
        definition: &mut TableDefinition,
        query: Option<&LogicalPlan>,
        location: &str,
    ) -> Result<()> {
        let Some(query) = query else {
            let directory = self.locations.to_directory(location)?;
            return infer_columns_from_files(definition, &directory, state.runtime_env()).await;
        };
        definition.columns = infer_columns_from_schema(query.schema().as_arrow())?;
        if !definition.is_spark_table() {
            // Hive names an expression without an alias by its position.
            for (index, column) in definition.columns.iter_mut().enumerate() {
                if column.name.contains('(') {
                    column.name = format!("_c{index}");
                }
            }
        }
        Ok(())
    }
}

async fn write_new_table(
    state: &SessionState,
    table: MetastoreTable,
    record: TableRecord,
    query: LogicalPlan,
    column_names: &[String],
) -> Result<()> {
    let input = align_columns(&table, &Default::default(), query, column_names)?;
    let provider = FileTable::new(Arc::new(table.clone()))
        .with_committer(Arc::new(CreateCommitter { table, record }));
    let plan = state
        .create_physical_plan(&build_insert(provider, input, InsertOp::Append)?)
        .await?;
    collect(plan, state.task_ctx()).await.map(drop)
}

fn check_identifier(name: &str) -> Result<()> {
    match is_valid_identifier(name) {
        true => Ok(()),
        false => plan_err!(
            "the metastore cannot store the name '{name}': use only letters, digits and underscores"
        ),
    }
}
