//! The state that the steps of decorrelation share.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use uuid::Uuid;

use crate::planner::shared::SharedPlan;

/// The state of one run of [`Decorrelate`](super::Decorrelate).
#[derive(Default)]
pub struct Context {
    /// Whether the physical planner evaluates uncorrelated scalar subqueries.
    pub keeps_scalar_subqueries: bool,
    pub name_count: Cell<usize>,
    /// The number of subqueries that have been planned a second time to count their NULLs.
    pub duplication_count: Cell<usize>,
    pub created_shared_ids: RefCell<HashSet<Uuid>>,
    /// The shared plans that a domain reads.
    pub used_shared_ids: RefCell<HashSet<Uuid>>,
    /// The addresses of the table sources of each scalar subquery that was kept.
    pub source_lists: RefCell<Vec<Vec<usize>>>,
}

impl Context {
    pub fn create_name(&self, prefix: &str) -> String {
        self.name_count.update(|count| count + 1);
        format!("__{prefix}_{}", self.name_count.get())
    }

    /// The input of `plan`, if that is a shared plan of this run that no domain reads.
    pub fn get_unshared_input<'a>(&self, plan: &'a LogicalPlan) -> Option<&'a LogicalPlan> {
        let shared = SharedPlan::downcast(plan)?;
        let is_unused = self.created_shared_ids.borrow().contains(&shared.id)
            && !self.used_shared_ids.borrow().contains(&shared.id);
        is_unused.then_some(&shared.input)
    }
}
