//! Decides from zone maps which parts of a file cannot match a scan's filters.

mod casts;
mod pruner;

pub use casts::{has_unprunable_cast, is_unsafe_to_unwrap};
pub use pruner::{DynamicPruner, Pruner, PruningMetrics, PruningPredicates};
