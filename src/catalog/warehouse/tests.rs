//! Tests of directory pruning, snapshot versions and the stored column types.

use std::fs;

use datafusion::common::Result;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use tempfile::tempdir;

use super::definition_v1::Stored;
use crate::{ColumnType, MapJoinContextExt, MapJoinExt};

async fn count_rows(ctx: &SessionContext, query: &str) -> Result<usize> {
    let batches = ctx.hiveql(query).await?.collect().await?;
    Ok(batches.iter().map(|batch| batch.num_rows()).sum())
}

#[tokio::test]
async fn a_single_scan_lists_only_the_selected_partition_directories() {
    let (root, ctx) = (tempdir().unwrap(), SessionContext::new().with_mapjoin());
    let write_file = |path: &str| {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "1\n").unwrap();
    };
    for directory in [
        "p=1/q=1", "P=01/q=2", "p=2/q=1", "p=3/q=1", "p=4/q=1", "p=5/q=1",
    ] {
        write_file(&format!("{directory}/000000_0"));
    }
    let location = root.path().display();
    let create = format!(
        "CREATE EXTERNAL TABLE t (k INT) PARTITIONED BY (p INT, q INT)
         STORED AS TEXTFILE LOCATION '{location}'"
    );
    ctx.hiveql(&create).await.unwrap();
    // Any listing that reaches this file fails, because it is not in a `q` partition.
    write_file("p=5/000000_0");

    for (predicate, expected_row_count) in [("p = 1", 2), ("p = 1 AND q = 2", 1), ("p = 9", 0)] {
        let query = format!("SELECT k FROM t WHERE {predicate}");
        assert_eq!(count_rows(&ctx, &query).await.unwrap(), expected_row_count);
    }
    let assert_lists_invalid_file = async |query| {
        let error = count_rows(&ctx, query).await.unwrap_err().to_string();
        assert!(
            error.contains("does not belong to any partition"),
            "{error}"
        );
    };
    assert_lists_invalid_file("SELECT k FROM t WHERE q = 2").await;
    assert_lists_invalid_file("SELECT k FROM t WHERE p = 1 UNION ALL SELECT k FROM t WHERE p = 2")
        .await;
    write_file("other/000000_0");
    assert_lists_invalid_file("SELECT k FROM t WHERE p = 1").await;
}

#[tokio::test]
async fn an_overwrite_rejects_a_scan_of_an_earlier_version() {
    let ctx = SessionContext::new().with_mapjoin();
    ctx.hiveql("CREATE TABLE t USING parquet AS SELECT 1 AS k")
        .await
        .unwrap();
    let (table, state) = (ctx.table_provider("t").await.unwrap(), ctx.state());
    let scan = table.scan(&state, None, &[], None).await.unwrap();
    ctx.hiveql("INSERT INTO t VALUES (2)").await.unwrap();

    let write = table.insert_into(&state, scan, InsertOp::Overwrite).await;
    let error = collect(write.unwrap(), ctx.task_ctx()).await.unwrap_err();
    assert!(
        error.to_string().contains("another writer changed"),
        "{error}"
    );
    assert_eq!(count_rows(&ctx, "SELECT k FROM t").await.unwrap(), 2);
}

#[tokio::test]
async fn a_location_that_cannot_be_created_is_an_error() {
    let (root, ctx) = (tempdir().unwrap(), SessionContext::new().with_mapjoin());
    fs::write(root.path().join("file"), "").unwrap();
    let location = root.path().join("file/t").display().to_string();
    let create = format!("CREATE EXTERNAL TABLE t (k INT) STORED AS PARQUET LOCATION '{location}'");
    let error = count_rows(&ctx, &create).await.unwrap_err().to_string();
    assert!(error.contains("cannot create the location"), "{error}");
}

#[test]
fn column_types_keep_their_version_1_json() {
    let json = concat!(
        r#"["boolean","tinyint","smallint","int","bigint","float","double",{"decimal":[9,2]},"#,
        r#""string",{"varchar":5},{"char":3},"binary","date","timestamp","timestamp_ntz","#,
        r#"{"array":"int"},{"map":["string","date"]},{"struct":[["a","int"]]}]"#,
    );
    let types = Vec::<ColumnType>::from_json(serde_json::from_str(json).unwrap());
    assert_eq!(
        types,
        serde_json::from_str::<Vec<ColumnType>>(json).unwrap()
    );
    assert_eq!(serde_json::to_string(&types.into_json()).unwrap(), json);
}
