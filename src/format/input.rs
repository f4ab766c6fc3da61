//! The file, columns and rows that a format is asked to read.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::Bytes;
use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::pruning::Pruner;
use super::range::FractionalRange;

/// A file, with the schema of the table that it belongs to.
pub struct InputFile<'a> {
    pub runtime: &'a RuntimeEnv,
    pub store: Arc<dyn ObjectStore>,
    /// Whether `store` is registered for the `file` scheme.
    pub is_local: bool,
    pub meta: &'a ObjectMeta,
    pub table_schema: &'a SchemaRef,
    /// The number of leading columns of `table_schema` that are stored in files.
    pub stored_column_count: usize,
}

impl InputFile<'_> {
    pub fn get_stored_fields(&self) -> &[FieldRef] {
        &self.table_schema.fields()[..self.stored_column_count]
    }

    /// Reads the first four bytes, which identify most binary formats.
    pub async fn read_signature(&self) -> Result<Bytes> {
        let range = 0..self.meta.size.min(4);
        Ok(self.store.get_range(&self.meta.location, range).await?)
    }
}

/// The columns and rows to read from a file.
pub struct ReadRequest<'a> {
    /// The table schema indices of all columns that may be read, ascending.
    pub columns: &'a [usize],
    pub range: FractionalRange,
    pub window_row_count: usize,
    /// Only one window is needed, so the read may start at whichever row is cheapest.
    pub is_sample: bool,
    /// Prunes rows that cannot match. If `None`, every row of `range` is read.
    pub pruner: Option<Pruner>,
}

/// Whether `name` matches the data file naming of Spark, Hive, MapReduce, Trino or this crate.
pub fn is_engine_file_name(name: &str) -> bool {
    let digit_count = name.bytes().take_while(u8::is_ascii_digit).count();
    name.starts_with("part-") || digit_count >= 5 && name[digit_count..].starts_with('_')
}
