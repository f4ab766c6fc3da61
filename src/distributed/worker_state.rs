//! Creates the session in which a worker runs each task.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use object_store::ObjectStore;
use parking_lot::Mutex;
use url::Url;

use super::client::{ConnectionPool, WorkerClientResolver};
use super::codecs::register_codecs;
use super::functions::register_functions;
use super::security::Security;
use super::task_config::{StoreOptions, TaskConfig, get_store_url};
use crate::codec::ValidationCaches;
use crate::planner::workarounds::physical::parquet_statistics::BuiltinStatisticsRule;

type ObjectStoreRef = Arc<dyn ObjectStore>;
pub(super) type StoreOpener = dyn Fn(&Url, &StoreOptions) -> Result<ObjectStoreRef> + Send + Sync;

/// State shared by all tasks of a worker.
pub(super) struct WorkerState {
    runtime: Arc<RuntimeEnv>,
    connections: Arc<ConnectionPool>,
    validation_caches: Arc<ValidationCaches>,
    store_opener: Option<Arc<StoreOpener>>,
    /// The most recently opened store and its options, by store URL. Cached to reuse connections.
    store_cache: Mutex<HashMap<String, (StoreOptions, ObjectStoreRef)>>,
}

impl WorkerState {
    pub fn new(
        runtime: Arc<RuntimeEnv>,
        security: Security,
        store_opener: Option<Arc<StoreOpener>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            runtime,
            connections: ConnectionPool::new(security),
            validation_caches: Arc::default(),
            store_opener,
            store_cache: Mutex::default(),
        })
    }

    pub fn create_session(self: &Arc<Self>, task: WorkerQueryContext) -> Result<SessionState> {
        let (mut builder, task_config) = (task.builder, TaskConfig::from_headers(&task.headers)?);
        let config = builder.config().get_or_insert_default();
        task_config.apply_settings(config.options_mut())?;
        register_codecs(config, Arc::clone(&self.validation_caches));
        config.set_distributed_worker_plan_rewrite_handler(disable_builtin_float_pruning);
        config.set_distributed_channel_resolver(WorkerClientResolver {
            connections: Arc::clone(&self.connections),
            execution: None,
        });
        let mut runtime = RuntimeEnv::clone(&self.runtime);
        runtime.object_store_registry = Arc::new(TaskStoreRegistry {
            worker_state: Arc::clone(self),
            options: task_config.store_options,
        });
        register_functions(&mut builder, &task_config.hive_functions);
        Ok(builder.with_runtime_env(Arc::new(runtime)).build())
    }
}

/// `ParquetFileReaderFactory` is not serialized with the plan, so the worker reapplies the rule
/// that disables float pruning in built-in scans.
fn disable_builtin_float_pruning(
    event: WorkerPlanRewriteEvent,
) -> Result<WorkerPlanRewriteEventResponse> {
    let plan =
        BuiltinStatisticsRule::Pruning.optimize(event.plan, event.session_config.options())?;
    Ok(WorkerPlanRewriteEventResponse::new(plan))
}

/// A task's object stores. The client's `options` take precedence over the worker's registry, and
/// stores opened with them are not registered for other clients.
struct TaskStoreRegistry {
    worker_state: Arc<WorkerState>,
    options: BTreeMap<String, StoreOptions>,
}

impl Debug for TaskStoreRegistry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.debug_set().entries(self.options.keys()).finish()
    }
}

impl ObjectStoreRegistry for TaskStoreRegistry {
    fn register_store(&self, url: &Url, store: ObjectStoreRef) -> Option<ObjectStoreRef> {
        self.worker_state.runtime.register_object_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<ObjectStoreRef> {
        let (worker_state, store_url) = (&self.worker_state, get_store_url(url));
        let Some((open_store, options)) = worker_state
            .store_opener
            .as_ref()
            .zip(self.options.get(store_url))
        else {
            return worker_state.runtime.object_store_registry.get_store(url);
        };
        if let Some((_, store)) = (worker_state.store_cache.lock().get(store_url))
            .filter(|(cached_options, _)| cached_options == options)
        {
            return Ok(Arc::clone(store));
        }
        let store = open_store(url, options)?;
        let entry = (options.clone(), Arc::clone(&store));
        worker_state
            .store_cache
            .lock()
            .insert(store_url.to_owned(), entry);
        Ok(store)
    }
}
