//! Executes one partition of a scan.
//!
//! ```text
//! file ─► window ─► layout validation ─► predicates and runtime filters ─► selected rows ─► batch
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{TaskContext, async_try_stream};
use futures::Stream;

use super::file::DataFileReader;
use super::output::OutputCoalescer;
use super::row_filter::RowFilter;
use super::state::{RangeFilters, ScanState};
use super::table::DataFile;
use super::validation::validator::{LayoutValidator, ensure_layout_valid};
use super::window::Window;
use super::work_stealing::{SharedSplit, SplitQueue};
use crate::format::values::ColumnValues;
use crate::format::{PruningMetrics, ReadRequest};

impl ScanState {
    pub fn read_partition(
        self: Arc<Self>,
        partition: usize,
        splits: SplitQueue,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = Result<RecordBatch>> + Send {
        async_try_stream(move |mut emitter| async move {
            self.validate_upfront(&context).await?;
            let scan = &self.config;
            let mut windows = WindowReader::new(&self, partition, splits, &context);
            let mut output =
                OutputCoalescer::new(&scan.schema, &scan.dictionary_encoded, &context, scan.fetch);
            while !output.has_reached_limit() {
                let Some((columns, row_count)) = windows.read_next_window().await? else {
                    break;
                };
                for batch in output.push(columns, row_count)? {
                    emitter.emit(batch).await;
                }
            }
            drop(windows);
            if let Some(batch) = output.flush()? {
                emitter.emit(batch).await;
            }
            Ok(())
        })
    }
}

/// Reads and filters the windows of one partition's splits.
struct WindowReader<'a> {
    state: &'a ScanState,
    partition: usize,
    context: &'a TaskContext,
    filters: &'a RangeFilters,
    row_filter: RowFilter<'a>,
    pending_splits: SplitQueue,
    open_file: Option<OpenFile<'a>>,
}

struct OpenFile<'a> {
    file: &'a DataFile,
    reader: DataFileReader,
    /// Validates the file during the scan, if the plan relies on its layout and it is not yet
    /// validated.
    validator: Option<LayoutValidator<'a>>,
}

impl<'a> WindowReader<'a> {
    fn new(
        state: &'a ScanState,
        partition: usize,
        pending_splits: SplitQueue,
        context: &'a TaskContext,
    ) -> Self {
        let filters = &state.filters[state.config.get_key_range_index(partition)];
        let runtime_filters = &state.config.runtime_filters;
        Self {
            state,
            partition,
            context,
            filters,
            row_filter: RowFilter::new(
                &filters.predicates,
                runtime_filters,
                partition,
                &state.metrics,
            ),
            pending_splits,
            open_file: None,
        }
    }

    /// Returns the output columns and selected row count of the next non-empty window.
    async fn read_next_window(&mut self) -> Result<Option<(Vec<ColumnValues>, usize)>> {
        let state = self.state;
        loop {
            let Some(open_file) = &mut self.open_file else {
                match self.pending_splits.pop_split() {
                    Some((split, is_first_reader)) => {
                        self.open_file = self.open_split(&split, is_first_reader).await?
                    }
                    None => return Ok(None),
                }
                continue;
            };
            let Some(row_count) = open_file.reader.advance().await? else {
                if let Some(validator) = open_file.validator.take() {
                    let is_last = state.unvalidated_file_count.fetch_sub(1, Ordering::Relaxed) == 1;
                    state
                        .record_validation(open_file.file, validator.finish(), is_last)
                        .await;
                }
                self.open_file = None;
                continue;
            };
            let mut window = Window::new(&mut open_file.reader, row_count);
            if let Some(validator) = &mut open_file.validator {
                validator.validate_window(&mut window)?;
                let result = validator.get_partial_result();
                if let Err(error) = ensure_layout_valid(
                    &state.config.table,
                    open_file.file,
                    result,
                    state.requires_order(),
                ) {
                    state.record_validation(open_file.file, result, true).await;
                    return Err(error);
                }
            }
            self.row_filter.filter_window(&mut window)?;
            if !window.is_empty() {
                return Ok(Some((
                    window.get_output_values(&state.config.projection)?,
                    window.len(),
                )));
            }
        }
    }

    /// Opens `split`, or returns `None` if the filters reject the file's partition values.
    async fn open_split(
        &mut self,
        shared: &SharedSplit,
        is_first_reader: bool,
    ) -> Result<Option<OpenFile<'a>>> {
        let split = shared.split;
        let (state, table) = (self.state, self.state.config.table.as_ref());
        let file = &table.files[split.file_index];
        let (validator, columns, mut pruner) = if !state.can_skip_validation(file) {
            let columns = LayoutValidator::get_required_columns(table, &state.columns);
            (Some(LayoutValidator::new(table, file, 0)), columns, None)
        } else if self
            .row_filter
            .matches_partition_values(file, table.stored_column_count())?
        {
            (
                None,
                state.columns.clone(),
                state.create_pruner(self.filters, self.partition),
            )
        } else {
            return Ok(None);
        };
        // The first reader counts the file and its pruned rows.
        if let Some(pruner) = pruner.as_mut().filter(|_| !is_first_reader) {
            pruner.metrics = PruningMetrics::default();
        }
        let request = ReadRequest {
            columns: &columns,
            range: split.range,
            window_row_count: self.context.session_config().batch_size(),
            is_sample: false,
            pruner,
        };
        let mut reader = DataFileReader::open(table, file, request, self.context).await?;
        reader.share_row_groups(Arc::clone(&shared.claims));
        state.metrics.files_opened.add(usize::from(is_first_reader));
        Ok(Some(OpenFile {
            file,
            reader,
            validator,
        }))
    }
}
