//! Parquet as a [`FileFormat`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, TimeUnit};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type;
use parquet::file::metadata::PageIndexPolicy;
use serde::{Deserialize, Serialize};

use super::calendar_rebase::get_writer_zone;
use super::catch_decoder_panic;
use super::dialect::ParquetDialect;
use super::file::ParquetFile;
use super::footer::{Footer, read_metadata};
use super::reader::ParquetReader;
use super::writer::create_parquet_writer;
use crate::common::config::restrictions::{NONE, NOT_LEGACY, Restrictions};
use crate::format::input::{InputFile, ReadRequest};
use crate::format::statistics::FileStatistics;
use crate::format::traits::{FileFormat, FileReader, FileSchema, FileWriter, SortColumn};

const PROPERTY_RESTRICTIONS: &Restrictions = &[
    ("datetimerebasemode", NOT_LEGACY),
    ("int96rebasemode", NOT_LEGACY),
    ("parquet.crypto.", NONE),
    ("parquet.encryption.", NONE),
];

/// The options of a Parquet file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetFormat {
    pub dialect: ParquetDialect,
    /// Whether decimals are written as `FIXED_LEN_BYTE_ARRAY`, which Hive requires before version 4.
    pub has_fixed_decimals: bool,
}

impl From<ParquetDialect> for ParquetFormat {
    fn from(dialect: ParquetDialect) -> Self {
        Self {
            dialect,
            has_fixed_decimals: false,
        }
    }
}

#[async_trait]
impl FileFormat for ParquetFormat {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn file_extension(&self) -> &'static str {
        ".parquet"
    }

    fn property_restrictions(&self) -> &'static Restrictions {
        PROPERTY_RESTRICTIONS
    }

    fn supports_nested_types(&self) -> bool {
        true
    }

    fn matches_columns_by_position(&self) -> bool {
        self.dialect == ParquetDialect::HiveByPosition
    }

    fn is_splittable(&self, _file: &ObjectMeta) -> bool {
        true
    }

    fn has_statistics(&self) -> bool {
        true
    }

    async fn load_statistics(
        &self,
        file: &InputFile<'_>,
        include_pages: bool,
    ) -> Result<Option<Arc<dyn FileStatistics>>> {
        let footer = Footer::load(file, self.dialect, include_pages).await?;
        Ok(Some(Arc::new(footer)))
    }

    /// INT96 maps to a UTC timestamp.
    async fn read_schema(
        &self,
        store: Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        runtime: &RuntimeEnv,
    ) -> Result<Option<FileSchema>> {
        let metadata = read_metadata(store, file, PageIndexPolicy::Skip, runtime).await?;
        let metadata = metadata.file_metadata();
        let descriptor = metadata.schema_descr();
        let schema = catch_decoder_panic(|| {
            parquet_to_arrow_schema(descriptor, metadata.key_value_metadata())
        })?;
        let coercer = Int96Coercer::new(descriptor, &schema, &TimeUnit::Microsecond);
        let coerced = coercer.with_timezone(Some("UTC".into())).coerce();
        let mut leaves = descriptor.columns().iter();
        let int96_leaf = leaves.find(|leaf| leaf.physical_type() == Type::INT96);
        let rewrite_loss = get_writer_zone(metadata).zip(int96_leaf).map(|(zone, leaf)| {
            format!(
                "stores the column {} shifted from the time zone {zone}, which rewriting would not preserve",
                leaf.path().string()
            )
        });
        Ok(Some(FileSchema {
            schema: coerced.unwrap_or(schema),
            rewrite_loss,
        }))
    }

    async fn find_foreign_reason(&self, file: &InputFile<'_>) -> Result<Option<String>> {
        let stored = self.read_schema(Arc::clone(&file.store), file.meta, file.runtime);
        let Ok(Some(FileSchema { schema, .. })) = stored.await else {
            // A truncated Parquet file counts as the table's, so that an overwrite can repair it.
            let is_parquet = file.read_signature().await?.starts_with(b"PAR1");
            return Ok((!is_parquet).then(|| "it is not a Parquet file".into()));
        };
        let to_lowercase_name = |field: &FieldRef| field.name().to_lowercase();
        let table_names = Vec::from_iter(file.get_stored_fields().iter().map(to_lowercase_name));
        let mut names = schema.fields().iter().map(to_lowercase_name);
        let has_table_column =
            self.matches_columns_by_position() || names.any(|name| table_names.contains(&name));
        Ok((!has_table_column).then(|| "it has none of the table's columns".into()))
    }

    async fn open_reader(
        &self,
        file: &InputFile<'_>,
        request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Box<dyn FileReader>> {
        let file = ParquetFile::open(file, self.dialect, &request).await?;
        Ok(Box::new(ParquetReader::new(file, request, context).await?))
    }

    fn create_writer(
        &self,
        sample: &RecordBatch,
        order: &[SortColumn],
    ) -> Result<Box<dyn FileWriter>> {
        let writer = create_parquet_writer(sample, order, self.has_fixed_decimals)?;
        Ok(Box::new(writer))
    }
}
