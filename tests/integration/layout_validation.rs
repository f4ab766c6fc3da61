//! A query over files that violate their table's declared layout returns either correct rows, or an
//! error that names an invalid file and the statement that repairs the table.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use crate::support::{
    assert_fails, create_session, explain_plan, list_join_operators, query_rows, query_sorted_rows,
    try_query_rows,
};

/// Large enough that each file has far more rows than layout validation samples.
const KEY_COUNT: i64 = 12_000;

/// The key that tests move to the wrong bucket or out of sort order.
const MISPLACED_KEY: i64 = 9_001;

const BUCKET_CLAUSES: &str = "CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS";
const VERSION_2: &str = "TBLPROPERTIES ('bucketing_version'='2')";

/// Each query relies on the layout of `{t}` in a different way. The table `valid_layout` contains every
/// key, and `few` contains three.
const QUERIES: [&str; 14] = [
    "SELECT count(*), sum(t.v) FROM {t} t JOIN valid_layout g ON t.k = g.k",
    "SELECT t.k, g.k FROM {t} t FULL JOIN valid_layout g ON t.k = g.k WHERE t.k IS NULL OR g.k IS NULL",
    "SELECT g.k FROM valid_layout g LEFT ANTI JOIN {t} t ON t.k = g.k",
    "SELECT g.k FROM valid_layout g LEFT ANTI JOIN {t} t ON t.k = g.k LIMIT 1",
    "SELECT f.k, t.v FROM few f LEFT JOIN {t} t ON t.k = f.k LIMIT 6",
    "SELECT f.k, t.v FROM few f JOIN {t} t ON t.k = f.k",
    "SELECT f.k, t.v FROM few f JOIN {t} t ON t.k = f.k AND t.v > 0 ORDER BY t.v DESC LIMIT 2",
    "SELECT t.v FROM {t} t JOIN valid_layout g ON t.k = g.k WHERE g.k = 9001",
    "SELECT t.v FROM {t} t JOIN valid_layout g ON t.k = g.k WHERE g.k BETWEEN 9000 AND 9002",
    "SELECT v FROM {t} WHERE k = 9001",
    "SELECT v FROM {t} WHERE k IN (9001, 17)",
    "SELECT k, count(*) FROM {t} GROUP BY k HAVING count(*) <> 2",
    "SELECT k FROM {t} GROUP BY k HAVING count(*) <> 2 LIMIT 1",
    "SELECT count(*) FROM (SELECT DISTINCT k FROM {t})",
];

/// The relative path and the keys of each file. Every key occurs twice, and `v` is `k + 1`.
type FileKeys = Vec<(String, Vec<i64>)>;

async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script = format!(
        "CREATE TABLE plain AS SELECT value DIV 2 AS k, value DIV 2 + 1 AS v FROM range({KEY_COUNT} * 2);
         CREATE TABLE valid_layout {BUCKET_CLAUSES} STORED AS PARQUET {VERSION_2} AS SELECT DISTINCT k FROM plain;
         CREATE TABLE few LIKE valid_layout;
         INSERT INTO few VALUES (5), ({MISPLACED_KEY}), (11000)"
    );
    query_rows(&ctx, &script).await;
    ctx
}

/// Returns one file for each of the `bucket_count` buckets of a table declared with `clauses`.
async fn generate_files(ctx: &SessionContext, clauses: &str, bucket_count: usize) -> FileKeys {
    let create = format!("CREATE OR REPLACE TABLE model {clauses} AS SELECT * FROM plain");
    query_rows(ctx, &create).await;
    let mut files = Vec::new();
    for bucket in 0..bucket_count {
        let sample = format!("TABLESAMPLE(BUCKET {} OUT OF {bucket_count})", bucket + 1);
        let keys = query_rows(ctx, &format!("SELECT k FROM model {sample} ORDER BY k")).await;
        let keys = keys.iter().map(|key| key.parse().unwrap()).collect();
        files.push((format!("p=0/{bucket:06}_0"), keys));
    }
    files
}

async fn generate_hive_files(ctx: &SessionContext, column: &str, bucket_count: usize) -> FileKeys {
    let clauses = format!("CLUSTERED BY ({column}) INTO {bucket_count} BUCKETS STORED AS PARQUET");
    generate_files(ctx, &clauses, bucket_count).await
}

/// Removes one of the two [`MISPLACED_KEY`] rows, and returns the index of its file.
fn remove_misplaced_key(files: &mut FileKeys) -> usize {
    let file_index = files
        .iter()
        .position(|(_, keys)| keys.contains(&MISPLACED_KEY))
        .unwrap();
    let keys = &mut files[file_index].1;
    keys.remove(keys.binary_search(&MISPLACED_KEY).unwrap());
    file_index
}

fn write_files(directory: &Path, files: &FileKeys, format: &str) {
    for (name, keys) in files {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if format == "TEXTFILE" {
            let lines = keys.iter().map(|key| format!("{key}\u{1}{}\n", key + 1));
            fs::write(path, lines.collect::<String>()).unwrap();
            continue;
        }
        let make_column =
            |offset| Arc::new(keys.iter().map(|key| key + offset).collect::<Int64Array>());
        write_parquet(
            &path,
            [("k", make_column(0) as ArrayRef), ("v", make_column(1))],
        );
    }
}

/// Writes `columns` in many small row groups and pages, so that statistics could prune any of them.
fn write_parquet<const N: usize>(path: &Path, columns: [(&str, ArrayRef); N]) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(1500))
        .set_write_batch_size(100)
        .set_data_page_row_count_limit(100);
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

async fn declare_table(ctx: &SessionContext, directory: &Path, format: &str) {
    let script = format!(
        "DROP TABLE IF EXISTS unvalidated;
         CREATE EXTERNAL TABLE unvalidated (k BIGINT, v BIGINT) PARTITIONED BY (p INT) {BUCKET_CLAUSES}
         STORED AS {format} LOCATION '{}' {VERSION_2}",
        directory.display()
    );
    query_rows(ctx, &script).await;
}

/// Runs each of [`QUERIES`] on a new copy of `files`, so that no validation result is cached.
/// Returns the number of runs that failed with a layout error.
async fn assert_correct_or_layout_error(ctx: &SessionContext, files: &FileKeys) -> usize {
    let (root, mut error_count) = (tempfile::tempdir().unwrap(), 0);
    let configurations = [("PARQUET", true), ("PARQUET", false), ("TEXTFILE", true)];
    for (query_index, query) in QUERIES.into_iter().enumerate() {
        let expected = query_sorted_rows(ctx, &query.replace("{t}", "plain")).await;
        for (format, is_merge_enabled) in configurations {
            let directory = root
                .path()
                .join(format!("{query_index}-{format}-{is_merge_enabled}"));
            write_files(&directory, files, format);
            declare_table(ctx, &directory, format).await;
            let query = query.replace("{t}", "unvalidated");
            let query =
                format!("SET hive.optimize.bucketmapjoin.sortedmerge={is_merge_enabled}; {query}");
            match try_query_rows(ctx, &query).await {
                Ok(actual) => {
                    let actual = actual.into_iter().sorted().collect_vec();
                    assert_eq!(actual, expected, "{format}: {query}");
                }
                Err(error) => {
                    let error = error.to_string();
                    let has_file_name = files.iter().any(|(name, _)| error.contains(name));
                    let has_repair_hint = error.contains("ALTER TABLE unvalidated COMPACT");
                    assert!(
                        has_file_name && has_repair_hint,
                        "{error}\n{format}: {query}"
                    );
                    error_count += 1;
                }
            }
        }
    }
    error_count
}

async fn assert_correct_and_repairable(ctx: &SessionContext, files: &FileKeys) -> usize {
    let error_count = assert_correct_or_layout_error(ctx, files).await;
    let directory = tempfile::tempdir().unwrap();
    write_files(directory.path(), files, "PARQUET");
    declare_table(ctx, directory.path(), "PARQUET").await;
    let is_layout_valid = async || {
        let report = query_rows(ctx, "CHECK TABLE unvalidated").await;
        report.iter().all(|file| file.split('|').contains("ok"))
    };
    assert!(!is_layout_valid().await);
    query_rows(ctx, "ALTER TABLE unvalidated COMPACT").await;
    assert!(is_layout_valid().await);
    let query = QUERIES[0].replace("{t}", "unvalidated");
    assert_eq!(
        list_join_operators(&explain_plan(ctx, &query).await),
        ["SortMergeBucketJoinExec"]
    );
    let expected = query_rows(ctx, &QUERIES[0].replace("{t}", "plain")).await;
    assert_eq!(query_rows(ctx, &query).await, expected);
    error_count
}

#[tokio::test]
async fn valid_layout_causes_no_error() {
    let ctx = create_session_with_tables().await;
    let files = generate_hive_files(&ctx, "k", 4).await;
    assert_eq!(assert_correct_or_layout_error(&ctx, &files).await, 0);
}

#[tokio::test]
async fn wrong_bucket_hash_is_detected() {
    let ctx = create_session_with_tables().await;
    let files = generate_files(&ctx, "USING parquet CLUSTERED BY (k) INTO 4 BUCKETS", 4).await;
    assert_eq!(assert_correct_or_layout_error(&ctx, &files).await, 0);
}

#[tokio::test]
async fn wrong_bucket_count_is_detected() {
    let ctx = create_session_with_tables().await;
    let files = generate_hive_files(&ctx, "k", 3).await;
    assert_eq!(assert_correct_and_repairable(&ctx, &files).await, 0);
}

#[tokio::test]
async fn wrong_bucket_column_is_detected() {
    let ctx = create_session_with_tables().await;
    let files = generate_hive_files(&ctx, "v", 4).await;
    assert_eq!(assert_correct_and_repairable(&ctx, &files).await, 0);
}

#[tokio::test]
async fn swapped_bucket_files_are_detected() {
    let ctx = create_session_with_tables().await;
    let mut files = generate_hive_files(&ctx, "k", 4).await;
    let names = files
        .iter()
        .rev()
        .map(|(name, _)| name.clone())
        .collect_vec();
    files
        .iter_mut()
        .zip(names)
        .for_each(|(file, name)| file.0 = name);
    assert_eq!(assert_correct_and_repairable(&ctx, &files).await, 0);
}

#[tokio::test]
async fn unsorted_files_are_detected() {
    let ctx = create_session_with_tables().await;
    let mut files = generate_hive_files(&ctx, "k", 4).await;
    files
        .iter_mut()
        .for_each(|(_, keys)| keys.sort_by_key(|key| key % 97));
    assert_eq!(assert_correct_and_repairable(&ctx, &files).await, 0);
}

#[tokio::test]
async fn unsorted_last_row_is_detected() {
    let ctx = create_session_with_tables().await;
    let mut files = generate_hive_files(&ctx, "k", 4).await;
    let file_index = remove_misplaced_key(&mut files);
    files[file_index].1.push(MISPLACED_KEY);
    assert!(assert_correct_and_repairable(&ctx, &files).await > 0);
}

#[tokio::test]
async fn row_in_wrong_bucket_beyond_sample_is_detected() {
    let ctx = create_session_with_tables().await;
    let mut files = generate_hive_files(&ctx, "k", 4).await;
    let other_file_index = (remove_misplaced_key(&mut files) + 1) % files.len();
    let keys = &mut files[other_file_index].1;
    keys.insert(
        keys.partition_point(|&key| key < MISPLACED_KEY),
        MISPLACED_KEY,
    );
    assert!(assert_correct_and_repairable(&ctx, &files).await > 0);
}

#[tokio::test]
async fn inconsistent_partition_bucket_counts_are_detected() {
    let ctx = create_session_with_tables().await;
    let mut files = Vec::new();
    for (partition, bucket_count) in [("p=0", 4), ("p=1", 2)] {
        for (name, keys) in generate_hive_files(&ctx, "k", bucket_count).await {
            let distinct_keys = keys.into_iter().dedup().collect();
            files.push((name.replace("p=0", partition), distinct_keys));
        }
    }
    assert_correct_and_repairable(&ctx, &files).await;
}

#[tokio::test]
async fn out_of_range_bucket_ids_are_detected() {
    let ctx = create_session_with_tables().await;
    let files = generate_hive_files(&ctx, "k", 8).await;
    assert_correct_and_repairable(&ctx, &files).await;
}

#[tokio::test]
async fn columns_of_differing_file_schemas_are_matched_by_name() {
    let ctx = create_session_with_tables().await;
    let directory = tempfile::tempdir().unwrap();
    let files = generate_hive_files(&ctx, "k", 4).await;
    write_files(directory.path(), &files, "PARQUET");
    let make_column = |file_index: usize, offset: i64| {
        let values = files[file_index].1.iter().map(|key| key + offset);
        Arc::new(values.collect::<Int64Array>()) as ArrayRef
    };
    let get_path = |file_index: usize| directory.path().join(&files[file_index].0);
    write_parquet(
        &get_path(0),
        [("V", make_column(0, 1)), ("K", make_column(0, 0))],
    );
    write_parquet(
        &get_path(1),
        [
            ("more", make_column(1, 7)),
            ("k", make_column(1, 0)),
            ("v", make_column(1, 1)),
        ],
    );
    write_parquet(&get_path(2), [("k", make_column(2, 0))]);
    declare_table(&ctx, directory.path(), "PARQUET").await;

    let query = "SELECT count(*), count(*) FILTER (WHERE t.v = g.k + 1)
                 FROM unvalidated t JOIN valid_layout g ON t.k = g.k";
    assert_eq!(
        list_join_operators(&explain_plan(&ctx, query).await),
        ["SortMergeBucketJoinExec"]
    );
    let row_count_with_v = 2 * KEY_COUNT - files[2].1.len() as i64;
    assert_eq!(
        query_rows(&ctx, query).await,
        [format!("{}|{row_count_with_v}", 2 * KEY_COUNT)]
    );

    let bytes = fs::read(get_path(3)).unwrap();
    fs::write(get_path(3), &bytes[..bytes.len() / 2]).unwrap();
    assert_fails(&ctx, query, &files[3].0).await;
}
