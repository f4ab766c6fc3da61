//! How SQL queries with these joins are planned and run.

use std::sync::Arc;

use datafusion::physical_plan::collect;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::prelude::SessionContext;

use crate::support::{create_session, explain_plan, format_rows, list_join_operators, query_rows};

/// Creates `events`, with `t` from 0 to 19,999, and `periods`, which covers 1,000 to 1,999 in ten
/// intervals.
async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script = "CREATE TABLE events STORED AS PARQUET AS SELECT value AS t, value % 4 AS kind FROM range(20000);
        CREATE TABLE periods STORED AS PARQUET AS
            SELECT value AS id, 1000 + value * 100 AS lo, 1100 + value * 100 AS hi FROM range(10)";
    query_rows(&ctx, script).await;
    ctx
}

/// Returns the rows of `query`, and its plan with metrics.
async fn analyze_query(ctx: &SessionContext, query: &str) -> (Vec<String>, String) {
    let plan = ctx
        .sql(query)
        .await
        .unwrap()
        .create_physical_plan()
        .await
        .unwrap();
    let batches = collect(Arc::clone(&plan), ctx.task_ctx()).await.unwrap();
    let text = DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false);
    (format_rows(&batches), text.to_string())
}

#[tokio::test]
async fn explain_names_the_index_or_the_reason_for_none() {
    let ctx = create_session_with_tables().await;
    for (join, expected, expected_row) in [
        (
            "JOIN periods ON t >= lo AND t < hi",
            "index=range(lo, hi)",
            "1000|1499500",
        ),
        (
            "JOIN periods ON t = lo OR kind = hi",
            "index=hash(lo) OR hash(hi)",
            "10|14500",
        ),
        (
            "JOIN periods ON kind = id AND t < lo",
            "index=range(lo)",
            "1150|667050",
        ),
        (
            "JOIN periods ON t * id = 7",
            "why=the condition has no indexable",
            "2|8",
        ),
        (
            "CROSS JOIN periods",
            "why=the join has no condition",
            "200000|1999900000",
        ),
    ] {
        let query = format!("SELECT count(*), sum(t) FROM events {join}");
        let plan = explain_plan(&ctx, &query).await;
        assert_eq!(list_join_operators(&plan), ["MapJoinExec"], "{plan}");
        assert!(
            plan.contains(expected) && plan.contains("build=periods"),
            "{plan}"
        );
        assert_eq!(query_rows(&ctx, &query).await, [expected_row], "{query}");
    }
}

#[tokio::test]
async fn hints_and_settings_apply() {
    let ctx = create_session_with_tables().await;
    let query =
        "SELECT /*+ MAPJOIN(events) */ count(*) FROM events JOIN periods ON t BETWEEN lo AND hi";
    query_rows(&ctx, "SET hive.auto.convert.join=false").await;
    let plan = explain_plan(&ctx, query).await;
    assert!(
        plan.contains("build=events") && plan.contains("index=range(t)"),
        "{plan}"
    );
    assert_eq!(query_rows(&ctx, query).await, ["1010"]);
    let plan = explain_plan(&ctx, &query.replace("/*+", "/*")).await;
    assert_eq!(list_join_operators(&plan), ["NestedLoopJoinExec"]);
}

#[tokio::test]
async fn probe_scan_drops_rows_outside_the_intervals() {
    let ctx = create_session_with_tables().await;
    for (join, expected_row, has_filter) in [
        ("JOIN periods ON t >= lo AND t < hi", "1000|1500", true),
        ("JOIN periods ON t < lo AND id = 0", "1000|1500", true),
        (
            "LEFT JOIN periods ON t >= lo AND t < hi",
            "20000|30000",
            false,
        ),
    ] {
        let query = format!("SELECT count(*), sum(kind) FROM events {join}");
        let (rows, plan) = analyze_query(&ctx, &query).await;
        assert_eq!(rows, [expected_row], "{plan}");
        let scan = plan.lines().rfind(|line| line.contains("TableScanExec"));
        assert_eq!(
            scan.unwrap().contains("output_rows=1.00 K"),
            has_filter,
            "{plan}"
        );
    }
}

#[tokio::test]
async fn chained_joins_are_fused() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT count(*), sum(p.id), count(q.id) FROM events
        JOIN periods p ON t >= p.lo AND t < p.hi LEFT JOIN periods q ON t = q.lo OR t = q.hi";
    let plan = explain_plan(&ctx, query).await;
    assert_eq!(list_join_operators(&plan), ["MapJoinExec"], "{plan}");
    assert_eq!(query_rows(&ctx, query).await, ["1009|4545|19"]);
}

#[tokio::test]
async fn overflowing_difference_matches_as_it_evaluates() {
    let ctx = create_session();
    let query = "SELECT a, b FROM (VALUES (9223372036854775800), (7)) l(a)
        JOIN (VALUES (-9223372036854775800), (5)) r(b) ON a - b BETWEEN -20 AND 3 ORDER BY a";
    let (rows, plan) = analyze_query(&ctx, query).await;
    assert!(plan.contains("index_fallbacks"), "{plan}");
    assert_eq!(rows, ["7|5", "9223372036854775800|-9223372036854775800"]);
}

#[tokio::test]
async fn unguarded_error_in_a_bound_is_reported() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT count(*) FROM events JOIN periods ON t < lo / id";
    let error = ctx.sql(query).await.unwrap().collect().await.unwrap_err();
    assert!(error.to_string().contains("Divide by zero"), "{error}");
}

/// Enumerating the 5 billion pairs of any of these would take many minutes.
#[tokio::test]
async fn semi_and_anti_joins_stop_at_the_first_match() {
    let ctx = create_session();
    let script = "CREATE TABLE numbers STORED AS PARQUET AS SELECT value AS n FROM range(100000)";
    query_rows(&ctx, script).await;
    for (join, condition, expected) in [
        ("SEMI", "a.n < b.n", "99999"),
        ("ANTI", "a.n < b.n AND a.n + b.n <> 5", "1"),
        ("SEMI", "a.n <> b.n", "100000"),
    ] {
        for build in ["a", "b"] {
            let query = format!(
                "SELECT /*+ MAPJOIN({build}) */ count(*) FROM numbers a LEFT {join} JOIN numbers b ON {condition}"
            );
            assert_eq!(query_rows(&ctx, &query).await, [expected], "{query}");
        }
    }
}

/// The runtime has one thread, so the second branch ends only if the join yields.
#[tokio::test]
async fn join_without_output_can_be_cancelled() {
    let ctx = create_session();
    let query = "SELECT * FROM range(200000) a JOIN range(200000) b ON a.value * b.value = -1";
    let rows = ctx.sql(query).await.unwrap().collect();
    let yield_repeatedly = async {
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        result = rows => panic!("the join ended with {result:?}"),
        () = yield_repeatedly => {}
    }
}
