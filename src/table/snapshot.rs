//! The interface through which a scan lists a table's files.

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use futures::future::BoxFuture;

use crate::scan::TableFiles;

/// Lists the files of a table.
#[async_trait]
pub trait SnapshotSource: Send + Sync {
    /// Returns the files of exactly those partitions that satisfy all `partition_filters`, which
    /// refer only to partition columns. All calls for one query must list the same version.
    async fn list_files<'a>(
        &'a self,
        session: &dyn Session,
        partition_filters: &[Expr],
    ) -> Result<TableSnapshot<'a>>;
}

/// The selected files of one version of a table.
pub struct TableSnapshot<'a> {
    pub files: TableFiles,
    /// May yield a more specific reason why the declared bucketing is unusable. It may read files,
    /// so it is awaited only if the scan has no layout.
    pub layout_diagnosis: BoxFuture<'a, Result<Option<String>>>,
}
