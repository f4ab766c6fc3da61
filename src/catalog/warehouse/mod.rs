//! The warehouse: a catalog in a directory, with a commit log for each table.
//!
//! Each module imports only from the modules below it in this table.
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `databases` | name resolution: [`Warehouse`], its databases, `CREATE` and `DROP` |
//! | `table` | one [`Table`]: its scans, and the statements that modify or inspect it |
//! | `storage` | commits and listings |
//! | `manifest_v1`, `definition_v1`, `view_v1` | the stored JSON |

mod databases;
mod definition_v1;
mod manifest_v1;
mod storage;
mod table;
#[cfg(test)]
mod tests;
mod view_v1;

pub use databases::{CreateOptions, Warehouse, WarehouseOptions};
pub use table::Table;
pub(crate) use table::provider::to_file_table;
pub(crate) use table::snapshot_planner::SnapshotPlanner;
pub(crate) use table::write_checks::SessionLocations;
