//! Arbitrary SQL text returns a result or an error, and never panics, overflows the stack or hangs.

use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::prelude::*;

use crate::support::{assert_fails, create_session, query_rows, try_query_rows};

/// The statements to mutate. No combination of their tokens names a file, so all tables are in
/// memory.
const STATEMENTS: &[&str] = &[
    "CREATE TABLE IF NOT EXISTS u ( k INT COMMENT 'c' , m MAP < STRING , ARRAY < DECIMAL ( 9 , 2 ) >> ) USING parquet",
    "CREATE TEMPORARY TABLE w ( k INT , v VARCHAR ( 3 ) ) PARTITIONED BY ( p DATE ) CLUSTERED BY ( k ) SORTED BY ( k DESC ) INTO 2 BUCKETS",
    "CREATE TABLE x ( k INT ) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\001' NULL DEFINED AS '' TBLPROPERTIES ( 'a' = 'b' )",
    "CREATE OR REPLACE TABLE y STORED AS PARQUET AS SELECT k , v FROM t SORT BY k",
    "CREATE TABLE z LIKE default . t",
    "CREATE VIEW n AS SELECT /*+ MERGE ( t ) */ * FROM t",
    "INSERT OVERWRITE TABLE t PARTITION ( p = 1 ) ( k , v ) VALUES ( - 1 , 'a' ) , ( NULL , `v` )",
    "WITH c AS ( SELECT 1 AS k ) INSERT INTO t PARTITION ( p ) SELECT k , 'b' , 2 FROM c CLUSTER BY k",
    "SELECT /*+ MAPJOIN ( a , d ) */ a . k FROM t TABLESAMPLE ( BUCKET 1 OUT OF 2 ON k , v ) a CROSS JOIN ( SELECT k FROM t ) d ON a . k <=> d . k",
    "EXPLAIN EXTENDED SELECT CASE WHEN k IN ( 1 ) THEN v END FROM t TABLESAMPLE ( 5 ROWS ) LEFT SEMI JOIN s USING ( k )",
    "ALTER TABLE t ADD IF NOT EXISTS PARTITION ( p = 3 )",
    "ALTER TABLE t DROP PARTITION ( p = '1' )",
    "ALTER TABLE t PARTITION ( p = 2 ) COMPACT 'major'",
    "TRUNCATE TABLE s ; DROP TABLE IF EXISTS u ; CHECK TABLE t",
    "SHOW TABLES IN default LIKE '*' ; SHOW CREATE TABLE t ; SHOW PARTITIONS t ; DESCRIBE FORMATTED t",
    "CREATE DATABASE d ; USE default ; DROP DATABASE d CASCADE",
    "SET hivevar:a = ${hiveconf:hive.auto.convert.join} ; SELECT '${a}' ; RESET hivevar:a ; SET",
];

const EDGE_CASE_TOKENS: &[&str] = &[
    "'",
    "\"",
    "`",
    "\\",
    "$$",
    "${",
    "}",
    "/*",
    "*/",
    "/*+",
    "--",
    "\n",
    "\0",
    "é",
    "\u{feff}",
    "😀",
    "0",
    "-1",
    "1e999",
    "99999999999999999999",
    "''",
    "``",
    "()",
    "[",
    "]",
    "<",
    ">",
    ":",
    "$1",
    "@",
];

async fn create_session_with_tables() -> SessionContext {
    let ctx = create_session();
    let script =
        "CREATE TABLE t (k INT, v STRING) PARTITIONED BY (p INT) CLUSTERED BY (k) INTO 2 BUCKETS
        STORED AS PARQUET; INSERT INTO t VALUES (1, 'a', 1); CREATE TABLE s (k INT)";
    query_rows(&ctx, script).await;
    ctx
}

fn generate_mutated_statement(rng: &mut StdRng) -> String {
    let sample_tokens = |rng: &mut StdRng| STATEMENTS.choose(rng).unwrap().split(' ').collect_vec();
    let mut tokens = sample_tokens(rng);
    for _ in 0..rng.random_range(0..4) {
        let index = rng.random_range(0..tokens.len());
        match rng.random_range(0..6) {
            0 if tokens.len() > 1 => _ = tokens.remove(index),
            1 => tokens.truncate(index + 1),
            2 => tokens.insert(index, EDGE_CASE_TOKENS.choose(rng).unwrap()),
            3 => tokens[index] = EDGE_CASE_TOKENS.choose(rng).unwrap(),
            4 => tokens.insert(index, sample_tokens(rng).choose(rng).unwrap()),
            _ => tokens[index] = sample_tokens(rng).choose(rng).unwrap(),
        }
    }
    tokens.join(" ")
}

#[tokio::test]
async fn mutated_statements_do_not_panic() {
    let seed_count =
        std::env::var("MAPJOIN_SEEDS").map_or(20, |seed_count| seed_count.parse().unwrap());
    let (mut success_count, mut error_count) = (0, 0);
    for seed in 0..seed_count {
        let (ctx, mut rng) = (
            create_session_with_tables().await,
            StdRng::seed_from_u64(seed),
        );
        for _ in 0..100 {
            let text = generate_mutated_statement(&mut rng);
            // The test harness shows this output only if the test fails.
            println!("seed {seed}: {text}");
            match try_query_rows(&ctx, &text).await {
                Ok(_) => success_count += 1,
                Err(_) => error_count += 1,
            }
        }
    }
    assert!(
        success_count > error_count / 10 && error_count > success_count / 10,
        "unbalanced mutations: {success_count} statements succeeded, {error_count} failed"
    );
}

/// Each pattern is `[prefix, open, middle, close]`, where `open` and `close` repeat `depth` times.
const NESTING_PATTERNS: &[[&str; 4]] = &[
    ["SELECT ", "(", "1", ")"],
    ["SELECT ", "- ", "1", ""],
    ["SELECT ", "NOT ", "true", ""],
    ["SELECT ", "INTERVAL ", "1", ""],
    ["SELECT ", "CAST(", "1", " AS INT)"],
    ["SELECT ", "CAST(", "", ""],
    ["SELECT ", "POSITION(", "", ""],
    ["SELECT ", "CASE ", "", ""],
    ["SELECT ", "NOT (", "", ""],
    ["SELECT ", "ARRAY[", "", ""],
    ["SELECT ", "CASE WHEN true THEN ", "1", " END"],
    ["SELECT k", "", "", "::INT"],
    ["SELECT [1]", "", "", "[1]"],
    ["SELECT k FROM s WHERE 0 < k", "", "", " + k"],
    ["SELECT k FROM s WHERE k = 0", "", "", " OR k > 1"],
    ["SELECT 1", "", "", " + CASE WHEN true THEN 1 END"],
    ["SELECT * FROM ", "(", "", ""],
    ["SELECT * FROM ", "(SELECT * FROM ", "s", ")"],
    ["SELECT * FROM ", "((SELECT * FROM ", "", ""],
    ["SELECT 1", "", "", " UNION ALL SELECT 1"],
    ["SELECT k FROM s", "", "", " EXCEPT SELECT 2"],
    [
        "INSERT INTO t SELECT 1, '', 1",
        "",
        "",
        " UNION ALL SELECT 1, '', 1",
    ],
    [
        "CREATE OR REPLACE VIEW v AS SELECT 1 AS a",
        "",
        "",
        " UNION SELECT 1",
    ],
    ["SELECT k FROM s", "", "", " |> WHERE k > 0"],
    [
        "SELECT 1 FROM s",
        "",
        "",
        " LEFT SEMI JOIN s r ON r.k = s.k",
    ],
    ["", "DESC ", "s", ""],
    ["", "EXPLAIN ", "SELECT 1", ""],
    ["", "PREPARE p AS ", "SELECT 1", ""],
    ["SELECT 1 :: ", "STRUCT<a INT, b ", "INT", ">"],
    [
        "CREATE TABLE deep USING parquet AS SELECT 1 :: ",
        "ARRAY<",
        "INT",
        "> ",
    ],
    ["SELECT 1 ", "/* ", "", "*/ "],
];

/// Runs `test` on a Tokio worker with the default stack size of 2 MiB. The size is explicit, so that
/// `RUST_MIN_STACK` cannot raise it.
fn run_with_worker_stack_size(test: impl Future<Output = ()> + Send + 'static) {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .thread_stack_size(2 << 20)
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap();
}

#[test]
fn deep_nesting_does_not_overflow_stack() {
    run_with_worker_stack_size(async {
        let ctx = create_session_with_tables().await;
        query_rows(&ctx, "INSERT INTO s VALUES (1)").await;
        for [prefix, open, middle, close] in NESTING_PATTERNS {
            for depth in [8, 16, 38, 49, 99, 495, 20_000] {
                println!("depth {depth}: {prefix}{open}{middle}{close}");
                let _ = try_query_rows(
                    &ctx,
                    &[prefix, &*open.repeat(depth), middle, &close.repeat(depth)].concat(),
                )
                .await;
            }
        }
        assert_eq!(query_rows(&ctx, "SELECT k FROM s").await, ["1"]);
    });
}

#[test]
fn parser_limits_are_reported_and_allow_long_flat_lists() {
    run_with_worker_stack_size(async {
        let ctx = create_session_with_tables().await;
        for (text, expected_message) in [
            (format!("SELECT '{}'", "x".repeat(4 << 20)), "4 MiB"),
            (
                format!(
                    "SET hivevar:a=x; {}",
                    "SET hivevar:a=${a}${a}${a}${a};".repeat(40)
                ),
                "4 MiB",
            ),
            (
                format!("SELECT {}1{}", "(".repeat(41), ")".repeat(41)),
                "limit of 40",
            ),
            (
                format!("SELECT 1{}", " EXCEPT SELECT 1".repeat(101)),
                "limit of 100",
            ),
            (format!("SELECT {}", "CAST(".repeat(17)), "limit of 16"),
            (
                format!("SELECT 1{}", " + 1".repeat(501)),
                "limit of 500 operators",
            ),
            (
                format!("SELECT 1{}", " UNION SELECT 1".repeat(500)),
                "limit of 500 queries",
            ),
            (
                format!("SELECT 1 FROM s{}", ", s".repeat(64)),
                "limit of 64 tables",
            ),
        ] {
            assert_fails(&ctx, &text, expected_message).await;
        }
        let list = (0..3000).map(|n| format!("-{n}")).join(", ");
        let cases = (0..1500)
            .map(|n| format!("WHEN k = {n} THEN {n} + 1"))
            .join(" ");
        let terms = (0..400).map(|n| format!("k + {n} > 0")).join(" AND ");
        let query = format!("SELECT CASE {cases} END FROM t WHERE k NOT IN ({list}) AND {terms}");
        assert_eq!(query_rows(&ctx, &query).await, ["2"]);
    });
}
