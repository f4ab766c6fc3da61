//! The operators: streams, memory, spilling and metrics.
//!
//! The three join operators differ in how they find the build rows for a probe batch. They share
//! the processing of matches, in [`join`]. As in DataFusion's hash join, the left input of a join
//! type is the *build* side and the right is the *probe* side.

pub mod aggregate;
pub mod bucket_join;
pub mod bucket_queue;
pub mod bucket_window;
mod grace;
pub mod join;
pub mod map_join;
mod replay;
pub mod shared;
mod sort;
pub mod specialized;
pub mod window;
