//! Encodes the rows of one column of a stripe as streams.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Int64Type};
use datafusion::common::{Result, exec_err, not_impl_err};
use hashbrown::HashMap;
use itertools::Itertools;
use orc_rust::proto::column_encoding::Kind as Encoding;

use super::runs::{encode_bits, encode_bytes, encode_integers};
use crate::format::calendar::MICROS_PER_SECOND;
use crate::format::orc::decode::ORC_EPOCH_MICROS;
use crate::format::orc::protobuf::MessageBuilder;
use crate::format::orc::schema::Kind;
use crate::format::orc::stripe::StreamKind::{self, *};

/// Strings are dictionary-encoded if they have at least this many rows for each distinct value.
const MIN_ROWS_PER_ENTRY: usize = 4;

/// The code for a count of nanoseconds that is stored without three trailing zeros.
const MICROSECOND_CODE: i64 = 2;

/// Returns the ORC type for a column of `data_type`, or `None` if it cannot be written.
pub fn get_written_kind(data_type: &DataType) -> Option<Kind> {
    Some(match data_type {
        DataType::Boolean => Kind::Boolean,
        DataType::Int8 => Kind::Byte,
        DataType::Int16 => Kind::Short,
        DataType::Int32 => Kind::Int,
        DataType::Int64 | DataType::Timestamp(_, None) => Kind::Long,
        DataType::Float32 => Kind::Float,
        DataType::Float64 => Kind::Double,
        DataType::LargeUtf8 => Kind::String,
        DataType::LargeBinary => Kind::Binary,
        DataType::Date32 => Kind::Date,
        DataType::Timestamp(_, Some(_)) => Kind::Timestamp,
        _ => return None,
    })
}

pub fn require_written_kind(field: &Field) -> Result<Kind> {
    match get_written_kind(field.data_type()) {
        Some(kind) => Ok(kind),
        None => not_impl_err!(
            "column {} has a DECIMAL or nested type, which can be read but not written as ORC",
            field.name()
        ),
    }
}

pub struct EncodedColumn {
    /// Not yet compressed.
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    /// A `ColumnEncoding`.
    pub encoding: MessageBuilder,
    /// A `ColumnStatistics`, with the NULL count and the bounds of integers and dates.
    pub statistics: MessageBuilder,
}

/// Returns a `ColumnStatistics` without bounds.
pub fn encode_counts(row_count: u64, null_count: u64) -> MessageBuilder {
    MessageBuilder::default()
        .with_unsigned(1, row_count - null_count)
        .with_unsigned(10, (null_count > 0).into())
}

pub fn encode_column(field: &Field, array: &ArrayRef) -> Result<EncodedColumn> {
    let kind = require_written_kind(field)?;
    let mut statistics = encode_counts(array.len() as u64, array.null_count() as u64);
    let (mut encoding, mut dictionary_size) = (Encoding::Direct, 0);
    let mut streams = match kind {
        Kind::Boolean => vec![(Data, encode_bits(array.as_boolean().iter().flatten()))],
        Kind::Float => {
            let values = array.as_primitive::<Float32Type>().iter().flatten();
            vec![(Data, values.flat_map(f32::to_le_bytes).collect())]
        }
        Kind::Double => {
            let values = array.as_primitive::<Float64Type>().iter().flatten();
            vec![(Data, values.flat_map(f64::to_le_bytes).collect())]
        }
        Kind::String | Kind::Binary => {
            let bytes = cast(array, &DataType::LargeBinary)?;
            let values = bytes.as_binary::<i64>().iter().flatten().collect_vec();
            let byte_count: usize = values.iter().map(|value| value.len()).sum();
            let lengths = MessageBuilder::default().with_signed(3, byte_count as i64);
            statistics = statistics.with_bytes(4, lengths);
            match (kind == Kind::String)
                .then(|| build_dictionary(&values))
                .flatten()
            {
                Some((entries, keys)) => {
                    (encoding, dictionary_size) = (Encoding::DictionaryV2, entries.len());
                    let mut streams = encode_strings(DictionaryData, &entries);
                    streams.push((Data, encode_integers(&keys, false)));
                    streams
                }
                None => {
                    encoding = Encoding::DirectV2;
                    encode_strings(Data, &values)
                }
            }
        }
        _ => {
            let integers = cast(array, &DataType::Int64)?;
            let values = integers
                .as_primitive::<Int64Type>()
                .iter()
                .flatten()
                .collect_vec();
            let bounds = values.iter().minmax().into_option();
            if let Some((&min, &max)) = bounds.filter(|_| kind != Kind::Timestamp) {
                let bounds = MessageBuilder::default()
                    .with_signed(1, min)
                    .with_signed(2, max);
                statistics = statistics.with_bytes(if kind == Kind::Date { 7 } else { 2 }, bounds);
            }
            if kind != Kind::Byte {
                encoding = Encoding::DirectV2;
            }
            match kind {
                Kind::Byte => vec![(
                    Data,
                    encode_bytes(&values.iter().map(|&v| v as u8).collect_vec()),
                )],
                Kind::Timestamp => encode_timestamps(field.name(), &values)?,
                _ => vec![(Data, encode_integers(&values, true))],
            }
        }
    };
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        streams.insert(0, (Present, encode_bits(nulls.iter())));
    }
    let encoding = MessageBuilder::default().with_unsigned(1, encoding as u64);
    Ok(EncodedColumn {
        streams,
        encoding: encoding.with_unsigned(2, dictionary_size as u64),
        statistics,
    })
}

fn encode_strings(data_kind: StreamKind, values: &[&[u8]]) -> Vec<(StreamKind, Vec<u8>)> {
    let lengths = values.iter().map(|value| value.len() as i64).collect_vec();
    vec![
        (data_kind, values.concat()),
        (Length, encode_integers(&lengths, false)),
    ]
}

/// Returns the sorted distinct `values` and the index of each value among them, unless there are too
/// many.
fn build_dictionary<'a>(values: &[&'a [u8]]) -> Option<(Vec<&'a [u8]>, Vec<i64>)> {
    let (mut ids, mut keys) = (HashMap::new(), Vec::with_capacity(values.len()));
    for &value in values {
        let next_id = ids.len();
        keys.push(*ids.entry(value).or_insert(next_id));
        if ids.len() * MIN_ROWS_PER_ENTRY > values.len() {
            return None;
        }
    }
    let (mut entries, mut ranks) = (Vec::new(), vec![0; ids.len()]);
    for (entry, id) in ids.into_iter().sorted_unstable() {
        ranks[id] = entries.len() as i64;
        entries.push(entry);
    }
    (!entries.is_empty()).then(|| (entries, keys.into_iter().map(|id| ranks[id]).collect()))
}

fn encode_timestamps(column: &str, values: &[i64]) -> Result<Vec<(StreamKind, Vec<u8>)>> {
    let (mut all_seconds, mut all_nanos) = (Vec::new(), Vec::new());
    for value in values {
        let (seconds, micros) = (
            value.div_euclid(MICROS_PER_SECOND),
            value.rem_euclid(MICROS_PER_SECOND),
        );
        // Readers subtract a second from a negative count of seconds if there are milliseconds.
        let is_rounded_up = seconds < 0 && micros >= 1000;
        if is_rounded_up && seconds == -1 {
            return exec_err!(
                "column {column} has a timestamp with milliseconds in the last second of 1969, which ORC cannot represent"
            );
        }
        all_seconds.push(seconds + i64::from(is_rounded_up) - ORC_EPOCH_MICROS / MICROS_PER_SECOND);
        all_nanos.push(if micros == 0 {
            0
        } else {
            micros << 3 | MICROSECOND_CODE
        });
    }
    Ok(vec![
        (Data, encode_integers(&all_seconds, true)),
        (Secondary, encode_integers(&all_nanos, false)),
    ])
}
