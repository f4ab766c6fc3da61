//! Resolves a table's bucket hash: declared, recorded by the last write, or inferred from the data.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::execution::TaskContext;
use itertools::Itertools;

use super::Table;
use crate::bucket::{BucketHash, KeyType};
use crate::catalog::warehouse::manifest_v1::{TableMetadata, WriteLayout};
use crate::catalog::warehouse::storage::listing::list_data_files;
use crate::catalog::warehouse::storage::snapshot::{ListedFile, Snapshot};
use crate::scan;
use crate::scan::ValidationMode;
use crate::table::definition::properties::BUCKETING_VERSION;

/// The number of files sampled to distinguish Hive's two hash versions.
const INFERENCE_SAMPLE_FILE_COUNT: usize = 8;

/// The number of files that must all match another hash before the declaration is reported as
/// wrong.
const MISMATCH_SAMPLE_FILE_COUNT: usize = 32;

impl Table {
    /// Returns the declared, recorded or inferred bucket hash, or `None` if the table is not
    /// bucketed.
    pub(super) async fn resolve_bucket_hash(
        &self,
        snapshot: &Snapshot,
        context: &Arc<TaskContext>,
    ) -> Result<Option<BucketHash>> {
        if self.definition.buckets.is_none() {
            return Ok(None);
        }
        if let Some(known) = self.get_known_hash(snapshot)? {
            return Ok(Some(known));
        }
        let has_rows = snapshot.files.iter().any(ListedFile::has_rows);
        let matching_hashes = self.infer_hashes_from_sample(snapshot, context).await?;
        // Rows that do not match version 1 may have been written with version 2, even for types
        // where it is not stable.
        let default_hash = if has_rows || self.supports_hash(BucketHash::HiveV2) {
            BucketHash::HiveV2
        } else {
            BucketHash::HiveV1
        };
        Ok(Some(
            matching_hashes.first().copied().unwrap_or(default_hash),
        ))
    }

    /// Lists the files of a table that is being created, and sets `bucketing_version` in `metadata`
    /// if they match exactly one hash.
    pub(crate) async fn set_inferred_bucketing_version(
        &self,
        metadata: &mut TableMetadata,
        context: &Arc<TaskContext>,
    ) -> Result<()> {
        let (version, listing) = list_data_files(&self.data_log).await?;
        let snapshot = Snapshot::new(&self.data_log, version, metadata.clone(), listing).await?;
        if self.definition.buckets.is_none() || self.definition.get_declared_hash()?.is_some() {
            return Ok(());
        }
        let matching_hashes = match self.get_recorded_hash(&snapshot) {
            Some(recorded) => vec![recorded],
            None => self.infer_hashes_from_sample(&snapshot, context).await?,
        };
        if let [only] = matching_hashes[..] {
            metadata.definition.set_bucketing_version(only);
        }
        Ok(())
    }

    /// Returns the bucket hash if it is known without reading any rows.
    fn get_known_hash(&self, snapshot: &Snapshot) -> Result<Option<BucketHash>> {
        let declared_hash = self.definition.get_declared_hash()?;
        Ok(declared_hash.or_else(|| self.get_recorded_hash(snapshot)))
    }

    /// Returns the hash of the last write, if the layout is unchanged and a written file remains.
    fn get_recorded_hash(&self, snapshot: &Snapshot) -> Option<BucketHash> {
        let manifest = &snapshot.version.manifest;
        let write_layout = manifest.write_layout.as_ref()?;
        let mut paths = snapshot.files.iter().filter_map(|file| file.path.as_ref());
        write_layout.bucket_hash.filter(|_| {
            *write_layout
                == WriteLayout::from_definition(&self.definition, write_layout.bucket_hash)
                && (!snapshot.is_listed || paths.any(|path| manifest.contains_written_file(path)))
        })
    }

    /// Returns the hashes that match the first rows of the largest files.
    async fn infer_hashes_from_sample(
        &self,
        snapshot: &Snapshot,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BucketHash>> {
        let bucketed_files = snapshot
            .files
            .iter()
            .filter(|file| file.has_rows() && file.bucket.is_some());
        let files = bucketed_files
            .k_largest_by_key(INFERENCE_SAMPLE_FILE_COUNT, |file| file.meta.size)
            .collect_vec();
        let file_metas = files.iter().map(|file| file.meta.clone()).collect_vec();
        if let Some((_, matching_hashes)) = self
            .state
            .inferred_hashes
            .lock()
            .as_ref()
            .filter(|(cached_metas, _)| *cached_metas == file_metas)
        {
            return Ok(matching_hashes.clone());
        }
        let matching_hashes = self
            .find_best_hashes(snapshot, &files, context, ValidationMode::Sample)
            .await?;
        *self.state.inferred_hashes.lock() = Some((file_metas, matching_hashes.clone()));
        Ok(matching_hashes)
    }

    /// Returns the Hive hashes that match the most `files`, version 2 first. Empty if no file
    /// matches.
    async fn find_best_hashes(
        &self,
        snapshot: &Snapshot,
        files: &[&ListedFile],
        context: &Arc<TaskContext>,
        mode: ValidationMode,
    ) -> Result<Vec<BucketHash>> {
        let mut scores = Vec::new();
        for bucket_hash in [BucketHash::HiveV2, BucketHash::HiveV1] {
            if self.supports_hash(bucket_hash) {
                let mut table_files = self.build_table_files(snapshot, files, Some(bucket_hash));
                // Use a separate cache, so that results for a candidate hash do not evict those for
                // the table's layout.
                table_files.validation_cache = Arc::default();
                let reports = scan::validate_files(&table_files, Arc::clone(context), mode).await;
                let matching_files = reports
                    .iter()
                    .flatten()
                    .filter(|r| !r.result.bucket.is_invalid());
                scores.push((bucket_hash, matching_files.count()));
            }
        }
        let best = scores
            .into_iter()
            .filter(|&(_, score)| score > 0)
            .max_set_by_key(|&(_, score)| score);
        Ok(best
            .into_iter()
            .map(|(bucket_hash, _)| bucket_hash)
            .collect())
    }

    /// Returns the hash for new files, which must be consistent with `retained_files`.
    pub(super) async fn choose_write_hash(
        &self,
        snapshot: &Snapshot,
        retained_files: &[&ListedFile],
        context: &Arc<TaskContext>,
    ) -> Result<Option<BucketHash>> {
        let Some(mut bucket_hash) = self.resolve_bucket_hash(snapshot, context).await? else {
            return Ok(None);
        };
        if self.get_known_hash(snapshot)?.is_none() {
            if retained_files.iter().any(|file| file.has_rows()) {
                bucket_hash = self
                    .disambiguate_hash(snapshot, retained_files, context)
                    .await?
                    .unwrap_or(bucket_hash);
            } else if !self.supports_hash(bucket_hash) {
                bucket_hash = BucketHash::HiveV1;
            }
        }
        if let Some(mismatch) = self
            .find_hash_mismatch(snapshot, bucket_hash, context)
            .await?
        {
            return exec_err!("cannot write to {}: {mismatch}", self.name);
        }
        if let Err(reason) = self.build_layout(Some(bucket_hash)) {
            return exec_err!("{reason}, so it cannot be written. Copy its rows to a new table");
        }
        Ok(Some(bucket_hash))
    }

    /// Returns a message if the files violate `bucket_hash` and match another hash.
    ///
    /// Such a table is declared incorrectly, for example from Spark's `SHOW CREATE TABLE` of a Hive
    /// table. Its files are valid, and rehashing them would break the table for the engine that
    /// owns it.
    pub(super) async fn find_hash_mismatch(
        &self,
        snapshot: &Snapshot,
        bucket_hash: BucketHash,
        context: &Arc<TaskContext>,
    ) -> Result<Option<String>> {
        let bucketed_files = snapshot
            .files
            .iter()
            .filter(|file| file.has_rows() && file.bucket.is_some());
        let files = bucketed_files
            .k_largest_by_key(MISMATCH_SAMPLE_FILE_COUNT, |file| file.meta.size)
            .collect_vec();
        // Whether a sampled row of any file violates `candidate`.
        let is_violated = async |candidate: BucketHash| {
            let mut table_files = self.build_table_files(snapshot, &files, Some(candidate));
            if candidate != bucket_hash {
                table_files.validation_cache = Arc::default();
            }
            let reports =
                scan::validate_files(&table_files, Arc::clone(context), ValidationMode::Sample)
                    .await;
            Result::<_>::Ok(
                reports
                    .iter()
                    .flatten()
                    .any(|report| report.result.bucket.is_invalid()),
            )
        };
        if !self.supports_hash(bucket_hash) || !is_violated(bucket_hash).await? {
            return Ok(None);
        }
        for other in [BucketHash::HiveV2, BucketHash::HiveV1, BucketHash::Spark] {
            if other != bucket_hash && self.supports_hash(other) && !is_violated(other).await? {
                let clause = self.definition.format_hash_clauses(other);
                return Ok(Some(format!(
                    "the files of {} fit {other}, but it is declared with {bucket_hash}. Declare it with {clause}",
                    self.name
                )));
            }
        }
        Ok(None)
    }

    /// If the sample matches both Hive hashes, returns the one that matches all rows of `files`.
    async fn disambiguate_hash(
        &self,
        snapshot: &Snapshot,
        files: &[&ListedFile],
        context: &Arc<TaskContext>,
    ) -> Result<Option<BucketHash>> {
        if !self.can_hive_hashes_differ()
            || self
                .infer_hashes_from_sample(snapshot, context)
                .await?
                .len()
                < 2
        {
            return Ok(None);
        }
        let matching_hashes = self.find_best_hashes(snapshot, files, context, ValidationMode::Full);
        match matching_hashes.await?[..] {
            [only] => Ok(Some(only)),
            _ => exec_err!(
                "cannot infer the Hive hash version of {} from its rows. Declare it with \
                 TBLPROPERTIES ('{BUCKETING_VERSION}'='1') or '2'",
                self.name
            ),
        }
    }

    fn can_hive_hashes_differ(&self) -> bool {
        let has_same_hash = |key: &KeyType| matches!(key, KeyType::Boolean | KeyType::TinyInt);
        self.bucket_spec.as_ref().is_some_and(|buckets| {
            buckets.bucket_count > 1 && !buckets.key_types.iter().all(has_same_hash)
        })
    }

    fn supports_hash(&self, bucket_hash: BucketHash) -> bool {
        self.bucket_spec
            .as_ref()
            .is_none_or(|buckets| buckets.supports_hash(bucket_hash))
    }
}
