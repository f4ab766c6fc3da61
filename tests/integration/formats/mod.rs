//! ORC, CSV, JSON and nested text, with the rows that Spark 4.3 reads from the same files.

mod csv;
mod declarations;
mod json;
mod nested_text;
mod orc;

use datafusion::common::Result;
use datafusion::prelude::SessionContext;
use tempfile::TempDir;

use crate::support::{create_session, query_rows, query_sorted_rows, try_query_rows};

const LENIENT: &str = "TBLPROPERTIES ('mapjoin.unreadable.as.null'='true')";

/// Declares the table `t` on a directory whose only file has `contents`.
async fn create_file_table(
    declaration: &str,
    contents: impl AsRef<[u8]>,
) -> (SessionContext, TempDir) {
    let (ctx, directory) = (create_session(), tempfile::tempdir().unwrap());
    std::fs::write(directory.path().join("part-0"), contents).unwrap();
    let location = directory.path().display();
    query_rows(
        &ctx,
        &format!("CREATE TABLE t {declaration} LOCATION '{location}'"),
    )
    .await;
    (ctx, directory)
}

async fn read_file(declaration: &str, contents: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let (ctx, _directory) = create_file_table(declaration, contents).await;
    try_query_rows(&ctx, "SELECT * FROM t").await
}

async fn assert_reads(declaration: &str, contents: impl AsRef<[u8]>, expected: &[&str]) {
    let actual = read_file(declaration, contents)
        .await
        .map_err(|error| error.to_string());
    assert_eq!(actual.unwrap(), expected, "{declaration}");
}

async fn assert_read_fails(declaration: &str, contents: impl AsRef<[u8]>, message: &str) {
    let error = read_file(declaration, contents)
        .await
        .unwrap_err()
        .to_string();
    assert!(error.contains(message), "{declaration}: {error}");
}

/// Copies the rows of `t` to a new table with `clauses`, and asserts that they are read back.
async fn assert_round_trip(ctx: &SessionContext, clauses: &str) {
    let expected = query_sorted_rows(ctx, "SELECT * FROM t").await;
    let script = format!(
        "CREATE OR REPLACE TABLE copied {clauses} AS SELECT * FROM t; SELECT * FROM copied"
    );
    assert_eq!(query_sorted_rows(ctx, &script).await, expected, "{clauses}");
}
