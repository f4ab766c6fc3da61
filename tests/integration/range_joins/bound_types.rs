//! Converts small integers to values of each bound type, preserving their order.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Decimal256Array, Float32Array, Float64Array, Int8Array,
    Int64Array, StringArray, TimestampMicrosecondArray, UInt64Array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, i256};
use rand::prelude::*;

/// Every generated integer is in `-MAX_VALUE..=MAX_VALUE`.
pub const MAX_VALUE: i64 = 100;

#[derive(Clone, Copy, Debug)]
pub enum BoundType {
    /// The integers themselves, so that conditions can compute with them.
    Plain,
    Int8,
    /// With `i64::MIN` and `i64::MAX`.
    Int64,
    UInt64,
    /// With both NaNs, both infinities and both zeros.
    Float64,
    Float32,
    /// With the years 1 and 9999.
    Date,
    Timestamp,
    Decimal,
    /// With values that differ by more than 64 bits.
    WideDecimal,
    Decimal256,
    /// With equal prefixes, trailing NUL characters and the empty string.
    Text,
    LongText,
    Dictionary,
}

impl BoundType {
    pub const ALL: [Self; 14] = [
        Self::Plain,
        Self::Int8,
        Self::Int64,
        Self::UInt64,
        Self::Float64,
        Self::Float32,
        Self::Date,
        Self::Timestamp,
        Self::Decimal,
        Self::WideDecimal,
        Self::Decimal256,
        Self::Text,
        Self::LongText,
        Self::Dictionary,
    ];

    pub fn build_array(self, values: &[Option<i64>], rng: &mut StdRng) -> ArrayRef {
        fn convert<T>(values: &[Option<i64>], mut f: impl FnMut(i64) -> T) -> Vec<Option<T>> {
            values.iter().map(|value| value.map(&mut f)).collect()
        }
        let with_extremes = |[min, max]: [i64; 2], step: i64| {
            convert(values, |value| match value {
                MAX_VALUE => max,
                _ if value == -MAX_VALUE => min,
                _ => value * step,
            })
        };
        let mut to_float = |value: i64| {
            let magnitude = match MAX_VALUE - value.abs() {
                0 => f64::NAN,
                1 => f64::INFINITY,
                _ => value as f64 / 4.0,
            };
            let is_negative = value < 0 || value == 0 && rng.random();
            magnitude.copysign(if is_negative { -1.0 } else { 1.0 })
        };
        let build_strings = |padding: &str, data_type: DataType| {
            let format_value = |value: i64| {
                let offset = (value + MAX_VALUE) as usize;
                let suffix = "\0".repeat(offset % 2);
                match offset {
                    0 => String::new(),
                    _ => format!("é{:02}{padding}{}{suffix}", offset / 16, offset / 2 % 8),
                }
            };
            let strings = StringArray::from(convert(values, format_value));
            cast(&strings, &data_type).unwrap()
        };
        let build_decimals = |step: i128| -> ArrayRef {
            let decimals = convert(values, |value| i128::from(value) * step);
            Arc::new(Decimal128Array::from(decimals))
        };
        match self {
            Self::Plain => Arc::new(Int64Array::from(values.to_vec())),
            Self::Int8 => Arc::new(Int8Array::from(convert(values, |value| value as i8))),
            Self::Int64 => Arc::new(Int64Array::from(with_extremes([i64::MIN, i64::MAX], 1))),
            Self::UInt64 => Arc::new(UInt64Array::from(convert(values, |value| match value {
                MAX_VALUE => u64::MAX,
                _ => (value + MAX_VALUE) as u64,
            }))),
            Self::Float64 => Arc::new(Float64Array::from(convert(values, to_float))),
            Self::Float32 => Arc::new(Float32Array::from(convert(values, |value| {
                let double = to_float(value);
                (double as f32).copysign(if double.is_sign_negative() { -1.0 } else { 1.0 })
            }))),
            Self::Date => {
                let days = with_extremes([-719_162, 2_932_896], 7);
                Arc::new(Date32Array::from(convert(&days, |days| days as i32)))
            }
            Self::Timestamp => {
                let extremes = [-62_135_596_800_000_000, 253_402_300_799_999_999];
                Arc::new(TimestampMicrosecondArray::from(with_extremes(
                    extremes, 1_000_000,
                )))
            }
            Self::Decimal => build_decimals(25),
            Self::WideDecimal => build_decimals(10i128.pow(30) + 1),
            Self::Decimal256 => Arc::new(Decimal256Array::from(convert(values, i256::from))),
            Self::Text => build_strings("", DataType::Utf8View),
            Self::LongText => build_strings("longer than one sort key", DataType::Utf8),
            Self::Dictionary => {
                let [keys, values] = [DataType::Int32, DataType::Utf8].map(Box::new);
                build_strings("", DataType::Dictionary(keys, values))
            }
        }
    }
}
