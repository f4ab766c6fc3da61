//! Plans the relations of a `FROM` clause. Also applies to `SessionContext::sql`.

use std::cell::Cell;

use datafusion::common::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{TableFactor, TableSampleKind};

use super::generators::{is_generator_join, plan_generator, plan_joins};
use super::pivot::plan_pivot;
use super::{hints, sample};
use crate::planner::subquery::{find_outer_columns, mark_lateral};
use crate::planner::workarounds::logical::remove_unsound_dependencies;

thread_local! {
    /// Re-entrancy guard: true from a call to `RelationPlannerContext::plan` until it calls
    /// `plan_relation` for the same relation.
    static IS_DELEGATING: Cell<bool> = const { Cell::new(false) };
}

/// Plans generators and pivots, and adds hints and samples to DataFusion's plans of the other relations.
#[derive(Debug)]
pub struct HiveRelationPlanner;

impl RelationPlanner for HiveRelationPlanner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if IS_DELEGATING.take() {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        let planned = match relation {
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                plan_pivot(relation, context)?
            }
            TableFactor::TableFunction { expr, alias } => {
                let one_row = LogicalPlanBuilder::empty(true).build()?;
                PlannedRelation::new(plan_generator(one_row, expr, alias, context)?, None)
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } if table_with_joins.joins.iter().any(is_generator_join) => {
                PlannedRelation::new(plan_joins(*table_with_joins, context)?, alias)
            }
            TableFactor::Table { .. } | TableFactor::Derived { .. } => {
                PlannedRelation::new(plan_table(relation, context)?, None)
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        Ok(RelationPlanning::Planned(Box::new(planned)))
    }
}

fn plan_table(
    mut relation: TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let hint = hints::take_hint(&mut relation);
    let (sample, is_lateral) = match &mut relation {
        TableFactor::Table { sample, .. } => (sample.take(), false),
        TableFactor::Derived {
            sample, lateral, ..
        } => (sample.take(), *lateral),
        _ => (None, false),
    };
    let mut plan = remove_unsound_dependencies(delegate_planning(relation, context)?)?;
    if let Some(
        TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample),
    ) = sample
    {
        plan = sample::apply_sample(plan, *sample, context)?;
    }
    // DataFusion does not detect outer references inside the subqueries of a lateral relation.
    if is_lateral && plan.all_out_ref_exprs().is_empty() && !find_outer_columns(&plan)?.is_empty() {
        plan = mark_lateral(plan);
    }
    // A hint node would prevent the decorrelation of a lateral subquery into a join.
    if let Some(hint) = hint.filter(|_| !is_lateral) {
        plan = hint.wrap_plan(plan);
    }
    Ok(plan)
}

fn delegate_planning(
    relation: TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    IS_DELEGATING.set(true);
    let plan = context.plan(relation);
    IS_DELEGATING.set(false);
    plan
}
