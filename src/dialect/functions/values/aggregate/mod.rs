//! Aggregate and window functions.
//!
//! Most are placeholders with Spark's signature, which [`ExpandAggregates`] replaces with
//! expressions over DataFusion's own functions. The rest are in `summary`.

pub mod basic;
mod call;
mod expansion;
pub mod finalizers;
mod placeholder;
pub mod statistical;
mod summary;
pub mod window;

pub use expansion::ExpandAggregates;
