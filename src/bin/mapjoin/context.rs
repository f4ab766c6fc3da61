//! Builds the session from the command-line flags.

use std::env;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryPool, TrackConsumersPool,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::logical_expr::ExplainFormat;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_cli::functions::{
    ListFilesCacheFunc, MetadataCacheFunc, ParquetMetadataFunc, StatisticsCacheFunc,
};
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::object_storage::{StdinCarriesCommands, is_stdin_location};
use datafusion_cli::pool_type::PoolType;
use datafusion_mapjoin::prelude::*;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::args::Args;
use crate::progress::Progress;
use crate::stores::LazyStoreRegistry;
use crate::url_tables::enable_url_tables;

pub async fn create_session(
    args: &Args,
    stores: Arc<InstrumentedObjectStoreRegistry>,
    progress: Arc<Progress>,
) -> Result<SessionContext> {
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(build_session_config(args)?)
        .with_runtime_env(Arc::new(build_runtime_env(args, stores)?))
        .with_mapjoin()
        .with_physical_optimizer_rule(progress)
        .build();
    let ctx = SessionContext::new_with_state(state);
    ctx.refresh_catalogs().await?;
    match &args.warehouse {
        Some(location) => ctx.use_warehouse(location, Keep::AllTables).await?,
        None if args.metastore.uri.is_some() => {}
        None => ctx.use_warehouse("warehouse", Keep::HiveTables).await?,
    }
    if let Some(options) = args.metastore.to_options() {
        ctx.use_metastore(options).await?;
    }
    let ctx = enable_url_tables(ctx);

    let get_cache_manager = || Arc::clone(&ctx.runtime_env().cache_manager);
    ctx.register_udtf("parquet_metadata", Arc::new(ParquetMetadataFunc {}));
    ctx.register_udtf(
        "metadata_cache",
        Arc::new(MetadataCacheFunc::new(get_cache_manager())),
    );
    ctx.register_udtf(
        "statistics_cache",
        Arc::new(StatisticsCacheFunc::new(get_cache_manager())),
    );
    ctx.register_udtf(
        "list_files_cache",
        Arc::new(ListFilesCacheFunc::new(get_cache_manager())),
    );

    if let Some(dialect) = &args.dialect {
        ctx.set_hive_option("mapjoin.dialect", dialect).await?;
    }
    for (scope, pairs) in [("hiveconf", &args.hiveconf), ("hivevar", &args.hivevar)] {
        for (key, value) in pairs {
            ctx.set_hive_option(&format!("{scope}:{key}"), value)
                .await?;
        }
    }
    Ok(ctx)
}

/// The memory, disk and object stores that queries share.
pub fn build_runtime_env(
    args: &Args,
    stores: Arc<InstrumentedObjectStoreRegistry>,
) -> Result<RuntimeEnv> {
    let stores = Arc::new(LazyStoreRegistry::new(stores));
    let mut builder = RuntimeEnvBuilder::new().with_object_store_registry(stores);
    if let Some(limit) = args.memory_limit.or_else(default_memory_limit) {
        crate::huge_pages::configure_huge_pages(limit);
        builder = builder.with_memory_pool(match args.mem_pool_type {
            PoolType::Greedy => track_consumers(GreedyMemoryPool::new(limit), args),
            PoolType::Fair => track_consumers(FairSpillPool::new(limit), args),
        });
    }
    if let Some(limit) = args.disk_limit {
        builder = builder.with_max_temp_directory_size(limit as u64);
    }
    builder.build()
}

/// Applies datafusion-cli's defaults, unless environment variables override them.
fn build_session_config(args: &Args) -> Result<SessionConfig> {
    let mut session_config = SessionConfig::from_env()?.with_information_schema(true);
    if args.metastore.uri.is_some() {
        session_config.options_mut().catalog.default_schema = "default".to_owned();
    }
    if let Some(batch_size) = args.batch_size {
        session_config = session_config.with_batch_size(batch_size.get());
    }
    if env::var_os("DATAFUSION_EXPLAIN_FORMAT").is_none() {
        session_config.options_mut().explain.format = ExplainFormat::Tree;
    }
    if env::var_os("DATAFUSION_FORMAT_NULL").is_none() {
        session_config.options_mut().format.null = "NULL".to_owned();
    }
    let mut files = args.file.iter();
    if args.reads_stdin() || files.any(|file| is_stdin_location(&file.to_string_lossy())) {
        session_config.set_extension(Arc::new(StdinCarriesCommands));
    }
    Ok(session_config)
}

/// Three quarters of the available RAM. The rest covers unreserved memory: batches in flight,
/// decoders and allocator overhead.
fn default_memory_limit() -> Option<usize> {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram).ok()?;
    let total_ram_bytes = Some(system.total_memory()).filter(|&bytes| bytes > 0)?;
    let bytes = system
        .cgroup_limits()
        .map_or(total_ram_bytes, |container| container.total_memory);
    (bytes / 4 * 3).try_into().ok()
}

fn track_consumers(pool: impl MemoryPool + 'static, args: &Args) -> Arc<dyn MemoryPool> {
    match NonZeroUsize::new(args.top_memory_consumers) {
        Some(top_count) => Arc::new(TrackConsumersPool::new(pool, top_count)),
        None => Arc::new(pool),
    }
}
