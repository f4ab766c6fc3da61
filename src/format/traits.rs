//! The interfaces that a file format implements.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Schema};
use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore};

use super::claims::RowGroupClaims;
use super::input::{InputFile, ReadRequest};
use super::statistics::FileStatistics;
use super::values::ColumnValues;
use crate::common::config::restrictions::Restrictions;

/// A file format with its options.
#[async_trait]
pub trait FileFormat: Send + Sync {
    /// The name that `EXPLAIN` shows.
    fn name(&self) -> &'static str;

    /// The extension of a new file, including the dot. May be empty.
    fn file_extension(&self) -> &'static str;

    /// The table properties that change the rows that Hive or Spark reads from this format.
    fn property_restrictions(&self) -> &'static Restrictions;

    fn supports_nested_types(&self) -> bool;

    /// Whether a file's columns map to the table's by position instead of by name.
    fn matches_columns_by_position(&self) -> bool;

    /// Whether the columns of a file with `file_schema` map to the table's by position.
    fn matches_file_by_position(&self, _file_schema: &Schema) -> bool {
        self.matches_columns_by_position()
    }

    /// Whether a [`FileWriter`] accepts a column of `data_type`.
    fn can_write(&self, _data_type: &DataType) -> bool {
        true
    }

    /// Whether parts of `file` can be read independently.
    fn is_splittable(&self, file: &ObjectMeta) -> bool;

    /// Whether [`Self::load_statistics`] returns statistics.
    fn has_statistics(&self) -> bool {
        false
    }

    /// Loads the statistics of `file`. `include_pages` also requests page-level zone maps.
    async fn load_statistics(
        &self,
        _file: &InputFile<'_>,
        _include_pages: bool,
    ) -> Result<Option<Arc<dyn FileStatistics>>> {
        Ok(None)
    }

    /// Reads the schema stored in `file`. Returns `None` if the format stores none.
    async fn read_schema(
        &self,
        _store: Arc<dyn ObjectStore>,
        _file: &ObjectMeta,
        _runtime: &RuntimeEnv,
    ) -> Result<Option<FileSchema>> {
        Ok(None)
    }

    /// Returns the reason why `file` is not a data file of its table, or `None` if it is one.
    async fn find_foreign_reason(&self, file: &InputFile<'_>) -> Result<Option<String>>;

    /// Makes readers fail on any data that they would otherwise round or ignore, and that
    /// [`Self::read_schema`] does not reveal.
    fn enable_lossless_reads(&mut self) {}

    async fn open_reader(
        &self,
        file: &InputFile<'_>,
        request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Box<dyn FileReader>>;

    /// Whether the errors of a [`FileReader`] already name the file.
    fn errors_include_path(&self) -> bool {
        false
    }

    /// Creates a writer for rows that are sorted by `order`. `sample` has the file's schema and its
    /// first rows, from which encodings may be chosen. It is not written.
    fn create_writer(
        &self,
        sample: &RecordBatch,
        order: &[SortColumn],
    ) -> Result<Box<dyn FileWriter>>;
}

/// Reads one file as a sequence of windows of consecutive rows.
#[async_trait]
pub trait FileReader: Send {
    /// Advances to the next window and returns its row count, or `None` at the end.
    async fn next_window(&mut self) -> Result<Option<usize>>;

    /// Reads table column `column_index` of the current window. The column must be in
    /// [`ReadRequest::columns`], and may be read once per window.
    fn read_column(&mut self, column_index: usize) -> Result<ColumnValues>;

    /// Like [`Self::read_column`], but returns only the rows of the window at `selection`, which is
    /// ascending and not empty.
    fn read_selected_rows(
        &mut self,
        column_index: usize,
        selection: &UInt32Array,
    ) -> Result<ColumnValues> {
        self.read_column(column_index)?.take(selection, None)
    }

    /// Restricts the reader to the row groups that it claims, if the format has any. It is called
    /// before the first window.
    fn share_row_groups(&mut self, _claims: Arc<RowGroupClaims>) {}

    /// Returns the number of rows in the file that precede a sample.
    fn get_start_row(&self) -> u64 {
        0
    }
}

/// Encodes one file. The file is the concatenation of the bytes that the methods return.
pub trait FileWriter: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>>;

    /// The memory in bytes that holds rows whose encoding has not been returned yet.
    fn memory_size(&self) -> usize {
        0
    }

    /// Flushes the buffered rows if their encoded size exceeds `threshold_bytes`.
    fn flush_if_above(&mut self, _threshold_bytes: usize) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

/// The schema stored in a file.
pub struct FileSchema {
    pub schema: Schema,
    /// Describes what rewriting the file would change, even if the table has exactly `schema`.
    pub rewrite_loss: Option<String>,
}

/// A column that files are sorted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortColumn {
    /// An index in the table schema.
    pub column: usize,
    pub options: SortOptions,
}
