//! A memory pool that records its peak reservation, and helpers that run a query with it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;

#[derive(Debug)]
pub struct PeakTrackingPool {
    inner: Box<dyn MemoryPool>,
    limit: usize,
    peak: AtomicUsize,
}

impl PeakTrackingPool {
    pub fn new(inner: impl MemoryPool + 'static, limit: usize) -> Arc<Self> {
        Arc::new(Self {
            inner: Box::new(inner),
            limit,
            peak: AtomicUsize::new(0),
        })
    }

    pub fn new_greedy(limit: usize) -> Arc<Self> {
        Self::new(GreedyMemoryPool::new(limit), limit)
    }

    /// Creates a pool that reports `limit` but grants every reservation. The extension's joins
    /// enforce the reported limit themselves, so `limit` can be far too small for DataFusion's
    /// operators.
    pub fn new_advisory(limit: usize) -> Arc<Self> {
        Self::new(GreedyMemoryPool::new(usize::MAX), limit)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    /// Returns a runtime builder with this pool and the object stores of `ctx`.
    pub fn to_runtime_builder(self: &Arc<Self>, ctx: &SessionContext) -> RuntimeEnvBuilder {
        RuntimeEnvBuilder::from_runtime_env(&ctx.runtime_env()).with_memory_pool(self.clone())
    }
}

impl Display for PeakTrackingPool {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl MemoryPool for PeakTrackingPool {
    fn name(&self) -> &str {
        "peak_tracking"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.inner.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.inner.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.grow(reservation, bytes);
        self.peak.fetch_max(self.reserved(), Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.inner.try_grow(reservation, bytes)?;
        self.peak.fetch_max(self.reserved(), Relaxed);
        Ok(())
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.inner.shrink(reservation, bytes);
    }

    fn reserved(&self) -> usize {
        self.inner.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

/// Creates a session on `runtime` with the tables of `ctx` and a copy of its settings.
pub fn clone_session_with_runtime(
    ctx: &SessionContext,
    runtime: RuntimeEnvBuilder,
) -> SessionContext {
    let state = SessionStateBuilder::new_from_existing(ctx.state());
    let state = state.with_runtime_env(runtime.build_arc().unwrap());
    SessionContext::new_with_state(state.build())
}

/// The output and the executed plan of a query.
pub struct QueryResult {
    pub batches: Vec<RecordBatch>,
    /// The physical plan in the indent format, with metrics.
    pub plan: String,
    pub join_spill_count: usize,
}

pub async fn run_query(ctx: &SessionContext, script: &str) -> Result<QueryResult> {
    let dataframe = ctx.hiveql(script).await?;
    let plan = dataframe.create_physical_plan().await?;
    let batches = collect(Arc::clone(&plan), dataframe.task_ctx().into()).await?;
    let displayable_plan = DisplayableExecutionPlan::with_metrics(plan.as_ref());
    Ok(QueryResult {
        batches,
        plan: displayable_plan.indent(false).to_string(),
        join_spill_count: count_join_spills(plan.as_ref()),
    })
}

fn count_join_spills(plan: &dyn ExecutionPlan) -> usize {
    let node_spill_count = plan.metrics().and_then(|metrics| metrics.spill_count());
    let node_spill_count =
        node_spill_count.filter(|_| crate::support::contains_extension_join(plan.name()));
    let children = plan.children().into_iter();
    node_spill_count.unwrap_or(0)
        + children
            .map(|child| count_join_spills(child.as_ref()))
            .sum::<usize>()
}
