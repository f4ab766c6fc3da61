//! Shared subplans and merged scalar aggregates.

use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;

use crate::support::{create_session, explain_plan, format_rows, query_rows, query_sorted_rows};

const TABLES: [&str; 2] = [
    "CREATE TABLE facts AS SELECT n, nullif(n * 7 % 50, 3) AS k, nullif(n % 7, 6) AS g, n % 5 AS z,
       CAST(nullif(n * 31 % 2001, 5) / 7.0 - 200 AS DECIMAL(9, 2)) AS d, concat('string number ', n % 11) AS s
     FROM range(20000) AS numbers(n)",
    "CREATE TABLE dimension AS SELECT n AS k, nullif(n % 4, 3) AS c FROM range(45) AS numbers(n)",
];

const TOTALS: &str =
    "WITH totals AS (SELECT k, g, sum(d) AS total, count(*) AS row_count FROM facts GROUP BY k, g)";

/// Runs queries with the extension and in plain DataFusion.
struct Fixture {
    ctx: SessionContext,
    reference: SessionContext,
}

impl Fixture {
    async fn new() -> Self {
        let (ctx, reference) = (create_session(), SessionContext::new());
        for (session, statement) in [&ctx, &reference].into_iter().cartesian_product(TABLES) {
            session
                .sql(statement)
                .await
                .unwrap()
                .collect()
                .await
                .unwrap();
        }
        Self { ctx, reference }
    }

    /// Asserts that both sessions return the same rows and types, and returns the plan.
    async fn compare_results(&self, query: &str) -> String {
        let mut results = Vec::new();
        for session in [&self.ctx, &self.reference] {
            let batches = session.sql(query).await.unwrap().collect().await;
            let batches = batches.unwrap_or_else(|error| panic!("{error}\nin: {query}"));
            let fields = batches
                .iter()
                .take(1)
                .flat_map(|batch| batch.schema_ref().fields());
            let types = fields.map(|field| field.data_type().clone()).collect_vec();
            results.push((
                types,
                format_rows(&batches).into_iter().sorted().collect_vec(),
            ));
        }
        assert_eq!(results[0], results[1], "{query}");
        explain_plan(&self.ctx, query).await
    }
}

#[tokio::test]
async fn similar_subplans_are_evaluated_once() {
    let fixture = Fixture::new().await;
    let join = "facts JOIN dimension USING (k)";
    for (query, reader_count) in [
        (format!("{TOTALS} SELECT k, row_count FROM totals WHERE total = (SELECT max(total) FROM totals)"), 2),
        (format!("{TOTALS} SELECT k, total FROM totals WHERE g <> 1 UNION ALL SELECT g, row_count FROM totals WHERE g <> 5"), 2),
        (format!("{TOTALS} SELECT * FROM totals a FULL JOIN totals b ON a.k = b.k AND a.g = b.g + 1"), 2),
        (
            "WITH ranks AS (SELECT n, rank() OVER (PARTITION BY k ORDER BY n) AS r, k FROM facts)
             SELECT sum(a.n - b.n) FROM ranks a JOIN ranks b ON a.k = b.k AND a.r = b.r + 1".to_owned(),
            2,
        ),
        (
            "WITH counts AS (SELECT g, count(*) AS c FROM (SELECT g FROM facts UNION ALL SELECT k FROM facts) GROUP BY g)
             SELECT * FROM counts WHERE g <> 1 UNION ALL SELECT * FROM counts".to_owned(),
            2,
        ),
        (
            "SELECT (SELECT count(*) FROM facts WHERE z < 4) AS a, (SELECT avg(d) FROM facts WHERE z > 0) AS b,
               (SELECT count(DISTINCT d) + avg(z) FROM facts WHERE g <> 2) AS e, (SELECT max(d) FROM facts WHERE z > 9)".to_owned(),
            4,
        ),
        (
            format!("SELECT * FROM (SELECT sum(d) AS x FROM {join} WHERE c <> 1 AND z <> 1) a,
               (SELECT sum(d) AS y FROM {join} WHERE c <> 2 AND z <> 2) b, (SELECT sum(d) AS w FROM {join}) c"),
            3,
        ),
    ] {
        let plan = fixture.compare_results(&query).await;
        assert_eq!(plan.matches("SharedExec: id=1").count(), reader_count, "{query}\n{plan}");
    }
}

#[tokio::test]
async fn subplan_of_a_producer_is_shared_with_the_rest_of_the_query() {
    let query = format!(
        "{TOTALS}, ranks AS (SELECT k, rank() OVER (PARTITION BY g ORDER BY total) AS r FROM totals)
         SELECT k, r FROM ranks UNION ALL SELECT k + 1, r FROM ranks UNION ALL SELECT k, row_count FROM totals"
    );
    let plan = Fixture::new().await.compare_results(&query).await;
    assert_eq!(plan.matches("SharedExec").count(), 5, "{plan}");
}

#[tokio::test]
async fn filters_that_do_not_commute_or_guard_an_error_are_preserved() {
    let fixture = Fixture::new().await;
    for query in [
        "WITH pairs AS (SELECT a, b, count(*) AS c FROM (SELECT k AS a, k AS b FROM facts) GROUP BY a, b)
         SELECT b, c FROM pairs UNION ALL SELECT a, c FROM pairs",
        "SELECT (SELECT sum(100 / z) FROM facts WHERE z <> 0) AS e, (SELECT sum(z) FROM facts)",
        "SELECT g, sum(100 / g) FROM facts WHERE g <> 0 GROUP BY g UNION ALL SELECT g, sum(z) FROM facts GROUP BY g",
        "SELECT g, count(*) FROM facts WHERE z <> 0 GROUP BY g UNION ALL SELECT g, count(*) FROM facts GROUP BY g",
        "SELECT (SELECT count(*) - count(c) FROM facts f LEFT JOIN dimension d ON f.k = d.k AND c = 1) AS e,
           (SELECT count(*) - count(c) FROM facts f LEFT JOIN dimension d ON f.k = d.k AND c = 2)",
        "SELECT (SELECT count(*) FROM facts WHERE k IN (SELECT k FROM dimension WHERE c = 1)) AS e,
           (SELECT count(*) FROM facts WHERE k IN (SELECT k FROM dimension WHERE c = 2))",
    ] {
        fixture.compare_results(query).await;
    }
}

#[tokio::test]
async fn volatile_plans_other_tables_and_small_tables_are_not_shared() {
    let ctx = Fixture::new().await.ctx;
    let functions =
        "SELECT sum(value) FROM range(20000) UNION ALL SELECT sum(value) FROM range(30000)";
    assert_eq!(
        query_sorted_rows(&ctx, functions).await,
        ["199990000", "449985000"]
    );
    for query in [
        functions,
        "SELECT sum(n * random()) FROM facts UNION ALL SELECT sum(n * random()) FROM facts",
        "SELECT sum(k) FROM dimension UNION ALL SELECT sum(k) FROM dimension",
    ] {
        assert!(
            !explain_plan(&ctx, query).await.contains("SharedExec"),
            "{query}"
        );
    }
    query_rows(&ctx, "SET mapjoin.enabled=false").await;
    let query = format!("{TOTALS} SELECT * FROM totals UNION ALL SELECT * FROM totals");
    assert!(!explain_plan(&ctx, &query).await.contains("SharedExec"));
}

#[tokio::test]
async fn reset_plan_reads_its_input_again() {
    let ctx = Fixture::new().await.ctx;
    let query = format!("{TOTALS} SELECT * FROM totals UNION ALL SELECT * FROM totals");
    let mut plan = ctx
        .sql(&query)
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap();
    let expected = query_sorted_rows(&ctx, &query).await;
    for _ in 0..2 {
        let batches = collect(Arc::clone(&plan), ctx.task_ctx()).await.unwrap();
        assert_eq!(
            format_rows(&batches).into_iter().sorted().collect_vec(),
            expected
        );
        plan = reset_plan_states(plan).unwrap();
    }
}

#[tokio::test]
async fn shared_rows_spill_and_are_released() {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(8 << 20));
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::clone(&pool))
        .build_arc()
        .unwrap();
    let config = SessionConfig::new().with_target_partitions(2);
    let ctx = SessionContext::new_with_config_rt(config, runtime).with_mapjoin();
    query_rows(
        &ctx,
        "CREATE VIEW numbers AS SELECT value AS n FROM range(200000)",
    )
    .await;
    let query =
        "WITH sums AS (SELECT n, sum(n) OVER (ORDER BY n ROWS 1 PRECEDING) AS s FROM numbers)
         SELECT sum(s) FROM sums UNION ALL SELECT max(s) FROM sums GROUP BY n < 0";
    assert_eq!(
        query_sorted_rows(&ctx, query).await,
        ["399997", "39999600001"].into_iter().sorted().collect_vec()
    );
    assert_eq!(pool.reserved(), 0);
    let metrics = query_rows(&ctx, &format!("EXPLAIN ANALYZE {query}"))
        .await
        .concat();
    let has_spilled = |line: &str| line.contains("SharedExec") && line.contains("spill_count=1");
    assert!(metrics.lines().any(has_spilled), "{metrics}");
}
