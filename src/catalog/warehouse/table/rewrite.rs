//! The statements that rewrite the rows of existing files: `LOAD DATA` and `COMPACT`.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Schema, UInt64Type};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::collect;
use datafusion::physical_planner::DefaultPhysicalPlanner;
use itertools::Itertools;
use object_store::ObjectMeta;

use super::Table;
use super::committers::RewriteCommitter;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::format::FileFormatSpec;
use crate::scan::{StorageDescriptor, TableFiles, TableScanExec};
use crate::table::definition::partition::PartitionSpec;
use crate::table::definition::{Column, SortKey};
use crate::table::directory::Directory;
use crate::table::directory::data_files::list_visible_files;
use crate::table::write::OverwriteMode;
use crate::table::write::TableWriteExec;

impl Table {
    /// `LOAD DATA`: copies the rows of `source`, which is a file, directory or glob, into the table
    /// and returns the row count. The files must have the table's format. Their rows are bucketed
    /// as they are written.
    pub async fn load(
        &self,
        state: &SessionState,
        source: &str,
        partition: &PartitionSpec,
        op: InsertOp,
    ) -> Result<u64> {
        let (table, overwrite_mode) = (
            self.with_partition_spec(partition)?,
            OverwriteMode::try_from(op)?,
        );
        let Some(partition) = table
            .partition_selector
            .to_single_partition(self.partition_columns())?
            .map(Arc::new)
        else {
            let columns = self.definition.partitioned_by.join(", ");
            return plan_err!(
                "LOAD DATA into {} requires a PARTITION with a value for each of {columns}",
                self.name
            );
        };
        self.definition.check_supported_properties()?;
        let _write_guard = self.state.write_lock.lock().await;
        let base = table.load_write_base(overwrite_mode).await?;
        let (directory, files) = self.list_source_files(source).await?;
        let to_listed_file = |meta| ListedFile {
            path: None,
            meta,
            partition: Arc::clone(&partition),
            bucket: None,
        };
        let files = files.into_iter().map(to_listed_file).collect_vec();
        let mut files = self.build_table_files(&base, &files.iter().collect_vec(), None);
        let format = files.format.clone();
        set_storage(&mut files, directory.store_url, format);
        table
            .rewrite_files(state, base, files, &[], overwrite_mode)
            .await
    }

    async fn list_source_files(&self, source: &str) -> Result<(Directory, Vec<ObjectMeta>)> {
        let mut directory = self.data_log.data_directory.parse_location(source)?;
        let mut files = list_file_or_directory(&directory).await?;
        if files.is_empty()
            && let Ok(url) = ListingTableUrl::parse(source)
            && url.get_glob().is_some()
        {
            directory = directory.with_path(url.prefix().clone());
            files = list_file_or_directory(&directory).await?;
            files.retain(|file| url.contains(&file.location, false));
        }
        if files.is_empty() {
            return exec_err!("LOAD DATA found no file at '{source}'");
        }
        Ok((directory, files))
    }

    /// `ALTER TABLE ... COMPACT`: rewrites the partitions that match `partition` as one sorted file
    /// per bucket, and returns the row count. It ignores the names and sort order of the existing
    /// files, so it also repairs a table whose files violate its layout.
    pub async fn compact(&self, state: &SessionState, partition: &PartitionSpec) -> Result<u64> {
        let table = self.with_partition_spec(partition)?;
        let _write_guard = self.state.write_lock.lock().await;
        let base = table.load_snapshot().await?;
        let selected_files = table.filter_selected_files(&base.files).collect_vec();
        self.check_readable(&base, &selected_files, state.runtime_env())
            .await?;
        let directories = base.get_partition_directories(&[]);
        if let Some((first, second)) = selected_files
            .iter()
            .find_map(|file| directories.get_duplicates(&file.partition.name))
        {
            return exec_err!(
                "cannot rewrite {}: {first} and {second} are the same partition, and one of them would be lost",
                self.name
            );
        }
        let mut files = self.build_table_files(&base, &selected_files, None);
        // CHAR values keep their stored padding.
        let to_raw_field = |column: &Column| {
            Column::new(&column.name, column.column_type.without_char()).to_field()
        };
        files.schema = Arc::new(Schema::new(
            self.definition
                .columns
                .iter()
                .map(to_raw_field)
                .collect_vec(),
        ));
        self.check_lossless_rewrite(&files.files, state.runtime_env())
            .await?;
        let mut format = files.format.clone();
        format.enable_lossless_reads();
        set_storage(&mut files, self.storage.store.clone(), format);
        let buckets = self
            .definition
            .buckets
            .iter()
            .filter(|_| self.definition.sorted_by.is_empty());
        let order = buckets
            .flat_map(|buckets| &buckets.columns)
            .map(|name| SortKey::from(name.as_str()));
        table
            .rewrite_files(
                state,
                base,
                files,
                &order.collect_vec(),
                OverwriteMode::AllSelected,
            )
            .await
    }

    async fn rewrite_files(
        &self,
        state: &SessionState,
        base: Snapshot,
        mut files: TableFiles,
        order: &[SortKey],
        overwrite_mode: OverwriteMode,
    ) -> Result<u64> {
        files.order.clear();
        files.validation_cache = Arc::default();
        let scan = Arc::new(TableScanExec::plan_scan(files, state, None, &[], None).await?);
        let committer = Arc::new(RewriteCommitter {
            table: self.clone(),
            overwrite_mode,
            base,
        });
        let mut write = TableWriteExec::new(&self.name, &self.definition, scan, committer)?;
        (write.order, write.requires_local_execution) = (order.to_vec(), true);
        // Run the session's physical optimizer rules, because the shell uses one to observe the
        // running plan.
        let planner = DefaultPhysicalPlanner::default();
        let plan = planner.optimize_physical_plan(Arc::new(write), state, |_, _| {})?;
        let batches = collect(plan, state.task_ctx()).await?;
        Ok(batches
            .iter()
            .map(|batch| batch.column(0).as_primitive::<UInt64Type>().value(0))
            .sum())
    }
}

async fn list_file_or_directory(directory: &Directory) -> Result<Vec<ObjectMeta>> {
    if directory.to_local_path().is_none_or(|path| path.is_file())
        && let Some(file) = directory.head("").await?
    {
        return Ok(vec![file]);
    }
    Ok(list_visible_files(directory).await?.into_values().collect())
}

/// Makes every file of `table` be read from `store` with `format`.
fn set_storage(table: &mut TableFiles, store: ObjectStoreUrl, format: FileFormatSpec) {
    table.store = store.clone();
    let storage = Arc::new(StorageDescriptor { store, format });
    for file in &mut table.files {
        file.storage = Arc::clone(&storage);
    }
}
