//! The gRPC server that executes tasks.

use std::fmt::{self, Debug, Formatter};
use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::{Result, config_datafusion_err, config_err, exec_datafusion_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion_distributed::WorkerQueryContext;
use object_store::ObjectStore;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::{Router, TcpIncoming};
use tonic::transport::{Identity, Server, ServerTlsConfig};
use url::Url;

use super::client::{KEEPALIVE_INTERVAL, RPC_TIMEOUT, format_root_cause};
use super::security::Security;
use super::task_config::{StoreOptions, WorkerInfo, get_version_string};
use super::worker_state::{StoreOpener, WorkerState};
use crate::common::reservation::get_pool_limit;

/// A worker of a [`Cluster`](super::Cluster).
///
/// A worker executes any plan that it receives, so a client can read every file that the process
/// can. It therefore requires TLS and a secret to listen on a non-loopback address.
///
/// ```no_run
/// # use datafusion_mapjoin::Worker;
/// # async fn serve() -> datafusion::error::Result<()> {
/// let listener = Worker::default().listen(([127, 0, 0, 1], 7171).into()).await?;
/// listener.serve().await
/// # }
/// ```
#[derive(Default)]
pub struct Worker {
    runtime: Arc<RuntimeEnv>,
    security: Security,
    identity: Option<Identity>,
    store_opener: Option<Arc<StoreOpener>>,
}

impl Debug for Worker {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "Worker({:?})", self.security)
    }
}

impl Worker {
    /// Sets the memory pool, spill directories and object stores that all tasks share.
    #[must_use]
    pub fn with_runtime_env(self, runtime: Arc<RuntimeEnv>) -> Self {
        Self { runtime, ..self }
    }

    /// Sets the secret that requests must carry, and the settings for connecting to other workers.
    #[must_use]
    pub fn with_security(self, security: Security) -> Self {
        Self { security, ..self }
    }

    /// Serves TLS with this certificate chain and private key, both as PEM.
    #[must_use]
    pub fn with_identity(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        let identity = Some(Identity::from_pem(certificate, key));
        Self { identity, ..self }
    }

    /// Sets the function that opens an object store with the options that a client
    /// [shares](super::Cluster::share_store_options). Without it, those options are ignored.
    #[must_use]
    pub fn with_store_opener(
        self,
        open_store: impl Fn(&Url, &StoreOptions) -> Result<Arc<dyn ObjectStore>> + Send + Sync + 'static,
    ) -> Self {
        let store_opener = Some(Arc::new(open_store) as _);
        Self {
            store_opener,
            ..self
        }
    }

    /// Binds to `address`. With port 0, the operating system assigns a port.
    pub async fn listen(self, address: SocketAddr) -> Result<Listener> {
        self.validate_listen_address(address)?;
        let router = self.into_router()?;
        let bind_error = |error| exec_datafusion_err!("cannot listen on {address}: {error}");
        let socket = tokio::net::TcpListener::bind(address).await;
        let socket = socket.map_err(bind_error)?;
        Ok(Listener {
            address: socket.local_addr()?,
            incoming: TcpIncoming::from(socket).with_nodelay(Some(true)),
            router,
        })
    }

    fn validate_listen_address(&self, address: SocketAddr) -> Result<()> {
        let has_tls = self.identity.is_some();
        if has_tls != self.security.has_tls() {
            return config_err!(
                "TLS on a worker requires both its own certificate and the CA certificate that \
                 signed the other workers' certificates"
            );
        }
        if !(address.ip().to_canonical().is_loopback() || has_tls && self.security.has_secret()) {
            return config_err!(
                "listening on non-loopback address {address} requires TLS and a secret, because \
                 a worker executes any plan that it receives"
            );
        }
        Ok(())
    }

    fn into_router(self) -> Result<Router> {
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(KEEPALIVE_INTERVAL))
            // Uses a long timeout, so that a busy client's query is not aborted.
            .http2_keepalive_timeout(Some(8 * RPC_TIMEOUT))
            .http2_max_header_list_size(1 << 20);
        if let Some(identity) = self.identity {
            let tls = ServerTlsConfig::new()
                .identity(identity)
                .timeout(RPC_TIMEOUT);
            server = server.tls_config(tls).map_err(|error| {
                config_datafusion_err!(
                    "invalid worker certificate or key: {}",
                    format_root_cause(&error)
                )
            })?;
        }
        let worker_info = WorkerInfo {
            version: get_version_string(),
            memory_limit: Some(get_pool_limit(&*self.runtime.memory_pool))
                .filter(|&limit| limit < usize::MAX),
        };
        let worker_state = WorkerState::new(self.runtime, self.security.clone(), self.store_opener);
        let create_session =
            move |task: WorkerQueryContext| std::future::ready(worker_state.create_session(task));
        let worker = datafusion_distributed::Worker::from_session_builder(create_session)
            .with_version(serde_json::json!(worker_info).to_string());
        let authenticate = move |request| self.security.authenticate(request);
        Ok(server.add_service(InterceptedService::new(
            worker.into_worker_server(),
            authenticate,
        )))
    }
}

/// A [`Worker`] that is bound to an address.
#[derive(Debug)]
pub struct Listener {
    address: SocketAddr,
    incoming: TcpIncoming,
    router: Router,
}

impl Listener {
    /// Returns the bound address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Accepts connections until this future is dropped.
    pub async fn serve(self) -> Result<()> {
        let result = self.router.serve_with_incoming(self.incoming).await;
        result.map_err(|error| {
            exec_datafusion_err!("the worker failed: {}", format_root_cause(&error))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls only `validate_listen_address`, so that no socket is opened even if validation is
    /// broken.
    #[test]
    fn non_loopback_listen_address_requires_tls_and_secret() {
        let worker = |tls: bool, secret: bool| {
            let (mut worker, mut security) = (Worker::default(), Security::default());
            if tls {
                (worker, security) = (worker.with_identity("", ""), security.with_authority(""));
            }
            if secret {
                security = security.with_secret("0123456789abcdef").unwrap();
            }
            worker.with_security(security)
        };
        for (tls, secret) in [(false, false), (true, false), (false, true), (true, true)] {
            let is_allowed = |address: &str| {
                let result = worker(tls, secret).validate_listen_address(address.parse().unwrap());
                result.is_ok()
            };
            assert!(is_allowed("127.0.0.1:1") && is_allowed("[::1]:1"));
            for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
                assert_eq!(is_allowed(address), tls && secret, "{address}");
            }
        }
    }
}
