//! Plans the expressions of the `hive` dialect with DataFusion's SQL planner.
//!
//! That planner has a hook for binary operators, which sees both operands and their schema, but
//! none for literals, casts, `CASE` or calls. So `lower` rewrites each of those as a custom binary
//! operator that names an `Operation`, and `planner` handles it. Every expression is thus typed by
//! Spark's rules, bottom-up, while the plan is built. Nothing revisits a finished plan, so a view or
//! a DataFrame keeps its meaning.

mod literals;
mod local_times;
mod lower;
mod operation;
mod planner;
mod relations;
mod results;
mod select_list;
mod state;

pub use local_times::convert_scanned_timestamps;
pub use lower::lower_expressions;
pub use results::{convert_query_output, convert_stored_values, convert_table_query};
pub use select_list::name_select_items;
pub use state::{apply_dialect, remove_dialect};
