//! Conversions of a join's input and output columns.
//!
//! *Dictionary-encoded* here means `Dictionary(UInt32, _)`. The planner requests that type from
//! scans and joins when the consumer can work on dictionary keys. A join can emit any column in it
//! at no cost.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;

use crate::kernel::select::gather::{Selection, decode_dictionary, new_batch_with_row_count};
use crate::kernel::simd;

pub fn to_dictionary_type(value_type: &DataType) -> DataType {
    match is_dictionary_encoded(value_type) {
        true => value_type.clone(),
        false => DataType::Dictionary(Box::new(DataType::UInt32), Box::new(value_type.clone())),
    }
}

fn is_dictionary_encoded(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(key_type, _) if **key_type == DataType::UInt32)
}

/// Decodes the dictionary-encoded columns of `batch`, so that it can be buffered or spilled without
/// its dictionaries.
pub fn decode_dictionaries(batch: &RecordBatch) -> Result<RecordBatch> {
    if !batch
        .columns()
        .iter()
        .any(|column| is_dictionary_encoded(column.data_type()))
    {
        return Ok(batch.clone());
    }
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        let column = if is_dictionary_encoded(column.data_type()) {
            decode_dictionary(column)?
        } else {
            Arc::clone(column)
        };
        let nullable = field.is_nullable() || column.null_count() > 0;
        fields.push(
            field
                .as_ref()
                .clone()
                .with_data_type(column.data_type().clone())
                .with_nullable(nullable),
        );
        columns.push(column);
    }
    Ok(new_batch_with_row_count(
        Arc::new(Schema::new(fields)),
        columns,
        batch.num_rows(),
    )?)
}

/// Gathers `rows` of `column`, and dictionary-encodes or decodes them to match `target_type`.
pub fn select_rows(
    column: &ArrayRef,
    rows: &Selection,
    target_type: &DataType,
) -> Result<ArrayRef> {
    Ok(if column.data_type() == target_type {
        rows.apply_to_array(column)?
    } else if to_dictionary_type(column.data_type()) == *target_type {
        simd::build_dictionary_array(rows.to_indexes(), Arc::clone(column))?
    } else {
        arrow::compute::cast(
            &decode_dictionary(&rows.apply_to_array(column)?)?,
            target_type,
        )?
    })
}
