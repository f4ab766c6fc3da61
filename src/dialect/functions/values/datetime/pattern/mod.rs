//! The patterns of Java's `DateTimeFormatter` that Spark accepts, in the `en-US` locale.

mod elements;
mod format;
mod parse;

pub use format::FormatPattern;
pub use parse::ParsePattern;
