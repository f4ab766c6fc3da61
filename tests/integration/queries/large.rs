//! Compares the code paths that only large tables reach with DataFusion's built-in joins.

use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::memory_pool::{PeakTrackingPool, QueryResult, clone_session_with_runtime, run_query};
use crate::support::{
    create_session, format_rows, list_join_operators, query_rows, query_sorted_rows,
};

const JOIN_TYPES: [&str; 4] = ["INNER", "LEFT", "RIGHT", "FULL"];

/// Asserts that `query` returns the same rows as with DataFusion's built-in joins, and that its
/// plan with metrics contains `plan_fragment`.
async fn check_query(ctx: &SessionContext, query: &str, plan_fragment: &str) -> QueryResult {
    let builtin_ctx = clone_session_with_runtime(
        ctx,
        PeakTrackingPool::new_greedy(usize::MAX).to_runtime_builder(ctx),
    );
    let expected =
        query_sorted_rows(&builtin_ctx, &format!("SET mapjoin.enabled=false; {query}")).await;
    let result = run_query(ctx, query)
        .await
        .unwrap_or_else(|error| panic!("{error}\n{query}"));
    let actual = format_rows(&result.batches)
        .into_iter()
        .sorted()
        .collect_vec();
    assert!(actual == expected, "{query}\n{}", result.plan);
    assert!(
        result.plan.contains(plan_fragment),
        "{plan_fragment} is missing from the plan of {query}\n{}",
        result.plan
    );
    result
}

#[tokio::test(flavor = "multi_thread")]
async fn sides_are_swapped_if_build_side_is_larger() {
    let ctx = create_session();
    // The planner estimates the same selectivity for both filters.
    let script = "
        CREATE TABLE a AS SELECT nullif(value DIV 2, 7) AS k, value AS v FROM range(300000);
        CREATE TABLE b AS SELECT nullif(value DIV 3, 0) AS k, value AS v FROM range(600000);
        CREATE VIEW many AS SELECT * FROM a WHERE (v % 1000 + 999) DIV 1000 = 1;
        CREATE VIEW few AS SELECT * FROM b WHERE v % 100 DIV 2 = 0";
    query_rows(&ctx, script).await;
    let on = "ON many.k = few.k AND (many.v + few.v) % 5 > 0";
    for join_type in JOIN_TYPES {
        let query =
            format!("SELECT count(*), sum(many.v), sum(few.v) FROM many {join_type} JOIN few {on}");
        check_query(&ctx, &query, "sides_swapped").await;
    }
    for (join_type, output_table) in [
        ("LEFT SEMI", "many"),
        ("LEFT ANTI", "many"),
        ("RIGHT ANTI", "few"),
    ] {
        let query =
            format!("SELECT count(*), sum({output_table}.v) FROM many {join_type} JOIN few {on}");
        check_query(&ctx, &query, "sides_swapped").await;
    }
    let mark_join_query =
        "SELECT count(*), sum(v) FROM many WHERE v < 9 OR k IN (SELECT k FROM few)";
    check_query(&ctx, mark_join_query, "sides_swapped").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn duplicate_build_payload_rows_are_deduplicated() {
    let ctx = create_session();
    // A few payload rows are unique. `0.0` and `-0.0` compare equal, but must not be deduplicated.
    let script = "
        CREATE TABLE dim AS SELECT value AS dense, value * 9 AS spaced, value * 7 % 40009 AS shuffled,
            nullif(value * 1000003, 5000015) AS sparse, CASE WHEN value % 997 = 0 THEN value ELSE nullif(value % 20, 3) END AS n,
            nullif(concat('a longer label ', value % 7), 'a longer label 2') AS label,
            CASE WHEN value % 2 = 0 THEN 0D ELSE -0D END AS zero FROM range(40000);
        CREATE TABLE fact AS SELECT k AS dense, k * 9 AS spaced, k AS shuffled, k * 1000003 AS sparse, v
            FROM (SELECT nullif(value * 31 % 41000, 8) - 9 AS k, value AS v FROM range(250000))";
    query_rows(&ctx, script).await;
    for key in ["dense", "spaced", "shuffled", "sparse"] {
        for (join_type, condition) in [("INNER", ""), ("LEFT", "AND n < v % 30")] {
            let query = format!(
                "SELECT label, n, count(*), sum(v) FROM fact f {join_type} JOIN dim d ON f.{key} = d.{key} {condition} GROUP BY label, n"
            );
            check_query(&ctx, &query, "shared_rows").await;
        }
    }
    let signed_zero_query =
        "SELECT CAST(zero AS VARCHAR) AS z, sum(v) FROM fact JOIN dim USING (sparse) GROUP BY z";
    assert_eq!(
        format_rows(
            &check_query(&ctx, signed_zero_query, "flat_tables")
                .await
                .batches
        )
        .len(),
        2
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn join_with_empty_projection_preserves_row_count() {
    let ctx = create_session();
    let script = "
        CREATE TABLE a AS SELECT nullif(value % 30000, 7) AS k FROM range(90000);
        CREATE TABLE b AS SELECT nullif(value % 50000 + 100, 200) AS k FROM range(200000)";
    query_rows(&ctx, script).await;
    for join_type in JOIN_TYPES {
        let query = format!("SELECT count(*) FROM a {join_type} JOIN b ON a.k = b.k");
        check_query(&ctx, &query, "projection=[]").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn few_sorted_buckets_are_split_into_key_ranges() {
    let ctx = create_session();
    let script = "
        CREATE TABLE a USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 1 BUCKETS AS
        SELECT CASE WHEN value % 50 = 0 THEN NULL WHEN value % 7 = 0 THEN 60000 ELSE value DIV 3 END AS k,
               value AS v FROM range(420000);
        CREATE TABLE b (k BIGINT, v BIGINT) USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 2 BUCKETS;
        INSERT INTO b SELECT nullif(value * 2 - 1000, 8), value FROM range(90000);
        INSERT INTO b SELECT value * 5, value FROM range(20000);
        SET datafusion.execution.target_partitions=7";
    query_rows(&ctx, script).await;
    let select_sums = "SELECT count(*), sum(a.v), sum(b.v), sum(a.k), sum(b.k)";
    for is_merge_enabled in [true, false] {
        let setting = format!("SET hive.optimize.bucketmapjoin.sortedmerge={is_merge_enabled};");
        for on in ["a.k = b.k AND a.v > b.v", "a.k <=> b.k"] {
            let query = format!("{setting} {select_sums} FROM a FULL JOIN b ON {on}");
            check_query(&ctx, &query, "key_ranges=4").await;
        }
    }
    let grouped_query =
        "SELECT count(*), max(n), sum(k) FROM (SELECT k, count(*) AS n FROM a GROUP BY k)";
    check_query(&ctx, grouped_query, "key_ranges=4").await;
}

/// Creates a star schema whose `shop` dimension references `town`. Some keys are NULL, and some
/// have no match.
async fn create_star_schema_session() -> SessionContext {
    let ctx = create_session();
    let script = "
        CREATE TABLE sale USING parquet AS SELECT value AS v, nullif(value * 7 % 30011, 5) AS item,
            nullif(value % 20011, 3) AS shop, nullif(concat('a tag with the number ', value % 300),
            'a tag with the number 9') AS tag FROM range(200000);
        CREATE TABLE item USING parquet AS SELECT value AS id, nullif(concat('kind ', value % 12), 'kind 3') AS kind,
            concat('the name of item ', value) AS name FROM range(25000);
        CREATE TABLE shop USING parquet AS SELECT value AS id, value % 9000 AS town FROM range(2, 21000);
        CREATE TABLE town USING parquet AS SELECT value AS id, concat('land ', value % 5) AS land FROM range(8000);
        CREATE TABLE tag USING parquet AS SELECT nullif(concat('a tag with the number ', value % 250),
            'a tag with the number 1') AS tag, value AS weight FROM range(260)";
    query_rows(&ctx, script).await;
    ctx
}

#[tokio::test(flavor = "multi_thread")]
async fn probe_and_grouping_use_dictionary_keys() {
    let ctx = create_star_schema_session().await;
    let low_memory_ctx = clone_session_with_runtime(
        &ctx,
        PeakTrackingPool::new_advisory(1 << 16).to_runtime_builder(&ctx),
    );
    for (join_type, ctx) in JOIN_TYPES
        .map(|join_type| (join_type, &ctx))
        .into_iter()
        .chain([("FULL", &low_memory_ctx)])
    {
        for operator in ["=", "<=>"] {
            let query = format!(
                "SELECT count(*), sum(v), sum(weight) FROM sale {join_type} JOIN tag ON sale.tag {operator} tag.tag"
            );
            check_query(ctx, &query, "dictionaries=[tag]").await;
        }
        let query = format!(
            "SELECT kind, tag, count(*), sum(v), min(name) FROM sale {join_type} JOIN item ON item = id GROUP BY kind, tag"
        );
        check_query(ctx, &query, "by=dictionary codes").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn runtime_filter_uses_subset_of_join_keys() {
    let ctx = create_star_schema_session().await;
    let latest_sales = "(SELECT item, shop, max(v) AS v FROM sale GROUP BY item, shop) l";
    let sampled_sales = "(SELECT * FROM sale WHERE v % 500 = 0 OR item IS NULL) f";
    for (on, filter) in [
        ("l.item = f.item AND l.v = f.v", "key_filters=[(item)]"),
        (
            "l.v <=> f.v AND l.item <=> f.item AND l.shop <=> f.shop",
            "key_filters=[(item, shop)]",
        ),
        (
            "l.item + 1 = f.item + 1 AND l.shop = f.shop",
            "key_filters=[(shop)]",
        ),
    ] {
        for join_type in ["INNER", "LEFT"] {
            let query = format!(
                "SELECT /*+ MAPJOIN(f) */ count(*), sum(l.v), sum(f.v) FROM {sampled_sales} {join_type} JOIN {latest_sales} ON {on}"
            );
            check_query(&ctx, &query, filter).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn fused_star_and_snowflake_joins_spill() {
    let base_ctx = create_star_schema_session().await;
    for (memory_limit, join_type) in [1 << 20, 1 << 30]
        .into_iter()
        .cartesian_product(["INNER", "LEFT"])
    {
        let ctx = clone_session_with_runtime(
            &base_ctx,
            PeakTrackingPool::new_advisory(memory_limit).to_runtime_builder(&base_ctx),
        );
        let query = format!(
            "SELECT /*+ MAPJOIN(item, shop, town, tag) */ kind, land, count(*), sum(v), sum(weight), max(name)
             FROM sale
             JOIN item ON sale.item = item.id AND item.id % 3 > 0
             {join_type} JOIN shop ON sale.shop = shop.id
             {join_type} JOIN town ON shop.town = town.id AND land <> 'land 2'
             JOIN tag ON sale.tag = tag.tag
             GROUP BY kind, land"
        );
        let result = check_query(&ctx, &query, "MapJoinExec").await;
        assert_eq!(
            list_join_operators(&result.plan),
            ["MapJoinExec"],
            "{}",
            result.plan
        );
        assert_eq!(
            result.join_spill_count > 0,
            memory_limit == 1 << 20,
            "{}",
            result.plan
        );
    }
}
