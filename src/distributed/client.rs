//! Connections to workers, from the client and from other workers.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result, config_datafusion_err, exec_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request};
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::query_execution::QueryExecution;
use super::security::{AUTHORIZATION_HEADER, Security};

/// Timeout for connecting, TLS handshakes, keepalive responses and health checks.
pub(super) const RPC_TIMEOUT: Duration = Duration::from_secs(8);
pub(super) const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// An unread stream fills its flow-control window. The connection window is the HTTP/2 maximum, so
/// that unread streams cannot block the others.
const STREAM_WINDOW_BYTES: u32 = 4 << 20;
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// One connection per worker, established on first use and re-established after a failure.
#[derive(Debug)]
pub(super) struct ConnectionPool {
    pub security: Security,
    channels: Mutex<HashMap<Url, Channel>>,
}

impl ConnectionPool {
    pub fn new(security: Security) -> Arc<Self> {
        let channels = Mutex::default();
        Arc::new(Self { security, channels })
    }

    pub fn create_endpoint(&self, url: &Url) -> Result<Endpoint> {
        let endpoint_error = |error: tonic::transport::Error| {
            config_datafusion_err!(
                "worker {}: {}",
                format_worker_address(url),
                format_root_cause(&error)
            )
        };
        // A worker gets peer URLs from the plan, so it applies the same TLS and secret validation
        // as the client.
        let url = self
            .security
            .parse_worker_url(&format_worker_address(url))?;
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(endpoint_error)?
            .connect_timeout(RPC_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(RPC_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        let Some(tls) = self.security.create_client_tls_config() else {
            return Ok(endpoint);
        };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let tls = tls.domain_name(host).timeout(RPC_TIMEOUT);
        endpoint.tls_config(tls).map_err(endpoint_error)
    }

    pub fn create_client(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let mut channels = self.channels.lock();
        let channel = match channels.get(url) {
            Some(channel) => channel.clone(),
            None => self.create_endpoint(url)?.connect_lazy(),
        };
        channels.insert(url.clone(), channel.clone());
        let secret = self.security.authorization_header();
        let authenticated_channel =
            BoxCloneSyncChannel::new(AuthenticatedChannel { channel, secret });
        Ok(create_worker_client(authenticated_channel))
    }

    /// Removes a possibly unresponsive connection, so that the next request reconnects.
    pub fn evict_connection(&self, url: &Url) {
        self.channels.lock().remove(url);
    }
}

/// Formats `url` as `HOST:PORT`.
pub(super) fn format_worker_address(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", url.host_str().unwrap_or_default())
}

/// Returns the message of the innermost error. tonic's outer errors contain only "transport error".
pub(super) fn format_root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    let root = root.unwrap_or(error);
    match root.downcast_ref::<tonic::Status>() {
        Some(status) if status.message().is_empty() => status.code().to_string(),
        Some(status) => status.message().to_owned(),
        None => root.to_string(),
    }
}

/// A channel that adds the secret to each request.
#[derive(Clone)]
struct AuthenticatedChannel {
    channel: Channel,
    secret: Option<HeaderValue>,
}

impl Service<Request<Body>> for AuthenticatedChannel {
    type Response = <Channel as Service<Request<Body>>>::Response;
    type Error = tonic::transport::Error;
    type Future = <Channel as Service<Request<Body>>>::Future;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(secret) = self.secret.clone() {
            request.headers_mut().insert(AUTHORIZATION_HEADER, secret);
        }
        self.channel.call(request)
    }
}

/// Creates [`WorkerClient`]s for datafusion-distributed.
pub(super) struct WorkerClientResolver {
    pub connections: Arc<ConnectionPool>,
    /// The running query on the client. `None` on workers, which only fetch rows.
    pub execution: Option<Arc<QueryExecution>>,
}

#[async_trait]
impl ChannelResolver for WorkerClientResolver {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(Box::new(WorkerClient {
            worker_address: format_worker_address(url),
            client: self.connections.create_client(url)?,
            execution: self.execution.clone(),
        }))
    }
}

/// An RPC client that adds the worker's address to errors.
struct WorkerClient {
    worker_address: String,
    client: Box<dyn WorkerChannel>,
    execution: Option<Arc<QueryExecution>>,
}

#[async_trait]
impl WorkerChannel for WorkerClient {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let execution = (self.execution.clone())
            .ok_or_else(|| exec_datafusion_err!("a worker cannot send plans"))?;
        let worker_address = self.worker_address.clone();
        let abort_query = {
            let (execution, worker_address) = (Arc::clone(&execution), worker_address.clone());
            move |error| execution.abort_query(add_worker_context(&worker_address, error))
        };
        let (headers, request, plan) = execution
            .prepare_task_request(headers, request, context)
            .map_err(&abort_query)?;
        let responses =
            (self.client).coordinator_channel(headers, request, messages, metrics, context);
        let responses = responses.await.map_err(&abort_query)?.map_err(abort_query);
        Ok(execution
            .worker_metrics
            .collect_task_metrics(worker_address, plan, responses.boxed()))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let streams = self.client.execute_task(headers, request, metrics, context);
        let add_context = |stream: BoxStream<'static, Result<RecordBatch>>| {
            let worker_address = self.worker_address.clone();
            stream
                .map_err(move |error| add_worker_context(&worker_address, error))
                .boxed()
        };
        Ok(streams.await?.into_iter().map(add_context).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.client.get_worker_info(request).await
    }
}

/// Adds `worker_address` to `error` as context, unless the error already names the worker where it
/// originated.
fn add_worker_context(worker_address: &str, error: DataFusionError) -> DataFusionError {
    const CONTEXT_PREFIX: &str = "worker ";
    let is_worker_context = |cause: &(dyn Error + 'static)| match cause.downcast_ref() {
        Some(DataFusionError::Context(description, _)) => description.starts_with(CONTEXT_PREFIX),
        _ => false,
    };
    if std::iter::successors(Some(&error as &dyn Error), |&e| e.source()).any(is_worker_context) {
        return error;
    }
    let error = match error {
        DataFusionError::External(cause) if cause.is::<tonic::Status>() => {
            exec_datafusion_err!(
                "the connection failed: {}",
                format_root_cause(cause.as_ref())
            )
        }
        error => error,
    };
    error.context(format!("{CONTEXT_PREFIX}{worker_address}"))
}
