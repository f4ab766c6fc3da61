//! Writes Parquet files, and chooses their types, encodings and codec.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use itertools::Itertools;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, SortingColumn};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{ColumnPath, SchemaDescriptor, Type, TypePtr};

use crate::format::traits::{FileWriter, SortColumn};

/// The maximum number of rows that the choice of a column's encoding is based on.
const SAMPLE_ROW_COUNT: usize = 8192;

const MAX_ROW_GROUP_ROW_COUNT: usize = 1 << 20;

/// Creates a writer with version 1 pages, plain or dictionary encoding, and Snappy, which all
/// versions of Spark, Hive and Trino can read.
pub fn create_parquet_writer(
    sample: &RecordBatch,
    order: &[SortColumn],
    has_fixed_decimals: bool,
) -> Result<ArrowWriter<Vec<u8>>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(MAX_ROW_GROUP_ROW_COUNT))
        .set_sorting_columns(get_sorting_columns(sample.schema_ref(), order))
        // Without these keys, Hive reads dates in the Julian calendar and timestamps in its local
        // time zone.
        .set_key_value_metadata(Some(vec![
            KeyValue::new("writer.date.proleptic".into(), "true".to_owned()),
            KeyValue::new("writer.time.zone".into(), "UTC".to_owned()),
        ]));
    for (index, (field, array)) in sample
        .schema_ref()
        .fields()
        .iter()
        .zip(sample.columns())
        .enumerate()
    {
        if field.data_type().is_nested() {
            continue;
        }
        // The first rows of a sorted column cover only a narrow value range, so its threshold is
        // lower.
        let is_sorted = order.first().is_some_and(|key| key.column == index);
        if estimate_distinct_ratio(array)? > if is_sorted { 0.02 } else { 0.9 } {
            let column = ColumnPath::from(field.name().as_str());
            properties = properties.set_column_dictionary_enabled(column.clone(), false);
            // Snappy barely compresses plain-encoded numbers, and doubles the time of a merge join
            // on them.
            if field.data_type().is_primitive() {
                properties = properties.set_column_compression(column, Compression::UNCOMPRESSED);
            }
        }
    }
    let mut columns = ArrowSchemaConverter::new()
        .convert(sample.schema_ref())?
        .root_schema_ptr();
    if has_fixed_decimals {
        columns = with_fixed_decimals(&columns)?;
    }
    let options = ArrowWriterOptions::new()
        .with_parquet_schema(SchemaDescriptor::new(columns))
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(
        Vec::new(),
        sample.schema(),
        options,
    )?)
}

/// Returns the prefix of the sort order that the footer can record. It ends at a float key, because
/// Parquet does not order NaN, or at a key after a nested column, because `column_idx` counts leaf
/// columns.
fn get_sorting_columns(schema: &Schema, order: &[SortColumn]) -> Option<Vec<SortingColumn>> {
    let fields = schema.fields();
    let columns = order.iter().map_while(|key| {
        let has_flat_prefix = !fields[..key.column]
            .iter()
            .any(|field| field.data_type().is_nested());
        (has_flat_prefix && !fields[key.column].data_type().is_floating()).then_some(
            SortingColumn {
                column_idx: key.column as i32,
                descending: key.options.descending,
                nulls_first: key.options.nulls_first,
            },
        )
    });
    Some(columns.collect_vec()).filter(|columns| !columns.is_empty())
}

/// Returns the ratio of distinct to non-NULL values in the first [`SAMPLE_ROW_COUNT`] rows of
/// `array`.
fn estimate_distinct_ratio(array: &ArrayRef) -> Result<f64> {
    let sample = array.slice(0, array.len().min(SAMPLE_ROW_COUNT));
    let mut hashes = vec![0; sample.len()];
    create_hashes([&sample], &RandomState::default(), &mut hashes)?;
    let distinct_count = hashes.into_iter().collect::<hashbrown::HashSet<_>>().len();
    Ok(distinct_count as f64 / (sample.len() - sample.null_count()).max(1) as f64)
}

/// Returns `column` with its decimals as `FIXED_LEN_BYTE_ARRAY`, the only representation that Hive
/// reads before version 4.
fn with_fixed_decimals(column: &TypePtr) -> Result<TypePtr, ParquetError> {
    Ok(Arc::new(match column.as_ref() {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(with_fixed_decimals).try_collect()?,
        },
        &Type::PrimitiveType {
            ref basic_info,
            precision,
            scale,
            ..
        } if basic_info.converted_type() == ConvertedType::DECIMAL => {
            let magnitude_bits = 10u128.pow(precision as u32).ilog2() + 1;
            Type::primitive_type_builder(basic_info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
                .with_repetition(basic_info.repetition())
                .with_logical_type(basic_info.logical_type_ref().cloned())
                .with_length((magnitude_bits + 1).div_ceil(8) as i32)
                .with_precision(precision)
                .with_scale(scale)
                .build()?
        }
        other => other.clone(),
    }))
}

impl FileWriter for ArrowWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        ArrowWriter::write(self, batch)?;
        Ok(std::mem::take(self.inner_mut()))
    }

    fn memory_size(&self) -> usize {
        ArrowWriter::memory_size(self)
    }

    fn flush_if_above(&mut self, threshold_bytes: usize) -> Result<Vec<u8>> {
        if self.in_progress_size() > threshold_bytes {
            self.flush()?;
        }
        Ok(std::mem::take(self.inner_mut()))
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.into_inner()?)
    }
}
