//! The statistics of stripes and row groups as zone maps.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Int64Array, StringViewArray, TimestampMicrosecondArray, UInt64Array,
};
use arrow::datatypes::DataType;
use orc_rust::proto::ColumnStatistics;

use super::file::OrcFile;
use super::schema::{Kind, OrcColumn};
use super::stripe::RowIndexes;
use crate::common::fields::is_char;
use crate::format::calendar::FIRST_GREGORIAN_DAY;
use crate::format::convert::cast_exactly;
use crate::format::statistics::ZoneMaps;

/// Timestamp bounds have only milliseconds, and are a second too low just before 1970.
pub const UTC_MARGIN_MILLIS: i64 = 1001;

/// The writer converted timestamp bounds to local time with its own time zone rules.
pub const ANY_ZONE_MARGIN_MILLIS: i64 = MILLIS_PER_DAY;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// The writer version that fixed the merging of bounds (HIVE-8732).
const FIRST_VERSION_WITH_VALID_BOUNDS: u32 = 1;

/// The version of the Java writer that introduced timestamp bounds in UTC (ORC-135). Its decimal
/// bounds are wrong (ORC-517).
const JAVA_VERSION_WITH_UTC_BOUNDS: u32 = 6;

pub enum Zones<'a> {
    Stripes(Range<usize>),
    RowGroups {
        indexes: Cow<'a, RowIndexes>,
        row_counts: Vec<u64>,
    },
}

pub struct OrcZoneMaps<'a> {
    pub file: &'a OrcFile,
    pub zones: Zones<'a>,
    /// The amount by which timestamp bounds are widened. If `None`, they are omitted, so that every
    /// bound of a primitive type is a value of its column.
    pub timestamp_margin_millis: Option<i64>,
}

#[derive(Clone, Copy)]
enum Bound {
    Min,
    Max,
}

impl Bound {
    fn select<T>(self, min: T, max: T) -> T {
        match self {
            Self::Min => min,
            Self::Max => max,
        }
    }
}

impl OrcZoneMaps<'_> {
    fn get_statistics(&self, column: &OrcColumn, zone: usize) -> Option<&ColumnStatistics> {
        match &self.zones {
            Zones::Stripes(stripes) => {
                (self.file.tail.stripe_statistics.get(stripes.start + zone)?).get(column.id)
            }
            Zones::RowGroups { indexes, .. } => {
                indexes.get(&column.id)?.get(zone)?.statistics.as_ref()
            }
        }
    }

    fn collect_bounds<'a, T, A: FromIterator<Option<T>>>(
        &'a self,
        column: &OrcColumn,
        get_bound: impl Fn(&'a ColumnStatistics) -> Option<T>,
    ) -> A {
        let get_zone_bound = |zone| {
            let statistics = self.get_statistics(column, zone)?;
            get_bound(statistics).filter(|_| statistics.number_of_values() > 0)
        };
        (0..self.zone_count()).map(get_zone_bound).collect()
    }

    /// Returns `None` unless the conversion to the table's type preserves the order of values.
    fn get_bounds(&self, column_index: usize, bound: Bound) -> Option<ArrayRef> {
        let (column, tail) = (self.file.get_column(column_index)?, &self.file.tail);
        let field = self.file.table_schema.field(column_index);
        let table_type = field.data_type();
        let java_version = tail.is_java_writer.then_some(tail.writer_version);
        if java_version.is_some_and(|version| version < FIRST_VERSION_WITH_VALID_BOUNDS) {
            return None;
        }
        let needs_no_rebase =
            |day: i64| !tail.is_hybrid_calendar || day >= FIRST_GREGORIAN_DAY.into();
        let get_integer = |statistics: &ColumnStatistics| {
            let integers = statistics.int_statistics.as_ref()?;
            bound.select(integers.minimum, integers.maximum)
        };
        let is_exact_number = table_type.is_integer() || table_type.is_decimal();
        let bounds: ArrayRef = match (column.kind, table_type) {
            _ if column.data_type.is_integer() && is_exact_number => {
                Arc::new(self.collect_bounds::<_, Int64Array>(column, get_integer))
            }
            (Kind::Long, _) if &column.data_type == table_type => {
                Arc::new(self.collect_bounds::<_, TimestampMicrosecondArray>(column, get_integer))
            }
            (Kind::Date, DataType::Date32) => {
                Arc::new(self.collect_bounds::<_, Date32Array>(column, |statistics| {
                    let days = statistics.date_statistics.as_ref()?;
                    let day = bound.select(days.minimum, days.maximum)?;
                    needs_no_rebase(day.into()).then_some(day)
                }))
            }
            (Kind::Decimal, DataType::Decimal128(..))
                if java_version != Some(JAVA_VERSION_WITH_UTC_BOUNDS) =>
            {
                Arc::new(
                    self.collect_bounds::<_, StringViewArray>(column, |statistics| {
                        let decimals = statistics.decimal_statistics.as_ref()?;
                        bound
                            .select(&decimals.minimum, &decimals.maximum)
                            .as_deref()
                    }),
                )
            }
            (Kind::String | Kind::Varchar, DataType::Utf8View) if !is_char(field) => Arc::new(
                self.collect_bounds::<_, StringViewArray>(column, |statistics| {
                    let strings = statistics.string_statistics.as_ref()?;
                    bound.select(&strings.minimum, &strings.maximum).as_deref()
                }),
            ),
            (Kind::Timestamp | Kind::TimestampInstant, DataType::Timestamp(..))
                if java_version.is_none_or(|version| version >= JAVA_VERSION_WITH_UTC_BOUNDS) =>
            {
                let margin = self.timestamp_margin_millis?;
                let get_micros = |statistics: &ColumnStatistics| {
                    let times = statistics.timestamp_statistics.as_ref()?;
                    let millis = bound.select(times.minimum_utc, times.maximum_utc)?;
                    let millis = millis.checked_add(bound.select(-margin, margin))?;
                    (millis.checked_mul(1000))
                        .filter(|_| needs_no_rebase(millis.div_euclid(MILLIS_PER_DAY)))
                };
                Arc::new(self.collect_bounds::<_, TimestampMicrosecondArray>(column, get_micros))
            }
            _ => return None,
        };
        cast_exactly(&bounds, table_type).ok()
    }
}

impl ZoneMaps for OrcZoneMaps<'_> {
    fn zone_count(&self) -> usize {
        match &self.zones {
            Zones::Stripes(stripes) => stripes.len(),
            Zones::RowGroups { row_counts, .. } => row_counts.len(),
        }
    }

    fn get_min_values(&self, column: usize) -> Option<ArrayRef> {
        self.get_bounds(column, Bound::Min)
    }

    fn get_max_values(&self, column: usize) -> Option<ArrayRef> {
        self.get_bounds(column, Bound::Max)
    }

    fn get_null_counts(&self, column: usize) -> Option<UInt64Array> {
        if self.file.is_missing(column) {
            return Some(self.get_row_counts());
        }
        let column = (self.file.get_column(column)).filter(|column| column.children.is_empty())?;
        let count_nulls = |(zone, row_count): (usize, &u64)| {
            let statistics = self.get_statistics(column, zone)?;
            let null_count = row_count.checked_sub(statistics.number_of_values?)?;
            // Writers disagree on whether NULLs are values, so the flag must confirm the count.
            (statistics.has_null? == (null_count > 0)).then_some(null_count)
        };
        let row_counts = self.get_row_counts();
        Some(
            row_counts
                .values()
                .iter()
                .enumerate()
                .map(count_nulls)
                .collect(),
        )
    }

    fn get_row_counts(&self) -> UInt64Array {
        match &self.zones {
            Zones::Stripes(stripes) => {
                let stripes = &self.file.tail.stripes[stripes.clone()];
                UInt64Array::from_iter_values(stripes.iter().map(|stripe| stripe.row_count as u64))
            }
            Zones::RowGroups { row_counts, .. } => row_counts.clone().into(),
        }
    }
}
