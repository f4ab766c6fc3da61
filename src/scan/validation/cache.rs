//! Layout validation results for each file, and their cache.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use datafusion::common::Result;
use hashbrown::HashMap;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

/// The validation status of one property of a file: its bucketing or its sort order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValidationStatus {
    /// Valid for the rows read so far, which may not be all rows.
    #[serde(rename = "likely")]
    SampleValid,
    /// Valid for every row.
    #[serde(rename = "holds")]
    Valid,
    /// Violated at this 1-based row number.
    #[serde(rename = "broken_at")]
    InvalidAtRow(u64),
}

impl ValidationStatus {
    pub fn is_invalid(self) -> bool {
        matches!(self, Self::InvalidAtRow(_))
    }
}

/// Whether a file's rows hash to its bucket, and whether they are sorted. An undeclared property is
/// valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidationResult {
    pub bucket: ValidationStatus,
    pub order: ValidationStatus,
}

impl ValidationResult {
    /// The result for a file that this crate wrote.
    pub const VALID: Self = Self {
        bucket: ValidationStatus::Valid,
        order: ValidationStatus::Valid,
    };

    pub fn is_invalid(self) -> bool {
        self.bucket.is_invalid() || self.order.is_invalid()
    }
}

/// A validation result, with the file version and layout fingerprint that it applies to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValidationRecord {
    pub path: String,
    pub size: u64,
    pub version: String,
    #[serde(rename = "claim")]
    pub fingerprint: String,
    #[serde(rename = "verdict")]
    pub result: ValidationResult,
}

/// Persistent storage for validation results.
#[async_trait]
pub trait ValidationStore: Debug + Send + Sync {
    /// Replaces the stored records. A failure only causes revalidation, so it is logged and
    /// ignored.
    async fn save_records(&self, records: Vec<ValidationRecord>) -> Result<()>;
}

/// The cached validation results for one table's files.
#[derive(Debug, Default)]
pub struct ValidationCache {
    pub(super) records: RwLock<HashMap<String, ValidationRecord>>,
    store: Option<Arc<dyn ValidationStore>>,
    pub(super) is_dirty: AtomicBool,
}

impl ValidationCache {
    /// Creates a cache that persists to `store`, initialized with the previously saved `records`.
    pub fn with_store(store: Arc<dyn ValidationStore>, records: Vec<ValidationRecord>) -> Self {
        let records = records.into_iter().map(|r| (r.path.clone(), r)).collect();
        Self {
            records: RwLock::new(records),
            store: Some(store),
            is_dirty: AtomicBool::new(false),
        }
    }

    /// Writes the records to the store, if there are unsaved changes.
    pub async fn save(&self) {
        let Some(store) = &self.store else { return };
        if self.is_dirty.swap(false, Ordering::AcqRel) {
            let records = self.records.read().values().cloned().collect();
            if let Err(error) = store.save_records(records).await {
                log::warn!("failed to save layout validation results: {error}");
            }
        }
    }
}
