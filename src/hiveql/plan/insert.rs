//! `INSERT INTO` and `INSERT OVERWRITE`, with Hive's `PARTITION` clause.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::sql::parser::Statement as Sql;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Insert, ObjectName, SetExpr, Statement, TableObject, UnaryOperator, Value, Values,
};

use crate::catalog::find_catalog_table;
use crate::common::config::{Dialect, Settings};
use crate::hiveql::parse::{Partition, normalize_ident, parse_partition_spec};
use crate::table::CatalogTable;
use crate::table::definition::{Column, ColumnType};
use crate::table::insert::plan_insert;

/// The destination of an `INSERT` into a Hive or Spark table.
pub(super) struct InsertTarget {
    table: Arc<dyn CatalogTable>,
    partition: Partition,
    columns: Vec<String>,
    op: InsertOp,
}

impl InsertTarget {
    /// Extracts the target from an `INSERT` into a Hive or Spark table, and rewrites `sql` to a
    /// statement that DataFusion can plan. Returns `None` for any other statement, and leaves it
    /// unchanged.
    pub async fn take_from_statement(state: &SessionState, sql: &mut Sql) -> Result<Option<Self>> {
        let Sql::Statement(statement) = sql else {
            return Ok(None);
        };
        // DataFusion reports the error for the other clauses.
        let Statement::Insert(
            insert @ Insert {
                or: None,
                on: None,
                returning: None,
                ignore: false,
                replace_into: false,
                ..
            },
        ) = statement.as_mut()
        else {
            return Ok(None);
        };
        let (TableObject::TableName(name), Some(source)) = (&insert.table, &mut insert.source)
        else {
            return Ok(None);
        };
        let folds_case = state.config_options().sql_parser.enable_ident_normalization;
        let name = object_name_to_table_reference(name.clone(), folds_case)?;
        let Some(table) = find_catalog_table(state, &name).await? else {
            return Ok(None);
        };
        let column = |name: &ObjectName| match name.0.as_slice() {
            [part] if let Some(ident) = part.as_ident() => normalize_ident(ident),
            _ => name.to_string(),
        };
        let target = Self {
            table,
            partition: parse_partition_spec(insert.partitioned.take().unwrap_or_default())?,
            columns: insert.columns.iter().map(column).collect(),
            op: if insert.overwrite {
                InsertOp::Overwrite
            } else {
                InsertOp::Append
            },
        };
        // In its own dialect, DataFusion casts each value of an `INSERT .. VALUES` to its column's
        // type, so that statement remains an `INSERT`.
        let input_columns = target.get_input_columns();
        if let SetExpr::Values(values) = source.body.as_mut()
            && Settings::from_config(state.config_options()).dialect == Dialect::DataFusion
            && values
                .rows
                .iter()
                .all(|row| row.content.len() == input_columns.len())
        {
            quote_decimal_literals(values, &input_columns);
            let quote_column = |column: &&Column| Ident::with_quote('"', &column.name).into();
            insert.columns = input_columns.iter().map(quote_column).collect();
        } else if let Some(source) = insert.source.take() {
            **statement = Statement::Query(source);
        }
        Ok(Some(target))
    }

    /// Returns the table columns that the source query supplies, in query order.
    fn get_input_columns(&self) -> Vec<&Column> {
        let table_columns = &self.table.get_definition().columns;
        let find_column = |name: &String| {
            Column::find_index(table_columns, name).map(|index| &table_columns[index])
        };
        if !self.columns.is_empty() {
            return self.columns.iter().filter_map(find_column).collect();
        }
        let static_columns = self.partition.iter().filter(|(_, value)| value.is_some());
        let static_columns: Vec<_> = static_columns
            .filter_map(|(name, _)| find_column(name))
            .collect();
        table_columns
            .iter()
            .filter(|column| !static_columns.contains(column))
            .collect()
    }

    /// Builds the write plan. `planned` is DataFusion's plan for the statement that
    /// [`Self::take_from_statement`] rewrote.
    pub fn plan_insert(self, planned: LogicalPlan) -> Result<LogicalPlan> {
        let input_plan = match planned {
            LogicalPlan::Dml(dml) => match dml.input.as_ref() {
                LogicalPlan::Projection(table_projection) => {
                    table_projection.input.as_ref().clone()
                }
                input_plan => input_plan.clone(),
            },
            input_plan => input_plan,
        };
        plan_insert(
            &*self.table,
            input_plan,
            &self.partition,
            &self.columns,
            self.op,
        )
    }
}

/// Converts numeric literals for `DECIMAL` columns to strings. DataFusion parses `1.10` as a
/// `DOUBLE`, which preserves only 15 digits.
fn quote_decimal_literals(values: &mut Values, columns: &[&Column]) {
    let cells = values
        .rows
        .iter_mut()
        .flat_map(|row| row.content.iter_mut().zip(columns));
    for (cell, column) in cells {
        let unsigned = match &*cell {
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => expr,
            other => other,
        };
        if matches!(column.column_type, ColumnType::Decimal(..))
            && let Expr::Value(literal) = unsigned
            && let Value::Number(digits, false) = &literal.value
            && !digits.contains(['e', 'E'])
        {
            *cell = Expr::value(Value::SingleQuotedString(cell.to_string()));
        }
    }
}
