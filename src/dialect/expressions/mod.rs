//! Builds typed logical expressions by Spark's rules.
//!
//! Each method of [`ExprBuilder`] takes finished operands and inserts every implicit cast, so the
//! result has its final type, and DataFusion's analyzer leaves its meaning unchanged. An operation
//! stays a built-in expression wherever that gives Spark's result, because pruning, runtime filters
//! and bucket alignment recognize only those.

mod arithmetic;
mod builder;
mod calls;
mod comparisons;
mod subscripts;
mod temporal;

pub use builder::ExprBuilder;
