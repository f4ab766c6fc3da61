//! The first half of a write to a table: checks the existing files, and stages the new ones.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::Table;
use crate::bucket::BucketHash;
use crate::catalog::warehouse::manifest_v1::{Manifest, WriteLayout, WriteRecord};
use crate::catalog::warehouse::storage::log::Version;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::catalog::warehouse::storage::staging::StagingArea;
use crate::table::definition::SortKey;
use crate::table::directory::partitions::PartitionDirectories;
use crate::table::layout::{check_buckets, resolve_sort_columns};
use crate::table::write::{OverwriteMode, WriteInput, WriteTarget, WrittenFile};

/// Files that are written but not yet committed.
#[derive(Debug)]
pub struct StagedFiles {
    pub staging: StagingArea,
    pub files: Vec<WrittenFile>,
    pub write_layout: WriteLayout,
    sorted_by: Vec<SortKey>,
    /// Whether every existing partition directory has the name that a new one would get.
    pub has_canonical_directories: bool,
}

impl Table {
    /// Checks the files of `base`, and writes `input` to a staging area.
    pub(super) async fn stage_write(
        &self,
        base: &Snapshot,
        input: WriteInput<'_>,
        overwrite_mode: OverwriteMode,
        context: Arc<TaskContext>,
    ) -> Result<StagedFiles> {
        let is_selected = |file: &&ListedFile| self.partition_selector.contains(&file.partition);
        let replaces_selection = self.replaces_selection(overwrite_mode)?;
        let retained_files = base
            .files
            .iter()
            .filter(|file| !(replaces_selection && is_selected(file)))
            .collect_vec();
        self.check_partition_depth(base)?;
        let bucket_hash = self
            .choose_write_hash(base, &retained_files, &context)
            .await?;
        let deletes_files = overwrite_mode != OverwriteMode::Append
            && base
                .files
                .iter()
                .chain(&base.excluded_files)
                .any(|file| is_selected(&file));
        self.check_location(deletes_files, &context).await?;
        if overwrite_mode == OverwriteMode::Append {
            self.validate_existing_files(base, bucket_hash, &context)
                .await?;
        }

        let directories = match base.is_listed {
            true => self.list_partition_directories(base).await?,
            false => PartitionDirectories::default(),
        };
        let staged = self.stage_files(&base.version, bucket_hash, directories, input, context);
        staged.await
    }

    /// Whether a write replaces even the selected partitions that receive no rows.
    pub(super) fn replaces_selection(&self, overwrite_mode: OverwriteMode) -> Result<bool> {
        let single_partition = self
            .partition_selector
            .to_single_partition(self.partition_columns())?;
        Ok(overwrite_mode == OverwriteMode::AllSelected
            || overwrite_mode == OverwriteMode::Partitions && single_partition.is_some())
    }

    async fn list_partition_directories(&self, base: &Snapshot) -> Result<PartitionDirectories> {
        let data_directory = &self.data_log.data_directory;
        let empty_directories = data_directory.list_directories(self.partition_columns().len());
        Ok(base.get_partition_directories(&empty_directories.await?))
    }

    /// Fails if an existing file in the selected partitions contains rows of another bucket.
    async fn validate_existing_files(
        &self,
        base: &Snapshot,
        bucket_hash: Option<BucketHash>,
        context: &Arc<TaskContext>,
    ) -> Result<()> {
        // Skip files that are pending publication: this crate wrote them, and they may be moved at
        // any time.
        let pending = base.version.manifest.pending.iter();
        let unpublished_paths: HashSet<_> = pending
            .flat_map(|pending| &pending.files_to_publish)
            .map(Some)
            .collect();
        let existing_files = self.filter_selected_files(&base.files);
        let existing_files =
            existing_files.filter(|file| !unpublished_paths.contains(&file.path.as_ref()));
        let table_files = self.build_table_files(base, &existing_files.collect_vec(), bucket_hash);
        match check_buckets(&table_files, &self.format_repair_hint(), context).await {
            Ok(()) => Ok(()),
            Err(error) => Err(self
                .data_log
                .add_conflict_context(&base.version, error)
                .await),
        }
    }

    /// Fails if the write modifies a partition with a custom location, appends to an immutable
    /// table, or adds rows to a dropped partition whose files remain.
    pub(super) fn check_partitions_writable(
        &self,
        base: &Snapshot,
        written_partitions: &HashSet<&str>,
        replaced_files: &[&ListedFile],
    ) -> Result<()> {
        let replaced_partitions: HashSet<&str> = replaced_files
            .iter()
            .map(|file| file.partition.name.as_str())
            .collect();
        for (name, location) in &base.metadata.partitions {
            if let Some(location) = location
                && (written_partitions.contains(name.as_str())
                    || replaced_partitions.contains(name.as_str()))
            {
                return exec_err!(
                    "the partition {name} of {} is read-only, because it has the custom location {location}",
                    self.name
                );
            }
        }
        let replaced_files: HashSet<_> = replaced_files.iter().map(|file| &file.path).collect();
        let is_conflicting = |file: &&ListedFile| {
            written_partitions.contains(file.partition.name.as_str())
                && !replaced_files.contains(&file.path)
        };
        if self.definition.is_immutable()?
            && let Some(file) = base
                .files
                .iter()
                .filter(|file| file.has_rows())
                .find(is_conflicting)
        {
            return exec_err!(
                "cannot append to {}: it has the property immutable, and already contains {}",
                self.name,
                self.data_log
                    .data_directory
                    .with_path(file.meta.location.clone())
            );
        }
        match base.excluded_files.iter().find(is_conflicting) {
            Some(file) => exec_err!(
                "the dropped partition {} of {} still has its files. Add it again, or overwrite it",
                file.partition.name,
                self.name
            ),
            None => Ok(()),
        }
    }

    /// Writes `input` to a staging area. `base` is the version that the statement read.
    pub(crate) async fn stage_files(
        &self,
        base: &Version,
        bucket_hash: Option<BucketHash>,
        directories: PartitionDirectories,
        input: WriteInput<'_>,
        context: Arc<TaskContext>,
    ) -> Result<StagedFiles> {
        let sorted_by = input.choose_order(&self.definition);
        let staging = self.data_log.create_staging_area()?;
        let has_canonical_directories = directories.is_canonical();
        let target = WriteTarget {
            definition: self.definition.clone(),
            format: self.storage.format.clone(),
            layout: self.build_layout(bucket_hash).ok(),
            order: resolve_sort_columns(&self.definition, sorted_by),
            directory: staging.directory.clone(),
            directories,
            write_id: staging.write_id.clone(),
        };
        let write = async {
            let mut files = input.write_to(target, context).await?;
            files.sort_by(|a, b| a.path.cmp(&b.path));
            let paths = files.iter().map(|file| file.path.clone()).collect_vec();
            staging.seal_files(&paths).await?;
            Ok(files)
        };
        match write.await {
            Ok(files) => Ok(StagedFiles {
                staging,
                files,
                write_layout: WriteLayout::from_definition(&self.definition, bucket_hash),
                sorted_by: sorted_by.to_vec(),
                has_canonical_directories,
            }),
            Err(error) => {
                staging.discard().await;
                Err(self.data_log.add_conflict_context(base, error).await)
            }
        }
    }
}

impl StagedFiles {
    pub fn row_count(&self) -> u64 {
        self.files.iter().map(|file| file.row_count).sum()
    }

    /// Returns `manifest` with these files added. `appended_in` is [`WriteRecord::appended_in`].
    pub fn apply_to(&self, mut manifest: Manifest, appended_in: Option<u64>) -> Manifest {
        manifest.set_write_layout(Some(self.write_layout.clone()));
        let paths = || self.files.iter().map(|file| file.path.clone());
        let pending = manifest.pending.get_or_insert_default();
        pending.staging_name.clone_from(&self.staging.name);
        pending.files_to_publish = paths().collect();
        if !self.files.is_empty() {
            manifest.writes.push(WriteRecord {
                sorted_by: self.sorted_by.clone(),
                files: paths().map(|path| (path, None)).collect(),
                appended_in,
            });
        }
        manifest
    }
}
