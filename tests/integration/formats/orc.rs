//! ORC files that the Java library wrote (see `tests/data/orc`), and that this crate writes.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use chrono::{DateTime, TimeDelta};
use datafusion::catalog::MemTable;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use orc_rust::ArrowReaderBuilder;
use rand::prelude::*;

use super::{assert_read_fails, assert_reads, assert_round_trip, create_file_table, read_file};
use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, list_join_operators, query_rows,
    query_sorted_rows, try_query_rows,
};
use crate::warehouse::list_data_files;

fn read_fixture(name: &str) -> Vec<u8> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/orc");
    std::fs::read(directory.join(format!("{name}.orc"))).unwrap()
}

/// Computes row `id` of the view `source` in `generate.sql`.
fn format_source_row(id: i64) -> String {
    let unless = |is_null: bool, value: String| if is_null { "NULL".into() } else { value };
    let start = DateTime::from_timestamp(1_577_836_800, 0)
        .unwrap()
        .naive_utc();
    let items = [(id % 3).to_string(), "NULL".into(), "7".into()];
    let x = unless(id % 2 == 0, (id % 5).to_string());
    let values = [
        id.to_string(),
        unless(id % 7 == 0, (id % 3 == 0).to_string()),
        (id / 5 % 200 - 100).to_string(),
        if id % 97 == 0 {
            1_000_000 + id
        } else {
            id * 7919 % 101 - 50
        }
        .to_string(),
        unless(
            (900..=3100).contains(&id),
            (9000 - id * id / 1000).to_string(),
        ),
        format!("{}.0", id % 8),
        format!("{:.2}", (id / 10 - 100) as f64 / 4.0),
        format!("{}.5000", i128::from(id % 4) * 10i128.pow(20)),
        unless(id % 11 == 0, format!("k{}", id / 500 * 2)),
        unless(id % 13 == 0, format!("é{id}")),
        (start + TimeDelta::days(id / 10)).date().to_string(),
        format!(
            "{:?}",
            start + TimeDelta::minutes(id) + TimeDelta::microseconds(id % 2 * 250)
        ),
        unless(
            id % 5 == 0,
            format!("[{}]", items[..id as usize % 4].join(", ")),
        ),
        unless(id % 6 == 0, format!("{{m: {}}}", id % 2)),
        unless(id % 9 == 0, format!("{{x: {x}, y: z}}")),
    ];
    values.join("|")
}

#[tokio::test]
async fn every_type_codec_and_version_is_decoded() {
    let small_files = ["snappy", "zstd", "lz4", "lzo"].map(|name| (name, 100));
    for (name, row_count) in [("indexed", 5000), ("version_0_11", 1100)]
        .into_iter()
        .chain(small_files)
    {
        let (ctx, _directory) = create_file_table("USING orc", read_fixture(name)).await;
        for batch_size in [8192, 333] {
            let script =
                format!("SET datafusion.execution.batch_size = {batch_size}; SELECT * FROM t");
            let actual = query_rows(&ctx, &script).await;
            for (row, expected) in actual.iter().zip_eq((0..row_count).map(format_source_row)) {
                assert_eq!(*row, expected, "{name}");
            }
        }
    }
}

async fn count_skipped_row_groups(ctx: &SessionContext, query: &str) -> usize {
    let plan = query_rows(ctx, &format!("EXPLAIN ANALYZE {query}"))
        .await
        .concat();
    let counts = plan.split("row_groups_skipped=").skip(1);
    counts
        .map(|text| {
            text.split([',', ']'])
                .next()
                .unwrap()
                .parse::<usize>()
                .unwrap()
        })
        .sum()
}

/// Registers the unpruned rows of `t` as the table `reference`.
async fn register_reference(ctx: &SessionContext) {
    let batches = ctx.table("t").await.unwrap().collect().await.unwrap();
    let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    ctx.register_table("reference", Arc::new(table)).unwrap();
}

#[tokio::test]
async fn pruning_skips_row_groups_and_changes_no_row() {
    let (local, _directory) = create_file_table("USING orc", read_fixture("indexed")).await;
    let (remote, store) = (create_session(), InMemory::new());
    store
        .put(&"t/part-0".into(), read_fixture("indexed").into())
        .await
        .unwrap();
    remote.register_object_store(&"mock://bucket".parse().unwrap(), Arc::new(store));
    query_rows(
        &remote,
        "CREATE TABLE t USING orc LOCATION 'mock://bucket/t'",
    )
    .await;
    for ctx in [local, remote] {
        register_reference(&ctx).await;
        for (condition, is_prunable) in [
            ("id = 999 OR id = 2000", true),
            ("id BETWEEN 1000 AND 1001", true),
            ("NOT (id < 4100)", true),
            ("id IN (SELECT 4500 UNION ALL SELECT 4501)", true),
            ("sparse IS NOT NULL", true),
            ("sparse IS NULL", true),
            ("sparse <> 9000", true),
            ("price <= -25.00", true),
            ("price >= 99.75", true),
            ("category = 'k8'", true),
            // Only Bloom filters exclude these values.
            ("category = 'k1'", true),
            ("skewed IN (1002037, 77)", true),
            ("skewed = -50", false),
            ("label > 'é998'", true),
            ("day = DATE '2020-07-19'", true),
            (
                "at >= TIMESTAMP '2020-01-01 16:39:00.000250' AND at < TIMESTAMP '2020-01-01 16:41:00'",
                true,
            ),
            ("id % 1700 = 3", false),
            ("flag AND ratio > 6", false),
        ] {
            let query = |table: &str| format!("SELECT * FROM {table} WHERE {condition}");
            let expected = query_sorted_rows(&ctx, &query("reference")).await;
            assert_eq!(
                query_sorted_rows(&ctx, &query("t")).await,
                expected,
                "{condition}"
            );
            let skipped_count = count_skipped_row_groups(&ctx, &query("t")).await;
            assert_eq!(skipped_count > 0, is_prunable, "{condition}");
        }
        let bounds =
            "SELECT count(sparse), min(price), max(day), min(at), max(at), max(label) FROM";
        let expected = query_rows(&ctx, &format!("{bounds} reference")).await;
        assert_eq!(query_rows(&ctx, &format!("{bounds} t")).await, expected);
    }
}

#[tokio::test]
async fn old_dates_and_writer_zones_keep_their_calendar_fields() {
    let expected = [
        "0001-01-01|0001-01-01T00:00:00",
        "1500-03-01|1500-03-01T12:00:00",
        "1850-06-01|1850-06-01T01:02:03.500",
        "1969-12-31|1969-12-31T12:00:00.250",
        "2024-01-15|2024-01-15T08:00:00",
        "2024-07-15|2024-07-15T08:00:00.123456",
        "9999-12-31|9999-12-31T23:59:59",
    ];
    for name in ["times_utc", "times_new_york"] {
        let (ctx, _directory) = create_file_table("USING orc", read_fixture(name)).await;
        assert_eq!(
            query_rows(&ctx, "SELECT * FROM t").await,
            expected,
            "{name}"
        );
        assert_eq!(
            query_rows(&ctx, "SELECT min(day) FROM t").await,
            ["0001-01-01"]
        );
        assert_round_trip(&ctx, "STORED AS ORC").await;
    }
}

#[tokio::test]
async fn columns_match_by_name_unless_they_have_placeholder_names() {
    for (first, second, expected) in [("_col0", "_col1", "1|2|NULL"), ("B", "a", "2|1|NULL")] {
        let (ctx, directory) = (create_session(), tempfile::tempdir().unwrap());
        let location = directory.path().display();
        let script = format!(
            "CREATE TABLE source STORED AS ORC LOCATION '{location}' AS SELECT 1 AS `{first}`, 2 AS `{second}`"
        );
        query_rows(&ctx, &script).await;
        let file = std::fs::read(&list_data_files(directory.path())[0]).unwrap();
        assert_reads(
            "(a BIGINT, b STRING, c DATE) STORED AS ORC",
            &file,
            &[expected],
        )
        .await;
        let by_position =
            "(x INT) STORED AS ORC TBLPROPERTIES ('orc.force.positional.evolution'='true')";
        assert_reads(by_position, &file, &["1"]).await;
    }
    assert_read_fails(
        "(id TINYINT) USING orc",
        read_fixture("indexed"),
        "column id",
    )
    .await;
}

#[tokio::test]
async fn corrupt_files_are_errors_that_name_the_file() {
    let declaration = "(id BIGINT, flag BOOLEAN, skewed INT, price DECIMAL(9,2), category STRING, \
        label STRING, at TIMESTAMP, items ARRAY<BIGINT>, pairs MAP<STRING,BIGINT>) USING orc";
    let (mut rng, mut error_count) = (StdRng::seed_from_u64(1), 0);
    for name in ["version_0_11", "snappy", "zstd", "times_new_york"] {
        let original = read_fixture(name);
        assert_read_fails(declaration, &original[..original.len() / 2], "part-0").await;
        for _ in 0..25 {
            let mut file = original.clone();
            for _ in 0..3 {
                file[rng.random_range(0..original.len())] = rng.random();
            }
            if let Err(error) = read_file(declaration, file).await {
                assert!(error.to_string().contains("part-0"), "{error}");
                error_count += 1;
            }
        }
    }
    assert!(error_count > 25, "{error_count}");
}

/// Integers in runs of each of the encodings, of every bit width, with NULLs.
fn generate_integers(rng: &mut StdRng, row_count: usize) -> Vec<Option<i64>> {
    let mut values = Vec::new();
    while values.len() < row_count {
        let (shift, outlier_shift) = (rng.random_range(0..64), rng.random_range(0..64));
        let (mut value, kind) = (
            rng.random::<i64>() >> rng.random_range(0..64),
            rng.random_range(0..6),
        );
        for _ in 0..rng.random_range(1..700) {
            let random = rng.random::<i64>();
            values.push(match kind {
                0 => Some(value),
                1 => (random % 9 != 0).then_some(random >> shift),
                2 if random % 40 == 0 => Some(random >> outlier_shift),
                2 => Some(value.saturating_add(random >> shift)),
                3 => [Some(i64::MIN), Some(i64::MAX), Some(0)][random as usize % 3],
                _ => {
                    let step = (random >> shift).saturating_abs();
                    value = value.saturating_add(if kind == 4 { step } else { -step });
                    Some(value)
                }
            });
        }
    }
    values.truncate(row_count);
    values
}

#[tokio::test]
async fn written_integers_are_read_back_here_and_by_the_library() {
    let values = generate_integers(&mut StdRng::seed_from_u64(2), 60_000);
    let narrow = values.iter().map(|value| value.map(|value| value as i32));
    let columns: [(_, ArrayRef); 2] = [
        ("narrow", Arc::new(narrow.collect::<Int32Array>())),
        ("wide", Arc::new(Int64Array::from(values))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let expected = format_rows(std::slice::from_ref(&batch))
        .into_iter()
        .sorted()
        .collect_vec();
    let (ctx, directory) = (create_session(), tempfile::tempdir().unwrap());
    ctx.register_batch("source", batch).unwrap();
    let location = directory.path().display();
    let script = format!(
        "CREATE TABLE t USING orc LOCATION '{location}' AS SELECT * FROM source; SELECT * FROM t"
    );
    assert!(query_sorted_rows(&ctx, &script).await == expected);
    let batches = list_data_files(directory.path())
        .into_iter()
        .flat_map(|path| {
            let builder = ArrowReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
            // Hive requires statistics for the root and for each column.
            assert_eq!(builder.file_metadata().column_file_statistics().len(), 3);
            builder.build()
        });
    let batches: Vec<_> = batches.try_collect().unwrap();
    assert!(format_rows(&batches).into_iter().sorted().eq(expected));
}

#[tokio::test]
async fn writable_types_round_trip_and_the_others_are_refused_by_name() {
    let (ctx, _directory) = create_file_table("USING orc", read_fixture("snappy")).await;
    assert_fails(
        &ctx,
        "CREATE TABLE c USING orc AS SELECT * FROM t",
        "column price has type DECIMAL(9,2)",
    )
    .await;
    assert_fails(
        &ctx,
        "CREATE TABLE c (a ARRAY<INT>) STORED AS ORC",
        "column a has type ARRAY<INT>",
    )
    .await;
    assert_fails(&ctx, "INSERT INTO t SELECT * FROM t", "column price").await;
    let declaration = "(id SMALLINT, flag BOOLEAN, tiny TINYINT, ratio FLOAT, category CHAR(5), \
        label BINARY, day DATE, at TIMESTAMP) USING orc";
    let (ctx, _directory) = create_file_table(declaration, read_fixture("indexed")).await;
    for codec in ["none", "zlib", "snappy", "zstd"] {
        assert_round_trip(&ctx, &format!("USING orc OPTIONS (compression '{codec}')")).await;
    }
    let script = "CREATE TABLE n (at TIMESTAMP_NTZ) USING orc;
        INSERT INTO n VALUES (TIMESTAMP '1969-12-31 23:59:59.5'); ALTER TABLE n COMPACT; SELECT * FROM n";
    assert_eq!(
        try_query_rows(&ctx, script).await.unwrap(),
        ["1969-12-31T23:59:59.500"]
    );
}

#[tokio::test]
async fn bucketed_tables_use_the_bucket_joins() {
    let ctx = create_session();
    for (clause, hash) in [("USING orc", "spark"), ("STORED AS ORC", "hive")] {
        let layout = "CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS";
        let script = format!(
            "CREATE TABLE {hash}_a {clause} {layout} AS SELECT value AS k FROM range(3000);
             CREATE TABLE {hash}_b {clause} {layout} AS SELECT value * 3 AS k FROM range(3000)"
        );
        query_rows(&ctx, &script).await;
        let query =
            format!("SELECT count(*), sum(a.k) FROM {hash}_a a JOIN {hash}_b b ON a.k = b.k");
        let plan = explain_plan(&ctx, &query).await;
        assert_eq!(
            list_join_operators(&plan),
            ["SortMergeBucketJoinExec"],
            "{plan}"
        );
        assert_eq!(query_rows(&ctx, &query).await, ["1000|1498500"]);
    }
}
