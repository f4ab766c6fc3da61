//! `DROP TABLE`.

use datafusion::common::{Result, TableReference};
use datafusion::execution::SessionState;

use super::Warehouse;
use crate::catalog::warehouse::manifest_v1::{Manifest, TableEntry};
use crate::catalog::warehouse::storage::ownership::list_managed_files;
use crate::table::definition::name::TableName;

impl Warehouse {
    /// `DROP TABLE`. Deletes the data files of a managed table, and no other files. Returns `false`
    /// if the warehouse has no table `name`.
    ///
    /// The files of a table with a corrupt manifest are kept, because their ownership is unknown.
    pub async fn drop_table(&self, state: &SessionState, name: &TableReference) -> Result<bool> {
        match self.names.resolve_name(state, name) {
            Some(name) if !self.names.is_session_table(&name) => {
                self.drop_resolved_table(&name).await
            }
            _ => Ok(false),
        }
    }

    pub(super) async fn drop_resolved_table(&self, name: &TableName) -> Result<bool> {
        let catalog_store = match self.find_entry(name).await {
            Ok(Some((catalog_store, _))) => catalog_store,
            Ok(None) => return Ok(false),
            Err(error) => {
                return self
                    .drop_corrupt_table(name)
                    .await?
                    .then_some(true)
                    .ok_or(error);
            }
        };
        let log = catalog_store.open_log(name)?;
        let (base, files_to_delete) =
            list_managed_files(&log, self.base_state.runtime_env()).await?;
        log.commit(
            &base,
            Manifest::default().with_files_deleted(files_to_delete),
            None,
        )
        .await?;
        catalog_store.evict_table(name).await?;
        if base
            .manifest
            .table
            .as_ref()
            .is_some_and(TableEntry::is_managed)
        {
            log.data_directory
                .remove_links_and_empty_directories()
                .await?;
        }
        Ok(true)
    }

    /// Drops the table if its latest manifest is corrupt, and returns whether it did.
    async fn drop_corrupt_table(&self, name: &TableName) -> Result<bool> {
        let Some(catalog_store) = &self.persistent_store else {
            return Ok(false);
        };
        let log = catalog_store.open_log(name)?;
        let Some(base) = log.get_replacement_if_corrupt().await? else {
            return Ok(false);
        };
        log.commit(&base, Manifest::default(), None).await?;
        catalog_store.evict_table(name).await?;
        Ok(true)
    }
}
