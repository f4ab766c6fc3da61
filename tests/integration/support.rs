//! Helpers for all test modules: session setup, result formatting and running the shell.

use std::path::{Path, PathBuf};
#[cfg(feature = "cli")]
use std::process::{Command, Stdio};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;

/// Creates a session with the extension and in-memory tables. `target_partitions` is fixed, so that
/// plans do not depend on the machine's core count.
pub fn create_session() -> SessionContext {
    SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4)).with_mapjoin()
}

/// Like [`create_session`], but HiveQL statements use the `datafusion` dialect.
pub fn create_datafusion_session() -> SessionContext {
    let ctx = create_session();
    let state = ctx.state_ref();
    (state
        .write()
        .config_mut()
        .options_mut()
        .set("mapjoin.dialect", "datafusion"))
    .unwrap();
    ctx
}

/// Like [`create_session`], but Hive tables persist in a warehouse in `directory`.
pub async fn open_warehouse_session(directory: &Path) -> SessionContext {
    let ctx = create_session();
    ctx.use_warehouse(directory.to_str().unwrap(), Keep::HiveTables)
        .await
        .unwrap();
    ctx
}

/// Formats each row as its values joined by `|`, with `NULL` for NULL.
pub fn format_rows(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter();
        let columns = columns
            .map(|c| ArrayFormatter::try_new(c, &options).unwrap())
            .collect_vec();
        let format_row = |row| columns.iter().map(|column| column.value(row)).join("|");
        lines.extend((0..batch.num_rows()).map(format_row));
    }
    lines
}

/// Runs `script` and returns the result of its last statement, formatted by [`format_rows`].
pub async fn try_query_rows(ctx: &SessionContext, script: &str) -> Result<Vec<String>> {
    Ok(format_rows(&ctx.hiveql(script).await?.collect().await?))
}

/// Like [`try_query_rows`], but panics if `script` fails.
pub async fn query_rows(ctx: &SessionContext, script: &str) -> Vec<String> {
    try_query_rows(ctx, script)
        .await
        .unwrap_or_else(|error| panic!("{error}\nin: {script}"))
}

/// Like [`query_rows`], but sorts the formatted rows.
pub async fn query_sorted_rows(ctx: &SessionContext, script: &str) -> Vec<String> {
    query_rows(ctx, script).await.into_iter().sorted().collect()
}

/// Asserts that `script` fails with an error that contains `message`.
pub async fn assert_fails(ctx: &SessionContext, script: &str, message: &str) {
    let script_prefix: String = script.chars().take(300).collect();
    match try_query_rows(ctx, script).await {
        Ok(rows) => panic!("expected an error, got {rows:?}\nin: {script_prefix}"),
        Err(error) => assert!(
            error.to_string().contains(message),
            "{error}\nin: {script_prefix}"
        ),
    }
}

/// Runs the blocks of `text`, which blank lines separate, in one session. The `-->` lines of a block
/// are the sorted rows of its last statement.
pub async fn check_blocks(text: &str) {
    let (ctx, mut failures) = (create_session(), Vec::new());
    for block in text.split("\n\n") {
        let expected = block
            .lines()
            .filter_map(|line| line.strip_prefix("--> "))
            .collect_vec();
        match try_query_rows(&ctx, block).await {
            Ok(rows) if rows.iter().sorted().eq(&expected) => {}
            actual => failures.push(format!("{block}\nactual: {actual:?}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Returns the physical plan of `query` in the indent format.
pub async fn explain_plan(ctx: &SessionContext, query: &str) -> String {
    let explain_rows = query_rows(ctx, &format!("EXPLAIN FORMAT INDENT {query}")).await;
    let physical = explain_rows
        .iter()
        .find_map(|row| row.strip_prefix("physical_plan|"));
    physical
        .unwrap_or_else(|| panic!("{explain_rows:?}"))
        .to_owned()
}

/// Returns the names of the join operators in the indented `plan`, from the root down.
pub fn list_join_operators(plan: &str) -> Vec<&str> {
    let names = plan
        .lines()
        .filter_map(|line| line.trim_start().split([':', ' ']).next());
    names
        .filter(|name| name.contains("Join") && name.ends_with("Exec"))
        .collect()
}

/// Whether `plan` contains `MapJoinExec`, `BucketMapJoinExec` or `SortMergeBucketJoinExec`.
pub fn contains_extension_join(plan: &str) -> bool {
    plan.contains("MapJoinExec") || plan.contains("SortMergeBucketJoinExec")
}

/// Returns the directory of external tables and scripts that the ignored `shared` tests read:
/// `MAPJOIN_SHARED`, or `../shared` by default.
pub fn get_shared_directory() -> PathBuf {
    let default_directory = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    std::env::var_os("MAPJOIN_SHARED").map_or_else(default_directory, PathBuf::from)
}

/// The exit code and captured output of a shell process.
#[cfg(feature = "cli")]
#[derive(Debug)]
pub struct ShellOutput {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Builds a command for the shell, with `directory` as its working directory and `HOME`.
#[cfg(feature = "cli")]
pub fn build_shell_command(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mapjoin"));
    command
        .current_dir(directory)
        .env("HOME", directory)
        .stdin(Stdio::null());
    command
}

/// Runs the shell with `arguments` in `directory`, and waits for it to exit.
#[cfg(feature = "cli")]
pub fn run_shell(directory: &Path, arguments: &[&str]) -> ShellOutput {
    run_command(build_shell_command(directory).args(arguments))
}

/// Runs a command from [`build_shell_command`], and waits for it to exit.
#[cfg(feature = "cli")]
pub fn run_command(command: &mut Command) -> ShellOutput {
    let output = command.output().unwrap();
    ShellOutput {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}
