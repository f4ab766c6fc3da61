//! Which concurrent writes conflict. Each session stands for a process.

use std::sync::Arc;

use arrow::array::{Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::future::try_join_all;
use tempfile::tempdir;

use crate::support::{open_warehouse_session, query_rows, query_sorted_rows, try_query_rows};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS t (k INT, p INT) USING parquet \
    OPTIONS (partitionOverwriteMode 'dynamic') PARTITIONED BY (p)";

/// A table with the one row `n = 0`. Reading it runs `script` in another session.
#[derive(Debug)]
struct InterleavingSource {
    schema: SchemaRef,
    warehouse: std::path::PathBuf,
    script: String,
}

impl PartitionStream for InterleavingSource {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (schema, warehouse, script) = (
            self.schema.clone(),
            self.warehouse.clone(),
            self.script.clone(),
        );
        let batch = futures::stream::once(async move {
            query_rows(&open_warehouse_session(&warehouse).await, &script).await;
            Ok(RecordBatch::try_new(
                schema,
                vec![Arc::new(Int32Array::from(vec![0]))],
            )?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batch))
    }
}

#[tokio::test]
async fn only_writes_that_depend_on_each_other_conflict() {
    let append = "INSERT INTO t SELECT n + 7, 1 FROM source";
    let overwrite = "INSERT OVERWRITE t SELECT n + 7, 1 FROM source";
    let fill = "INSERT OVERWRITE t PARTITION (p = 3) SELECT n + 7 FROM source";
    let copy = "INSERT OVERWRITE t PARTITION (p = 3) SELECT k FROM t WHERE p = 1 UNION ALL SELECT n FROM source";
    let many_appends = "INSERT INTO t VALUES (0, 2);".repeat(18) + "TRUNCATE t PARTITION (p = 2)";
    for (statement, concurrent_script, should_succeed, expected) in [
        (
            append,
            "INSERT INTO t VALUES (8, 1)",
            true,
            "1|1 2|2 7|1 8|1",
        ),
        (
            append,
            "INSERT OVERWRITE t VALUES (8, 1)",
            true,
            "2|2 7|1 8|1",
        ),
        (append, &many_appends, true, "1|1 7|1"),
        (
            append,
            "ALTER TABLE t ADD COLUMNS (c INT)",
            true,
            "1|1 2|2 7|1",
        ),
        (
            append,
            "ALTER TABLE t SET TBLPROPERTIES ('immutable'='true')",
            false,
            "1|1 2|2",
        ),
        (
            append,
            "CREATE OR REPLACE TABLE t USING parquet AS SELECT 8 k, 8 p",
            false,
            "8|8",
        ),
        (
            append,
            "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME TO t",
            false,
            "1|1 2|2",
        ),
        (
            overwrite,
            "INSERT OVERWRITE t VALUES (8, 2)",
            true,
            "7|1 8|2",
        ),
        (
            overwrite,
            "INSERT INTO t VALUES (8, 3)",
            true,
            "2|2 7|1 8|3",
        ),
        (
            overwrite,
            "INSERT OVERWRITE t VALUES (8, 1)",
            false,
            "2|2 8|1",
        ),
        (
            overwrite,
            "INSERT INTO t VALUES (8, 1)",
            false,
            "1|1 2|2 8|1",
        ),
        (fill, "INSERT INTO t VALUES (8, 3)", false, "1|1 2|2 8|3"),
        (
            copy,
            "INSERT INTO t VALUES (8, 2)",
            true,
            "0|3 1|1 1|3 2|2 8|2",
        ),
        (copy, "INSERT INTO t VALUES (8, 1)", false, "1|1 2|2 8|1"),
    ] {
        let directory = tempdir().unwrap();
        let ctx = open_warehouse_session(directory.path()).await;
        query_rows(
            &ctx,
            &format!("{CREATE_TABLE}; INSERT INTO t VALUES (1, 1), (2, 2)"),
        )
        .await;
        let schema = Arc::new(Schema::new(vec![Field::new("n", DataType::Int32, false)]));
        let source = InterleavingSource {
            schema: schema.clone(),
            warehouse: directory.path().into(),
            script: concurrent_script.into(),
        };
        let source = StreamingTable::try_new(schema, vec![Arc::new(source)]).unwrap();
        ctx.register_table("source", Arc::new(source)).unwrap();
        let result = try_query_rows(&ctx, statement).await;
        let description = format!("{statement} beside {concurrent_script}: {result:?}");
        assert_eq!(result.is_ok(), should_succeed, "{description}");
        let rows = query_sorted_rows(&ctx, "SELECT k, p FROM t").await;
        assert_eq!(rows.join(" "), expected, "{description}");
        let staged = directory.path().join("_catalog/default/t/staged");
        assert_eq!(staged.read_dir().unwrap().count(), 0, "{description}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_appends_and_partition_overwrites_all_succeed() {
    let directory = tempdir().unwrap();
    let writers = (1..=3).map(|writer| {
        let warehouse = directory.path().to_owned();
        tokio::spawn(async move {
            let ctx = open_warehouse_session(&warehouse).await;
            query_rows(&ctx, CREATE_TABLE).await;
            for k in 1..=8 {
                let script = format!(
                    "INSERT INTO t VALUES ({k}, 0); INSERT OVERWRITE t PARTITION (p = {writer}) VALUES ({k})"
                );
                query_rows(&ctx, &script).await;
            }
        })
    });
    try_join_all(writers).await.unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    let rows = query_sorted_rows(&ctx, "SELECT p, count(*), sum(k) FROM t GROUP BY p").await;
    assert_eq!(rows, ["0|24|108", "1|1|8", "2|1|8", "3|1|8"]);
}

#[tokio::test]
async fn commit_removes_the_staged_files_of_a_crashed_writer() {
    let directory = tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, CREATE_TABLE).await;
    let staged = directory.path().join("_catalog/default/t/staged");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let cases = [
        (format!("wa-{now}"), "_lock", false),
        (format!("wb-{now}"), "file", true),
        (format!("wc-{}", now - 8 * 86_400), "file", false),
        ("2-wd".into(), "file", false),
    ];
    for (name, file, _) in &cases {
        std::fs::create_dir_all(staged.join(name)).unwrap();
        std::fs::write(staged.join(name).join(file), "").unwrap();
    }
    query_rows(&ctx, "INSERT INTO t VALUES (1, 1)").await;
    for (name, _, should_remain) in cases {
        assert_eq!(staged.join(&name).exists(), should_remain, "{name}");
    }
}
