//! The cardinality estimator: row counts, distinct counts and value ranges for each relational
//! operation.
//!
//! The planner applies these formulas to whole plans, and the operators report the results as
//! inexact DataFusion statistics. A wrong estimate affects only speed: a map join swaps its sides
//! or spills at run time.

mod column;
mod filter;
mod join;
mod relation;

pub use column::{ColumnEstimate, ValueRange};
pub use filter::{estimate_filter, forms_interval, is_range_predicate};
pub use join::{KeyMatch, estimate_join};
pub use relation::{CardinalityEstimate, estimate_build_cost, inherit_column_statistics};
