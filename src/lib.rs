//! Hive's map join, bucket map join and sort-merge-bucket join as DataFusion operators.
//!
//! [`with_mapjoin`](MapJoinExt::with_mapjoin) registers the operators on a session. SQL and
//! DataFrame queries then use them on any table. [`hiveql`](MapJoinContextExt::hiveql) adds Hive's
//! and Spark's statements, which declare and write bucketed tables:
//!
//! ```
//! use datafusion::prelude::*;
//! use datafusion_mapjoin::prelude::*;
//!
//! # #[tokio::main]
//! # async fn main() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new().with_mapjoin();
//! ctx.hiveql(
//!     "CREATE TABLE numbers USING parquet CLUSTERED BY (n) SORTED BY (n) INTO 4 BUCKETS
//!      AS SELECT value AS n FROM generate_series(1, 1000)",
//! )
//! .await?;
//! let joined = ctx.sql("SELECT * FROM numbers a JOIN numbers b ON a.n = b.n").await?;
//! assert_eq!(joined.count().await?, 1000);
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | persist tables across sessions | [`MapJoinContextExt::use_warehouse`] |
//! | use the tables of a Hive metastore | [`MapJoinContextExt::use_metastore`] |
//! | declare or write a table without SQL | [`TableDefinition`] and [`Warehouse`] |
//! | choose the build side of a DataFrame join | [`MapJoinDataFrameExt::build_side`] |
//! | get the result of each statement in a script | [`Script`] |

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod bucket;
mod catalog;
#[cfg(feature = "distributed")]
mod codec;
mod common;
mod dialect;
#[cfg(feature = "distributed")]
mod distributed;
mod exec;
mod format;
mod hiveql;
mod kernel;
mod planner;
mod scan;
mod session;
mod table;

pub use catalog::metastore::MetastoreOptions;
pub use catalog::warehouse::{CreateOptions, Table, Warehouse, WarehouseOptions};
#[cfg(feature = "distributed")]
pub use codec::PlanCodec;
#[cfg(feature = "distributed")]
pub use distributed::{Cluster, Listener, Security, StoreOptions, Worker};
pub use exec::bucket_join::{BucketJoinExec, BucketMapJoinExec, SortMergeBucketJoinExec};
pub use exec::join::JoinSpec;
pub use exec::map_join::MapJoinExec;
pub use hiveql::{Keep, Position, Script, Statement, StoreAccess};
pub use planner::{ChooseJoins, FinishJoins};
pub use scan::TableScanExec;
pub use session::{MapJoinContextExt, MapJoinDataFrameExt, MapJoinExt};
pub use table::definition::partition::PartitionSpec;
pub use table::definition::{Buckets, Column, ColumnType, Format, SortKey, TableDefinition};

/// The extension traits and their parameter types.
pub mod prelude {
    pub use crate::{Keep, MapJoinContextExt, MapJoinDataFrameExt, MapJoinExt};
}

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
