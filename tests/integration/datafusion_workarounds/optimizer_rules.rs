//! One test for each DataFusion workaround in the planner. A test fails once DataFusion no longer
//! needs its workaround.

use datafusion::functions_aggregate::count::count_all;
use datafusion::prelude::col;

use super::{assert_corrected, create_session_with_tables};
use crate::support::{assert_fails, format_rows, query_sorted_rows};

/// Defines a test that calls [`assert_corrected`] for each `name: script => expected`.
macro_rules! workaround_tests {
    ($($name:ident: $script:expr => $expected:expr;)*) => {
        $(#[tokio::test]
        async fn $name() {
            assert_corrected($script, $expected).await;
        })*
    };
}

workaround_tests! {
    not_in_is_unknown_under_or:
        "SELECT v FROM t WHERE v < 2 OR k NOT IN (SELECT k FROM u)" => "1";
    correlated_aggregate_has_a_row_for_no_input:
        "SELECT count(*) FROM t WHERE EXISTS (SELECT max(k) FROM u WHERE u.g = t.g)" => "5";
    scalar_subquery_without_rows_is_null:
        "SELECT (SELECT 1 FROM u WHERE g > 5) IS NULL" => "true";
    table_function_subqueries_are_distinct:
        "SELECT (SELECT count(*) FROM range(5)) - (SELECT count(*) FROM range(2))" => "3";
    null_safe_key_applies_to_its_own_join:
        "SELECT count(*) FROM t JOIN u ON t.k = u.k JOIN t w ON t.v <=> w.v" => "2";

    filtered_count_is_not_answered_from_an_inner_aggregate:
        "SELECT count(*) FILTER (WHERE n > 100) FROM (SELECT count(*) AS n FROM t)" => "0";

    merged_union_keeps_only_its_merge_order:
        "SET datafusion.execution.target_partitions = 1;
        SELECT min(g) - 9 AS a, min(v) - 9 AS b FROM t WHERE v > 0
        UNION SELECT min(-v) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING), v FROM t ORDER BY b, a LIMIT 1" => "-8|-8";
    merged_window_input_is_sorted_again:
        "SET datafusion.execution.batch_size = 2; CREATE TABLE m AS SELECT value AS a, 100 - value / 20 AS b FROM range(16);
        SELECT a * 10 + count(*) OVER (ORDER BY c DESC NULLS LAST) / 13 FROM
        (SELECT a, min(b) OVER (ORDER BY a ROWS UNBOUNDED PRECEDING) AS c FROM m) WHERE a % 7 <> 0 ORDER BY a"
        => "11 21 31 41 51 61 81 91 101 111 121 131 151";
    except_all_subtracts_counts:
        "SELECT g FROM t EXCEPT ALL SELECT g FROM u ORDER BY g" => "1 3";
    intersect_all_takes_the_lesser_count:
        "SELECT g FROM t INTERSECT ALL SELECT g FROM u ORDER BY g" => "1 1 2";
    union_has_an_empty_first_input:
        "SELECT v FROM t WHERE false UNION ALL (SELECT g FROM u ORDER BY g DESC LIMIT 1)" => "2";

    distinct_follows_a_grouped_join:
        "SELECT DISTINCT g FROM (SELECT a.g, t.v FROM (SELECT DISTINCT g FROM u) a JOIN t ON a.g = t.g GROUP BY a.g, t.v) b ORDER BY g"
        => "1 2";
    sort_keeps_its_second_key:
        "SELECT a.g, t.v FROM (SELECT DISTINCT g FROM u) a JOIN t ON a.g = t.g GROUP BY a.g, t.v ORDER BY a.g, t.v DESC"
        => "1|3 1|2 1|1 2|4";
    join_keeps_unnested_duplicates:
        "SELECT t.v FROM t JOIN (SELECT g, unnest(ks) FROM (SELECT g, array_agg(k) AS ks FROM u GROUP BY g)) a ON t.v = a.g ORDER BY v"
        => "1 1 2";
    grouping_merges_nulls_of_a_unique_column:
        "CREATE TABLE m (e INT UNIQUE, n INT) AS VALUES (NULL, 1), (NULL, 2); SELECT DISTINCT e FROM m" => "NULL";

    constant_filter_stays_above_an_ungrouped_aggregate:
        "SELECT n FROM (SELECT 't' AS name, count(*) AS n FROM t UNION ALL SELECT 'u', count(*) FROM u) WHERE name = 'u'" => "3";
    random_filter_keeps_or_drops_whole_groups:
        "SELECT count(*) FROM (SELECT value % 20 AS r, count(*) AS n FROM range(2000) GROUP BY 1) WHERE random() < 0.5 AND n <> 100"
        => "0";
    equality_holds_in_both_directions:
        "CREATE TABLE m (s VARCHAR) AS VALUES ('a'), ('b'); SELECT s FROM m WHERE s = 'a' AND 'a' = s" => "a";
    truncating_cast_applies_before_a_comparison:
        "SELECT count(*) FROM range(20) WHERE CAST(CAST(value AS DECIMAL(4, 1)) / 10 AS INT) = 1" => "10";
    delete_without_matches_deletes_nothing:
        "DELETE FROM t WHERE 1 = 0; SELECT count(*) FROM t" => "5";
    narrowing_cast_applies_before_a_comparison:
        "SELECT count(*) FROM range(120, 130) WHERE TRY_CAST(value AS TINYINT) > 125" => "2";
    null_in_a_list_is_unknown:
        "SELECT count(*) FROM t WHERE v NOT IN (1, 7, 8, NULL) AND v IN (1, 2, 3, 4)" => "0";
    negation_is_not_the_bitwise_complement:
        "SELECT value & -value, -(value | 1) FROM range(12, 13)" => "4|-13";
    decimal_has_a_remainder_of_one:
        "CREATE TABLE m (d DECIMAL(3, 1) NOT NULL) AS VALUES (2.5); SELECT d % 1 FROM m" => "0.5";
    null_matches_no_pattern:
        "CREATE TABLE m (s VARCHAR) AS VALUES (NULL); SELECT s ~ '.*', regexp_like(s, '.*') FROM m" => "NULL|NULL";
    array_with_a_null_lacks_a_value:
        "SELECT count(*) FROM t WHERE NOT array_has([k, 7], v)" => "3";
    boolean_case_guards_a_division:
        "SELECT count(*) FROM t WHERE CASE WHEN v <> 1 THEN 4 / (v - 1) > 1 ELSE false END" => "2";
    decimal_equals_its_literal:
        "SELECT CAST('8765432.19' AS DECIMAL(11, 2)) = 8765432.19" => "true";
    decimal_equals_its_float:
        "SELECT d = CAST(d AS DOUBLE) FROM (VALUES (CAST('8765432.19' AS DECIMAL(11, 2)))) a(d)" => "true";
    equal_projections_are_both_applied:
        "SELECT v * 2 AS v FROM (SELECT v * 2 AS v FROM (SELECT v * 2 AS v FROM t WHERE v = 1))" => "8";
    join_key_reads_a_struct_field:
        "CREATE TABLE m AS SELECT v, {n: g} AS s FROM t; SELECT count(*) FROM m a JOIN m b ON a.s['n'] = b.s['n'] + 1" => "4";

    decimal_sum_keeps_its_type_beside_a_distinct_count:
        "SELECT n FROM (SELECT count(DISTINCT k) AS n, sum(CAST(v AS DECIMAL(5, 1))) AS s FROM t GROUP BY g) WHERE s > 5" => "2";
    count_ignores_its_order:
        "SELECT g, count(v ORDER BY k) FROM t GROUP BY g ORDER BY g" => "1|3 2|1 3|1";
    grouped_float_extremes_are_values_of_the_group:
        "SELECT min(f), max(f) FROM (SELECT g, CAST(s AS DOUBLE) AS f FROM (VALUES (1, 'NaN'), (1, '3'), (2, 'inf')) a(g, s)) GROUP BY g ORDER BY g"
        => "3.0|NaN inf|inf";
    sum_of_a_literal_counts_joined_rows:
        "SELECT sum(one) FROM t LEFT JOIN (SELECT g, 1 AS one FROM u) a ON t.v = a.g + 1 AND a.g > t.g" => "1";
    top_groups_are_chosen_after_a_window:
        "SELECT v, count(*) OVER () FROM t GROUP BY v ORDER BY v LIMIT 1" => "1|5";
    limit_applies_after_nested_windows:
        "SELECT sum(n) OVER (ORDER BY v ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)
        FROM (SELECT v, sum(v) OVER (ORDER BY v ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS n FROM t) ORDER BY v LIMIT 1" => "8";
    range_frame_of_a_null_holds_all_nulls:
        "SET datafusion.execution.batch_size = 2;
        SELECT DISTINCT count(*) OVER (ORDER BY nullif(value * 0, 0) RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM range(9)" => "9";
    both_zeros_are_one_partition:
        "SELECT count(*) OVER (PARTITION BY (g - 1.5) * 0) FROM u" => "3 3 3";
    limited_distinct_has_sorted_input:
        "SELECT count(*) FROM (SELECT DISTINCT g, count(*) OVER (PARTITION BY g, k) FROM t LIMIT 9)" => "3";

    offset_counts_in_its_sort:
        "SELECT a.v FROM (SELECT v FROM t ORDER BY g DESC, k DESC OFFSET 3) a JOIN t ON a.v = t.v ORDER BY 1" => "1 2";
    sort_above_an_offset_keeps_its_rows:
        "SELECT v, g FROM (SELECT v, g FROM t ORDER BY v LIMIT 2 OFFSET 2) ORDER BY v, g" => "3|1 4|2";
    folded_scalar_subquery_without_rows_is_null:
        "SELECT (SELECT nullif(2, 3) FROM u WHERE g > 5) IS NULL" => "true";
    padded_constant_stays_a_sort_key:
        "SELECT t.v, a.one FROM t LEFT JOIN (SELECT g, 1 AS one FROM u WHERE g = 2) a ON t.v > a.g ORDER BY a.one, t.v"
        => "3|1 4|1 5|1 1|NULL 2|NULL";
    rolled_up_constant_stays_a_sort_key:
        "SELECT n FROM (SELECT max(v + 1) AS n FROM t) GROUP BY ROLLUP (n) ORDER BY n NULLS LAST" => "6 NULL";
    top_rows_of_a_union_are_sorted_by_its_literals:
        "SELECT 'b' AS s, v FROM t UNION ALL SELECT 'a', t.v + 9 FROM t JOIN u ON t.v = u.g JOIN t w ON w.v = u.g ORDER BY s, v LIMIT 2"
        => "a|10 a|10";
    case_guards_a_cast_in_a_nested_loop_join:
        "SELECT count(*) FROM t JOIN u ON CASE WHEN u.g > 5 THEN CAST(concat('x', t.v) AS INT) ELSE t.v END < u.g" => "1";
    merge_join_applies_a_filter_without_columns:
        "SET datafusion.optimizer.prefer_hash_join = false;
        SELECT count(*) FROM t FULL JOIN u ON t.v = u.g AND (SELECT min(g) FROM u) > 5" => "8";
}

#[tokio::test]
async fn delete_with_subquery_is_rejected() {
    let ctx = create_session_with_tables().await;
    assert_fails(
        &ctx,
        "DELETE FROM t WHERE v IN (SELECT g FROM u)",
        "DELETE of t with a subquery",
    )
    .await;
    assert_eq!(
        query_sorted_rows(&ctx, "SELECT v FROM t").await.concat(),
        "12345"
    );
}

#[tokio::test]
async fn null_safe_semi_join_is_not_rewritten_as_intersect_all() {
    let ctx = create_session_with_tables().await;
    let query = "SELECT g FROM t LEFT SEMI JOIN u ON t.g <=> u.g";
    let script = format!("CREATE TABLE kept AS {query}; SELECT * FROM kept");
    assert_eq!(query_sorted_rows(&ctx, &script).await, ["1", "1", "1", "2"]);
}

#[tokio::test]
async fn dataframe_aggregate_does_not_group_by_dropped_columns() {
    let ctx = create_session_with_tables().await;
    let keys = ctx
        .table("u")
        .await
        .unwrap()
        .aggregate(vec![col("g")], vec![])
        .unwrap();
    let values = ctx
        .table("t")
        .await
        .unwrap()
        .select_columns(&["v"])
        .unwrap();
    let counts = (keys.join_on(
        values,
        datafusion::common::JoinType::Inner,
        [col("g").lt(col("v"))],
    ))
    .and_then(|joined| joined.aggregate(vec![col("g"), col("v")], vec![]))
    .and_then(|pairs| pairs.aggregate(vec![col("g")], vec![count_all().alias("n")]))
    .and_then(|counts| counts.select_columns(&["g", "n"])?.sort_by(vec![col("g")]));
    assert_eq!(
        format_rows(&counts.unwrap().collect().await.unwrap()),
        ["1|4", "2|3"]
    );
}
