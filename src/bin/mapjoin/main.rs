//! `mapjoin`: datafusion-cli with Hive's joins, tables and scripts.

mod args;
#[cfg(feature = "distributed")]
mod cluster;
mod context;
mod editor;
mod exit;
mod hive_flags;
mod hive_output;
mod huge_pages;
mod input;
mod logging;
mod metastore;
mod output;
mod progress;
mod repl;
mod shell;
mod stores;
mod url_tables;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use datafusion::DATAFUSION_VERSION;
use datafusion::common::exec_datafusion_err;
use datafusion_cli::object_storage::instrumented::InstrumentedObjectStoreRegistry;
use datafusion_cli::print_options::PrintOptions;
use datafusion_mapjoin::Script;
use mimalloc::MiMalloc;
use tokio::runtime::Builder;

use args::Args;
use exit::ExitReason;
use progress::Progress;
use shell::{SHUTDOWN_TIMEOUT, Shell};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// The stack size of a main thread. Planning is recursive and runs on the query threads.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    let Err(reason) = run_cli(&Args::read()) else {
        return ExitCode::SUCCESS;
    };
    reason.print_message();
    reason.to_exit_code()
}

fn run_cli(args: &Args) -> Result<(), ExitReason> {
    if let Some(directory) = &args.data_path {
        std::env::set_current_dir(directory).map_err(|error| {
            exec_datafusion_err!(
                "cannot change to the --data-path directory {}: {error}",
                directory.display()
            )
        })?;
    }
    if !args.quiet {
        let version = env!("CARGO_PKG_VERSION");
        writeln!(
            stdout(),
            "mapjoin v{version} on DataFusion v{DATAFUSION_VERSION}"
        )
        .map_err(ExitReason::from_print_error)?;
    }
    let progress = Arc::new(Progress::new(args.quiet));
    logging::init_logger(args.quiet, Arc::clone(&progress));
    let stores =
        InstrumentedObjectStoreRegistry::new().with_profile_mode(args.object_store_profiling);
    let stores = Arc::new(stores);

    // Two runtimes, so that Ctrl-C is handled while every query thread is busy.
    let control_runtime = Builder::new_current_thread().enable_all().build()?;
    let query_runtime = Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    #[cfg(feature = "distributed")]
    if let Some(cluster::Role::Worker(worker)) = &args.cluster.role {
        let worker_result = query_runtime.block_on(
            args.cluster
                .run_worker(worker, context::build_runtime_env(args, stores)?),
        );
        query_runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        return Ok(worker_result?);
    }
    let mut shell = Shell {
        ctx: query_runtime.block_on(context::create_session(
            args,
            Arc::clone(&stores),
            Arc::clone(&progress),
        ))?,
        print_options: PrintOptions {
            format: args.format,
            quiet: args.quiet,
            maxrows: args.maxrows,
            color: args.color,
            instrumented_registry: stores,
        },
        is_silent: args.silent,
        is_verbose: args.verbose,
        progress,
        query_runtime: query_runtime.handle().clone(),
    };
    #[cfg(feature = "distributed")]
    if let Some(cluster) = args.cluster.attach_cluster(&shell.ctx)? {
        match query_runtime.block_on(cluster.roll_call()) {
            Err(error) if args.reads_stdin() => ExitReason::Failed(error).print_message(),
            check_result => check_result?,
        }
    }
    let result = control_runtime.block_on(run_input(&mut shell, args));

    // A task that outlives `SHUTDOWN_TIMEOUT` keeps the disk manager from being dropped, so remove
    // its directories here.
    query_runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    for directory in shell.ctx.runtime_env().disk_manager.temp_dir_paths() {
        let _ = std::fs::remove_dir_all(directory);
    }
    result
}

async fn run_input(shell: &mut Shell, args: &Args) -> Result<(), ExitReason> {
    // Read all files first, so that a wrong path fails before any script has written data.
    let read_scripts = |files: &[PathBuf]| {
        files
            .iter()
            .map(Script::read)
            .collect::<Result<Vec<_>, _>>()
    };
    let (init_scripts, scripts) = (read_scripts(&args.init)?, read_scripts(&args.file)?);
    let use_database = args
        .database
        .iter()
        .map(|name| Script::new(format!("USE `{}`", name.replace('`', "``"))));
    shell.print_options.quiet = true;
    for script in use_database.chain(init_scripts) {
        shell.run_script(script).await?;
    }
    shell.print_options.quiet = args.quiet;
    if args.reads_stdin() {
        for file in args.rc.clone().unwrap_or_else(find_default_rc_files) {
            if let Err(reason) = shell.run_script(Script::read(file)?).await {
                reason.print_message();
            }
        }
        return repl::run_repl(shell).await;
    }
    let commands = args.command.iter().map(Script::new);
    for script in scripts.into_iter().chain(commands) {
        shell.run_script(script).await?;
    }
    Ok(())
}

fn find_default_rc_files() -> Vec<PathBuf> {
    let file = std::env::home_dir().map(|home| home.join(".datafusionrc"));
    file.into_iter().filter(|file| file.exists()).collect()
}
