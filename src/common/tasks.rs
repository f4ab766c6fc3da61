//! Helpers that spawn async tasks and blocking work.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{DataFusionError, Result};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::task::JoinError;

/// Returns the task's own result, or its [`JoinError`] converted to a [`DataFusionError`].
pub fn flatten_join_result<T>(join_result: Result<Result<T>, JoinError>) -> Result<T> {
    join_result.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

/// Runs `work` on the blocking thread pool, so that it does not stall async tasks.
pub async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    flatten_join_result(SpawnedTask::spawn_blocking(work).join_unwind().await)
}

/// Spawns `cleanup`, which a `Drop` implementation cannot await. Does nothing outside a Tokio
/// runtime.
pub fn spawn_detached(cleanup: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(cleanup);
    }
}

/// Runs `tasks` concurrently and returns their results in input order. On the first error, aborts
/// the other tasks and waits for them to stop before returning it.
pub async fn try_join_tasks<T: Send + 'static>(
    tasks: impl Iterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut join_set = JoinSet::new();
    for (task_index, task) in tasks.enumerate() {
        join_set.spawn(async move { Ok((task_index, task.await?)) });
    }
    let mut results = Vec::new();
    while let Some(join_result) = join_set.join_next().await {
        match flatten_join_result(join_result) {
            Ok(result) => results.push(result),
            Err(error) => {
                join_set.abort_all();
                while join_set.join_next().await.is_some() {}
                return Err(error);
            }
        }
    }
    results.sort_by_key(|(task_index, _)| *task_index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Returns the process-wide pool that builds join tables for queries with `target_partitions`.
pub fn get_thread_pool(target_partitions: usize) -> Result<Arc<ThreadPool>> {
    static CORE_COUNT: LazyLock<usize> = LazyLock::new(get_available_parallelism);
    static POOLS: Mutex<BTreeMap<usize, Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());
    let (thread_count, mut pools) = (target_partitions.clamp(1, *CORE_COUNT), POOLS.lock());
    if let Some(pool) = pools.get(&thread_count) {
        return Ok(Arc::clone(pool));
    }
    let builder = ThreadPoolBuilder::new().num_threads(thread_count);
    let pool = builder
        .build()
        .map_err(|error| DataFusionError::External(error.into()))?;
    Ok(Arc::clone(
        pools.entry(thread_count).or_insert(Arc::new(pool)),
    ))
}
