//! ORC as a [`FileFormat`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};
use serde::{Deserialize, Serialize};

use super::file::{OrcFile, has_placeholder_names};
use super::reader::OrcReader;
use super::statistics::OrcStatistics;
use super::tail::{FileTail, MAGIC};
use super::write::{OrcWriter, get_written_kind};
use crate::common::config::restrictions::AllowedValues::Values;
use crate::common::config::restrictions::{FALSE, NONE, Restrictions};
use crate::format::byte_source::FileHandle;
use crate::format::input::{InputFile, ReadRequest};
use crate::format::statistics::FileStatistics;
use crate::format::traits::{FileFormat, FileReader, FileSchema, FileWriter, SortColumn};

const PROPERTY_RESTRICTIONS: &Restrictions = &[
    ("orc.encrypt", NONE),
    ("orc.force.positional.evolution.level", Values(&["1"])),
    ("orc.mask", NONE),
    ("orc.proleptic.gregorian.default", FALSE),
    ("orc.schema.evolution.case.sensitive", FALSE),
    ("orc.skip.corrupt.data", FALSE),
];

/// The options of an ORC file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrcFormat {
    /// Whether columns map to the table's by position even if the file has their names.
    pub is_by_position: bool,
    /// The lowercase name of the codec for new files.
    pub codec_name: Option<String>,
}

#[async_trait]
impl FileFormat for OrcFormat {
    fn name(&self) -> &'static str {
        "orc"
    }

    fn file_extension(&self) -> &'static str {
        ".orc"
    }

    fn property_restrictions(&self) -> &'static Restrictions {
        PROPERTY_RESTRICTIONS
    }

    fn supports_nested_types(&self) -> bool {
        true
    }

    fn matches_columns_by_position(&self) -> bool {
        self.is_by_position
    }

    fn matches_file_by_position(&self, file_schema: &Schema) -> bool {
        self.is_by_position || has_placeholder_names(file_schema.fields())
    }

    fn can_write(&self, data_type: &DataType) -> bool {
        get_written_kind(data_type).is_some()
    }

    fn is_splittable(&self, _file: &ObjectMeta) -> bool {
        true
    }

    fn has_statistics(&self) -> bool {
        true
    }

    async fn load_statistics(
        &self,
        input: &InputFile<'_>,
        include_pages: bool,
    ) -> Result<Option<Arc<dyn FileStatistics>>> {
        let file = OrcFile::load(input, self.is_by_position).await?;
        Ok(Some(Arc::new(
            OrcStatistics::load(input, file, include_pages).await?,
        )))
    }

    async fn read_schema(
        &self,
        store: Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        runtime: &RuntimeEnv,
    ) -> Result<Option<FileSchema>> {
        let tail = FileTail::load(&store, file, false, runtime).await?;
        let fields = tail.columns.iter().map(|column| {
            column.check_supported()?;
            Ok(column.to_field(Some("UTC")))
        });
        Ok(Some(FileSchema {
            schema: Schema::new(fields.collect::<Result<Vec<_>>>()?),
            rewrite_loss: None,
        }))
    }

    async fn find_foreign_reason(&self, input: &InputFile<'_>) -> Result<Option<String>> {
        let Ok(file) = OrcFile::load(input, self.is_by_position).await else {
            // A truncated ORC file counts as the table's, so that an overwrite can repair it.
            let is_orc = input.read_signature().await?.starts_with(MAGIC.as_bytes());
            return Ok((!is_orc).then(|| "it is not an ORC file".into()));
        };
        let is_foreign = !file.tail.columns.is_empty()
            && (0..input.stored_column_count).all(|column| file.is_missing(column));
        Ok(is_foreign.then(|| "it has none of the table's columns".into()))
    }

    async fn open_reader(
        &self,
        input: &InputFile<'_>,
        request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Box<dyn FileReader>> {
        let handle = FileHandle::open(Arc::clone(&input.store), input.meta, input.is_local).await?;
        let file = OrcFile::load(input, self.is_by_position).await?;
        Ok(Box::new(OrcReader::new(file, handle, request, context)?))
    }

    fn create_writer(
        &self,
        sample: &RecordBatch,
        _order: &[SortColumn],
    ) -> Result<Box<dyn FileWriter>> {
        Ok(Box::new(OrcWriter::new(
            sample.schema(),
            self.codec_name.as_deref(),
        )?))
    }
}
