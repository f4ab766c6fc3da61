//! A Parquet value is either read without loss, or causes an error that names its file and column.

use super::Fixture;
use crate::support::{explain_plan, list_join_operators};
use crate::warehouse::get_file_statuses;

const NANOS_PER_HOUR: u64 = 3_600_000_000_000;

#[tokio::test]
async fn inference_merges_the_schemas_of_all_files() {
    let fixture = Fixture::new().await;
    fixture.write_parquet("data/old", "SELECT 19.99 AS price, CAST(1.25 AS DECIMAL(3,2)) AS fee, named_struct('a', 1) AS s, 'x' AS dropped").await;
    fixture
        .write_parquet(
            "data/new",
            r#"SELECT 20 AS "Price", CAST(100 AS INT) AS fee, named_struct('b', 2) AS s"#,
        )
        .await;
    let script = "CREATE TABLE t USING parquet LOCATION '$ROOT/data'; SELECT price, fee, s.a, s.b, dropped FROM t";
    assert_eq!(
        fixture.query_rows(script).await,
        ["19.99|1.25|1|NULL|x", "20.0|100.00|NULL|2|NULL"]
    );
    fixture
        .write_parquet("data/text", "SELECT 'free' AS price")
        .await;
    fixture
        .assert_fails(
            "CREATE TABLE u USING parquet LOCATION '$ROOT/data'",
            "List the columns",
        )
        .await;
}

#[tokio::test]
async fn lossy_type_conversion_is_an_error() {
    for (exact, inexact, declared, expected) in [
        ("2.0", "19.99", "BIGINT", "2"),
        ("0.5", "0.1", "FLOAT", "0.5"),
        (
            "9007199254740992",
            "9007199254740993",
            "DOUBLE",
            "9007199254740992.0",
        ),
        ("19.99", "19.999", "DECIMAL(5,2)", "19.99"),
        ("'1.50'", "'1.55'", "DECIMAL(5,1)", "1.5"),
        ("1", "2", "BOOLEAN", "true"),
        (
            "TIMESTAMP '2024-01-01'",
            "TIMESTAMP '2024-01-01 01:00:00'",
            "DATE",
            "2024-01-01",
        ),
        (
            "arrow_cast('2024-01-01T09:00:00+09:00', 'Timestamp(ns, \"+09:00\")')",
            "arrow_cast('2024-01-01T09:00:00.000000001+09:00', 'Timestamp(ns, \"+09:00\")')",
            "TIMESTAMP",
            "2024-01-01T00:00:00",
        ),
        ("[2.0]", "[2.5]", "ARRAY<INT>", "[2]"),
        ("['a']", "'a'", "ARRAY<STRING>", "[a]"),
    ] {
        let fixture = Fixture::new().await;
        fixture
            .write_parquet("data/exact", &format!("SELECT {exact} AS v"))
            .await;
        let script = format!(
            "CREATE TABLE t (v {declared}) USING parquet LOCATION '$ROOT/data'; SELECT * FROM t"
        );
        assert_eq!(fixture.query_rows(&script).await, [expected]);
        fixture
            .write_parquet("data/inexact", &format!("SELECT {inexact} AS v"))
            .await;
        for message_fragment in ["data/inexact", "column v"] {
            fixture
                .assert_fails("SELECT * FROM t", message_fragment)
                .await;
        }
    }
}

#[tokio::test]
async fn int96_nanoseconds_are_an_error() {
    for (fields, declared) in [
        ("required int96 v;", "TIMESTAMP"),
        (
            "required group v { required int96 at; }",
            "STRUCT<at: TIMESTAMP>",
        ),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_int96("data/exact", fields, &[(2_932_896, 1000)], &[]);
        let script = format!(
            "CREATE TABLE t (v {declared}) STORED AS PARQUET LOCATION '$ROOT/data'; SELECT * FROM t"
        );
        assert!(fixture.query_rows(&script).await[0].contains("9999-12-31T00:00:00.000001"));
        fixture.write_int96("data/inexact", fields, &[(0, 1001)], &[]);
        fixture
            .assert_fails(
                "SELECT * FROM t",
                "column v has a timestamp with nanoseconds",
            )
            .await;
    }
}

#[tokio::test]
async fn writer_time_zone_is_applied() {
    for (zone, day, hour, expected) in [
        ("America/Los_Angeles", 19_724, 4, "2024-01-01T20:00:00"),
        ("America/Los_Angeles", 19_905, 4, "2024-06-30T21:00:00"),
        ("Australia/Sydney", 2_932_895, 13, "9999-12-31T00:00:00"),
        ("GMT+05:30", 0, 0, "1970-01-01T05:30:00"),
        ("Etc/UTC", 0, 0, "1970-01-01T00:00:00"),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_int96(
            "data/a",
            "required int96 v;",
            &[(day, hour * NANOS_PER_HOUR)],
            &[("writer.time.zone", zone)],
        );
        let script =
            "CREATE TABLE t (v TIMESTAMP) STORED AS PARQUET LOCATION '$ROOT/data'; SELECT * FROM t";
        assert_eq!(fixture.query_rows(script).await, [expected]);
    }
}

#[tokio::test]
async fn timestamp_that_depends_on_legacy_offsets_is_an_error() {
    let spark = [
        ("org.apache.spark.legacyINT96", ""),
        ("org.apache.spark.timeZone", "Europe/Paris"),
    ];
    let hive = [
        ("writer.zone.conversion.legacy", "true"),
        ("writer.time.zone", "Europe/Paris"),
    ];
    let unknown = [("writer.time.zone", "Mars/Olympus"); 2];
    for (footer, message) in [
        (spark, "before 1900-01-01"),
        (hive, "before 1900-01-01"),
        (unknown, "Mars/Olympus"),
    ] {
        let fixture = Fixture::new().await;
        fixture.write_int96("data/a", "required int96 v;", &[(-62_091, 0)], &footer);
        let script =
            "CREATE TABLE t (v TIMESTAMP) USING parquet LOCATION '$ROOT/data'; SELECT * FROM t";
        fixture.assert_fails(script, message).await;
    }
}

#[tokio::test]
async fn struct_fields_match_by_name_at_any_depth() {
    let fixture = Fixture::new().await;
    fixture.query_rows("SET mapjoin.dialect=datafusion").await;
    let item = "named_struct('userId', 7, 'qty', 2)";
    let large_list = r#"'LargeList(Struct("userId": Int64, "qty": Int64))'"#;
    fixture
        .write_parquet(
            "data/a",
            &format!("SELECT arrow_cast([{item}], {large_list}) AS l, map(['k'], [{item}]) AS m"),
        )
        .await;
    let declared = "STRUCT<qty: INT, price: INT, userid: BIGINT>";
    let script = format!(
        "CREATE TABLE t (l ARRAY<{declared}>, m MAP<STRING, {declared}>) USING parquet LOCATION '$ROOT/data'; SELECT l[1], m['k'] FROM t"
    );
    assert_eq!(
        fixture.query_rows(&script).await,
        [["{qty: 2, price: NULL, userid: 7}"; 2].join("|")]
    );
}

#[tokio::test]
async fn map_subscript_accepts_any_key_expression() {
    let fixture = Fixture::new().await;
    fixture.query_rows("SET mapjoin.dialect=datafusion").await;
    let script =
        "CREATE TABLE t (m MAP<STRING, STRING>, n MAP<INT, STRING>, k STRING) USING parquet;
        INSERT INTO t SELECT map(['a', 'b'], ['x', 'y']), map([1], ['one']), 'b';
        SELECT m['a'], m['c'], m[k], n[1], n[5000000000] FROM t WHERE m['b'] = 'y'";
    assert_eq!(fixture.query_rows(script).await, ["x|NULL|y|one|NULL"]);
}

#[tokio::test]
async fn char_padding_is_ignored_in_comparisons() {
    let fixture = Fixture::new().await;
    fixture.query_rows("SET mapjoin.dialect=datafusion").await;
    fixture
        .write_parquet("padded/a", "SELECT 'ab   ' AS c")
        .await;
    fixture.write_file("text/a", "ab   \n");
    let buckets = "CLUSTERED BY (c) SORTED BY (c) INTO 8 BUCKETS";
    let tables = [
        (
            "CHAR(5) COLLATE UTF8_BINARY) USING parquet LOCATION '$ROOT/padded'".to_owned(),
            false,
        ),
        (
            "CHAR(5)) STORED AS TEXTFILE LOCATION '$ROOT/text'".to_owned(),
            false,
        ),
        (format!("CHAR(5)) USING parquet {buckets}"), true),
        (format!("CHAR(3)) USING parquet {buckets}"), true),
        (format!("CHAR(5)) STORED AS PARQUET {buckets}"), true),
        (
            "CHAR(4), k INT) USING parquet PARTITIONED BY (c)".to_owned(),
            true,
        ),
    ];
    for (index, (declaration, needs_insert)) in tables.iter().enumerate() {
        fixture
            .run_script(&format!("CREATE TABLE t{index} (c {declaration}"))
            .await;
        if *needs_insert {
            fixture
                .run_script(&format!("INSERT INTO t{index} (c) VALUES ('ab '), ('a')"))
                .await;
        }
        assert!(
            get_file_statuses(&fixture.ctx, &format!("t{index}"))
                .await
                .iter()
                .all(|status| status == "ok")
        );
        for condition in [
            "c = 'ab'",
            "'ab  ' = c",
            "c IN ('ab ', 'x')",
            "c BETWEEN 'ab ' AND 'b'",
        ] {
            let query = format!(
                "SELECT c, count(*) FROM (SELECT * FROM t{index}) WHERE {condition} GROUP BY c"
            );
            assert_eq!(
                fixture.query_rows(&query).await,
                ["ab|1"],
                "{declaration}: {condition}"
            );
        }
        for other_index in 0..index {
            let join =
                format!("SELECT c FROM t{index} JOIN t{other_index} USING (c) WHERE c > 'a'");
            assert_eq!(fixture.query_rows(&join).await, ["ab"], "{join}");
        }
    }
    let union = "SELECT c, count(*) FROM (SELECT c FROM t2 UNION ALL SELECT 'ab' UNION ALL SELECT c FROM t3) GROUP BY c";
    assert_eq!(fixture.query_rows(union).await, ["ab|3", "a|2"]);
    let self_join = explain_plan(
        &fixture.ctx,
        "SELECT /*+ MERGE(a) */ * FROM t2 a JOIN t2 b USING (c)",
    )
    .await;
    assert_eq!(list_join_operators(&self_join), ["SortMergeBucketJoinExec"]);
}

#[tokio::test]
async fn column_in_directory_names_must_be_a_partition_column() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet("data/day=1/hour=2/a", "SELECT 1 AS id")
        .await;
    let clauses = "USING parquet PARTITIONED BY (day) LOCATION '$ROOT/data'";
    fixture
        .assert_fails(
            &format!("CREATE TABLE t {clauses}"),
            "partitioned by (day, hour)",
        )
        .await;
    let script = format!("CREATE TABLE t (id INT, hour INT, day INT) {clauses}; SELECT * FROM t");
    fixture
        .assert_fails(&script, "column hour of t is in the directory names")
        .await;
}

#[tokio::test]
async fn streaming_sink_files_are_listed_from_metadata_log() {
    let fixture = Fixture::new().await;
    for (name, value) in [
        ("p=1/a", 1),
        ("p=2/a", 2),
        ("p=1/failed", 3),
        ("p=1/b c", 4),
    ] {
        fixture
            .write_parquet(&format!("sink/{name}"), &format!("SELECT {value} AS k"))
            .await;
    }
    for (log, path) in [
        ("8", "expired"),
        ("9.compact", "p=1/a"),
        ("10", "p=1/b%20c"),
    ] {
        let entry = format!(r#"{{"path":"file:///moved/sink/{path}","size":1,"action":"add"}}"#);
        fixture.write_file(
            &format!("sink/_spark_metadata/{log}"),
            format!("v1\n{entry}"),
        );
    }
    let script = "CREATE TABLE t USING parquet LOCATION '$ROOT/sink'; SELECT k FROM t";
    assert_eq!(fixture.query_rows(script).await, ["1", "4"]);
    fixture
        .assert_fails_without_changes("INSERT INTO t VALUES (5, 1)", "_spark_metadata", "sink")
        .await;
}

#[tokio::test]
async fn hive_external_parquet_table_uses_extension_reader() {
    let fixture = Fixture::new().await;
    fixture
        .write_parquet(
            "data/p=__HIVE_DEFAULT_PARTITION__/000000_0",
            r#"SELECT 5 AS "userId""#,
        )
        .await;
    fixture.write_file("data/p=__HIVE_DEFAULT_PARTITION__/.000000_0.crc", "crc");
    for column in ["userId BIGINT", "userId BIGINT COMMENT 'key'"] {
        let script = format!(
            "DROP TABLE IF EXISTS t; CREATE EXTERNAL TABLE t ({column}) PARTITIONED BY (p STRING) STORED AS PARQUET LOCATION '$ROOT/data';
             SELECT userId, p FROM t"
        );
        assert_eq!(fixture.query_rows(&script).await, ["5|NULL"]);
    }
    fixture.write_parquet("one.parquet", "SELECT 6 AS k").await;
    for location in ["one.parquet", "*.parquet"] {
        let script = format!(
            "CREATE OR REPLACE EXTERNAL TABLE f (k BIGINT) STORED AS PARQUET LOCATION '$ROOT/{location}'; SELECT * FROM f"
        );
        assert_eq!(fixture.query_rows(&script).await, ["6"]);
    }
    let script = "CREATE EXTERNAL TABLE fresh (k INT) STORED AS PARQUET LOCATION '$ROOT/fresh/'; INSERT INTO fresh VALUES (7); SELECT * FROM fresh";
    assert_eq!(fixture.query_rows(script).await, ["7"]);
}

#[tokio::test]
async fn unsupported_url_scheme_is_rejected() {
    let fixture = Fixture::new().await;
    let script = "CREATE TABLE t (k INT) USING parquet LOCATION 'hdfs://namenode/t'";
    fixture
        .assert_fails(script, "no object store for hdfs://namenode")
        .await;
}
