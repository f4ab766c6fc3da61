//! A property or setting that affects results in Hive or Spark is either applied or rejected.

use super::Fixture;

#[tokio::test]
async fn unsupported_properties_are_rejected() {
    let fixture = Fixture::new().await;
    for (clauses, key) in [
        (
            "TBLPROPERTIES ('serialization.encoding'='GBK')",
            "serialization.encoding",
        ),
        (
            "ROW FORMAT SERDE 'LazySimpleSerDe' WITH SERDEPROPERTIES ('serialization.last.column.takes.rest'='true')",
            "takes.rest",
        ),
        (
            "ROW FORMAT SERDE 'LazySimpleSerDe' WITH SERDEPROPERTIES ('timestamp.formats'='millis')",
            "timestamp.formats",
        ),
        ("ROW FORMAT DELIMITED FIELDS TERMINATED BY '-2'", "ASCII"),
        (
            "USING parquet OPTIONS (pathGlobFilter '*.parquet')",
            "pathGlobFilter",
        ),
        (
            "USING parquet OPTIONS (datetimeRebaseMode 'LEGACY')",
            "datetimeRebaseMode",
        ),
        ("USING hive OPTIONS (FILEFORMAT 'rcfile')", "rcfile"),
        (
            "STORED AS PARQUET TBLPROPERTIES ('table_type'='ICEBERG')",
            "table_type",
        ),
    ] {
        fixture
            .assert_fails(&format!("CREATE TABLE t (k INT) {clauses}"), key)
            .await;
    }
    let accepted_script = "CREATE TABLE t (k VARCHAR(30) COLLATE UTF8_BINARY) STORED AS TEXTFILE
        TBLPROPERTIES ('serialization.encoding'='UTF-8', 'owner'='sales'); SELECT count(*) FROM t";
    assert_eq!(fixture.query_rows(accepted_script).await, ["0"]);
}

#[tokio::test]
async fn supported_properties_are_applied() {
    let fixture = Fixture::new().await;
    fixture.write_file("text/a", "title\n1:a\n");
    fixture
        .write_parquet("parquet/a", "SELECT 1 AS _col0, 'a' AS _col1")
        .await;
    for clauses in [
        "USING hive OPTIONS (fileFormat 'textfile', fieldDelim ':', 'skip.header.line.count' '1') LOCATION '$ROOT/text'",
        "ROW FORMAT SERDE 'LazySimpleSerDe' WITH SERDEPROPERTIES ('field.delim'=':', 'skip.header.line.count'='1') LOCATION '$ROOT/text'",
        "STORED AS PARQUET LOCATION '$ROOT/parquet' TBLPROPERTIES ('parquet.column.index.access'='true')",
    ] {
        let script =
            format!("CREATE OR REPLACE TABLE t (k INT, s STRING) {clauses}; SELECT * FROM t");
        assert_eq!(fixture.query_rows(&script).await, ["1|a"], "{clauses}");
    }
    fixture
        .run_script(
            "CREATE TABLE i (k INT) TBLPROPERTIES ('immutable'='true'); INSERT INTO i VALUES (1)",
        )
        .await;
    fixture
        .assert_fails_without_changes("INSERT INTO i VALUES (2)", "immutable", "warehouse/i")
        .await;
}

#[tokio::test]
async fn partition_overwrite_mode_is_applied() {
    for (format, mode, expected) in [
        ("USING parquet", "STATIC", &["3|1|1", "9|2|1"][..]),
        ("USING parquet", "dynamic", &["2|1|2", "3|1|1", "9|2|1"]),
        (
            "USING parquet OPTIONS (partitionOverwriteMode 'static')",
            "dynamic",
            &["3|1|1", "9|2|1"],
        ),
        ("STORED AS PARQUET", "static", &["2|1|2", "3|1|1", "9|2|1"]),
    ] {
        let script = format!(
            "CREATE TABLE t (k INT, a INT, b INT) {format} PARTITIONED BY (a, b);
             INSERT INTO t VALUES (1, 1, 1), (2, 1, 2), (9, 2, 1);
             SET spark.sql.sources.partitionOverwriteMode={mode};
             INSERT OVERWRITE TABLE t PARTITION (a = 1, b) VALUES (3, 1); SELECT * FROM t"
        );
        assert_eq!(
            Fixture::new().await.query_rows(&script).await,
            expected,
            "{format} {mode}"
        );
    }
}

#[tokio::test]
async fn settings_are_rejected_only_if_they_affect_results() {
    let fixture = Fixture::new().await;
    for setting in [
        "hiveconf:spark.sql.caseSensitive=true",
        "spark.sql.legacy.timeParserPolicy=LEGACY",
        "spark.hadoop.textinputformat.record.delimiter=|",
        "hive.exec.default.partition.name=none",
        "parquet.column.index.access=true",
    ] {
        fixture
            .assert_fails(&format!("SET {setting}"), "changes rows")
            .await;
    }
    fixture
        .assert_fails(
            "SET spark.sql.sources.partitionOverwriteMode=statik",
            "static or dynamic",
        )
        .await;
    for setting in [
        "spark.sql.session.timeZone=UTC",
        "dfs.replication=2",
        "fs.s3a.connection.maximum=100",
        "parquet.compression=SNAPPY",
    ] {
        let (key, value) = setting.split_once('=').unwrap();
        assert_eq!(
            fixture
                .query_rows(&format!("SET {setting}; SET {key}"))
                .await,
            [format!("{key}|{value}")]
        );
    }
}
