use itertools::Itertools;

use crate::support::{assert_fails, create_session, explain_plan, query_rows};

const ROW_COUNT: i64 = 30_000;
/// Several batches in three groups `g`, with the values of [`compute_value`] in `x`.
const INPUT: &str =
    "(SELECT value AS i, value % 3 AS g, value * value % 1009 AS x FROM range(30000)) AS t";

fn compute_value(index: i64) -> i64 {
    index * index % 1009
}

fn parse_numbers(row: &str) -> Vec<f64> {
    row.split('|').map(|text| text.parse().unwrap()).collect()
}

#[tokio::test]
async fn partial_summaries_merge_to_the_statistics_of_each_group() {
    let query = format!(
        "SELECT var_pop(x), covar_pop(x, 2 * x), median(x), percentile(DISTINCT x, 1), mode(g), percentile_approx(x, 0.25)
        FROM {INPUT} GROUP BY g ORDER BY g"
    );
    let rows = query_rows(&create_session(), &query).await;
    assert_eq!(rows.len(), 3);
    for (row, group) in rows.iter().zip(0..) {
        let values = (group..ROW_COUNT)
            .step_by(3)
            .map(compute_value)
            .sorted()
            .map(|value| value as f64)
            .collect_vec();
        let mean = values.iter().sum::<f64>() / 10_000.0;
        let variance = values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / 10_000.0;
        let actual = parse_numbers(row);
        assert!(
            (actual[0] - variance).abs() < 1e-6 && (actual[1] - 2.0 * variance).abs() < 1e-6,
            "{row}"
        );
        assert_eq!(
            actual[2..5],
            [
                values[4999].midpoint(values[5000]),
                values[9999],
                group as f64
            ]
        );
        assert!((values[2497]..=values[2501]).contains(&actual[5]), "{row}");
    }
}

#[tokio::test]
async fn decimal_averages_are_rounded_and_overflowing_sums_are_null() {
    let ctx = create_session();
    let query = "SELECT g, avg(d), avg(DISTINCT d) FROM (VALUES ('a', 1.00), ('a', 2.00), ('a', 2.00), ('b', -2.00),
        ('b', -2.00), ('b', -1.00), ('c', NULL)) AS t(g, d) GROUP BY g ORDER BY g";
    assert_eq!(
        query_rows(&ctx, query).await,
        [
            "a|1.666667|1.500000",
            "b|-1.666667|-1.500000",
            "c|NULL|NULL"
        ]
    );
    let query = "SELECT sum(CAST(repeat('9', 38) AS DECIMAL(38, 0))) FROM range(3)";
    assert_eq!(query_rows(&ctx, query).await, ["NULL"]);
}

#[tokio::test]
async fn plans_contain_the_built_in_aggregates() {
    let query = format!("SELECT g, avg(CAST(x AS DECIMAL(10, 2))) AS a FROM {INPUT} GROUP BY g");
    let plan = explain_plan(&create_session(), &query).await;
    assert!(
        plan.contains("divide_decimal_sum(") && plan.contains("sum(") && plan.contains("count("),
        "{plan}"
    );
}

#[tokio::test]
async fn empty_inputs_give_sparks_results() {
    let query = format!(
        "SELECT collect_list(x), collect_set(x), count_if(x > 0), stddev(x), percentile(x, array(0.5)), max_by(i, x) FROM {INPUT} WHERE x < 0"
    );
    assert_eq!(
        query_rows(&create_session(), &query).await,
        ["[]|[]|0|NULL|NULL|NULL"]
    );
}

#[tokio::test]
async fn a_value_that_left_the_frame_does_not_affect_the_sum() {
    for preceding_count in [2, 500] {
        let query = format!(
            "SELECT sum(if(i = 0, double('NaN'), x)) OVER (ORDER BY i ROWS {preceding_count} PRECEDING)
            FROM {INPUT} WHERE i < 2000 ORDER BY i"
        );
        let compute_sum = |end: i64| match end - preceding_count {
            ..=0 => "NaN".to_string(),
            start => format!("{}.0", (start..=end).map(compute_value).sum::<i64>()),
        };
        assert_eq!(
            query_rows(&create_session(), &query).await,
            (0..2000).map(compute_sum).collect_vec()
        );
    }
}

#[tokio::test]
async fn window_functions_take_hives_arguments() {
    let query = "SELECT row_number() OVER w - 2, lag(v, 1, i * 100) OVER w, lead(v, 1, '7') OVER w, last_value(v, true) OVER w,
            lag(v) IGNORE NULLS OVER w, last(v) IGNORE NULLS OVER w
        FROM (VALUES (1, 10), (2, NULL), (3, 30)) AS t(i, v) WINDOW w AS (ORDER BY i) ORDER BY i";
    let expected = [
        "-1|100|NULL|10|NULL|10",
        "0|10|30|10|10|10",
        "1|NULL|7|30|10|30",
    ];
    assert_eq!(query_rows(&create_session(), query).await, expected);
}

#[tokio::test]
async fn arguments_that_cannot_be_applied_are_errors() {
    let ctx = create_session();
    for (call, message) in [
        ("percentile(x, 2)", "constant from 0 to 1"),
        ("percentile_approx(x, i)", "constant from 0 to 1"),
        ("percentile(x, 0.5, -1)", "negative frequency"),
        ("first(x, i > 0)", "must be TRUE or FALSE"),
        ("sum(x > 0)", "not BOOLEAN"),
    ] {
        assert_fails(&ctx, &format!("SELECT {call} FROM {INPUT}"), message).await;
    }
}
