//! Restricts a scan to the splits that one distributed task reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::execution::TaskContext;

use super::exec::TableScanExec;
use super::file::format_file_path;
use super::splits;
use super::splits::FileSplit;
use super::table::DataFile;
use super::validation::cache::ValidationResult;
use super::validation::files::{ValidationMode, validate_files};
use super::validation::fingerprint::LayoutFingerprint;

impl TableScanExec {
    /// Returns the scan for task `task_index`. Together, the `task_count` scans read every row
    /// once, and each has the same partition count as `self`.
    pub(crate) fn specialize_for_task(&self, task_index: usize, task_count: usize) -> Self {
        let all_partitions = splits::assign_splits(
            &self.config.table,
            self.config.partitions.len() * task_count,
        );
        self.with_splits(
            all_partitions
                .into_iter()
                .skip(task_index)
                .step_by(task_count)
                .collect(),
        )
    }

    /// Returns a copy in which the partitions that fail `is_selected` are empty.
    pub(crate) fn select_partitions(&self, is_selected: impl Fn(usize) -> bool) -> Self {
        let partitions = self.config.partitions.iter().enumerate();
        let selected = partitions.map(|(index, splits)| match is_selected(index) {
            true => splits.clone(),
            false => Vec::new(),
        });
        self.with_splits(selected.collect())
    }

    /// Returns a copy that reads `partitions`. It lists only the required files, and sets
    /// `is_validated` on those known to be valid.
    fn with_splits(&self, mut partitions: Vec<Vec<FileSplit>>) -> Self {
        let (table, fingerprint) = (
            &self.config.table,
            LayoutFingerprint::from_table(&self.config.table),
        );
        let is_valid = |file| {
            fingerprint.get_result(&table.validation_cache, file) == Some(ValidationResult::VALID)
        };
        let mut required_files: BTreeSet<_> =
            partitions.iter().flatten().map(|p| p.file_index).collect();
        // A query that may terminate early cannot rely on other tasks to validate their files.
        if self
            .bucket_partitioning()
            .is_some_and(|partitioning| partitioning.validate_upfront)
        {
            required_files
                .extend((0..table.files.len()).filter(|&file| !is_valid(&table.files[file])));
        }
        let required_files = Vec::from_iter(required_files);
        for split in partitions.iter_mut().flatten() {
            split.file_index = required_files.partition_point(|&file| file < split.file_index);
        }
        let files = required_files.iter().map(|&file| DataFile {
            is_validated: is_valid(&table.files[file]),
            ..table.files[file].clone()
        });
        let table = Arc::new(table.with_files(files.collect()));
        self.with_config(|scan| (scan.table, scan.partitions) = (table, partitions.into()))
    }

    /// Validates the file at `path`, which a worker found invalid, so that the next plan can use the
    /// cached result.
    pub(crate) async fn validate_file(&self, path: &str, context: &Arc<TaskContext>) {
        let table = &self.config.table;
        let files = table
            .files
            .iter()
            .filter(|file| format_file_path(file) == path);
        let table = table.with_files(files.cloned().collect());
        validate_files(&table, Arc::clone(context), ValidationMode::Full).await;
    }
}
