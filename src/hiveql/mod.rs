//! Translates Hive and Spark statements into DataFusion plans and warehouse calls.
//!
//! A [`Script`] yields one [`Statement`] at a time, after variable substitution. Each statement
//! passes through four phases, and no phase depends on a later one:
//!
//! | Phase | Input | Output |
//! | --- | --- | --- |
//! | `parse` | text | a command |
//! | `names` | a syntax tree | the tree with resolved table and column names |
//! | `plan` | a query or an `INSERT` | a logical plan |
//! | `run` | a command | its effect on the session or the warehouse, and its result |
//!
//! Statements that are not Hive-specific go to DataFusion's parser, so DataFusion SQL works
//! unchanged.

mod errors;
mod limits;
mod names;
mod object_stores;
mod parse;
mod plan;
mod position;
mod run;
mod script;
mod stack;
mod statement;
mod syntax;
mod variables;
mod views;

pub use object_stores::StoreAccess;
pub(crate) use plan::{HiveRelationPlanner, HiveTypePlanner};
pub use position::Position;
pub use run::Keep;
pub(crate) use run::set_value;
pub use script::Script;
pub(crate) use stack::LargeStackPlanner;
pub use statement::Statement;
pub(crate) use views::{ViewScanPlanner, register_view_expander};
