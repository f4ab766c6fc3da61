//! Name resolution: letter case, `USING`, `NATURAL`, wildcards and repeated select items.

use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;

use crate::support::{assert_fails, create_session, query_rows, query_sorted_rows};

async fn get_column_names(ctx: &SessionContext, query: &str) -> String {
    let result = ctx.hiveql(query).await.unwrap();
    result
        .schema()
        .fields()
        .iter()
        .map(|field| field.name())
        .join(",")
}

#[tokio::test]
async fn statement_with_backticks_executes_once_on_resolved_table() {
    let (directory, ctx) = (tempfile::tempdir().unwrap(), create_session());
    ctx.use_warehouse(directory.path().to_str().unwrap(), Keep::AllTables)
        .await
        .unwrap();
    let script = "CREATE TABLE src AS SELECT 1 AS a; CREATE TABLE foo AS SELECT 2 AS a;
        CREATE OR REPLACE TABLE `Foo` AS SELECT `A` FROM `SRC`; INSERT INTO `Foo` (`A`) VALUES (3)";
    query_rows(&ctx, script).await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT * FROM `Foo`").await,
        ["1", "3"]
    );
    assert_eq!(
        query_rows(&ctx, "DROP TABLE `Foo`; SELECT * FROM `Foo`").await,
        ["2"]
    );
    assert_eq!(
        query_rows(
            &ctx,
            r#"CREATE TABLE "Bar" AS SELECT 4 AS a; DROP TABLE IF EXISTS bar; SELECT * FROM bar"#
        )
        .await,
        ["4"]
    );
}

#[tokio::test]
async fn column_names_match_case_insensitively() {
    let ctx = create_session();
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    let script = r#"CREATE TABLE m USING parquet AS SELECT 1 AS "userId", named_struct('zipCode', 7) AS "Address", [5] AS "Tags";
        CREATE TABLE l USING parquet AS SELECT column1 AS userid FROM (VALUES (1), (2))"#;
    query_rows(&ctx, script).await;
    for (query, expected) in [
        (
            r#"SELECT userId, m.USERID + 1, "userId" + 2 FROM m"#,
            "1|2|3",
        ),
        (
            "SELECT address.zipcode, m.address.ZIPCODE + 1, `M`.tags[1] FROM m",
            "7|8|5",
        ),
        ("SELECT userid FROM m JOIN l USING (userId)", "1"),
        (
            "SELECT userid FROM l WHERE EXISTS (SELECT 1 FROM m WHERE userid = l.userid)",
            "1",
        ),
        (
            "WITH `C` AS (SELECT userid AS `Total` FROM m) SELECT total FROM c GROUP BY total ORDER BY TOTAL",
            "1",
        ),
        (
            "SELECT -userid AS `UserID` FROM l ORDER BY userid LIMIT 1",
            "-2",
        ),
        ("SELECT * EXCEPT (address, tags) FROM m", "1"),
    ] {
        assert_eq!(query_rows(&ctx, query).await, [expected], "{query}");
    }
    assert_eq!(
        get_column_names(&ctx, "SELECT userid FROM m").await,
        "userId"
    );
    assert_fails(&ctx, r#"SELECT "userid" FROM m"#, "userid").await;
}

async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script = "CREATE TABLE z (x INT, k INT) AS VALUES (10, 1), (20, 2);
        CREATE TABLE a (k INT, y INT) AS VALUES (2, 200), (3, 300);
        CREATE TABLE c (k INT, w INT) AS VALUES (3, 7), (4, 8)";
    query_rows(&ctx, script).await;
    ctx
}

#[tokio::test]
async fn using_key_appears_once_first_and_coalesced() {
    let ctx = create_session_with_tables().await;
    for (query, expected) in [
        (
            "SELECT * FROM z LEFT JOIN a USING (k)",
            &["1|10|NULL", "2|20|200"][..],
        ),
        (
            "SELECT * FROM z NATURAL RIGHT JOIN a",
            &["2|20|200", "3|NULL|300"],
        ),
        (
            "SELECT k, w FROM z FULL JOIN a USING (k) FULL JOIN c USING (k) WHERE k > 1",
            &["2|NULL", "3|7", "4|8"],
        ),
        (
            "SELECT k, z.k, a.k FROM z FULL JOIN a USING (k) ORDER BY k LIMIT 1",
            &["1|1|NULL"],
        ),
        (
            "SELECT k, count(a.k) FROM z FULL JOIN a USING (k) GROUP BY k HAVING k < 3",
            &["1|0", "2|1"],
        ),
        (
            "SELECT a.* FROM z LEFT JOIN a USING (k)",
            &["2|200", "NULL|NULL"],
        ),
        ("SELECT * FROM z LEFT SEMI JOIN a USING (k)", &["2|20"]),
        (
            "SELECT * EXCLUDE (x) REPLACE (-k AS k) FROM z JOIN a USING (k)",
            &["-2|200"],
        ),
        (
            "SELECT * FROM (SELECT k FROM z) JOIN (SELECT k, count(*) FROM a GROUP BY k) USING (k)",
            &["2|1"],
        ),
        (
            "SELECT j.k FROM z JOIN (a FULL JOIN c USING (k)) j ON x = 10 AND j.k > 3",
            &["4"],
        ),
        (
            "SELECT x FROM z FULL JOIN a USING (k) WHERE EXISTS (SELECT 1 FROM range(2) WHERE value = k)",
            &["10"],
        ),
    ] {
        assert_eq!(query_sorted_rows(&ctx, query).await, expected, "{query}");
    }
    assert_eq!(
        get_column_names(&ctx, "SELECT * FROM z FULL JOIN a USING (k)").await,
        "k,x,y"
    );
    assert_fails(
        &ctx,
        "SELECT * FROM z JOIN a USING (y)",
        "left side of the join has no column y",
    )
    .await;
    assert_fails(
        &ctx,
        "SELECT * FROM z JOIN a ON true JOIN c USING (k)",
        "ambiguous",
    )
    .await;
}

#[tokio::test]
async fn duplicate_select_items_are_allowed() {
    let ctx = create_session_with_tables().await;
    for (items, expected) in [
        ("0, 0", "0|0"),
        ("k, z.k, CAST(k AS DOUBLE)", "1|1|1.0"),
        ("k, *", "1|10|1"),
        ("k + 1, (z.k + 1)", "2|2"),
    ] {
        assert_eq!(
            query_rows(&ctx, &format!("SELECT {items} FROM z WHERE k = 1")).await,
            [expected]
        );
    }
    assert_eq!(
        get_column_names(&ctx, "SELECT k, k, x AS k FROM z").await,
        "k,k:1,k:2"
    );
}
