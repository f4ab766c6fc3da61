//! The metastore's Thrift interface, limited to the calls that Hive 2.3, 3 and 4 all serve.

mod client;
mod connection;
mod records;
mod value;

pub use client::{Client, is_outcome_unknown};
pub use records::{
    FieldSchema, Parameters, PartitionRecord, StorageRecord, TableKind, TableRecord,
};
