//! A view's columns, which are fixed when it is created, as they are in Spark.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchemaRef, Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};
use datafusion::sql::sqlparser::ast::{Query, SelectItem, SetExpr};
use itertools::Itertools;

use crate::hiveql::stack::with_large_stack;
use crate::table::view::ViewColumn;

/// How a view's columns are found among those of its query.
#[derive(Clone, Copy)]
pub(super) enum ColumnMatching {
    /// The query lists its columns.
    ByPosition,
    /// The query selects `*`, so its tables determine the number and order of its columns.
    ByName,
}

impl ColumnMatching {
    pub fn for_query(query: &Query) -> Self {
        let is_wildcard = |item: &SelectItem| {
            matches!(
                item,
                SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
            )
        };
        let mut body = query.body.as_ref();
        while let SetExpr::SetOperation { left, .. } = body {
            body = left;
        }
        match body {
            _ if !query.pipe_operators.is_empty() => Self::ByName,
            SetExpr::Query(query) => Self::for_query(query),
            SetExpr::Select(select)
                if !select.projection.is_empty() && !select.projection.iter().any(is_wildcard) =>
            {
                Self::ByPosition
            }
            _ => Self::ByName,
        }
    }
}

/// Returns the columns of a new view on `plan`. `column_list` has each declared name and comment, or
/// is empty.
pub fn derive_columns(
    state: &SessionState,
    plan: &LogicalPlan,
    column_list: Vec<(String, Option<String>)>,
) -> Result<Vec<ViewColumn>> {
    let fields = plan.schema().fields();
    if !column_list.is_empty() && column_list.len() != fields.len() {
        return plan_err!(
            "the view lists {} column(s), but its query has {}",
            column_list.len(),
            fields.len()
        );
    }
    let (analyzed, mut column_list) = (analyze_schema(state, plan)?, column_list.into_iter());
    let to_column = |(field, analyzed): (&FieldRef, &FieldRef)| {
        let (name, comment) = (column_list.next()).unwrap_or_else(|| (field.name().clone(), None));
        ViewColumn {
            name,
            source_name: field.name().clone(),
            data_type: remove_metadata(analyzed.data_type()),
            comment,
        }
    };
    let columns = Vec::from_iter(fields.iter().zip(analyzed.fields()).map(to_column));
    if let Some(name) = columns.iter().map(|c| &c.name).duplicates().next() {
        return plan_err!("the view has more than one column named {name}: give each an alias");
    }
    Ok(columns)
}

/// Selects `columns` from `plan`, and casts each one whose type has changed.
pub(super) fn project_columns(
    state: &SessionState,
    plan: LogicalPlan,
    columns: &[ViewColumn],
    matching: ColumnMatching,
) -> Result<LogicalPlan> {
    let (schema, analyzed) = (plan.schema(), analyze_schema(state, &plan)?);
    let indices = match matching {
        ColumnMatching::ByPosition if columns.len() == schema.fields().len() => {
            (0..columns.len()).collect()
        }
        _ => find_source_indices(schema.fields(), columns)?,
    };
    let to_expr = |(column, index): (&ViewColumn, usize)| {
        let source = Expr::Column(schema.qualified_field(index).into());
        let has_stored_type = [schema, &analyzed].iter().all(|schema| {
            remove_metadata(schema.field(index).data_type()) == remove_metadata(&column.data_type)
        });
        match has_stored_type {
            true => source.alias(&column.name),
            false => cast(source, column.data_type.clone()).alias(&column.name),
        }
    };
    let exprs = columns.iter().zip(indices).map(to_expr).collect();
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// Matches names case-insensitively. Columns with the same name are matched in order.
fn find_source_indices(fields: &[FieldRef], columns: &[ViewColumn]) -> Result<Vec<usize>> {
    let indexed_fields = fields.iter().enumerate().rev();
    let mut indices_by_name: HashMap<_, _> = indexed_fields
        .map(|(index, field)| (field.name().to_lowercase(), index))
        .into_group_map();
    let find_index = |column: &ViewColumn| {
        let indices = indices_by_name.get_mut(&column.source_name.to_lowercase());
        indices.and_then(Vec::pop).ok_or_else(|| {
            plan_datafusion_err!(
                "the view's query no longer has the column {}. Replace the view",
                column.source_name
            )
        })
    };
    columns.iter().map(find_index).collect()
}

/// Returns the schema of `plan` after type coercion, which may widen the columns of a `UNION`.
fn analyze_schema(state: &SessionState, plan: &LogicalPlan) -> Result<DFSchemaRef> {
    with_large_stack(|| {
        let analyzer = state.analyzer();
        let analyzed =
            analyzer.execute_and_check(plan.clone(), state.config_options(), |_, _| {})?;
        Ok(Arc::clone(analyzed.schema()))
    })
}

/// Removes the metadata of nested fields, which the text form of a type cannot represent.
fn remove_metadata(data_type: &DataType) -> DataType {
    let convert_field = |field: &FieldRef| {
        let data_type = remove_metadata(field.data_type());
        let field = field.as_ref().clone().with_metadata(Default::default());
        Arc::new(field.with_data_type(data_type))
    };
    match data_type {
        DataType::List(element) => DataType::List(convert_field(element)),
        DataType::LargeList(element) => DataType::LargeList(convert_field(element)),
        DataType::Map(entry, is_sorted) => DataType::Map(convert_field(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(convert_field).collect()),
        other => other.clone(),
    }
}
