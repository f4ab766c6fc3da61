//! Stores views. A view has a commit log like a table's, so the two share one namespace.

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;

use super::Warehouse;
use super::pending_create::CreateOptions;
use crate::catalog::warehouse::manifest_v1::TableEntry;
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::table::definition::name::TableName;
use crate::table::property_changes::PropertyChanges;
use crate::table::view::ViewDefinition;

impl Warehouse {
    /// `CREATE VIEW`, for a persistent view.
    pub(crate) async fn create_view(
        &self,
        state: &SessionState,
        name: &TableReference,
        definition: ViewDefinition,
        options: CreateOptions,
    ) -> Result<()> {
        let entry = TableEntry::View(definition.try_into()?);
        let pending_create = self.begin_create(state, name, TableType::View, options);
        let Some(pending_create) = pending_create.await? else {
            return Ok(());
        };
        self.initialize_store(pending_create.catalog_store).await?;
        self.commit_create(state, pending_create, entry, None).await
    }

    /// `ALTER VIEW ... SET | UNSET TBLPROPERTIES`, for a persistent view.
    pub(crate) async fn change_view_properties(
        &self,
        name: &TableName,
        changes: &PropertyChanges,
    ) -> Result<()> {
        let mut backoff = Backoff::default();
        while let Some(catalog_store) = &self.persistent_store {
            let log = catalog_store.open_log(name)?;
            let base = log.read_latest_version().await?;
            let mut next = base.manifest.with_files_deleted(Default::default());
            let Some(TableEntry::View(view)) = &mut next.table else {
                break;
            };
            changes.apply_to(&mut view.properties, &mut view.comment);
            if log.try_commit(&base, next, None).await?.is_some() {
                return Ok(());
            }
            log.wait_for_retry(&mut backoff).await?;
        }
        plan_err!("the warehouse has no view {name}")
    }
}
