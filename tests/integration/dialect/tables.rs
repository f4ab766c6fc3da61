//! The dialect's effect on reading, writing and joining tables. Expected rows are Spark's.

use crate::support::{assert_fails, create_session, explain_plan, list_join_operators, query_rows};

#[tokio::test]
async fn null_is_the_minimum_in_every_ordering() {
    let ctx = create_session();
    query_rows(
        &ctx,
        "CREATE TEMPORARY VIEW t AS SELECT * FROM VALUES (1), (NULL), (2) AS v(k)",
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "SELECT k FROM t ORDER BY k DESC").await,
        ["2", "1", "NULL"]
    );
    let query = "SELECT row_number() OVER (ORDER BY k DESC) FROM t ORDER BY k";
    assert_eq!(query_rows(&ctx, query).await, ["3", "2", "1"]);
    assert_eq!(
        query_rows(&ctx, "SELECT first_value(k ORDER BY k) FROM t").await,
        ["NULL"]
    );
    let script = "SET hive.default.nulls.last=true; SELECT k FROM t ORDER BY k";
    assert_eq!(query_rows(&ctx, script).await, ["1", "2", "NULL"]);
}

#[tokio::test]
async fn set_operations_are_typed_before_the_enclosing_query() {
    let ctx = create_session();
    for (query, expected) in [
        (
            "SELECT k / 4 FROM (SELECT 1 AS k UNION ALL SELECT 2.5) t ORDER BY k",
            &["0.250000", "0.625000"][..],
        ),
        ("SELECT 10 AS k UNION SELECT '9' ORDER BY k", &["10", "9"]),
        ("SELECT '01' AS k EXCEPT SELECT 1", &["01"]),
        (
            "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT max(n) FROM r",
            &["3"],
        ),
    ] {
        assert_eq!(query_rows(&ctx, query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn keys_are_compared_and_grouped_by_value() {
    let ctx = create_session();
    for (query, expected) in [
        (
            "SELECT count(*) FROM VALUES (array(0D)) a(k) JOIN VALUES (array(double('-0.0'))) b(k) USING (k)",
            "1",
        ),
        (
            "SELECT string(k), 0L AS x FROM VALUES (1), (1) t(k) GROUP BY k, string(k), x",
            "1|0",
        ),
    ] {
        assert_eq!(query_rows(&ctx, query).await, [expected], "{query}");
    }
}

#[tokio::test]
async fn insert_converts_values_and_rejects_those_that_do_not_fit() {
    let ctx = create_session();
    let script =
        "CREATE TABLE t (n INT, d DECIMAL(4, 2), s STRING, a ARRAY<TINYINT>) USING parquet;
        INSERT INTO t SELECT 7 / 2, 1.005D, 1e7, array(1, NULL); SELECT * FROM t";
    assert_eq!(query_rows(&ctx, script).await, ["3|1.01|1.0E7|[1, NULL]"]);
    for (column, value, message) in [
        ("n", "3e9", "cannot store '3.0E9' in the INT column n"),
        ("n", "'x'", "cannot store 'x' in the INT column n"),
        (
            "d",
            "100D",
            "cannot store '100.0' in the DECIMAL(4,2) column d",
        ),
        ("a", "array(1, 300)", "cannot store '300'"),
    ] {
        assert_fails(
            &ctx,
            &format!("INSERT INTO t ({column}) VALUES ({value})"),
            message,
        )
        .await;
    }
}

#[tokio::test]
async fn char_values_are_padded_except_against_literals_and_each_other() {
    let ctx = create_session();
    let script = "CREATE TABLE t (c CHAR(3), d CHAR(5), s STRING) USING parquet;
        INSERT INTO t VALUES ('DE', 'DE', 'DE');
        CREATE TABLE u USING parquet AS SELECT * FROM t;
        SELECT c, c || '.', length(d), c = 'DE', c IN ('DE '), c = d, c = s FROM u";
    assert_eq!(
        query_rows(&ctx, script).await,
        ["DE |DE .|5|true|true|true|false"]
    );
}

#[tokio::test]
async fn session_zone_applies_to_instants_but_not_to_stored_local_times() {
    let ctx = create_session();
    let script = "SET hive.local.time.zone=America/New_York;
        CREATE TABLE instants USING parquet AS SELECT TIMESTAMP '2024-03-01 10:00:00' AS t;
        CREATE TABLE texts STORED AS TEXTFILE AS SELECT * FROM instants;
        INSERT INTO texts SELECT * FROM instants;
        CREATE VIEW v AS SELECT * FROM texts;
        SELECT DISTINCT bigint(t) FROM (SELECT t FROM v UNION ALL SELECT t FROM instants) u";
    assert_eq!(query_rows(&ctx, script).await, ["1709305200"]);
    let script = "SET spark.sql.session.timeZone=Asia/Tokyo;
        SELECT DISTINCT string(i.t), string(x.t) FROM instants i, texts x";
    assert_eq!(
        query_rows(&ctx, script).await,
        ["2024-03-02 00:00:00|2024-03-01 10:00:00"]
    );
    assert_fails(
        &ctx,
        "SET mapjoin.dialect=datafusion; SELECT 1",
        "spark.sql.session.timezone",
    )
    .await;
}

#[tokio::test]
async fn comparisons_and_exact_arithmetic_stay_builtin() {
    let ctx = create_session();
    let script = "CREATE TABLE t (k INT, d DATE, p DECIMAL(12, 2)) USING parquet CLUSTERED BY (k) INTO 4 BUCKETS;
        INSERT INTO t SELECT value, DATE '2024-03-01' + int(value), value FROM generate_series(1, 100)";
    query_rows(&ctx, script).await;
    let query = "SELECT a.p * (1 - b.p), a.k / 2, a.k % 3 FROM t a JOIN t b ON a.k = b.k
        WHERE a.k > '7' AND a.k < 90L AND a.d >= '2024-03-05' AND b.d IN ('2024-03-20') AND b.p < 50";
    let plan = explain_plan(&ctx, query).await;
    assert!(!plan.contains("hive_"), "{plan}");
    assert_eq!(list_join_operators(&plan), ["BucketMapJoinExec"], "{plan}");
}
