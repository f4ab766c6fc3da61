//! The engines' rules for reading a Parquet file.

use arrow::datatypes::TimeUnit;
use serde::{Deserialize, Serialize};

/// The rules that map a Parquet file's columns to table columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParquetDialect {
    /// Names match case-insensitively, values are converted exactly, and legacy dates are rebased.
    Hive,
    /// Like `Hive`, but top-level columns match by position (`parquet.column.index.access`).
    HiveByPosition,
    /// Names match exactly, and INT96 has the given unit.
    DataFusion(#[serde(with = "TimeUnitProto")] TimeUnit),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimeUnit")]
enum TimeUnitProto {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}
