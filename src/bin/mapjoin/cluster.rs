//! `mapjoin worker`, and the shell's `--workers`.

use std::io::{Write, stdout};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use datafusion_mapjoin::{Cluster, Security, StoreOptions, Worker};
use url::Url;

use crate::stores;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterArgs {
    /// Run queries on these workers
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    workers: Vec<String>,

    /// Connect to workers over TLS, trusting this CA certificate
    #[arg(long, value_name = "PEM_FILE", global = true)]
    tls_ca: Option<PathBuf>,

    /// File that contains the secret shared by the shell and its workers
    #[arg(long, value_name = "FILE", global = true)]
    secret_file: Option<PathBuf>,

    #[command(subcommand)]
    pub role: Option<Role>,
}

#[derive(Debug, Subcommand)]
pub enum Role {
    /// Run a worker that executes tasks from shells, until stopped
    Worker(WorkerArgs),
}

#[derive(Debug, clap::Args)]
pub struct WorkerArgs {
    /// Listen address. A non-loopback address requires --tls-cert, --tls-key, --tls-ca and
    /// --secret-file
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7171", value_parser = parse_address)]
    listen: SocketAddr,

    /// Serve TLS with this certificate
    #[arg(long, value_name = "PEM_FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "PEM_FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl ClusterArgs {
    fn load_security(&self) -> Result<Security> {
        let mut security_config = Security::default();
        if let Some(file) = &self.tls_ca {
            security_config = security_config.with_authority(read_file(file)?);
        }
        match &self.secret_file {
            Some(file) => security_config.with_secret(read_file(file)?.trim()),
            None => Ok(security_config),
        }
    }

    /// Configures `ctx` to use `--workers`. Returns `None` if there are none.
    pub fn attach_cluster(&self, ctx: &SessionContext) -> Result<Option<Cluster>> {
        if self.workers.is_empty() {
            return Ok(None);
        }
        let cluster = Cluster::new(&self.workers, self.load_security()?)?;
        ctx.use_cluster(cluster.clone());
        Ok(Some(cluster))
    }

    /// Runs a worker until Ctrl-C.
    pub async fn run_worker(&self, args: &WorkerArgs, runtime: RuntimeEnv) -> Result<()> {
        let mut worker = Worker::default()
            .with_runtime_env(runtime.into())
            .with_security(self.load_security()?)
            .with_store_opener(stores::build_object_store);
        if let Some((certificate, key)) = args.tls_cert.as_ref().zip(args.tls_key.as_ref()) {
            worker = worker.with_identity(read_file(certificate)?, read_file(key)?);
        }
        let listener = worker.listen(args.listen).await?;
        writeln!(stdout(), "Listening on {}", listener.address())?;
        tokio::select! {
            result = listener.serve() => result,
            Ok(()) = tokio::signal::ctrl_c() => Ok(()),
        }
    }
}

/// Forwards a statement's object store `options` for `url` to the cluster, if there is one.
pub fn share_store_options(ctx: &SessionContext, url: &Url, options: &StoreOptions) {
    if let Some(cluster) = ctx.copied_config().get_extension::<Cluster>() {
        cluster.share_store_options(url, options.clone());
    }
}

fn read_file(file: &Path) -> Result<String> {
    std::fs::read_to_string(file)
        .map_err(|error| exec_datafusion_err!("cannot read {}: {error}", file.display()))
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = text.to_socket_addrs().map_err(|error| error.to_string())?;
    addresses
        .next()
        .ok_or_else(|| format!("'{text}' resolves to no address"))
}
