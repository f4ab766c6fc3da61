//! A table's representation in an object store: a directory of data files and a commit log.

pub mod backoff;
mod commit;
pub mod listing;
pub mod log;
pub mod ownership;
mod publish;
pub mod snapshot;
pub mod staging;
pub mod validation_store;
mod write_archive;
