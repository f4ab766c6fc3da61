//! Join tables, which map a key to its entry: the index of one build row with that key.

mod bloom;
mod entry;
pub mod hashbrown_table;
pub mod indirect_key;
pub mod inline_key;
mod join_table;
mod perfect_hash;
mod sorted;

pub use entry::{LookupMode, MAX_BUILD_ROWS, MISS};
pub use join_table::JoinTable;
pub use perfect_hash::max_dense_range;
pub use sorted::gallop_search;
