//! Distributed query tests. All worker processes listen on loopback.

mod failures;
mod network;
mod queries;
mod s3;
mod security;

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use datafusion_mapjoin::{Cluster, Security};
use itertools::Itertools;

use crate::support::{
    build_shell_command, get_shared_directory, open_warehouse_session, query_rows,
};

const FORCE_DISTRIBUTION_SETTING: &str = "mapjoin.distributed.bytes_per_task=1";

/// Kills the child process on drop.
struct ChildGuard(Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct WorkerProcess {
    address: String,
    process: ChildGuard,
}

fn build_worker_command(directory: &Path, address: &str) -> Command {
    let mut command = build_shell_command(directory);
    command.args(["worker", "--quiet", "--listen", address]);
    command
}

fn start_worker(command: &mut Command) -> WorkerProcess {
    let mut process = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
    let line = lines.next().expect("the worker did not start").unwrap();
    let address = line.strip_prefix("Listening on ").unwrap().to_owned();
    WorkerProcess { address, process }
}

fn start_three_workers(directory: &Path, flags: &[&str]) -> Vec<WorkerProcess> {
    let start_one = |_| start_worker(build_worker_command(directory, "127.0.0.1:0").args(flags));
    (0..3).map(start_one).collect()
}

fn join_addresses(workers: &[WorkerProcess]) -> String {
    workers.iter().map(|worker| &worker.address).join(",")
}

/// Returns loopback ports that were just bound and released, so nothing listens on them.
fn find_unused_ports<const N: usize>() -> [u16; N] {
    let sockets = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    sockets.map(|socket| socket.local_addr().unwrap().port())
}

/// Creates a session on the warehouse in `directory` that distributes queries over tables of any
/// size.
async fn create_cluster_session(directory: &Path, addresses: &str) -> (SessionContext, Cluster) {
    let ctx = open_warehouse_session(&directory.join("warehouse")).await;
    let cluster = Cluster::new(addresses.split(','), Security::default()).unwrap();
    ctx.use_cluster(cluster.clone());
    query_rows(&ctx, &format!("SET {FORCE_DISTRIBUTION_SETTING}")).await;
    (ctx, cluster)
}

/// Creates `big` and `small`, with duplicate, NULL and unmatched keys on both sides, and their
/// bucketed copies `big_b` and `small_b`. Returns a session without workers.
async fn create_test_tables(directory: &Path) -> SessionContext {
    let ctx = open_warehouse_session(&directory.join("warehouse")).await;
    let script = "
        CREATE TABLE big USING parquet AS
        SELECT nullif(value * 7919 % 1009, 13) AS k, value AS v, 'tag ' || (value % 5) AS tag
        FROM generate_series(1, 20000);
        CREATE TABLE small USING parquet AS
        SELECT nullif(value * 11 % 400 * 3, 33) AS k, value AS w, 'name ' || (value % 7) AS name
        FROM generate_series(1, 500);
        CREATE TABLE big_b USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 16 BUCKETS
        AS SELECT * FROM big;
        CREATE TABLE small_b USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 8 BUCKETS
        AS SELECT * FROM small";
    query_rows(&ctx, script).await;
    ctx
}

/// Parsed `EXPLAIN ANALYZE` output.
#[derive(Debug)]
struct AnalyzeOutput {
    plan: String,
    /// One entry per worker that ran a task.
    rows_read: Vec<usize>,
    row_bytes_sent: usize,
}

async fn explain_analyze(ctx: &SessionContext, query: &str) -> AnalyzeOutput {
    let report = query_rows(ctx, &format!("EXPLAIN ANALYZE {query}")).await;
    let [plan, workers, bytes] = &report[..] else {
        panic!("{query} did not run on workers: {report:?}");
    };
    AnalyzeOutput {
        plan: plan.clone(),
        rows_read: parse_numbers_after("rows_read=", workers),
        row_bytes_sent: parse_numbers_after("rows=", bytes)[0],
    }
}

fn parse_numbers_after(label: &str, text: &str) -> Vec<usize> {
    let parse_number = |suffix: &str| {
        suffix
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    text.split(label).skip(1).filter_map(parse_number).collect()
}

#[test]
#[ignore = "needs the shared directory"]
fn shared_cases_pass_on_three_workers() {
    let directory = tempfile::tempdir().unwrap();
    let workers = start_three_workers(directory.path(), &[]);
    for case_directory in ["bucketing/tables", "cases"] {
        let status = Command::new(get_shared_directory().join("harness/check_strategies"))
            .arg(env!("CARGO_BIN_EXE_mapjoin"))
            .arg(get_shared_directory().join(case_directory))
            .args([
                "--workers",
                &join_addresses(&workers),
                "--hiveconf",
                FORCE_DISTRIBUTION_SETTING,
            ])
            .status();
        assert!(status.unwrap().success(), "{case_directory}");
    }
}
