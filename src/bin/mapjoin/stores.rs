//! Remote object stores, created with datafusion-cli's builders so that its options and credential
//! providers apply.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::config::ConfigExtension;
use datafusion::common::{DataFusionError, Result, config_err, plan_err};
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::prelude::SessionContext;
use datafusion_cli::cli_context::CliSessionContext;
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::object_storage::{
    get_cos_object_store_builder, get_gcs_object_store_builder, get_oss_object_store_builder,
    get_s3_object_store_builder,
};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore};
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use url::Url;

const REMOTE_SCHEMES: [&str; 9] = [
    "s3", "s3a", "s3n", "oss", "cos", "gs", "gcs", "http", "https",
];

/// Replaces Hadoop's `s3a` and `s3n` schemes, which datafusion-cli does not support, with `s3`.
fn to_standard_scheme(url: &Url) -> Url {
    let mut url = url.clone();
    if matches!(url.scheme(), "s3a" | "s3n") {
        // This fails only between a special scheme, such as `http`, and any other.
        let _ = url.set_scheme("s3");
    }
    url
}

/// Registers the store for a remote `location`. An existing store is replaced only if `options` is
/// not empty.
pub fn register_remote_store(
    ctx: &SessionContext,
    location: &str,
    options: &BTreeMap<String, String>,
) -> Result<()> {
    let Some(url) = Url::parse(location)
        .ok()
        .filter(|url| REMOTE_SCHEMES.contains(&url.scheme()))
    else {
        return Ok(());
    };
    let standard_url = to_standard_scheme(&url);
    ctx.register_table_options_extension_from_scheme(standard_url.scheme());
    if options.is_empty() {
        return Ok(());
    }
    #[cfg(feature = "distributed")]
    crate::cluster::share_store_options(ctx, &url, options);
    ctx.register_object_store(&standard_url, build_object_store(&url, options)?);
    Ok(())
}

/// Creates the store for `url` from its `aws.*` or `gcp.*` `options`, without registering it. The
/// environment supplies the credentials that `options` lacks.
pub fn build_object_store(
    url: &Url,
    options: &BTreeMap<String, String>,
) -> Result<Arc<dyn ObjectStore>> {
    let url = &to_standard_scheme(url);
    Ok(match url.scheme() {
        "s3" => {
            let options = parse_store_options(url, options)?;
            // With `false`, the bucket's region is looked up only if none is configured.
            let builder = block_on(get_s3_object_store_builder(url, &options, false))?;
            Arc::new(builder.build()?)
        }
        "oss" => Arc::new(
            get_oss_object_store_builder(url, &parse_store_options(url, options)?)?.build()?,
        ),
        "cos" => Arc::new(
            get_cos_object_store_builder(url, &parse_store_options(url, options)?)?.build()?,
        ),
        "gs" | "gcs" => Arc::new(
            get_gcs_object_store_builder(url, &parse_store_options(url, options)?)?.build()?,
        ),
        "http" | "https" => {
            if let Some(key) = options.keys().next() {
                return reject_option(url, key);
            }
            let builder = HttpBuilder::new()
                .with_client_options(ClientOptions::new().with_allow_http(true))
                .with_url(url.origin().ascii_serialization());
            Arc::new(builder.build()?)
        }
        scheme => {
            return plan_err!(
                "the scheme {scheme}:// is not supported. A location must be a local path, or a URL with one of the schemes {}",
                REMOTE_SCHEMES.join(", ")
            );
        }
    })
}

/// Parses `options`, whose keys are case-insensitive and must have the prefix of `T`.
fn parse_store_options<T: ConfigExtension + Default>(
    url: &Url,
    options: &BTreeMap<String, String>,
) -> Result<T> {
    let mut parsed_options = T::default();
    for (key, value) in options {
        let key = key.to_lowercase();
        if key.split('.').next() != Some(T::PREFIX) {
            return reject_option(url, &key);
        }
        parsed_options.set(&key, value)?;
    }
    Ok(parsed_options)
}

fn reject_option<T>(url: &Url, key: &str) -> Result<T> {
    config_err!(
        "the option {key} does not apply to {}:// locations",
        url.scheme()
    )
}

/// Runs `future` on the current thread, which belongs to the query runtime.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = Handle::try_current().map_err(|error| DataFusionError::External(error.into()))?;
    block_in_place(|| runtime.block_on(future))
}

/// Creates a remote store on first use, with credentials from the environment: for the warehouse, a
/// persisted table, or `LOAD DATA`.
#[derive(Debug)]
pub struct LazyStoreRegistry(Arc<InstrumentedObjectStoreRegistry>);

impl LazyStoreRegistry {
    pub fn new(registry: Arc<InstrumentedObjectStoreRegistry>) -> Self {
        Self(registry)
    }
}

impl ObjectStoreRegistry for LazyStoreRegistry {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.register_store(url, store)
    }

    fn deregister_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        self.0.deregister_store(url)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let url = &to_standard_scheme(url);
        if let Ok(store) = self.0.get_store(url) {
            return Ok(store);
        }
        self.0
            .register_store(url, build_object_store(url, &BTreeMap::new())?);
        // The registry wraps the store for `--object-store-profiling`.
        self.0.get_store(url)
    }
}
