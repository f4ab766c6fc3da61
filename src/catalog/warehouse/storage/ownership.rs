//! The files that belong to a managed table.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;

use super::listing::list_data_files;
use super::log::{CommitLog, Version};
use crate::catalog::warehouse::manifest_v1::TableEntry;
use crate::table::file_classifier::FileClassifier;

/// Returns the latest version in `log`, and the sizes by path of its data files if the table is
/// managed.
pub async fn list_managed_files(
    log: &CommitLog,
    runtime: &RuntimeEnv,
) -> Result<(Arc<Version>, BTreeMap<String, u64>)> {
    let latest = log.read_latest_version().await?;
    if !latest
        .manifest
        .table
        .as_ref()
        .is_some_and(TableEntry::is_managed)
    {
        return Ok((latest, BTreeMap::new()));
    }
    let (version, files) = list_data_files(log).await?;
    let owned = match &version.manifest.table {
        Some(entry @ TableEntry::Declared(declared)) if entry.is_managed() => {
            let classifier = FileClassifier {
                directory: &log.data_directory,
                definition: &declared.definition,
                written_paths: version.manifest.written_paths().collect(),
                runtime,
            };
            classifier
                .classify(files.into_iter().collect())
                .await?
                .owned
        }
        _ => BTreeMap::new(),
    };
    Ok((version, owned))
}
