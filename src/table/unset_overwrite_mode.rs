//! Refuses an overwrite whose result depends on a `partitionOverwriteMode` that is not set.
//!
//! Spark's default deletes the partitions that receive no rows, and the `datafusion` dialect keeps
//! them. The `hive` dialect assumes neither, because a script may be written for either.

use datafusion::common::{Result, exec_err};
use datafusion::prelude::SessionConfig;

use super::CatalogTable;
use super::write::OverwriteMode;
use crate::common::config::get_raw_value;

/// An extension of the configuration with which a statement of the `hive` dialect writes.
pub struct RequireOverwriteMode;

/// Fails if the mode is required and unset, and there are `unwritten_partitions`: selected
/// partitions that have rows and receive none.
pub fn check_overwrite_mode<'a>(
    table: &dyn CatalogTable,
    mode: OverwriteMode,
    config: &SessionConfig,
    mut unwritten_partitions: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let definition = table.get_definition();
    let is_set = get_raw_value(config.options(), "spark.sql.sources.partitionoverwritemode")
        .is_some()
        || definition
            .properties
            .keys()
            .any(|key| key.eq_ignore_ascii_case("partitionOverwriteMode"));
    if mode == OverwriteMode::Partitions
        && definition.is_spark_table()
        && !is_set
        && config.get_extension::<RequireOverwriteMode>().is_some()
        && let Some(partition) = unwritten_partitions.next()
    {
        return exec_err!(
            "the partition {partition} of {} receives no rows: set spark.sql.sources.partitionOverwriteMode \
             to static to delete it, as Spark does by default, or to dynamic to keep it",
            table.get_name()
        );
    }
    Ok(())
}
