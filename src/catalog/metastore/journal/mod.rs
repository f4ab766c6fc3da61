//! The protocol that adds and replaces the files of a metastore table.
//!
//! ```text
//! stage     write the new files under _mapjoin_writes/<id>/
//! begin     create <id>.journal, which names them; no other journal may share a directory
//! publish   move them into their partitions, and update the metastore
//! commit    create <id>.outcome, which names the files that they replace
//! finish    delete those files, then the journal, then the outcome
//! ```
//!
//! A reader ignores a journal's new files until the commit, and the replaced files after it. A
//! writer that finds the journal of an interrupted write creates the outcome `Aborted`, unless one
//! exists, and finishes it. Creating the outcome is exclusive, so a slow writer cannot also commit.

mod directory;
mod transaction;

pub use directory::{FilesByLocation, JournalDirectory};
pub use transaction::Transaction;
