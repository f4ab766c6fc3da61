//! Grouped aggregation on packed keys, dictionary-encoded input or a table's bucket layout.
//!
//! It uses DataFusion's accumulators, and replaces the assignment of rows to groups and the decimal
//! arithmetic in arguments.

mod aggregation;
mod aggregator;
mod arithmetic;
mod complete;
mod dictionary;
mod exec;
mod grouping_sets;
mod key_table;
mod partial;
mod sorted;

pub use aggregation::{Aggregation, GroupingStrategy, create_stage, supports_packed_keys};
pub use arithmetic::{as_decimal_arithmetic, evaluate_to_array};
pub use complete::aggregate_complete;
pub use exec::LocalAggregateExec;
pub use partial::aggregate_partial;
