//! Decodes nested columns and uncommon types and encodings with the `parquet` crate's Arrow reader.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};

use super::column::FileColumn;
use super::footer::Footer;
use super::{catch_decoder_panic, corrupt_file_error};
use crate::format::byte_source::ByteSource;
use crate::format::values::ColumnValues;

/// Decodes the selected rows of one column in one row group.
pub struct ArrowFallbackDecoder {
    reader: ParquetRecordBatchReader,
    /// Reads the same rows with INT96 values as nanoseconds, to detect loss of precision.
    nanosecond_reader: Option<ParquetRecordBatchReader>,
    column: FileColumn,
    current_array: ArrayRef,
    /// Number of selected rows that precede `current_array`.
    current_offset: usize,
}

impl ArrowFallbackDecoder {
    /// Creates the reader metadata, which all columns and row groups of a file share.
    pub fn create_reader_metadata(footer: &Footer) -> Result<ArrowReaderMetadata> {
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(&footer.file_schema));
        catch_decoder_panic(|| ArrowReaderMetadata::try_new(Arc::clone(&footer.metadata), options))
    }

    pub fn new(
        metadata: ArrowReaderMetadata,
        row_group_index: usize,
        ranges: &[Range<usize>],
        column: &FileColumn,
        source: &ByteSource,
        batch_size: usize,
    ) -> Result<Self> {
        let row_count = metadata.metadata().row_group(row_group_index).num_rows() as usize;
        let projection = ProjectionMask::roots(metadata.parquet_schema(), [column.root_index]);
        let build_reader = |metadata| {
            let selection =
                RowSelection::from_consecutive_ranges(ranges.iter().cloned(), row_count);
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(source.clone(), metadata)
                    .with_row_groups(vec![row_group_index])
                    .with_projection(projection.clone())
                    .with_row_selection(selection)
                    // The mask policy would read skipped pages, which may not have been fetched.
                    .with_row_selection_policy(RowSelectionPolicy::Selectors)
                    .with_batch_size(batch_size.max(1));
            catch_decoder_panic(|| builder.build())
        };
        let build_nanosecond_reader = || {
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let footer = Arc::clone(metadata.metadata());
            build_reader(catch_decoder_panic(|| {
                ArrowReaderMetadata::try_new(footer, options)
            })?)
        };
        let needs_precision_check = column.has_int96 && column.is_exact;
        Ok(Self {
            nanosecond_reader: needs_precision_check
                .then(build_nanosecond_reader)
                .transpose()?,
            reader: build_reader(metadata)?,
            column: column.clone(),
            current_array: new_empty_array(column.field.data_type()),
            current_offset: 0,
        })
    }

    /// Reads `rows`, which are offsets into the selected rows and must follow the rows last read.
    pub fn read(&mut self, mut rows: Range<usize>) -> Result<ColumnValues> {
        let mut parts = Vec::new();
        while !rows.is_empty() {
            let end = self.current_offset + self.current_array.len();
            if rows.start >= end {
                self.current_array = read_next_array(&mut self.reader)?;
                if let Some(nanosecond_reader) = &mut self.nanosecond_reader
                    && loses_nanoseconds(
                        &self.current_array.to_data(),
                        &read_next_array(nanosecond_reader)?.to_data(),
                    )
                {
                    return Err(self.column.nanosecond_precision_error());
                }
                self.current_offset = end;
                continue;
            }
            let row_count = rows.end.min(end) - rows.start;
            let part = self
                .current_array
                .slice(rows.start - self.current_offset, row_count);
            parts.push(ColumnValues::Plain(
                self.column.convert_to_table_type(part)?,
            ));
            rows.start += row_count;
        }
        ColumnValues::concat(parts)
    }
}

fn read_next_array(reader: &mut ParquetRecordBatchReader) -> Result<ArrayRef> {
    let batch = catch_decoder_panic(|| reader.next().transpose())?;
    let array = batch.and_then(|batch| batch.columns().first().cloned());
    array.ok_or_else(|| corrupt_file_error("a column chunk has fewer rows than its row group"))
}

/// Whether `micros` loses precision relative to `nanos`, a decoding of the same rows. The
/// comparison wraps, because nanoseconds overflow outside the years 1677 to 2262.
fn loses_nanoseconds(micros: &ArrayData, nanos: &ArrayData) -> bool {
    use DataType::Timestamp;
    if let (Timestamp(TimeUnit::Microsecond, _), Timestamp(TimeUnit::Nanosecond, _)) =
        (micros.data_type(), nanos.data_type())
    {
        let mut pairs = micros
            .buffer::<i64>(0)
            .iter()
            .zip(nanos.buffer::<i64>(0))
            .take(micros.len())
            .enumerate();
        return pairs
            .any(|(row, (micro, &nano))| micros.is_valid(row) && micro.wrapping_mul(1000) != nano);
    }
    let mut children = micros.child_data().iter().zip(nanos.child_data());
    children.any(|(micros, nanos)| loses_nanoseconds(micros, nanos))
}
