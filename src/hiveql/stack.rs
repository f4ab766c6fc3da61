//! Runs the recursive phases of planning with enough stack for any statement within the limits.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

/// Runs `callback` on a new 64 MiB stack if less than 7 MiB remain, as on a Tokio worker.
pub(super) fn with_large_stack<T>(callback: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(7 << 20, 64 << 20, callback)
}

/// Runs each poll of `future` in [`with_large_stack`].
pub(super) async fn poll_with_large_stack<F: Future + ?Sized>(
    mut future: Pin<Box<F>>,
) -> F::Output {
    poll_fn(|context| with_large_stack(|| future.as_mut().poll(context))).await
}

/// Runs a query planner, including every physical optimizer rule, in [`with_large_stack`].
#[derive(Debug)]
pub struct LargeStackPlanner(pub Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for LargeStackPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        poll_with_large_stack(self.0.create_physical_plan(plan, session)).await
    }
}
