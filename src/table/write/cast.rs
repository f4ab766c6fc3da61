//! Casts input columns to their declared types.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeStringArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::TimestampMicrosecondType;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use itertools::Itertools;

use super::WriteContext;
use crate::bucket::BucketHash;
use crate::table::definition::{Column, ColumnType};

/// Returns the data columns of `batch`, cast to the writer's types.
pub fn cast_data_columns(write_context: &WriteContext, batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = write_context
        .target
        .definition
        .split_columns()
        .0
        .iter()
        .zip(batch.columns());
    let spark_layout = write_context
        .target
        .layout
        .as_ref()
        .filter(|layout| layout.bucketing.bucket_hash == BucketHash::Spark);
    let arrays = columns.enumerate().map(|(index, (column, array))| {
        let array = cast_to_declared_type(column, array)?;
        Result::<_>::Ok(match column.column_type {
            // Spark pads CHAR values on read, and expects a row in the bucket of the padded value.
            ColumnType::Char(length)
                if spark_layout
                    .is_some_and(|bucket_layout| bucket_layout.columns.contains(&index)) =>
            {
                let pad = |text| format!("{text:0$}", length as usize);
                let padded = array.as_string::<i64>().iter().map(|text| text.map(pad));
                Arc::new(padded.collect::<LargeStringArray>())
            }
            _ => array,
        })
    });
    Ok(RecordBatch::try_new(
        Arc::clone(&write_context.schema),
        arrays.try_collect()?,
    )?)
}

/// Casts `array` to the storage type of `column`. Fails on a value that Hive would truncate or
/// replace with NULL.
pub fn cast_to_declared_type(column: &Column, array: &ArrayRef) -> Result<ArrayRef> {
    let Column {
        name, column_type, ..
    } = column;
    let stored_type = column_type.stored_type();
    if let (ColumnType::Timestamp, Some(micros)) = (
        column_type,
        array.as_primitive_opt::<TimestampMicrosecondType>(),
    ) {
        // Only the time zone annotation changes, so skip the cast's per-value calendar conversion.
        return Ok(Arc::new(micros.clone().with_data_type(stored_type)));
    }
    let strict = CastOptions {
        safe: false,
        ..Default::default()
    };
    let array = cast_with_options(array, &stored_type, &strict).map_err(|error| {
        exec_datafusion_err!("cannot cast column {name} to {column_type}: {error}")
    })?;
    if let ColumnType::Varchar(length) | ColumnType::Char(length) = *column_type {
        let is_too_long = |text: &&str| {
            text.len() > length as usize
                && text.trim_end_matches(' ').chars().count() > length as usize
        };
        if let Some(text) = array.as_string::<i64>().iter().flatten().find(is_too_long) {
            return exec_err!(
                "column {name} has type {column_type}, which is too short for '{text:.60}'"
            );
        }
    }
    Ok(array)
}
