//! Backward compatibility of the warehouse format. The fixtures are exactly what released versions
//! stored. They must remain readable, so never edit them to accommodate a change.

use std::fs;

use datafusion_mapjoin::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
};
use crate::warehouse::{get_file_statuses, list_data_files};

const VERSION_MARKER: &str = r#"{"format_version": 1}"#;

/// The writer of this manifest crashed after the commit, before it moved or deleted any file.
const MANAGED_TABLE_MANIFEST: &str = r#"{
  "format_version": 1,
  "table": {"declared": {
    "id": "5db340d7-e61e-4aea-be24-a06687ca9eb1",
    "definition": {
      "format": {"text": {"delimiter": ",", "escape": null, "null": "\\N"}},
      "columns": [
        {"name": "k", "type": "int", "comment": "key"},
        {"name": "s", "type": {"varchar": 5}},
        {"name": "day", "type": "date"}
      ],
      "partitioned_by": ["day"],
      "buckets": {"columns": ["k"], "count": 2},
      "sorted_by": [],
      "location": null,
      "properties": {"bucketing_version": "1"},
      "comment": "sales"
    },
    "partitions": {"day=2025-01-01": null}
  }},
  "written_as": {
    "format": {"text": {"delimiter": ",", "escape": null, "null": "\\N"}},
    "columns": [
      {"name": "k", "type": "int", "comment": "key"},
      {"name": "s", "type": {"varchar": 5}},
      {"name": "day", "type": "date"}
    ],
    "buckets": {"columns": ["k"], "count": 2},
    "scheme": "hive-v1"
  },
  "writes": [
    {
      "sorted_by": [{"column": "k", "descending": true}],
      "files": {"day=2024-01-01/000001_0_wa-0_00001": "9ca1c7-6644022ede8b2-9"}
    },
    {
      "sorted_by": [{"column": "k", "descending": true}],
      "files": {"day=2024-01-02/000000_0_wc-0_00000": null}
    }
  ],
  "pending": {
    "staged": "3-wc",
    "publish": ["day=2024-01-02/000000_0_wc-0_00000"],
    "retire": {"day=2024-01-02/000000_0_wb-0_00000": 6}
  }
}"#;

const EXTERNAL_TABLE_MANIFEST: &str = r#"{
  "format_version": 1,
  "table": {"declared": {
    "id": "9ffde0f4-9c00-480f-8473-a816e532ea9e",
    "definition": {
      "format": {"text": {"delimiter": "\u0001", "escape": "\\", "null": ""}},
      "columns": [{"name": "k", "type": "int"}, {"name": "p", "type": "int"}],
      "partitioned_by": ["p"],
      "buckets": null,
      "sorted_by": [{"column": "k", "descending": false}],
      "location": "$ROOT/theirs",
      "properties": {},
      "comment": null
    },
    "partitions": {"p=3": "$ROOT/elsewhere"},
    "forgotten": ["p=1/a"]
  }}
}"#;

const LISTING_TABLE_MANIFEST: &str = r#"{
  "format_version": 1,
  "table": {"stock": {
    "file_type": "CSV",
    "locations": ["$ROOT/stock.csv"],
    "columns": [["k", "Int32", false]],
    "partitioned_by": [],
    "orders": [[["k", true, false]]],
    "options": {"format.has_header": "true"}
  }}
}"#;

const ALL_TYPES_MANIFEST: &str = r#"{
  "format_version": 1,
  "table": {"declared": {
    "id": "85631029-cd7a-4f48-8dba-c7249b045ed8",
    "definition": {
      "format": "$FORMAT",
      "columns": [
        {"name": "a", "type": "boolean"},
        {"name": "b", "type": "tinyint"},
        {"name": "c", "type": "smallint"},
        {"name": "d", "type": "bigint"},
        {"name": "e", "type": "float"},
        {"name": "f", "type": "double"},
        {"name": "g", "type": {"decimal": [9, 2]}},
        {"name": "h", "type": "string"},
        {"name": "i", "type": {"char": 2}},
        {"name": "j", "type": "binary"},
        {"name": "k", "type": "timestamp"},
        {"name": "l", "type": "timestamp_ntz"},
        {"name": "m", "type": {"array": "int"}},
        {"name": "n", "type": {"map": ["string", "int"]}},
        {"name": "o", "type": {"struct": [["x", "int"]]}}
      ],
      "partitioned_by": [],
      "buckets": {"columns": ["d"], "count": 4},
      "sorted_by": [],
      "location": null,
      "properties": {},
      "comment": null
    }
  }},
  "written_as": {"format": "$FORMAT", "columns": [], "buckets": null, "scheme": "$SCHEME"}
}"#;

/// Creates a temporary directory with `files` and a `warehouse` subdirectory. `$ROOT` in the
/// contents of a file is replaced with the directory's path.
fn create_directory_with_files(files: &[(&str, &str)]) -> TempDir {
    let directory = tempdir().unwrap();
    let root = directory.path().to_str().unwrap().replace('\\', "/");
    for (path, contents) in files
        .iter()
        .chain(&[("warehouse/_mapjoin.json", VERSION_MARKER)])
    {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.replace("$ROOT", &root)).unwrap();
    }
    directory
}

/// Returns the relative path of manifest `version`. `table` is `<database>/<table>`, encoded as in
/// directory names.
fn format_manifest_path(table: &str, version: u64) -> String {
    format!("warehouse/_catalog/{table}/log/{version:020}.json")
}

#[tokio::test]
async fn manifest_with_pending_changes_is_readable_and_writable() {
    let directory = create_directory_with_files(&[
        ("warehouse/_catalog/shop/_database.json", VERSION_MARKER),
        (&format_manifest_path("shop/t", 3), MANAGED_TABLE_MANIFEST),
        (
            "warehouse/_catalog/shop/t/staged/3-wc/day=2024-01-02/000000_0_wc-0_00000",
            "2,new\n",
        ),
        (
            "warehouse/shop.db/t/day=2024-01-01/000001_0_wa-0_00001",
            "3,a\n1,\\N\n",
        ),
        (
            "warehouse/shop.db/t/day=2024-01-02/000000_0_wb-0_00000",
            "2,old\n",
        ),
    ]);
    let warehouse = directory.path().join("warehouse");
    let ctx = open_warehouse_session(&warehouse).await;
    let expected = ["1|NULL|2024-01-01", "2|new|2024-01-02", "3|a|2024-01-01"];
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM shop.t").await,
        expected
    );
    assert_eq!(query_rows(&ctx, "SHOW PARTITIONS shop.t").await.len(), 3);
    let description = query_rows(&ctx, "DESCRIBE FORMATTED shop.t")
        .await
        .join("\n");
    for expected_text in [
        "k|INT|key",
        "Comment|sales",
        "version 1 hash",
        "Files Sorted By|k DESC",
    ] {
        assert!(
            description.contains(expected_text),
            "{expected_text} is missing from {description}"
        );
    }

    query_rows(&ctx, "INSERT INTO shop.t VALUES (4, 'b', '2025-01-01')").await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM shop.t").await[..3],
        expected
    );
    assert_eq!(get_file_statuses(&ctx, "shop.t").await, ["ok"; 3]);
    assert_eq!(list_data_files(&warehouse).len(), 3);
}

#[tokio::test]
async fn external_and_dropped_table_manifests_are_readable() {
    let directory = create_directory_with_files(&[
        (
            &format_manifest_path("default/e%20x", 2),
            EXTERNAL_TABLE_MANIFEST,
        ),
        ("theirs/p=1/a", "1\n"),
        ("theirs/p=2/a", "2\n"),
        ("elsewhere/a", "3\n"),
        (
            &format_manifest_path("default/stock", 1),
            LISTING_TABLE_MANIFEST,
        ),
        ("stock.csv", "k\n7\n"),
        (
            &format_manifest_path("default/dropped", 1),
            LISTING_TABLE_MANIFEST,
        ),
        (&format_manifest_path("default/dropped", 2), VERSION_MARKER),
    ]);
    let ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM `e x`").await,
        ["2|2", "3|3"]
    );
    assert_eq!(query_rows(&ctx, "SELECT * FROM stock").await, ["7"]);
    assert_fails(&ctx, "SELECT * FROM dropped", "not found").await;
}

#[tokio::test]
async fn every_column_type_and_bucket_hash_deserializes() {
    let columns = "a BOOLEAN, b TINYINT, c SMALLINT, d BIGINT, e FLOAT, f DOUBLE, g DECIMAL(9,2),
                   h STRING, i CHAR(2), j BINARY, k TIMESTAMP, l TIMESTAMP_NTZ, m ARRAY<INT>,
                   n MAP<STRING, INT>, o STRUCT<x: INT>";
    let describe_script = format!("CREATE TABLE t ({columns}) USING parquet; DESCRIBE t");
    let expected = query_rows(&create_session(), &describe_script).await;
    for (format, scheme, hash) in [
        ("spark-parquet", "spark", "Spark's hash"),
        ("hive-parquet", "hive-v2", "version 2 hash"),
    ] {
        let manifest_json = ALL_TYPES_MANIFEST
            .replace("$FORMAT", format)
            .replace("$SCHEME", scheme);
        let directory =
            create_directory_with_files(&[(&format_manifest_path("default/t", 1), &manifest_json)]);
        let ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
        assert_eq!(query_rows(&ctx, "DESCRIBE t").await, expected);
        assert!(
            query_rows(&ctx, "DESCRIBE FORMATTED t")
                .await
                .concat()
                .contains(hash)
        );
    }
}

#[tokio::test]
async fn dropping_table_with_corrupt_manifest_preserves_data_files() {
    for corrupt_manifest in [
        &MANAGED_TABLE_MANIFEST[..100],
        r#"{"format_version": 1, "table": 7}"#,
    ] {
        let directory = create_directory_with_files(&[
            (&format_manifest_path("default/t", 4), corrupt_manifest),
            ("warehouse/t/a", "1\n"),
        ]);
        let warehouse = directory.path().join("warehouse");
        let ctx = open_warehouse_session(&warehouse).await;
        assert_fails(&ctx, "SELECT * FROM t", "4.json is corrupt").await;
        query_rows(&ctx, "DROP TABLE t").await;
        assert_fails(&ctx, "SELECT * FROM t", "not found").await;
        let create = "CREATE TABLE t (k INT) STORED AS TEXTFILE";
        assert_fails(&ctx, create, "already contains a").await;
        let location = directory.path().join("rescued");
        std::fs::rename(warehouse.join("t"), &location).unwrap();
        let recovery_script = format!(
            "{create} LOCATION '{}'; SELECT * FROM t",
            location.display()
        );
        assert_eq!(query_rows(&ctx, &recovery_script).await, ["1"]);
    }
}

#[tokio::test]
async fn newer_manifest_version_is_not_treated_as_corrupt() {
    let directory = create_directory_with_files(&[(
        &format_manifest_path("default/t", 1),
        r#"{"format_version": 2, "table": 7}"#,
    )]);
    let ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
    assert_fails(&ctx, "DROP TABLE t", "format version 2").await;
    assert!(
        !directory
            .path()
            .join(format_manifest_path("default/t", 2))
            .exists()
    );
}

#[tokio::test]
async fn location_with_password_is_rejected() {
    let (directory, ctx) = (tempdir().unwrap(), create_session());
    let warehouse = directory.path().join("warehouse");
    ctx.use_warehouse(warehouse.to_str().unwrap(), Keep::AllTables)
        .await
        .unwrap();
    for table in [
        "EXTERNAL TABLE t (k INT) STORED AS CSV",
        "TABLE t (k INT) USING parquet",
    ] {
        let create = format!("CREATE {table} LOCATION 'mock://user:secret@bucket/t'");
        assert_fails(&ctx, &create, "cannot contain a password").await;
    }
    assert!(!warehouse.exists());
}
