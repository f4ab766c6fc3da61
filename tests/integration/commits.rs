//! Writes are atomic under store failures, crashes and concurrent writers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use async_trait::async_trait;
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::{Itertools, iproduct};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;

use crate::support::{
    assert_fails, create_session, open_warehouse_session, query_rows, query_sorted_rows,
    try_query_rows,
};

/// The failure to inject at one mutation of the store.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// This mutation and all later ones fail.
    Crash,
    /// Only this mutation fails, as on a full disk.
    RequestFailed,
    /// The mutation is applied, but returns an error.
    ResponseLost,
}

/// An object store that injects `fault` at one mutation. Like S3, it renames by copy and delete.
#[derive(Clone, Debug)]
struct FaultInjectingStore {
    inner: Arc<InMemory>,
    fault: Fault,
    mutations_until_fault: Arc<AtomicIsize>,
    /// The get and list requests received so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl FaultInjectingStore {
    fn new(inner: &Arc<InMemory>, fault: Fault, mutation_index: isize) -> Self {
        Self {
            inner: inner.clone(),
            fault,
            mutations_until_fault: Arc::new(mutation_index.into()),
            requests: Arc::default(),
        }
    }

    fn record_request(&self, request: &str, path: Option<&Path>) {
        let name = path.and_then(Path::filename).unwrap_or_default();
        self.requests.lock().push(format!("{request} {name}"));
    }

    async fn apply_mutation<T>(&self, mutation: impl Future<Output = Result<T>>) -> Result<T> {
        match (
            self.mutations_until_fault.fetch_sub(1, Ordering::SeqCst),
            self.fault,
        ) {
            (1.., _) | (..0, Fault::RequestFailed | Fault::ResponseLost) => return mutation.await,
            (0, Fault::ResponseLost) => drop(mutation.await),
            _ => {}
        }
        Err(object_store::Error::Generic {
            store: "faulty",
            source: "injected fault".into(),
        })
    }
}

impl fmt::Display for FaultInjectingStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for FaultInjectingStore {
    async fn put_opts(
        &self,
        path: &Path,
        bytes: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.apply_mutation(self.inner.put_opts(path, bytes, options))
            .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.apply_mutation(self.inner.put_multipart_opts(path, options))
            .await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.apply_mutation(self.inner.copy_opts(from, to, options))
            .await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let deletes = paths
            .zip(stream::repeat(self.clone()))
            .then(async |(path, store)| {
                let path = path?;
                store
                    .apply_mutation(store.inner.delete(&path))
                    .await
                    .map(|()| path)
            });
        deletes.boxed()
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.record_request("get", Some(path));
        self.inner.get_opts(path, options).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.record_request("list", prefix);
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.record_request("list", prefix);
        self.inner.list_with_delimiter(prefix).await
    }
}

/// Opens a session with no cached state on `store`, which simulates a new process.
async fn open_session(store: Arc<dyn ObjectStore>) -> SessionContext {
    let ctx = create_session();
    ctx.register_object_store(&"mock://bucket".parse().unwrap(), store);
    ctx.use_warehouse("mock://bucket/warehouse", Keep::HiveTables)
        .await
        .unwrap();
    ctx
}

/// Returns the sorted rows of `t`, or `None` if the table does not exist.
async fn read_table_rows(ctx: &SessionContext) -> Option<Vec<String>> {
    match try_query_rows(ctx, "SELECT * FROM t").await {
        Ok(rows) => Some(rows.into_iter().sorted().collect()),
        Err(error) if error.to_string().contains("t' not found") => None,
        Err(error) => panic!("{error}"),
    }
}

/// Counts the data files that another engine would find by listing the directories.
async fn count_visible_files(store: &InMemory) -> usize {
    let files: Vec<_> = store.list(None).try_collect().await.unwrap();
    files
        .iter()
        .filter(|file| !file.location.as_ref().contains("/_"))
        .count()
}

/// Runs `setup`, then injects each [`Fault`] at each mutation of `statement`, and asserts that the
/// table has either its old or its new rows.
async fn assert_atomic_under_faults(setup: &str, statement: &str) {
    let initial_store = Arc::new(InMemory::new());
    let ctx = open_session(initial_store.clone()).await;
    query_rows(&ctx, setup).await;
    let old_rows = read_table_rows(&ctx).await;
    let final_store = Arc::new(initial_store.fork());
    let ctx = open_session(final_store.clone()).await;
    query_rows(&ctx, statement).await;
    let new_rows = read_table_rows(&ctx).await;

    let mut outcomes = Vec::new();
    for fault in [Fault::Crash, Fault::RequestFailed, Fault::ResponseLost] {
        for mutation_index in 0.. {
            let inner = Arc::new(initial_store.fork());
            let faulty_store = Arc::new(FaultInjectingStore::new(&inner, fault, mutation_index));
            let result = try_query_rows(&open_session(faulty_store.clone()).await, statement).await;
            if faulty_store.mutations_until_fault.load(Ordering::SeqCst) >= 0 {
                assert!(result.is_ok() && mutation_index > 0);
                break;
            }
            let description = format!("{fault:?} at mutation {mutation_index} of {statement}");
            let ctx = open_session(inner.clone()).await;
            let actual = read_table_rows(&ctx).await;
            assert!(
                actual == new_rows || actual == old_rows && result.is_err(),
                "{description}: {actual:?}"
            );
            outcomes.push(actual == new_rows);
            if actual != new_rows {
                query_rows(&ctx, statement).await;
                assert_eq!(
                    read_table_rows(&ctx).await,
                    new_rows,
                    "{description}, after a retry"
                );
            }
            // The next write reads the table and completes the pending changes.
            let next_statement = match new_rows {
                Some(_) => "INSERT OVERWRITE TABLE t SELECT * FROM t",
                None => "CREATE TABLE t (k INT) USING parquet; DROP TABLE t",
            };
            query_rows(&ctx, next_statement).await;
            assert_eq!(
                read_table_rows(&ctx).await,
                new_rows,
                "{description}, then {next_statement}"
            );
            let expected_file_count = match new_rows {
                Some(_) => query_rows(&ctx, "CHECK TABLE t").await.len(),
                None => 0,
            };
            assert_eq!(
                count_visible_files(&inner).await,
                expected_file_count,
                "{description}"
            );
        }
    }
    assert!(old_rows == new_rows || outcomes.contains(&true) && outcomes.contains(&false));
}

const COLUMNS: &str = "(k INT, p INT) USING parquet OPTIONS (partitionOverwriteMode 'dynamic') \
    PARTITIONED BY (p) CLUSTERED BY (k) INTO 2 BUCKETS";
const INSERT_ROWS: &str = "INSERT INTO t VALUES (1, 1), (2, 1), (3, 2)";

fn format_managed_table_setup() -> String {
    format!("CREATE TABLE t {COLUMNS}; {INSERT_ROWS}")
}

#[tokio::test]
async fn interrupted_insert_is_atomic() {
    assert_atomic_under_faults(
        &format_managed_table_setup(),
        "INSERT INTO t VALUES (4, 1), (5, 3)",
    )
    .await;
}

#[tokio::test]
async fn interrupted_self_overwrite_is_atomic() {
    assert_atomic_under_faults(
        &format_managed_table_setup(),
        "INSERT OVERWRITE TABLE t SELECT k + 10, p FROM t",
    )
    .await;
}

#[tokio::test]
async fn interrupted_external_table_overwrite_is_atomic() {
    let setup =
        format!("CREATE TABLE t {COLUMNS} LOCATION 'mock://bucket/external'; {INSERT_ROWS}");
    assert_atomic_under_faults(&setup, "INSERT OVERWRITE TABLE t VALUES (7, 1)").await;
}

#[tokio::test]
async fn interrupted_create_table_as_is_atomic() {
    for location in ["", "LOCATION 'mock://bucket/external'"] {
        let create = format!("CREATE TABLE t USING parquet {location} AS SELECT 1 AS k");
        assert_atomic_under_faults("SELECT 1", &create).await;
    }
}

#[tokio::test]
async fn interrupted_compaction_is_atomic() {
    assert_atomic_under_faults(
        &format!("{}; {INSERT_ROWS}", format_managed_table_setup()),
        "ALTER TABLE t PARTITION (p = 2) COMPACT",
    )
    .await;
}

#[tokio::test]
async fn interrupted_drop_is_atomic() {
    for statement in ["DROP TABLE t", "ALTER TABLE t DROP PARTITION (p = 1)"] {
        assert_atomic_under_faults(&format_managed_table_setup(), statement).await;
    }
}

#[tokio::test]
async fn interrupted_add_columns_is_atomic() {
    let statement = "ALTER TABLE t ADD COLUMNS (c INT)";
    assert_atomic_under_faults(&format_managed_table_setup(), statement).await;
}

#[tokio::test]
async fn interrupted_rename_leaves_the_rows_under_exactly_one_name() {
    let initial_store = Arc::new(InMemory::new());
    let ctx = open_session(initial_store.clone()).await;
    query_rows(&ctx, &format_managed_table_setup()).await;
    let (expected, rename) = (read_table_rows(&ctx).await, "ALTER TABLE t RENAME TO u");
    let file_count = count_visible_files(&initial_store).await;
    for fault in [Fault::Crash, Fault::RequestFailed, Fault::ResponseLost] {
        for mutation_index in 0.. {
            let inner = Arc::new(initial_store.fork());
            let faulty_store = Arc::new(FaultInjectingStore::new(&inner, fault, mutation_index));
            let result = try_query_rows(&open_session(faulty_store.clone()).await, rename).await;
            let ctx = open_session(inner.clone()).await;
            let description = format!("{fault:?} at mutation {mutation_index}");
            assert_eq!(
                query_rows(&ctx, "SHOW TABLES").await.len(),
                1,
                "{description}"
            );
            if let rows @ Some(_) = read_table_rows(&ctx).await {
                assert!(rows == expected && result.is_err(), "{description}");
                query_rows(&ctx, rename).await;
            }
            query_rows(&ctx, "ALTER TABLE u RENAME TO t").await;
            assert_eq!(read_table_rows(&ctx).await, expected, "{description}");
            assert_eq!(
                count_visible_files(&inner).await,
                file_count,
                "{description}"
            );
            if faulty_store.mutations_until_fault.load(Ordering::SeqCst) >= 0 {
                break;
            }
        }
    }
}

#[tokio::test]
async fn append_to_a_large_table_does_not_list_it() {
    let store = FaultInjectingStore::new(&Arc::default(), Fault::RequestFailed, isize::MAX);
    let ctx = open_session(Arc::new(store.clone())).await;
    let script = format!(
        "CREATE TABLE t {COLUMNS}; INSERT INTO t SELECT value, value FROM range(70); {INSERT_ROWS}"
    );
    query_rows(&ctx, &script).await;
    store.requests.lock().clear();
    query_rows(&ctx, &[INSERT_ROWS; 2].join(";")).await;
    assert!(!store.requests.lock().contains(&"list t".into()));
    assert_eq!(query_rows(&ctx, "SELECT count(*) FROM t").await, ["79"]);
    assert!(store.requests.lock().contains(&"list t".into()));
}

#[tokio::test]
async fn failed_write_leaves_no_files() {
    let store = Arc::new(InMemory::new());
    let ctx = open_session(store.clone()).await;
    query_rows(
        &ctx,
        "CREATE TABLE t (k BIGINT) USING parquet; INSERT INTO t VALUES (1)",
    )
    .await;
    let initial_object_count = store.list(None).count().await;
    // A division by zero fails only in this dialect.
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    let failing_query = "SELECT 1 / (i - 30000) FROM generate_series(1, 30000) AS g(i)";
    assert_fails(
        &ctx,
        &format!("INSERT OVERWRITE TABLE t {failing_query}"),
        "zero",
    )
    .await;
    assert_fails(
        &ctx,
        &format!("CREATE OR REPLACE TABLE t USING parquet AS {failing_query}"),
        "zero",
    )
    .await;
    assert_eq!(query_rows(&ctx, "SELECT * FROM t").await, ["1"]);
    assert_eq!(store.list(None).count().await, initial_object_count);
}

#[tokio::test]
async fn overwrite_conflicts_with_concurrent_insert() {
    let store = Arc::new(InMemory::new());
    let (first_ctx, second_ctx) = (open_session(store.clone()).await, open_session(store).await);
    query_rows(&first_ctx, &format_managed_table_setup()).await;
    let overwrite = first_ctx
        .sql("INSERT OVERWRITE t SELECT k + 10, p FROM default.t")
        .await
        .unwrap();
    let overwrite = overwrite.create_physical_plan().await.unwrap();
    query_rows(&second_ctx, "INSERT INTO t VALUES (4, 1)").await;
    let error = collect(overwrite, first_ctx.task_ctx()).await.unwrap_err();
    assert!(error.to_string().contains("another writer"), "{error}");
    assert_eq!(
        query_sorted_rows(&first_ctx, "SELECT k FROM t").await,
        ["1", "2", "3", "4"]
    );
}

#[tokio::test]
async fn unchanged_manifest_is_cached() {
    for (location, expected) in [
        ("", "list log, list log, list t, list log"),
        (
            "LOCATION 'mock://bucket/external'",
            "list log, list log, list external, list log, list log",
        ),
    ] {
        let store = Arc::new(FaultInjectingStore::new(
            &Arc::default(),
            Fault::RequestFailed,
            isize::MAX,
        ));
        let ctx = open_session(store.clone()).await;
        let query = "SELECT k FROM t";
        query_rows(
            &ctx,
            &format!("CREATE TABLE t {COLUMNS} {location}; {INSERT_ROWS}; {query}"),
        )
        .await;
        store.requests.lock().clear();
        query_rows(&ctx, query).await;
        let mut requests = store.requests.lock();
        requests.retain(|request| !request.ends_with(".parquet"));
        assert_eq!(requests.join(", "), expected);
    }
}

#[tokio::test]
async fn changes_by_another_process_are_visible_to_next_query() {
    for is_external in [false, true] {
        let directory = tempfile::tempdir().unwrap();
        let (warehouse, external_directory) = (
            directory.path().join("warehouse"),
            directory.path().join("external"),
        );
        let (data_directory, location) = match is_external {
            true => (
                external_directory.clone(),
                format!("LOCATION '{}'", external_directory.display()),
            ),
            false => (warehouse.join("t"), String::new()),
        };
        let (reader, writer) = (
            open_warehouse_session(&warehouse).await,
            open_warehouse_session(&warehouse).await,
        );
        let format_create_table = |column| {
            format!("CREATE TABLE t STORED AS TEXTFILE {location} AS SELECT 1 AS {column}")
        };
        let assert_reader_rows = async |query, expected: &[&str]| {
            for _ in 0..2 {
                assert_eq!(query_sorted_rows(&reader, query).await, expected);
            }
        };
        query_rows(&writer, &format_create_table("k")).await;
        assert_reader_rows("SELECT k FROM t", &["1"]).await;

        // The new manifests have the same version numbers and sizes as the old ones.
        std::fs::rename(&data_directory, directory.path().join("old data")).unwrap();
        std::fs::rename(&warehouse, directory.path().join("old warehouse")).unwrap();
        query_rows(&writer, &format_create_table("j")).await;
        assert_reader_rows("SELECT j FROM t", &["1"]).await;

        query_rows(&writer, "INSERT OVERWRITE TABLE t VALUES (2)").await;
        assert_reader_rows("SELECT j FROM t", &["2"]).await;
        std::fs::write(data_directory.join("added"), "3").unwrap();
        assert_reader_rows("SELECT j FROM t", &["2", "3"]).await;
        std::fs::create_dir(data_directory.join("nested")).unwrap();
        std::fs::write(data_directory.join("nested/added"), "4").unwrap();
        assert_reader_rows("SELECT j FROM t", &["2", "3", "4"]).await;
        query_rows(&writer, "DROP TABLE t").await;
        assert_fails(&reader, "SELECT j FROM t", "not found").await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_writes_lose_no_rows_and_reads_are_consistent() {
    let directory = tempfile::tempdir().unwrap();
    let reader = open_warehouse_session(directory.path()).await;
    query_rows(
        &reader,
        "CREATE TABLE t (k INT, w INT) USING parquet CLUSTERED BY (k) INTO 4 BUCKETS",
    )
    .await;
    let mut writers = Vec::new();
    for writer_index in 0..3 {
        let ctx = open_warehouse_session(directory.path()).await;
        writers.push(tokio::spawn(async move {
            let mut committed = Vec::new();
            for write_id in (0..12).map(|n| writer_index * 100 + n) {
                let insert = format!(
                    "INSERT INTO t SELECT i, {write_id} FROM generate_series(1, 20) AS g(i)"
                );
                query_rows(&ctx, &insert).await;
                committed.push(format!("{write_id}|20"));
                if write_id % 4 == 0 {
                    try_query_rows(&ctx, "INSERT OVERWRITE TABLE t SELECT * FROM t")
                        .await
                        .ok();
                }
            }
            committed
        }));
    }
    let count_query = "SELECT w, count(k) FROM t GROUP BY w";
    while writers.iter().any(|writer| !writer.is_finished()) {
        let actual = try_query_rows(&reader, count_query)
            .await
            .unwrap_or_default();
        assert!(actual.iter().all(|row| row.ends_with("|20")), "{actual:?}");
    }
    let committed = futures::future::try_join_all(writers)
        .await
        .unwrap()
        .concat();
    assert!(!committed.is_empty());
    assert_eq!(
        query_sorted_rows(&reader, count_query).await,
        committed.into_iter().sorted().collect_vec()
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_inserts_in_one_session_are_serialized() {
    let directory = tempfile::tempdir().unwrap();
    let ctx = open_warehouse_session(directory.path()).await;
    query_rows(&ctx, "CREATE TABLE t (k INT, p INT) USING parquet").await;
    let inserts = iproduct!(0..10, 0..2).map(|(k, p)| format!("INSERT INTO t VALUES ({k}, {p})"));
    futures::future::join_all(
        inserts
            .collect_vec()
            .iter()
            .map(|insert| query_rows(&ctx, insert)),
    )
    .await;
    assert_eq!(
        query_rows(&ctx, "SELECT count(*), sum(k) FROM t").await,
        ["20|90"]
    );
}

#[cfg(feature = "cli")]
#[test]
fn killed_shell_leaves_consistent_table_version() {
    use std::process::Stdio;
    use std::time::Duration;

    use crate::support::{build_shell_command, run_shell};

    let directory = tempfile::tempdir().unwrap();
    let create = "CREATE TABLE t USING parquet CLUSTERED BY (k) INTO 32 BUCKETS \
                  AS SELECT i AS k, 0 AS version FROM generate_series(1, 500) AS g(i)";
    assert_eq!(run_shell(directory.path(), &["-c", create]).status, Some(0));
    let overwrites = ["INSERT OVERWRITE TABLE t SELECT k, version + 1 FROM t"; 200];
    let log_directory = directory.path().join("warehouse/_catalog/default/t/log");
    let get_latest_manifest = || {
        log_directory
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().file_name())
            .max()
    };
    for delay_ms in [0, 1, 2, 4, 8, 16, 32, 64] {
        let (previous_manifest, mut command) =
            (get_latest_manifest(), build_shell_command(directory.path()));
        let mut writer = command
            .arg("-c")
            .args(overwrites)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while get_latest_manifest() == previous_manifest {
            assert!(
                writer.try_wait().unwrap().is_none(),
                "the shell exited before it committed a new version"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(delay_ms));
        writer.kill().unwrap();
        writer.wait().unwrap();
        let query = "SELECT count(k), sum(k), count(DISTINCT version) FROM t";
        let output = run_shell(directory.path(), &["--format", "csv", "-c", query]);
        assert!(output.stdout.contains("\n500,125250,1\n"), "{output:?}");
    }
}
