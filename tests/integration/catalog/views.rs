//! Views. The expected rows are Spark's.

use datafusion::prelude::SessionContext;
use tempfile::{TempDir, tempdir};

use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, list_join_operators,
    open_warehouse_session, query_rows, query_sorted_rows,
};

const CREATE_TABLE: &str =
    "CREATE TABLE t (a INT, b STRING) USING parquet; INSERT INTO t VALUES (1, 'x'), (2, 'y')";

/// Runs `script` after [`CREATE_TABLE`], and returns another session on the same warehouse.
async fn reopen_after(script: &str) -> (TempDir, SessionContext) {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, &format!("{CREATE_TABLE};\n{script}")).await;
    let ctx = open_warehouse_session(directory.path()).await;
    (directory, ctx)
}

#[tokio::test]
async fn view_keeps_its_columns_and_follows_a_replaced_table() {
    let (_directory, ctx) = reopen_after(
        "CREATE VIEW v AS SELECT * FROM t; CREATE VIEW w (p, q) AS SELECT b, a FROM v WHERE a > 1",
    )
    .await;
    assert_eq!(query_rows(&ctx, "SELECT q, p FROM w").await, ["2|y"]);
    query_rows(&ctx, "ALTER TABLE t ADD COLUMNS (c DOUBLE)").await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM v").await,
        ["1|x", "2|y"]
    );

    query_rows(&ctx, "DROP TABLE t").await;
    assert_fails(&ctx, "SELECT * FROM w", "cannot read the view w").await;
    assert_eq!(
        query_rows(&ctx, "DESCRIBE w").await,
        ["p|STRING|", "q|INT|"]
    );
    query_rows(
        &ctx,
        "CREATE TABLE t USING parquet AS SELECT 3 AS b, 5 AS z, CAST(7 AS BIGINT) AS A",
    )
    .await;
    assert_eq!(query_rows(&ctx, "SELECT * FROM v").await, ["7|3"]);
    assert_eq!(
        query_rows(&ctx, "SELECT arrow_typeof(q), p FROM w").await,
        ["Int32|3"]
    );

    query_rows(
        &ctx,
        "CREATE OR REPLACE TABLE t USING parquet AS SELECT 1 AS a",
    )
    .await;
    assert_fails(&ctx, "SELECT a FROM v", "no longer has the column b").await;
}

#[tokio::test]
async fn temporary_view_follows_a_replaced_table() {
    let script = format!(
        "{CREATE_TABLE}; CREATE VIEW v AS SELECT a FROM t;
         CREATE OR REPLACE TABLE t USING parquet AS SELECT 9 AS a;
         ALTER VIEW v RENAME TO w; SELECT * FROM w"
    );
    assert_eq!(query_rows(&create_session(), &script).await, ["9"]);
}

#[tokio::test]
async fn plain_sql_and_dataframes_read_a_view() {
    let (_directory, ctx) = reopen_after(
        "CREATE VIEW v AS SELECT l.a, r.b FROM t l JOIN t r USING (a); CREATE VIEW w AS SELECT * FROM v",
    )
    .await;
    let query = "SELECT b FROM w WHERE a = (SELECT max(a) FROM v) AND a > 0";
    let batches = ctx.sql(query).await.unwrap().collect().await.unwrap();
    assert_eq!(format_rows(&batches), ["y"]);
    assert_eq!(ctx.table("w").await.unwrap().count().await.unwrap(), 2);
}

#[tokio::test]
async fn join_of_views_uses_the_buckets_of_their_tables() {
    let (_directory, ctx) = reopen_after(
        "CREATE TABLE b USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS
         AS SELECT value AS k FROM range(100);
         CREATE VIEW v (id) AS SELECT k FROM b",
    )
    .await;
    let query = "SELECT /*+ MERGE(l) */ count(*) FROM v l JOIN v r ON l.id = r.id";
    let plan = explain_plan(&ctx, query).await;
    assert_eq!(list_join_operators(&plan), ["SortMergeBucketJoinExec"]);
    assert_eq!(query_rows(&ctx, query).await, ["100"]);
}

#[tokio::test]
async fn view_keeps_its_database_and_dialect() {
    let (_directory, ctx) = reopen_after(
        "CREATE DATABASE d; USE d; CREATE TABLE t USING parquet AS SELECT 7 AS a;
         SET mapjoin.dialect=datafusion;
         CREATE VIEW default.v AS SELECT \"a\" / 2 AS half FROM t",
    )
    .await;
    let query = "WITH t AS (SELECT 0 AS a) SELECT * FROM v";
    assert_eq!(query_rows(&ctx, query).await, ["3"]);
}

#[tokio::test]
async fn views_are_listed_described_altered_and_dropped() {
    let (_directory, ctx) = reopen_after(
        "SELECT 'é'; CREATE VIEW v (x COMMENT 'the x', y) COMMENT 'hé' TBLPROPERTIES ('k'='v')
         WITH SCHEMA COMPENSATION AS SELECT a,\n b FROM t;
         CREATE VIEW IF NOT EXISTS v AS SELECT 1",
    )
    .await;
    let expected = "CREATE VIEW v (\n  x COMMENT 'the x',\n  y)\nCOMMENT 'hé'\n\
                    TBLPROPERTIES (\n  'k' = 'v')\nAS SELECT a,\n b FROM t";
    assert_eq!(query_rows(&ctx, "SHOW CREATE TABLE v").await, [expected]);
    assert_eq!(
        query_rows(&ctx, "DESCRIBE v").await,
        ["x|INT|the x", "y|STRING|"]
    );
    assert_eq!(
        query_rows(&ctx, "SHOW VIEWS").await,
        ["datafusion|public|v|VIEW"]
    );
    assert_eq!(query_rows(&ctx, "SHOW TABLES").await.len(), 2);

    let script =
        "ALTER VIEW v AS SELECT max(a) AS z FROM t; ALTER VIEW v SET TBLPROPERTIES ('l'='w');
                  ALTER VIEW v RENAME TO w; SHOW TBLPROPERTIES w";
    assert_eq!(query_rows(&ctx, script).await, ["k|v", "l|w"]);
    assert_eq!(query_rows(&ctx, "SELECT z FROM w").await, ["2"]);
    let script = "DROP VIEW w; DROP VIEW IF EXISTS w; SHOW VIEWS";
    assert!(query_rows(&ctx, script).await.is_empty());
}

#[tokio::test]
async fn invalid_statements_change_nothing() {
    let (_directory, ctx) =
        reopen_after("CREATE VIEW v AS SELECT a FROM t; CREATE VIEW w AS SELECT * FROM v").await;
    query_rows(&ctx, "CREATE TEMPORARY VIEW scratch AS SELECT 1 AS a").await;
    for (statement, message) in [
        ("CREATE VIEW v AS SELECT 1", "already exists"),
        ("CREATE OR REPLACE VIEW v AS SELECT * FROM w", "v -> w -> v"),
        ("ALTER VIEW v AS SELECT (SELECT 1 FROM v) AS a", "v -> v"),
        ("ALTER VIEW v AS SELECT * FROM scratch", "is temporary"),
        ("ALTER VIEW nothing AS SELECT 1", "does not exist"),
        (
            "CREATE OR REPLACE TEMPORARY VIEW v AS SELECT 1",
            "cannot both be named",
        ),
        ("CREATE OR REPLACE VIEW t AS SELECT 1", "is a table"),
        ("DROP VIEW IF EXISTS t", "is a table"),
        (
            "CREATE OR REPLACE TABLE v USING parquet AS SELECT 1",
            "cannot replace the view",
        ),
        ("CREATE VIEW u (p) AS SELECT * FROM t", "lists 1 column(s)"),
        (
            "CREATE VIEW u AS SELECT l.a, r.a FROM t l, t r",
            "more than one column named a",
        ),
        (
            "CREATE VIEW u WITH SCHEMA EVOLUTION AS SELECT 1",
            "COMPENSATION",
        ),
        ("INSERT INTO v VALUES (1)", "it is a view"),
        ("TRUNCATE TABLE v", "is a view"),
    ] {
        assert_fails(&ctx, statement, message).await;
    }
    assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM w").await, ["1", "2"]);
    // A rename can close a cycle without planning either view.
    query_rows(&ctx, "DROP VIEW v; ALTER VIEW w RENAME TO v").await;
    assert_fails(&ctx, "SELECT * FROM v", "v -> v").await;
}

#[tokio::test]
async fn persistent_view_never_reads_a_temporary_table() {
    let (_directory, ctx) = reopen_after(
        "CREATE TEMPORARY TABLE s USING parquet AS SELECT 1 AS a;
         CREATE VIEW mixed AS SELECT * FROM t JOIN s USING (a); SELECT * FROM mixed;
         CREATE VIEW v AS SELECT a FROM t",
    )
    .await;
    assert_fails(&ctx, "SELECT * FROM mixed", "not found").await;
    query_rows(
        &ctx,
        "DROP TABLE t; CREATE TEMPORARY VIEW t AS SELECT 1 AS a",
    )
    .await;
    assert_fails(&ctx, "SELECT * FROM v", "is temporary").await;
}

#[tokio::test]
async fn nested_types_and_long_chains_of_views_persist() {
    let mut script = String::from(
        "CREATE TABLE n (l ARRAY<CHAR(2)>, m MAP<STRING, INT>, s STRUCT<x: DECIMAL(5,2)>, ts TIMESTAMP)
         USING parquet; CREATE VIEW v0 AS SELECT * FROM n",
    );
    for index in 1..12 {
        script += &format!("; CREATE VIEW v{index} AS SELECT * FROM v{}", index - 1);
    }
    let (_directory, ctx) = reopen_after(&script).await;
    assert_eq!(query_rows(&ctx, "SELECT count(*) FROM v11").await, ["0"]);
    assert_eq!(
        query_rows(&ctx, "DESCRIBE v11").await[1],
        "m|MAP<STRING, INT>|"
    );
}
