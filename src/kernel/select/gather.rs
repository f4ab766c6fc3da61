//! Copies selected rows out of arrays.
//!
//! ```text
//! values   rows   output
//!   A       2       C
//!   B      MISS    NULL
//!   C       0       A
//! ```

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericByteViewArray, PrimitiveArray, RecordBatch,
    RecordBatchOptions, UInt32Array, downcast_primitive_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowPrimitiveType, ByteViewType, DataType, SchemaRef};
use arrow::error::ArrowError;

use crate::kernel::parallelism::chunk_ranges;
use crate::kernel::simd;

/// Returns the values of `array` at `row_indexes`. A NULL index yields NULL, whatever value its
/// slot holds.
pub fn take_rows(array: &ArrayRef, row_indexes: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    if array.is_empty() {
        return Ok(new_null_array(array.data_type(), row_indexes.len()));
    }
    let indexes = row_indexes.values();
    let nulls = || take_nulls(array.nulls(), row_indexes);
    Ok(downcast_primitive_array! {
        array => take_primitive(array, indexes, nulls()),
        DataType::Utf8View => Arc::new(simd::gather_views(array.as_string_view(), indexes, nulls())),
        DataType::BinaryView => Arc::new(simd::gather_views(array.as_binary_view(), indexes, nulls())),
        _ => arrow::compute::take(array, &replace_out_of_bounds_indexes(row_indexes, array.len()), None)?,
    })
}

/// Creates a batch with an explicit `row_count`, so `columns` may be empty, as for `count(*)`.
pub fn new_batch_with_row_count(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    row_count: usize,
) -> Result<RecordBatch, ArrowError> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(schema, columns, &options)
}

/// Decodes a dictionary array to its value type. Other arrays are returned unchanged.
pub fn decode_dictionary(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => decode_dictionary(&take_rows(
            dictionary.values(),
            &cast_dictionary_keys(dictionary.keys())?,
        )?),
        None => Ok(Arc::clone(array)),
    }
}

/// Garbage-collects the data buffers of a view array if more than half of their capacity is
/// unreferenced. Other arrays are returned unchanged.
pub fn compact_array(array: &ArrayRef) -> ArrayRef {
    fn compact_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let allocated_bytes: usize = array.data_buffers().iter().map(Buffer::capacity).sum();
        (allocated_bytes > 0 && allocated_bytes > 2 * array.total_buffer_bytes_used())
            .then(|| Arc::new(array.gc()) as _)
    }
    let compacted = match array.data_type() {
        DataType::Utf8View => compact_views(array.as_string_view()),
        DataType::BinaryView => compact_views(array.as_binary_view()),
        _ => None,
    };
    compacted.unwrap_or_else(|| Arc::clone(array))
}

/// Casts dictionary `keys` of any integer type to `u32` indexes.
pub fn cast_dictionary_keys(keys: &dyn Array) -> Result<UInt32Array, ArrowError> {
    Ok(arrow::compute::cast(keys, &DataType::UInt32)?
        .as_primitive()
        .clone())
}

/// A subset of a batch's rows, in the representation that is cheapest to apply.
#[derive(Clone, Debug)]
pub enum Selection {
    /// A contiguous range of rows, applied without copying.
    Slice { offset: usize, len: usize },
    /// The rows at these indexes.
    Rows(UInt32Array),
    /// One row, `len` times.
    Repeat { row: u32, len: usize },
}

impl Selection {
    pub fn all(len: usize) -> Self {
        Self::Slice { offset: 0, len }
    }

    /// Selects the rows whose bit in `mask` is set.
    pub fn from_mask(mask: &BooleanBuffer) -> Self {
        match mask.count_set_bits() {
            len if len == mask.len() || len == 0 => Self::all(len),
            _ => simd::find_set_bits(mask).into(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Slice { len, .. } | Self::Repeat { len, .. } => *len,
            Self::Rows(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn has_nulls(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.null_count() > 0)
    }

    /// Returns the index of each selected row.
    pub fn to_indexes(&self) -> UInt32Array {
        match self {
            Self::Slice { offset, len } => (*offset as u32..(offset + len) as u32).collect(),
            Self::Rows(rows) => rows.clone(),
            Self::Repeat { row, len } => vec![*row; *len].into(),
        }
    }

    /// Returns the selection equivalent to applying `self` and then `inner`.
    pub fn compose(&self, inner: &Self) -> Self {
        match (self, inner) {
            (Self::Slice { offset: 0, .. }, _) => inner.clone(),
            (Self::Rows(rows), Self::Slice { offset, len }) => {
                Self::Rows(rows.slice(*offset, *len))
            }
            (&Self::Repeat { row, .. }, _) if !inner.has_nulls() => Self::Repeat {
                row,
                len: inner.len(),
            },
            _ => {
                let (outer, inner) = (self.to_indexes(), inner.to_indexes());
                let indexes = simd::gather(outer.values(), inner.values());
                Self::Rows(UInt32Array::new(
                    indexes.into(),
                    take_nulls(outer.nulls(), &inner),
                ))
            }
        }
    }

    pub fn apply_to_array(&self, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Slice { len, .. } if *len == array.len() => Ok(Arc::clone(array)),
            Self::Slice { offset, len } => Ok(array.slice(*offset, *len)),
            Self::Rows(rows) => take_rows(array, rows),
            &Self::Repeat { row, len } => Ok(downcast_primitive_array! {
                array => repeat_primitive(array, row as usize, len),
                _ => take_rows(array, &self.to_indexes())?,
            }),
        }
    }

    pub fn apply_to_batch(&self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let columns = batch
            .columns()
            .iter()
            .map(|column| self.apply_to_array(column));
        new_batch_with_row_count(
            batch.schema(),
            columns.collect::<Result<_, _>>()?,
            self.len(),
        )
    }
}

impl From<Vec<u32>> for Selection {
    fn from(rows: Vec<u32>) -> Self {
        Self::Rows(rows.into())
    }
}

/// Returns a mask of the rows where `condition` is true. NULL counts as false.
pub fn to_selection_mask(condition: &BooleanArray) -> BooleanBuffer {
    match condition.nulls() {
        Some(nulls) => condition.values() & nulls.inner(),
        None => condition.values().clone(),
    }
}

/// Sets each element of `values` that is NULL in `nulls` to `fill_value`.
pub fn fill_nulls<T: Copy>(values: &mut [T], nulls: Option<&NullBuffer>, fill_value: T) {
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        for row in simd::find_set_bits(&!nulls.inner()) {
            values[row as usize] = fill_value;
        }
    }
}

/// Splits `batch` into zero-copy slices of at most `max_row_count` rows.
pub fn split_batch(batch: RecordBatch, max_row_count: usize) -> impl Iterator<Item = RecordBatch> {
    chunk_ranges(batch.num_rows(), max_row_count).map(move |row_range| {
        match row_range.len() == batch.num_rows() {
            true => batch.clone(),
            false => batch.slice(row_range.start, row_range.len()),
        }
    })
}

fn take_primitive<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    indexes: &[u32],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let taken = PrimitiveArray::<T>::new(simd::gather(array.values(), indexes).into(), nulls);
    Arc::new(taken.with_data_type(array.data_type().clone()))
}

fn repeat_primitive<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    row: usize,
    len: usize,
) -> ArrayRef {
    let nulls = array.is_null(row).then(|| NullBuffer::new_null(len));
    let value = array.value(row);
    let values = simd::map(&vec![(); len], move |()| value);
    let repeated = PrimitiveArray::<T>::new(values.into(), nulls);
    Arc::new(repeated.with_data_type(array.data_type().clone()))
}

fn take_nulls(nulls: Option<&NullBuffer>, row_indexes: &UInt32Array) -> Option<NullBuffer> {
    let taken = nulls.filter(|nulls| nulls.null_count() > 0).map(|nulls| {
        let (bytes, offset, last) = (nulls.validity(), nulls.offset(), nulls.len() - 1);
        NullBuffer::new(simd::build_mask(row_indexes.values(), |row| {
            let bit = offset + (row as usize).min(last);
            bytes[bit / 8] >> (bit % 8) & 1 == 1
        }))
    });
    NullBuffer::union(taken.as_ref(), row_indexes.nulls())
}

/// Replaces indexes of `len` or more with 0 if `row_indexes` has NULLs, because some Arrow kernels
/// dereference the index in a NULL slot.
fn replace_out_of_bounds_indexes(row_indexes: &UInt32Array, len: usize) -> UInt32Array {
    let Some(nulls) = row_indexes.nulls() else {
        return row_indexes.clone();
    };
    let indexes = simd::map(row_indexes.values(), |row| {
        if (row as usize) < len { row } else { 0 }
    });
    UInt32Array::new(indexes.into(), Some(nulls.clone()))
}
