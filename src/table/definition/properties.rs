//! Reads and sets a definition's `TBLPROPERTIES`.

use std::str::FromStr;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use super::TableDefinition;
use crate::bucket::BucketHash;
use crate::common::config::get_raw_value;
use crate::common::config::secrets::is_secret;

pub const BUCKETING_VERSION: &str = "bucketing_version";

impl TableDefinition {
    /// Sets `bucketing_version` for a new, empty, bucketed Hive table: the declared version or 2,
    /// or 1 if that hash is not stable for the bucket columns.
    pub(crate) fn set_default_bucketing_version(&mut self) -> Result<()> {
        let Some(buckets) = self.to_bucket_spec()?.filter(|_| !self.is_spark_table()) else {
            return Ok(());
        };
        let preferred_hash = buckets.declared_hash.unwrap_or(BucketHash::HiveV2);
        self.set_bucketing_version(if buckets.supports_hash(preferred_hash) {
            preferred_hash
        } else {
            BucketHash::HiveV1
        });
        Ok(())
    }

    pub(crate) fn set_bucketing_version(&mut self, bucket_hash: BucketHash) {
        let version = if bucket_hash == BucketHash::HiveV1 {
            "1"
        } else {
            "2"
        };
        self.properties
            .retain(|key, _| !key.eq_ignore_ascii_case(BUCKETING_VERSION));
        self.properties
            .insert(BUCKETING_VERSION.into(), version.into());
    }

    /// Returns the declared bucket hash, or `None` if it must be inferred from the data.
    pub(crate) fn get_declared_hash(&self) -> Result<Option<BucketHash>> {
        if self.is_spark_table() {
            return Ok(Some(BucketHash::Spark));
        }
        match self.get_property::<u8>(BUCKETING_VERSION, "1 or 2")? {
            Some(1) => Ok(Some(BucketHash::HiveV1)),
            Some(2) => Ok(Some(BucketHash::HiveV2)),
            Some(other) => {
                plan_err!("the property {BUCKETING_VERSION} must be 1 or 2, not '{other}'")
            }
            None => Ok(None),
        }
    }

    /// Whether the `immutable` property is set, which forbids appending to a non-empty partition.
    pub(crate) fn is_immutable(&self) -> Result<bool> {
        self.get_bool_property("immutable")
    }

    /// Whether an overwrite also deletes the selected partitions that receive no rows.
    ///
    /// The table's option takes precedence over the session's mode. Hive's tables have only one mode.
    pub(crate) fn overwrites_statically(&self, options: &ConfigOptions) -> Result<bool> {
        let table_mode =
            self.get_property::<String>("partitionOverwriteMode", "static or dynamic")?;
        let session_mode = || get_raw_value(options, "spark.sql.sources.partitionoverwritemode");
        let mode = table_mode.as_deref().or_else(session_mode);
        Ok(self.is_spark_table()
            && mode.is_some_and(|mode| mode.trim().eq_ignore_ascii_case("static")))
    }

    /// Removes credentials, which must be neither stored nor shown.
    pub(crate) fn remove_secrets(&mut self) {
        self.properties.retain(|key, value| !is_secret(key, value));
    }

    pub(super) fn get_bool_property(&self, key: &str) -> Result<bool> {
        Ok(self.get_property(key, "true or false")?.unwrap_or(false))
    }

    pub(super) fn get_property<T: FromStr>(&self, key: &str, expected: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            (value.trim().to_lowercase().parse()).map_err(|_| {
                plan_datafusion_err!("the property {key} must be {expected}, not '{value}'")
            })
        };
        self.get_raw_property(key).map(parse).transpose()
    }

    pub(super) fn get_raw_property(&self, key: &str) -> Option<&str> {
        let mut properties = self.properties.iter();
        properties
            .find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value.as_str()))
    }
}
