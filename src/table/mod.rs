//! A table, whichever catalog holds it.
//!
//! A catalog implements [`CatalogTable`], which lists files through [`SnapshotSource`] and commits
//! them through a [`Committer`](write::Committer). [`FileTable`] turns that into a `TableProvider`.

mod bucket_id_udf;
pub mod definition;
pub mod directory;
pub mod export;
pub mod file_classifier;
pub mod infer;
pub mod insert;
pub mod inspect;
pub mod layout;
pub mod property_changes;
mod provider;
mod sample;
mod snapshot;
pub mod unset_overwrite_mode;
pub mod view;
pub mod write;

pub use bucket_id_udf::BucketIdUdf;
pub use provider::{CatalogTable, FileTable};
pub use sample::SampledTable;
pub use snapshot::{SnapshotSource, TableSnapshot};
