//! JSON with one object for each row, as Spark's data source and Hive's `JsonSerDe` read it.
//!
//! `jiter` tokenizes it. Arrow's reader cannot match keys in any letter case, read an object as a
//! string, or have other map keys than strings.

mod encode;
mod format;
mod parse;

pub use format::JsonFormat;
