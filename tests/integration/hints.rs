//! Join hints apply in every position of a statement where they can be written.

use datafusion::prelude::*;
use datafusion_mapjoin::prelude::*;

use crate::support::{create_session, explain_plan, format_rows, list_join_operators, query_rows};

/// Creates the tables `big`, `small` and `sink`, and disables automatic map join conversion, so
/// that only a hint selects a map join.
async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script = "CREATE TABLE big STORED AS PARQUET AS SELECT value AS k, value AS big_v FROM generate_series(1, 5000);
        CREATE TABLE small STORED AS PARQUET AS SELECT value * 10 AS k, value AS small_v FROM generate_series(1, 7);
        CREATE TABLE sink (k BIGINT) STORED AS PARQUET;
        SET hive.auto.convert.join=false";
    query_rows(&ctx, script).await;
    ctx
}

/// Returns the build table (the first input) of the only map join in `plan`.
fn get_build_table(plan: &str) -> &'static str {
    assert_eq!(list_join_operators(plan), ["MapJoinExec"], "{plan}");
    let scan = plan
        .lines()
        .find(|line| line.contains("TableScanExec"))
        .unwrap();
    if scan.contains("big") { "big" } else { "small" }
}

#[tokio::test]
async fn hint_applies_in_every_kind_of_query_block() {
    let ctx = create_session_with_tables().await;
    let block = "SELECT /*+ MAPJOIN(b) */ s.k FROM small s JOIN big b ON s.k = b.k";
    let unhinted_plan = explain_plan(&ctx, &block.replace("/*+", "/*")).await;
    assert_eq!(list_join_operators(&unhinted_plan), ["SortMergeJoinExec"]);

    query_rows(&ctx, &format!("CREATE VIEW v AS {block}")).await;
    for query in [
        block.to_owned(),
        "SELECT * FROM v".to_owned(),
        format!("SELECT * FROM ({block}) d"),
        format!("WITH c AS ({block}) SELECT * FROM c"),
        format!("SELECT 1 WHERE false UNION ALL {block}"),
        format!(
            "SELECT value FROM generate_series(1, (7)) WHERE value <= (SELECT count(*) FROM ({block}) d)"
        ),
    ] {
        let plan = explain_plan(&ctx, &query).await;
        assert_eq!(
            get_build_table(&plan.replace("NestedLoopJoinExec", "")),
            "big",
            "{query}"
        );
        assert_eq!(query_rows(&ctx, &query).await.len(), 7, "{query}");
    }
    for write_statement in [
        format!("INSERT OVERWRITE TABLE sink {block}"),
        format!("WITH c AS ({block}) INSERT INTO sink SELECT * FROM c"),
        format!(
            "INSERT /*+ MAPJOIN(b) */ INTO sink {}",
            block.replace("/*+", "/*")
        ),
        format!("COPY ({block}) TO 'never-written.csv'"),
    ] {
        assert_eq!(
            get_build_table(&explain_plan(&ctx, &write_statement).await),
            "big",
            "{write_statement}"
        );
    }
}

#[tokio::test]
async fn hint_resolves_table_alias_or_derived_table() {
    let ctx = create_session_with_tables().await;
    for (hint, from, expected_build_table) in [
        ("mapjoin(BIG)", "small JOIN big USING (k)", "big"),
        ("BROADCAST(big)", "big b JOIN small s USING (k)", "big"),
        (
            "MAPJOIN(default.big)",
            "small JOIN default.big USING (k)",
            "big",
        ),
        (
            "STREAMTABLE(s), MAPJOIN(`B`)",
            "small s JOIN big b USING (k)",
            "big",
        ),
        (
            "REPARTITION(3) MAPJOIN(nothing, b)",
            "small s, big b WHERE s.k = b.k",
            "big",
        ),
        (
            "MAPJOIN(d)",
            "small JOIN (SELECT k FROM big UNION ALL SELECT 0) d USING (k)",
            "big",
        ),
        ("MAPJOIN(b)", "(small s JOIN big b ON s.k = b.k)", "big"),
        ("MAPJOIN(small)", "big small JOIN small s USING (k)", "big"),
        (
            "MAPJOIN(b)",
            "small s LEFT SEMI JOIN big b ON s.k = b.k",
            "big",
        ),
        (
            "MAPJOIN(b)",
            "small s JOIN big TABLESAMPLE(100 PERCENT) b USING (k)",
            "big",
        ),
        ("MAPJOIN(b, s)", "big b JOIN small s USING (k)", "small"),
        ("", "small s JOIN big b WITH (MAPJOIN) USING (k)", "big"),
        (
            "",
            "small s WHERE EXISTS (SELECT /*+ MAPJOIN(b) */ 1 FROM big b WHERE b.k = s.k)",
            "big",
        ),
        (
            "",
            "small WHERE k IN (SELECT /*+ MAPJOIN(big) */ k FROM big)",
            "big",
        ),
    ] {
        let query = format!("SELECT /*+ {hint} */ count(*) FROM {from}");
        assert_eq!(
            get_build_table(&explain_plan(&ctx, &query).await),
            expected_build_table,
            "{query}"
        );
        assert_eq!(query_rows(&ctx, &query).await, ["7"], "{query}");
    }
    let cte =
        "WITH c AS (SELECT k FROM big) SELECT /*+ MAPJOIN(c) */ * FROM small JOIN c USING (k)";
    assert_eq!(get_build_table(&explain_plan(&ctx, cte).await), "big");
}

#[tokio::test]
async fn merge_hint_selects_sort_merge_join() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT /*+ MERGE(s) */ count(*) FROM small s JOIN big b USING (k)";
    query_rows(&ctx, "RESET").await;
    assert_eq!(
        list_join_operators(&explain_plan(&ctx, query).await),
        ["SortMergeJoinExec"]
    );
    assert_eq!(query_rows(&ctx, query).await, ["7"]);
}

#[tokio::test]
async fn filters_and_projections_are_pushed_through_hint() {
    let ctx = create_session_with_tables().await;
    let query =
        "SELECT /*+ MAPJOIN(b) */ small_v FROM small s JOIN big b ON s.k = b.k WHERE b.k > 30";
    let explain_output = query_rows(&ctx, &format!("EXPLAIN FORMAT INDENT {query}"))
        .await
        .join("\n");
    assert!(
        explain_output.contains("TableScan: big projection=[k], "),
        "{explain_output}"
    );
    assert!(!explain_output.contains("HintExec"), "{explain_output}");
}

#[tokio::test]
async fn dataframe_hint_selects_build_side() {
    let ctx = create_session_with_tables().await;
    let big = ctx.table("big").await.unwrap().build_side();
    let small = ctx.table("small").await.unwrap();
    let joined = small
        .join(big, JoinType::Inner, &["k"], &["k"], None)
        .unwrap();
    let explain_output = joined
        .clone()
        .explain(false, false)
        .unwrap()
        .collect()
        .await
        .unwrap();
    assert_eq!(
        get_build_table(format_rows(&explain_output)[1].trim_start_matches("physical_plan|")),
        "big"
    );
    assert_eq!(joined.count().await.unwrap(), 7);
}
