//! `ALTER TABLE ... RENAME TO`. The files of a managed table move to the directory of the new name.

use std::collections::BTreeMap;

use datafusion::common::{Result, TableReference, exec_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::TableType;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStoreExt};

use super::Warehouse;
use super::pending_create::{CreateOptions, PendingCreate};
use super::rename_protocol::Reservation;
use crate::catalog::warehouse::manifest_v1::{
    Manifest, PendingChanges, RenameLink, RenameReservation, TableEntry,
};
use crate::catalog::warehouse::storage::backoff::Backoff;
use crate::catalog::warehouse::storage::listing::list_data_files;
use crate::catalog::warehouse::storage::log::Version;
use crate::catalog::warehouse::storage::staging::StagingArea;
use crate::format::version::get_version_token;
use crate::table::definition::name::TableName;
use crate::table::directory::CONCURRENT_REQUESTS;
use crate::table::file_classifier::FileClassifier;

impl Warehouse {
    /// Renames the table or view `name` atomically. Returns `false` if the warehouse has none.
    pub(crate) async fn rename_table(
        &self,
        state: &SessionState,
        name: &TableReference,
        new_name: &TableReference,
    ) -> Result<bool> {
        let name = self.names.resolve_name(state, name);
        let Some(name) = &name.filter(|name| !self.names.is_session_table(name)) else {
            return Ok(false);
        };
        let mut backoff = Backoff::default();
        loop {
            let Some((catalog_store, _)) = self.find_entry(name).await? else {
                return Ok(false);
            };
            let options = CreateOptions {
                temporary: !catalog_store.is_persistent,
                ..Default::default()
            };
            let target = self.begin_create(state, new_name, TableType::Base, options);
            let Some(target) = target.await? else {
                return plan_err!("the table {new_name} already exists");
            };
            if self.try_rename(state, name, &target).await? {
                return Ok(true);
            }
            let source_log = catalog_store.open_log(name)?;
            source_log.wait_for_retry(&mut backoff).await?;
        }
    }

    /// Returns `false` if another writer changed either table first.
    async fn try_rename(
        &self,
        state: &SessionState,
        name: &TableName,
        target: &PendingCreate<'_>,
    ) -> Result<bool> {
        let catalog_store = target.catalog_store;
        let source_log = catalog_store.open_log(name)?;
        let is_managed = |version: &Version| {
            (version.manifest.table.as_ref()).is_some_and(TableEntry::is_managed)
        };
        let (source, files) = match source_log.read_latest_version().await? {
            latest if is_managed(&latest) => list_data_files(&source_log).await?,
            latest => (latest, BTreeMap::new()),
        };
        let entry = source.manifest.table.as_ref();
        let Some(table_type) = entry.and_then(TableEntry::get_table_type) else {
            return Ok(false);
        };
        if let Some(TableEntry::Declared(metadata)) = entry {
            let classifier = FileClassifier {
                directory: &source_log.data_directory,
                definition: &metadata.definition,
                written_paths: source.manifest.written_paths().collect(),
                runtime: state.runtime_env(),
            };
            classifier
                .check_deletable(name, Vec::from_iter(files.clone()))
                .await?;
            self.prepare_directory(target, &metadata.definition).await?;
        }
        let mut staging = target.log.create_staging_area()?;
        if let Err(error) = copy_files(&files, &staging).await {
            staging.discard().await;
            let is_stale = source_log.read_latest_number().await? != source.number;
            return if is_stale { Ok(false) } else { Err(error) };
        }

        let id = uuid::Uuid::new_v4().to_string();
        let link_to = |name: &TableName| RenameLink {
            id: id.clone(),
            database: name.database.clone(),
            table: name.table.clone(),
        };
        let to_manifest = |entry, files_to_delete| {
            let manifest = Manifest {
                table: Some(entry),
                ..Default::default()
            };
            manifest.with_files_deleted(files_to_delete)
        };
        let reservation = TableEntry::RenamedFrom(RenameReservation {
            source: link_to(name),
            source_version: source.number,
            manifest: Box::new(build_target_manifest(&source.manifest, &files, &staging)),
        });
        let reservation = to_manifest(reservation, target.files_to_delete.clone());
        let file_sizes = files.into_iter().map(|(path, meta)| (path, meta.size));
        let decision = to_manifest(
            TableEntry::RenamedTo(link_to(&target.name)),
            file_sizes.collect(),
        );
        let is_committed = (target
            .log
            .try_commit(&target.base, reservation, None)
            .await?)
            .is_some()
            && (source_log
                .try_commit(&source, decision, Some(&mut staging))
                .await?)
                .is_some();
        if !is_committed {
            staging.discard().await;
            // The next attempt cancels the reservation.
            return Ok(false);
        }
        catalog_store
            .read_settled_version(name, Reservation::Keep)
            .await?;
        catalog_store.set_table_type(&target.name, Some(table_type));
        catalog_store.evict_table(name).await?;
        if is_managed(&source) {
            target.log.data_directory.create_directory().await?;
            source_log
                .data_directory
                .remove_links_and_empty_directories()
                .await?;
        }
        Ok(true)
    }
}

/// Copies `files` to their relative paths in `staging`. A local copy is a hard link.
async fn copy_files(files: &BTreeMap<String, ObjectMeta>, staging: &StagingArea) -> Result<()> {
    let (directory, store) = (&staging.directory, &staging.directory.get_store()?);
    let copy_file = |(path, meta): (String, ObjectMeta)| async move {
        store
            .copy(&meta.location, &directory.join_path(&path)?)
            .await?;
        match directory.head(&path).await? {
            Some(copy) if copy.size == meta.size => Ok(()),
            // This is the result for a relative symbolic link.
            _ => exec_err!("cannot move {}", directory.with_path(meta.location)),
        }
    };
    let copies = stream::iter(files.clone()).map(copy_file);
    (copies.buffer_unordered(CONCURRENT_REQUESTS))
        .try_collect::<()>()
        .await?;
    staging
        .seal_files(&Vec::from_iter(files.keys().cloned()))
        .await
}

/// Returns the manifest that publishes the copies of `files` under the new name.
fn build_target_manifest(
    source: &Manifest,
    files: &BTreeMap<String, ObjectMeta>,
    staging: &StagingArea,
) -> Manifest {
    let mut manifest = source.with_files_deleted(BTreeMap::new());
    if let Some(TableEntry::Declared(metadata)) = &mut manifest.table {
        metadata.id = uuid::Uuid::new_v4().to_string();
    }
    // Publishing records new version tokens, so a file that has changed must lose its record.
    manifest.writes.retain_mut(|write| {
        write.appended_in = None;
        write.files.retain(|path, token| {
            let current_token = files.get(path).map(get_version_token);
            current_token.is_some() && current_token == token.take()
        });
        !write.files.is_empty()
    });
    manifest.pending = Some(PendingChanges {
        staging_name: staging.name.clone(),
        files_to_publish: files.keys().cloned().collect(),
        files_to_delete: BTreeMap::new(),
    });
    manifest
}
