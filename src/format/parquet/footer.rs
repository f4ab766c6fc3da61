//! Parquet footers, and the mapping from file columns to table columns.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef, TimeUnit};
use datafusion::common::Result;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, RowGroupMetaData,
};
use parquet::file::page_index::offset_index::PageLocation;

use super::calendar_rebase::CalendarRebaser;
use super::column::FileColumn;
use super::dialect::ParquetDialect;
use super::{catch_decoder_panic, corrupt_file_error};
use crate::common::fields::find_field;
use crate::format::input::InputFile;
use crate::format::version::PinnedStore;

/// Size of the initial footer read. Most footers fit, and need no second request.
const FOOTER_SIZE_HINT_BYTES: usize = 64 * 1024;

/// Maximum row count of a file that is cheaper to read than to prune.
const SMALL_FILE_MAX_ROWS: usize = 1024;

#[derive(Debug)]
pub struct Footer {
    pub metadata: Arc<ParquetMetaData>,
    /// The Arrow schema that the file's columns decode to.
    pub file_schema: SchemaRef,
    pub table_schema: SchemaRef,
    /// Indexed by non-partition table column. `None` if the file lacks the column.
    columns: Vec<Option<FileColumn>>,
}

/// Reads the footer of the listed version of `file` through DataFusion's metadata cache.
pub async fn read_metadata(
    store: Arc<dyn ObjectStore>,
    file: &ObjectMeta,
    page_index: PageIndexPolicy,
    runtime: &RuntimeEnv,
) -> Result<Arc<ParquetMetaData>> {
    let cache = runtime.cache_manager.get_file_metadata_cache();
    // The cache compares only the size and the modification time, which S3 rounds to seconds.
    if cache
        .get(&file.location)
        .is_some_and(|entry| entry.meta != *file)
    {
        cache.remove(&file.location);
    }
    DFParquetMetadata::new(&PinnedStore::new(store, [file]), file)
        .with_file_metadata_cache(Some(cache))
        .with_metadata_size_hint(Some(FOOTER_SIZE_HINT_BYTES))
        .with_page_index_policy(Some(page_index))
        .fetch_metadata()
        .await
}

impl Footer {
    /// Loads the footer through DataFusion's metadata cache. With `load_page_index`, also loads the
    /// page index, if the file has one and is not small.
    pub async fn load(
        file: &InputFile<'_>,
        dialect: ParquetDialect,
        load_page_index: bool,
    ) -> Result<Self> {
        let read = |policy| read_metadata(Arc::clone(&file.store), file.meta, policy, file.runtime);
        let metadata = read(PageIndexPolicy::Skip).await?;
        let mut footer = Self::new(
            file.table_schema,
            file.stored_column_count,
            metadata,
            dialect,
        )?;
        let has_column_index = |chunk: &ColumnChunkMetaData| chunk.column_index_offset().is_some();
        if load_page_index
            && !footer.is_small_file()
            && (footer.row_groups().first())
                .is_some_and(|g| g.columns().iter().any(has_column_index))
        {
            footer.metadata = read(PageIndexPolicy::Optional).await?;
        }
        Ok(footer)
    }

    /// Maps the first `stored_column_count` columns of `table_schema` to the columns in `metadata`.
    pub fn new(
        table_schema: &SchemaRef,
        stored_column_count: usize,
        metadata: Arc<ParquetMetaData>,
        dialect: ParquetDialect,
    ) -> Result<Self> {
        let file = metadata.file_metadata();
        let schema_descriptor = file.schema_descr();
        let is_valid = |group: &RowGroupMetaData| {
            group.num_rows() >= 0 && group.num_columns() == schema_descriptor.num_columns()
        };
        if !metadata.row_groups().iter().all(is_valid) {
            return Err(corrupt_file_error(
                "a row group has a negative row count or the wrong column count",
            ));
        }
        let (is_hive, int96_unit) = match dialect {
            ParquetDialect::Hive | ParquetDialect::HiveByPosition => (true, TimeUnit::Microsecond),
            ParquetDialect::DataFusion(unit) => (false, unit),
        };
        let schema = catch_decoder_panic(|| {
            parquet_to_arrow_schema(schema_descriptor, file.key_value_metadata())
        })?;
        let coerced = Int96Coercer::new(schema_descriptor, &schema, &int96_unit).coerce();
        let schema = coerced.unwrap_or(schema);

        let mut flat_leaf_indices = vec![None; schema.fields().len()];
        let mut has_int96 = vec![false; schema.fields().len()];
        for (leaf_index, column) in schema_descriptor.columns().iter().enumerate() {
            let root_index = schema_descriptor.get_column_root_idx(leaf_index);
            if column.path().parts().len() == 1 && column.max_rep_level() == 0 {
                flat_leaf_indices[root_index] = Some(leaf_index);
            }
            has_int96[root_index] |= column.physical_type() == Type::INT96;
        }
        let column = |(index, table_field): (usize, &FieldRef)| {
            let (name, fields) = (table_field.name(), schema.fields());
            let root_index = match dialect {
                _ if fields.get(index).is_some_and(|field| field.name() == name) => Some(index),
                ParquetDialect::Hive => find_field(fields, name)?,
                ParquetDialect::HiveByPosition => Some(index).filter(|&index| index < fields.len()),
                ParquetDialect::DataFusion(_) => fields.find(name).map(|(index, _)| index),
            };
            Ok(root_index.map(|root_index| {
                let (leaf_index, has_int96) =
                    (flat_leaf_indices[root_index], has_int96[root_index]);
                FileColumn {
                    root_index,
                    leaf_index,
                    field: Arc::clone(&fields[root_index]),
                    table_field: Arc::clone(table_field),
                    is_exact: is_hive,
                    has_int96,
                    rebaser: match is_hive {
                        true => CalendarRebaser::from_footer(
                            file,
                            has_int96,
                            !has_int96 || leaf_index.is_none(),
                        ),
                        false => CalendarRebaser::default(),
                    },
                }
            }))
        };
        let stored_fields = table_schema.fields().iter().take(stored_column_count);
        Ok(Self {
            columns: stored_fields
                .enumerate()
                .map(column)
                .collect::<Result<_>>()?,
            file_schema: Arc::new(schema),
            table_schema: Arc::clone(table_schema),
            metadata,
        })
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.metadata.row_groups()
    }

    pub fn row_count(&self) -> usize {
        let row_counts = self.row_groups().iter().map(|g| g.num_rows() as usize);
        row_counts.fold(0, usize::saturating_add)
    }

    pub fn is_small_file(&self) -> bool {
        self.row_groups().len() <= 1 && self.row_count() <= SMALL_FILE_MAX_ROWS
    }

    /// Returns `None` for a partition column or a column that the file lacks.
    pub fn get_column(&self, column: usize) -> Option<&FileColumn> {
        self.columns.get(column)?.as_ref()
    }

    /// Returns the indices of the column chunks that store `column`.
    pub fn get_leaf_indices(&self, column: &FileColumn) -> Vec<usize> {
        let schema = self.metadata.file_metadata().schema_descr();
        let belongs_to_column =
            |&leaf_index: &usize| schema.get_column_root_idx(leaf_index) == column.root_index;
        match column.leaf_index {
            Some(leaf_index) => vec![leaf_index],
            None => (0..schema.num_columns())
                .filter(belongs_to_column)
                .collect(),
        }
    }

    /// Returns the data page locations of a column chunk, or `None` if the page index is not
    /// loaded.
    pub fn get_page_locations(
        &self,
        row_group_index: usize,
        leaf_index: usize,
    ) -> Option<&Vec<PageLocation>> {
        let index = self
            .metadata
            .offset_index()?
            .get(row_group_index)?
            .get(leaf_index)?;
        Some(index.page_locations())
    }
}
