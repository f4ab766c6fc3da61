//! The mapping from the columns of a file to those of its table.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, SchemaRef};
use datafusion::common::Result;

use super::schema::OrcColumn;
use super::tail::FileTail;
use crate::common::fields::find_field;
use crate::format::input::InputFile;

#[derive(Debug)]
pub struct OrcFile {
    pub tail: Arc<FileTail>,
    pub table_schema: SchemaRef,
    /// For each table column that is stored in files, its index in `tail.columns`.
    column_indices: Vec<Option<usize>>,
}

/// Whether `fields` have the names `_col0`, `_col1` and so on, which Hive wrote before version 2.
pub fn has_placeholder_names(fields: &Fields) -> bool {
    fields.iter().all(|field| field.name().starts_with("_col"))
}

impl OrcFile {
    pub async fn load(file: &InputFile<'_>, is_by_position: bool) -> Result<Self> {
        let tail = FileTail::load(&file.store, file.meta, file.is_local, file.runtime).await?;
        let fields = &tail.fields;
        let is_by_position = is_by_position || has_placeholder_names(fields);
        let find_column = |(index, table_field): (usize, &FieldRef)| match fields.get(index) {
            Some(field) if is_by_position || field.name() == table_field.name() => Ok(Some(index)),
            None if is_by_position => Ok(None),
            _ => find_field(fields, table_field.name()),
        };
        let stored_fields = file.get_stored_fields().iter().enumerate();
        Ok(Self {
            column_indices: stored_fields.map(find_column).collect::<Result<_>>()?,
            table_schema: Arc::clone(file.table_schema),
            tail,
        })
    }

    /// Returns `None` for a partition column, or a column that the file lacks.
    pub fn get_column(&self, column: usize) -> Option<&OrcColumn> {
        self.tail.columns.get((*self.column_indices.get(column)?)?)
    }

    /// Whether the table stores `column` in files, and this file lacks it.
    pub fn is_missing(&self, column: usize) -> bool {
        self.column_indices.get(column) == Some(&None)
    }
}
