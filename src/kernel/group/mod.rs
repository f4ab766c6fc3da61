//! Assigns consecutive ids to the distinct rows of `GROUP BY` key columns.
//!
//! ```text
//! key columns --(column)--> i64 components --(layout)--> packed words --(table)--> group ids
//! ```
//!
//! `strings` replaces strings with integer ids. The packed key indexes an array if its range is
//! small, and is looked up in a `hash_index` otherwise.

mod column;
mod hash_index;
mod layout;
mod strings;
mod table;

pub use column::is_supported_key_type;
pub use strings::is_same_array;
pub use table::GroupTable;
