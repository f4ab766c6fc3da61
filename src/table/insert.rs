//! Builds the logical plan of an `INSERT`, which maps a query's columns to a table's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::compute::can_cast_types;
use arrow::datatypes::Field;

use datafusion::common::{
    DFSchema, Result, ScalarValue, TableReference, plan_datafusion_err, plan_err,
};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, cast, lit,
};
use itertools::Itertools;

use super::definition::Column;
use super::definition::partition::{PartitionSelector, PartitionSpec};
use super::provider::{CatalogTable, FileTable};

/// Returns the plan of `INSERT INTO | OVERWRITE table PARTITION (partition) (columns) query`.
pub fn plan_insert(
    table: &dyn CatalogTable,
    query: LogicalPlan,
    partition: &PartitionSpec,
    columns: &[String],
    op: InsertOp,
) -> Result<LogicalPlan> {
    let partition_columns = table.get_definition().split_columns().1;
    let selector =
        PartitionSelector::new(&table.get_name().to_string(), partition_columns, partition)?;
    let input = align_columns(table, &selector, query, columns)?;
    build_insert(
        FileTable::new(table.with_partition_selector(selector)),
        input,
        op,
    )
}

/// Returns the plan that writes `input`, the result of [`align_columns`], to `table`.
pub fn build_insert(table: FileTable, input: LogicalPlan, op: InsertOp) -> Result<LogicalPlan> {
    let name = TableReference::bare(table.source.get_name().table.as_str());
    LogicalPlanBuilder::insert_into(input, name, provider_as_source(Arc::new(table)), op)?.build()
}

/// Projects and casts `query` to the schema of `table`. `selector` has the static partition values,
/// and `column_names` is the statement's column list, which may be empty.
pub fn align_columns(
    table: &dyn CatalogTable,
    selector: &PartitionSelector,
    query: LogicalPlan,
    column_names: &[String],
) -> Result<LogicalPlan> {
    let definition = table.get_definition();
    let (columns, data_column_count) = (&definition.columns, definition.split_columns().0.len());
    let get_static_value = |index: usize| {
        selector
            .values
            .get(index.checked_sub(data_column_count)?)?
            .clone()
    };
    let names = columns.iter().map(|column| column.name.to_lowercase());
    let indices_by_name: HashMap<_, _> = names.zip(0..).collect();
    let find_column_index = |name: &String| {
        let index = indices_by_name.get(&name.to_lowercase()).copied();
        let index = index.filter(|&index| get_static_value(index).is_none());
        index.ok_or_else(|| {
            plan_datafusion_err!("{} has no insertable column {name}", table.get_name())
        })
    };
    let mut target_indices: Vec<usize> =
        column_names.iter().map(find_column_index).try_collect()?;
    if let Some(&duplicate_index) = target_indices.iter().duplicates().next() {
        return plan_err!(
            "the column {} is listed more than once",
            columns[duplicate_index].name
        );
    }
    let query_column_count = query.schema().fields().len();
    // As in Hive, the query may supply dynamic partition columns that the column list omits.
    let remaining_indices = (if column_names.is_empty() {
        0
    } else {
        data_column_count
    }..columns.len())
        .filter(|index| get_static_value(*index).is_none() && !target_indices.contains(index));
    let remaining_indices = remaining_indices.collect_vec();
    if column_names.is_empty()
        || query_column_count == target_indices.len() + remaining_indices.len()
    {
        target_indices.extend(remaining_indices);
    }
    if query_column_count != target_indices.len() {
        let names = target_indices
            .iter()
            .map(|&index| &columns[index].name)
            .join(", ");
        return plan_err!(
            "{} expects {} column(s) in this statement ({names}), but the query has {}",
            table.get_name(),
            target_indices.len(),
            query_column_count
        );
    }
    let source_indices: HashMap<_, _> = target_indices.into_iter().zip(0..).collect();
    let sources = (0..columns.len()).map(|index| match source_indices.get(&index) {
        Some(&source_index) => Source::Column(source_index),
        None => Source::Constant(get_static_value(index).unwrap_or(ScalarValue::Null)),
    });
    project_sources(query, columns, sources.collect())
}

/// The origin of the values of a table's column.
enum Source {
    /// The query's column with this index.
    Column(usize),
    Constant(ScalarValue),
}

/// Casts each of `sources` to the type of the same index in `columns`.
///
/// DataFusion finds a column by comparing it with every field, in each planning pass. To keep wide
/// tables linear, this computes the schema itself and adds no projection on top of another.
fn project_sources(
    query: LogicalPlan,
    columns: &[Column],
    sources: Vec<Source>,
) -> Result<LogicalPlan> {
    let schema = Arc::clone(query.schema());
    let is_unchanged = |(index, (column, source)): (usize, (&Column, &Source))| {
        matches!(source, Source::Column(source_index) if *source_index == index)
            && *schema.field(index).name() == column.name
            && *schema.field(index).data_type() == column.column_type.data_type()
    };
    if columns.iter().zip(&sources).enumerate().all(is_unchanged) {
        return Ok(query);
    }
    let (query_exprs, input) = match query {
        LogicalPlan::Projection(projection) => (projection.expr, projection.input),
        query => (schema.iter().map(Expr::from).collect(), Arc::new(query)),
    };
    let (mut exprs, mut fields) = (Vec::new(), Vec::new());
    for (column, source) in columns.iter().zip(sources) {
        let (value, field) = match source {
            Source::Column(index) => (
                query_exprs[index].clone().unalias(),
                schema.field(index).as_ref().clone(),
            ),
            Source::Constant(value) => {
                let field = Field::new("", value.data_type(), value.is_null());
                (lit(value), field)
            }
        };
        let data_type = column.column_type.data_type();
        let value = match field.data_type() {
            source_type if *source_type == data_type => value,
            source_type if can_cast_types(source_type, &data_type) => {
                cast(value, data_type.clone())
            }
            _ => (value.cast_to(&data_type, input.schema()))
                .map_err(|e| e.context(format!("casting the value for column {}", column.name)))?,
        };
        exprs.push(value.alias(&column.name));
        fields.push(field.with_name(&column.name).with_data_type(data_type));
    }
    let schema = DFSchema::from_unqualified_fields(fields.into(), schema.metadata().clone())?;
    Projection::try_new_with_schema(exprs, input, Arc::new(schema)).map(LogicalPlan::Projection)
}
