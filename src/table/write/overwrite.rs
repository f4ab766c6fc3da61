//! Decides which existing files a write replaces.

use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::dml::InsertOp;

use crate::table::definition::TableDefinition;
use crate::table::definition::partition::PartitionSelector;
use datafusion::common::DataFusionError;

/// Which files of the selected partitions a write replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverwriteMode {
    Append,
    /// The files of the selected partition if it is fully specified, otherwise those of the
    /// partitions that receive rows.
    Partitions,
    AllSelected,
}

impl TryFrom<InsertOp> for OverwriteMode {
    type Error = DataFusionError;

    fn try_from(op: InsertOp) -> Result<Self> {
        match op {
            InsertOp::Append => Ok(Self::Append),
            InsertOp::Overwrite => Ok(Self::Partitions),
            InsertOp::Replace => {
                not_impl_err!("REPLACE INTO requires a primary key, which Hive tables do not have")
            }
        }
    }
}

impl OverwriteMode {
    /// Returns the mode of an `INSERT` whose `PARTITION` clause is `selector`.
    pub fn resolve(
        op: InsertOp,
        definition: &TableDefinition,
        selector: &PartitionSelector,
        options: &ConfigOptions,
    ) -> Result<Self> {
        Ok(match Self::try_from(op)? {
            Self::Partitions if definition.overwrites_statically(options)? => {
                match selector.to_single_partition(definition.split_columns().1)? {
                    Some(_) => Self::Partitions,
                    None => Self::AllSelected,
                }
            }
            overwrite_mode => overwrite_mode,
        })
    }
}
