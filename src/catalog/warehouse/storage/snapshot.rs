//! A snapshot of a table's files, each with its partition and bucket.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err};
use itertools::Itertools;
use object_store::ObjectMeta;
use parking_lot::Mutex;

use super::log::{CommitLog, Version};
use crate::bucket::file_names::parse_bucket_id;
use crate::catalog::warehouse::manifest_v1::TableMetadata;
use crate::table::definition::Column;
use crate::table::definition::partition::{Partition, split_directory_name};
use crate::table::directory::data_files::{check_directory_exists, list_visible_files};
use crate::table::directory::partitions::PartitionDirectories;
use crate::table::layout::assign_buckets_by_position;

/// One version of a table.
#[derive(Debug)]
pub struct Snapshot {
    /// The latest version of the table's data log at the time of the listing.
    pub version: Arc<Version>,
    pub metadata: TableMetadata,
    pub files: Vec<ListedFile>,
    /// Files in the table's directory that `DROP PARTITION` excluded from the table.
    pub excluded_files: Vec<ListedFile>,
    /// Whether the directory was listed. Otherwise `files` is empty, which suffices for an append.
    pub is_listed: bool,
    /// The names of the partitions that the query reads from this snapshot.
    pub read_partitions: Mutex<HashSet<String>>,
}

/// A data file of a table.
#[derive(Clone, Debug)]
pub struct ListedFile {
    /// The path relative to the table's directory, or `None` in a partition with its own location.
    pub path: Option<String>,
    pub meta: ObjectMeta,
    pub partition: Arc<Partition>,
    /// The bucket number from the file name. It may exceed the table's bucket count.
    pub bucket: Option<u32>,
}

impl Snapshot {
    /// Assigns each file in `listing` to a partition and a bucket.
    pub async fn new(
        log: &CommitLog,
        version: Arc<Version>,
        metadata: TableMetadata,
        listing: BTreeMap<String, ObjectMeta>,
    ) -> Result<Self> {
        let columns = metadata.definition.split_columns().1;
        let mut partition_cache = PartitionCache {
            columns,
            partitions: HashMap::new(),
        };
        let mut files = Vec::new();
        for (path, meta) in listing {
            let partition = partition_cache
                .get_or_parse(path.rsplit_once('/').map_or("", |(directory, _)| directory));
            let partition = match partition {
                Err(_) if meta.size == 0 => continue,
                other => other.map_err(|reason| {
                    exec_datafusion_err!(
                        "{}/{path} does not belong to any partition: {reason}",
                        log.data_directory
                    )
                })?,
            };
            files.push(ListedFile::new(Some(path), meta, partition));
        }
        let is_excluded = |file: &ListedFile| {
            file.path
                .as_ref()
                .is_some_and(|path| metadata.excluded_files.contains(path))
        };
        let (excluded_files, mut files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(is_excluded);
        for (name, location) in &metadata.partitions {
            if let Some(location) = location {
                let partition = partition_cache
                    .get_or_parse(name)
                    .map_err(|reason| exec_datafusion_err!("{reason}"))?;
                let directory = log.data_directory.parse_location(location)?;
                let external_files = list_visible_files(&directory).await?;
                if external_files.is_empty() {
                    check_directory_exists(&directory).await?;
                }
                files.retain(|file| file.partition.name != partition.name);
                files.extend(
                    external_files
                        .into_values()
                        .map(|meta| ListedFile::new(None, meta, Arc::clone(&partition))),
                );
            }
        }
        for partition_files in files.chunk_by_mut(|a, b| Arc::ptr_eq(&a.partition, &b.partition)) {
            let buckets = partition_files.iter_mut().map(|file| &mut file.bucket);
            assign_buckets_by_position(&metadata.definition, buckets.collect());
        }
        Ok(Self {
            files,
            excluded_files,
            is_listed: true,
            ..Self::without_listing(version, metadata)
        })
    }

    pub fn without_listing(version: Arc<Version>, metadata: TableMetadata) -> Self {
        Self {
            version,
            metadata,
            files: Vec::new(),
            excluded_files: Vec::new(),
            is_listed: false,
            read_partitions: Mutex::default(),
        }
    }

    /// Records that the query reads `files`, so that an overwrite conflicts with a change to their
    /// partitions.
    pub fn record_reads<'a>(&self, files: impl IntoIterator<Item = &'a ListedFile>) {
        let names = files.into_iter().map(|file| &file.partition.name);
        self.read_partitions.lock().extend(names.dedup().cloned());
    }

    /// Returns the column name and a file of each `column=value` directory below the declared
    /// partition levels.
    pub fn find_undeclared_partitions(&self) -> impl Iterator<Item = (String, &ListedFile)> {
        let depth = self.metadata.definition.partitioned_by.len();
        let files = self.files.iter().filter(|file| file.has_rows());
        files
            .dedup_by(|a, b| a.directory() == b.directory())
            .flat_map(move |file| {
                let directories = file.directory().split('/').skip(depth);
                directories
                    .filter_map(split_directory_name)
                    .map(move |(column, _)| (column, file))
            })
    }

    /// Returns the existing partition directory names, from the files and `empty_directories`.
    pub fn get_partition_directories(&self, empty_directories: &[String]) -> PartitionDirectories {
        let files = self.files.iter().chain(&self.excluded_files);
        let empty = empty_directories
            .iter()
            .map(|path| path.trim_end_matches('/'));
        let columns = self.metadata.definition.split_columns().1;
        PartitionDirectories::new(columns, files.map(ListedFile::directory).chain(empty))
    }
}

impl ListedFile {
    fn new(path: Option<String>, meta: ObjectMeta, partition: Arc<Partition>) -> Self {
        let bucket = meta.location.filename().and_then(parse_bucket_id);
        Self {
            path,
            meta,
            partition,
            bucket,
        }
    }

    /// Returns the relative path of the file's parent directory.
    fn directory(&self) -> &str {
        let path = self.path.as_deref().unwrap_or_default();
        path.rsplit_once('/').map_or("", |(directory, _)| directory)
    }

    pub fn has_rows(&self) -> bool {
        self.meta.size > 0
    }
}

/// Caches the parsed partition of each directory.
struct PartitionCache<'a> {
    columns: &'a [Column],
    partitions: HashMap<String, Arc<Partition>>,
}

impl PartitionCache<'_> {
    fn get_or_parse(&mut self, directory: &str) -> Result<Arc<Partition>, String> {
        if let Some(cached) = self.partitions.get(directory) {
            return Ok(Arc::clone(cached));
        }
        let partition = Arc::new(Partition::parse(self.columns, directory)?);
        self.partitions
            .insert(directory.into(), Arc::clone(&partition));
        Ok(partition)
    }
}
