//! The client's list of workers and their availability.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Formatter};
use std::sync::Arc;

use datafusion::common::{Result, config_err, exec_err};
use datafusion_distributed::GetWorkerInfoRequest;
use futures::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use url::Url;

use super::client::{ConnectionPool, RPC_TIMEOUT, format_root_cause, format_worker_address};
use super::security::Security;
use super::task_config::{StoreOptions, WorkerInfo, get_store_url, get_version_string};

/// The workers that a session's queries run on. Clones share their state.
///
/// When a worker becomes unavailable, one query fails with an error that names it. Later queries
/// exclude the worker until it responds again.
///
/// ```no_run
/// # use datafusion::prelude::*;
/// # use datafusion_mapjoin::prelude::*;
/// # use datafusion_mapjoin::{Cluster, Security};
/// # async fn connect() -> datafusion::error::Result<()> {
/// let cluster = Cluster::new(["127.0.0.1:7171", "127.0.0.1:7172"], Security::default())?;
/// cluster.roll_call().await?;
/// let ctx = SessionContext::new().with_mapjoin();
/// ctx.use_cluster(cluster);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Cluster {
    workers: Arc<[Arc<WorkerHandle>]>,
    pub(super) connections: Arc<ConnectionPool>,
    store_options: Arc<Mutex<BTreeMap<String, StoreOptions>>>,
}

struct WorkerHandle {
    url: Url,
    status: Mutex<WorkerStatus>,
}

#[derive(Clone, Copy, PartialEq)]
enum WorkerStatus {
    Available { memory_limit: Option<usize> },
    Unavailable,
}

impl Debug for Cluster {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let names = self
            .workers
            .iter()
            .map(|worker| format_worker_address(&worker.url));
        write!(f, "Cluster({})", names.format(", "))
    }
}

impl Cluster {
    /// Creates a cluster from `addresses`, each in the form `HOST:PORT`, without connecting.
    ///
    /// Workers fetch rows from each other, so they must be able to reach each other at these
    /// addresses.
    pub fn new<A: AsRef<str>>(
        addresses: impl IntoIterator<Item = A>,
        security: Security,
    ) -> Result<Self> {
        let connections = ConnectionPool::new(security);
        let mut workers: Vec<Arc<WorkerHandle>> = Vec::new();
        for address in addresses {
            let url = connections.security.parse_worker_url(address.as_ref())?;
            connections.create_endpoint(&url)?;
            if workers.iter().any(|worker| worker.url == url) {
                return config_err!("worker {} is listed twice", format_worker_address(&url));
            }
            let status = Mutex::new(WorkerStatus::Available { memory_limit: None });
            workers.push(Arc::new(WorkerHandle { url, status }));
        }
        if workers.is_empty() {
            return config_err!("a cluster needs at least one worker");
        }
        Ok(Self {
            workers: workers.into(),
            connections,
            store_options: Arc::default(),
        })
    }

    /// Runs a health check, which requests each worker's version and memory limit. Every
    /// distributed query also runs it.
    ///
    /// Fails if any worker has become unavailable since the last call, or if no worker is
    /// available. The error names the workers.
    pub async fn roll_call(&self) -> Result<()> {
        let (mut awaited, unavailable): (Vec<_>, Vec<_>) = self
            .workers
            .iter()
            .partition(|worker| worker.is_available());
        let all_were_unavailable = awaited.is_empty();
        if all_were_unavailable {
            awaited = unavailable;
        } else {
            for worker in unavailable {
                // Checked in the background, so that an unresponsive worker does not delay the
                // query.
                let (worker, connections) = (Arc::clone(worker), Arc::clone(&self.connections));
                tokio::spawn(async move { worker.check_health(&connections).await });
            }
        }
        let health_checks = awaited
            .iter()
            .map(|worker| worker.check_health(&self.connections));
        let results = join_all(health_checks).await;
        let error_messages = results.into_iter().filter_map(Result::err).join("; ");
        match self.get_available_workers().is_empty() {
            true => exec_err!("no worker is available: {error_messages}"),
            false if error_messages.is_empty() || all_were_unavailable => Ok(()),
            false => exec_err!("{error_messages}"),
        }
    }

    /// Makes workers open the object store of `location` with `options`, including credentials,
    /// instead of their own. See [`Worker::with_store_opener`](super::Worker::with_store_opener).
    pub fn share_store_options(&self, location: &Url, options: StoreOptions) {
        (self.store_options.lock()).insert(get_store_url(location).to_owned(), options);
    }

    pub(super) fn store_options(&self) -> BTreeMap<String, StoreOptions> {
        self.store_options.lock().clone()
    }

    pub(super) fn get_available_workers(&self) -> Vec<Url> {
        let available = self.workers.iter().filter(|worker| worker.is_available());
        available.map(|worker| worker.url.clone()).collect()
    }

    /// Returns the smallest memory limit that an available worker has reported.
    pub(super) fn min_memory_limit(&self) -> Option<usize> {
        let get_limit = |worker: &Arc<WorkerHandle>| match *worker.status.lock() {
            WorkerStatus::Available { memory_limit } => memory_limit,
            WorkerStatus::Unavailable => None,
        };
        self.workers.iter().filter_map(get_limit).min()
    }
}

impl WorkerHandle {
    fn is_available(&self) -> bool {
        *self.status.lock() != WorkerStatus::Unavailable
    }

    /// Updates `status`. If the worker is unavailable, returns the reason as the error.
    async fn check_health(&self, connections: &ConnectionPool) -> Result<(), String> {
        let worker_info = self.fetch_worker_info(connections).await;
        *self.status.lock() = match worker_info {
            Ok(WorkerInfo { memory_limit, .. }) => WorkerStatus::Available { memory_limit },
            Err(_) => WorkerStatus::Unavailable,
        };
        worker_info.map(drop).map_err(|reason| {
            connections.evict_connection(&self.url);
            format!("worker {} {reason}", format_worker_address(&self.url))
        })
    }

    async fn fetch_worker_info(&self, connections: &ConnectionPool) -> Result<WorkerInfo, String> {
        let request = async {
            let mut client = connections.create_client(&self.url)?;
            client.get_worker_info(GetWorkerInfoRequest {}).await
        };
        let response = match tokio::time::timeout(RPC_TIMEOUT, request).await {
            Ok(Ok(info)) => info.version,
            Ok(Err(error)) => {
                return Err(format!("cannot be reached: {}", format_root_cause(&error)));
            }
            Err(_) => return Err(format!("did not respond within {RPC_TIMEOUT:?}")),
        };
        let worker_info = serde_json::from_str(&response).unwrap_or(WorkerInfo {
            version: response,
            memory_limit: None,
        });
        match (&worker_info.version, get_version_string()) {
            (worker_version, client_version) if *worker_version == client_version => {
                Ok(worker_info)
            }
            (worker_version, client_version) => Err(format!(
                "has version '{worker_version}', expected '{client_version}'"
            )),
        }
    }
}
