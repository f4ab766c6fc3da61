//! Finds the tables and files that a plan reads or writes.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableSource};

use crate::catalog::warehouse::to_file_table;
use crate::table::directory::Directory;

/// Something that holds rows of a table.
pub(super) enum Storage {
    /// A table, by its unqualified name.
    Table(String),
    /// A file or a directory.
    Files(Directory),
}

impl Storage {
    /// Whether a write to one may change the rows of the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Table(left), Self::Table(right)) => left == right,
            (Self::Files(left), Self::Files(right)) => overlaps(left, right),
            _ => false,
        }
    }
}

pub(super) fn overlaps(left: &Directory, right: &Directory) -> bool {
    left.contains(right) || right.contains(left)
}

pub(super) fn list_table_storage(
    state: &SessionState,
    name: &TableReference,
    source: &Arc<dyn TableSource>,
) -> Result<Vec<Storage>> {
    let mut locations = Vec::new();
    if let Ok(provider) = source_as_provider(source) {
        if let Some(table) = to_file_table(&*provider) {
            locations.extend(table.source.get_definition().location.clone());
        } else if let Some(table) = provider.downcast_ref::<ListingTable>() {
            locations.extend(
                table
                    .table_paths()
                    .iter()
                    .map(|path| path.as_str().to_owned()),
            );
        }
    }
    let registry = &state.runtime_env().object_store_registry;
    let files = locations
        .iter()
        .map(|location| Directory::parse(location, registry).map(Storage::Files));
    files
        .chain([Ok(Storage::Table(name.table().to_owned()))])
        .collect()
}

pub(super) fn collect_read_storage(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<Vec<Storage>> {
    let mut storage = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            storage.extend(list_table_storage(state, &scan.table_name, &scan.source)?);
            if let Some(view) = scan.source.get_logical_plan() {
                storage.extend(collect_read_storage(state, &view)?);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(storage)
}
