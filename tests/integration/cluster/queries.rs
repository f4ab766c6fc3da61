//! Checks that distributed queries return the same rows as local queries.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use tempfile::TempDir;

use super::{
    WorkerProcess, create_cluster_session, create_test_tables, explain_analyze, join_addresses,
    start_three_workers,
};
use crate::support::{assert_fails, explain_plan, format_rows, query_rows, query_sorted_rows};

struct ClusterFixture {
    local_ctx: SessionContext,
    cluster_ctx: SessionContext,
    _workers: Vec<WorkerProcess>,
    directory: TempDir,
}

impl ClusterFixture {
    async fn new(worker_flags: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let workers = start_three_workers(directory.path(), worker_flags);
        let local_ctx = create_test_tables(directory.path()).await;
        let (cluster_ctx, cluster) =
            create_cluster_session(directory.path(), &join_addresses(&workers)).await;
        cluster.roll_call().await.unwrap();
        Self {
            local_ctx,
            cluster_ctx,
            _workers: workers,
            directory,
        }
    }

    async fn run_on_both(&self, script: &str) {
        let script = script.replace("$DIRECTORY", self.directory.path().to_str().unwrap());
        query_rows(&self.local_ctx, &script).await;
        query_rows(&self.cluster_ctx, &script).await;
    }

    /// Asserts that `query` returns the same rows locally and on the cluster. Returns the
    /// distributed plan.
    async fn assert_same_results(&self, query: &str) -> String {
        let run_query = async |ctx| match query.contains("ORDER BY 1") {
            true => query_rows(ctx, query).await,
            false => query_sorted_rows(ctx, query).await,
        };
        let (expected, actual) = (
            run_query(&self.local_ctx).await,
            run_query(&self.cluster_ctx).await,
        );
        let plan = explain_plan(&self.cluster_ctx, query).await;
        assert!(!expected.is_empty(), "no rows in: {query}");
        let row_counts = (actual.len(), expected.len());
        assert!(
            actual == expected,
            "results differ, (actual, expected) row counts {row_counts:?}: {query}\n{plan}"
        );
        plan
    }

    /// Like `assert_same_results`, and also asserts that `operator` runs on workers.
    async fn assert_same_results_on_workers(&self, query: &str, operator: &str) {
        let plan = self.assert_same_results(query).await;
        let (_, worker_stages) = plan.split_once("[Stage").unwrap_or_default();
        assert!(
            worker_stages.contains(operator),
            "no {operator} in: {query}\n{plan}"
        );
    }
}

/// Returns one query per join type, with `small` as the build side.
fn build_join_queries(big: &str, small: &str, condition: &str) -> Vec<String> {
    let on = format!("b.k = s.k {condition}");
    let (big, small) = (format!("{big} b"), format!("{small} s"));
    let mut queries = Vec::new();
    for join_type in ["INNER", "LEFT", "RIGHT", "FULL"] {
        queries.push(format!(
            "SELECT name, tag, count(*), sum(v), sum(w) FROM {small} {join_type} JOIN {big} ON {on} GROUP BY 1, 2"
        ));
    }
    for (outer_table, inner_table, id_column) in [(&small, &big, "w"), (&big, &small, "v")] {
        let select =
            format!("SELECT {id_column} % 97, count(*), sum({id_column}) FROM {outer_table}");
        for join_type in ["SEMI", "ANTI"] {
            queries.push(format!(
                "{select} LEFT {join_type} JOIN {inner_table} ON {on} GROUP BY 1"
            ));
        }
        queries.push(format!(
            "{select} WHERE {id_column} % 5 = 0 OR EXISTS (SELECT 1 FROM {inner_table} WHERE {on}) GROUP BY 1"
        ));
    }
    queries
}

const JOIN_FILTERS: [&str; 2] = ["", "AND v % 19 > w % 23"];

#[tokio::test(flavor = "multi_thread")]
async fn map_joins_match_local_results() {
    let fixture = ClusterFixture::new(&[]).await;
    for query in JOIN_FILTERS
        .iter()
        .flat_map(|c| build_join_queries("big", "small", c))
    {
        fixture
            .assert_same_results_on_workers(&query, "NetworkBroadcastExec")
            .await;
    }
    let query = "SELECT s.*, v FROM small s FULL JOIN big b ON s.k <=> b.k";
    fixture
        .assert_same_results_on_workers(query, "SettleMatchesExec")
        .await;
    let query = "SELECT w FROM small s LEFT ANTI JOIN big b ON s.k = b.k";
    fixture
        .assert_same_results_on_workers(query, "SettleMatchesExec")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bucket_joins_match_local_results() {
    let fixture = ClusterFixture::new(&[]).await;
    for (use_merge, operator) in [
        (true, "SortMergeBucketJoinExec"),
        (false, "BucketMapJoinExec"),
    ] {
        let setting = format!("SET hive.optimize.bucketmapjoin.sortedmerge={use_merge}");
        fixture.run_on_both(&setting).await;
        for query in JOIN_FILTERS
            .iter()
            .flat_map(|c| build_join_queries("big_b", "small_b", c))
        {
            fixture
                .assert_same_results_on_workers(&query, operator)
                .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn builtin_joins_match_local_results() {
    let fixture = ClusterFixture::new(&[]).await;
    fixture
        .run_on_both("SET hive.auto.convert.join=false")
        .await;
    for query in build_join_queries("big", "small", "") {
        fixture
            .assert_same_results_on_workers(&query, "SortMergeJoinExec")
            .await;
    }
    fixture.run_on_both("SET mapjoin.enabled=false").await;
    for query in build_join_queries("big", "small", "") {
        fixture.assert_same_results(&query).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn global_operators_match_local_results() {
    let fixture = ClusterFixture::new(&[]).await;
    let queries = [
        "SELECT count(DISTINCT k), median(v), max(tag) FROM big",
        "SELECT name, count(*) FROM small GROUP BY name",
        "SELECT tag, k % 3, sum(v) FROM big GROUP BY ROLLUP (tag, k % 3)",
        "SELECT k, count(*), max(tag) FROM big_b GROUP BY k",
        "SELECT v, w FROM big b JOIN small s ON b.k = s.k ORDER BY 1, 2",
        "SELECT v FROM big WHERE v % 3 = 0 ORDER BY 1 DESC LIMIT 7 OFFSET 3",
        "SELECT count(*), count(DISTINCT w) FROM (SELECT w FROM small LIMIT 17)",
        "SELECT count(*) FROM (SELECT v FROM big_b b JOIN small_b s ON b.k = s.k LIMIT 100)",
        "SELECT v FROM big b JOIN (SELECT k FROM small ORDER BY w LIMIT 9) s ON b.k = s.k",
        "SELECT w, row_number() OVER (ORDER BY w DESC), sum(w) OVER () FROM small",
        "SELECT v, rank() OVER (PARTITION BY k ORDER BY v) FROM big WHERE tag = 'tag 1'",
        "SELECT w, rank() OVER (PARTITION BY name ORDER BY w) FROM small WHERE name = 'name 1'",
        "SELECT k, count(*) FROM (SELECT k FROM big UNION ALL SELECT k FROM small UNION ALL SELECT 5) GROUP BY k",
        "SELECT k FROM big EXCEPT SELECT k FROM small",
        "SELECT w FROM small WHERE k NOT IN (SELECT k FROM big WHERE k IS NOT NULL)",
        "SELECT w FROM small WHERE w > (SELECT avg(k) - 20 FROM big)",
        "SELECT a.w, count(b.w) FROM small a LEFT JOIN small b ON a.w < b.w - 490 GROUP BY 1",
        "SELECT count(*), sum(a.w * b.w) FROM small a, small b",
        "SELECT x, count(*) FROM big JOIN (VALUES (3), (4), (5000)) t(x) ON k = x GROUP BY x",
        "SELECT a.name, c.name, sum(v) FROM big b JOIN small a ON b.k = a.k JOIN small c ON b.v = c.w GROUP BY 1, 2",
        "SELECT b.k, sum(c.w) FROM big_b b JOIN small c ON b.v = c.w JOIN small_b s ON b.k = s.k GROUP BY 1",
        "WITH RECURSIVE r(n) AS (SELECT min(w) FROM small UNION ALL SELECT w FROM r JOIN small ON w = n * 2) SELECT n FROM r",
    ];
    for partition_count in [4, 1] {
        let setting = format!("SET datafusion.execution.target_partitions={partition_count}");
        fixture.run_on_both(&setting).await;
        for query in queries {
            fixture.assert_same_results(query).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn all_table_types_match_local_results() {
    let fixture = ClusterFixture::new(&[]).await;
    let directory = fixture.directory.path().display();
    let script = format!(
        "COPY small TO '{directory}/s.csv'; COPY small TO '{directory}/s.parquet';
         COPY small TO '{directory}/s.csv.gz' STORED AS CSV OPTIONS ('format.compression' 'gzip');
         COPY (VALUES (1.5), (CAST('NaN' AS DOUBLE))) TO '{directory}/nan.parquet'"
    );
    query_rows(&fixture.local_ctx, &script).await;
    fixture.run_on_both(
        "CREATE EXTERNAL TABLE csv STORED AS CSV LOCATION '$DIRECTORY/s.csv';
         CREATE EXTERNAL TABLE builtin STORED AS PARQUET LOCATION '$DIRECTORY/s.parquet';
         CREATE EXTERNAL TABLE nan STORED AS PARQUET LOCATION '$DIRECTORY/nan.parquet';
         CREATE EXTERNAL TABLE zipped STORED AS CSV LOCATION '$DIRECTORY/s.csv.gz'
         OPTIONS ('format.compression' 'gzip');
         CREATE TABLE in_memory AS SELECT * FROM builtin;
         CREATE TEMPORARY TABLE private CLUSTERED BY (k) INTO 2 BUCKETS STORED AS PARQUET AS SELECT * FROM small",
    )
    .await;
    // The input of this `INSERT` runs on the cluster.
    let script = "
        CREATE TABLE text (k BIGINT, w BIGINT) PARTITIONED BY (name STRING)
        ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
        INSERT INTO text SELECT * FROM small";
    query_rows(&fixture.cluster_ctx, script).await;
    let build_sum_query = |table| {
        format!("SELECT name, sum(v), sum(w) FROM big b JOIN {table} s ON b.k = s.k GROUP BY name")
    };
    let expected = query_sorted_rows(&fixture.local_ctx, &build_sum_query("small")).await;
    for table in ["csv", "builtin", "zipped", "in_memory", "private", "text"] {
        assert_eq!(
            query_sorted_rows(&fixture.cluster_ctx, &build_sum_query(table)).await,
            expected,
            "{table}"
        );
    }
    let query = "SELECT count(*), sum(v) FROM big_b TABLESAMPLE(BUCKET 1 OUT OF 3 ON k)";
    fixture
        .assert_same_results_on_workers(query, "bucket_of")
        .await;

    fixture.run_on_both("SET mapjoin.enabled=false").await;
    for table in ["csv", "builtin"] {
        let query = format!("SELECT name, sum(w) FROM {table} GROUP BY name");
        fixture
            .assert_same_results_on_workers(&query, "DataSourceExec")
            .await;
    }
    let query = "SELECT * FROM nan WHERE column1 > 2";
    fixture
        .assert_same_results_on_workers(query, "DataSourceExec")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn client_only_udf_runs_on_client() {
    let fixture = ClusterFixture::new(&[]).await;
    let (int_type, identity) = (
        DataType::Int64,
        Arc::new(|args: &[_]| Ok(Clone::clone(&args[0]))),
    );
    let identity = create_udf(
        "same",
        vec![int_type.clone()],
        int_type,
        Volatility::Immutable,
        identity,
    );
    fixture.local_ctx.register_udf(identity.clone());
    fixture.cluster_ctx.register_udf(identity);
    let query = "SELECT sum(same(v + w)) FROM big b JOIN small s ON b.k = s.k";
    fixture
        .assert_same_results_on_workers(query, "MapJoinExec")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn plan_can_be_executed_twice() {
    let fixture = ClusterFixture::new(&[]).await;
    let query = "SELECT sum(v) FROM big b JOIN small s ON b.k = s.k";
    let dataframe = fixture.cluster_ctx.sql(query).await.unwrap();
    let plan = dataframe.create_physical_plan().await.unwrap();
    for _ in 0..2 {
        let batches = collect(Arc::clone(&plan), fixture.cluster_ctx.task_ctx()).await;
        assert_eq!(
            format_rows(&batches.unwrap()),
            query_rows(&fixture.local_ctx, query).await
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_and_hints_apply_on_workers() {
    let fixture = ClusterFixture::new(&[]).await;
    let query = "SELECT /*+ MAPJOIN(b) */ sum(v) FROM big b JOIN small s ON b.k = s.k";
    fixture
        .assert_same_results_on_workers(query, "MapJoinExec: build=big")
        .await;

    query_rows(
        &fixture.cluster_ctx,
        "SET datafusion.execution.batch_size=50",
    )
    .await;
    let dataframe = fixture.cluster_ctx.sql("SELECT v FROM big").await.unwrap();
    let batches = dataframe.collect().await.unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).max(), Some(50));
}

#[tokio::test(flavor = "multi_thread")]
async fn worker_memory_limit_is_enforced() {
    let fixture = ClusterFixture::new(&["-m", "4m"]).await;
    let script = "CREATE TABLE wide USING parquet AS
        SELECT value AS k, repeat(md5(CAST(value AS STRING)), 4) AS text FROM generate_series(1, 60000)";
    query_rows(&fixture.cluster_ctx, script).await;
    let query =
        "SELECT count(*), max(a.text || b.text) FROM wide a FULL JOIN wide b ON a.k = b.k + 9";
    let local_ctx =
        crate::support::open_warehouse_session(&fixture.directory.path().join("warehouse")).await;
    assert_eq!(
        query_rows(&fixture.cluster_ctx, query).await,
        query_rows(&local_ctx, query).await
    );
    let plan = explain_analyze(&fixture.cluster_ctx, query).await.plan;
    assert!(!plan.contains("NetworkBroadcastExec"), "{plan}");
    let spill_counts = super::parse_numbers_after("spill_count=", &plan);
    assert!(spill_counts.iter().any(|&count| count > 0), "{plan}");

    // The size estimate does not account for the output of `repeat`.
    let query = "SELECT /*+ MAPJOIN(s) */ max(text || v) FROM big b
        JOIN (SELECT k, repeat(name, 10000) AS text FROM small) s ON b.k = s.k";
    assert_fails(
        &fixture.cluster_ctx,
        query,
        "exceeded half of the worker's memory",
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn window_and_aggregate_options_are_preserved() {
    let fixture = ClusterFixture::new(&[]).await;
    let window = "OVER (PARTITION BY tag ORDER BY v)";
    let query = format!("SELECT v, lag(k) {window} FROM big");
    fixture
        .assert_same_results_on_workers(&query, "WindowAggExec")
        .await;
    for functions in [
        format!("lag(k) IGNORE NULLS {window}"),
        format!("sum(k) FILTER (WHERE k > 500) {window}"),
        format!("lag(k) {window}, lag(k) OVER (PARTITION BY tag ORDER BY v DESC)"),
    ] {
        fixture
            .assert_same_results(&format!("SELECT v, {functions} FROM big"))
            .await;
    }
    let query = "SELECT tag, max(CAST(CASE WHEN v < 99 THEN 'NaN' ELSE '1' END AS DOUBLE)) FROM big GROUP BY tag";
    fixture
        .assert_same_results_on_workers(query, "AggregateExec")
        .await;
    fixture.assert_same_results("SELECT tag, array_agg(v ORDER BY v), array_agg(v ORDER BY v DESC) FROM big WHERE v < 99 GROUP BY tag").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_use_the_dialect_and_the_zone_of_the_query() {
    let fixture = ClusterFixture::new(&[]).await;
    fixture.run_on_both("SET TIME ZONE 'Asia/Tokyo'").await;
    let query = "SELECT concat(tag, k), string(timestamp(v)), v / k FROM big";
    fixture
        .assert_same_results_on_workers(query, "hive_cast")
        .await;
    fixture
        .run_on_both("SET TIME ZONE 'UTC'; SET mapjoin.dialect=datafusion")
        .await;
    let query = "SELECT concat(tag, k), v / k FROM big WHERE k IS DISTINCT FROM 0";
    fixture
        .assert_same_results_on_workers(query, "concat")
        .await;
}
