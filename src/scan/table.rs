//! The table description that a scan takes as input.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use itertools::Itertools;
use object_store::ObjectMeta;

use super::validation::cache::ValidationCache;
use crate::bucket::Bucketing;
use crate::format::{FileFormatSpec, FileStatistics, InputFile, SortColumn};

/// A table's files and their declared layout.
#[derive(Clone, Debug)]
pub struct TableFiles {
    /// The display name, quoted as necessary for use in `ALTER TABLE`.
    pub name: String,
    /// The store of the table's location. Each file names its own.
    pub store: ObjectStoreUrl,
    /// The columns in the files, then the partition columns.
    pub schema: SchemaRef,
    /// The number of partition columns at the end of `schema`.
    pub partition_column_count: usize,
    /// The declared format. Each file names its own.
    pub format: FileFormatSpec,
    pub files: Vec<DataFile>,
    /// The declared bucketing, or the reason that there is none, such as "t is not bucketed".
    pub layout: Result<Layout, String>,
    /// The declared sort order of every file.
    pub order: Vec<SortColumn>,
    /// Validation results for `layout` and `order`, shared across queries.
    pub validation_cache: Arc<ValidationCache>,
    /// The version that `files` were listed from, if the table is versioned.
    pub snapshot_version: Option<SnapshotVersion>,
}

/// Identifies one version of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotVersion {
    pub table_id: String,
    pub number: u64,
}

impl TableFiles {
    /// Returns a copy of the table with `files` as its file list.
    pub fn with_files(&self, files: Vec<DataFile>) -> Self {
        Self {
            name: self.name.clone(),
            store: self.store.clone(),
            schema: Arc::clone(&self.schema),
            partition_column_count: self.partition_column_count,
            format: self.format.clone(),
            files,
            layout: self.layout.clone(),
            order: self.order.clone(),
            validation_cache: Arc::clone(&self.validation_cache),
            snapshot_version: self.snapshot_version.clone(),
        }
    }

    /// The number of columns of `schema` that are stored in the files.
    pub fn stored_column_count(&self) -> usize {
        self.schema.fields().len() - self.partition_column_count
    }

    pub fn find_largest_file_index(&self) -> Option<usize> {
        self.files.iter().position_max_by_key(|file| file.meta.size)
    }

    /// Resolves the store of `file`, and describes the file to its format.
    pub fn resolve_file<'a>(
        &'a self,
        file: &'a DataFile,
        runtime: &'a RuntimeEnv,
    ) -> Result<InputFile<'a>> {
        let store_url = &file.storage.store;
        Ok(InputFile {
            runtime,
            store: runtime.object_store(store_url)?,
            is_local: store_url.as_str().starts_with("file:"),
            meta: &file.meta,
            table_schema: &self.schema,
            stored_column_count: self.stored_column_count(),
        })
    }
}

/// One file of a table.
#[derive(Clone, Debug)]
pub struct DataFile {
    pub meta: ObjectMeta,
    pub storage: Arc<StorageDescriptor>,
    /// One for each partition column, of that column's type.
    pub partition_values: Vec<ScalarValue>,
    /// The bucket that the file is declared to contain.
    pub bucket: Option<u32>,
    /// The file is known to satisfy the declared layout, for example because this crate wrote it.
    pub is_validated: bool,
    /// Statistics that are already known. If `None`, planning loads them from the file.
    pub statistics: Option<Arc<dyn FileStatistics>>,
}

/// The store and format of a file, which may differ between the partitions of a table.
#[derive(Debug)]
pub struct StorageDescriptor {
    pub store: ObjectStoreUrl,
    pub format: FileFormatSpec,
}

/// A table's declared hash bucketing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub bucketing: Bucketing,
    /// The bucket columns, as table schema indices.
    pub columns: Vec<usize>,
    /// The user guarantees the bucketing, so buckets may be pruned without validating their files.
    pub trusted: bool,
}

/// Assigns the files of a bucketed table to partitions by bucket.
#[derive(Clone, Debug, PartialEq)]
pub struct BucketPartitioning {
    /// A divisor of the bucket count. Group `g` contains the files with `bucket % group_count ==
    /// g`.
    pub group_count: u32,
    /// Ascending values of the first sort column that divide each group into key ranges.
    ///
    /// A range includes its lower split point, and NULLs are in the first range. Unit `g *
    /// range_count + r` is range `r` of group `g`.
    pub split_points: Vec<ScalarValue>,
    /// If `None`, partition `u` reads the files of unit `u` sequentially. If `Some(k)`, partition
    /// `u * k + i` reads only file `i` of unit `u`, and the plan relies on each file's sort order.
    pub run_count: Option<usize>,
    /// Set if the query may terminate early, so every file must be validated before the first row.
    /// Otherwise files are validated during the scan, and every partition must be read to its end.
    pub validate_upfront: bool,
}
