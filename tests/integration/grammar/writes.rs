//! `FROM .. INSERT`, `INSERT OVERWRITE DIRECTORY` and `CACHE TABLE`.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
};

const TABLES: &str =
    "CREATE TABLE t (k INT) STORED AS PARQUET; CREATE TABLE u LIKE t; CREATE TABLE v LIKE t;
    INSERT INTO t VALUES (1), (2), (3)";

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .sorted()
        .collect()
}

#[tokio::test]
async fn every_branch_reads_the_source_as_it_was_before_the_statement() {
    let ctx = create_session();
    query_rows(&ctx, TABLES).await;
    let statement = "CREATE TEMPORARY VIEW w AS SELECT * FROM t;
        WITH source AS (SELECT * FROM w) FROM source s
        INSERT OVERWRITE TABLE t SELECT k * 10 WHERE k > 1
        INSERT INTO TABLE u SELECT sum(s.k) GROUP BY k % 2 HAVING count(*) > 1
        INSERT INTO v SELECT x LATERAL VIEW explode(array(k, -k)) e AS x WHERE k = 1";
    assert_eq!(query_rows(&ctx, statement).await, ["5"]);
    for (table, expected) in [("t", &["20", "30"][..]), ("u", &["4"]), ("v", &["-1", "1"])] {
        assert_eq!(
            query_sorted_rows(&ctx, &format!("SELECT * FROM {table}")).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_random_source_is_evaluated_once() {
    let ctx = create_session();
    let script = format!(
        "{TABLES}; FROM (SELECT value AS k, random() AS r FROM range(1000)) s
         INSERT INTO u SELECT k WHERE r < 0.5 INSERT INTO v SELECT k WHERE r >= 0.5;
         SELECT count(*), count(DISTINCT k) FROM (SELECT * FROM u UNION ALL SELECT * FROM v)"
    );
    assert_eq!(query_rows(&ctx, &script).await, ["1000|1000"]);
}

#[tokio::test]
async fn an_invalid_branch_fails_before_any_write() {
    let ctx = create_session();
    query_rows(&ctx, TABLES).await;
    assert_fails(
        &ctx,
        "FROM t INSERT INTO u SELECT k INSERT INTO v SELECT missing",
        "missing",
    )
    .await;
    assert_eq!(query_rows(&ctx, "SELECT count(*) FROM u").await, ["0"]);
}

#[tokio::test]
async fn a_directory_is_replaced_in_the_declared_format() {
    let (ctx, root) = (create_session(), tempfile::tempdir().unwrap());
    let directory = root.path().join("out");
    let insert = format!("INSERT OVERWRITE LOCAL DIRECTORY '{}'", directory.display());
    query_rows(
        &ctx,
        &format!("{TABLES}; {insert} USING parquet SELECT k FROM t"),
    )
    .await;
    let read = format!(
        "CREATE TABLE p USING parquet LOCATION '{}'; SELECT sum(k) FROM p",
        directory.display()
    );
    assert_eq!(query_rows(&ctx, &read).await, ["6"]);
    query_rows(&ctx, "DROP TABLE p").await;
    for (statement, expected) in [
        (format!("{insert} SELECT 'a', NULL, 'a'"), "a\x01\\N\x01a\n"),
        (
            format!(
                "WITH s AS (SELECT * FROM t) {insert} ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' SELECT k % 2, 0 FROM s ORDER BY k = 2 DESC"
            ),
            "0,0\n1,0\n1,0\n",
        ),
        (
            format!("FROM t INSERT INTO u SELECT k {insert} SELECT k WHERE k > 5"),
            "",
        ),
    ] {
        query_rows(&ctx, &statement).await;
        assert_eq!(list_names(&directory), ["000000_0"]);
        assert_eq!(
            fs::read_to_string(directory.join("000000_0")).unwrap(),
            expected
        );
    }
}

#[tokio::test]
async fn a_directory_overwrite_deletes_only_query_output() {
    let root = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(&root.path().join("warehouse"))
        .await
        .enable_url_table();
    for path in [
        "notes/README",
        "nested/part/000000_0",
        "declared/000000_0",
        "input/part-0.csv",
        "kept/000000_0",
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "1\n").unwrap();
    }
    let path = root.path().display();
    query_rows(
        &ctx,
        &format!("{TABLES}; CREATE TABLE d (k INT) LOCATION '{path}/declared'"),
    )
    .await;
    for (name, query, message) in [
        ("notes", "SELECT 1", "contains README"),
        ("nested", "SELECT 1", "contains part"),
        ("declared", "SELECT 1", "files of the table d"),
        ("warehouse/t", "SELECT 1", "overlaps the warehouse"),
        (".", "SELECT 1", "overlaps the warehouse"),
        (
            "input",
            &format!("SELECT * FROM '{path}/input/part-0.csv'"),
            "the query reads it",
        ),
        (
            "kept",
            "SELECT arrow_cast(concat('x', k), 'Int32') FROM t",
            "Cannot cast",
        ),
    ] {
        let names = list_names(&root.path().join(name));
        assert_fails(
            &ctx,
            &format!("INSERT OVERWRITE DIRECTORY '{path}/{name}' {query}"),
            message,
        )
        .await;
        assert_eq!(list_names(&root.path().join(name)), names);
    }
}

#[tokio::test]
async fn cache_statements_store_no_rows() {
    let ctx = create_session();
    let script = format!(
        "{TABLES}; CACHE TABLE t; CACHE LAZY TABLE u OPTIONS ('storageLevel' 'DISK_ONLY');
         CACHE TABLE large AS SELECT k FROM t WHERE k > 2; INSERT INTO t VALUES (4);
         UNCACHE TABLE large; UNCACHE TABLE IF EXISTS missing; REFRESH t; REFRESH '/data'; CLEAR CACHE;
         SELECT * FROM large"
    );
    assert_eq!(query_sorted_rows(&ctx, &script).await, ["3", "4"]);
    assert_fails(&ctx, "CACHE TABLE missing", "missing").await;
}

#[tokio::test]
async fn an_unset_overwrite_mode_is_refused_only_if_it_matters() {
    let ctx = create_session();
    let create = "CREATE TABLE t (k INT, a INT, b INT) USING parquet PARTITIONED BY (a, b);
        INSERT INTO t VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1)";
    query_rows(&ctx, create).await;
    let (overwrite, select) = (
        "INSERT OVERWRITE TABLE t VALUES (4, 1, 1)",
        "SELECT k FROM t",
    );
    for statement in [
        overwrite,
        "INSERT OVERWRITE TABLE t PARTITION (a = 1, b) VALUES (4, 1)",
    ] {
        assert_fails(&ctx, statement, "spark.sql.sources.partitionOverwriteMode").await;
        assert_eq!(query_sorted_rows(&ctx, select).await, ["1", "2", "3"]);
    }
    ctx.sql(overwrite).await.unwrap().collect().await.unwrap();
    for (statement, expected) in [
        (
            "INSERT OVERWRITE TABLE t PARTITION (a = 2, b) VALUES (5, 1)",
            &["2", "4", "5"][..],
        ),
        (
            "INSERT OVERWRITE TABLE t PARTITION (a = 1, b = 2) SELECT 1 WHERE false",
            &["4", "5"],
        ),
        (
            "SET mapjoin.dialect=datafusion; INSERT OVERWRITE TABLE t VALUES (6, 1, 1)",
            &["5", "6"],
        ),
    ] {
        assert_eq!(
            query_sorted_rows(&ctx, &format!("{statement}; {select}")).await,
            expected
        );
    }
}
