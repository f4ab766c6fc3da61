//! Queries for which DataFusion without the extension returns incorrect results.

mod clauses;
mod joins;
mod optimizer_rules;
mod parquet_statistics;
mod subqueries;

use datafusion::common::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::{create_datafusion_session, format_rows, query_rows};

const CREATE_TABLES: &str = "
    CREATE TABLE t (v INT, k INT, g INT) AS VALUES (1, 1, 1), (2, 2, 1), (3, NULL, 1), (4, 2, 2), (5, NULL, 3);
    CREATE TABLE u (k INT, g INT) AS VALUES (1, 1), (NULL, 1), (1, 2)";

async fn create_session_with_tables() -> SessionContext {
    let ctx = create_datafusion_session();
    query_rows(&ctx, CREATE_TABLES).await;
    ctx
}

fn create_builtin_session() -> SessionContext {
    SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4))
}

/// Runs [`CREATE_TABLES`] and then `script` with `SessionContext::sql`, and returns the rows of the
/// last statement.
async fn run_sql(ctx: SessionContext, script: String) -> Result<String> {
    let mut batches = Vec::new();
    for statement in CREATE_TABLES.split(';').chain(script.split(';')) {
        batches = ctx.sql(statement).await?.collect().await?;
    }
    Ok(format_rows(&batches).join(" "))
}

/// Asserts that DataFusion without the extension fails, panics or returns rows other than
/// `expected`.
async fn assert_datafusion_is_incorrect(script: &str, expected: &str) {
    let result = tokio::spawn(run_sql(create_builtin_session(), script.to_owned())).await;
    assert!(
        !matches!(result, Ok(Ok(actual)) if actual == expected),
        "DataFusion now returns the expected result, so its workaround can be deleted: {script}"
    );
}

/// Asserts that `SessionContext::sql` returns `expected` with the extension, and not without it.
async fn assert_corrected(script: &str, expected: &str) {
    let actual = run_sql(create_datafusion_session(), script.to_owned()).await;
    assert_eq!(
        actual.unwrap_or_else(|error| error.to_string()),
        expected,
        "{script}"
    );
    assert_datafusion_is_incorrect(script, expected).await;
}
