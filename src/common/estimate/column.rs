//! The estimated distribution of one column's values.

use arrow::datatypes::DataType;
use datafusion::common::{ColumnStatistics, ScalarValue};

/// Assumed decoded size of a variable-width value: a 16-byte view plus out-of-line data.
const VARIABLE_WIDTH_BYTES: usize = 32;

/// An inclusive range of numbers, dates or timestamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub min: f64,
    pub max: f64,
    /// The difference between adjacent values of the type, or 0 for floats.
    pub step: f64,
}

impl ValueRange {
    /// Returns the range that contains only `value`, or `None` if it is NULL or not numeric.
    pub fn from_value(value: &ScalarValue) -> Option<Self> {
        use ScalarValue::*;
        let (units, scale) = match *value {
            Float32(Some(number)) => return Self::from_number(number.into(), 0.0),
            Float64(Some(number)) => return Self::from_number(number, 0.0),
            Int8(Some(number)) => (number.into(), 0),
            Int16(Some(number)) => (number.into(), 0),
            Int32(Some(number)) | Date32(Some(number)) => (number.into(), 0),
            UInt8(Some(number)) => (number.into(), 0),
            UInt16(Some(number)) => (number.into(), 0),
            UInt32(Some(number)) => (number.into(), 0),
            UInt64(Some(number)) => (number as f64, 0),
            Int64(Some(number))
            | Date64(Some(number))
            | TimestampSecond(Some(number), _)
            | TimestampMillisecond(Some(number), _)
            | TimestampMicrosecond(Some(number), _)
            | TimestampNanosecond(Some(number), _) => (number as f64, 0),
            Decimal32(Some(units), _, scale) => (units.into(), scale),
            Decimal64(Some(units), _, scale) => (units as f64, scale),
            Decimal128(Some(units), _, scale) => (units as f64, scale),
            _ => return None,
        };
        let step = 10f64.powi(-i32::from(scale));
        Self::from_number(units * step, step)
    }

    fn from_number(number: f64, step: f64) -> Option<Self> {
        number.is_finite().then_some(Self {
            min: number,
            max: number,
            step,
        })
    }

    pub fn from_bounds(min: &ScalarValue, max: &ScalarValue) -> Option<Self> {
        let range = Self {
            max: Self::from_value(max)?.max,
            ..Self::from_value(min)?
        };
        (range.min <= range.max).then_some(range)
    }

    /// The number of values of the type in the range. Infinite for floats.
    pub fn count_values(&self) -> f64 {
        match self.max > self.min {
            true => ((self.max - self.min) / self.step).round() + 1.0,
            false => 1.0,
        }
    }

    /// Returns the part within `min..=max`, and the fraction of the values that it contains.
    pub fn restrict(&self, min: f64, max: f64) -> (Self, f64) {
        let (min, max) = (min.max(self.min), max.min(self.max));
        let length = self.max - self.min + self.step;
        match min <= max {
            true if length > 0.0 => (Self { min, max, ..*self }, (max - min + self.step) / length),
            true => (*self, 1.0),
            false => (*self, 0.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnEstimate {
    /// An upper bound on the distinct values that the source table has in `range`. Filters on
    /// other columns do not reduce it, so that it remains the domain of a join key.
    pub domain_size: f64,
    /// The smallest row count of any relation that the column has passed through. It bounds the
    /// distinct count, jointly for all columns with the same value.
    pub min_row_count: f64,
    pub range: Option<ValueRange>,
    /// Whether the values spread over all of `range`. After a filter on another column, they may
    /// be anywhere in it.
    pub is_range_tight: bool,
    /// Whether the source has each value of the domain once.
    pub is_key: bool,
    pub null_fraction: f64,
    /// Decoded bytes per value.
    pub width: f64,
}

impl ColumnEstimate {
    /// A column of `row_count` values about which only `data_type` is known.
    pub fn new_unknown(data_type: &DataType, row_count: f64) -> Self {
        let max_value_count = if *data_type == DataType::Boolean {
            2.0
        } else {
            f64::INFINITY
        };
        Self {
            domain_size: row_count.clamp(1.0, max_value_count),
            min_row_count: row_count.max(1.0),
            range: None,
            is_range_tight: true,
            is_key: false,
            null_fraction: 0.0,
            width: data_type.primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES) as f64,
        }
    }

    pub fn from_statistics(
        statistics: &ColumnStatistics,
        data_type: &DataType,
        row_count: f64,
    ) -> Self {
        let unknown = Self::new_unknown(data_type, row_count);
        let bounds = statistics
            .min_value
            .get_value()
            .zip(statistics.max_value.get_value());
        let range = bounds.and_then(|(min, max)| ValueRange::from_bounds(min, max));
        // File footers rarely have distinct counts, so the range usually bounds the domain.
        let distinct_count = statistics
            .distinct_count
            .get_value()
            .map(|&count| count as f64);
        let value_count = distinct_count.or(range.map(|range| range.count_values()));
        let null_count = statistics
            .null_count
            .get_value()
            .map_or(0.0, |&count| count as f64);
        Self {
            domain_size: value_count
                .unwrap_or(f64::INFINITY)
                .clamp(1.0, unknown.domain_size),
            range,
            is_key: value_count == Some(row_count),
            width: match statistics.byte_size.get_value() {
                Some(&bytes) if data_type.primitive_width().is_none() && row_count > 0.0 => {
                    bytes as f64 / row_count
                }
                _ => unknown.width,
            },
            null_fraction: (null_count / row_count.max(1.0)).min(1.0),
            ..unknown
        }
    }

    /// Estimates the number of distinct values.
    pub fn count_distinct(&self) -> f64 {
        match self.is_key {
            true => self.domain_size.min(self.min_row_count),
            // The expected number of distinct values in uniform draws from the domain.
            false => {
                (self.domain_size * -(-self.min_row_count / self.domain_size).exp_m1()).max(1.0)
            }
        }
    }

    /// Removes the values outside of `min..=max`. Returns the fraction of the non-NULL values that
    /// remain, or `None` if the range is unknown.
    pub fn restrict_range(&mut self, min: f64, max: f64) -> Option<f64> {
        let (range, fraction) = self.range?.restrict(min, max);
        self.range = Some(range);
        self.domain_size = (self.domain_size * fraction).max(1.0);
        Some(fraction)
    }
}
