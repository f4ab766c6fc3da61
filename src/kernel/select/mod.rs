//! Turns matches into output rows: row pairs, match flags, grouping and gathering.

mod counting_sort;
pub mod gather;
pub mod match_bitmap;
pub mod pairs;

pub use counting_sort::{GroupedRows, counting_sort};
