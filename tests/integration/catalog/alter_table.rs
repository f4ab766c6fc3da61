//! `ADD COLUMNS`, `RENAME TO`, `TBLPROPERTIES` and `DROP PARTITION` by comparison.

use std::fs;

use tempfile::tempdir;

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
};
use crate::warehouse::{get_file_statuses, list_data_files};

#[tokio::test]
async fn added_columns_are_null_in_old_files() {
    for storage in ["STORED AS PARQUET", "STORED AS TEXTFILE", "USING parquet"] {
        let directory = tempdir().unwrap();
        let ctx = open_warehouse_session(directory.path()).await;
        let script = format!(
            "CREATE TABLE t (s STRING) PARTITIONED BY (p INT) CLUSTERED BY (s) INTO 2 BUCKETS {storage};
             INSERT INTO t VALUES ('a,b,c', 1);
             ALTER TABLE t ADD COLUMNS (n INT COMMENT 'new', d DATE) CASCADE;
             INSERT INTO t VALUES ('x', 5, '2024-01-31', 2)"
        );
        query_rows(&ctx, &script).await;
        let ctx = open_warehouse_session(directory.path()).await;
        let expected = ["a,b,c|NULL|NULL|1", "x|5|2024-01-31|2"];
        assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM t").await, expected);
        assert_eq!(
            query_rows(&ctx, "SELECT p FROM t WHERE n IS NULL").await,
            ["1"]
        );
        assert_eq!(
            query_rows(&ctx, "SELECT count(n), min(n) FROM t").await,
            ["1|5"]
        );
        let script = "ALTER TABLE t COMPACT; SELECT * FROM t";
        assert_eq!(query_sorted_rows(&ctx, script).await, expected);
        assert_fails(
            &ctx,
            "ALTER TABLE t ADD COLUMNS (z INT, P INT)",
            "duplicate column",
        )
        .await;
        assert_fails(&ctx, "ALTER TABLE t ADD COLUMN z INT NOT NULL", "NOT NULL").await;
        assert_eq!(query_rows(&ctx, "DESCRIBE t").await.len(), 4);
    }
}

#[tokio::test]
async fn adding_a_second_column_keeps_empty_strings_and_separators() {
    for storage in [
        "STORED AS TEXTFILE",
        "USING csv OPTIONS (nullValue 'N')",
        "USING json",
        "STORED AS ORC",
    ] {
        let script = format!(
            "CREATE TABLE t (s STRING) {storage}; INSERT INTO t VALUES (''), ('a;b'), ('c;d'), ('e;f');
             ALTER TABLE t ADD COLUMNS (n INT); INSERT INTO t VALUES ('g', 1);
             SELECT count(*), count(n), min(nullif(s, '')) FROM t"
        );
        assert_eq!(
            query_rows(&create_session(), &script).await,
            ["5|1|a;b"],
            "{storage}"
        );
    }
}

#[tokio::test]
async fn rename_moves_a_managed_table_and_frees_its_name() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    let script = "CREATE DATABASE d;
        CREATE TABLE t (k INT, p INT) USING parquet PARTITIONED BY (p) CLUSTERED BY (k) INTO 1 BUCKETS;
        INSERT INTO t SELECT 1, 1 SORT BY 1 DESC; ALTER TABLE t ADD PARTITION (p = 9);
        CREATE TABLE fresh USING parquet AS SELECT 2 AS k;
        CREATE VIEW v AS SELECT k FROM t;
        ALTER TABLE t RENAME TO d.old; ALTER TABLE fresh RENAME TO t; ALTER TABLE d.old RENAME TO older";
    query_rows(&ctx, script).await;
    let ctx = open_warehouse_session(directory.path()).await;
    assert_eq!(query_rows(&ctx, "SELECT * FROM v").await, ["2"]);
    assert_eq!(query_rows(&ctx, "SELECT * FROM d.older").await, ["1|1"]);
    assert_eq!(
        query_rows(&ctx, "SHOW PARTITIONS d.older").await,
        ["p=1", "p=9"]
    );
    assert_eq!(get_file_statuses(&ctx, "d.older").await, ["ok"]);
    assert_eq!(list_data_files(directory.path()).len(), 2);
    assert_eq!(
        list_data_files(&directory.path().join("d.db/older")).len(),
        1
    );
    assert!(!directory.path().join("fresh").exists());

    fs::write(directory.path().join("t/notes.md"), "not Parquet").unwrap();
    for (statement, message) in [
        ("SELECT * FROM fresh", "not found"),
        ("ALTER TABLE fresh RENAME TO u", "does not exist"),
        ("ALTER TABLE t RENAME TO v", "already exists"),
        ("ALTER TABLE t RENAME TO nowhere.t", "does not exist"),
        ("ALTER TABLE t RENAME TO u", "notes.md"),
    ] {
        assert_fails(&ctx, statement, message).await;
    }
}

#[tokio::test]
async fn rename_keeps_external_files_and_temporary_tables_in_place() {
    let directory = tempdir().unwrap();
    let (ctx, location) = (
        open_warehouse_session(&directory.path().join("warehouse")).await,
        directory.path().join("data"),
    );
    for create in [
        format!(
            "CREATE TABLE t USING parquet LOCATION '{}'",
            location.display()
        ),
        "CREATE TEMPORARY TABLE t USING parquet".into(),
        "CREATE TABLE t".into(),
    ] {
        let script = format!(
            "{create} AS SELECT 1 AS k; ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2); SELECT * FROM u"
        );
        assert_eq!(query_sorted_rows(&ctx, &script).await, ["1", "2"]);
        assert_fails(&ctx, "SELECT * FROM t", "not found").await;
        query_rows(&ctx, "DROP TABLE u").await;
    }
    assert_eq!(list_data_files(&location).len(), 2);
}

#[tokio::test]
async fn properties_are_applied_or_refused() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("a.txt"), "name\nx\n").unwrap();
    let ctx = create_session();
    let script = format!(
        "CREATE EXTERNAL TABLE t (s STRING) STORED AS TEXTFILE LOCATION '{}' TBLPROPERTIES ('old'='1');
         ALTER TABLE t SET TBLPROPERTIES ('skip.header.line.count'='1', 'immutable'='true',
           'comment'='names', 'EXTERNAL'='TRUE', 'my.password'='p');
         ALTER TABLE t UNSET TBLPROPERTIES IF EXISTS ('old', 'missing'); SHOW TBLPROPERTIES t",
        directory.path().display()
    );
    let expected = [
        "EXTERNAL|TRUE",
        "immutable|true",
        "skip.header.line.count|1",
    ];
    assert_eq!(query_rows(&ctx, &script).await, expected);
    assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["x"]);
    assert!(query_rows(&ctx, "SHOW CREATE TABLE t").await[0].contains("COMMENT 'names'"));
    assert_fails(&ctx, "INSERT INTO t VALUES ('y')", "immutable").await;
    for (property, message) in [
        ("'transactional'='true'", "ACID"),
        ("'EXTERNAL'='FALSE'", "LOCATION is fixed"),
        ("'skip.footer.line.count'='1'", "skip.footer.line.count"),
        ("'bucketing_version'='3'", "bucketing_version"),
    ] {
        let statement = format!("ALTER TABLE t SET TBLPROPERTIES ({property})");
        assert_fails(&ctx, &statement, message).await;
    }
    assert_eq!(query_rows(&ctx, "SHOW TBLPROPERTIES t").await, expected);
    let script =
        "ALTER TABLE t SET TBLPROPERTIES ('serialization.null.format'='x'); SELECT * FROM t";
    assert_eq!(query_rows(&ctx, script).await, ["NULL"]);
    let statement = "ALTER TABLE t UNSET TBLPROPERTIES ('serialization.null.format')";
    assert_fails(&ctx, statement, "part of the table's format").await;
}

#[tokio::test]
async fn drop_partition_compares_by_the_column_type() {
    for (clauses, expected) in [
        ("PARTITION (h < 10)", "3 4 5"),
        ("PARTITION (h >= '10')", "1 2 5"),
        ("PARTITION (h != 9)", "2 5"),
        ("PARTITION (h > 2, h <= 10)", "1 4 5"),
        (
            "PARTITION (d < '2024-02-01', h <> 2), PARTITION (h = NULL)",
            "1 3 4",
        ),
        (
            "IF EXISTS PARTITION (h > 100), PARTITION (d > DATE '2024-01-31')",
            "1 2",
        ),
    ] {
        let script = format!(
            "CREATE TABLE t (k INT) PARTITIONED BY (d DATE, h INT) STORED AS PARQUET;
             INSERT INTO t VALUES (1, '2024-01-31', 2), (2, '2024-01-31', 9), (3, '2024-02-01', 10),
               (4, '2024-02-01', 100), (5, '2024-02-01', NULL);
             ALTER TABLE t DROP {clauses}; SELECT k FROM t"
        );
        let rows = query_sorted_rows(&create_session(), &script).await;
        assert_eq!(rows.join(" "), expected, "{clauses}");
    }
}

#[tokio::test]
async fn invalid_drop_partition_drops_nothing() {
    let ctx = create_session();
    let script =
        "CREATE TABLE t (k INT) PARTITIONED BY (h INT, s STRING); INSERT INTO t VALUES (1, 1, 'a')";
    query_rows(&ctx, script).await;
    for (clauses, message) in [
        ("PARTITION (h < 2), PARTITION (h > 2)", "no such partition"),
        ("PARTITION (h < 1.5)", "not a valid INT"),
        ("PARTITION (h != NULL)", "with NULL"),
        ("PARTITION (s > '')", "empty value"),
        ("PARTITION (k > 0)", "not a partition column"),
        ("PARTITION (h + 1)", "operator +"),
    ] {
        assert_fails(&ctx, &format!("ALTER TABLE t DROP {clauses}"), message).await;
    }
    assert_eq!(query_rows(&ctx, "SELECT k FROM t").await, ["1"]);
}
