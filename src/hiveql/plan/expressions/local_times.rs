//! Converts the timestamps that a table stores as local times, under a session time zone other than
//! UTC. They are those of text files, of partition names and of `TIMESTAMP_NTZ` columns.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan, TableSource};
use jiff::tz::TimeZone;

use super::relations::map_columns;
use crate::catalog::warehouse::to_file_table;
use crate::dialect::cast::contains_type;
use crate::dialect::expressions::ExprBuilder;
use crate::dialect::operators::OPERATORS;
use crate::dialect::timestamps::is_utc_zone;
use crate::table::FileTable;
use crate::table::definition::{Column, ColumnType, Format, TableDefinition};

pub(super) fn find_file_table(source: &Arc<dyn TableSource>) -> Option<FileTable> {
    to_file_table(source_as_provider(source).ok()?.as_ref())
}

/// Converts the local times that the scans of `plan` return to instants.
pub fn convert_scanned_timestamps(plan: LogicalPlan, zone: &TimeZone) -> Result<LogicalPlan> {
    if is_utc_zone(zone) {
        return Ok(plan);
    }
    let converted = plan.transform_down_with_subqueries(|node| match &node {
        // The scans of a view are already converted.
        LogicalPlan::Projection(projection)
            if matches!(*projection.input, LogicalPlan::TableScan(_))
                && projection.expr.iter().any(is_conversion) =>
        {
            Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
        }
        LogicalPlan::TableScan(scan) if let Some(table) = find_file_table(&scan.source) => {
            let builder = ExprBuilder {
                schema: &Arc::clone(node.schema()),
                zone,
            };
            let definition = table.source.get_definition();
            let converted = map_columns(node, |index, value| {
                match Column::find_index(&definition.columns, builder.schema.field(index).name()) {
                    Some(index) if stores_local_time(definition, index)? => {
                        builder.to_instant(value)
                    }
                    _ => Ok(value),
                }
            })?;
            Ok(Transformed::new(converted, true, TreeNodeRecursion::Jump))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(converted.data)
}

fn is_conversion(expr: &Expr) -> bool {
    matches!(expr, Expr::Alias(alias)
        if matches!(alias.expr.as_ref(), Expr::ScalarFunction(call) if call.func == OPERATORS.to_instant)
            && alias.relation.is_some())
}

/// Converts the instants in `values`, which has the columns of `definition`, to local times where
/// the table stores those.
pub(super) fn convert_written_timestamps(
    values: LogicalPlan,
    definition: &TableDefinition,
    zone: &TimeZone,
) -> Result<LogicalPlan> {
    let builder = ExprBuilder {
        schema: &Arc::clone(values.schema()),
        zone,
    };
    map_columns(values, |index, value| {
        match !is_utc_zone(zone) && stores_local_time(definition, index)? {
            true => builder.to_local_time(value),
            false => Ok(value),
        }
    })
}

/// Whether column `index` of `definition` contains local times. Fails if they cannot be converted.
fn stores_local_time(definition: &TableDefinition, index: usize) -> Result<bool> {
    use Format::*;
    let Some(Column {
        name, column_type, ..
    }) = definition.columns.get(index)
    else {
        return Ok(false);
    };
    let is_partition_column =
        (definition.partitioned_by.iter()).any(|column| column.eq_ignore_ascii_case(name));
    match (column_type, &definition.format) {
        (ColumnType::TimestampNtz, _) | (ColumnType::Timestamp, Text { .. }) => Ok(true),
        (ColumnType::Timestamp, _) if is_partition_column => Ok(true),
        (_, SparkParquet | HiveParquet | SparkOrc | HiveOrc) => Ok(false),
        _ if !contains_type(&column_type.data_type(), |part| {
            matches!(part, DataType::Timestamp(..))
        }) =>
        {
            Ok(false)
        }
        _ => not_impl_err!("the timestamps in the column {name} require the session time zone UTC"),
    }
}
