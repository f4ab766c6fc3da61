//! Determines whether a plan can be serialized and run unchanged on a worker.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::physical_plan::{CsvSource, FileScanConfig, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use log::debug;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use url::Url;

use super::codecs::register_codecs;
use super::functions::{collect_hive_functions, register_functions};
use super::round_trip::find_difference;
use crate::common::plan::Plan;
use crate::scan::TableScanExec;

/// URL schemes of object stores that exist only in the client's process.
const CLIENT_LOCAL_SCHEMES: [&str; 2] = ["memory:", "stdin:"];

/// Returns the `FileScanConfig` of `plan` if it is a built-in file scan.
pub(super) fn get_file_scan_config(plan: &Plan) -> Option<&FileScanConfig> {
    let scan = plan.downcast_ref::<DataSourceExec>()?;
    scan.data_source().downcast_ref()
}

/// Whether workers can read the tables of `plan`, and `plan` is unchanged by a serialization round
/// trip in `context`, which has only the functions that workers have.
pub(super) fn can_run_on_worker(plan: &Plan, context: &TaskContext) -> Result<bool> {
    if plan.exists(|node| Ok(!is_readable_on_worker(node)))? {
        return Ok(false);
    }
    let mut config = SessionConfig::new();
    register_codecs(&mut config, Arc::default());
    let codec = DistributedCodec::new_combined_with_user(&config);
    let decoded = physical_plan_to_bytes_with_extension_codec(Arc::clone(plan), &codec)
        .and_then(|bytes| physical_plan_from_bytes_with_extension_codec(&bytes, context, &codec));
    let reason = match decoded {
        Ok(decoded) => find_difference(plan, &decoded)?
            .map(|node| format!("{} differs after a serialization round trip", node.name())),
        Err(error) => Some(error.to_string()),
    };
    if let Some(reason) = &reason {
        debug!("{} cannot run on a worker: {reason}", plan.name());
    }
    Ok(reason.is_none())
}

/// Creates a context with the functions that a worker has for `plan`. Its object stores are stubs,
/// because the plans decoded in it are never executed.
pub(super) fn create_validation_context(plan: &Plan) -> Result<Arc<TaskContext>> {
    let runtime = RuntimeEnv {
        object_store_registry: Arc::new(StubStoreRegistry),
        ..RuntimeEnv::default()
    };
    let mut builder = SessionStateBuilder::new_with_default_features();
    register_functions(&mut builder, &collect_hive_functions(plan)?);
    Ok(builder
        .with_runtime_env(Arc::new(runtime))
        .build()
        .task_ctx())
}

/// Returns an empty in-memory store for every URL.
#[derive(Debug)]
struct StubStoreRegistry;

impl ObjectStoreRegistry for StubStoreRegistry {
    fn register_store(&self, _: &Url, _: Arc<dyn ObjectStore>) -> Option<Arc<dyn ObjectStore>> {
        None
    }

    fn get_store(&self, _: &Url) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(InMemory::new()))
    }
}

fn is_readable_on_worker(node: &Plan) -> bool {
    let is_shared = |store: &ObjectStoreUrl| {
        !(CLIENT_LOCAL_SCHEMES.iter()).any(|scheme| store.as_str().starts_with(scheme))
    };
    if let Some(scan) = node.downcast_ref::<TableScanExec>() {
        return scan
            .files()
            .iter()
            .all(|file| is_shared(&file.storage.store));
    }
    get_file_scan_config(node)
        .is_none_or(|scan| is_shared(&scan.object_store_url) && is_losslessly_serializable(scan))
}

/// Whether DataFusion serializes `scan` completely. It silently omits the compression type and
/// several other options.
fn is_losslessly_serializable(scan: &FileScanConfig) -> bool {
    let source = scan.file_source.as_ref();
    let has_default_terminator = |csv: &CsvSource| csv.terminator().is_none();
    let mut files = scan.file_groups.iter().flat_map(|group| group.iter());
    (source.is::<ParquetSource>() || source.downcast_ref().is_some_and(has_default_terminator))
        && !scan.file_compression_type.is_compressed()
        && scan.expr_adapter_factory.is_none()
        && files.all(|file| file.extensions.is_empty())
}
