//! The configuration that the client sends with each task, and the metadata that a worker reports.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::DATAFUSION_VERSION;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};
use tonic::codegen::http::{HeaderMap, HeaderValue};
use url::{Position, Url};

use crate::common::config::{ZONE_KEYS, get_session_zone_id, register_namespaces};

const TASK_CONFIG_HEADER: &str = "x-mapjoin-task-config";

/// Object store options from a table's `OPTIONS` clause, such as `aws.region`.
pub type StoreOptions = BTreeMap<String, String>;

/// Returns the scheme and authority of `url`, which identify its object store.
pub(super) fn get_store_url(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

/// The client's configuration for a task's session.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskConfig {
    /// Non-default DataFusion settings, and the session time zone. Other settings affect only
    /// planning.
    settings: Vec<(String, String)>,
    pub store_options: BTreeMap<String, StoreOptions>,
    /// The functions of the `hive` dialect that replace DataFusion's of the same name.
    pub hive_functions: BTreeSet<String>,
}

impl TaskConfig {
    pub fn new(
        options: &ConfigOptions,
        store_options: BTreeMap<String, StoreOptions>,
        hive_functions: BTreeSet<String>,
    ) -> Self {
        let mut defaults = ConfigOptions::new();
        // The default `target_partitions` depends on the machine, so the value is always sent.
        defaults.execution.target_partitions = 0;
        let defaults = defaults.entries();
        let prefixes = ["datafusion.execution.", "datafusion.optimizer."];
        let settings = (options.entries().into_iter())
            .filter(|entry| prefixes.iter().any(|prefix| entry.key.starts_with(prefix)))
            .filter(|entry| {
                !(defaults.iter()).any(|d| d.key == entry.key && d.value == entry.value)
            })
            .filter_map(|entry| Some((entry.key, entry.value?)))
            .chain(
                get_session_zone_id(options).map(|zone_id| (ZONE_KEYS[0].into(), zone_id.into())),
            )
            .collect();
        Self {
            settings,
            store_options,
            hive_functions,
        }
    }

    pub fn apply_settings(&self, options: &mut ConfigOptions) -> Result<()> {
        register_namespaces(options);
        (self.settings.iter()).try_for_each(|(key, value)| options.set(key, value))
    }

    pub fn to_headers(&self) -> Result<HeaderMap> {
        let json = serde_json::to_vec(self).map_err(task_config_error)?;
        let mut value = HeaderValue::try_from(STANDARD.encode(json)).map_err(task_config_error)?;
        value.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(TASK_CONFIG_HEADER, value);
        Ok(headers)
    }

    pub fn from_headers(headers: &HeaderMap) -> Result<Self> {
        let value = headers
            .get(TASK_CONFIG_HEADER)
            .ok_or_else(|| task_config_error(format!("header {TASK_CONFIG_HEADER} is missing")))?;
        serde_json::from_slice(&STANDARD.decode(value).map_err(task_config_error)?)
            .map_err(task_config_error)
    }
}

fn task_config_error(reason: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("failed to serialize or deserialize the task configuration: {reason}")
}

/// A worker's response to a health check.
#[derive(Serialize, Deserialize)]
pub(super) struct WorkerInfo {
    pub version: String,
    pub memory_limit: Option<usize>,
}

/// Returns the version that the client and workers must share. The plan serialization format is not
/// stable across versions.
pub(super) fn get_version_string() -> String {
    let crate_version = env!("CARGO_PKG_VERSION");
    format!("mapjoin {crate_version} on DataFusion {DATAFUSION_VERSION}")
}
