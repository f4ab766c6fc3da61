//! Settings, variables, `source`, and Hive's query syntax.

use datafusion::prelude::SessionContext;

use crate::support::{
    assert_fails, create_session, explain_plan, format_rows, query_rows, query_sorted_rows,
};

#[tokio::test]
async fn settings_are_set_shown_and_reset() {
    let ctx = create_session();
    let class = "org.apache.hadoop.hive.ql.io.BucketizedHiveInputFormat";
    let script = format!(
        "Set hive.input.format={class}; set HIVE.Auto.Convert.Join = FALSE ;
         SET mapreduce.job.queuename=it's/*; SET hive.optimize.bucketmapjoin='false' -- why\n;"
    );
    query_rows(&ctx, &script).await;
    assert_eq!(
        query_rows(&ctx, "SET hive.input.format").await,
        [format!("hive.input.format|{class}")]
    );
    let listed_settings = query_rows(&ctx, "SET;").await;
    for row in [
        "hive.auto.convert.join|FALSE",
        "hive.optimize.bucketmapjoin|false",
        "hive.optimize.bucketmapjoin.sortedmerge|true",
        "mapreduce.job.queuename|it's/*",
    ] {
        assert!(
            listed_settings.iter().any(|setting| setting == row),
            "{row} is missing from {listed_settings:?}"
        );
    }

    let reset_one_script = "RESET hive.auto.convert.join; SELECT '${hive.auto.convert.join} ${hive.optimize.bucketmapjoin}'";
    assert_eq!(query_rows(&ctx, reset_one_script).await, ["true false"]);
    assert_eq!(
        query_rows(&ctx, "RESET; SELECT '${hive.optimize.bucketmapjoin}'").await,
        ["true"]
    );
    assert_eq!(
        query_rows(&ctx, "SET hive.input.format").await,
        ["hive.input.format|<undefined>"]
    );
}

#[tokio::test]
async fn datafusion_settings_accept_every_set_syntax() {
    let ctx = create_session();
    let key = "datafusion.execution.batch_size";
    for (statement, value) in [
        (format!("SET {key}=5"), 5),
        (format!("SET {key} TO 6"), 6),
        (format!("SET {key} = '7'"), 7),
        (format!("RESET {key}"), 8192),
    ] {
        assert_eq!(
            query_rows(&ctx, &format!("{statement}; SET {key}")).await,
            [format!("{key}|{value}")]
        );
    }
    let time_zone_script = "SET timezone = '+08:00'; SELECT '${datafusion.execution.time_zone}'";
    assert_eq!(query_rows(&ctx, time_zone_script).await, ["+08:00"]);
}

#[tokio::test]
async fn misspelled_setting_is_rejected_with_suggestion() {
    let ctx = create_session();
    for key in [
        "hive.auto.convert.joins",
        "hvie.auto.convert.join",
        "hiveconf:hive.auto.covert.join",
    ] {
        assert_fails(
            &ctx,
            &format!("SET {key}=false"),
            "did you mean hive.auto.convert.join?",
        )
        .await;
    }
    let datafusion_result = ctx
        .sql("SET hive.optimize.bucketmapjoin.sortmerge=false")
        .await;
    assert!(
        datafusion_result
            .unwrap_err()
            .to_string()
            .contains("did you mean")
    );
    assert_fails(&ctx, "SET datafusoin.execution.batch_size=1", "datafusoin").await;
}

#[tokio::test]
async fn variable_substitution_matches_hive() {
    let ctx = create_session();
    query_rows(&ctx, "SET mapjoin.dialect=datafusion").await;
    let script = "SET hivevar:day='03-01'; SET n=2; SET hivevar:m=${n}0;
        -- ${hivevar:unset} in a comment is no error
        SELECT ${hivevar:day}, '${hiveconf:n}', ${M}, regexp_replace('ab', '(a)', '${1}${1}')";
    assert_eq!(query_rows(&ctx, script).await, ["03-01|2|20|aab"]);
    assert_fails(&ctx, "SELECT '${hivevar:n}'", "${hivevar:n} is not set").await;
    // A substituted value cannot inject another statement.
    assert_fails(
        &ctx,
        "SET hivevar:x='; SELECT 2'; SELECT '${x}'",
        "Expected",
    )
    .await;
}

#[tokio::test]
async fn source_runs_file_and_errors_include_its_path() {
    let (ctx, directory) = (create_session(), tempfile::tempdir().unwrap());
    let write_script = |name: &str, text: &str| {
        let path = directory.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let windows_script = write_script(
        "w.sql",
        "\u{feff}-- it's\r\nSET hivevar:a=1;\r\nCREATE TABLE t AS SELECT 'x\r\ny' AS s\r\n",
    );
    assert_eq!(
        query_rows(
            &ctx,
            &format!("source {windows_script}; SELECT ${{a}}, s FROM t")
        )
        .await,
        ["1|x\ny"]
    );

    let utf16 = "\u{feff}SELECT 'é'"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    let source = format!("source {windows_script}");
    std::fs::write(&windows_script, utf16.collect::<Vec<_>>()).unwrap();
    assert_eq!(query_rows(&ctx, &source).await, ["é"]);
    std::fs::write(&windows_script, b"--\nSELECT '\xe9'").unwrap();
    assert_fails(&ctx, &source, "w.sql:2 is not valid UTF-8").await;

    let syntax_error_script = write_script(
        "broken.sql",
        "SELECT 1;\n\n/* two\nlines */ SELECT 1 +\n  FROM;",
    );
    assert_fails(
        &ctx,
        &format!("source '{syntax_error_script}'"),
        "broken.sql:4",
    )
    .await;
    let runtime_error_script = write_script(
        "failing.sql",
        "SELECT 1;\nSELECT assert_true(value = 0) FROM range(3);\nSELECT 1",
    );
    assert_fails(
        &ctx,
        &format!("source {runtime_error_script}"),
        "failing.sql:2",
    )
    .await;
    assert_fails(&ctx, "SELECT 1;\n SELECT 1 2", "Line: 2, Column: 11").await;
    assert_fails(&ctx, "source missing.sql", "missing.sql").await;

    let recursive_script = write_script(
        "loop.sql",
        &format!("source {}/loop.sql;", directory.path().display()),
    );
    assert_fails(
        &ctx,
        &format!("source {recursive_script}"),
        "more than 16 files deep",
    )
    .await;
}

async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script = "CREATE TABLE a (k INT) AS VALUES (1), (2), (NULL); CREATE TABLE b (k INT) AS VALUES (2), (3), (NULL)";
    query_rows(&ctx, script).await;
    ctx
}

#[tokio::test]
async fn hive_join_syntax_is_accepted() {
    let ctx = create_session_with_tables().await;
    for (join, expected_count) in [
        ("JOIN b ON a.k = b.k", 1),
        ("JOIN b ON a.k <=> b.k", 2),
        ("JOIN b", 9),
        ("CROSS JOIN b", 9),
        ("CROSS JOIN b ON a.k = b.k", 1),
        ("CROSS JOIN b JOIN b c ON b.k = c.k", 6),
        ("JOIN b WHERE a.k < b.k", 3),
        ("LEFT OUTER JOIN b ON a.k = b.k", 3),
        ("RIGHT JOIN b ON a.k = b.k", 3),
        ("FULL OUTER JOIN b ON (a.k = b.k)", 5),
        ("LEFT SEMI JOIN b ON a.k <=> b.k", 2),
        ("SEMI JOIN b ON a.k = b.k", 1),
        ("ANTI JOIN b ON a.k = b.k", 2),
    ] {
        assert_eq!(
            query_rows(&ctx, &format!("SELECT * FROM a {join}"))
                .await
                .len(),
            expected_count,
            "{join}"
        );
    }
}

#[tokio::test]
async fn sort_by_cluster_by_and_distribute_by_match_hive_ordering() {
    let ctx = create_session_with_tables().await;
    for (query, expected) in [
        ("SELECT k FROM a SORT BY k", ["NULL", "1", "2"]),
        ("SELECT k FROM a CLUSTER BY k", ["NULL", "1", "2"]),
        (
            "SELECT k FROM a DISTRIBUTE BY k SORT BY k DESC",
            ["2", "1", "NULL"],
        ),
        (
            "SELECT k FROM a UNION ALL SELECT k FROM b SORT BY k DESC LIMIT 3",
            ["3", "2", "2"],
        ),
        (
            "SELECT * FROM (SELECT k FROM a DISTRIBUTE BY k) t ORDER BY k",
            ["NULL", "1", "2"],
        ),
    ] {
        assert_eq!(query_rows(&ctx, query).await, expected, "{query}");
    }
}

#[tokio::test]
async fn backtick_identifiers_match_exactly_or_case_insensitively() {
    let ctx = create_session();
    let script = "CREATE TABLE `Hive` (`Order` INT) STORED AS PARQUET; INSERT INTO `HIVE` (`ORDER`) VALUES (1);
        CREATE TABLE exact AS SELECT 2 AS \"K\", 3 AS k";
    query_rows(&ctx, script).await;
    assert_eq!(
        query_rows(&ctx, "SELECT `H`.`Order` FROM `Hive` h").await,
        ["1"]
    );
    assert_eq!(
        query_rows(&ctx, "SELECT `K`, `k` FROM exact").await,
        ["2|3"]
    );
}

#[tokio::test]
async fn bucket_sample_matches_hive_hash() {
    let ctx = create_session();
    let script = "CREATE TABLE t (k INT, v INT) CLUSTERED BY (k) INTO 4 BUCKETS STORED AS PARQUET
        TBLPROPERTIES ('bucketing_version'='1');
        INSERT INTO t SELECT value, value * 2 FROM generate_series(0, 99)";
    query_rows(&ctx, script).await;
    // Bucketing version 1 hashes an INT to itself, and two INTs to `31 * first + second`.
    for (sample, filter) in [
        ("t TABLESAMPLE(BUCKET 2 OUT OF 4) s", "k % 4 = 1"),
        ("t TABLESAMPLE (BUCKET 1 OUT OF 2 ON k) AS s", "k % 2 = 0"),
        ("t TABLESAMPLE(BUCKET 4 OUT OF 6) s", "k % 6 = 3"),
        ("t s TABLESAMPLE(BUCKET 8 OUT OF 8 ON s.k)", "k % 8 = 7"),
        ("t TABLESAMPLE(BUCKET 3 OUT OF 7 ON v) s", "v % 7 = 2"),
        (
            "t TABLESAMPLE(BUCKET 3 OUT OF 5 ON k, v) s",
            "(31 * k + v) % 5 = 2",
        ),
    ] {
        let expected = query_sorted_rows(&ctx, &format!("SELECT k FROM t WHERE {filter}")).await;
        assert_eq!(
            query_sorted_rows(&ctx, &format!("SELECT s.k FROM {sample}")).await,
            expected,
            "{sample}"
        );
    }
    for (sample, file_count) in [
        ("2 OUT OF 4", 1),
        ("3 OUT OF 6 ON k", 2),
        ("1 OUT OF 3", 4),
        ("1 OUT OF 4 ON v", 4),
    ] {
        let plan = explain_plan(
            &ctx,
            &format!("SELECT * FROM t TABLESAMPLE(BUCKET {sample}) s"),
        )
        .await;
        assert!(plan.contains(&format!("files={file_count},")), "{plan}");
    }
    let dataframe = ctx
        .sql("SELECT count(*) FROM t TABLESAMPLE(BUCKET 1 OUT OF 4)")
        .await
        .unwrap();
    assert_eq!(format_rows(&dataframe.collect().await.unwrap()), ["25"]);
}

#[tokio::test]
async fn tablesample_is_applied_or_rejected() {
    let ctx = create_session();
    query_rows(
        &ctx,
        "CREATE TABLE t AS SELECT value AS k FROM generate_series(1, 2000)",
    )
    .await;
    let mut sampled_rows = Vec::new();
    for bucket in 1..=3 {
        let query =
            format!("SELECT k FROM (SELECT k FROM t) TABLESAMPLE(BUCKET {bucket} OUT OF 3 ON k) d");
        let sample = query_rows(&ctx, &query).await;
        assert!((500..850).contains(&sample.len()));
        sampled_rows.extend(sample);
    }
    sampled_rows.sort();
    assert_eq!(
        sampled_rows,
        query_sorted_rows(&ctx, "SELECT k FROM t").await
    );

    // The probability that a random sample is outside its range is less than 10^-30.
    for (sample, expected_range) in [
        ("7 ROWS", 7..8),
        ("25 PERCENT", 250..750),
        ("BUCKET 1 OUT OF 4 ON rand()", 250..750),
    ] {
        let row_count = query_rows(&ctx, &format!("SELECT k FROM t TABLESAMPLE({sample})"))
            .await
            .len();
        assert!(expected_range.contains(&row_count), "{sample}: {row_count}");
    }
    for (sample, message) in [
        ("(BUCKET 1 OUT OF 4)", "not bucketed"),
        ("(BUCKET 0 OUT OF 4 ON k)", "1 <= x <= y"),
        ("(BUCKET 5 OUT OF 4 ON k)", "1 <= x <= y"),
        ("(200 PERCENT)", "not supported"),
        ("(10 PERCENT) REPEATABLE (1)", "not supported"),
    ] {
        assert_fails(
            &ctx,
            &format!("SELECT * FROM t TABLESAMPLE{sample}"),
            message,
        )
        .await;
    }
}
