//! Every [`LineFormat`] as a [`FileFormat`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};

use super::codec::Codec;
use super::line_format::LineFormat;
use super::reader::TextReader;
use crate::common::config::restrictions::Restrictions;
use crate::format::input::{InputFile, ReadRequest, is_engine_file_name};
use crate::format::range::FractionalRange;
use crate::format::traits::{FileFormat, FileReader, FileSchema, FileWriter, SortColumn};

/// The accepted extensions of text data files. A numeric extension, or none, is also accepted.
const TEXT_EXTENSIONS: [&str; 11] = [
    "csv", "dat", "data", "del", "log", "out", "psv", "tab", "tbl", "tsv", "txt",
];

/// The extensions that a JSON table accepts as well.
const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

/// The magic bytes of Parquet, ORC, Avro, SequenceFile and RCFile.
const BINARY_SIGNATURES: [&[u8]; 5] = [b"PAR1", b"ORC", b"Obj\x01", b"SEQ\x06", b"RCF\x01"];

#[async_trait]
impl<T: LineFormat> FileFormat for T {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn file_extension(&self) -> &'static str {
        T::EXTENSION
    }

    fn property_restrictions(&self) -> &'static Restrictions {
        self.get_restrictions()
    }

    fn supports_nested_types(&self) -> bool {
        T::SUPPORTS_NESTED_TYPES
    }

    fn matches_columns_by_position(&self) -> bool {
        true
    }

    fn can_write(&self, data_type: &DataType) -> bool {
        self.can_encode(data_type)
    }

    fn is_splittable(&self, file: &ObjectMeta) -> bool {
        Codec::from_extension(file.location.extension()) == Codec::Plain
            && !self.get_options().is_multi_line
    }

    async fn read_schema(
        &self,
        _store: Arc<dyn ObjectStore>,
        _file: &ObjectMeta,
        _runtime: &RuntimeEnv,
    ) -> Result<Option<FileSchema>> {
        Ok(self.get_fixed_schema().map(|schema| FileSchema {
            schema,
            rewrite_loss: None,
        }))
    }

    async fn find_foreign_reason(&self, file: &InputFile<'_>) -> Result<Option<String>> {
        let signature = file.read_signature().await?;
        if BINARY_SIGNATURES
            .iter()
            .any(|binary| signature.starts_with(binary))
            && parse_first_block(self, file).await.is_err()
        {
            return Ok(Some("it is not a text file".into()));
        }
        let name = file.meta.location.filename().unwrap_or_default();
        if is_engine_file_name(name) {
            return Ok(None);
        }
        let mut extensions = Vec::from_iter(name.split('.').skip(1));
        extensions.pop_if(|last| Codec::from_extension(Some(last)) != Codec::Plain);
        let is_json = JSON_EXTENSIONS.contains(&T::NAME);
        let is_accepted = |extension: &str| {
            TEXT_EXTENSIONS.contains(&extension)
                || is_json && JSON_EXTENSIONS.contains(&extension)
                || extension.starts_with(|c: char| c.is_ascii_digit())
        };
        if let Some(extension) = extensions
            .last()
            .filter(|last| !is_accepted(&last.to_lowercase()))
        {
            let kind = if is_json { "JSON" } else { "delimited text" };
            return Ok(Some(format!(".{extension} is not an extension of {kind}")));
        }
        let error = parse_first_block(self, file).await.err();
        Ok(error.map(|error| format!("its lines are not rows of the table ({})", error.message())))
    }

    fn enable_lossless_reads(&mut self) {
        let options = self.get_options_mut();
        (options.is_lossless, options.is_lenient) = (true, false);
    }

    async fn open_reader(
        &self,
        file: &InputFile<'_>,
        request: ReadRequest<'_>,
        _context: &TaskContext,
    ) -> Result<Box<dyn FileReader>> {
        Ok(Box::new(TextReader::new(self.clone(), file, &request)))
    }

    fn errors_include_path(&self) -> bool {
        true
    }

    fn create_writer(
        &self,
        _sample: &RecordBatch,
        _order: &[SortColumn],
    ) -> Result<Box<dyn FileWriter>> {
        Ok(self.create_encoder())
    }
}

async fn parse_first_block(format: &impl LineFormat, file: &InputFile<'_>) -> Result<()> {
    let request = ReadRequest {
        columns: &Vec::from_iter(0..file.stored_column_count),
        range: FractionalRange::FULL,
        window_row_count: usize::MAX,
        is_sample: true,
        pruner: None,
    };
    // A lenient table would take any text for its rows.
    let mut format = format.clone();
    format.get_options_mut().is_lenient = false;
    let mut reader = TextReader::new(format, file, &request);
    reader.next_window().await.map(drop)
}
