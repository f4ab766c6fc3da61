//! Tests of the warehouse and its managed tables.

use std::fs;
use std::path::{Path, PathBuf};

use datafusion::dataframe::DataFrameWriteOptions;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::{TableDefinition, Warehouse};
use itertools::Itertools;
use tempfile::tempdir;

use crate::support::{
    assert_fails, create_session, explain_plan, list_join_operators, open_warehouse_session,
    query_rows, query_sorted_rows,
};

pub const SERIES: &str = "generate_series(1, 200) AS g(i)";

/// Lists the files under `directory` recursively, sorted. Skips names that start with `_` or `.`.
pub fn list_data_files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let visible_paths = entries.filter(|path| {
        !path
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with(['_', '.'])
    });
    let files = visible_paths.flat_map(|path| {
        if path.is_dir() {
            list_data_files(&path)
        } else {
            vec![path]
        }
    });
    files.sorted().collect()
}

/// Returns the status that `CHECK TABLE` reports for each file of `table`.
pub async fn get_file_statuses(ctx: &SessionContext, table: &str) -> Vec<String> {
    let report = query_rows(ctx, &format!("CHECK TABLE {table}")).await;
    report
        .iter()
        .map(|row| row.split('|').nth(3).unwrap().into())
        .collect()
}

#[tokio::test]
async fn warehouse_persists_across_sessions_and_is_relocatable() {
    let directory = tempdir().unwrap();
    let (old_path, new_path) = (
        directory.path().join("here"),
        directory.path().join("there"),
    );
    let ctx = open_warehouse_session(&old_path).await;
    query_rows(
        &ctx,
        "SELECT 1; CREATE TEMPORARY TABLE gone (k INT) USING parquet",
    )
    .await;
    assert!(!old_path.exists());
    let script = format!(
        "CREATE DATABASE shop; CREATE DATABASE bare;
         CREATE TABLE shop.t (k INT) CLUSTERED BY (k) INTO 4 BUCKETS;
         INSERT INTO shop.t SELECT i FROM {SERIES} SORT BY i;
         CREATE TABLE u USING parquet AS SELECT * FROM shop.t"
    );
    query_rows(&ctx, &script).await;
    fs::rename(&old_path, &new_path).unwrap();

    let ctx = open_warehouse_session(&new_path).await;
    let join = "SELECT count(*) FROM shop.t JOIN spark_catalog.default.u USING (k)";
    assert_eq!(query_rows(&ctx, join).await, ["200"]);
    assert_eq!(list_data_files(&new_path.join("shop.db/t")).len(), 4);
    assert_fails(&ctx, "SELECT * FROM gone", "not found").await;
    assert_fails(&ctx, "CREATE DATABASE bare", "already exists").await;
    assert_fails(&ctx, "DROP DATABASE shop", "still has the table t").await;
    query_rows(&ctx, "DROP DATABASE shop CASCADE; DROP TABLE u").await;
    assert!(list_data_files(&new_path).is_empty() && !new_path.join("u").exists());
    assert_fails(
        &open_warehouse_session(&new_path).await,
        "USE shop",
        "does not exist",
    )
    .await;
}

#[tokio::test]
async fn non_warehouse_directory_and_newer_format_version_are_rejected() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("thesis.tex"), "").unwrap();
    let (ctx, create) = (
        open_warehouse_session(directory.path()).await,
        "CREATE TABLE t (k INT) USING parquet",
    );
    assert_fails(&ctx, create, "not a warehouse").await;
    fs::write(
        directory.path().join("_mapjoin.json"),
        r#"{"format_version": 2}"#,
    )
    .unwrap();
    assert_fails(&ctx, create, "format version 2").await;
    assert_eq!(directory.path().read_dir().unwrap().count(), 2);
    let ctx = open_warehouse_session(&directory.path().join("thesis.tex")).await;
    assert_eq!(
        query_rows(&ctx, "CREATE VIEW v AS SELECT 1; SELECT * FROM v").await,
        ["1"]
    );
    assert_fails(&ctx, create, "thesis.tex").await;
}

#[tokio::test]
async fn builtin_statements_cannot_drop_or_shadow_persistent_table() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, "CREATE TABLE t USING parquet AS SELECT 1 AS k").await;
    for statement in [
        "CREATE OR REPLACE TABLE t AS SELECT 2",
        "DROP TABLE t",
        "CREATE VIEW t AS SELECT 2",
    ] {
        assert!(ctx.sql(statement).await.is_err(), "{statement}");
    }
    assert_fails(
        &ctx,
        "CREATE TEMPORARY TABLE t (k INT) USING parquet",
        "already exists",
    )
    .await;
    assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn names_and_partition_values_cannot_escape_warehouse_directory() {
    let directory = tempdir().unwrap();
    let root = directory.path().join("a/b/warehouse");
    let ctx = open_warehouse_session(&root).await;
    let values = [
        "..", "../../x", "/etc", "a/b", "%2F", "a=b", "_x", ".", "a#1", "é +}", "a\nb", "a\0b",
    ];
    query_rows(&ctx, "CREATE DATABASE `..`").await;
    for name in ["`../up`", "`_catalog`", "`..`.`..`", "`/t`"] {
        query_rows(
            &ctx,
            &format!(
                "CREATE TABLE {name} (k INT, `p/../..` STRING) USING parquet PARTITIONED BY (`p/../..`)"
            ),
        )
        .await;
        let tuples = values
            .iter()
            .map(|value| format!("(1, '{value}')"))
            .join(", ");
        let insert = format!("INSERT INTO {} VALUES {tuples}", name.replace('`', "\""));
        ctx.sql(&insert).await.unwrap().collect().await.unwrap();
        let actual = query_sorted_rows(&ctx, &format!("SELECT `p/../..` FROM {name}")).await;
        assert_eq!(actual, values.into_iter().sorted().collect_vec());
    }
    let files = list_data_files(directory.path());
    assert_eq!(files.len(), 4 * values.len());
    assert!(files.iter().all(|file| file.starts_with(&root)));
    let long_value_insert = "INSERT INTO `/t` SELECT 1, repeat('x', 300)";
    assert_fails(&ctx, long_value_insert, "over 255 bytes").await;
}

#[tokio::test]
async fn overwrite_replaces_only_specified_or_written_partitions() {
    let ctx = create_session();
    let select_all = "SELECT * FROM t";
    query_rows(
        &ctx,
        "CREATE TABLE t (k INT) PARTITIONED BY (day DATE, kind STRING) STORED AS PARQUET",
    )
    .await;
    query_rows(
        &ctx,
        "INSERT INTO t VALUES (1, '2024-01-01', 'a'), (2, '2024-01-01', 'b'), (3, NULL, '')",
    )
    .await;
    query_rows(
        &ctx,
        "INSERT OVERWRITE TABLE t PARTITION (day = '2024-01-01', kind) SELECT 4, 'b'",
    )
    .await;
    assert_eq!(
        query_sorted_rows(&ctx, select_all).await,
        ["1|2024-01-01|a", "3|NULL|NULL", "4|2024-01-01|b"]
    );
    query_rows(&ctx, "INSERT OVERWRITE TABLE t SELECT * FROM t WHERE k > 9").await;
    query_rows(
        &ctx,
        "INSERT OVERWRITE TABLE t PARTITION (kind = 'a', day = '2024-01-01') SELECT 1 WHERE false",
    )
    .await;
    assert_eq!(
        query_sorted_rows(&ctx, select_all).await,
        ["3|NULL|NULL", "4|2024-01-01|b"]
    );
    query_rows(
        &ctx,
        "ALTER TABLE t ADD PARTITION (day = '2025-01-01', kind = 'a:b')",
    )
    .await;
    query_rows(&ctx, "TRUNCATE TABLE t PARTITION (kind = 'b')").await;
    query_rows(
        &ctx,
        "ALTER TABLE t DROP PARTITION (day = '__HIVE_DEFAULT_PARTITION__')",
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "SHOW PARTITIONS t").await,
        ["day=2024-01-01/kind=b", "day=2025-01-01/kind=a%3Ab"]
    );
    assert!(query_rows(&ctx, select_all).await.is_empty());
    assert_fails(
        &ctx,
        "INSERT INTO t PARTITION (day = 'soon', kind = 'a') SELECT 1",
        "'soon' is not a valid DATE value for column day",
    )
    .await;
}

/// Returns a statement that creates the sorted, bucketed table `t` with `version` as its
/// `bucketing_version`.
pub fn format_create_hive_table(version: u8) -> String {
    format!(
        "CREATE TABLE t CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS STORED AS PARQUET
         TBLPROPERTIES ('bucketing_version'='{version}') AS SELECT i AS k FROM {SERIES}"
    )
}

#[tokio::test]
async fn managed_file_is_validated_after_external_replacement() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, &format_create_hive_table(1)).await;
    let files = list_data_files(&directory.path().join("t"));
    let temporary_path = directory.path().join("temporary");
    for (from, to) in [
        (&files[0], &temporary_path),
        (&files[1], &files[0]),
        (&temporary_path, &files[1]),
    ] {
        fs::rename(from, to).unwrap();
    }
    assert_eq!(query_rows(&ctx, "SELECT k FROM t WHERE k = 4").await, ["4"]);
    assert_fails(&ctx, "INSERT INTO t VALUES (1)", "does not fit").await;
}

#[tokio::test]
async fn actual_file_sort_order_determines_join_strategy() {
    let ctx = create_session();
    query_rows(
        &ctx,
        "SET hive.auto.convert.join=false; CREATE TABLE t (k INT) CLUSTERED BY (k) INTO 4 BUCKETS",
    )
    .await;
    let (join, shuffled) = (
        "SELECT count(*) FROM t a JOIN t b ON a.k = b.k",
        format!("SELECT i * 37 % 201 AS k FROM {SERIES}"),
    );
    for (statement, operator, expected_count) in [
        (
            format!("INSERT INTO t {shuffled} SORT BY k"),
            "SortMergeBucketJoinExec",
            "200",
        ),
        (
            format!("INSERT INTO t {shuffled}"),
            "BucketMapJoinExec",
            "800",
        ),
        (
            "ALTER TABLE t COMPACT".into(),
            "SortMergeBucketJoinExec",
            "800",
        ),
    ] {
        query_rows(&ctx, &statement).await;
        assert_eq!(
            list_join_operators(&explain_plan(&ctx, join).await),
            [operator],
            "{statement}"
        );
        assert_eq!(query_rows(&ctx, join).await, [expected_count]);
    }
    let insert_plan = explain_plan(&ctx, &format!("INSERT INTO t {shuffled} SORT BY k")).await;
    assert!(!insert_plan.contains("SortExec"), "{insert_plan}");
}

#[tokio::test]
async fn load_data_buckets_rows_and_preserves_source_files() {
    let (directory, ctx) = (tempdir().unwrap(), create_session());
    let source = directory.path().display();
    for (name, keys) in [("a.txt", 0..50), ("b.txt", 50..100), ("c.csv", 100..101)] {
        fs::write(
            directory.path().join(name),
            keys.map(|k| format!("{k}\n")).join(""),
        )
        .unwrap();
    }
    query_rows(
        &ctx,
        "CREATE TABLE t (k INT) PARTITIONED BY (p INT) CLUSTERED BY (k) INTO 2 BUCKETS",
    )
    .await;
    assert_eq!(
        query_rows(
            &ctx,
            &format!("LOAD DATA LOCAL INPATH '{source}' INTO TABLE t PARTITION (p = 1)")
        )
        .await,
        ["101"]
    );
    query_rows(
        &ctx,
        &format!("LOAD DATA INPATH '{source}/*.txt' INTO TABLE t PARTITION (p = 2)"),
    )
    .await;
    query_rows(
        &ctx,
        &format!("LOAD DATA INPATH '{source}/a.txt' OVERWRITE INTO TABLE t PARTITION (p = 1)"),
    )
    .await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT p, count(*) FROM t GROUP BY p").await,
        ["1|50", "2|100"]
    );
    assert_eq!(get_file_statuses(&ctx, "t").await, ["ok"; 4]);
    assert_eq!(list_data_files(directory.path()).len(), 3);
    assert_fails(
        &ctx,
        &format!("LOAD DATA INPATH '{source}' INTO TABLE t"),
        "requires a PARTITION",
    )
    .await;
    assert_fails(
        &ctx,
        &format!("LOAD DATA INPATH '{source}/d' INTO TABLE t PARTITION (p = 1)"),
        "no file",
    )
    .await;
}

#[tokio::test]
async fn dataframe_api_and_datafusion_sql_write_tables() {
    let ctx = create_session();
    let dataframe = ctx
        .sql(&format!("SELECT i AS k, i % 2 AS p FROM {SERIES}"))
        .await
        .unwrap();
    let layout = TableDefinition::spark()
        .partitioned_by(["p"])
        .clustered_by(["k"], 3)
        .sorted_by(["k"]);
    assert_eq!(
        Warehouse::write(dataframe.clone(), "t", layout)
            .await
            .unwrap(),
        200
    );
    dataframe
        .write_table("t", DataFrameWriteOptions::new())
        .await
        .unwrap();
    ctx.sql("INSERT OVERWRITE t VALUES (1, 1)")
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT p, count(*) FROM t GROUP BY p").await,
        ["0|200", "1|1"]
    );
    assert_eq!(get_file_statuses(&ctx, "t").await, ["ok"; 7]);
}
