//! Parquet's `PLAIN` encoding, used by data pages and dictionary pages.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, UInt32Array, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{DataType, TimeUnit};
use bytes::Bytes;
use datafusion::common::Result;
use parquet::basic::{Encoding, Type};
use parquet::data_type::Int96;
use parquet::file::metadata::ColumnChunkMetaData;

use super::column::FileColumn;
use super::corrupt_file_error;
use crate::kernel::select::gather::take_rows;
use crate::kernel::simd;
use crate::kernel::simd::LengthPrefixedReader;

/// The physical representation of a column that `ChunkDecoder` supports.
#[derive(Clone)]
pub enum PlainDecoderKind {
    FixedWidth {
        width: usize,
        decode: DecodeFn,
        data_type: Arc<DataType>,
    },
    Strings {
        is_utf8: bool,
    },
}

/// Decodes `PLAIN` values of the given byte width to an Arrow buffer.
type DecodeFn = fn(&[u8], usize) -> Buffer;

impl PlainDecoderKind {
    /// Returns `None` if the chunk's type or one of its encodings requires `ArrowFallbackDecoder`.
    pub fn try_from_chunk(column: &FileColumn, chunk: &ColumnChunkMetaData) -> Option<Self> {
        use DataType::*;
        use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        // Java's writer lists BIT_PACKED for levels that a column does not have.
        let has_supported_levels =
            chunk.column_descr().max_def_level() == 0 || chunk.encodings_mask().is_set(RLE);
        #[expect(deprecated)]
        let is_supported = |encoding| {
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE | RLE_DICTIONARY)
                || (encoding == Encoding::BIT_PACKED && has_supported_levels)
        };
        let target_type = column.table_field.data_type();
        if !chunk.encodings().all(is_supported) || matches!(target_type, Dictionary(..)) {
            return None;
        }
        let data_type = match column.field.data_type() {
            Dictionary(_, values) => values.as_ref(),
            other => other,
        };
        let type_length = chunk.column_descr().type_length();
        let (width, decode): (usize, DecodeFn) = match (chunk.column_type(), data_type) {
            (Type::BYTE_ARRAY, Utf8 | LargeUtf8 | Utf8View) => {
                return Some(Self::Strings { is_utf8: true });
            }
            (Type::BYTE_ARRAY, Binary | LargeBinary | BinaryView) => {
                let is_utf8 = target_type.is_string();
                return Some(Self::Strings { is_utf8 });
            }
            (Type::INT32, Int32 | UInt32 | Date32 | Time32(_)) | (Type::FLOAT, Float32) => {
                (4, |bytes, _| decode_fixed_width(bytes, u32::from_le_bytes))
            }
            (Type::INT64, Int64 | UInt64 | Timestamp(..) | Time64(_) | Duration(_))
            | (Type::DOUBLE, Float64) => {
                (8, |bytes, _| decode_fixed_width(bytes, u64::from_le_bytes))
            }
            (Type::INT32, Int8 | UInt8) => (4, |b, _| {
                decode_fixed_width(b, |v| u32::from_le_bytes(v) as u8)
            }),
            (Type::INT32, Int16 | UInt16) => (4, |b, _| {
                decode_fixed_width(b, |v| u32::from_le_bytes(v) as u16)
            }),
            (Type::INT32, Decimal128(..)) => (4, |b, _| {
                decode_fixed_width(b, |v| i128::from(i32::from_le_bytes(v)))
            }),
            (Type::INT64, Decimal128(..)) => (8, |b, _| {
                decode_fixed_width(b, |v| i128::from(i64::from_le_bytes(v)))
            }),
            (Type::FIXED_LEN_BYTE_ARRAY, Decimal128(..)) if (1..=16).contains(&type_length) => {
                (type_length as usize, decode_big_endian_decimals)
            }
            (Type::INT96, Timestamp(TimeUnit::Microsecond, _)) => (12, |b, _| {
                decode_fixed_width(b, |v| decode_int96(v).to_micros())
            }),
            (Type::INT96, Timestamp(TimeUnit::Nanosecond, _)) => (12, |b, _| {
                decode_fixed_width(b, |v| decode_int96(v).to_nanos())
            }),
            _ => return None,
        };
        Some(Self::FixedWidth {
            width,
            decode,
            data_type: Arc::new(data_type.clone()),
        })
    }

    pub fn create_decoder(&self, bytes: Bytes) -> PlainDecoder {
        match self.clone() {
            Self::Strings { is_utf8 } => {
                PlainDecoder::Strings(LengthPrefixedReader::new(bytes.into()), is_utf8)
            }
            Self::FixedWidth {
                width,
                decode,
                data_type,
            } => PlainDecoder::FixedWidth(bytes, width, decode, data_type),
        }
    }
}

/// Decodes the remaining values of a page.
pub enum PlainDecoder {
    FixedWidth(Bytes, usize, DecodeFn, Arc<DataType>),
    Strings(LengthPrefixedReader, bool),
}

impl PlainDecoder {
    pub fn skip(&mut self, count: usize) -> Result<()> {
        match self {
            Self::FixedWidth(bytes, width, ..) => split_off_values(bytes, count, *width).map(drop),
            Self::Strings(strings, _) => Ok(strings.skip_strings(count)?),
        }
    }

    /// Reads the next `count` values and converts them to the table's type.
    pub fn read(&mut self, count: usize, column: &FileColumn) -> Result<ArrayRef> {
        match self {
            Self::FixedWidth(bytes, width, decode, data_type) => {
                let encoded = split_off_values(bytes, count, *width)?;
                decode_array(&encoded, *width, *decode, data_type, None, column)
            }
            Self::Strings(strings, is_utf8) => {
                column.convert_to_table_type(strings.read_strings(count, *is_utf8)?)
            }
        }
    }

    /// Consumes the next `count` values and returns those at `indices`, in the table's type. Of
    /// fixed-width values, only those are decoded. A NULL index yields NULL.
    pub fn read_at(
        &mut self,
        count: usize,
        indices: &UInt32Array,
        column: &FileColumn,
    ) -> Result<ArrayRef> {
        let Self::FixedWidth(bytes, width, decode, data_type) = self else {
            return Ok(take_rows(&self.read(count, column)?, indices)?);
        };
        let encoded = split_off_values(bytes, count, *width)?;
        let selected = gather_encoded_values(&encoded, *width, indices.values());
        decode_array(
            &selected,
            *width,
            *decode,
            data_type,
            indices.nulls(),
            column,
        )
    }
}

/// Decodes fixed-width values of `data_type` and converts them to the table's type.
fn decode_array(
    encoded: &[u8],
    width: usize,
    decode: DecodeFn,
    data_type: &DataType,
    nulls: Option<&NullBuffer>,
    column: &FileColumn,
) -> Result<ArrayRef> {
    if column.has_int96 && column.is_exact && has_nanoseconds(encoded) {
        return Err(column.nanosecond_precision_error());
    }
    let data = ArrayData::builder(data_type.clone())
        .len(encoded.len() / width)
        .nulls(nulls.cloned());
    column.convert_to_table_type(make_array(data.add_buffer(decode(encoded, width)).build()?))
}

/// Concatenates the `width`-byte values at `indices`. An out-of-bounds index yields the last value
/// or zeros.
fn gather_encoded_values(encoded: &[u8], width: usize, indices: &[u32]) -> Vec<u8> {
    match width {
        4 => simd::gather(encoded.as_chunks::<4>().0, indices).into_flattened(),
        8 => simd::gather(encoded.as_chunks::<8>().0, indices).into_flattened(),
        _ => {
            let mut output = vec![0; indices.len() * width];
            for (slot, &index) in output.chunks_exact_mut(width).zip(indices) {
                if let Some(value) = encoded.chunks_exact(width).nth(index as usize) {
                    slot.copy_from_slice(value);
                }
            }
            output
        }
    }
}

/// Whether any INT96 value, whose first 8 bytes count the nanoseconds of its day, is not a whole
/// number of microseconds.
fn has_nanoseconds(bytes: &[u8]) -> bool {
    let values = bytes.as_chunks::<12>().0.iter();
    let nanos = values.filter_map(|value| value.first_chunk().copied().map(i64::from_le_bytes));
    nanos.fold(false, |found, nanos| found | (nanos % 1000 != 0))
}

fn split_off_values(bytes: &mut Bytes, count: usize, width: usize) -> Result<Bytes> {
    match count.checked_mul(width) {
        Some(length) if length <= bytes.len() => Ok(bytes.split_to(length)),
        _ => Err(corrupt_file_error("a page has too few values")),
    }
}

#[inline(always)]
fn decode_fixed_width<const WIDTH: usize, T: arrow::datatypes::ArrowNativeType>(
    bytes: &[u8],
    decode: impl Fn([u8; WIDTH]) -> T,
) -> Buffer {
    Buffer::from_vec(simd::map(bytes.as_chunks().0, decode))
}

fn decode_big_endian_decimals(bytes: &[u8], width: usize) -> Buffer {
    let decode_decimal = |value: &[u8]| {
        let sign = i128::from(value[0] as i8);
        (value[1..].iter()).fold(sign, |high, &byte| high << 8 | i128::from(byte))
    };
    Buffer::from_vec(bytes.chunks_exact(width).map(decode_decimal).collect())
}

fn decode_int96(bytes: [u8; 12]) -> Int96 {
    let words = bytes.as_chunks().0;
    let word = |i: usize| u32::from_le_bytes(words[i]);
    let mut value = Int96::new();
    value.set_data(word(0), word(1), word(2));
    value
}
