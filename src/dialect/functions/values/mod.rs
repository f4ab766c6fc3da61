//! The functions for dates, numbers, conditions, aggregates and windows.

mod aggregate;
mod arguments;
mod conditional;
mod datetime;
mod identity;
mod literal_typed;
mod math;
mod registry;
mod rewritten;

pub use aggregate::ExpandAggregates;
pub use registry::register_functions;
