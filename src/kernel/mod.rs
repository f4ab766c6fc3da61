//! Keys, tables, probing, merging and gathering over Arrow arrays.
//!
//! A probe batch's key columns are encoded as [`key::Keys`]. An [`index::KeyIndex`] looks up their
//! entries in a [`table::JoinTable`], [`select::pairs`] expands the entries to matching row pairs,
//! and [`select::gather`] copies those rows to the output.

pub mod decimal;
pub mod filter_order;
pub mod group;
pub mod index;
pub mod key;
pub mod min_max;
pub mod parallelism;
pub mod range;
pub mod select;
pub mod simd;
pub mod sort;
pub mod substring;
pub mod table;
