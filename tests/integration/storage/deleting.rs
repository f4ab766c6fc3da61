//! A statement deletes only data files of its own table.

use super::Fixture;
use crate::support::{assert_fails, create_session, query_rows};

#[tokio::test]
async fn overwrite_fails_on_non_data_file() {
    for (format, path, contents, reason) in [
        ("USING parquet", "README.md", "notes", "not a Parquet file"),
        ("USING parquet", "part-0.csv", "1", "not a Parquet file"),
        (
            "USING parquet",
            "src/main.rs",
            "fn main() {}",
            "subdirectory src",
        ),
        (
            "STORED AS TEXTFILE",
            "README.md",
            "1",
            ".md is not an extension",
        ),
        (
            "STORED AS TEXTFILE",
            "LICENSE",
            "Apache",
            "not rows of the table",
        ),
        (
            "STORED AS TEXTFILE",
            "part-0",
            "PAR1\u{15}",
            "not a text file",
        ),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_file(&format!("data/{path}"), contents);
        fixture
            .run_script(&format!(
                "CREATE TABLE t (k BIGINT) {format} LOCATION '$ROOT/data'"
            ))
            .await;
        fixture
            .assert_fails_without_changes("INSERT OVERWRITE TABLE t VALUES (5)", reason, "data")
            .await;
    }
}

#[tokio::test]
async fn overwrite_fails_on_parquet_file_with_unrelated_schema() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet("data/other.parquet", "SELECT 1 AS unrelated")
        .await;
    let script = "CREATE TABLE t (k BIGINT) USING parquet LOCATION '$ROOT/data'; INSERT OVERWRITE TABLE t VALUES (5)";
    fixture
        .assert_fails_without_changes(script, "none of the table's columns", "data")
        .await;
}

#[tokio::test]
async fn overwrite_replaces_data_files_of_other_engines() {
    let fixture = Fixture::new().await;
    fixture.write_parquet("data/export", "SELECT 1 AS k").await;
    fixture
        .write_parquet("data/HIVE_UNION_SUBDIR_1/000000_0", "SELECT 2 AS k")
        .await;
    fixture.write_file("data/truncated.parquet", "PAR1\u{15}");
    fixture.write_file("data/000001_0", "");
    fixture.write_file("data/TODO", "");
    fixture.write_file("text/export.csv", "1\n");
    fixture.write_file("text/000000_0", "damaged\n");
    for (directory, format, file_count) in [
        ("data", "USING parquet", 2),
        ("text", "STORED AS TEXTFILE", 1),
    ] {
        let script = format!(
            "CREATE OR REPLACE TABLE t (k BIGINT) {format} LOCATION '$ROOT/{directory}';
             INSERT OVERWRITE TABLE t VALUES (5); SELECT * FROM t"
        );
        assert_eq!(fixture.query_rows(&script).await, ["5"]);
        assert_eq!(fixture.read_files(directory).len(), file_count);
    }
}

#[tokio::test]
async fn drop_table_preserves_non_data_files() {
    let fixture = Fixture::new().await;
    fixture
        .run_script("CREATE TABLE t USING parquet AS SELECT 1 AS k")
        .await;
    fixture.write_file("warehouse/t/README.md", "notes");
    fixture
        .write_parquet("warehouse/t/nested/a.parquet", "SELECT 2 AS k")
        .await;
    fixture
        .assert_fails_without_changes("TRUNCATE TABLE t", "README.md", "warehouse/t")
        .await;
    fixture.run_script("DROP TABLE t").await;
    let remaining = Vec::from_iter(fixture.read_files("warehouse/t").into_keys());
    assert_eq!(remaining, ["README.md", "nested/a.parquet"]);
}

#[tokio::test]
async fn location_cannot_overlap_a_warehouse() {
    let fixture = Fixture::new().await;
    fixture
        .run_script("CREATE DATABASE sales; CREATE TABLE sales.t USING parquet AS SELECT 1 AS k")
        .await;
    let other_session = create_session();
    for location in [
        "$ROOT",
        "$ROOT/warehouse/sales.db",
        "file://$ROOT/warehouse/sales.db/t",
        "$ROOT/warehouse/_catalog",
    ] {
        let create = format!(
            "CREATE OR REPLACE TEMPORARY TABLE x (k BIGINT) USING parquet LOCATION '{location}'"
        );
        fixture
            .assert_fails(&create, "overlaps the warehouse")
            .await;
        let overwrite =
            fixture.expand_root(&format!("{create}; INSERT OVERWRITE TABLE x VALUES (7)"));
        assert_fails(&other_session, &overwrite, "the warehouse").await;
    }
    let add_partition = "CREATE TABLE p (k BIGINT) PARTITIONED BY (d INT) STORED AS PARQUET;
        ALTER TABLE p ADD PARTITION (d = 1) LOCATION '$ROOT/warehouse/sales.db/t'";
    fixture
        .assert_fails(add_partition, "inside the warehouse")
        .await;
    assert_eq!(fixture.query_rows("SELECT * FROM sales.t").await, ["1"]);
    assert_eq!(query_rows(&other_session, &fixture.expand_root("CREATE TABLE y USING parquet LOCATION '$ROOT/warehouse/sales.db/t'; SELECT * FROM y")).await, ["1"]);
}

#[tokio::test]
async fn write_is_rejected_if_table_locations_overlap() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet("data/d=1/a.parquet", "SELECT 1 AS k")
        .await;
    fixture.run_script("CREATE TABLE whole USING parquet LOCATION '$ROOT/data'; CREATE TABLE part USING parquet LOCATION '$ROOT/data/d=1'").await;
    for statement in [
        "INSERT OVERWRITE TABLE whole VALUES (2, 1)",
        "INSERT INTO part VALUES (2)",
        "ALTER TABLE part COMPACT",
    ] {
        fixture
            .assert_fails_without_changes(statement, "overlaps", "data")
            .await;
    }
    fixture.run_script("DROP TABLE part; CREATE TABLE twin USING parquet LOCATION '$ROOT/data'; INSERT INTO twin VALUES (2, 1)").await;
    fixture
        .assert_fails_without_changes(
            "INSERT OVERWRITE TABLE twin VALUES (3, 1)",
            "the table whole",
            "data",
        )
        .await;
    let script = "DROP TABLE whole; INSERT OVERWRITE TABLE twin VALUES (3, 1); SELECT k FROM twin";
    assert_eq!(fixture.query_rows(script).await, ["3"]);
}

#[cfg(unix)]
#[tokio::test]
async fn no_statement_deletes_through_a_symbolic_link() {
    for link in ["warehouse/t/day=2", "warehouse/t"] {
        let fixture = Fixture::new().await;
        fixture.run_script("CREATE TABLE t (k BIGINT) PARTITIONED BY (day INT) STORED AS PARQUET; INSERT INTO t VALUES (1, 2)").await;
        let (link, archive) = (fixture.create_path(link), fixture.create_path("archive"));
        std::fs::rename(&link, &archive).unwrap();
        std::os::unix::fs::symlink(&archive, &link).unwrap();
        for statement in [
            "TRUNCATE TABLE t",
            "ALTER TABLE t DROP PARTITION (day = 2)",
            "ALTER TABLE t COMPACT",
            "INSERT OVERWRITE TABLE t VALUES (3, 2)",
        ] {
            fixture
                .assert_fails_without_changes(statement, "symbolic link", "archive")
                .await;
        }
        fixture
            .run_script("DROP TABLE t; CREATE TABLE t (k INT) USING parquet")
            .await;
        assert_eq!(fixture.read_files("archive").len(), 1);
    }
}

#[tokio::test]
async fn partition_value_is_never_rounded() {
    for (column_type, stored_value, inexact_value) in [
        ("DECIMAL(3,1)", "1.2", "1.24"),
        ("FLOAT", "16777216", "16777217"),
        ("DATE", "'2024-01-01'", "'2024-01-01 10:00:00'"),
        (
            "TIMESTAMP",
            "'2024-01-01 10:00:00'",
            "'2024-01-01 10:00:00.0000001'",
        ),
        ("STRING", "NULL", "''"),
    ] {
        let fixture = Fixture::new().await;
        let create = format!(
            "CREATE TABLE t (k INT) PARTITIONED BY (p {column_type}) STORED AS PARQUET; INSERT INTO t VALUES (1, {stored_value})"
        );
        fixture.run_script(&create).await;
        for statement in ["ALTER TABLE t DROP IF EXISTS", "TRUNCATE TABLE t"] {
            fixture
                .assert_fails_without_changes(
                    &format!("{statement} PARTITION (p = {inexact_value})"),
                    "PARTITION",
                    "warehouse/t",
                )
                .await;
        }
        let drop_partition =
            format!("ALTER TABLE t DROP PARTITION (p = {stored_value}); SELECT count(*) FROM t");
        assert_eq!(fixture.query_rows(&drop_partition).await, ["0"]);
    }
}
