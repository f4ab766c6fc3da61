//! Tests of the files that a write produces, including writes that exceed the memory limit.

use std::fs::File;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
};
use crate::warehouse::{get_file_statuses, list_data_files};

const COLUMNS: [(&str, &str); 14] = [
    ("BOOLEAN", "i % 3 = 0"),
    ("TINYINT", "i % 200 - 100"),
    ("SMALLINT", "i * 91 - 9000"),
    ("INT", "i * 7919 % 1000 - 500"),
    ("BIGINT", "(i % 7 - 3) * 3000000000000000000 + i"),
    ("FLOAT", "(i % 5 - 2) / (i % 3 * -1.0)"),
    ("DOUBLE", "(i % 5 - 2) / (i % 3 * -1.0)"),
    ("DECIMAL(9,2)", "(i - 50) / 4.0"),
    ("DECIMAL(38,4)", "(i - 50) * 1e25"),
    ("STRING", "concat(repeat('é', i % 9), i % 50)"),
    ("VARCHAR(20)", "repeat('a', i % 20)"),
    ("BINARY", "CAST(concat('b', i % 50) AS BYTEA)"),
    ("DATE", "CAST(CAST(i * 9000 - 700000 AS INT) AS DATE)"),
    (
        "TIMESTAMP",
        "to_timestamp_micros((i - 50) * 1000000000000001)",
    ),
];

#[tokio::test]
async fn every_key_type_round_trips_bucketed_and_sorted() {
    let ctx = create_session();
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    let formats = ["USING parquet", "STORED AS PARQUET", "STORED AS TEXTFILE"];
    for ((column_type, value), format) in COLUMNS.into_iter().cartesian_product(formats) {
        let direction = if format.ends_with("PARQUET") {
            "DESC"
        } else {
            "ASC"
        };
        let select = format!(
            "SELECT CASE WHEN i % 11 > 0 THEN {value} END, -i FROM generate_series(1, 150) AS g(i)"
        );
        let script = format!(
            "CREATE OR REPLACE TABLE plain (k {column_type}, v INT) USING parquet; INSERT INTO plain {select};
             CREATE OR REPLACE TABLE t (k {column_type}, v INT) {format}
             CLUSTERED BY (k) SORTED BY (k {direction}, v) INTO 3 BUCKETS; INSERT INTO t {select}"
        );
        query_rows(&ctx, &script).await;
        let expected = query_sorted_rows(&ctx, "SELECT * FROM plain").await;
        assert_eq!(expected.len(), 150);
        assert_eq!(
            query_sorted_rows(&ctx, "SELECT * FROM t").await,
            expected,
            "{script}"
        );
        assert_eq!(
            get_file_statuses(&ctx, "t")
                .await
                .iter()
                .dedup()
                .collect_vec(),
            ["ok"],
            "{script}"
        );
    }
}

#[tokio::test]
async fn nested_and_unsigned_columns_map_to_hive_types() {
    let ctx = create_session();
    let query = "SELECT [1, NULL] AS a, named_struct('x', 'y') AS s, MAP {'k': 1.5} AS m, arrow_cast(7, 'UInt64') AS u";
    query_rows(
        &ctx,
        &format!(
            "CREATE TABLE t USING parquet CLUSTERED BY (u) SORTED BY (u) INTO 2 BUCKETS AS {query}"
        ),
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "SELECT * FROM t").await,
        query_rows(&ctx, query).await
    );
    assert_fails(
        &ctx,
        "CREATE TABLE u USING parquet AS SELECT INTERVAL '1' DAY AS span",
        "span",
    )
    .await;
}

#[tokio::test]
async fn out_of_range_value_is_rejected() {
    let ctx = create_session();
    query_rows(&ctx, "CREATE TABLE t (n TINYINT, s VARCHAR(2)) STORED AS PARQUET; INSERT INTO t VALUES (1, 'éé')").await;
    assert_fails(
        &ctx,
        "INSERT INTO t VALUES (1, 'abc')",
        "too short for 'abc'",
    )
    .await;
    assert_fails(&ctx, "INSERT INTO t VALUES (300, 'a')", "300").await;
    assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1|éé"]);
}

#[tokio::test]
async fn file_names_and_parquet_types_are_compatible_with_other_engines() {
    let directory = tempfile::tempdir().unwrap();
    let create = "CREATE TABLE t (k INT, at TIMESTAMP, s STRING) CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS
                  STORED AS PARQUET TBLPROPERTIES ('bucketing_version'='1');
                  INSERT INTO t VALUES (7, '2024-01-01 00:00:00', 'a')";
    query_rows(&open_warehouse_session(directory.path()).await, create).await;
    let file = list_data_files(directory.path())
        .into_iter()
        .exactly_one()
        .unwrap();
    let name = file.file_name().unwrap().to_str().unwrap();
    assert!(
        name.starts_with("000003_0_") && name.ends_with("_00003.parquet"),
        "{name}"
    );
    let reader = SerializedFileReader::new(File::open(&file).unwrap()).unwrap();
    let mut schema = Vec::new();
    parquet::schema::printer::print_schema(&mut schema, reader.metadata().file_metadata().schema());
    let schema = String::from_utf8(schema).unwrap();
    for column in [
        "INT32 k;",
        "INT64 at (TIMESTAMP(MICROS,true));",
        "BYTE_ARRAY s (STRING);",
    ] {
        assert!(schema.contains(column), "{schema}");
    }
    assert_eq!(
        reader.metadata().row_group(0).sorting_columns().unwrap()[0].column_idx,
        0
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn write_larger_than_memory_limit_spills() {
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(2 << 20, 1.0)
        .build_arc()
        .unwrap();
    let config = SessionConfig::new()
        .with_target_partitions(2)
        .with_batch_size(512);
    let ctx = SessionContext::new_with_config_rt(config, runtime.clone()).with_mapjoin();
    let source = "SELECT (i * 7919 % 5003 - 2500) * 0.5 AS k, concat(repeat('x', 150), i) AS s, i % 7 AS p \
                  FROM generate_series(1, 60000) AS g(i)";
    let format_totals_query = |from: &str| {
        format!("SELECT count(*), sum(k * p), sum(k * CAST(substr(s, 151) AS DOUBLE)) FROM {from}")
    };
    let expected = query_rows(&ctx, &format_totals_query(&format!("({source})"))).await;
    // Covers one bucket that exceeds the memory limit, many small buckets, and unsorted buckets.
    for (layout, file_count) in [
        ("CLUSTERED BY (k) SORTED BY (k, s) INTO 1 BUCKETS", 1),
        (
            "PARTITIONED BY (p) CLUSTERED BY (k) SORTED BY (s) INTO 20 BUCKETS",
            140,
        ),
        ("CLUSTERED BY (s) INTO 3 BUCKETS", 3),
    ] {
        query_rows(
            &ctx,
            &format!("CREATE OR REPLACE TABLE t (k FLOAT, s STRING, p INT) USING parquet {layout}"),
        )
        .await;
        let report = query_rows(&ctx, &format!("EXPLAIN ANALYZE INSERT INTO t {source}"))
            .await
            .concat();
        let write_metrics = report.lines().next().unwrap();
        assert!(
            write_metrics.contains("spill_count=") && !write_metrics.contains("spill_count=0"),
            "{write_metrics}"
        );
        assert_eq!(runtime.memory_pool.reserved(), 0);
        assert_eq!(runtime.disk_manager.used_disk_space(), 0);
        assert_eq!(query_rows(&ctx, &format_totals_query("t")).await, expected);
        assert_eq!(get_file_statuses(&ctx, "t").await, vec!["ok"; file_count]);
    }
}

#[tokio::test]
async fn hive_decimals_use_fixed_len_byte_array_at_every_precision() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    let columns = (1..=38)
        .map(|precision| format!("d{precision} DECIMAL({precision},0)"))
        .join(", ");
    let min_values = (1..=38)
        .map(|precision| format!("-{}", "9".repeat(precision)))
        .collect_vec();
    let script = format!(
        "CREATE TABLE t ({columns}) STORED AS PARQUET CLUSTERED BY (d1) INTO 1 BUCKETS;
         INSERT INTO t VALUES ('{}'); SELECT * FROM t",
        min_values.join("', '")
    );
    assert_eq!(query_rows(&ctx, &script).await, [min_values.join("|")]);
    let reader =
        SerializedFileReader::new(File::open(&list_data_files(directory.path())[0]).unwrap())
            .unwrap();
    let mut columns = reader.metadata().row_group(0).columns().iter();
    assert!(
        columns.all(|column| column.column_type() == parquet::basic::Type::FIXED_LEN_BYTE_ARRAY)
    );
}
