//! Replaces the files of a directory that is not a table with the rows of a query.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use object_store::ObjectStoreExt;

use super::definition::name::{DEFAULT_DATABASE, TableName};
use super::definition::{Column, ColumnType, Format, TableDefinition};
use super::directory::Directory;
use super::directory::data_files::find_warehouse;
use super::write::{Committer, TableWriteExec, WriteInput, WriteTarget};
use crate::format::is_engine_file_name;

/// The name that Hive gives to the first file of a query's output.
const TEXT_FILE_NAME: &str = "000000_0";

/// Returns the files that an export to `directory` replaces. Fails if it contains anything other
/// than the output of a query, or belongs to a warehouse.
pub async fn list_replaced_files(directory: &Directory) -> Result<Vec<String>> {
    if let Some(root) = find_warehouse(directory).await {
        return exec_err!("cannot overwrite {directory}: it is inside the warehouse {root}");
    }
    if directory.to_local_path().is_some_and(|path| path.is_file()) {
        return exec_err!("cannot overwrite {directory}: it is not a directory");
    }
    let (directories, mut files) = directory.list_entries().await?;
    // Hadoop stores the checksum of each file `name` in `.name.crc`.
    files.retain(|name| !name.starts_with('.') || name.ends_with(".crc"));
    let is_output = |name: &str| name == "_SUCCESS" || is_engine_file_name(name);
    let is_foreign =
        |name: &&String| !is_output(name.trim_start_matches('.').trim_end_matches(".crc"));
    let mut subdirectories = directories.iter().filter(|name| !name.starts_with('.'));
    match subdirectories.next().or(files.iter().find(is_foreign)) {
        Some(name) => exec_err!(
            "cannot overwrite {directory}: it contains {name}, which is not an output file of a query. \
             Move it, or choose another directory"
        ),
        None => Ok(files),
    }
}

/// Writes the rows of `query` to `directory` in the format of `definition`, then deletes
/// `replaced_files`. Returns the row count.
pub async fn export_query(
    state: &SessionState,
    query: LogicalPlan,
    mut definition: TableDefinition,
    directory: Directory,
    replaced_files: Vec<String>,
) -> Result<u64> {
    let is_text = matches!(definition.format, Format::Text { .. });
    let mut values = Vec::new();
    for (index, (qualifier, field)) in query.schema().iter().enumerate() {
        let column_type = ColumnType::from_arrow(field.data_type())
            .map_err(|error| error.context(format!("the column {}", field.name())))?;
        let name = if is_text {
            format!("_col{index}")
        } else {
            field.name().clone()
        };
        let value =
            Expr::from((qualifier, field)).cast_to(&column_type.data_type(), query.schema())?;
        values.push(value.alias(format!("__column_{index}")));
        definition.columns.push(Column::new(name, column_type));
    }
    definition.check_supported_properties()?;
    let definition = definition.into_validated()?;
    // The query is planned alone, so that it keeps its `ORDER BY`.
    let mut input = state
        .create_physical_plan(&LogicalPlanBuilder::from(query).project(values)?.build()?)
        .await?;
    if is_text {
        input = Arc::new(CoalescePartitionsExec::new(input));
    }
    let name = TableName::new(DEFAULT_DATABASE, directory.to_string());
    let committer = ExportCommitter {
        definition: definition.clone(),
        directory,
        replaced_files,
        is_text,
    };
    let write = TableWriteExec::new(&name, &definition, input, Arc::new(committer))?;
    let batches = collect(Arc::new(write), state.task_ctx()).await?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<UInt64Type>().values())
        .sum())
}

#[derive(Debug)]
struct ExportCommitter {
    definition: TableDefinition,
    directory: Directory,
    replaced_files: Vec<String>,
    /// Text is written to one file, because scripts read it by the name that Hive gives it.
    is_text: bool,
}

/// A hidden directory that is removed when it is dropped, if it is local.
struct StagingDirectory(Directory);

impl Drop for StagingDirectory {
    fn drop(&mut self) {
        let _ = self.0.to_local_path().map(std::fs::remove_dir_all);
    }
}

#[async_trait]
impl Committer for ExportCommitter {
    fn is_overwrite(&self) -> bool {
        true
    }

    async fn write_and_commit(
        &self,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<u64> {
        let (directory, write_id) = (&self.directory, uuid::Uuid::new_v4().simple().to_string());
        let staging = StagingDirectory(directory.child(&format!(".staging-{write_id}"))?);
        let target = WriteTarget {
            format: self.definition.to_format_spec()?,
            definition: self.definition.clone(),
            layout: None,
            order: Vec::new(),
            directory: staging.0.clone(),
            directories: Default::default(),
            write_id,
        };
        let files = match input.write_to(target, context).await {
            Ok(files) => files,
            Err(error) => {
                let _ = staging.0.delete_all().await;
                return Err(error);
            }
        };
        directory.create_directory().await?;
        let (store, mut names) = (directory.get_store()?, Vec::new());
        for file in &files {
            let is_only_text = self.is_text && files.len() == 1 && !file.path.contains('.');
            let name = if is_only_text {
                TEXT_FILE_NAME
            } else {
                &file.path
            };
            store
                .rename(
                    &staging.0.join_path(&file.path)?,
                    &directory.join_path(name)?,
                )
                .await?;
            names.push(name);
        }
        if self.is_text && files.is_empty() {
            directory.write(TEXT_FILE_NAME, Vec::new()).await?;
            names.push(TEXT_FILE_NAME);
        }
        directory.sync_directories(names.iter().copied()).await?;
        for name in self
            .replaced_files
            .iter()
            .filter(|name| !names.contains(&name.as_str()))
        {
            directory.delete(name).await?;
        }
        Ok(files.iter().map(|file| file.row_count).sum())
    }
}
