//! Runs scripts: each statement runs on the query runtime while this thread waits for Ctrl-C.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use datafusion_cli::exec::exec_from_commands;
use datafusion_cli::object_storage::is_stdin_location;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use datafusion_mapjoin::{Script, Statement};
use tokio::runtime::Handle;

use crate::exit::ExitReason;
use crate::progress::Progress;
use crate::{output, stores};

/// Maximum wait for an interrupted task to release its memory and files.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Shell {
    pub ctx: SessionContext,
    pub print_options: PrintOptions,
    /// Whether the automatic format is Hive's.
    pub is_silent: bool,
    pub is_verbose: bool,
    pub progress: Arc<Progress>,
    pub query_runtime: Handle,
}

impl Shell {
    /// Runs `script` up to its first failure.
    pub async fn run_script(&self, mut script: Script) -> Result<(), ExitReason> {
        while let Some(statement) = script.next_statement(&self.ctx)? {
            let (ctx, print_options) = (self.ctx.clone(), self.print_options.clone());
            let progress = Arc::clone(&self.progress);
            let is_hive_format = self.is_silent && print_options.format == PrintFormat::Automatic;
            if self.is_verbose && !Script::holds_secret(statement.text()) {
                let _ = writeln!(stderr(), "{}", statement.text());
            }
            self.run_interruptible(async move {
                run_and_print(&ctx, statement, print_options, is_hive_format, &progress).await
            })
            .await?;
        }
        Ok(())
    }

    /// Runs `work` to completion, or aborts it on Ctrl-C.
    async fn run_interruptible(
        &self,
        work: impl Future<Output = Result<(), ExitReason>> + Send + 'static,
    ) -> Result<(), ExitReason> {
        self.progress.begin_statement();
        let mut task = self.query_runtime.spawn(work);
        let result = tokio::select! {
            task_result = &mut task => match task_result {
                Ok(work_result) => work_result,
                Err(join_error) => Err(DataFusionError::ExecutionJoin(Box::new(join_error)).into()),
            },
            Ok(()) = tokio::signal::ctrl_c() => {
                task.abort();
                let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, task).await;
                Err(ExitReason::Interrupted)
            }
            never = self.progress.run_redraw_loop() => never,
        };
        self.progress.finish_statement();
        result
    }
}

async fn run_and_print(
    ctx: &SessionContext,
    statement: Statement,
    mut print_options: PrintOptions,
    is_hive_format: bool,
    progress: &Progress,
) -> Result<(), ExitReason> {
    let start = Instant::now();
    let position = statement.position().clone();
    let add_position = |error| ExitReason::Failed(error).with_position(&position);
    for store in statement.stores() {
        if is_stdin_location(&store.location) {
            // Only datafusion-cli can create a table from standard input. Its future is not `Send`.
            let commands = vec![statement.text().to_owned()];
            return stores::block_on(exec_from_commands(ctx, commands, &print_options))
                .map_err(add_position);
        }
        stores::register_remote_store(ctx, &store.location, &store.options)
            .map_err(add_position)?;
    }
    if statement.is_description() {
        print_options.maxrows = MaxRows::Unlimited;
    }
    // Hive prints nothing for a write, which is complete when `run` returns.
    let is_hidden = is_hive_format && statement.is_write();
    let result = statement.run(ctx).await?;
    if is_hidden {
        return Ok(());
    }
    output::print_result(result, print_options, is_hive_format, start, progress)
        .await
        .map_err(|reason| reason.with_position(&position))
}
