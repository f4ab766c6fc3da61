//! Syntax that only `hiveql` and the shell plan correctly, because DataFusion has no hook for it.

use super::{assert_datafusion_is_incorrect, create_session_with_tables};
use crate::support::{assert_fails, query_rows};

#[tokio::test]
async fn misplanned_syntax_has_standard_semantics() {
    let ctx = create_session_with_tables().await;
    for (query, expected) in [
        (
            "SELECT g, count(*) FROM u GROUP BY g WITH ROLLUP ORDER BY g",
            "1|2 2|1 NULL|3",
        ),
        (
            "SELECT g, count(*) FROM u GROUP BY 1 WITH ROLLUP ORDER BY g",
            "1|2 2|1 NULL|3",
        ),
        (
            "SELECT count(*) FROM (SELECT g, k FROM u GROUP BY g, k WITH CUBE)",
            "8",
        ),
        (
            "SELECT count(*) FROM u GROUP BY g, k GROUPING SETS ((g), (k), ()) ORDER BY 1",
            "1 1 2 2 3",
        ),
        (
            "SELECT v AS old, 9 - v AS v FROM (SELECT v + 0 AS v FROM t) ORDER BY v LIMIT 1",
            "5|4",
        ),
        (
            "SELECT v FROM t WHERE k IS NOT DISTINCT FROM 2 AND g = 1",
            "2",
        ),
        (
            "SELECT v FROM t WHERE g = 1 AND NOT k IS DISTINCT FROM 2 AND v > 0 OR v = 5 ORDER BY v",
            "2 5",
        ),
        (
            "SELECT sum(v) OVER (w ORDER BY v) FROM t WINDOW w AS (PARTITION BY g) ORDER BY v",
            "1 3 6 4 5",
        ),
        (
            "SELECT * FROM u LEFT JOIN t USING (k) WHERE u.g = 2",
            "1|2|1|1",
        ),
        ("SELECT 0, 0", "0|0"),
        (
            "SELECT count(*) FROM u GROUP BY ROLLUP (g, g) ORDER BY 1",
            "1 1 2 2 3",
        ),
        (
            "SELECT max(v + 7), max(CAST(v + 7 AS VARCHAR)) FROM t",
            "12|9",
        ),
        (
            "SELECT count(nullif(v IN (SELECT g FROM u), false)), count(nullif(v IN (SELECT 5), false)) FROM t",
            "2|1",
        ),
        (
            "SELECT EXISTS (SELECT 1 FROM u), EXISTS (SELECT 1 FROM u WHERE g = 7)",
            "true|false",
        ),
        ("SELECT t.g, u.g FROM t, u INTERSECT SELECT 3, 2", "3|2"),
    ] {
        assert_eq!(query_rows(&ctx, query).await.join(" "), expected, "{query}");
        assert_datafusion_is_incorrect(query, expected).await;
    }
}

#[tokio::test]
async fn unsupported_clause_is_rejected() {
    let ctx = create_session_with_tables().await;
    for (query, message) in [
        ("SELECT g FROM t GROUP BY g WITH TOTALS", "WITH TOTALS"),
        ("SELECT v FROM t PREWHERE v > 1", "PREWHERE"),
        (
            "SELECT v FROM t START WITH v = 1 CONNECT BY v = k",
            "CONNECT BY",
        ),
        ("SELECT * ILIKE 'v' FROM t", "ILIKE"),
        ("SELECT v FROM t PARTITION (p)", "PARTITION"),
        ("SELECT * FROM range(2) WITH ORDINALITY", "WITH ORDINALITY"),
        ("SELECT * FROM u a(b STRING, c STRING)", "column type"),
        ("SELECT v FROM t FOR UPDATE", "FOR UPDATE"),
        ("SELECT v FROM t SETTINGS max_rows = 1", "SETTINGS"),
        ("SELECT abs(v) FILTER (WHERE v > 1) FROM t", "FILTER"),
        ("SELECT abs(DISTINCT v) FROM t", "DISTINCT"),
        (
            "SELECT sum(v) OVER (w ORDER BY v) FROM t",
            "window w is not defined",
        ),
        (
            "INSERT INTO u SELECT k, g FROM t PREWHERE v > 1",
            "PREWHERE",
        ),
    ] {
        assert_fails(&ctx, query, message).await;
    }
}
