//! Reads one file of any format as a sequence of row windows.

use std::error::Error;
use std::iter::successors;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;

use super::table::{DataFile, TableFiles};
use crate::format::values::ColumnValues;
use crate::format::{FileReader, ReadRequest, RowGroupClaims};

/// Adds partition columns and error context to a format's [`FileReader`].
pub struct DataFileReader {
    format_reader: Box<dyn FileReader>,
    stored_column_count: usize,
    partition_values: Vec<ArrayRef>,
    /// The row count of the current window.
    window_row_count: usize,
    path: String,
    errors_include_path: bool,
}

impl DataFileReader {
    /// `request.columns` may include partition columns.
    pub async fn open(
        table: &TableFiles,
        file: &DataFile,
        mut request: ReadRequest<'_>,
        context: &TaskContext,
    ) -> Result<Self> {
        let stored_column_count = table.stored_column_count();
        let columns = request.columns;
        request.columns =
            &columns[..columns.partition_point(|&column| column < stored_column_count)];
        let (path, format, runtime) = (
            format_file_path(file),
            &file.storage.format,
            context.runtime_env(),
        );
        let open = async {
            let input = table.resolve_file(file, &runtime)?;
            format.open_reader(&input, request, context).await
        };
        let partition_values = file.partition_values.iter().map(|value| value.to_array());
        Ok(Self {
            format_reader: open.await.map_err(|error| add_path_context(&path, error))?,
            stored_column_count,
            partition_values: partition_values.collect::<Result<_>>()?,
            window_row_count: 0,
            path,
            errors_include_path: format.errors_include_path(),
        })
    }

    pub fn share_row_groups(&mut self, claims: Arc<RowGroupClaims>) {
        self.format_reader.share_row_groups(claims);
    }

    /// Returns the number of rows in the file that precede a sample.
    pub fn get_start_row(&self) -> u64 {
        self.format_reader.get_start_row()
    }

    /// Advances to the next window and returns its row count, or `None` at the end.
    pub async fn advance(&mut self) -> Result<Option<usize>> {
        // Local reads never suspend and a filter may reject every row, so yield to the runtime here.
        tokio::task::coop::consume_budget().await;
        let row_count = self.format_reader.next_window().await;
        let row_count = row_count.map_err(|error| self.add_error_context(error))?;
        self.window_row_count = row_count.unwrap_or(0);
        Ok(row_count)
    }

    /// Reads table column `column` of the current window. Each column may be read once per window.
    /// A `selection` of rows must be ascending and not empty.
    pub fn read_column(
        &mut self,
        column: usize,
        selection: Option<&UInt32Array>,
    ) -> Result<ColumnValues> {
        if let Some(index) = column.checked_sub(self.stored_column_count) {
            return Ok(ColumnValues::new_repeated(
                &self.partition_values[index],
                selection.map_or(self.window_row_count, UInt32Array::len),
            ));
        }
        let values = match selection {
            Some(selection) => self.format_reader.read_selected_rows(column, selection),
            None => self.format_reader.read_column(column),
        };
        values.map_err(|error| self.add_error_context(error))
    }

    fn add_error_context(&self, error: DataFusionError) -> DataFusionError {
        match self.errors_include_path && !is_file_missing_or_changed(&error) {
            true => error,
            false => add_path_context(&self.path, error),
        }
    }
}

/// Formats the location of `file` for messages: a path for a local file, otherwise a URL.
pub fn format_file_path(file: &DataFile) -> String {
    let store = file.storage.store.as_str();
    let store = store.strip_prefix("file://").unwrap_or(store);
    format!("{store}{}", file.meta.location)
}

pub fn add_path_context(path: &str, error: DataFusionError) -> DataFusionError {
    let context = match is_file_missing_or_changed(&error) {
        true => format!(
            "cannot read {path}: the table has changed since it was listed. Run the query again"
        ),
        false => format!("cannot read {path}"),
    };
    error.context(context)
}

/// Whether the file was deleted or replaced, as by a concurrent overwrite.
fn is_file_missing_or_changed(error: &DataFusionError) -> bool {
    let mut causes = successors(Some(error as &dyn Error), |&cause| cause.source());
    causes.any(|cause| {
        use object_store::Error::{NotFound, Precondition};
        matches!(
            cause.downcast_ref(),
            Some(NotFound { .. } | Precondition { .. })
        )
    })
}
