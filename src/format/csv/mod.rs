//! CSV, as Spark's data source and Hive's `OpenCSVSerde` read it.
//!
//! Both differ from RFC 4180, and so from Arrow's reader: a line break ends a record even within
//! quotes, a backslash escapes, and a row may have extra fields.

mod encode;
mod fields;
mod format;
mod options;

pub use options::{CsvDialect, CsvFormat};
