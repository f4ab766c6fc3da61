//! Resolving and scanning tables.

use std::collections::BTreeMap;

use datafusion_mapjoin::MetastoreOptions;
use datafusion_mapjoin::prelude::*;

use super::mock::{MockMetastore, extend_map};
use super::value::Struct;
use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, query_rows, query_sorted_rows,
};

const CREATE_EVENTS: &str =
    "CREATE TABLE events (id INT, name STRING) PARTITIONED BY (day STRING, hour INT)
    ROW FORMAT DELIMITED FIELDS TERMINATED BY ','";

#[tokio::test]
async fn reads_each_partition_from_its_own_location_and_format() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    query_rows(&ctx, CREATE_EVENTS).await;
    query_rows(
        &ctx,
        "INSERT INTO events VALUES (1, 'text', 'a/b', 1), (0, 'replaced', 'c', 2)",
    )
    .await;
    query_rows(
        &ctx,
        "CREATE TABLE other STORED AS PARQUET AS SELECT 'parquet' AS name, 2 AS id",
    )
    .await;
    let storage = metastore.update_table("other", |table| table.record.get_struct(7).clone());
    metastore.update_table("events", |table| {
        table
            .partitions
            .get_mut("day=c/hour=2")
            .unwrap()
            .set(6, storage)
    });
    metastore.write_file("events/day=unregistered/hour=3/000000_0", "3,hidden\n");

    let expected = ["1|text|a/b|1", "2|parquet|c|2"];
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM Events").await,
        expected
    );
    let batches = ctx
        .sql("SELECT * FROM events ORDER BY id")
        .await
        .unwrap()
        .collect()
        .await;
    assert_eq!(format_rows(&batches.unwrap()), expected);

    assert_fails(
        &ctx,
        "INSERT INTO events VALUES (4, 'x', 'c', 2)",
        "another format",
    )
    .await;
    query_rows(
        &ctx,
        "INSERT INTO events PARTITION (day = 'c', hour = 2) VALUES (4, 'appended')",
    )
    .await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM other").await,
        ["appended|4", "parquet|2"]
    );
}

#[tokio::test]
async fn fetches_only_the_selected_partitions() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    assert_eq!(
        metastore.lock().called_methods,
        ["set_ugi", "get_all_databases"]
    );
    query_rows(&ctx, CREATE_EVENTS).await;
    for index in 0..20 {
        metastore.write_file(
            &format!("events/day=d{index:02}/hour={index:02}/000000_0"),
            &format!("{index},x\n"),
        );
    }
    query_rows(&ctx, "MSCK REPAIR TABLE events").await;
    // Listing this partition fails.
    metastore.write_file("events/day=d00/hour=00/delta_1_1/bucket_00000", "x");
    assert_fails(&ctx, "SELECT * FROM events", "transactional").await;

    for (filter, expected, lists_names) in [
        ("day = 'd07'", vec!["7"], false),
        ("hour = 7", vec!["7"], true),
        ("day > 'd17'", vec!["18", "19"], true),
        ("day = 'x\" or day = \"d07'", vec![], true),
    ] {
        metastore.lock().called_methods.clear();
        metastore.lock().returned_partition_count = 0;
        let rows = query_sorted_rows(&ctx, &format!("SELECT id FROM events WHERE {filter}")).await;
        assert_eq!(rows, expected);
        let state = metastore.lock();
        assert_eq!(state.returned_partition_count, expected.len(), "{filter}");
        assert_eq!(
            state.called_methods.contains(&"get_partition_names".into()),
            lists_names,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn takes_a_data_source_table_from_its_parameters() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    for (name, clause) in [
        ("spark_table", "USING parquet"),
        ("hive_table", "STORED AS PARQUET"),
    ] {
        let statement = format!(
            "CREATE TABLE {name} {clause} CLUSTERED BY (k) INTO 4 BUCKETS AS SELECT value AS k FROM generate_series(1, 100)"
        );
        query_rows(&ctx, &statement).await;
    }
    metastore.update_table("spark_table", |table| {
        let placeholder = Struct::default().with(1, "col").with(2, "array<string>");
        let storage = table
            .record
            .get_struct(7)
            .clone()
            .with(1, vec![placeholder])
            .with(2, "file:/placeholder");
        table.record.set(7, storage);
    });
    query_rows(&ctx, "SET hive.auto.convert.join = false").await;
    for (left, right, is_bucket_join) in [
        ("spark_table", "spark_table", true),
        ("hive_table", "hive_table", true),
        ("spark_table", "hive_table", false),
    ] {
        let query = format!("SELECT sum(a.k) FROM {left} a JOIN {right} b ON a.k = b.k");
        assert_eq!(query_rows(&ctx, &query).await, ["5050"]);
        let plan = explain_plan(&ctx, &query).await;
        assert_eq!(
            plan.contains("BucketMapJoinExec") || plan.contains("BucketJoinExec"),
            is_bucket_join,
            "{plan}"
        );
    }
    // Files that violate the declared hash are joined without buckets.
    metastore.add_parameters("hive_table", &[("bucketing_version", "2")]);
    assert_eq!(
        query_rows(&ctx, "SELECT k FROM hive_table WHERE k = 42").await,
        ["42"]
    );
}

#[tokio::test]
async fn maps_location_prefixes_in_both_directions() {
    let metastore = MockMetastore::start();
    metastore
        .lock()
        .databases
        .insert("default".into(), "hdfs://namenode:8020/hive".into());
    let mount = metastore.get_path("mount").display().to_string();
    let options = MetastoreOptions::new(&metastore.uri)
        .with_location_mapping("hdfs://namenode:8020/", &mount)
        .with_location_mapping("hdfs://namenode:8020/hi", "/not/a/whole/segment");
    let ctx = create_session();
    ctx.use_metastore(options).await.unwrap();
    query_rows(&ctx, CREATE_EVENTS).await;
    metastore.write_file("mount/other dir/000000_0", "2,b\n");
    let script = format!(
        "INSERT INTO events VALUES (1, 'a', '50%', 1);
         ALTER TABLE events ADD PARTITION (day = 'x', hour = 2) LOCATION '{mount}/other dir';
         SELECT * FROM events"
    );
    assert_eq!(
        query_sorted_rows(&ctx, &script).await,
        ["1|a|50%|1", "2|b|x|2"]
    );
    assert!(
        metastore
            .get_path("mount/hive/events/day=50%25/hour=1")
            .is_dir()
    );
    let locations = metastore.update_table("events", |table| {
        Vec::from_iter(
            table
                .partitions
                .values()
                .filter_map(|partition| partition.get_struct(6).get_string(2)),
        )
    });
    assert_eq!(
        locations,
        [
            "hdfs://namenode:8020/hive/events/day=50%25/hour=1",
            "hdfs://namenode:8020/other dir"
        ]
    );

    assert_fails(
        &metastore.open_session().await,
        "SELECT * FROM events",
        "--map-location",
    )
    .await;
    std::fs::remove_dir_all(mount).unwrap();
    assert_fails(&ctx, "SELECT * FROM events", "does not exist").await;
}

#[tokio::test]
async fn refuses_unsupported_tables_by_name() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    let schema =
        r#"{"fields": [{"name": "id", "type": "integer", "metadata": {"EXISTS_DEFAULT": "1"}}]}"#;
    let cases = [
        (("transactional", "TRUE"), "transactional (ACID)"),
        (
            ("storage_handler", "com.example.Handler"),
            "com.example.Handler",
        ),
        (("table_type", "ICEBERG"), "table_type"),
        (("spark.sql.sources.provider", "delta"), "delta"),
        (("spark.sql.sources.schema", schema), "DEFAULT"),
    ];
    for (index, (parameter, message)) in cases.into_iter().enumerate() {
        query_rows(&ctx, &format!("CREATE TABLE t{index} (id INT)")).await;
        metastore.add_parameters(&format!("t{index}"), &[parameter]);
        assert_fails(&ctx, &format!("SELECT * FROM t{index}"), message).await;
        assert_fails(&ctx, &format!("INSERT INTO t{index} VALUES (1)"), message).await;
    }
    assert_fails(&ctx, "DROP TABLE t0", "transactional (ACID)").await;
    assert_eq!(query_rows(&ctx, "SHOW TABLES").await.len(), cases.len());
}

#[tokio::test]
async fn plans_views_in_their_own_database() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    let script = "CREATE DATABASE sales; USE sales; CREATE TABLE t AS SELECT 1 AS a;
        CREATE VIEW default.v (b) AS SELECT a + 1 FROM t; USE default; CREATE TABLE t AS SELECT 10 AS a";
    query_rows(&ctx, script).await;
    let ctx = metastore.open_session().await;
    assert_eq!(query_rows(&ctx, "SELECT b FROM v").await, ["2"]);
    assert_fails(&ctx, "DROP TABLE v", "DROP VIEW").await;

    // Hive stores only the text and the columns.
    metastore.update_table("v", |table| {
        table.record.set(9, &BTreeMap::new());
        table
            .record
            .set(11, "SELECT `t`.`a` * 3 FROM `default`.`t`");
    });
    assert_eq!(query_rows(&ctx, "SELECT b FROM v").await, ["30"]);
    metastore.update_table("v", |table| {
        extend_map(
            &mut table.record,
            9,
            &[("view.sqlConfig.spark.sql.caseSensitive", "true")],
        );
    });
    assert_fails(&ctx, "SELECT b FROM v", "spark.sql.caseSensitive").await;
    assert_eq!(query_rows(&ctx, "DROP VIEW v; SHOW TABLES").await.len(), 1);
}

#[cfg(feature = "cli")]
#[test]
fn shell_opens_the_metastore() {
    let metastore = MockMetastore::start();
    let run_sql = |sql| {
        let arguments = [
            "--metastore",
            &metastore.uri,
            "-q",
            "--format",
            "csv",
            "-c",
            sql,
        ];
        crate::support::run_shell(&metastore.get_path(""), &arguments)
    };
    assert_eq!(run_sql("CREATE TABLE t AS SELECT 7 AS a").status, Some(0));
    assert_eq!(run_sql("SELECT * FROM t").stdout, "a\n7\n");
    assert_eq!(run_sql("SHOW DATABASES").stdout, "database_name\ndefault\n");
    assert!(!metastore.get_path("warehouse").exists());
}
