//! Aggregation on packed keys and 64-bit decimal arithmetic, compared with plain DataFusion.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;

use crate::support::{explain_plan, format_rows};

/// The ranges of `ascending`, `descending`, `late_null` and `extreme` grow with the row number.
const CREATE_FACTS: &str = "CREATE TABLE facts AS SELECT
    value AS id, value / 3 AS ascending, -value * value AS descending,
    CAST(nullif(hash % 7, 3) - 2 AS TINYINT) AS tiny,
    CAST(nullif(hash % 300, 5) AS INT) AS small,
    CAST(hash % 5 * 1000000000 AS INT UNSIGNED) AS unsigned_value,
    hash % 9000 * 1000000007 AS sparse,
    CASE WHEN value < 9000 OR hash % 3 = 0 THEN hash % 4 END AS late_null,
    CASE WHEN value > 9000 THEN hash % 4 END AS early_null,
    CASE WHEN value < 8000 THEN 0 WHEN hash % 2 = 0 THEN 9223372036854775807 - hash % 3
        WHEN value > 16000 THEN -9223372036854775807 - hash % 2 END AS extreme,
    CAST(make_array('0', '-0', 'NaN', '-inf', '1.5', NULL)[hash % 6 + 1] AS DOUBLE) AS double_value,
    CAST(make_array('0', '-0', 'NaN', '-2', NULL)[hash % 5 + 1] AS FLOAT) AS float_value,
    CAST(make_array('0', '-1', '18446744073709551615', '-9223372036854775809',
        '9223372036854775808', NULL)[CASE WHEN value < 12000 THEN hash % 2 ELSE hash % 6 END + 1]
        AS DECIMAL(38, 0)) AS wide,
    CAST(nullif(hash % 1001, 7) - 500 AS DECIMAL(9, 2)) AS price,
    CAST(hash % 11 / 100.0 AS DECIMAL(5, 3)) AS discount,
    nullif(hash % 3, 2) = 1 AS flag,
    CAST(CAST(hash % 40 AS INT) AS DATE) AS day,
    arrow_cast(repeat('é', nullif(hash % 11, 9)), 'Utf8View') AS label,
    arrow_cast('a common prefix ' || (nullif(hash % 5000, 1)), 'Utf8') AS name,
    arrow_cast(repeat('b', hash % 15), 'LargeBinary') AS bytes
    FROM (SELECT value, value * value * 2654435 % 1000003 AS hash FROM range(24000))";

const CREATE_DIMENSION: &str = "CREATE TABLE dimension AS SELECT CAST(value AS INT) AS small,
    'a long category name ' || nullif(value % 9, 4) AS category, 'b' || (value % 40) AS brand
    FROM range(250)";

const AGGREGATES: &str =
    "count(*), sum(price * (1 - discount)), avg(price), max(id) FILTER (WHERE flag)";

/// A session with the extension and a plain one, which share their tables.
struct Sessions {
    actual: SessionContext,
    expected: SessionContext,
}

impl Sessions {
    async fn new(partition_count: usize, memory_limit: usize) -> Self {
        let config = SessionConfig::new().with_batch_size(1000);
        let expected = SessionContext::new_with_config(config.clone().with_target_partitions(1));
        let config = config.with_target_partitions(partition_count).set_usize(
            "datafusion.execution.skip_partial_aggregation_probe_rows_threshold",
            2000,
        );
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory_limit, 1.0);
        let actual = SessionContext::new_with_config_rt(config, Arc::new(runtime.build().unwrap()))
            .with_mapjoin();
        actual
            .sql("SET mapjoin.dialect = 'datafusion'")
            .await
            .unwrap();
        for (name, statement) in [("facts", CREATE_FACTS), ("dimension", CREATE_DIMENSION)] {
            expected.sql(statement).await.unwrap();
            let table = expected.table_provider(name).await.unwrap();
            actual.register_table(name, table).unwrap();
        }
        Self { actual, expected }
    }

    /// Asserts that the plan of `query` contains `plan_text`, and that both sessions return the
    /// same rows and types, or the same error.
    async fn assert_same_result(&self, query: &str, plan_text: &str) -> Result<(), String> {
        let plan = explain_plan(&self.actual, query).await;
        assert!(plan.contains(plan_text), "{query}\n{plan}");
        let run_query = async |ctx: &SessionContext| {
            let result = ctx.sql(query).await.unwrap().collect().await;
            let batches = result.map_err(|error| error.find_root().to_string())?;
            let types = batches
                .iter()
                .find(|batch| batch.num_rows() > 0)
                .map(|batch| {
                    let columns = batch.columns().iter();
                    columns
                        .map(|column| column.data_type().clone())
                        .collect_vec()
                });
            Ok::<_, String>((
                types,
                format_rows(&batches).into_iter().sorted().collect_vec(),
            ))
        };
        let (actual, expected) = (
            run_query(&self.actual).await,
            run_query(&self.expected).await,
        );
        assert!(actual == expected, "{query}\n{plan}\n{:?}", actual.err());
        expected.map(drop)
    }
}

#[tokio::test]
async fn packed_keys_match_builtin_grouping() {
    let single_keys = "ascending descending tiny unsigned_value sparse late_null early_null \
        extreme double_value float_value wide flag day label name bytes";
    let compound_keys = [
        "tiny, small, flag",
        "label, name, late_null",
        "extreme, double_value, early_null",
        "sparse, extreme, wide, float_value, bytes",
        "id % 2, upper(label)",
        "name, upper(name), double_value",
    ];
    for partition_count in [1, 3] {
        let sessions = Sessions::new(partition_count, 1 << 30).await;
        for keys in single_keys.split(' ').chain(compound_keys) {
            let query = format!("SELECT {keys}, {AGGREGATES} FROM facts GROUP BY {keys}");
            sessions
                .assert_same_result(&query, "kernel=packed keys")
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn grouping_sets_match_builtin_grouping() {
    for partition_count in [1, 3] {
        let sessions = Sessions::new(partition_count, 1 << 30).await;
        let groupings = [
            "ROLLUP (label, tiny, flag)",
            "CUBE (label, tiny, flag)",
            "GROUPING SETS ((label), (), (tiny, flag), (label), ())",
        ];
        let selections = [
            (AGGREGATES, "true"),
            (AGGREGATES, "id % 2 = 2"),
            ("1", "true"),
        ];
        for (grouping, (columns, filter)) in groupings.into_iter().cartesian_product(selections) {
            let query = format!(
                "SELECT label, tiny, flag, {columns} FROM facts WHERE {filter} GROUP BY {grouping}"
            );
            sessions
                .assert_same_result(&query, "kernel=packed keys")
                .await
                .unwrap();
        }
        let query = "SELECT label, tiny, grouping(label), grouping(tiny, label), count(*)
            FROM facts GROUP BY CUBE (label, tiny)";
        sessions
            .assert_same_result(query, "kernel=packed keys")
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn dictionary_and_plain_keys_are_grouped_together() {
    let sessions = Sessions::new(3, 1 << 30).await;
    for (keys, grouping) in [
        ("category, brand", "category, brand"),
        ("category, tiny", "category, tiny"),
        ("category, id", "category, id"),
        ("category, brand, upper(brand)", "1, 2, 3"),
        ("category, brand, flag", "ROLLUP (category, brand, flag)"),
    ] {
        let query = format!(
            "SELECT {keys}, count(*), sum(price) FROM facts LEFT JOIN dimension
            ON facts.small = dimension.small GROUP BY {grouping}"
        );
        sessions
            .assert_same_result(&query, "by=dictionary codes")
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn aggregation_finishes_under_a_memory_limit() {
    // A complete stage falls back to `AggregateExec` at a quarter of its share of the pool.
    for (partition_count, memory_limit) in [(1, 3 << 20), (2, 12 << 20)] {
        let sessions = Sessions::new(partition_count, memory_limit).await;
        for grouping in ["descending, name", "ROLLUP (descending, name)"] {
            let query =
                format!("SELECT descending, name, {AGGREGATES} FROM facts GROUP BY {grouping}");
            sessions
                .assert_same_result(&query, "kernel=packed keys")
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn decimal_arithmetic_matches_builtin_kernels() {
    let sessions = Sessions::new(1, 1 << 30).await;
    for (expr, is_error) in [
        ("price * (1 - discount) * (discount + 1)", false),
        ("(price - discount + price) / 3", false),
        ("wide * price - discount", false),
        (
            "CAST(extreme AS DECIMAL(20, 0)) * CAST(extreme AS DECIMAL(20, 0))",
            false,
        ),
        (
            "CAST(extreme AS DECIMAL(20, 0)) - CAST(discount AS DECIMAL(20, 18))",
            false,
        ),
        ("price + CAST(discount AS DECIMAL(38, 30))", false),
        ("wide * wide", true),
        ("price / discount", true),
    ] {
        let query = format!("SELECT id, {expr} FROM facts");
        let result = sessions
            .assert_same_result(&query, "kernel=64-bit decimals")
            .await;
        assert_eq!(result.is_err(), is_error, "{expr}: {result:?}");
    }
}
