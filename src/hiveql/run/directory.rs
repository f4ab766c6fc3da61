//! Runs `INSERT OVERWRITE DIRECTORY`.

use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};

use super::accesses::{Storage, collect_read_storage, overlaps};
use super::results::create_count_result;
use crate::catalog::warehouse::{SessionLocations, Warehouse};
use crate::hiveql::object_stores::is_store_option;
use crate::hiveql::parse::CreateTable;
use crate::hiveql::plan::plan_table_query;
use crate::table::definition::TableDefinition;
use crate::table::directory::Directory;
use crate::table::export::{export_query, list_replaced_files};

/// The destination of an `INSERT OVERWRITE DIRECTORY`.
pub(super) struct DirectoryTarget {
    pub directory: Directory,
    definition: TableDefinition,
}

pub(super) async fn insert_into_directory(
    ctx: &SessionContext,
    statement: CreateTable,
) -> Result<DataFrame> {
    let state = ctx.state();
    let (target, query) = DirectoryTarget::plan(&state, statement).await?;
    create_count_result(ctx, target.write(&state, query).await?)
}

impl DirectoryTarget {
    /// Returns the destination of `statement`, and the plan of its query.
    pub async fn plan(state: &SessionState, statement: CreateTable) -> Result<(Self, LogicalPlan)> {
        let CreateTable {
            mut definition,
            query,
            ..
        } = statement;
        let (Some(location), Some(query)) = (definition.location.take(), query) else {
            return exec_err!("INSERT OVERWRITE DIRECTORY requires a path and a query");
        };
        definition.properties.retain(|key, _| !is_store_option(key));
        let directory = Directory::parse(&location, &state.runtime_env().object_store_registry)?;
        let query = plan_table_query(state, query, &mut definition.clone()).await?;
        let target = Self {
            directory,
            definition,
        };
        target.check_replaced_files(state, &query).await?;
        Ok((target, query))
    }

    pub async fn write(self, state: &SessionState, query: LogicalPlan) -> Result<u64> {
        let replaced_files = self.check_replaced_files(state, &query).await?;
        export_query(
            state,
            query,
            self.definition,
            self.directory,
            replaced_files,
        )
        .await
    }

    /// Returns the files to delete. Fails if they belong to a table, or if `query` reads them.
    async fn check_replaced_files(
        &self,
        state: &SessionState,
        query: &LogicalPlan,
    ) -> Result<Vec<String>> {
        let directory = &self.directory;
        if let Some(root) = Warehouse::of(state.config())?.location()
            && overlaps(&directory.parse_location(&root)?, directory)
        {
            return exec_err!("cannot overwrite {directory}: it overlaps the warehouse {root}");
        }
        let replaced_files = list_replaced_files(directory).await?;
        if replaced_files.is_empty() {
            return Ok(replaced_files);
        }
        let source = state.config().get_extension::<SessionLocations>();
        if let Some(source) = source.and_then(|source| source.0.upgrade())
            && let locations = source.list_locations().await?
            && let Some((table, _)) = locations
                .iter()
                .find(|(_, location)| overlaps(location, directory))
        {
            return exec_err!(
                "cannot overwrite {directory}: it contains files of the table {table}. Use INSERT OVERWRITE TABLE"
            );
        }
        let storage = Storage::Files(directory.clone());
        match collect_read_storage(state, query)?
            .iter()
            .any(|read| read.overlaps(&storage))
        {
            true => exec_err!("cannot overwrite {directory}: the query reads it"),
            false => Ok(replaced_files),
        }
    }
}
