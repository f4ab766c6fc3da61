//! In-memory row sorting.
//!
//! The leading sort columns and the row index are packed into one integer, and those integers are
//! sorted. Only rows that the packed columns do not order are compared column by column.

mod codes;
mod indices;

pub use indices::sort_to_indices;
