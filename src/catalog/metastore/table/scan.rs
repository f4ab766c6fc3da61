//! Lists the files that a scan of a metastore table reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectMeta;

use super::MetastoreTable;
use super::partitions::StoredPartition;
use crate::bucket::file_names::parse_bucket_id;
use crate::scan::{DataFile, Layout, StorageDescriptor, TableFiles};
use crate::table::directory::CONCURRENT_REQUESTS;
use crate::table::directory::data_files::{check_directory_exists, list_visible_files};
use crate::table::layout::{
    assign_buckets_by_position, build_layout, find_misnamed_file, resolve_sort_columns,
};
use crate::table::{SnapshotSource, TableSnapshot};

const MAX_LISTING_ATTEMPTS: usize = 10;

/// A partition and its data files, keyed by relative path.
pub type ListedPartition = (StoredPartition, BTreeMap<String, ObjectMeta>);

#[async_trait]
impl SnapshotSource for MetastoreTable {
    async fn list_files<'a>(
        &'a self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<TableSnapshot<'a>> {
        let mut files = self.list_table_files(session, partition_filters).await?;
        // Spark 2 did not bucket what it wrote to Hive's tables, and reads such files without buckets.
        if let Some(reason) = find_misnamed_file(&files) {
            files.layout = Err(reason);
            files.files.iter_mut().for_each(|file| file.bucket = None);
        }
        Ok(TableSnapshot {
            files,
            layout_diagnosis: Box::pin(async { Ok(None) }),
        })
    }
}

impl MetastoreTable {
    pub(super) async fn list_table_files(
        &self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<TableFiles> {
        self.load_record().await?;
        let partitions = self
            .list_committed_files(session, partition_filters)
            .await?;
        let mut layout = self.build_layout()?;
        if let Some((stored, _)) = partitions
            .iter()
            .find(|(stored, _)| !self.decoded.has_table_buckets(&stored.storage))
        {
            layout = Err(format!(
                "the partition {} is not bucketed like {}",
                stored.partition.name, self.name
            ));
        }
        let format = self.definition().to_format_spec()?;
        let mut data_files = Vec::new();
        for (stored, files) in partitions {
            let paths = files.values().map(|meta| meta.location.clone()).collect();
            self.scanned_files
                .lock()
                .insert(stored.directory.path.clone(), paths);
            let storage = Arc::new(StorageDescriptor {
                store: stored.directory.store_url.clone(),
                format: match self.decoded.has_table_serde(&stored.storage) {
                    true => format.clone(),
                    false => self.get_partition_definition(&stored)?.to_format_spec()?,
                },
            });
            let mut buckets = Vec::from_iter(
                files
                    .values()
                    .map(|meta| meta.location.filename().and_then(parse_bucket_id)),
            );
            assign_buckets_by_position(self.definition(), buckets.iter_mut().collect());
            let files = files
                .into_values()
                .zip(buckets)
                .filter(|(meta, _)| meta.size > 0);
            data_files.extend(files.map(|(meta, bucket)| DataFile {
                meta,
                storage: Arc::clone(&storage),
                partition_values: stored.partition.values.clone(),
                bucket: bucket.filter(|_| layout.is_ok()),
                is_validated: false,
                statistics: None,
            }));
        }
        Ok(TableFiles {
            name: self.name.to_string(),
            store: self.directory.store_url.clone(),
            schema: Arc::clone(&self.schema),
            partition_column_count: self.partition_columns().len(),
            format,
            files: data_files,
            layout,
            order: resolve_sort_columns(self.definition(), &self.definition().sorted_by),
            validation_cache: Arc::clone(&self.validation_cache),
            snapshot_version: None,
        })
    }

    /// Returns the declared layout, or the reason why the table has none.
    pub(super) fn build_layout(&self) -> Result<Result<Layout, String>> {
        let buckets = self.definition().to_bucket_spec()?;
        let bucket_hash = buckets.as_ref().and_then(|buckets| buckets.declared_hash);
        Ok(build_layout(&self.name, buckets.as_ref(), bucket_hash))
    }

    /// Lists the selected partitions as of one point between this crate's writes.
    async fn list_committed_files(
        &self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<Vec<ListedPartition>> {
        for _ in 0..MAX_LISTING_ATTEMPTS {
            let journals = self.journals.list().await?;
            let excluded_files = self.journals.read_excluded_files(&journals).await?;
            let partitions = self.select_partitions(session, partition_filters).await?;
            let mut partitions = list_partition_files(partitions).await?;
            if self.journals.list().await? == journals {
                self.check_locations_exist(&partitions).await?;
                for (_, files) in &mut partitions {
                    files.retain(|_, meta| !excluded_files.contains(meta));
                }
                return Ok(partitions);
            }
        }
        exec_err!(
            "another writer changed {} during every listing attempt. Run the statement again",
            self.name
        )
    }

    /// As in Hive, a partition without a directory is empty. But if the table's directory or a custom
    /// location's parent is missing too, a file system is probably not mounted.
    async fn check_locations_exist(&self, partitions: &[ListedPartition]) -> Result<()> {
        let mut required_directories = Vec::new();
        if partitions.is_empty() && !self.has_partition_records() {
            required_directories.push(self.directory.clone());
        }
        for (StoredPartition { directory, .. }, files) in partitions {
            if files.is_empty() && directory.to_local_path().is_some() {
                required_directories.push(match self.directory.contains(directory) {
                    true => self.directory.clone(),
                    false => directory.with_path(directory.path.parts().dropping_back(1).collect()),
                });
            }
        }
        required_directories.retain(|directory| directory.to_local_path().is_some());
        for directory in required_directories {
            check_directory_exists(&directory)
                .await
                .map_err(|error| error.context(format!("cannot read {}", self.name)))?;
        }
        Ok(())
    }
}

pub async fn list_partition_files(
    partitions: Vec<StoredPartition>,
) -> Result<Vec<ListedPartition>> {
    let listings = stream::iter(partitions).map(|stored: StoredPartition| async move {
        let files = list_visible_files(&stored.directory).await?;
        Ok((stored, files))
    });
    listings.buffered(CONCURRENT_REQUESTS).try_collect().await
}
