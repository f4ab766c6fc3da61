//! Decodes a column of any type: its NULLs, and then the values of the other rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, MapArray, PrimitiveArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::*;
use datafusion::common::{Result, exec_err};

use super::bytes::{BitDecoder, ByteDecoder};
use super::decimals::DecimalDecoder;
use super::integers::{IntegerDecoder, MAX_PREALLOCATED_COUNT};
use super::strings::{StringDecoder, insert_nulls, read_offsets};
use super::timestamps::TimestampDecoder;
use crate::format::byte_source::ByteSource;
use crate::format::calendar::{FIRST_GREGORIAN_DAY, rebase_day};
use crate::format::orc::error::corrupt_file_error;
use crate::format::orc::schema::{Kind, OrcColumn};
use crate::format::orc::stream::StreamReader;
use crate::format::orc::stripe::{StreamKind, StreamLocations, StripeLayout};
use crate::format::orc::tail::FileTail;
use crate::format::values::ColumnValues;
use crate::kernel::simd;

/// The streams of one stripe that may be read.
pub struct StripeStreams {
    pub tail: Arc<FileTail>,
    pub layout: StripeLayout,
    pub source: ByteSource,
    pub locations: StreamLocations,
}

impl StripeStreams {
    fn open(&self, column: &OrcColumn, kind: StreamKind) -> StreamReader {
        let location = self.locations.get(&(column.id, kind)).cloned();
        StreamReader::new(&self.source, self.tail.codec, location.unwrap_or_default())
    }
}

pub struct ColumnDecoder {
    data_type: DataType,
    /// `None` if the stripe has no NULL in this column.
    validity: Option<BitDecoder>,
    values: ValueDecoder,
    children: Vec<ColumnDecoder>,
}

enum ValueDecoder {
    Boolean(BitDecoder),
    Byte(ByteDecoder),
    Integer(IntegerDecoder),
    HybridDate(IntegerDecoder),
    Float(StreamReader),
    Decimal(DecimalDecoder),
    Timestamp(Box<TimestampDecoder>),
    String(StringDecoder),
    Dictionary(IntegerDecoder, ArrayRef),
    /// The lengths of lists or maps.
    Collection(IntegerDecoder),
    Struct,
}

impl ColumnDecoder {
    /// `column` must have passed [`OrcColumn::check_supported`].
    pub fn new(streams: &StripeStreams, column: &OrcColumn) -> Result<Self> {
        use StreamKind::{Data, DictionaryData, Length, Present, Secondary};
        let layout = streams.layout.get_column_layout(column)?;
        let open = |kind| streams.open(column, kind);
        let open_signed = |kind| IntegerDecoder::new(open(kind), layout.is_rle_v2, true);
        let open_unsigned = |kind| IntegerDecoder::new(open(kind), layout.is_rle_v2, false);
        let open_strings = |kind| StringDecoder {
            bytes: open(kind),
            lengths: open_unsigned(Length),
        };
        let values = match (column.kind, &column.data_type) {
            (_, data_type) if let Some(size) = layout.dictionary_size => {
                let dictionary = open_strings(DictionaryData).read(size, None, data_type)?;
                ValueDecoder::Dictionary(open_unsigned(Data), dictionary)
            }
            (Kind::Boolean, _) => ValueDecoder::Boolean(BitDecoder::new(open(Data))),
            (Kind::Byte, _) => ValueDecoder::Byte(ByteDecoder::new(open(Data))),
            (Kind::Date, _) if streams.tail.is_hybrid_calendar => {
                ValueDecoder::HybridDate(open_signed(Data))
            }
            (Kind::Short | Kind::Int | Kind::Long | Kind::Date, _) => {
                ValueDecoder::Integer(open_signed(Data))
            }
            (Kind::Float | Kind::Double, _) => ValueDecoder::Float(open(Data)),
            (_, &DataType::Decimal128(precision, scale)) => ValueDecoder::Decimal(DecimalDecoder {
                digits: open(Data),
                scales: open_signed(Secondary),
                precision,
                scale,
            }),
            (Kind::Timestamp | Kind::TimestampInstant, _) => {
                let zone_id = match column.kind {
                    Kind::Timestamp => streams.layout.writer_zone.as_str(),
                    _ => "",
                };
                let (seconds, nanos) = (open_signed(Data), open_unsigned(Secondary));
                let decoder = TimestampDecoder::new(seconds, nanos, zone_id, &streams.tail)?;
                ValueDecoder::Timestamp(Box::new(decoder))
            }
            (Kind::List | Kind::Map, _) => ValueDecoder::Collection(open_unsigned(Length)),
            (Kind::Struct, _) => ValueDecoder::Struct,
            _ => ValueDecoder::String(open_strings(Data)),
        };
        let has_nulls = streams.locations.contains_key(&(column.id, Present));
        let children = column
            .children
            .iter()
            .map(|child| Self::new(streams, child));
        Ok(Self {
            data_type: column.data_type.clone(),
            validity: has_nulls.then(|| BitDecoder::new(open(Present))),
            values,
            children: children.collect::<Result<_>>()?,
        })
    }

    /// Replaces the dictionary, if there is one, with the result of `convert`.
    pub fn convert_dictionary(
        &mut self,
        convert: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<()> {
        if let ValueDecoder::Dictionary(_, dictionary) = &mut self.values {
            *dictionary = convert(dictionary)?;
        }
        Ok(())
    }

    pub fn read(&mut self, row_count: usize) -> Result<ColumnValues> {
        let (count, nulls) = self.read_nulls(row_count)?;
        let data_type = &self.data_type;
        if count == 0 {
            return Ok(ColumnValues::Plain(new_null_array(data_type, row_count)));
        }
        let array = match &mut self.values {
            ValueDecoder::Dictionary(keys, dictionary) => {
                let keys = keys.read(count, |key| key as u32)?;
                if simd::find_max(&keys) as usize >= dictionary.len() {
                    return Err(corrupt_file_error("a dictionary key is out of bounds"));
                }
                let keys = insert_nulls(keys, nulls.as_ref());
                return Ok(ColumnValues::Dictionary {
                    dictionary_keys: UInt32Array::new(keys.into(), nulls),
                    dictionary: Arc::clone(dictionary),
                });
            }
            ValueDecoder::Boolean(bits) => {
                insert_null_rows(Arc::new(BooleanArray::new(bits.read(count)?, None)), nulls)?
            }
            ValueDecoder::Byte(bytes) => {
                build_array::<Int8Type>(bytemuck::cast_vec(bytes.read(count)?), nulls, data_type)
            }
            ValueDecoder::Integer(integers) => read_integers(integers, count, nulls, data_type)?,
            ValueDecoder::HybridDate(integers) => {
                let mut days = integers.read(count, |day| day as i32)?;
                if (days.iter()).fold(false, |is_old, &day| is_old | (day < FIRST_GREGORIAN_DAY)) {
                    days.iter_mut().for_each(|day| *day = rebase_day(*day));
                }
                build_array::<Date32Type>(days, nulls, data_type)
            }
            ValueDecoder::Float(stream) if data_type == &DataType::Float32 => {
                let values = read_floats(stream, count, f32::from_le_bytes)?;
                build_array::<Float32Type>(values, nulls, data_type)
            }
            ValueDecoder::Float(stream) => {
                let values = read_floats(stream, count, f64::from_le_bytes)?;
                build_array::<Float64Type>(values, nulls, data_type)
            }
            ValueDecoder::Decimal(decimals) => {
                build_array::<Decimal128Type>(decimals.read(count)?, nulls, data_type)
            }
            ValueDecoder::Timestamp(timestamps) => {
                build_array::<TimestampMicrosecondType>(timestamps.read(count)?, nulls, data_type)
            }
            ValueDecoder::String(strings) => strings.read(count, nulls, data_type)?,
            ValueDecoder::Collection(lengths) => {
                let offsets = read_offsets(lengths, count, nulls.as_ref())?;
                self.read_collections(&offsets, nulls)?
            }
            ValueDecoder::Struct => {
                let fields = match data_type {
                    DataType::Struct(fields) => fields.clone(),
                    _ => Fields::empty(),
                };
                let children = self.read_children(count)?;
                let structs = StructArray::try_new_with_length(fields, children, None, count)?;
                insert_null_rows(Arc::new(structs), nulls)?
            }
        };
        Ok(ColumnValues::Plain(array))
    }

    pub fn skip(&mut self, row_count: usize) -> Result<()> {
        let (mut count, _) = self.read_nulls(row_count)?;
        match &mut self.values {
            ValueDecoder::Boolean(bits) => drop(bits.read(count)?),
            ValueDecoder::Byte(bytes) => drop(bytes.read(count)?),
            ValueDecoder::Integer(integers)
            | ValueDecoder::HybridDate(integers)
            | ValueDecoder::Dictionary(integers, _) => integers.skip(count)?,
            ValueDecoder::Float(stream) => {
                let width = self.data_type.primitive_width().unwrap_or(1);
                stream.visit_elements(count, width, |_| {})?;
            }
            ValueDecoder::Decimal(decimals) => decimals.skip(count)?,
            ValueDecoder::Timestamp(timestamps) => timestamps.skip(count)?,
            ValueDecoder::String(strings) => strings.skip(count)?,
            ValueDecoder::Collection(lengths) => count = lengths.skip_lengths(count)?,
            ValueDecoder::Struct => {}
        }
        self.children
            .iter_mut()
            .try_for_each(|child| child.skip(count))
    }

    /// Moves to the first row of `row_group`.
    pub fn seek(&mut self, row_group: usize) -> Result<()> {
        if let Some(validity) = &mut self.validity {
            validity.seek(row_group)?;
        }
        match &mut self.values {
            ValueDecoder::Boolean(bits) => bits.seek(row_group)?,
            ValueDecoder::Byte(bytes) => _ = bytes.seek(row_group)?,
            ValueDecoder::Integer(integers)
            | ValueDecoder::HybridDate(integers)
            | ValueDecoder::Dictionary(integers, _)
            | ValueDecoder::Collection(integers) => integers.seek(row_group)?,
            ValueDecoder::Float(stream) => _ = stream.seek(row_group)?,
            ValueDecoder::Decimal(decimals) => decimals.seek(row_group)?,
            ValueDecoder::Timestamp(timestamps) => timestamps.seek(row_group)?,
            ValueDecoder::String(strings) => strings.seek(row_group)?,
            ValueDecoder::Struct => {}
        }
        self.children
            .iter_mut()
            .try_for_each(|child| child.seek(row_group))
    }

    /// Returns the number of the next `row_count` rows that have a value, and their NULLs.
    fn read_nulls(&mut self, row_count: usize) -> Result<(usize, Option<NullBuffer>)> {
        let Some(validity) = &mut self.validity else {
            return Ok((row_count, None));
        };
        let nulls = NullBuffer::new(validity.read(row_count)?);
        let null_count = nulls.null_count();
        Ok((row_count - null_count, (null_count > 0).then_some(nulls)))
    }

    fn read_children(&mut self, count: usize) -> Result<Vec<ArrayRef>> {
        let children = self.children.iter_mut();
        children
            .map(|child| child.read(count)?.to_plain())
            .collect()
    }

    fn read_collections(&mut self, offsets: &[i64], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let Ok(element_count) = i32::try_from(offsets[offsets.len() - 1]) else {
            return exec_err!(
                "a batch of arrays or maps has more than {} elements",
                i32::MAX
            );
        };
        let offsets = OffsetBuffer::new(offsets.iter().map(|&offset| offset as i32).collect());
        let children = self.read_children(element_count as usize)?;
        Ok(match (&self.data_type, &children[..]) {
            (DataType::List(element), [values]) => {
                let (element, values) = (Arc::clone(element), Arc::clone(values));
                Arc::new(ListArray::try_new(element, offsets, values, nulls)?)
            }
            (DataType::Map(entry, _), _) if let DataType::Struct(pair) = entry.data_type() => {
                let entries = StructArray::try_new(pair.clone(), children, None)?;
                Arc::new(MapArray::try_new(
                    Arc::clone(entry),
                    offsets,
                    entries,
                    nulls,
                    false,
                )?)
            }
            _ => return Err(corrupt_file_error("its type tree is invalid")),
        })
    }
}

fn read_integers(
    integers: &mut IntegerDecoder,
    count: usize,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    macro_rules! read_as {
        ($arrow_type:ty) => {
            build_array::<$arrow_type>(integers.read(count, |value| value as _)?, nulls, data_type)
        };
    }
    Ok(match data_type {
        DataType::Int16 => read_as!(Int16Type),
        DataType::Int32 => read_as!(Int32Type),
        DataType::Date32 => read_as!(Date32Type),
        DataType::Int64 => read_as!(Int64Type),
        _ => read_as!(TimestampMicrosecondType),
    })
}

fn read_floats<T, const WIDTH: usize>(
    stream: &mut StreamReader,
    count: usize,
    from_bytes: impl Fn([u8; WIDTH]) -> T,
) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(count.min(MAX_PREALLOCATED_COUNT));
    stream.visit_elements(count, WIDTH, |bytes| {
        values.extend(bytes.as_chunks().0.iter().map(|&value| from_bytes(value)));
    })?;
    Ok(values)
}

/// `values` has an element for each row that is not NULL.
fn build_array<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    let values = insert_nulls(values, nulls.as_ref());
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

/// Like [`insert_nulls`], for an array of any type.
fn insert_null_rows(values: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if nulls.is_none() {
        return Ok(values);
    }
    let indices = insert_nulls((0..values.len() as u32).collect(), nulls.as_ref());
    Ok(take(
        &values,
        &UInt32Array::new(indices.into(), nulls),
        None,
    )?)
}
