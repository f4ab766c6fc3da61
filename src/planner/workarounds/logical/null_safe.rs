//! Prevents the optimizer from mixing `=` and `<=>` join keys.
//!
//! A join has one `null_equality` for all of its keys. DataFusion gives every join in a chain of
//! inner joins the value of the last one, and adds `=` keys to a join regardless of its value. So
//! null-safe keys are moved to the join filter before either rewrite.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub struct NullSafeKeysToFilter;

impl OptimizerRule for NullSafeKeysToFilter {
    fn name(&self) -> &str {
        "null_safe_keys_to_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Join(mut join)
                if join.null_equality == NullEquality::NullEqualsNull
                    && (join.join_type == JoinType::Inner || join.filter.is_some()) =>
            {
                let keys = join.on.drain(..);
                let keys = keys.map(|(a, b)| binary_expr(a, Operator::IsNotDistinctFrom, b));
                join.filter = conjunction(keys.chain(join.filter.take()));
                join.null_equality = NullEquality::NullEqualsNothing;
                Ok(Transformed::yes(LogicalPlan::Join(join)))
            }
            other => Ok(Transformed::no(other)),
        }
    }
}
