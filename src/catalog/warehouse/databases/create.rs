//! The statements that create tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{Result, TableReference, exec_err, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{CreateExternalTable, LogicalPlan, TableType};

use super::Warehouse;
use super::pending_create::{CreateOptions, PendingCreate};
use crate::catalog::warehouse::manifest_v1::{Manifest, TableEntry, TableMetadata};
use crate::catalog::warehouse::storage::listing::list_data_files;
use crate::catalog::warehouse::storage::log::Version;
use crate::catalog::warehouse::table::Table;
use crate::table::definition::TableDefinition;
use crate::table::definition::listing_table::ListingTableDefinition;
use crate::table::directory::data_files::check_directory_exists;
use crate::table::infer;

impl Warehouse {
    /// `CREATE TABLE`. If `definition` has a location and no columns, they are inferred from the
    /// files.
    pub async fn create_table(
        &self,
        state: &SessionState,
        name: &TableReference,
        mut definition: TableDefinition,
        options: CreateOptions,
    ) -> Result<()> {
        let Some(pending_create) = self
            .begin_create(state, name, TableType::Base, options)
            .await?
        else {
            return Ok(());
        };
        match pending_create.resolve_location(&mut definition)? {
            Some(directory) => {
                // An object store has no empty directories, so its existence check is deferred to
                // the first query.
                if directory.to_local_path().is_some() {
                    check_directory_exists(&directory).await?;
                }
                if definition.columns.is_empty() {
                    infer::infer_columns_from_files(
                        &mut definition,
                        &directory,
                        state.runtime_env(),
                    )
                    .await?;
                }
            }
            None => definition.set_default_bucketing_version()?,
        }
        let mut metadata = build_table_metadata(definition)?;
        if metadata.definition.location.is_some() {
            let table = pending_create
                .catalog_store
                .open_table(&pending_create.name, &metadata)
                .await?;
            table
                .set_inferred_bucketing_version(&mut metadata, &state.task_ctx())
                .await?;
        }
        self.prepare_directory(&pending_create, &metadata.definition)
            .await?;
        self.commit_create(state, pending_create, TableEntry::Declared(metadata), None)
            .await
    }

    /// `CREATE TABLE ... AS query`. Creates the table atomically and returns the row count. If
    /// `definition` has no columns, they are inferred from `query`; otherwise they are matched by
    /// position.
    pub async fn create_table_as(
        &self,
        state: &SessionState,
        name: &TableReference,
        mut definition: TableDefinition,
        query: LogicalPlan,
        options: CreateOptions,
    ) -> Result<u64> {
        let Some(pending_create) = self
            .begin_create(state, name, TableType::Base, options)
            .await?
        else {
            return Ok(0);
        };
        pending_create.resolve_location(&mut definition)?;
        if definition.columns.is_empty() {
            definition.columns = infer::infer_columns_from_schema(query.schema().as_arrow())?;
        }
        let column_names: Vec<_> = definition
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect();
        definition.set_default_bucketing_version()?;
        let metadata = build_table_metadata(definition)?;
        let table = pending_create
            .catalog_store
            .open_table(&pending_create.name, &metadata)
            .await?;

        let input = table.align_columns(query, &column_names)?;
        let bucket_hash = metadata
            .definition
            .get_declared_hash()?
            .filter(|_| metadata.definition.buckets.is_some());
        let (base, leftover_files) = match table.is_external() {
            true => check_location_is_empty(state, &pending_create, &table).await?,
            false => (Arc::clone(&pending_create.base), BTreeMap::new()),
        };
        let write = table
            .plan_staged_write(state, input, Arc::clone(&base), bucket_hash)
            .await?;
        self.prepare_directory(&pending_create, &metadata.definition)
            .await?;
        let mut staged = write.execute(state).await?;
        let row_count = staged.row_count();
        if table.is_external() {
            // The data files and the definition have separate logs. The definition is committed
            // last.
            let next_manifest =
                staged.apply_to(base.manifest.with_files_deleted(leftover_files), None);
            let next_manifest = Manifest {
                create_marker: Some(pending_create.to_marker()),
                ..next_manifest
            };
            let mut committed_version = table
                .data_log
                .commit(&base, next_manifest, Some(&mut staged.staging))
                .await?;
            self.commit_create(state, pending_create, TableEntry::Declared(metadata), None)
                .await?;
            committed_version.manifest.create_marker = None;
            table.data_log.rewrite_manifest(&committed_version).await?;
            return Ok(row_count);
        }
        self.commit_create(
            state,
            pending_create,
            TableEntry::Declared(metadata),
            Some(staged),
        )
        .await?;
        Ok(row_count)
    }

    /// Writes `dataframe` as a new table in its session and returns the row count.
    ///
    /// ```
    /// # use datafusion::prelude::*;
    /// # use datafusion_mapjoin::{TableDefinition, Warehouse};
    /// # async fn bucket(ctx: &SessionContext) -> datafusion::error::Result<()> {
    /// let orders = ctx.read_csv("orders.csv", CsvReadOptions::new()).await?;
    /// let layout = TableDefinition::spark()
    ///     .clustered_by(["customer_id"], 16)
    ///     .sorted_by(["customer_id"]);
    /// Warehouse::write(orders, "orders", layout).await?;
    /// # Ok(()) }
    /// ```
    pub async fn write(
        dataframe: DataFrame,
        name: impl Into<TableReference>,
        definition: TableDefinition,
    ) -> Result<u64> {
        let (state, query) = dataframe.into_parts();
        let warehouse = Self::of(state.config())?;
        warehouse
            .create_table_as(
                &state,
                &name.into(),
                definition,
                query,
                CreateOptions::default(),
            )
            .await
    }

    /// Persists DataFusion's built-in `CREATE EXTERNAL TABLE`. Credentials in its options are not
    /// stored.
    pub async fn create_external(
        &self,
        state: &SessionState,
        statement: &CreateExternalTable,
    ) -> Result<()> {
        let &CreateExternalTable {
            if_not_exists,
            or_replace,
            temporary,
            ..
        } = statement;
        let options = CreateOptions {
            if_not_exists,
            or_replace,
            temporary,
        };
        let Some(pending_create) = self
            .begin_create(state, &statement.name, TableType::Base, options)
            .await?
        else {
            return Ok(());
        };
        let definition = ListingTableDefinition::new(statement)?;
        if !pending_create.files_to_delete.is_empty() {
            return plan_err!(
                "cannot replace the managed table {} with an external table: it has data files in the warehouse. Drop it first",
                pending_create.name
            );
        }
        definition
            .create_provider(state, &pending_create.name.table)
            .await?;
        self.initialize_store(pending_create.catalog_store).await?;
        self.commit_create(state, pending_create, TableEntry::Listing(definition), None)
            .await
    }
}

/// Fails unless the table's location is empty, apart from files left by an interrupted run of the
/// same statement. Returns the latest log version and the sizes of those files by path.
async fn check_location_is_empty(
    state: &SessionState,
    pending_create: &PendingCreate<'_>,
    table: &Table,
) -> Result<(Arc<Version>, BTreeMap<String, u64>)> {
    let create_marker = Some(pending_create.to_marker());
    let (base, mut files) = list_data_files(&table.data_log).await?;
    files.retain(|_, meta| meta.size > 0);
    let is_leftover = |path: &str| {
        base.manifest.create_marker == create_marker && base.manifest.contains_written_file(path)
    };
    if let Some(path) = files.keys().find(|path| !is_leftover(path)) {
        return exec_err!(
            "CREATE TABLE ... AS requires an empty location, but {} contains {path}",
            table.data_log.data_directory
        );
    }
    table.check_location(false, &state.task_ctx()).await?;
    Ok((
        base,
        files
            .into_iter()
            .map(|(path, meta)| (path, meta.size))
            .collect(),
    ))
}

fn build_table_metadata(definition: TableDefinition) -> Result<TableMetadata> {
    definition.check_supported_properties()?;
    Ok(TableMetadata {
        id: uuid::Uuid::new_v4().to_string(),
        definition: definition.into_validated()?,
        partitions: Default::default(),
        excluded_files: Default::default(),
    })
}
