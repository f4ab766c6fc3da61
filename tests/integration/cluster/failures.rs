//! Unreachable, killed and version-mismatched workers, and files that violate their layout.

use std::fs;

use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::{
    FORCE_DISTRIBUTION_SETTING, build_worker_command, create_cluster_session, create_test_tables,
    explain_analyze, find_unused_ports, join_addresses, start_three_workers, start_worker,
};
use crate::support::{assert_fails, open_warehouse_session, query_rows, run_shell};

const QUERY: &str = "SELECT count(*), sum(v) FROM big b JOIN small s ON b.k = s.k";

async fn count_workers_used(ctx: &SessionContext) -> usize {
    explain_analyze(ctx, QUERY).await.rows_read.len()
}

#[tokio::test(flavor = "multi_thread")]
async fn killed_worker_is_reported_then_excluded() {
    let directory = tempfile::tempdir().unwrap();
    let mut workers = start_three_workers(directory.path(), &[]);
    let expected = query_rows(&create_test_tables(directory.path()).await, QUERY).await;
    let (ctx, cluster) = create_cluster_session(directory.path(), &join_addresses(&workers)).await;

    // The query returns 300 billion rows, so it cannot finish before the worker is killed.
    let long_running_query =
        "SELECT a.v, b.v, c.v FROM big a JOIN big b ON a.tag = b.tag JOIN big c ON a.tag = c.tag";
    let dataframe = ctx.sql(long_running_query).await.unwrap();
    let mut batches = dataframe.execute_stream().await.unwrap();
    batches.try_next().await.unwrap().unwrap();
    let killed = workers.remove(1);
    drop(killed.process);
    let error = batches.try_for_each(async |_| Ok(())).await.unwrap_err();
    let worker_label = format!("worker {}", killed.address);
    assert!(error.to_string().contains(&worker_label), "{error}");

    assert_eq!(query_rows(&ctx, QUERY).await, expected);
    assert_eq!(count_workers_used(&ctx).await, 2);

    workers.push(start_worker(&mut build_worker_command(
        directory.path(),
        &killed.address,
    )));
    while count_workers_used(&ctx).await < 3 {
        cluster.roll_call().await.unwrap();
    }

    workers.truncate(1);
    assert_fails(&ctx, QUERY, &worker_label).await;
    assert_eq!(query_rows(&ctx, QUERY).await, expected);
    assert_eq!(count_workers_used(&ctx).await, 1);

    workers.clear();
    for _ in 0..2 {
        assert_fails(&ctx, QUERY, "no worker is available").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unreachable_worker_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let workers = start_three_workers(directory.path(), &[]);
    let expected = query_rows(&create_test_tables(directory.path()).await, QUERY).await;
    let [port] = find_unused_ports();
    let worker_addresses = format!("{},127.0.0.1:{port}", join_addresses(&workers));
    let expected_message = format!("worker 127.0.0.1:{port} cannot be reached");

    let (ctx, _) = create_cluster_session(directory.path(), &worker_addresses).await;
    assert_fails(&ctx, QUERY, &expected_message).await;
    assert_eq!(query_rows(&ctx, QUERY).await, expected);

    let output = run_shell(
        directory.path(),
        &[
            "--workers",
            &worker_addresses,
            "--hiveconf",
            FORCE_DISTRIBUTION_SETTING,
            "-c",
            QUERY,
        ],
    );
    assert_eq!(output.status, Some(1));
    assert!(output.stderr.contains(&expected_message), "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn worker_with_different_version_is_rejected() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    let outdated_worker = datafusion_distributed::Worker::default().with_version("mapjoin 0.0.1");
    let server = Server::builder().add_service(outdated_worker.into_worker_server());
    tokio::spawn(server.serve_with_incoming(incoming));

    let directory = tempfile::tempdir().unwrap();
    create_test_tables(directory.path()).await;
    let (ctx, _) = create_cluster_session(directory.path(), &address).await;
    let expected_message = format!("worker {address} has version 'mapjoin 0.0.1'");
    assert_fails(&ctx, QUERY, &expected_message).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_validate_layouts() {
    let directory = tempfile::tempdir().unwrap();
    let workers = start_three_workers(directory.path(), &[]);
    // The version 1 hash of an INT is its value. The only row in the wrong bucket is outside the
    // planner's sample.
    let location = directory.path().join("loaded");
    fs::create_dir(&location).unwrap();
    for bucket in 0..4 {
        let keys = (0..9000).map(|row| row * 4 + bucket);
        let keys = keys.chain((bucket == 2).then_some(40_001));
        let text: String = keys.map(|key| format!("{key}\n")).collect();
        fs::write(location.join(format!("00000{bucket}_0")), text).unwrap();
    }
    let build_create_table = |name| {
        format!(
            "CREATE TABLE {name} (k INT) CLUSTERED BY (k) INTO 4 BUCKETS STORED AS TEXTFILE
             LOCATION '{}' TBLPROPERTIES ('bucketing_version'='1')",
            location.display()
        )
    };
    let ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
    query_rows(
        &ctx,
        &[build_create_table("t"), build_create_table("u")].join(";"),
    )
    .await;
    let (ctx, _) = create_cluster_session(directory.path(), &join_addresses(&workers)).await;

    let query = "SELECT count(*) FROM t a JOIN t b ON a.k = b.k";
    assert_fails(&ctx, query, "000002_0 violates the declared layout").await;
    assert_eq!(query_rows(&ctx, query).await, ["36001"]);

    // Another worker could satisfy the limit before the row in the wrong bucket is read.
    let query = "SELECT a.k FROM u a JOIN u b ON a.k = b.k LIMIT 1";
    assert_fails(&ctx, query, "000002_0 violates the declared layout").await;
}
