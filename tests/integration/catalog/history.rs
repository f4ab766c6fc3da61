//! Tables with many writes or columns.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use tempfile::tempdir;

use crate::support::{assert_fails, create_session, open_warehouse_session, query_rows};

/// Each run writes 20 files, which are sorted although the table declares no order.
const APPEND: &str = "INSERT INTO t SELECT value AS k FROM range(400) SORT BY k DESC";

fn get_latest_manifest_size(warehouse: &Path) -> u64 {
    let manifests = warehouse.join("_catalog/default/t/log").read_dir().unwrap();
    let latest = manifests.map(|entry| entry.unwrap().path()).max().unwrap();
    latest.metadata().unwrap().len()
}

#[tokio::test]
async fn manifest_stays_small_and_keeps_every_write_record() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(
        &ctx,
        "CREATE TABLE t (k BIGINT) USING parquet CLUSTERED BY (k) INTO 20 BUCKETS",
    )
    .await;
    let mut sizes = Vec::new();
    for _ in 0..32 {
        query_rows(&ctx, APPEND).await;
        sizes.push(get_latest_manifest_size(directory.path()));
    }
    assert!(sizes[31] < sizes[14] * 11 / 10, "{sizes:?}");

    let ctx = open_warehouse_session(directory.path()).await;
    for statement in [
        "ALTER TABLE t ADD COLUMNS (c INT)",
        "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t",
    ] {
        let description = query_rows(&ctx, &format!("{statement}; DESCRIBE FORMATTED t")).await;
        assert!(
            description.contains(&"Files Sorted By|k DESC|".into()),
            "{description:?}"
        );
    }
    let archives = directory.path().join("_catalog/default/t/writes");
    query_rows(&ctx, "INSERT INTO t VALUES (0, 0)").await;
    fs::remove_dir_all(archives).unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    assert_eq!(query_rows(&ctx, "SELECT count(k) FROM t").await, ["12801"]);
}

#[tokio::test]
async fn append_to_a_large_table_notices_a_file_of_another_engine() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(
        &ctx,
        "CREATE TABLE t (k BIGINT) CLUSTERED BY (k) INTO 20 BUCKETS",
    )
    .await;
    query_rows(&ctx, &[APPEND; 6].join(";")).await;
    fs::write(directory.path().join("t/000000_0"), (0..20).join("\n")).unwrap();
    assert_fails(&ctx, APPEND, "000000_0").await;
}

#[tokio::test]
async fn wide_select_lists_keep_their_values() {
    let ctx = create_session();
    let items = |format_item: fn(usize) -> String| (0..600).map(format_item).join(", ");
    let script = format!(
        "CREATE TABLE w USING parquet AS SELECT {} FROM range(3) WHERE value > 0;
         CREATE TABLE x USING parquet AS SELECT * FROM w WHERE c0 = 2;
         SELECT * FROM x",
        items(|index| format!("value + {index} AS c{index}"))
    );
    assert_eq!(query_rows(&ctx, &script).await, [(2..602).join("|")]);
    let query = format!(
        "SELECT {}, count(*) FROM w",
        items(|index| format!("{index} AS c{index}"))
    );
    assert_eq!(
        query_rows(&ctx, &query).await,
        [format!("{}|2", (0..600).join("|"))]
    );
}
