//! Plans `VALUES` and set operations, whose columns have the wider type of their inputs.
//!
//! DataFusion has a hook only for the relations of a `FROM` clause, so [`isolate_body`] makes each
//! of them such a relation.

use std::mem::replace;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, Result, not_impl_err, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, Values};
use datafusion::sql::sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, TableFactor};
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::dialect::expressions::ExprBuilder;
use crate::hiveql::syntax::{build_derived, build_select_all, wrap_in_query};

/// Replaces `body` with `SELECT * FROM (body)`.
pub(super) fn isolate_body(body: &mut SetExpr) {
    let subquery = wrap_in_query(take_body(body));
    *body = SetExpr::Select(build_select_all(build_derived(subquery, None)).into());
}

fn take_body(body: &mut SetExpr) -> SetExpr {
    let empty_values = ast::Values {
        explicit_row: false,
        value_keyword: false,
        rows: Vec::new(),
    };
    replace(body, SetExpr::Values(empty_values))
}

/// Undoes [`isolate_body`] for a set operation. Leaves any other `body` unchanged.
pub(super) fn restore_body(body: &mut SetExpr) {
    if let SetExpr::Select(select) = body
        && let [table] = &mut select.from[..]
        && let TableFactor::Derived { subquery, .. } = &mut table.relation
        && let SetExpr::SetOperation { .. } = *subquery.body
    {
        *body = take_body(&mut subquery.body);
    }
}

#[derive(Debug)]
pub(super) struct HiveSetPlanner {
    pub zone: TimeZone,
}

impl RelationPlanner for HiveSetPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        match relation {
            TableFactor::Derived {
                subquery,
                alias: None,
                sample: None,
                lateral: false,
            } if matches!(
                *subquery.body,
                SetExpr::SetOperation { .. } | SetExpr::Values(_)
            ) =>
            {
                let plan = self.plan_body(*subquery.body, context)?;
                Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                    plan, None,
                ))))
            }
            other => Ok(RelationPlanning::Original(Box::new(other))),
        }
    }
}

impl HiveSetPlanner {
    fn plan_body(
        &self,
        body: SetExpr,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        match body {
            SetExpr::Values(values) => self.plan_values(values, context),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let left = self.plan_body(*left, context)?;
                let right = self.plan_body(*right, context)?;
                self.plan_set_operation(left, op, set_quantifier, right)
            }
            other => context.plan(build_derived(wrap_in_query(other), None)),
        }
    }

    fn plan_values(
        &self,
        values: ast::Values,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<LogicalPlan> {
        let schema = &DFSchema::empty();
        let plan_row = |row: ast::Parens<Vec<ast::Expr>>| {
            row.content
                .into_iter()
                .map(|value| context.sql_to_expr(value, schema))
                .collect()
        };
        let mut rows = values
            .rows
            .into_iter()
            .map(plan_row)
            .collect::<Result<Vec<Vec<Expr>>>>()?;
        let Ok(column_count @ 1..) = rows.iter().map(Vec::len).all_equal_value() else {
            return plan_err!(
                "every row of VALUES must have the same number of values, and at least one"
            );
        };
        let builder = ExprBuilder {
            schema,
            zone: &self.zone,
        };
        let fields = (0..column_count).map(|index| {
            let column = rows.iter_mut().map(|row| &mut row[index]).collect();
            let data_type =
                builder.widen_in_place(column, &format!("column {} of VALUES", index + 1))?;
            let is_nullable = rows
                .iter()
                .any(|row| row[index].as_literal().is_none_or(|value| value.is_null()));
            Ok(Field::new(
                format!("column{}", index + 1),
                data_type,
                is_nullable,
            ))
        });
        let schema =
            DFSchema::from_unqualified_fields(fields.collect::<Result<_>>()?, Default::default())?;
        Ok(LogicalPlan::Values(Values {
            schema: schema.into(),
            values: rows,
        }))
    }

    fn plan_set_operation(
        &self,
        left: LogicalPlan,
        operator: SetOperator,
        quantifier: SetQuantifier,
        right: LogicalPlan,
    ) -> Result<LogicalPlan> {
        use SetQuantifier::{All, AllByName, ByName, DistinctByName};
        let is_by_name = matches!(quantifier, ByName | AllByName | DistinctByName);
        let (left_fields, right_fields) = (left.schema().fields(), right.schema().fields());
        if !is_by_name && left_fields.len() != right_fields.len() {
            let counts = (left_fields.len(), right_fields.len());
            return plan_err!(
                "{operator} queries have different number of columns: {} and {}",
                counts.0,
                counts.1
            );
        }
        let (mut left_types, mut right_types) = (
            vec![None; left_fields.len()],
            vec![None; right_fields.len()],
        );
        for (left_index, left_field) in left_fields.iter().enumerate() {
            let right_index = match is_by_name {
                true => right_fields.find(left_field.name()).map(|(index, _)| index),
                false => Some(left_index),
            };
            if let Some(right_index) = right_index
                && let right_field = &right_fields[right_index]
                && (left_field.data_type(), left_field.metadata())
                    != (right_field.data_type(), right_field.metadata())
            {
                let types = [
                    left_field.data_type().clone(),
                    right_field.data_type().clone(),
                ];
                let target = ExprBuilder::require_wider_type(
                    &types,
                    &format!("column {} of {operator}", left_index + 1),
                )?;
                (left_types[left_index], right_types[right_index]) =
                    (Some(target.clone()), Some(target));
            }
        }
        let (left, right) = (
            self.coerce_columns(left, left_types)?,
            self.coerce_columns(right, right_types)?,
        );
        let is_all = matches!(quantifier, All | AllByName);
        let union = match (operator, is_by_name) {
            (SetOperator::Union, false) => LogicalPlanBuilder::from(left).union(right)?,
            (SetOperator::Union, true) => LogicalPlanBuilder::from(left).union_by_name(right)?,
            (SetOperator::Intersect, false) => {
                return LogicalPlanBuilder::intersect(left, right, is_all);
            }
            (SetOperator::Except | SetOperator::Minus, false) => {
                return LogicalPlanBuilder::except(left, right, is_all);
            }
            _ => return not_impl_err!("{operator} {quantifier} is not supported"),
        };
        if is_all { union } else { union.distinct()? }.build()
    }

    /// Casts each column of `plan` that has an entry in `targets`.
    fn coerce_columns(
        &self,
        plan: LogicalPlan,
        targets: Vec<Option<DataType>>,
    ) -> Result<LogicalPlan> {
        let builder = ExprBuilder {
            schema: &Arc::clone(plan.schema()),
            zone: &self.zone,
        };
        map_columns(plan, |index, column| match &targets[index] {
            Some(target) => builder.coerce(column, target),
            None => Ok(column),
        })
    }
}

/// Replaces each column of `plan` with the result of `convert` for its index and its reference. The
/// columns keep their names.
pub(super) fn map_columns(
    plan: LogicalPlan,
    convert: impl Fn(usize, Expr) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let exprs = plan
        .schema()
        .columns()
        .into_iter()
        .enumerate()
        .map(|(index, column)| {
            Ok(match convert(index, Expr::Column(column.clone()))? {
                unchanged @ Expr::Column(_) => unchanged,
                converted => converted.alias_qualified(column.relation, column.name),
            })
        });
    let exprs = exprs.collect::<Result<Vec<_>>>()?;
    if exprs.iter().all(|expr| matches!(expr, Expr::Column(_))) {
        return Ok(plan);
    }
    Projection::try_new(exprs, Arc::new(plan)).map(LogicalPlan::Projection)
}
