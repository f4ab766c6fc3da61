//! Carries a join hint from the logical plan to the rule that chooses a strategy.
//!
//! DataFusion's plans have no field for hints, so the hinted relation is wrapped in a pass-through
//! node that allows filter, projection and limit pushdown.

mod exec;
mod planner;

pub use exec::{HintExec, find_hint};
pub use planner::HintedQueryPlanner;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

/// A hint for the join that has the hinted relation as an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
pub enum JoinHint {
    /// Use this input as the build side: `MAPJOIN` or `BROADCAST`.
    MapJoin,
    /// Use a sort-merge join: `MERGE`.
    Merge,
}

impl JoinHint {
    /// Wraps `input` in a [`HintNode`] with this hint.
    pub(crate) fn wrap_plan(self, input: LogicalPlan) -> LogicalPlan {
        let node = Arc::new(HintNode { hint: self, input });
        LogicalPlan::Extension(Extension { node })
    }

    /// Returns the input of `plan`, if `plan` is a [`HintNode`].
    pub(crate) fn get_hinted_input(plan: &LogicalPlan) -> Option<&LogicalPlan> {
        let LogicalPlan::Extension(Extension { node }) = plan else {
            return None;
        };
        Some(&node.as_any().downcast_ref::<HintNode>()?.input)
    }

    /// Removes every [`HintNode`] from `plan`, for a query planner that does not support them.
    fn remove_hint_nodes(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        plan.transform_up_with_subqueries(|plan| {
            Ok(match Self::get_hinted_input(&plan) {
                Some(input) => Transformed::yes(input.clone()),
                None => Transformed::no(plan),
            })
        })
    }
}

impl fmt::Display for JoinHint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MapJoin => "MAPJOIN",
            Self::Merge => "MERGE",
        })
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct HintNode {
    hint: JoinHint,
    input: LogicalPlan,
}

impl UserDefinedLogicalNodeCore for HintNode {
    fn name(&self) -> &str {
        "Hint"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Hint: {}", self.hint)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            hint: self.hint,
            input: inputs.swap_remove(0),
        })
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        HashSet::new()
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }
}
