//! Persists layout validation results next to a table's log. If they are lost, the files are
//! validated again.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use serde::{Deserialize, Serialize};

use crate::catalog::warehouse::manifest_v1;
use crate::scan::{ValidationCache, ValidationRecord, ValidationStore};
use crate::table::directory::Directory;

const FILE_NAME: &str = "verdicts.json";

/// Loads the results stored in `metadata_directory` for `table_id`. The returned cache saves new
/// results there.
pub async fn load_validation_cache(
    metadata_directory: Directory,
    table_id: &str,
) -> ValidationCache {
    let store = FileValidationStore {
        metadata_directory,
        table_id: table_id.into(),
    };
    let records = store.read_records().await.unwrap_or_default();
    ValidationCache::with_store(Arc::new(store), records)
}

pub async fn delete_validation_results(metadata_directory: &Directory) -> Result<()> {
    metadata_directory.delete(FILE_NAME).await
}

#[derive(Serialize, Deserialize)]
struct StoredResults {
    table_id: String,
    #[serde(rename = "verdicts")]
    results: Vec<ValidationRecord>,
}

#[derive(Debug)]
struct FileValidationStore {
    metadata_directory: Directory,
    table_id: String,
}

impl FileValidationStore {
    async fn read_records(&self) -> Option<Vec<ValidationRecord>> {
        let bytes = self.metadata_directory.read(FILE_NAME).await.ok()??;
        let stored: StoredResults = manifest_v1::decode_json(&bytes, &FILE_NAME).ok()?;
        (stored.table_id == self.table_id).then_some(stored.results)
    }
}

#[async_trait]
impl ValidationStore for FileValidationStore {
    async fn save_records(&self, results: Vec<ValidationRecord>) -> Result<()> {
        let table_id = self.table_id.clone();
        let bytes = manifest_v1::encode_json(&StoredResults { table_id, results })?;
        self.metadata_directory.write(FILE_NAME, bytes).await
    }
}
