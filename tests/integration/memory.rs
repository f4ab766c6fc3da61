//! Joins under a memory limit: spilling, skewed keys, and the release of resources after a query.

use std::fs;
use std::path::Path;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use tempfile::TempDir;

use crate::memory_pool::{PeakTrackingPool, clone_session_with_runtime, run_query};
use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, list_join_operators,
    open_warehouse_session, query_rows,
};

const MB: usize = 1 << 20;

/// Returns the maximum number of bytes that `operator` may reserve from a 2 MB pool.
fn get_max_peak_bytes(operator: &str) -> usize {
    match operator {
        // A merge join cannot choose the size of its window, which references 1 MB Parquet pages.
        "SortMergeBucketJoinExec" => 2 * MB,
        _ => 3 * MB / 2,
    }
}

/// Each join operator, and the settings that select it.
const STRATEGIES: [(&str, &str); 3] = [
    (
        "MapJoinExec",
        "SET hive.optimize.bucketmapjoin=false; SET hive.optimize.bucketmapjoin.sortedmerge=false;",
    ),
    (
        "BucketMapJoinExec",
        "SET hive.optimize.bucketmapjoin=true; SET hive.optimize.bucketmapjoin.sortedmerge=false;",
    ),
    (
        "SortMergeBucketJoinExec",
        "SET hive.optimize.bucketmapjoin.sortedmerge=true;",
    ),
];

/// Creates the table `name` with `row_count` rows. `key` is a SQL expression of the row number `n`,
/// and each row has about 60 bytes of payload.
async fn create_table(ctx: &SessionContext, name: &str, row_count: usize, key: &str) {
    let statement = format!(
        "CREATE TABLE {name} USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 2 BUCKETS AS
         SELECT CAST({key} AS BIGINT) AS k, n, concat('{name} has a row with the long number ', n) AS s
         FROM range({row_count}) AS numbers(n)"
    );
    query_rows(ctx, &statement).await;
}

/// Creates a session with a warehouse on the local disk. A scan reads local files one page at a
/// time, whereas on any other store it reserves memory for a whole row group.
async fn create_session_on_disk() -> (SessionContext, TempDir) {
    let warehouse = tempfile::tempdir().unwrap();
    (open_warehouse_session(warehouse.path()).await, warehouse)
}

/// Creates the tables `a` and `b`, which decode to about 10 MB each and share a third of their
/// keys.
async fn create_session_with_tables() -> (SessionContext, TempDir) {
    let (ctx, warehouse) = create_session_on_disk().await;
    query_rows(&ctx, "SET datafusion.execution.batch_size=1024").await;
    create_table(&ctx, "a", 120_000, "nullif(n * 2, 6)").await;
    create_table(&ctx, "b", 120_000, "n * 3").await;
    (ctx, warehouse)
}

const JOIN_QUERY: &str = "SELECT /*+ MAPJOIN(a) */ count(*), sum(a.n), sum(b.n), min(a.s), max(b.s)
                      FROM a FULL JOIN b ON a.k = b.k";

async fn query_builtin_rows(ctx: &SessionContext, query: &str) -> Vec<String> {
    let builtin_ctx = SessionContext::new_with_state(ctx.state());
    query_rows(&builtin_ctx, &format!("SET mapjoin.enabled=false; {query}")).await
}

fn configure_spill_directory(directory: &Path) -> DiskManagerBuilder {
    DiskManagerBuilder::default().with_mode(DiskManagerMode::Directories(vec![directory.into()]))
}

fn count_files(directory: &Path) -> usize {
    let entries = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .map(|path| if path.is_dir() { count_files(&path) } else { 1 })
        .sum()
}

/// Polls `condition` for up to 30 seconds, because aborted tasks are dropped asynchronously.
async fn wait_until(description: &str, condition: impl Fn() -> bool) {
    for _ in 0..3000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("timed out after 30 s waiting for: {description}");
}

#[tokio::test(flavor = "multi_thread")]
async fn oversized_build_side_spills_within_memory_limit() {
    let (base_ctx, _warehouse) = create_session_with_tables().await;
    let expected = query_builtin_rows(&base_ctx, JOIN_QUERY).await;
    for (operator, settings) in STRATEGIES {
        let fair_pool = PeakTrackingPool::new(FairSpillPool::new(2 * MB), 2 * MB);
        for pool in [PeakTrackingPool::new_greedy(2 * MB), fair_pool] {
            let directory = tempfile::tempdir().unwrap();
            let runtime = pool.to_runtime_builder(&base_ctx);
            let ctx = clone_session_with_runtime(
                &base_ctx,
                runtime.with_disk_manager_builder(configure_spill_directory(directory.path())),
            );
            let result = run_query(&ctx, &format!("{settings} {JOIN_QUERY}"))
                .await
                .unwrap();
            assert_eq!(list_join_operators(&result.plan), [operator]);
            assert_eq!(format_rows(&result.batches), expected, "{operator}");
            assert_eq!(
                result.join_spill_count == 0,
                operator == "SortMergeBucketJoinExec"
            );
            assert!(
                (1..=get_max_peak_bytes(operator)).contains(&pool.peak()),
                "{operator}: {}",
                pool.peak()
            );
            assert_eq!(
                (pool.reserved(), count_files(directory.path())),
                (0, 0),
                "{operator}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn skewed_key_output_is_streamed_in_bounded_batches() {
    let (base_ctx, _warehouse) = create_session_on_disk().await;
    query_rows(&base_ctx, "SET datafusion.execution.batch_size=1024").await;
    create_table(
        &base_ctx,
        "hot",
        100_000,
        "CASE WHEN n < 10 THEN n ELSE 5 END",
    )
    .await;
    create_table(&base_ctx, "cold", 20, "n / 2").await;
    let hot_row_count = 100_000 - 9;
    for (operator, settings) in STRATEGIES {
        for (build, probe) in [("hot", "cold"), ("cold", "hot"), ("hot", "hot")] {
            let pool = PeakTrackingPool::new_greedy(2 * MB);
            let ctx = clone_session_with_runtime(&base_ctx, pool.to_runtime_builder(&base_ctx));
            query_rows(&ctx, settings).await;
            let query = format!(
                "SELECT /*+ MAPJOIN(x) */ x.k, x.s, y.s FROM {build} x JOIN {probe} y ON x.k = y.k"
            );
            assert_eq!(
                list_join_operators(&explain_plan(&ctx, &query).await),
                [operator]
            );
            let dataframe = ctx.hiveql(&query).await.unwrap();
            let (mut batches, mut hot_output_count) =
                (dataframe.execute_stream().await.unwrap(), 0);
            // The self-join of `hot` has ten billion rows, so only a prefix is read.
            while hot_output_count < 5 * hot_row_count
                && let Some(batch) = batches.try_next().await.unwrap()
            {
                assert!(batch.num_rows() <= 1024, "{operator}: {query}");
                let keys = batch.column(0).as_primitive::<Int64Type>();
                hot_output_count += keys.values().iter().filter(|&&key| key == 5).count();
            }
            assert!(if build == probe {
                hot_output_count >= 5 * hot_row_count
            } else {
                hot_output_count == 2 * hot_row_count
            });
            assert!(
                pool.peak() <= get_max_peak_bytes(operator),
                "{operator} reserved a peak of {} bytes: {query}",
                pool.peak()
            );
            drop(batches);
            wait_until("all reservations to be released", || pool.reserved() == 0).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn full_join_with_skew_on_both_sides_emits_unmatched_rows_once() {
    let base_ctx = create_session();
    query_rows(&base_ctx, "SET datafusion.execution.batch_size=128").await;
    create_table(&base_ctx, "hot", 1500, "CASE WHEN n < 10 THEN n ELSE 5 END").await;
    let query = "SELECT count(*), count(x.s), count(y.s), sum(x.n), sum(y.n)
                 FROM hot x FULL JOIN hot y ON x.k = y.k AND x.n = y.n + y.k * x.k * 20";
    let expected = query_builtin_rows(&base_ctx, query).await;
    for (operator, settings) in STRATEGIES {
        let ctx = clone_session_with_runtime(
            &base_ctx,
            PeakTrackingPool::new_advisory(MB / 8).to_runtime_builder(&base_ctx),
        );
        let result = run_query(&ctx, &format!("{settings} {query}"))
            .await
            .unwrap();
        assert_eq!(format_rows(&result.batches), expected, "{operator}");
        assert!(
            list_join_operators(&result.plan) == [operator] && result.join_spill_count > 0,
            "{}",
            result.plan
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn cancellation_stops_tasks_and_removes_spill_files() {
    let base_ctx = create_session();
    create_table(&base_ctx, "hot", 100_000, "5").await;
    let endless_input = "range(9000000000000000000)";
    let self_join_query = "SELECT max(x.s) FROM hot x JOIN hot y ON x.k = y.k AND x.n + y.n < 0";
    let mut scripts = STRATEGIES
        .map(|(_, settings)| format!("{settings} {self_join_query}"))
        .to_vec();
    scripts.extend(["x", "y"].map(|build| {
        format!(
            "SELECT /*+ MAPJOIN({build}) */ max(s) FROM hot x FULL JOIN {endless_input} y ON n = value"
        )
    }));
    for script in scripts {
        let (pool, directory) = (
            PeakTrackingPool::new_greedy(4 * MB),
            tempfile::tempdir().unwrap(),
        );
        let runtime = pool.to_runtime_builder(&base_ctx);
        let ctx = clone_session_with_runtime(
            &base_ctx,
            runtime.with_disk_manager_builder(configure_spill_directory(directory.path())),
        );
        let dataframe = ctx.hiveql(&script).await.unwrap();
        let query = tokio::spawn(dataframe.collect());
        wait_until("the first spill file", || count_files(directory.path()) > 0).await;
        query.abort();
        assert!(query.await.unwrap_err().is_cancelled(), "{script}");
        let runtime_metrics = tokio::runtime::Handle::current().metrics();
        let get_resource_usage = || {
            (
                runtime_metrics.num_alive_tasks(),
                pool.reserved(),
                count_files(directory.path()),
            )
        };
        wait_until(&script, || get_resource_usage() == (0, 0, 0)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn full_or_disabled_spill_disk_reports_the_cause() {
    let (base_ctx, _warehouse) = create_session_with_tables().await;
    for (_, settings) in &STRATEGIES[..2] {
        let (pool, directory) = (
            PeakTrackingPool::new_greedy(2 * MB),
            tempfile::tempdir().unwrap(),
        );
        let limited_disk =
            configure_spill_directory(directory.path()).with_max_temp_directory_size(MB as u64);
        let disabled_disk = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
        for (disk_manager, message) in [
            (limited_disk, "max_temp_directory_size"),
            (disabled_disk, "spilling a join input"),
        ] {
            let ctx = clone_session_with_runtime(
                &base_ctx,
                pool.to_runtime_builder(&base_ctx)
                    .with_disk_manager_builder(disk_manager),
            );
            assert_fails(&ctx, &format!("{settings} {JOIN_QUERY}"), message).await;
            let get_resource_usage = || (pool.reserved(), count_files(directory.path()));
            wait_until("memory and spill files to be released", || {
                get_resource_usage() == (0, 0)
            })
            .await;
        }
    }
}

async fn check_concurrent_queries_on_one_pool() {
    let base_ctx = create_session();
    query_rows(&base_ctx, "SET datafusion.execution.batch_size=256").await;
    create_table(&base_ctx, "a", 20_000, "n * 2").await;
    create_table(&base_ctx, "b", 20_000, "n * 3").await;
    let (expected, pool) = (
        query_builtin_rows(&base_ctx, JOIN_QUERY).await,
        PeakTrackingPool::new_greedy(4 * MB),
    );
    let queries = STRATEGIES.iter().cycle().take(16).map(|(_, settings)| {
        let ctx = clone_session_with_runtime(&base_ctx, pool.to_runtime_builder(&base_ctx));
        tokio::spawn(async move { run_query(&ctx, &format!("{settings} {JOIN_QUERY}")).await })
    });
    let mut spill_count = 0;
    for result in join_all(queries).await {
        let result = result.unwrap().unwrap();
        assert_eq!(format_rows(&result.batches), expected);
        spill_count += result.join_spill_count;
    }
    assert!(spill_count > 0);
    assert!(pool.peak() <= 4 * MB, "{}", pool.peak());
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_queries_share_pool_on_multi_thread_runtime() {
    check_concurrent_queries_on_one_pool().await;
}

#[tokio::test(flavor = "current_thread")]
async fn concurrent_queries_share_pool_on_current_thread_runtime() {
    check_concurrent_queries_on_one_pool().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unpolled_query_does_not_block_other_queries() {
    let (base_ctx, _warehouse) = create_session_with_tables().await;
    let ctx = clone_session_with_runtime(
        &base_ctx,
        PeakTrackingPool::new_greedy(4 * MB).to_runtime_builder(&base_ctx),
    );
    let (_, settings) = STRATEGIES[0];
    let mut stalled_streams = Vec::new();
    for _ in 0..3 {
        let script = format!("{settings} SELECT a.s, b.s FROM a JOIN b ON a.k = b.k");
        let mut batches = ctx
            .hiveql(&script)
            .await
            .unwrap()
            .execute_stream()
            .await
            .unwrap();
        batches.next().await.unwrap().unwrap();
        stalled_streams.push(batches);
    }
    assert_eq!(
        query_rows(&ctx, JOIN_QUERY).await,
        query_builtin_rows(&base_ctx, JOIN_QUERY).await
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn join_leaves_memory_for_downstream_operators() {
    let (base_ctx, _warehouse) = create_session_with_tables().await;
    let join_query = "SELECT a.s AS x, b.s AS y FROM a FULL JOIN b ON a.k = b.k";
    for query in [
        format!("{join_query} ORDER BY y, x"),
        format!(
            "SELECT count(*), max(n) FROM (SELECT count(*) AS n FROM ({join_query}) GROUP BY x, y)"
        ),
    ] {
        let expected = query_builtin_rows(&base_ctx, &query).await;
        for (operator, settings) in STRATEGIES {
            let ctx = clone_session_with_runtime(
                &base_ctx,
                PeakTrackingPool::new_greedy(12 * MB).to_runtime_builder(&base_ctx),
            );
            // A sort reserves 10 MB by default, and the sorts of different partitions compete for a
            // greedy pool.
            let sort_settings = "SET datafusion.execution.sort_spill_reservation_bytes=2000000;
                         SET datafusion.execution.target_partitions=1;";
            let actual = query_rows(&ctx, &format!("{sort_settings} {settings} {query}")).await;
            assert!(actual == expected, "{operator}: {query}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn not_in_subquery_completes_under_memory_limit() {
    let (base_ctx, _warehouse) = create_session_with_tables().await;
    let ctx = clone_session_with_runtime(
        &base_ctx,
        PeakTrackingPool::new_greedy(2 * MB).to_runtime_builder(&base_ctx),
    );
    let query_prefix = "SELECT count(*) FROM b WHERE n NOT IN";
    let result = run_query(&ctx, &format!("{query_prefix} (SELECT k FROM b)"))
        .await
        .unwrap();
    assert_eq!(format_rows(&result.batches), ["80000"]);
    assert!(result.join_spill_count > 0, "{}", result.plan);
    // `a.k` contains a NULL, so no row reaches the join.
    assert_eq!(
        query_rows(&ctx, &format!("{query_prefix} (SELECT k FROM a)")).await,
        ["0"]
    );
}
