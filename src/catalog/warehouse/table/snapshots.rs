//! Makes all scans of a table in one query read the same version of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::catalog::warehouse::storage::snapshot::Snapshot;
use crate::table::definition::name::TableName;

/// The full snapshot of one table in one query. It stays empty unless the query reads the table.
pub type SnapshotCell = Arc<OnceCell<Arc<Snapshot>>>;

#[derive(Default)]
struct QuerySnapshots {
    /// The tables that the query scans once and does not write, until that scan is planned.
    single_scan_tables: HashSet<TableName>,
    /// Keyed by table ID.
    cells: HashMap<String, SnapshotCell>,
    /// The version number that the first scan read, keyed by table ID.
    versions: HashMap<String, u64>,
}

tokio::task_local! {
    /// DataFusion plans all scans of a query, including those of its views, on one task.
    static SNAPSHOTS: Mutex<QuerySnapshots>;
}

/// Calls `access` with the state of the query being planned. Returns `None` outside of planning.
fn with_query_snapshots<T>(access: impl FnOnce(&mut QuerySnapshots) -> T) -> Option<T> {
    SNAPSHOTS
        .try_with(|snapshots| access(&mut snapshots.lock()))
        .ok()
}

pub fn is_planning_query() -> bool {
    with_query_snapshots(|_| ()).is_some()
}

/// Runs `planning` with a new set of snapshots.
pub async fn scope_snapshots<T>(
    single_scan_tables: HashSet<TableName>,
    planning: impl Future<Output = T>,
) -> T {
    let snapshots = QuerySnapshots {
        single_scan_tables,
        ..Default::default()
    };
    SNAPSHOTS.scope(Mutex::new(snapshots), planning).await
}

/// Returns the cell of `table_id` in the query being planned, or `None` outside of planning.
pub fn get_snapshot_cell(table_id: &str) -> Option<SnapshotCell> {
    with_query_snapshots(|query| Arc::clone(query.cells.entry(table_id.to_owned()).or_default()))
}

/// Whether the scan being planned is the only use of table `name`, so that it need not share its
/// snapshot.
pub fn take_single_scan(name: &TableName) -> bool {
    with_query_snapshots(|query| query.single_scan_tables.remove(name)).unwrap_or(true)
}

/// Returns the version of `table_id` that the query reads, which is `number` on the first call.
///
/// They differ only if a custom provider hides a second scan of a table in `single_scan_tables`,
/// and a writer commits between the two.
pub fn pin_version(table_id: &str, number: u64) -> u64 {
    with_query_snapshots(|query| *query.versions.entry(table_id.to_owned()).or_insert(number))
        .unwrap_or(number)
}
