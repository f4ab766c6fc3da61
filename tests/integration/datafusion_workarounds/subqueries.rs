//! Subqueries and `LATERAL`.

use itertools::Itertools;

use super::create_session_with_tables;
use crate::support::{
    assert_fails, explain_plan, list_join_operators, query_rows, query_sorted_rows,
};

/// Asserts that each condition selects the expected rows of `t`, given as their concatenated `v`
/// values.
async fn assert_selected_rows(cases: &[(&str, &str)]) {
    let ctx = create_session_with_tables().await;
    for (condition, expected) in cases {
        let actual = query_sorted_rows(&ctx, &format!("SELECT v FROM t WHERE {condition}")).await;
        assert_eq!(actual.concat(), *expected, "{condition}");
    }
}

#[tokio::test]
async fn in_subquery_uses_three_valued_logic() {
    assert_selected_rows(&[
        ("v < 2 OR k NOT IN (SELECT k FROM u)", "1"),
        ("NOT (v < 2 OR k IN (SELECT k FROM u))", ""),
        ("v < 2 OR k NOT IN (SELECT k FROM u WHERE g = 2)", "124"),
        ("v < 2 OR k NOT IN (SELECT k FROM u WHERE g = 9)", "12345"),
        ("(k IN (SELECT k FROM u)) IS NULL", "2345"),
        ("(k IN (SELECT k FROM u WHERE g = 2)) = false", "24"),
        (
            "CASE WHEN k NOT IN (SELECT k FROM u) THEN true ELSE v = 5 END",
            "5",
        ),
        ("7 NOT IN (SELECT k FROM u)", ""),
        ("k > 1 AND k NOT IN (SELECT k FROM u)", ""),
    ])
    .await;
}

#[tokio::test]
async fn null_in_correlated_subquery_affects_only_matching_outer_rows() {
    assert_selected_rows(&[
        ("k NOT IN (SELECT k FROM u WHERE u.g = t.g)", "45"),
        ("k NOT IN (SELECT k FROM u WHERE u.g > t.g)", "245"),
        ("v = 1 OR k NOT IN (SELECT k FROM u WHERE u.g = t.g)", "145"),
        ("(k > ALL (SELECT k FROM u WHERE u.g = t.g)) IS NULL", "23"),
    ])
    .await;
}

#[tokio::test]
async fn any_and_all_subqueries_can_scan_outer_table() {
    assert_selected_rows(&[
        ("v >= ALL (SELECT v FROM t)", "5"),
        ("k > ANY (SELECT k FROM t)", "24"),
        ("v <> ALL (SELECT g FROM t)", "45"),
        ("v = ANY (SELECT g FROM t ORDER BY v DESC LIMIT 1)", "3"),
    ])
    .await;
}

#[tokio::test]
async fn ungrouped_aggregate_of_empty_input_returns_one_row() {
    assert_selected_rows(&[
        ("EXISTS (SELECT max(k) FROM u WHERE u.g = t.g)", "12345"),
        ("v - 5 IN (SELECT count(*) FROM u WHERE u.g = t.g)", "5"),
        ("v NOT IN (SELECT max(k) FROM u WHERE u.g = t.g)", "234"),
        (
            "EXISTS (SELECT 1 FROM u WHERE u.g = t.g HAVING count(*) < 2)",
            "45",
        ),
    ])
    .await;
}

#[tokio::test]
async fn correlated_limit_applies_per_outer_row() {
    assert_selected_rows(&[
        ("EXISTS (SELECT 1 FROM u WHERE u.g = t.g LIMIT 1)", "1234"),
        (
            "EXISTS (SELECT 1 FROM u WHERE u.g = t.g LIMIT 1 OFFSET 1)",
            "123",
        ),
        (
            "k > ANY (SELECT k FROM u WHERE u.g = t.g ORDER BY k LIMIT 1)",
            "24",
        ),
        (
            "(SELECT g FROM u WHERE u.g <= t.g ORDER BY g DESC LIMIT 1) = 2",
            "45",
        ),
    ])
    .await;
}

#[tokio::test]
async fn quantified_subquery_is_planned_as_one_equi_join() {
    let ctx = create_session_with_tables().await;
    for condition in ["k NOT IN", "v < 2 OR k NOT IN", "k = ANY", "k <> ALL"] {
        let plan = explain_plan(
            &ctx,
            &format!("SELECT v FROM t WHERE {condition} (SELECT k FROM u)"),
        )
        .await;
        assert_eq!(list_join_operators(&plan), ["MapJoinExec"], "{plan}");
    }
}

#[tokio::test]
async fn coerced_subquery_can_be_correlated_on_its_output_column() {
    assert_selected_rows(&[(
        "v = 5 OR CAST(k AS BIGINT) IN (SELECT k FROM u WHERE u.k = t.g)",
        "15",
    )])
    .await;
}

#[tokio::test]
async fn decorrelation_supports_every_operator() {
    assert_selected_rows(&[
        ("v IN (SELECT t.g + 1 UNION SELECT g FROM u WHERE u.k = t.k)", "12"),
        ("v IN (SELECT n FROM (VALUES (t.g), (t.k + 2)) a(n))", "14"),
        ("v IN (SELECT unnest(list) FROM (SELECT make_array(t.g, t.k + 2) AS list))", "14"),
        ("v IN (SELECT rank() OVER (ORDER BY g) FROM u WHERE u.g >= t.g)", "13"),
        ("v IN (SELECT count(*) + 4 FROM u WHERE u.g > t.g GROUP BY ROLLUP (k))", "4"),
        ("v IN (SELECT DISTINCT ON (k) g FROM u WHERE u.g <= t.v ORDER BY k, g DESC)", "12"),
        ("EXISTS (SELECT 1 FROM u a WHERE EXISTS (SELECT 1 FROM u b WHERE b.g = t.v AND b.k = a.k))", "12"),
        (
            "(SELECT count(*) FROM (SELECT k FROM u WHERE u.g = t.g) a FULL JOIN (SELECT k FROM u WHERE u.g = t.v) b ON a.k = b.k) = 3",
            "1",
        ),
    ])
    .await;
}

#[tokio::test]
async fn subqueries_work_in_every_clause() {
    let ctx = create_session_with_tables().await;
    let count_subquery = "(SELECT count(*) FROM u WHERE u.g = t.g)";
    for (query, expected) in [
        (
            "SELECT k IN (SELECT k FROM u WHERE g = 2) FROM t ORDER BY v".to_owned(),
            "true false NULL false NULL",
        ),
        (
            format!("SELECT v FROM t ORDER BY {count_subquery}, v"),
            "5 4 1 2 3",
        ),
        (format!("SELECT sum({count_subquery}) FROM t"), "7"),
        (
            format!("SELECT g FROM t GROUP BY g HAVING count(*) > {count_subquery} ORDER BY g"),
            "1 3",
        ),
        (
            format!("SELECT sum({count_subquery}) OVER (ORDER BY v) FROM t ORDER BY v"),
            "2 4 6 7 7",
        ),
        (
            format!("SELECT w.v FROM t LEFT JOIN t w ON w.v = {count_subquery} ORDER BY t.v"),
            "2 2 2 1 NULL",
        ),
        (
            "SELECT n FROM t, t w JOIN LATERAL (SELECT t.v + w.v AS n) a ON n > 8 ORDER BY n"
                .to_owned(),
            "9 9 10",
        ),
        (
            format!("SELECT n FROM t, LATERAL (SELECT {count_subquery} AS n) a ORDER BY v"),
            "2 2 2 1 0",
        ),
    ] {
        assert_eq!(
            query_rows(&ctx, &query).await.join(" "),
            expected,
            "{query}"
        );
    }
}

#[tokio::test]
async fn scalar_subquery_fails_only_if_an_outer_row_has_multiple_matches() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT (SELECT k FROM u WHERE u.g = t.g) FROM t";
    assert_fails(&ctx, query, "more than one row").await;
    assert_eq!(
        query_rows(&ctx, &format!("{query} WHERE g > 1 ORDER BY v")).await,
        ["1", "NULL"]
    );
}

#[tokio::test]
async fn nested_not_in_has_a_plan_of_linear_size() {
    let ctx = create_session_with_tables().await;
    let mut query = "SELECT v FROM t WHERE v < 3".to_owned();
    for depth in 1..=9 {
        query = format!("SELECT v FROM t WHERE v NOT IN ({query})");
        assert_eq!(
            query_sorted_rows(&ctx, &query).await.concat(),
            ["12", "345"][depth % 2]
        );
        let scan_count = explain_plan(&ctx, &query)
            .await
            .matches("DataSourceExec")
            .count();
        assert!(
            scan_count <= depth + 5,
            "{scan_count} scans at depth {depth}"
        );
    }
}

#[tokio::test]
async fn correlated_aggregate_input_is_semi_joined_with_filtered_outer_table() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT v FROM t WHERE v > 3 AND k > (SELECT max(k) FROM u WHERE u.g = t.g)";
    assert_eq!(query_rows(&ctx, query).await, ["4"]);
    let plan = explain_plan(&ctx, query).await;
    let below_aggregate = plan
        .lines()
        .skip_while(|line| !line.contains("AggregateExec"))
        .join("\n");
    assert!(below_aggregate.contains("Semi"), "{plan}");
}

#[tokio::test]
async fn recursive_term_supports_correlated_aggregate() {
    let ctx = create_session_with_tables().await;
    let query = "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r
        WHERE n < 9 AND (SELECT count(*) FROM u WHERE u.g = r.n) > 0) SELECT n FROM r";
    assert_eq!(query_sorted_rows(&ctx, query).await.concat(), "123");
}

#[tokio::test]
async fn volatile_outer_expression_is_evaluated_once() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT count(*) FROM (SELECT random() AS r FROM range(500)) a
        WHERE (SELECT count(*) FROM u WHERE u.g > a.r) = 3";
    assert_eq!(query_rows(&ctx, query).await, ["500"]);
    let query = format!("{query} AND EXISTS (SELECT 1 FROM u WHERE g = 9)");
    assert_eq!(query_rows(&ctx, &query).await, ["0"]);
}
