//! A Hive metastore as a catalog.
//!
//! Each module imports only from the modules below it in this table.
//!
//! | Module | Responsibility |
//! | --- | --- |
//! | `databases` | name resolution: [`Metastore`], its databases, `CREATE` and `DROP` |
//! | `table` | one table: its partitions, scans and writes |
//! | `journal` | replacing files so that an interrupted write can be recovered |
//! | `schema` | conversion between the metastore's records and definitions |
//! | `locations` | conversion between the metastore's locations and directories |
//! | `rpc` | the Thrift client |

mod databases;
mod journal;
mod locations;
mod rpc;
mod schema;
mod table;

pub use databases::{Metastore, MetastoreOptions};
