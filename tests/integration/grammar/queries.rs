//! Queries, checked against rows that Spark returned.

use itertools::Itertools;

use crate::support::{
    assert_fails, check_blocks, create_session, query_sorted_rows, try_query_rows,
};

#[tokio::test]
async fn queries_match_spark() {
    check_blocks(include_str!("queries.sql")).await;
}

#[tokio::test]
async fn jobs_match_spark() {
    check_blocks(include_str!("jobs.sql")).await;
}

#[tokio::test]
async fn forms_that_only_hive_has_are_accepted() {
    let ctx = create_session();
    let tables =
        "WITH a AS (SELECT 1 AS k, array(1, 2) AS xs), b AS (SELECT 2 AS k, array(1, 3) AS xs)";
    for (query, expected) in [
        (
            "SELECT x, b.k FROM a LATERAL VIEW explode(a.xs) e AS x LEFT JOIN b ON x = b.k",
            &["1|NULL", "2|2"][..],
        ),
        (
            "SELECT a.k, x FROM a LEFT JOIN b LATERAL VIEW explode(b.xs) e AS x ON x = a.k + 2",
            &["1|3"],
        ),
        (
            "SELECT s._c1 FROM (SELECT k, count(*) + 4 FROM a GROUP BY k) s",
            &["5"],
        ),
        (
            "SELECT column1 FROM VALUES (7), (8) ORDER BY 1 LIMIT 1, 1",
            &["8"],
        ),
        (
            "SELECT parse_url_tuple('http://h/p?k=1', 'HOST', 'QUERY:k', 'REF')",
            &["h|1|NULL"],
        ),
    ] {
        assert_eq!(
            query_sorted_rows(&ctx, &format!("{tables} {query}")).await,
            expected,
            "{query}"
        );
    }
}

#[tokio::test]
async fn unsupported_constructs_are_named_on_one_line() {
    let ctx = create_session();
    query_sorted_rows(&ctx, "CREATE TEMPORARY VIEW t AS SELECT 1 AS a").await;
    for (statement, message) in [
        (
            "SELECT * FROM t LATERAL VIEW my_udtf(a) e AS x",
            "the generator my_udtf is not supported",
        ),
        (
            "SELECT * FROM t LATERAL VIEW explode(a) e AS x",
            "explode requires an array or a map",
        ),
        (
            "SELECT * FROM t LATERAL VIEW",
            "requires a call of a generator",
        ),
        (
            "SELECT posexplode(array(a)) AS x FROM t",
            "returns 2 column(s), but has 1",
        ),
        ("SELECT explode(array(a)) + 1 FROM t", "cannot be nested"),
        ("SELECT stack(0, a) FROM t", "must be an integer from 1"),
        ("SELECT random() AS r, r - r", "lateral alias r"),
        (
            "SELECT count(DISTINCT *) FROM t",
            "count(DISTINCT *) is not supported",
        ),
        (
            "SELECT * FROM t PIVOT (abs(a) FOR a IN (1))",
            "requires an aggregate function",
        ),
        ("SELECT TRANSFORM(a) USING 'cat' AS x FROM t", "TRANSFORM"),
        (
            "CREATE TEMPORARY FUNCTION f AS 'org.example.F'",
            "Java UDFs",
        ),
        ("dfs -ls /", "the command dfs"),
        (
            "SELECT * FROM t ASOF JOIN t u MATCH_CONDITION (t.a > u.a)",
            "JOIN operator AS OF",
        ),
        (
            "SELECT * FROM JSON_TABLE('[]', '$' COLUMNS (a INT PATH '$')) j",
            "JSON TABLE is not supported",
        ),
        (
            "GRANT SELECT ON t TO someone",
            "the statement GRANT SELECT ON is not supported",
        ),
    ] {
        let error = try_query_rows(&ctx, statement)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(message) && error.len() < 200 && !error.contains('\n'),
            "{error}"
        );
    }
    let items = (0..40)
        .map(|index| format!("c{index} + c{index} AS c{}", index + 1))
        .join(", ");
    assert_fails(
        &ctx,
        &format!("SELECT a AS c0, {items} FROM t"),
        "too large",
    )
    .await;
}
