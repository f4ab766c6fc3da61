//! The `hive` dialect's literals, operators, casts and coercions, and its boundary with DataFusion's.

mod boundaries;
mod tables;

use crate::support::{assert_fails, check_blocks, create_session};

#[tokio::test]
async fn literals_match_spark() {
    check_blocks(include_str!("literals.sql")).await;
}

#[tokio::test]
async fn casts_match_spark() {
    check_blocks(include_str!("casts.sql")).await;
}

#[tokio::test]
async fn operators_match_spark() {
    check_blocks(include_str!("operators.sql")).await;
}

#[tokio::test]
async fn invalid_expressions_are_rejected() {
    let ctx = create_session();
    for (query, message) in [
        (
            "SELECT \"k\" FROM (SELECT 1 AS k) t",
            "write 'k' for the string, or `k` for the column",
        ),
        ("SELECT 1 AS k ORDER BY \"k\"", "\"k\" is ambiguous"),
        ("SELECT 128Y", "128Y is out of range"),
        ("SELECT DATE '2023-02-29'", "not a valid DATE literal"),
        (
            "SELECT DATE '2024-03-01' = 1",
            "= does not apply to DATE and INT",
        ),
        ("SELECT CAST(1 AS DATE)", "cannot cast INT to DATE"),
        ("SELECT CAST(1 AS DECIMAL(2, 3))", "not a valid type"),
        (
            "SELECT true UNION ALL SELECT 'a'",
            "incompatible types BOOLEAN and STRING",
        ),
        (
            "SELECT CAST(INTERVAL 2 HOURS AS INT)",
            "CAST of INTERVAL '2 HOUR'",
        ),
        ("SELECT CAST('today' AS DATE)", "special date 'today'"),
        ("SET TIME ZONE 'Mars/Olympus'", "expected a time zone id"),
        ("SET mapjoin.dialect=presto", "expected hive or datafusion"),
    ] {
        assert_fails(&ctx, query, message).await;
    }
}
