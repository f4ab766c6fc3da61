use jiff::ToSpan;
use jiff::civil::date;

use crate::support::{assert_fails, create_session, explain_plan, query_rows};

#[tokio::test]
async fn fields_and_patterns_match_jiff_from_year_1_to_9999() {
    let query = "SELECT year(d), month(d), day(d), dayofyear(d), dayofweek(d), weekofyear(d), last_day(d),
            date_format(d, 'EEE MMMM yyyyMMdd'), to_date(date_format(d, 'ddMMMyyyy'), 'ddMMMyyyy')
        FROM (SELECT date_add('0001-01-01', CAST(value AS INT)) AS d FROM range(0, 3652059, 367)) AS t
        ORDER BY d";
    let expected: Vec<_> = (date(1, 1, 1).series(367.days()))
        .map(|day| {
            let (weekday, week) = (
                day.weekday().to_sunday_one_offset(),
                day.iso_week_date().week(),
            );
            let fields = day.strftime("%-Y|%-m|%-d|%-j");
            format!(
                "{fields}|{weekday}|{week}|{}|{}",
                day.last_of_month(),
                day.strftime("%a %B %Y%m%d|%F")
            )
        })
        .collect();
    assert_eq!(query_rows(&create_session(), query).await, expected);
}

#[tokio::test]
async fn the_session_zone_applies_across_daylight_saving_time() {
    let script = "SET spark.sql.session.timeZone=America/Los_Angeles;
        SELECT from_unixtime(s, 'yyyy-MM-dd HH:mm XXX z'), hour(timestamp_seconds(s)),
            unix_timestamp(from_unixtime(s)) - s, unix_seconds(date_trunc('hour', timestamp_seconds(s))) - s
        FROM (VALUES (1710063000), (1710066600), (1730622600), (1730626200)) AS t(s) ORDER BY s";
    let expected = [
        "2024-03-10 01:30 -08:00 PST|1|0|-1800",
        "2024-03-10 03:30 -07:00 PDT|3|0|-1800",
        "2024-11-03 01:30 -07:00 PDT|1|0|-1800",
        "2024-11-03 01:30 -08:00 PST|1|-3600|-1800",
    ];
    assert_eq!(query_rows(&create_session(), script).await, expected);
}

#[tokio::test]
async fn parsing_is_strict_and_takes_patterns_from_a_column() {
    let query = "SELECT CAST(to_timestamp(text, pattern) AS STRING) FROM (VALUES
        (1, '20240301130509', 'yyyyMMddHHmmss'), (2, '2024-3-1', 'yyyy-MM-dd'), (3, '2023-02-29', 'yyyy-MM-dd'),
        (4, '99 jan 12 am', 'yy MMM h a'), (5, '10.5+0100', 'ss.SSS[Z]'), (6, '10.5', 'ss.SSS[Z]'), (7, '1', NULL)
        ) AS t(i, text, pattern) ORDER BY i";
    let expected = [
        "2024-03-01 13:05:09",
        "NULL",
        "NULL",
        "2099-01-01 00:00:00",
        "1969-12-31 23:00:10.5",
        "1970-01-01 00:00:10.5",
        "NULL",
    ];
    assert_eq!(query_rows(&create_session(), query).await, expected);
}

#[tokio::test]
async fn unsupported_patterns_and_arguments_are_errors() {
    let ctx = create_session();
    for (call, message) in [
        (
            "date_format('2024-12-30', 'YYYY-MM-dd')",
            "'YYYY' is the week-based year",
        ),
        (
            "date_format('2024-12-30', 'yyyy T')",
            "'T' is not supported",
        ),
        ("to_date('Mon', 'EEE')", "not supported for parsing"),
        (
            "to_timestamp('2024 IST', 'yyyy z')",
            "'IST' cannot be parsed",
        ),
        (
            "from_utc_timestamp('2024-01-01', 'Nowhere')",
            "not a known time zone",
        ),
        (
            "from_utc_timestamp(1709298309000, 'UTC')",
            "argument 1 must be TIMESTAMP",
        ),
    ] {
        assert_fails(&ctx, &format!("SELECT {call}"), message).await;
    }
}

#[tokio::test]
async fn the_current_time_is_constant_within_a_query() {
    let query = "SELECT count(DISTINCT now()), bool_and(current_timestamp = (SELECT now())),
        bool_and(current_date = to_date(from_unixtime(unix_timestamp()))) FROM range(50000)";
    assert_eq!(query_rows(&create_session(), query).await, ["1|true|true"]);
}

#[tokio::test]
async fn a_comparison_with_a_year_becomes_a_range_of_dates() {
    let ctx = create_session();
    query_rows(&ctx, "CREATE TEMPORARY TABLE t AS SELECT date_add('2023-12-31', CAST(value AS INT)) AS d FROM range(400)").await;
    let query = "SELECT count(*) FROM t WHERE year(d) = 2024";
    assert_eq!(query_rows(&ctx, query).await, ["366"]);
    let plan = explain_plan(&ctx, query).await;
    assert!(
        plan.contains(">= 2024-01-01") && plan.contains("< 2025-01-01"),
        "{plan}"
    );
}
