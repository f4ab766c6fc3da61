//! Joins on ranges, on `OR`, and on conditions that no index applies to.

mod bound_types;
mod conditions;
mod operators;
mod queries;
