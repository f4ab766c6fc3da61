//! `COMPACT` and `INSERT` change no stored value, directory name or bucket hash.

use super::Fixture;
use crate::support::explain_plan;

#[tokio::test]
async fn writes_preserve_partition_directory_names() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet(
            "data/eventDate=2024-01-01/Hour=07/a.parquet",
            "SELECT 1 AS id",
        )
        .await;
    fixture.create_path("data/eventDate=2024-01-01/Hour=08/unused");
    let script = "CREATE TABLE t (id BIGINT) PARTITIONED BY (eventDate DATE, hour INT) STORED AS PARQUET LOCATION '$ROOT/data';
        ALTER TABLE t COMPACT;
        INSERT OVERWRITE TABLE t PARTITION (eventDate = '2024-01-01', hour = 7) SELECT 2 WHERE false;
        INSERT INTO t VALUES (3, '2024-01-01', 7), (4, '2024-01-01', 8), (5, '2024-01-02', 9);
        SHOW PARTITIONS t";
    let expected = [
        "eventDate=2024-01-01/Hour=07",
        "eventDate=2024-01-01/Hour=08",
        "eventDate=2024-01-02/Hour=9",
    ];
    assert_eq!(fixture.query_rows(script).await, expected);
    assert_eq!(fixture.list_directories("data"), expected);

    fixture
        .write_parquet(
            "data/eventDate=2024-01-01/Hour=7/a.parquet",
            "SELECT 6 AS id",
        )
        .await;
    fixture
        .assert_fails_without_changes("ALTER TABLE t COMPACT", "the same partition", "data")
        .await;
}

#[tokio::test]
async fn writes_reject_undeclared_partition_directories() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet("data/day=1/hour=2/a.parquet", "SELECT 1 AS id")
        .await;
    fixture.run_script("CREATE TABLE t (id BIGINT, day INT) USING parquet PARTITIONED BY (day) LOCATION '$ROOT/data'").await;
    for statement in [
        "ALTER TABLE t COMPACT",
        "INSERT INTO t VALUES (2, 1)",
        "INSERT OVERWRITE TABLE t VALUES (2, 1)",
    ] {
        fixture
            .assert_fails_without_changes(statement, "partition column hour", "data")
            .await;
    }
    assert_eq!(fixture.query_rows("SELECT * FROM t").await, ["1|1"]);
}

#[tokio::test]
async fn compact_rejects_lossy_parquet_conversion() {
    for (stored, declared, message) in [
        ("2.9", "INT", "2.9 would be read as 2"),
        (
            "CAST(1.2345 AS DECIMAL(5,4))",
            "DECIMAL(10,2)",
            "1.2345 would be read as 1.23",
        ),
        (
            "TIMESTAMP '2024-01-01 00:00:00.000000001'",
            "TIMESTAMP_NTZ",
            "would be read as",
        ),
        (
            "TIMESTAMP '2024-01-01 00:00:00'",
            "TIMESTAMP",
            "change it to TIMESTAMP",
        ),
        ("'007'", "INT", "change it to INT"),
        (
            "[named_struct('a', 7)]",
            "ARRAY<STRUCT<a: STRING>>",
            "v.a as Int64",
        ),
    ] {
        let fixture = Fixture::new().await;
        fixture
            .write_parquet("data/a.parquet", &format!("SELECT {stored} AS v"))
            .await;
        let script = format!(
            "CREATE TABLE t (v {declared}) USING parquet LOCATION '$ROOT/data'; ALTER TABLE t COMPACT"
        );
        fixture
            .assert_fails_without_changes(&script, message, "data")
            .await;
    }
    let fixture = Fixture::new().await;
    fixture.write_int96(
        "data/a",
        "required int96 v;",
        &[(0, 0)],
        &[("writer.time.zone", "Asia/Tokyo")],
    );
    let script = "CREATE TABLE t (v TIMESTAMP) STORED AS PARQUET LOCATION '$ROOT/data'; ALTER TABLE t COMPACT";
    fixture
        .assert_fails_without_changes(script, "Asia/Tokyo", "data")
        .await;
}

#[tokio::test]
async fn compact_preserves_text_values_or_fails() {
    for (column_type, text, is_preserved) in [
        ("DECIMAL(5,2)", "1.005\n", false),
        ("FLOAT", "3.14159265358979\n", false),
        ("DOUBLE", "0.1\n", true),
        ("CHAR(5)", "ab   \n", true),
        ("STRING", "a\\nb\n\n", true),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_file("data/000000_0", text);
        fixture.run_script(&format!(r"CREATE TABLE t (v {column_type}) ROW FORMAT DELIMITED ESCAPED BY '\\' LOCATION '$ROOT/data'")).await;
        match is_preserved {
            true => fixture.run_script("ALTER TABLE t COMPACT").await,
            false => {
                fixture
                    .assert_fails("ALTER TABLE t COMPACT", "more digits")
                    .await
            }
        }
        assert_eq!(
            Vec::from_iter(fixture.read_files("data").into_values()),
            [text.as_bytes()]
        );
    }
}

#[tokio::test]
async fn files_bucketed_with_another_hash_are_not_rehashed() {
    let format_version_clause = |bucketing_version| {
        format!("STORED AS PARQUET TBLPROPERTIES ('bucketing_version'='{bucketing_version}')")
    };
    for (written_as, declared_as, expected_hint) in [
        (
            format_version_clause(2),
            "USING parquet".to_owned(),
            "fit Hive's version 2 hash",
        ),
        (
            format_version_clause(1),
            format_version_clause(2),
            "fit Hive's version 1 hash",
        ),
        (
            "USING parquet".to_owned(),
            "STORED AS PARQUET".to_owned(),
            "fit Spark's hash",
        ),
    ] {
        let fixture = Fixture::new().await;
        let layout = "CLUSTERED BY (k) INTO 4 BUCKETS LOCATION '$ROOT/data'";
        fixture.run_script(&format!("CREATE TABLE t {written_as} {layout} AS SELECT value AS k FROM range(200); DROP TABLE t")).await;
        std::fs::remove_dir_all(fixture.create_path("data/_mapjoin")).unwrap();
        fixture
            .run_script(&format!("CREATE TABLE t (k BIGINT) {declared_as} {layout}"))
            .await;
        for statement in [
            "ALTER TABLE t COMPACT",
            "INSERT OVERWRITE TABLE t SELECT * FROM t",
            "INSERT INTO t VALUES (1)",
        ] {
            fixture
                .assert_fails_without_changes(statement, expected_hint, "data")
                .await;
        }
        let join = "SELECT count(*) FROM t a JOIN t b ON a.k = b.k";
        assert_eq!(fixture.query_rows(join).await, ["200"]);
        for text in [
            explain_plan(&fixture.ctx, join).await,
            fixture.query_rows("CHECK TABLE t").await.concat(),
        ] {
            assert!(
                text.contains(expected_hint) && !text.contains("COMPACT"),
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn create_table_as_evaluates_scalar_subqueries() {
    let fixture = Fixture::new().await;
    for (name, location) in [("managed", ""), ("external", "LOCATION '$ROOT/data'")] {
        let script = format!(
            "CREATE TABLE {name} USING parquet {location} AS SELECT (SELECT max(value) FROM range(5)) AS m; SELECT * FROM {name}"
        );
        assert_eq!(fixture.query_rows(&script).await, ["4"]);
    }
    fixture.write_file("export.csv", ",id\n0,7\n");
    let script = "CREATE TABLE t USING parquet AS SELECT * FROM export; SELECT _c0, id FROM t";
    fixture
        .run_script("CREATE EXTERNAL TABLE export STORED AS CSV LOCATION '$ROOT/export.csv'")
        .await;
    assert_eq!(fixture.query_rows(script).await, ["0|7"]);
}
