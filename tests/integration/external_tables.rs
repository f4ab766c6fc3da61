//! External tables, whose `LOCATION` is outside the warehouse.

use std::fs;
use std::path::Path;

use tempfile::{TempDir, tempdir};

use crate::support::{assert_fails, create_session, open_warehouse_session, query_rows};
use crate::warehouse::{SERIES, format_create_hive_table, get_file_statuses, list_data_files};

/// Simulates a directory written by another engine: runs `create`, which must create a table `t`,
/// and moves its data files out of the warehouse. Returns the temporary root and the path of the
/// data.
async fn create_external_directory(create: &str) -> (TempDir, String) {
    let directory = tempdir().unwrap();
    query_rows(
        &open_warehouse_session(&directory.path().join("scratch")).await,
        create,
    )
    .await;
    let data_path = directory.path().join("data");
    fs::rename(directory.path().join("scratch/t"), &data_path).unwrap();
    (directory, data_path.display().to_string())
}

#[tokio::test]
async fn partition_filter_prunes_files_of_other_partitions() {
    let create = "CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT 1 AS k, 7 AS p";
    let (_directory, data_path) = create_external_directory(create).await;
    fs::rename(format!("{data_path}/p=7"), format!("{data_path}/P=07")).unwrap();
    fs::create_dir(format!("{data_path}/p=8")).unwrap();
    fs::write(format!("{data_path}/p=8/broken"), "not Parquet").unwrap();
    let ctx = create_session();
    query_rows(
        &ctx,
        &format!(
            "CREATE TABLE t (k BIGINT, p INT) USING parquet PARTITIONED BY (p) LOCATION '{data_path}'"
        ),
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "SELECT * FROM t WHERE p * 2 < 15 AND k = 1").await,
        ["1|7"]
    );
    assert_fails(&ctx, "SELECT * FROM t", "p=8/broken").await;
    query_rows(&ctx, "INSERT OVERWRITE TABLE t PARTITION (p = 7) SELECT 2").await;
    assert_eq!(query_rows(&ctx, "SELECT k FROM t WHERE p = 7").await, ["2"]);
    fs::write(format!("{data_path}/stray"), "x").unwrap();
    assert_fails(
        &ctx,
        "SELECT * FROM t",
        "stray does not belong to any partition",
    )
    .await;
}

#[tokio::test]
async fn drop_never_deletes_external_files() {
    let create = format!(
        "CREATE TABLE t USING parquet PARTITIONED BY (p) AS SELECT i AS k, i % 2 AS p FROM {SERIES}"
    );
    let (directory, data_path) = create_external_directory(&create).await;
    let original_files = list_data_files(Path::new(&data_path));
    let (ctx, count_query) = (
        open_warehouse_session(&directory.path().join("warehouse")).await,
        "SELECT count(k) FROM t",
    );
    query_rows(
        &ctx,
        &format!("CREATE TABLE t USING parquet LOCATION '{data_path}'"),
    )
    .await;
    query_rows(&ctx, "ALTER TABLE t DROP PARTITION (p = 0)").await;
    assert_eq!(query_rows(&ctx, count_query).await, ["100"]);
    assert_fails(&ctx, "INSERT INTO t VALUES (1, 0)", "dropped partition p=0").await;
    query_rows(&ctx, "ALTER TABLE t ADD PARTITION (p = 0)").await;
    assert_eq!(query_rows(&ctx, count_query).await, ["200"]);
    assert_fails(&ctx, "TRUNCATE TABLE t", "LOCATION").await;
    assert_fails(
        &ctx,
        &format!("CREATE TABLE u USING parquet LOCATION '{data_path}' AS SELECT 1"),
        "empty location",
    )
    .await;

    let partition_location_script = format!(
        "CREATE TABLE u (k BIGINT) PARTITIONED BY (q INT) STORED AS PARQUET;
         ALTER TABLE u ADD PARTITION (q = 5) LOCATION '{data_path}/p=1'; SELECT count(k), max(q) FROM u"
    );
    assert_eq!(
        query_rows(&ctx, &partition_location_script).await,
        ["100|5"]
    );
    assert_fails(
        &ctx,
        "INSERT OVERWRITE TABLE u VALUES (1, 5)",
        "is read-only",
    )
    .await;
    query_rows(&ctx, "DROP TABLE t; DROP TABLE u").await;
    assert_eq!(list_data_files(Path::new(&data_path)), original_files);
}

#[tokio::test]
async fn unreadable_locations_and_unsupported_definitions_are_rejected() {
    let (directory, ctx) = (tempdir().unwrap(), create_session());
    let format_create_table = |name: &str| {
        format!(
            "CREATE TABLE t (k INT) STORED AS PARQUET LOCATION '{}/{name}'",
            directory.path().display()
        )
    };
    assert_fails(
        &ctx,
        &format_create_table("missing"),
        "missing does not exist",
    )
    .await;
    fs::create_dir_all(directory.path().join("acid/p=1/delta_0000006_0000006_0000")).unwrap();
    fs::write(
        directory
            .path()
            .join("acid/p=1/delta_0000006_0000006_0000/bucket_00000"),
        "x",
    )
    .unwrap();
    assert_fails(&ctx, &format_create_table("acid"), "(ACID) Hive table").await;
    let transactional =
        "CREATE TABLE t (k INT) STORED AS PARQUET TBLPROPERTIES ('transactional'='true')";
    assert_fails(&ctx, transactional, "ACID").await;
    let too_many_buckets = "CREATE TABLE t (k INT) CLUSTERED BY (k) INTO 100001 BUCKETS";
    assert_fails(&ctx, too_many_buckets, "100000").await;
}

fn format_declaration(data_path: &str, bucket_count: u32) -> String {
    format!(
        "CREATE TABLE t (k BIGINT) CLUSTERED BY (k) SORTED BY (k) INTO {bucket_count} BUCKETS STORED AS PARQUET LOCATION '{data_path}'"
    )
}

#[tokio::test]
async fn bucketing_version_is_inferred_from_existing_rows() {
    for version in [1, 2] {
        let (_directory, data_path) =
            create_external_directory(&format_create_hive_table(version)).await;
        let ctx = create_session();
        query_rows(&ctx, &format_declaration(&data_path, 4)).await;
        let description = query_rows(&ctx, "DESCRIBE FORMATTED t").await.concat();
        assert!(
            description.contains(&format!("version {version} hash")),
            "{description}"
        );
        assert!(!Path::new(&data_path).join("_mapjoin").exists());
        query_rows(&ctx, &format!("INSERT INTO t SELECT -i FROM {SERIES}")).await;
        assert_eq!(get_file_statuses(&ctx, "t").await, ["ok"; 8]);
    }
}

#[tokio::test]
async fn compaction_repairs_files_reported_by_check_table() {
    let (_directory, data_path) = create_external_directory(&format_create_hive_table(1)).await;
    let files = list_data_files(Path::new(&data_path));
    fs::copy(&files[0], format!("{data_path}/000001_9")).unwrap();
    fs::write(format!("{data_path}/000002_9"), "").unwrap();
    fs::write(format!("{data_path}/_SUCCESS"), "kept").unwrap();
    let ctx = create_session();
    query_rows(&ctx, &format_declaration(&data_path, 4)).await;
    assert_fails(
        &ctx,
        "INSERT INTO t VALUES (1)",
        "000001_9 violates the declared layout of 4 buckets",
    )
    .await;
    fs::rename(&files[3], format!("{data_path}/000007_0")).unwrap();
    assert_fails(&ctx, "SELECT * FROM t", "000007_0 is named for bucket 7").await;
    assert_eq!(
        get_file_statuses(&ctx, "t").await,
        ["ok", "ok", "misplaced", "ok", "misnamed"]
    );
    assert_eq!(query_rows(&ctx, "ALTER TABLE t COMPACT").await, ["250"]);
    assert_eq!(get_file_statuses(&ctx, "t").await, ["ok"; 4]);
    assert_eq!(list_data_files(Path::new(&data_path)).len(), 4);
    assert_eq!(fs::read(format!("{data_path}/_SUCCESS")).unwrap(), b"kept");
}

#[tokio::test]
async fn validation_results_persist_in_warehouse() {
    let (directory, data_path) = create_external_directory(&format_create_hive_table(2)).await;
    let warehouse = directory.path().join("warehouse");
    query_rows(
        &open_warehouse_session(&warehouse).await,
        &format_declaration(&data_path, 4),
    )
    .await;
    query_rows(&open_warehouse_session(&warehouse).await, "CHECK TABLE t").await;
    let validation_cache_path = warehouse.join("_catalog/default/t/verdicts.json");
    let get_modified = || {
        validation_cache_path
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    };
    let run_point_lookup = async || {
        query_rows(
            &open_warehouse_session(&warehouse).await,
            "SELECT k FROM t WHERE k = 5",
        )
        .await
    };
    // A point lookup validates the other buckets' files and stores the results, unless they are
    // already cached.
    let stored_at = get_modified();
    assert_eq!(run_point_lookup().await, ["5"]);
    assert_eq!(get_modified(), stored_at);
    fs::remove_file(&validation_cache_path).unwrap();
    assert_eq!(run_point_lookup().await, ["5"]);
    assert!(validation_cache_path.exists());
}

#[tokio::test]
async fn compaction_rejects_files_with_undeclared_columns() {
    let parquet =
        "CREATE TABLE t USING parquet AS SELECT 1 AS k, [named_struct('a', 2, 'b', 3)] AS v";
    let text = "CREATE TABLE t STORED AS TEXTFILE AS SELECT 1 AS k, 2 AS v";
    for (create, declared, message) in [
        (parquet, "(K BIGINT) USING parquet", "has the column v,"),
        (
            parquet,
            "(k BIGINT, v ARRAY<STRUCT<a: BIGINT>>) USING parquet",
            "has the column v.b,",
        ),
        (
            text,
            "(k BIGINT) STORED AS TEXTFILE",
            "more fields than the table",
        ),
    ] {
        let ((_directory, data_path), ctx) =
            (create_external_directory(create).await, create_session());
        let original_files = list_data_files(Path::new(&data_path));
        query_rows(
            &ctx,
            &format!("CREATE TABLE t {declared} LOCATION '{data_path}'"),
        )
        .await;
        assert_fails(&ctx, "ALTER TABLE t COMPACT", message).await;
        assert_eq!(list_data_files(Path::new(&data_path)), original_files);
    }
}
