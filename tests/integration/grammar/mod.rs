//! Hive's and Spark's query grammar, their forms of `INSERT`, and Hive's command line.

mod queries;
#[cfg(feature = "cli")]
mod shell;
mod writes;
