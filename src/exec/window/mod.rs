//! Window functions over sorted input, evaluated for many window partitions at once.
//!
//! DataFusion's operators evaluate one row or one partition at a time.

mod aggregates;
mod frames;
mod function;
mod stream;

pub use stream::WindowEvaluator;
