//! Converts a key column to and from `i64` components.
//!
//! A string has one component, its id. Any other value has a NULL flag, its low 64 bits, and for a
//! 128-bit type its high 64 bits.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, BinaryViewType, DataType, StringViewType};
use arrow::error::ArrowError;

use super::strings::StringInterner;
use crate::kernel::select::gather::{decode_dictionary, fill_nulls, take_rows};
use crate::kernel::simd;

/// One `i64` per row, or `None` if all are 0.
pub type Component = Option<ScalarBuffer<i64>>;

pub fn is_supported_key_type(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Boolean | Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => true,
        Float16 | Decimal256(..) | Interval(_) => false,
        other => other.is_primitive(),
    }
}

pub enum ColumnEncoder {
    String(StringInterner<StringViewType>),
    Binary(StringInterner<BinaryViewType>),
    /// `null_value` replaces the low bits of NULL rows. It is a value of the column if possible,
    /// so that NULLs do not widen the value range.
    FixedWidth {
        null_value: Option<i64>,
    },
}

impl ColumnEncoder {
    pub fn new(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Utf8 | LargeUtf8 | Utf8View => Self::String(StringInterner::new()),
            Binary | LargeBinary | BinaryView => Self::Binary(StringInterner::new()),
            _ => Self::FixedWidth { null_value: None },
        }
    }

    /// Returns the components of `column`, which may be dictionary-encoded.
    pub fn encode(&mut self, column: &ArrayRef) -> Result<Vec<Component>, ArrowError> {
        let ids = match self {
            Self::String(interner) => interner.intern(column)?,
            Self::Binary(interner) => interner.intern(column)?,
            Self::FixedWidth { null_value } => {
                return Ok(encode_fixed_width(&decode_dictionary(column)?, null_value));
            }
        };
        Ok(vec![Some(simd::map(&ids, i64::from).into())])
    }

    pub fn into_decoder(self, data_type: DataType) -> ColumnDecoder {
        let strings = match self {
            Self::String(interner) => Some(interner.into_values()),
            Self::Binary(interner) => Some(interner.into_values()),
            Self::FixedWidth { .. } => None,
        };
        ColumnDecoder { data_type, strings }
    }

    pub fn string_count(&self) -> usize {
        match self {
            Self::String(interner) => interner.string_count(),
            Self::Binary(interner) => interner.string_count(),
            Self::FixedWidth { .. } => 0,
        }
    }

    pub fn allocated_bytes(&self) -> usize {
        match self {
            Self::String(interner) => interner.allocated_bytes(),
            Self::Binary(interner) => interner.allocated_bytes(),
            Self::FixedWidth { .. } => 0,
        }
    }
}

fn get_values<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn map_values<T: ArrowNativeType>(column: &ArrayRef, f: impl Fn(T) -> i64) -> ScalarBuffer<i64> {
    simd::map(&get_values(column), f).into()
}

fn encode_fixed_width(column: &ArrayRef, null_value: &mut Option<i64>) -> Vec<Component> {
    let width = column.data_type().primitive_width();
    let low_bits = match (column.data_type(), width) {
        // -0.0 and 0.0 are one group. NaNs are compared by their bits.
        (DataType::Float32, _) => map_values(column, |bits: i32| {
            i64::from(if bits == i32::MIN { 0 } else { bits })
        }),
        (DataType::Float64, _) => {
            map_values(column, |bits: i64| if bits == i64::MIN { 0 } else { bits })
        }
        (_, Some(1)) => map_values::<i8>(column, i64::from),
        (_, Some(2)) => map_values::<i16>(column, i64::from),
        (_, Some(4)) => map_values::<i32>(column, i64::from),
        (_, Some(8)) => get_values(column),
        (_, Some(_)) => map_values(column, |value: i128| value as i64),
        (_, None) => column.as_boolean().values().iter().map(i64::from).collect(),
    };
    let mut components = vec![None, Some(low_bits.clone())];
    if width == Some(16) {
        // The XOR with the sign makes this 0 for every value that fits in an `i64`.
        let get_high_bits = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
        components.push(Some(map_values(column, get_high_bits)));
    }
    if let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) {
        let first_value = nulls.valid_indices().next().map_or(0, |row| low_bits[row]);
        let fill_values = [1, *null_value.get_or_insert(first_value), 0];
        for (component, fill_value) in components.iter_mut().zip(fill_values) {
            let mut values = (component.take()).map_or_else(|| vec![0; nulls.len()], Vec::from);
            fill_nulls(&mut values, Some(nulls), fill_value);
            *component = Some(values.into());
        }
    }
    components
}

pub struct ColumnDecoder {
    data_type: DataType,
    strings: Option<ArrayRef>,
}

impl ColumnDecoder {
    /// Builds the column from the components that `next_component` returns in encoding order.
    pub fn decode(
        &self,
        mut next_component: impl FnMut() -> Vec<i64>,
    ) -> Result<ArrayRef, ArrowError> {
        if let Some(strings) = &self.strings {
            let ids = UInt32Array::from(simd::map(&next_component(), |id| id as u32));
            let column = take_rows(strings, &ids)?;
            return match *column.data_type() == self.data_type {
                true => Ok(column),
                false => cast(&column, &self.data_type),
            };
        }
        let nulls = NullBuffer::new(simd::build_mask(&next_component(), |flag| flag == 0));
        let low_bits = next_component();
        let values = match self.data_type.primitive_width() {
            Some(1) => Buffer::from_vec(simd::map(&low_bits, |value| value as i8)),
            Some(2) => Buffer::from_vec(simd::map(&low_bits, |value| value as i16)),
            Some(4) => Buffer::from_vec(simd::map(&low_bits, |value| value as i32)),
            Some(8) => Buffer::from_vec(low_bits),
            Some(_) => {
                let combine = |(low, high): (i64, i64)| i128::from(low) ^ i128::from(high) << 64;
                let pairs = low_bits.into_iter().zip(next_component());
                Buffer::from_vec(pairs.map(combine).collect())
            }
            None => simd::build_mask(&low_bits, |value| value != 0).into_inner(),
        };
        let data = ArrayData::builder(self.data_type.clone()).len(nulls.len());
        Ok(make_array(
            data.add_buffer(values).nulls(Some(nulls)).build()?,
        ))
    }
}
