//! Derives the column mapping, bucketing and ordering of each operator.

pub mod bucketing;
pub mod column_mapping;
