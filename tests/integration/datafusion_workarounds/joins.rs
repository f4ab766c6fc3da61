//! Joins for which DataFusion without the extension returns incorrect results, and the operators
//! that execute them.

use super::create_session_with_tables;
use crate::support::{explain_plan, list_join_operators, query_rows, query_sorted_rows};

#[tokio::test]
async fn builtin_merge_join_preserves_filter_under_projection() {
    let ctx = create_session_with_tables().await;
    query_rows(
        &ctx,
        "SET hive.auto.convert.join=false; SET datafusion.execution.target_partitions=1",
    )
    .await;
    for (columns, expected) in [
        (
            "t.g, t.k, u.k",
            [
                "1|1|1",
                "1|2|NULL",
                "1|NULL|NULL",
                "2|2|NULL",
                "3|NULL|NULL",
            ],
        ),
        (
            "t.g, t.k, t.v, u.k",
            [
                "1|1|1|1",
                "1|2|2|NULL",
                "1|NULL|3|NULL",
                "2|2|4|NULL",
                "3|NULL|5|NULL",
            ],
        ),
    ] {
        let query = format!("SELECT {columns} FROM t LEFT JOIN u ON t.k = u.k AND t.v < u.g");
        assert_eq!(
            list_join_operators(&explain_plan(&ctx, &query).await),
            ["SortMergeJoinExec"]
        );
        assert_eq!(query_sorted_rows(&ctx, &query).await, expected);
    }
}

#[tokio::test]
async fn builtin_merge_join_accepts_duplicate_key_column() {
    let ctx = create_session_with_tables().await;
    let script =
        "CREATE TABLE files USING parquet AS SELECT * FROM t; SET hive.auto.convert.join=false;
        SELECT v FROM files a WHERE k NOT IN (SELECT k FROM files b WHERE a.k = b.k)";
    assert_eq!(query_sorted_rows(&ctx, script).await, ["3", "5"]);
}

#[tokio::test]
async fn distinct_with_limit_runs_above_builtin_merge_join() {
    let ctx = create_session_with_tables().await;
    let script = "SET hive.auto.convert.join=false; SET datafusion.execution.target_partitions=1;
        SELECT DISTINCT t.k FROM t JOIN u ON t.k = u.k LIMIT 5";
    assert_eq!(query_rows(&ctx, script).await, ["1"]);
}

#[tokio::test]
async fn limit_is_not_pushed_below_builtin_merge_join() {
    let ctx = create_session_with_tables().await;
    let script = "SET hive.auto.convert.join=false;
        SELECT count(*) OVER () AS n FROM u INTERSECT SELECT v + 0 FROM t ORDER BY n NULLS FIRST LIMIT 1";
    assert_eq!(query_rows(&ctx, script).await, ["3"]);
}

#[tokio::test]
async fn null_equality_is_per_key_in_join_chain() {
    let ctx = create_session_with_tables().await;
    for (from, expected) in [
        ("t JOIN u ON t.k <=> u.k JOIN t w ON t.v = w.v", "1135"),
        ("t JOIN u ON t.k = u.k JOIN t w ON t.v <=> w.v", "11"),
        ("t JOIN t w ON t.v <=> w.v WHERE t.k = w.k", "124"),
        ("t LEFT JOIN t w ON t.v <=> w.v WHERE t.k = w.k", "124"),
    ] {
        let query = format!("SELECT t.v FROM {from}");
        assert_eq!(
            query_sorted_rows(&ctx, &query).await.concat(),
            expected,
            "{from}"
        );
        let plan = explain_plan(&ctx, &query).await;
        assert!(
            list_join_operators(&plan)
                .iter()
                .all(|&join| join == "MapJoinExec"),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn filter_distinguishes_columns_with_same_name() {
    let ctx = create_session_with_tables().await;
    let script = "CREATE TABLE a USING parquet AS SELECT * FROM t; CREATE TABLE b USING parquet AS SELECT * FROM u;
        SELECT v FROM b RIGHT JOIN a ON a.k = b.k WHERE (b.g > a.g) IS NOT FALSE";
    assert_eq!(query_sorted_rows(&ctx, script).await.concat(), "12345");
}

#[tokio::test]
async fn nested_join_keys_match_signed_zeros() {
    let script = "SET mapjoin.dialect=hive; SELECT a.id, b.id
        FROM (SELECT 1 AS id, array(CAST('0.0' AS DOUBLE)) AS k UNION ALL SELECT 3, array(CAST(1 AS DOUBLE))) a
        JOIN (SELECT 2 AS id, array(CAST('-0.0' AS DOUBLE)) AS k UNION ALL SELECT 4, array(CAST(2 AS DOUBLE))) b
        ON a.k = b.k";
    let ctx = crate::support::create_session();
    assert_eq!(crate::support::query_rows(&ctx, script).await.len(), 1);
}
