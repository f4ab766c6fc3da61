//! Ties a cached validation result to a file version and a declared layout.
//!
//! The fingerprint is stored with the results, so its text is part of the warehouse format.

use std::fmt::Write;
use std::sync::atomic::Ordering;

use super::cache::{ValidationCache, ValidationRecord, ValidationResult, ValidationStatus};
use crate::common::fields::is_char;
use crate::format::version::get_version_token;
use crate::scan::table::{DataFile, TableFiles};

/// A string that identifies a table's declared bucketing and sort order, so that changing either
/// invalidates cached results.
#[derive(Debug)]
pub struct LayoutFingerprint(String);

impl LayoutFingerprint {
    pub fn from_table(table: &TableFiles) -> Self {
        let mut text = String::new();
        let get_column_name = |column: usize| table.schema.field(column).name();
        if let Ok(layout) = &table.layout {
            let bucketing = &layout.bucketing;
            let _ = write!(text, "{} {}", bucketing.bucket_hash, bucketing.bucket_count);
            for (&column, key) in layout.columns.iter().zip(&bucketing.key_types) {
                let _ = write!(text, ", {:?} {key}", get_column_name(column));
            }
        }
        for sort in &table.order {
            let data_type = table.schema.field(sort.column).data_type();
            let _ = write!(
                text,
                "; {:?} {data_type} {}",
                get_column_name(sort.column),
                sort.options
            );
            if is_char(table.schema.field(sort.column)) {
                text.push_str(" CHAR");
            }
        }
        Self(text)
    }

    fn format_for_file(&self, file: &DataFile) -> String {
        match file.bucket {
            Some(bucket) => format!("bucket {bucket} of {}", self.0),
            None => self.0.clone(),
        }
    }

    /// Returns the result for this fingerprint and the current version of `file`, if one is known.
    pub fn get_result(&self, cache: &ValidationCache, file: &DataFile) -> Option<ValidationResult> {
        let records = cache.records.read();
        let record = records.get(file.meta.location.as_ref()).filter(|record| {
            record.size == file.meta.size
                && record.version == get_version_token(&file.meta)
                && record.fingerprint == self.format_for_file(file)
        });
        match record {
            Some(record) if record.result.is_invalid() => Some(record.result),
            _ if file.is_validated || file.meta.size == 0 => Some(ValidationResult::VALID),
            _ => record.map(|record| record.result),
        }
    }

    pub fn record_result(
        &self,
        cache: &ValidationCache,
        file: &DataFile,
        result: ValidationResult,
    ) {
        let record = ValidationRecord {
            path: file.meta.location.to_string(),
            size: file.meta.size,
            version: get_version_token(&file.meta),
            fingerprint: self.format_for_file(file),
            result,
        };
        cache.records.write().insert(record.path.clone(), record);
        // A passing sample is cheaper to repeat than to persist.
        if result.bucket != ValidationStatus::SampleValid || result.order.is_invalid() {
            cache.is_dirty.store(true, Ordering::Release);
        }
    }
}
