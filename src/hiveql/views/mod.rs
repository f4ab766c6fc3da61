//! Plans the stored query of a [`View`](crate::table::view::View) of any catalog.

mod columns;
mod query_planner;
mod scope;
mod settings;
mod time_zone;

pub use columns::derive_columns;
pub use query_planner::ViewScanPlanner;
pub use scope::{SourceKind, plan_view_query, register_view_expander};
pub use settings::{capture_definition, get_view_name};
