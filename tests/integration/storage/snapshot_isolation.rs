//! A query reads a single version of each table, and a commit's outcome is reported correctly.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

use super::Fixture;
use crate::support::{create_session, query_rows, query_sorted_rows};

#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    /// After a commit is stored. The store then returns an error, as if the response had been lost.
    Commit,
    /// After the first read of a Parquet file.
    DataRead,
}

/// An object store that runs `action`, which simulates a second process, at the first `trigger`.
struct InterleavedStore {
    inner: Arc<InMemory>,
    trigger: Trigger,
    action: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl InterleavedStore {
    /// Runs the pending action if `event` is the trigger. Returns whether this call ran it.
    async fn run_action(&self, event: Trigger) -> bool {
        let action = self.action.lock().take_if(|_| event == self.trigger);
        futures::future::OptionFuture::from(action.map(tokio::spawn))
            .await
            .map(std::result::Result::unwrap)
            .is_some()
    }
}

impl fmt::Debug for InterleavedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InterleavedStore")
    }
}

impl fmt::Display for InterleavedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for InterleavedStore {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let is_commit = options.mode == PutMode::Create;
        let result = self
            .inner
            .put_opts(path, bytes.clone(), options.clone())
            .await;
        match is_commit && self.run_action(Trigger::Commit).await {
            // Simulates the client's retry after a lost response.
            true => self.inner.put_opts(path, bytes, options).await,
            false => result,
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let result = self.inner.get_opts(path, options).await;
        if path.extension() == Some("parquet") {
            self.run_action(Trigger::DataRead).await;
        }
        result
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }
}

async fn open_session(store: Arc<dyn ObjectStore>) -> SessionContext {
    let ctx = create_session();
    ctx.register_object_store(&"mock://bucket".parse().unwrap(), store);
    ctx.use_warehouse("mock://bucket/warehouse", Keep::HiveTables)
        .await
        .unwrap();
    ctx
}

/// Opens a session whose table `t` contains the value 1. At `trigger`, another session inserts 3.
async fn open_interleaved_session(trigger: Trigger) -> SessionContext {
    let inner = Arc::new(InMemory::new());
    // The marker that S3's console creates for an empty directory.
    inner
        .put(&"warehouse".into(), PutPayload::new())
        .await
        .unwrap();
    let other_session = open_session(inner.clone()).await;
    query_rows(
        &other_session,
        "CREATE TABLE t USING parquet AS SELECT 1 AS k",
    )
    .await;
    let action =
        Box::pin(async move { drop(query_rows(&other_session, "INSERT INTO t VALUES (3)").await) });
    open_session(Arc::new(InterleavedStore {
        inner,
        trigger,
        action: Mutex::new(Some(action)),
    }))
    .await
}

#[tokio::test]
async fn commit_with_a_lost_response_succeeds() {
    let ctx = open_interleaved_session(Trigger::Commit).await;
    assert_eq!(
        query_sorted_rows(&ctx, "INSERT INTO t VALUES (2); SELECT * FROM t").await,
        ["1", "2", "3"]
    );
}

#[tokio::test]
async fn all_scans_of_a_table_read_one_version() {
    let ctx = open_interleaved_session(Trigger::DataRead).await;
    // DataFusion plans the subquery before it plans the other scans.
    let script = "CREATE VIEW v AS SELECT * FROM t;
        SELECT (SELECT sum(k) FROM t), k FROM (SELECT k FROM default.t UNION ALL SELECT k FROM v)";
    assert_eq!(query_rows(&ctx, script).await, ["1|1", "1|1"]);
    assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM t").await, ["1", "3"]);
}

#[tokio::test]
async fn overwrite_that_reads_its_table_in_a_subquery_loses_no_row() {
    let ctx = open_interleaved_session(Trigger::DataRead).await;
    crate::support::assert_fails(
        &ctx,
        "INSERT OVERWRITE TABLE t SELECT (SELECT sum(k) FROM t)",
        "another writer",
    )
    .await;
    assert_eq!(query_sorted_rows(&ctx, "SELECT * FROM t").await, ["1", "3"]);
}

#[tokio::test]
async fn object_replaced_after_planning_is_an_error() {
    for (format, declaration) in [
        ("PARQUET", "TABLE t (k BIGINT) USING parquet"),
        ("PARQUET", "EXTERNAL TABLE t STORED AS PARQUET"),
        ("CSV", "EXTERNAL TABLE t STORED AS CSV"),
    ] {
        let ctx = open_session(Arc::new(InMemory::new())).await;
        let format_copy_statement = |value| {
            format!(
                "COPY (SELECT {value} AS k) TO 'mock://bucket/t/a.{}' STORED AS {format}",
                format.to_lowercase()
            )
        };
        query_rows(
            &ctx,
            &format!(
                "{}; CREATE {declaration} LOCATION 'mock://bucket/t/'",
                format_copy_statement(1)
            ),
        )
        .await;
        let plan = ctx
            .sql("SELECT k + 1 FROM t")
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        query_rows(&ctx, &format_copy_statement(2)).await;
        let error = collect(plan, ctx.task_ctx()).await.unwrap_err().to_string();
        assert!(error.contains("precondition"), "{declaration}: {error}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn rewrite_with_same_size_and_mtime_invalidates_cache() {
    let fixture = Fixture::new().await;
    let script = "CREATE TABLE t (k BIGINT) CLUSTERED BY (k) INTO 2 BUCKETS STORED AS PARQUET LOCATION '$ROOT/data'
        TBLPROPERTIES ('bucketing_version'='1'); SELECT count(*), max(k) FROM t WHERE k = 5";
    fixture
        .write_parquet("data/000000_0", "SELECT 2 AS k")
        .await;
    assert_eq!(fixture.query_rows(script).await, ["0|NULL"]);
    let path = fixture.create_path("data/000000_0");
    let modified = path.metadata().unwrap().modified().unwrap();
    fixture
        .write_parquet("data/000000_0", "SELECT 5 AS k")
        .await;
    std::fs::File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_modified(modified)
        .unwrap();
    assert_eq!(
        fixture
            .query_rows("SELECT count(*) FROM t WHERE k = 5")
            .await,
        ["1"]
    );
    assert_eq!(fixture.query_rows("SELECT max(k) FROM t").await, ["5"]);
}
