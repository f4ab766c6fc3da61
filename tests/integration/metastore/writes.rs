//! The statements that modify tables and databases.

use itertools::Itertools;

use super::mock::{MockMetastore, extend_map};
use crate::support::{assert_fails, query_rows, query_sorted_rows, try_query_rows};

#[tokio::test]
async fn overwrites_partitions_as_each_engine_does() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    query_rows(
        &ctx,
        "SET spark.sql.sources.partitionOverwriteMode = static",
    )
    .await;
    for (name, clause, expected_rows, expected_partitions) in [
        (
            "hive_table",
            "STORED AS PARQUET",
            vec!["1|a", "3|b", "4|c"],
            vec!["p=a", "p=b", "p=c"],
        ),
        (
            "spark_table",
            "USING parquet",
            vec!["3|b", "4|c"],
            vec!["p=b", "p=c"],
        ),
    ] {
        let script = format!(
            "CREATE TABLE {name} (id INT, p STRING) {clause} PARTITIONED BY (p);
             INSERT INTO {name} VALUES (1, 'a'), (2, 'b');
             INSERT OVERWRITE TABLE {name} VALUES (3, 'b'), (4, 'c');
             SELECT * FROM {name}"
        );
        assert_eq!(query_sorted_rows(&ctx, &script).await, expected_rows);
        assert_eq!(
            query_rows(&ctx, &format!("SHOW PARTITIONS {name}")).await,
            expected_partitions
        );
        let script = format!(
            "INSERT OVERWRITE TABLE {name} PARTITION (p = 'b') SELECT id + 10 FROM {name} WHERE p = 'b';
             INSERT OVERWRITE TABLE {name} PARTITION (p = 'c') SELECT 1 WHERE false;
             SELECT * FROM {name} WHERE p > 'a'"
        );
        assert_eq!(query_rows(&ctx, &script).await, ["13|b"]);
    }
}

#[tokio::test]
async fn clears_outdated_statistics_and_keeps_unknown_fields() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    query_rows(
        &ctx,
        "CREATE TABLE t (id INT) PARTITIONED BY (p INT); INSERT INTO t VALUES (1, 1), (2, 2)",
    )
    .await;
    let parameters = [
        ("numRows", "1"),
        ("spark.sql.statistics.numRows", "1"),
        ("owner.team", "x"),
    ];
    metastore.add_parameters("t", &parameters);
    metastore.update_table("t", |table| {
        table.record.set(99, "a field of a later version");
        table
            .partitions
            .values_mut()
            .for_each(|partition| extend_map(partition, 7, &parameters));
    });
    query_rows(&ctx, "INSERT INTO t VALUES (3, 1)").await;
    metastore.update_table("t", |table| {
        let stored = table.record.get_string_map(9);
        assert_eq!(
            parameters.map(|(key, _)| stored.contains_key(key)),
            [false, false, true]
        );
        assert!(table.record.get(99).is_some());
        let counts = table
            .partitions
            .values()
            .map(|partition| partition.get_string_map(7).len());
        assert_eq!(counts.collect_vec(), [1, 3]);
    });
}

#[tokio::test]
async fn deletes_only_the_files_of_managed_tables() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    let location = format!("LOCATION '{}'", metastore.get_path("located").display());
    for (name, modifier, clause, is_external) in [
        ("managed", "", "", false),
        ("declared", "EXTERNAL", "", true),
        ("located", "", location.as_str(), true),
    ] {
        let script = format!(
            "CREATE {modifier} TABLE {name} (id INT) PARTITIONED BY (p INT) STORED AS TEXTFILE {clause};
             INSERT INTO {name} VALUES (1, 1), (2, 2), (3, 3);
             ALTER TABLE {name} DROP PARTITION (p < 3);
             SELECT * FROM {name}"
        );
        assert_eq!(query_rows(&ctx, &script).await, ["3|3"]);
        assert_eq!(metastore.get_path(name).join("p=1").exists(), is_external);
        let truncated = try_query_rows(
            &ctx,
            &format!("TRUNCATE TABLE {name}; SELECT * FROM {name}"),
        )
        .await;
        assert_eq!(truncated.ok(), (!is_external).then(Vec::new));
        query_rows(
            &ctx,
            &format!("DROP TABLE {name}; DROP TABLE IF EXISTS {name}"),
        )
        .await;
        assert_eq!(metastore.get_path(name).exists(), is_external);
    }
    assert_fails(&ctx, "CREATE TABLE located (id INT)", "already contains").await;

    query_rows(&ctx, "CREATE TABLE t STORED AS PARQUET AS SELECT 1 AS id").await;
    metastore.write_file("t/notes.txt", "not a data file");
    assert_fails(&ctx, "INSERT OVERWRITE TABLE t VALUES (2)", "notes.txt").await;
}

#[tokio::test]
async fn stores_definitions_without_loss() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    let clauses = "(a VARCHAR(5) COMMENT 'first', b DECIMAL(9,2), c MAP<STRING, ARRAY<STRUCT<x: CHAR(2), y: TINYINT>>>,
        d TIMESTAMP_NTZ) COMMENT 'text' PARTITIONED BY (p DATE) CLUSTERED BY (a) SORTED BY (b DESC) INTO 3 BUCKETS
        STORED AS PARQUET TBLPROPERTIES ('bucketing_version' = '2', 'team' = 'x')";
    let show = |modifier| format!("CREATE {modifier} TABLE t {clauses}; SHOW CREATE TABLE t");
    let expected = query_rows(&ctx, &show("TEMPORARY")).await;
    assert!(metastore.lock().tables.is_empty());
    query_rows(&ctx, "DROP TABLE t").await;
    assert_eq!(query_rows(&ctx, &show("")).await, expected);

    let ctx = metastore.open_session().await;
    query_rows(
        &ctx,
        "SET datafusion.catalog.information_schema = true; CREATE TABLE copy LIKE t; CREATE TABLE IF NOT EXISTS t (z INT)",
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "DESCRIBE copy").await,
        query_rows(&ctx, "DESCRIBE t").await
    );
    assert_eq!(query_rows(&ctx, "SHOW COLUMNS FROM t").await.len(), 5);
    assert!(
        query_rows(&ctx, "DESCRIBE FORMATTED copy")
            .await
            .contains(&"Type|MANAGED|".into())
    );
    assert_fails(&ctx, "CREATE TABLE t (z INT)", "already exists").await;
    for statement in [
        "ALTER TABLE t COMPACT",
        "ALTER TABLE t RENAME TO u",
        "LOAD DATA INPATH 'x' INTO TABLE t",
    ] {
        assert_fails(&ctx, statement, "not supported for the metastore table t").await;
    }
}

#[tokio::test]
async fn creates_and_drops_databases() {
    let metastore = MockMetastore::start();
    let (ctx, other_ctx) = (
        metastore.open_session().await,
        metastore.open_session().await,
    );
    query_rows(
        &ctx,
        "CREATE DATABASE sales; CREATE TABLE sales.t AS SELECT 1 AS id",
    )
    .await;
    assert_eq!(query_rows(&other_ctx, "SELECT * FROM sales.t").await, ["1"]);
    assert_fails(&ctx, "CREATE DATABASE sales", "already exists").await;
    assert_fails(&ctx, "DROP DATABASE sales", "CASCADE").await;
    query_rows(&ctx, "DROP DATABASE sales CASCADE").await;
    for ctx in [&ctx, &other_ctx] {
        assert_fails(ctx, "USE sales", "does not exist").await;
        assert_fails(ctx, "CREATE TABLE sales.u (id INT)", "sales").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_writers_lose_no_rows() {
    let metastore = MockMetastore::start();
    let ctx = metastore.open_session().await;
    query_rows(&ctx, "CREATE TABLE t (id INT)").await;
    let append = async |id| {
        query_rows(
            &metastore.open_session().await,
            &format!("INSERT INTO t VALUES ({id})"),
        )
        .await
    };
    futures::future::join_all((0..4).map(append)).await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM t").await,
        ["0", "1", "2", "3"]
    );

    let overwrite = async |id| {
        query_rows(
            &metastore.open_session().await,
            &format!("INSERT OVERWRITE TABLE t VALUES ({id})"),
        )
        .await
    };
    futures::future::join_all((0..4).map(overwrite)).await;
    assert_eq!(query_rows(&ctx, "SELECT count(*) FROM t").await, ["1"]);
}
