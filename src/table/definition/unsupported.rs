//! Unimplemented table properties, SerDe properties and options that affect query results.

use datafusion::common::{Result, plan_err};

use super::TableDefinition;
use crate::common::config::restrictions::AllowedValues::{Utc, Values};
use crate::common::config::restrictions::{FALSE, NONE, Restrictions, find_violation};

const ANY_FORMAT: &Restrictions = &[
    ("basepath", NONE),
    ("columns.types", NONE),
    ("ignorecorruptfiles", FALSE),
    ("ignoremissingfiles", FALSE),
    ("modifiedafter", NONE),
    ("modifiedbefore", NONE),
    ("partitionoverwritemode", Values(&["static", "dynamic"])),
    ("pathglobfilter", NONE),
    ("projection.enabled", FALSE),
    (
        "spark.sql.sources.provider",
        Values(&["parquet", "orc", "csv", "json", "text", "hive"]),
    ),
    ("storage_handler", NONE),
    ("table_type", Values(&["hive"])),
    ("timezone", Utc),
];

impl TableDefinition {
    /// Fails on a property that would make Hive or Spark read different rows from the same files.
    pub(crate) fn check_supported_properties(&self) -> Result<()> {
        let format_restrictions = self.to_format_spec()?.property_restrictions();
        for (key, value) in &self.properties {
            let find = |restrictions| find_violation(restrictions, key, value);
            if let Some(violation) = find(ANY_FORMAT).or_else(|| find(format_restrictions)) {
                return plan_err!("the property {key} {violation}");
            }
        }
        Ok(())
    }
}
