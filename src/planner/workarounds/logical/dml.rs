//! `DELETE` and `UPDATE` on DataFusion's tables.
//!
//! The physical planner passes the filters in the statement's input to the table, and ignores every
//! other operator. So `WHERE false` or `WHERE k IN (subquery)` would modify all rows.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, WriteOp, lit};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::planner::subquery::project_as;

#[derive(Debug)]
pub struct ValidateDmlInput;

impl OptimizerRule for ValidateDmlInput {
    fn name(&self) -> &str {
        "validate_dml_input"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        use LogicalPlan::{EmptyRelation, Filter, Projection, SubqueryAlias, TableScan};
        plan.transform_down(|node| {
            let LogicalPlan::Dml(statement) = &node else {
                return Ok(Transformed::no(node));
            };
            if !matches!(statement.op, WriteOp::Delete | WriteOp::Update) {
                return Ok(Transformed::no(node));
            }
            let mut input = statement.input.as_ref();
            while let Projection(_) | Filter(_) | SubqueryAlias(_) = input {
                input = input.inputs()[0];
            }
            match input {
                TableScan(_) => Ok(Transformed::no(node)),
                EmptyRelation(_) => {
                    let row = LogicalPlanBuilder::empty(true).build()?;
                    project_as(row, vec![lit(0u64)], node.schema()).map(Transformed::yes)
                }
                _ => not_impl_err!(
                    "{} of {} with a subquery, a join or a LIMIT",
                    statement.op.name().to_uppercase(),
                    statement.table_name
                ),
            }
        })
    }
}
