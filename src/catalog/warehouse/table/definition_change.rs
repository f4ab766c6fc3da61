//! The statements that change a table's columns or properties. They rewrite no data file.

use std::collections::BTreeMap;

use datafusion::common::{Result, plan_err};

use super::Table;
use crate::catalog::warehouse::manifest_v1::{Manifest, TableEntry, WriteLayout};
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::table::definition::{Column, TableDefinition};
use crate::table::property_changes::PropertyChanges;

/// A table's definition before and after a statement.
struct DefinitionChange {
    old: TableDefinition,
    new: TableDefinition,
    /// Whether the same files now have other rows, so that they must be validated again.
    changes_rows: bool,
}

impl DefinitionChange {
    /// Returns the successor of `manifest`, whose write records are valid for the new definition.
    fn to_next_manifest(&self, manifest: &Manifest) -> Manifest {
        let mut next = manifest.with_files_deleted(BTreeMap::new());
        if self.changes_rows {
            next.set_write_layout(None);
        } else if let Some(layout) = &mut next.write_layout
            && *layout == WriteLayout::from_definition(&self.old, layout.bucket_hash)
        {
            *layout = WriteLayout::from_definition(&self.new, layout.bucket_hash);
        }
        next
    }
}

/// Updates the format from the properties that stand for its clauses, such as `field.delim`.
fn apply_format_properties(
    definition: &mut TableDefinition,
    changes: &PropertyChanges,
) -> Result<()> {
    let storage = definition.format.to_storage_description();
    let mut removed_keys = changes.0.iter().filter(|(_, value)| value.is_none());
    if let Some((key, _)) = removed_keys.find(|(key, _)| storage.serde_properties.contains_key(key))
    {
        return plan_err!(
            "cannot unset the property {key}, which is part of the table's format: set it"
        );
    }
    definition.format = storage.into_format(&mut definition.properties)?;
    Ok(())
}

impl Table {
    /// `ALTER TABLE ... ADD COLUMNS`. The `columns` follow the last data column, and are NULL in
    /// the files that lack them.
    pub(crate) async fn add_columns(&self, columns: &[Column]) -> Result<()> {
        self.change_definition(|definition| {
            definition.add_columns(columns);
            Ok(())
        })
        .await
    }

    /// `ALTER TABLE ... SET | UNSET TBLPROPERTIES`.
    pub(crate) async fn change_properties(&self, changes: &PropertyChanges) -> Result<()> {
        for (key, value) in &changes.0 {
            let is_true = value
                .as_ref()
                .is_some_and(|v| v.eq_ignore_ascii_case("true"));
            let changes_ownership = match key.to_lowercase().as_str() {
                "external" => is_true != self.is_external(),
                "location" | "path" => value.is_some(),
                _ => false,
            };
            if changes_ownership {
                return plan_err!(
                    "cannot change the property {key} of {}: a table's LOCATION is fixed",
                    self.name
                );
            }
        }
        self.change_definition(|definition| {
            changes.apply_to(&mut definition.properties, &mut definition.comment);
            apply_format_properties(definition, changes)?;
            definition.check_supported_properties()
        })
        .await
    }

    async fn change_definition(
        &self,
        modify: impl Fn(&mut TableDefinition) -> Result<()>,
    ) -> Result<()> {
        let _write_guard = self.state.write_lock.lock().await;
        let mut backoff = Backoff::default();
        loop {
            let base = self.catalog_log.read_latest_version().await?;
            let mut metadata = self.get_metadata(&base.manifest)?;
            let old = metadata.definition.into_validated()?;
            let mut new = old.clone();
            modify(&mut new)?;
            let new = new.into_validated()?;
            let changes_rows =
                old.columns == new.columns && old.to_format_spec()? != new.to_format_spec()?;
            if changes_rows {
                // Validation results and running statements are tied to the ID.
                metadata.id = uuid::Uuid::new_v4().to_string();
            }
            metadata.definition = new.clone();
            let change = DefinitionChange {
                old,
                new,
                changes_rows,
            };
            let mut next = change.to_next_manifest(&base.manifest);
            next.table = Some(TableEntry::Declared(metadata));
            if self.try_update_external_log(&change).await?
                && self
                    .catalog_log
                    .try_commit(&base, next, None)
                    .await?
                    .is_some()
            {
                return Ok(());
            }
            self.catalog_log.wait_for_retry(&mut backoff).await?;
        }
    }

    /// Updates the write records under a `LOCATION`. If the definition is then not committed, the
    /// only effect is that the files are validated again. Returns `false` on a conflict.
    async fn try_update_external_log(&self, change: &DefinitionChange) -> Result<bool> {
        if !self.is_external() {
            return Ok(true);
        }
        let base = self.data_log.read_latest_version().await?;
        let next = change.to_next_manifest(&base.manifest);
        Ok(next.write_layout == base.manifest.write_layout
            || self.data_log.try_commit(&base, next, None).await?.is_some())
    }
}
