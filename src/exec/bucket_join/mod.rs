//! Joins of compatibly bucketed tables, in which equal keys already share a partition.

mod cursor;
mod exec;
mod map;
mod merge;

pub use map::{BucketMapJoinExec, MapEach};
pub use merge::{MergeEach, SortMergeBucketJoinExec};

pub use exec::BucketJoinExec;
pub use exec::BucketMapping;
#[cfg(feature = "distributed")]
pub use exec::Strategy;
