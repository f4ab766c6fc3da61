//! Persists the layout violations that scans find, so that a rerun in another process avoids the plan
//! that failed. A table without violations gets no file, because a query should not modify it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err};

use crate::scan::{ValidationCache, ValidationRecord, ValidationStore};
use crate::table::directory::Directory;

const FILE_NAME: &str = "_mapjoin_violations.json";

#[derive(Debug)]
struct ViolationStore(Directory);

/// If the file is missing or unreadable, the data files are validated again.
pub async fn load_validation_cache(table_directory: &Directory) -> ValidationCache {
    let bytes = table_directory.read(FILE_NAME).await.ok().flatten();
    let records = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let store = ViolationStore(table_directory.clone());
    ValidationCache::with_store(Arc::new(store), records.unwrap_or_default())
}

#[async_trait]
impl ValidationStore for ViolationStore {
    async fn save_records(&self, mut records: Vec<ValidationRecord>) -> Result<()> {
        records.retain(|record| record.result.is_invalid());
        if records.is_empty() {
            return Ok(());
        }
        let bytes =
            serde_json::to_vec(&records).map_err(|error| exec_datafusion_err!("{error}"))?;
        self.0.write(FILE_NAME, bytes).await
    }
}
