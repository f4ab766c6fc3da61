//! Converts the values that leave a statement: those that it returns, and those that it stores.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::{DdlStatement, Expr, LogicalPlan, Projection, WriteOp};
use jiff::tz::TimeZone;

use super::local_times::{convert_written_timestamps, find_file_table};
use super::relations::map_columns;
use crate::common::fields::{CHAR_LENGTH_KEY, is_char};
use crate::dialect::expressions::ExprBuilder;
use crate::dialect::timestamps::{TIMESTAMP_TYPE, is_utc_zone};
use crate::table::definition::{ColumnType, TableDefinition};
use crate::table::infer::infer_columns_from_schema;

/// Pads the `CHAR` columns of a query, and annotates its timestamps with `zone` so that they are
/// displayed as local times.
pub fn convert_query_output(plan: LogicalPlan, zone: &TimeZone) -> Result<LogicalPlan> {
    let builder = ExprBuilder {
        schema: &Arc::clone(plan.schema()),
        zone,
    };
    let zone_name = zone.iana_name().map(String::from).or_else(|| {
        let seconds = zone.to_fixed_offset().ok()?.seconds();
        let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
        Some(format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
    });
    let zoned_type = DataType::Timestamp(TimeUnit::Microsecond, zone_name.map(Into::into));
    map_columns(plan, |index, column| {
        match *builder.schema.field(index).data_type() {
            TIMESTAMP_TYPE if !is_utc_zone(zone) => builder.coerce(column, &zoned_type),
            _ if is_char(builder.schema.field(index)) => builder.pad_char(column),
            _ => Ok(column),
        }
    })
}

/// Replaces Arrow's casts to the column types of an `INSERT`, an `UPDATE` or a `CREATE TABLE .. AS`
/// with Spark's. Returns any other `plan` unchanged.
pub fn convert_stored_values(mut plan: LogicalPlan, zone: &TimeZone) -> Result<LogicalPlan> {
    let is_insert = matches!(&plan, LogicalPlan::Dml(dml) if matches!(dml.op, WriteOp::Insert(_)));
    let (input, table) = match &mut plan {
        LogicalPlan::Dml(dml) => (&mut dml.input, find_file_table(&dml.target)),
        LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => (&mut table.input, None),
        _ => return Ok(plan),
    };
    let mut values = replace_casts(Arc::unwrap_or_clone(std::mem::take(input)), zone)?;
    if let Some(table) = table.filter(|_| is_insert) {
        let (definition, schema) = (table.source.get_definition(), Arc::clone(values.schema()));
        let builder = ExprBuilder {
            schema: &schema,
            zone,
        };
        // A `CHAR` value keeps its padding in a `STRING` column.
        values = map_columns(values, |index, value| match definition.columns.get(index) {
            Some(column)
                if column.column_type == ColumnType::String && is_char(schema.field(index)) =>
            {
                builder.pad_char(value)
            }
            _ => Ok(value),
        })?;
        values = convert_written_timestamps(values, definition, zone)?;
    }
    *input = Arc::new(values);
    Ok(plan)
}

fn replace_casts(plan: LogicalPlan, zone: &TimeZone) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(mut projection) = plan else {
        return Ok(plan);
    };
    let builder = ExprBuilder {
        schema: projection.input.schema(),
        zone,
    };
    let mut is_changed = false;
    for expr in &mut projection.expr {
        if let Expr::Alias(Alias {
            expr: value, name, ..
        }) = expr
            && let Expr::Cast(cast) = value.as_ref()
        {
            let replacement =
                builder.plan_store_cast(*cast.expr.clone(), cast.field.data_type(), name)?;
            is_changed |= replacement != **value;
            **value = replacement;
        }
    }
    match is_changed {
        true => Projection::try_new(projection.expr, projection.input).map(LogicalPlan::Projection),
        false => Ok(LogicalPlan::Projection(projection)),
    }
}

/// Converts the query of a `CREATE TABLE .. AS` to the columns of `definition`. If it has none, they
/// are derived from the query, whose `CHAR` columns keep their type.
pub fn convert_table_query(
    plan: LogicalPlan,
    definition: &mut TableDefinition,
    zone: &TimeZone,
) -> Result<LogicalPlan> {
    let builder = ExprBuilder {
        schema: &Arc::clone(plan.schema()),
        zone,
    };
    if definition.columns.is_empty() {
        definition.columns = infer_columns_from_schema(builder.schema.as_arrow())?;
        for (column, field) in definition.columns.iter_mut().zip(builder.schema.fields()) {
            if let (ColumnType::String, Some(Ok(length))) = (
                &column.column_type,
                field
                    .metadata()
                    .get(CHAR_LENGTH_KEY)
                    .map(|length| length.parse()),
            ) {
                column.column_type = ColumnType::Char(length);
            }
        }
    }
    let values = map_columns(plan, |index, value| match definition.columns.get(index) {
        Some(column)
            if column.column_type.data_type() != *builder.schema.field(index).data_type() =>
        {
            builder.plan_store_cast(value, &column.column_type.data_type(), &column.name)
        }
        _ => Ok(value),
    })?;
    convert_written_timestamps(values, definition, zone)
}
