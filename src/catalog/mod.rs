//! Catalogs, which map names to tables.

mod lookup;
pub mod metastore;
mod names;
mod providers;
pub mod warehouse;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::Result;

pub use lookup::find_catalog_table;

use crate::table::definition::name::TableName;

/// The databases and tables that a catalog adds to a session's default catalog.
///
/// DataFusion looks up names synchronously, so the synchronous methods may answer from a cache.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The noun for this catalog in error messages, such as "warehouse".
    fn get_kind(&self) -> &'static str;

    fn list_databases(&self) -> BTreeSet<String>;

    fn list_tables(&self, database: &str) -> Vec<String>;

    fn contains_table(&self, name: &TableName) -> bool;

    /// Whether `name` is a view, for which [`Self::load_table`] returns a
    /// [`View`](crate::table::view::View).
    fn is_view(&self, name: &TableName) -> bool;

    /// Reads the current definition of the table `name`, even if it is not cached.
    async fn load_table(&self, name: &TableName) -> Result<Option<Arc<dyn TableProvider>>>;

    /// Removes `name` if it is a temporary table, and returns whether it was. Must not modify storage.
    fn deregister_temporary_table(&self, name: &TableName) -> bool;
}
