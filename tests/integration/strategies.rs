//! Join strategy selection: the chosen operator, the reason in `EXPLAIN`, and the result.

use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::support::{assert_fails, create_session, explain_plan, list_join_operators, query_rows};

const MAP: &str = "MapJoinExec";
const BUCKET_MAP: &str = "BucketMapJoinExec";
const MERGE: &str = "SortMergeBucketJoinExec";
const BUILTIN_MERGE: &str = "SortMergeJoinExec";

/// Creates one table for each layout. Each has the keys 1 to `row_count`, with `v = k % 10`.
async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let tables = [
        (
            "big",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 8 BUCKETS",
            600,
        ),
        (
            "small",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS",
            100,
        ),
        (
            "six",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 6 BUCKETS",
            100,
        ),
        (
            "three",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 3 BUCKETS",
            100,
        ),
        (
            "unsorted",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (v) INTO 4 BUCKETS",
            100,
        ),
        (
            "descending",
            "BIGINT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k DESC) INTO 4 BUCKETS",
            100,
        ),
        (
            "narrow",
            "INT",
            "USING parquet CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS",
            100,
        ),
        (
            "hive",
            "BIGINT",
            "CLUSTERED BY (k) SORTED BY (k) INTO 4 BUCKETS STORED AS PARQUET",
            100,
        ),
        (
            "by_v",
            "BIGINT",
            "USING parquet CLUSTERED BY (v) INTO 4 BUCKETS",
            100,
        ),
        (
            "by_kv",
            "BIGINT",
            "USING parquet CLUSTERED BY (k, v) SORTED BY (k, v) INTO 4 BUCKETS",
            100,
        ),
        (
            "by_vk",
            "BIGINT",
            "USING parquet CLUSTERED BY (v, k) INTO 4 BUCKETS",
            100,
        ),
        ("plain", "BIGINT", "USING parquet", 100),
    ];
    for (name, key_type, layout, row_count) in tables {
        let insert = format!(
            "INSERT INTO {name} SELECT value, value % 10 FROM generate_series(1, {row_count})"
        );
        query_rows(
            &ctx,
            &format!("CREATE TABLE {name} (k {key_type}, v BIGINT) {layout}; {insert}"),
        )
        .await;
    }
    ctx
}

/// Asserts that the plan of `query` has the join `operators` (from the root down) and contains
/// `plan_fragment`, and that the result is `expected`. Returns the plan.
async fn assert_plan_and_rows(
    ctx: &SessionContext,
    query: &str,
    operators: &[&str],
    plan_fragment: &str,
    expected: &str,
) -> String {
    let plan = explain_plan(ctx, query).await;
    assert_eq!(list_join_operators(&plan), operators, "{query}\n{plan}");
    assert!(
        plan.contains(plan_fragment),
        "{plan_fragment:?} is missing from the plan of {query}\n{plan}"
    );
    assert_eq!(
        query_rows(ctx, query).await.join(" "),
        expected,
        "{query}\n{plan}"
    );
    plan
}

fn format_count_query(from: &str) -> String {
    format!("SELECT count(*), sum(a.v) FROM {from}")
}

#[tokio::test]
async fn layout_determines_strategy_and_explain_shows_reason() {
    let ctx = create_session_with_tables().await;
    let cases = [
        (
            "small",
            MERGE,
            "build=small, join_type=Inner, on=[(k@0, k@0)], projection=[v], buckets=4 with 8 in 4 groups",
        ),
        ("six", MERGE, "buckets=6 with 8 in 2 groups"),
        (
            "unsorted",
            BUCKET_MAP,
            "why=unsorted: files are not sorted on the key",
        ),
        (
            "descending",
            BUCKET_MAP,
            "why=descending and big are not sorted alike on the key",
        ),
        ("three", MAP, "why=3 and 8 buckets have no common divisor"),
        ("narrow", MAP, "why=INT and BIGINT hash differently"),
        ("hive", MAP, "why=one side is bucketed by"),
        ("by_v", MAP, "why=by_v is bucketed on (v) but joined on (k)"),
        (
            "by_kv",
            MAP,
            "why=by_kv is bucketed on (k, v) but joined on (k)",
        ),
        ("plain", MAP, "why=plain is not bucketed"),
        (
            "(SELECT k FROM small LIMIT 1000)",
            MAP,
            "why=the buckets of small do not survive",
        ),
    ];
    for (other_table, operator, plan_fragment) in cases {
        let query = format_count_query(&format!("big a JOIN {other_table} b ON a.k = b.k"));
        let plan = assert_plan_and_rows(&ctx, &query, &[operator], plan_fragment, "100|450").await;
        assert!(!plan.contains("Hash("), "{plan}");
    }
    let query = format_count_query("by_kv a JOIN by_vk b ON a.k = b.k AND a.v = b.v");
    assert_plan_and_rows(
        &ctx,
        &query,
        &[MAP],
        "are not joined in that order",
        "100|450",
    )
    .await;
    let query = format_count_query("big a JOIN small b ON a.k = b.k + 1");
    assert_plan_and_rows(
        &ctx,
        &query,
        &[MAP],
        "why=small is bucketed on (k) but joined on (b.k + ",
        "100|450",
    )
    .await;
}

#[tokio::test]
async fn bucket_alignment_propagates_through_partition_preserving_operators() {
    let ctx = create_session_with_tables().await;
    let cases: [(&str, &[&str], &str); 8] = [
        (
            "(SELECT v, k AS id FROM big WHERE v > 4) a JOIN small b ON b.k = a.id",
            &[MERGE],
            "50|350",
        ),
        (
            "by_kv a JOIN by_kv b ON a.v = b.v AND b.k = a.k",
            &[MERGE],
            "100|450",
        ),
        (
            "big a JOIN small b ON a.v = b.v AND a.k = b.k",
            &[MERGE],
            "100|450",
        ),
        (
            "big a JOIN small b ON a.k = b.k JOIN six c ON b.k = c.k",
            &[MERGE, MERGE],
            "100|450",
        ),
        (
            "big a LEFT JOIN small b ON a.k = b.k LEFT JOIN six c ON a.k = c.k",
            &[MERGE, MERGE],
            "600|2700",
        ),
        (
            "big a JOIN unsorted b ON a.k = b.k JOIN six c ON a.k = c.k",
            &[BUCKET_MAP, BUCKET_MAP],
            "100|450",
        ),
        (
            "(SELECT /*+ MAPJOIN(b) */ a.* FROM big a LEFT JOIN plain b ON a.v = b.k) a JOIN small c ON a.k = c.k",
            &[BUCKET_MAP, MAP],
            "100|450",
        ),
        (
            "(SELECT k, max(v) AS v FROM big GROUP BY k) a JOIN six b ON a.k = b.k",
            &[MERGE],
            "100|450",
        ),
    ];
    for (from, operators, expected) in cases {
        let plan = assert_plan_and_rows(
            &ctx,
            &format_count_query(from),
            operators,
            "BucketQueueExec",
            expected,
        )
        .await;
        assert!(!plan.contains("RepartitionExec"), "{plan}");
    }
    let null_extended_query =
        format_count_query("big a LEFT JOIN small b ON a.k = b.k LEFT JOIN six c ON b.k = c.k");
    assert_plan_and_rows(
        &ctx,
        &null_extended_query,
        &[MAP, MERGE],
        "padded with NULL",
        "600|2700",
    )
    .await;
}

#[tokio::test]
async fn settings_control_strategy_selection() {
    let ctx = create_session_with_tables().await;
    let (no_merge, no_bucket_map) = (
        "hive.optimize.bucketmapjoin.sortedmerge=false",
        "hive.optimize.bucketmapjoin=false",
    );
    let (no_auto, no_auto_merge) = (
        "hive.auto.convert.join=false",
        "hive.auto.convert.sortmerge.join=false",
    );
    let hint = "/*+ MAPJOIN(a) */";
    let cases: [(&[&str], &str, &str, &str, &str); 15] = [
        (
            &[no_merge],
            "",
            "small",
            BUCKET_MAP,
            "why=hive.optimize.bucketmapjoin.sortedmerge is false",
        ),
        (&[no_bucket_map], "", "small", MERGE, ""),
        (
            &[no_bucket_map],
            "",
            "unsorted",
            MAP,
            "and hive.optimize.bucketmapjoin is false",
        ),
        (
            &[no_merge, no_bucket_map],
            "",
            "small",
            MAP,
            "why=the settings turn bucket joins off",
        ),
        (&[no_auto], "", "small", MERGE, ""),
        (&[no_auto], "", "plain", BUILTIN_MERGE, ""),
        (&[no_auto], hint, "plain", MAP, "build=big"),
        (
            &[no_auto_merge],
            "",
            "small",
            BUCKET_MAP,
            "there is no hint",
        ),
        (&[no_auto_merge], hint, "small", MERGE, "build=big"),
        (
            &["hive.ignore.mapjoin.hint=true"],
            hint,
            "plain",
            MAP,
            "build=plain",
        ),
        (
            &["hive.mapjoin.smalltable.filesize=10"],
            "",
            "plain",
            BUILTIN_MERGE,
            "",
        ),
        (
            &["hive.mapjoin.smalltable.filesize=10000"],
            "",
            "plain",
            MAP,
            "build=plain",
        ),
        (
            &["hive.input.format=org.apache.hadoop.hive.ql.io.BucketizedHiveInputFormat"],
            "",
            "small",
            MERGE,
            "",
        ),
        (
            &["mapjoin.enabled=false"],
            hint,
            "small",
            "HashJoinExec",
            "",
        ),
        (&[], "/*+ MERGE(a) */", "plain", BUILTIN_MERGE, ""),
    ];
    for (settings, hint, other_table, operator, plan_fragment) in cases {
        query_rows(
            &ctx,
            &format!(
                "RESET; {}",
                settings
                    .iter()
                    .map(|setting| format!("SET {setting};"))
                    .join(" ")
            ),
        )
        .await;
        let query = format!(
            "SELECT {hint} count(*), sum(a.v) FROM big a JOIN {other_table} b ON a.k = b.k"
        );
        assert_plan_and_rows(&ctx, &query, &[operator], plan_fragment, "100|450").await;
    }
}

#[tokio::test]
async fn inapplicable_enforced_strategy_is_an_error() {
    let ctx = create_session_with_tables().await;
    let format_query = |other_table| {
        format!("SELECT /*+ MAPJOIN(b) */ count(*) FROM big a JOIN {other_table} b ON a.k = b.k")
    };
    query_rows(&ctx, "SET hive.enforce.bucketmapjoin=true").await;
    assert_plan_and_rows(&ctx, &format_query("unsorted"), &[BUCKET_MAP], "", "100").await;
    assert_fails(
        &ctx,
        &format_query("narrow"),
        "no bucket map join is possible: INT and BIGINT hash differently",
    )
    .await;
    query_rows(&ctx, "SET hive.enforce.sortmergebucketmapjoin=true").await;
    assert_plan_and_rows(&ctx, &format_query("small"), &[MERGE], "", "100").await;
    assert_fails(
        &ctx,
        &format_query("unsorted"),
        "files are not sorted on the key",
    )
    .await;
}

#[tokio::test]
async fn map_joins_on_one_probe_stream_are_fused() {
    let ctx = create_session_with_tables().await;
    let star_join_query = format_count_query(
        "big a JOIN plain b ON a.k = b.k JOIN narrow c ON a.v = c.k WHERE b.v < 5 AND c.k < 4",
    );
    let star_join_query = star_join_query.replace("SELECT", "SELECT /*+ MAPJOIN(b, c) */");
    assert_plan_and_rows(&ctx, &star_join_query, &[MAP], "; build=narrow", "30|60").await;
    for setting in ["noconditionaltask=false", "noconditionaltask.size=10"] {
        query_rows(
            &ctx,
            &format!("RESET; SET hive.auto.convert.join.{setting}"),
        )
        .await;
        assert_plan_and_rows(&ctx, &star_join_query, &[MAP, MAP], "", "30|60").await;
    }
}

#[tokio::test]
async fn grouping_on_bucket_columns_needs_no_shuffle() {
    let ctx = create_session_with_tables().await;
    let cases: [(&str, &[&str], &str, &str); 4] = [
        (
            "SELECT k, sum(v) AS v FROM big GROUP BY k",
            &[],
            "by=runs",
            "600|2700",
        ),
        ("SELECT DISTINCT v FROM by_v", &[], "by=bucket", "10|45"),
        (
            "SELECT b.k, sum(b.v + c.v) AS v FROM big b JOIN six c ON b.k = c.k GROUP BY b.k",
            &[MERGE],
            "by=runs",
            "100|900",
        ),
        (
            "SELECT c.k, median(b.v) AS v FROM big b JOIN unsorted c ON b.k = c.k GROUP BY c.k",
            &[BUCKET_MAP],
            "by=bucket",
            "100|450",
        ),
    ];
    for (subquery, operators, plan_fragment, expected) in cases {
        let query = format!("SELECT count(*), CAST(sum(a.v) AS BIGINT) FROM ({subquery}) a");
        let plan = assert_plan_and_rows(&ctx, &query, operators, plan_fragment, expected).await;
        assert!(!plan.contains("Hash("), "{plan}");
    }
    let non_key_query = format_count_query("(SELECT DISTINCT v FROM big) a");
    assert_plan_and_rows(&ctx, &non_key_query, &[], "mode=FinalPartitioned", "10|45").await;
}

#[tokio::test]
async fn explain_tree_format_shows_strategy_details() {
    let ctx = create_session_with_tables().await;
    let query = format_count_query("big a JOIN unsorted b ON a.k = b.k");
    let tree = query_rows(&ctx, &format!("EXPLAIN FORMAT TREE {query}"))
        .await
        .concat();
    let alphanumeric_text: String = tree.chars().filter(|c| c.is_ascii_alphanumeric()).collect();
    for plan_fragment in [
        BUCKET_MAP,
        "buildunsorted",
        "4with8in4groups",
        "filesarenotsortedonthekey",
    ] {
        assert!(
            alphanumeric_text.contains(plan_fragment),
            "{plan_fragment} is missing from\n{tree}"
        );
    }
}

#[tokio::test]
async fn explain_analyze_reports_join_table_and_bucket_metrics() {
    let ctx = create_session_with_tables().await;
    let cases = [
        (
            "big a LEFT JOIN plain b ON a.k = b.v",
            [
                "distinct_keys=10,",
                "hit_rate=1.5% (9/600)",
                "array_tables=1",
            ],
        ),
        (
            "big a JOIN unsorted b ON a.k = b.k",
            [
                "distinct_keys=100,",
                "largest_bucket_share=",
                "buckets_read=8",
            ],
        ),
        (
            "big a JOIN unsorted b ON a.k = b.k AND b.k % 100 = 7",
            ["build_rows=1,", "buckets_skipped=3", "table_bytes="],
        ),
    ];
    for (from, metrics) in cases {
        let report = query_rows(
            &ctx,
            &format!("EXPLAIN ANALYZE {}", format_count_query(from)),
        )
        .await
        .concat();
        for metric in metrics.into_iter().chain(["build_time="]) {
            assert!(
                report.contains(metric),
                "metric {metric} is missing from\n{report}"
            );
        }
    }
}
