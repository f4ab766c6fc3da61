//! Sorts and window functions, compared with a direct evaluation of each row's frame.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::datasource::MemTable;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;
use rand::prelude::*;

use crate::support::{explain_plan, query_sorted_rows};

#[derive(Clone, Copy)]
struct Row {
    id: i64,
    partition: Option<i64>,
    key: Option<i64>,
    value: Option<i64>,
}

fn generate_rows(rng: &mut StdRng, row_count: i64) -> Vec<Row> {
    let partition_count = *[1, 3, 60].choose(rng).unwrap();
    let mut generate_value = |limit: i64| rng.random_bool(0.85).then(|| rng.random_range(0..limit));
    (0..row_count)
        .map(|id| Row {
            id,
            partition: generate_value(partition_count),
            key: generate_value(20),
            value: generate_value(1000).map(|value| value - 500),
        })
        .collect()
}

fn create_context(rows: &[Row], config: SessionConfig, memory_limit: usize) -> SessionContext {
    let create_batch = |rows: &[Row]| {
        let create_column = |get_value: fn(&Row) -> Option<i64>| {
            Arc::new(rows.iter().map(get_value).collect::<Int64Array>()) as ArrayRef
        };
        RecordBatch::try_from_iter_with_nullable([
            ("id", create_column(|row| Some(row.id)), false),
            ("p", create_column(|row| row.partition), true),
            ("k", create_column(|row| row.key), true),
            ("v", create_column(|row| row.value), true),
        ])
        .unwrap()
    };
    let batches = rows
        .chunks(config.batch_size())
        .map(create_batch)
        .collect_vec();
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(memory_limit, 1.0)
        .build_arc()
        .unwrap();
    let ctx = SessionContext::new_with_config_rt(config, runtime).with_mapjoin();
    let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
    ctx.register_table("t", Arc::new(table)).unwrap();
    ctx
}

async fn query_column(ctx: &SessionContext, query: &str) -> Vec<Option<i64>> {
    let batches = ctx.sql(query).await.unwrap().collect().await.unwrap();
    (batches.iter())
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>())
        .collect()
}

/// Evaluates a function from the sorted rows of a window partition and the index of a row.
type Oracle = Box<dyn Fn(&[Row], usize) -> Option<i64>>;

fn list_cases() -> Vec<(String, Oracle)> {
    const BY_KEY: &str = "OVER (PARTITION BY p ORDER BY k NULLS FIRST";
    let mut cases: Vec<(String, Oracle)> = vec![
        (
            format!("row_number() {BY_KEY}, id)"),
            Box::new(|_, row| Some(row as i64 + 1)),
        ),
        (
            format!("rank() {BY_KEY})"),
            Box::new(|rows, row| {
                Some(rows.partition_point(|other| other.key < rows[row].key) as i64 + 1)
            }),
        ),
        (
            format!("dense_rank() {BY_KEY})"),
            Box::new(|rows, row| {
                Some(rows[..=row].iter().map(|row| row.key).dedup().count() as i64)
            }),
        ),
        (
            format!("lag(v) {BY_KEY}, id)"),
            Box::new(|rows, row| rows[row.checked_sub(1)?].value),
        ),
        (
            format!("lead(v, 2, 7) {BY_KEY}, id)"),
            Box::new(|rows, row| rows.get(row + 2).map_or(Some(7), |row| row.value)),
        ),
        (
            format!("lag(v, -3) {BY_KEY}, id)"),
            Box::new(|rows, row| rows.get(row + 3)?.value),
        ),
    ];
    type Aggregate = fn(Vec<i64>) -> Option<i64>;
    let aggregates: [(&str, Aggregate); 6] = [
        ("count(v)", |values| Some(values.len() as i64)),
        ("sum(v)", |values| values.into_iter().sum1()),
        ("sum(CAST(v AS DECIMAL(9, 2)))", |values| {
            values.into_iter().sum1()
        }),
        ("avg(v)", |values| {
            Some(values.iter().sum1::<i64>()? / values.len() as i64)
        }),
        ("min(v)", |values| values.into_iter().min()),
        ("max(v)", |values| values.into_iter().max()),
    ];
    let frames = [
        ("UNBOUNDED PRECEDING AND CURRENT ROW", -9999, 0),
        ("UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING", -9999, 9999),
        ("2 PRECEDING AND 1 FOLLOWING", -2, 1),
        ("50 PRECEDING AND 3 PRECEDING", -50, -3),
        ("1 FOLLOWING AND UNBOUNDED FOLLOWING", 1, 9999),
    ];
    for (call, aggregate) in aggregates {
        let aggregate_rows =
            move |rows: &[Row]| aggregate(rows.iter().filter_map(|row| row.value).collect());
        cases.push((
            format!("{call} {BY_KEY})"),
            Box::new(move |rows, row| {
                aggregate_rows(&rows[..rows.partition_point(|other| other.key <= rows[row].key)])
            }),
        ));
        for (frame, first, last) in frames {
            let oracle = move |rows: &[Row], row: usize| {
                let get_bound = |offset| row.saturating_add_signed(offset).min(rows.len());
                aggregate_rows(&rows[get_bound(first)..get_bound(last + 1)])
            };
            cases.push((
                format!("{call} {BY_KEY}, id ROWS BETWEEN {frame})"),
                Box::new(oracle),
            ));
        }
    }
    cases
}

fn evaluate_oracle(rows: &[Row], oracle: &Oracle) -> Vec<Option<i64>> {
    let sorted = rows
        .iter()
        .copied()
        .sorted_by_key(|row| (row.partition, row.key))
        .collect_vec();
    let mut values = vec![None; rows.len()];
    for partition in sorted.chunk_by(|a, b| a.partition == b.partition) {
        for (index, row) in partition.iter().enumerate() {
            values[row.id as usize] = oracle(partition, index);
        }
    }
    values
}

#[tokio::test]
async fn window_functions_match_direct_evaluation() {
    for seed in 0..6 {
        let mut rng = StdRng::seed_from_u64(seed);
        let rows = generate_rows(&mut rng, 300);
        let config = SessionConfig::new()
            .with_batch_size([7, 64, 8192][seed as usize % 3])
            .with_target_partitions(1 + seed as usize % 2);
        let ctx = create_context(&rows, config, 1 << 30);
        for (call, oracle) in list_cases() {
            let query = format!("SELECT CAST({call} AS BIGINT) FROM t ORDER BY id");
            assert_eq!(
                query_column(&ctx, &query).await,
                evaluate_oracle(&rows, &oracle),
                "{query}, seed {seed}"
            );
            let plan = ctx
                .sql(&query)
                .await
                .unwrap()
                .create_physical_plan()
                .await
                .unwrap();
            let plan = datafusion::physical_plan::displayable(&*plan)
                .indent(false)
                .to_string();
            assert!(plan.contains("kernel=batched partitions"), "{plan}");
        }
    }
}

#[tokio::test]
async fn filter_and_ignore_nulls_are_applied() {
    let rows = generate_rows(&mut StdRng::seed_from_u64(1), 200);
    let ctx = create_context(&rows, SessionConfig::new(), 1 << 30);
    let cases: [(&str, Oracle); 2] = [
        (
            "count(v) FILTER (WHERE v > 0)",
            Box::new(|rows, row| {
                Some(
                    rows[..=row]
                        .iter()
                        .filter(|row| row.value > Some(0))
                        .count() as i64,
                )
            }),
        ),
        (
            "lag(v) IGNORE NULLS",
            Box::new(|rows, row| rows[..row].iter().rev().find_map(|row| row.value)),
        ),
    ];
    for (call, oracle) in cases {
        let query = format!(
            "SELECT {call} OVER (PARTITION BY p ORDER BY k NULLS FIRST, id) FROM t ORDER BY id"
        );
        assert_eq!(
            query_column(&ctx, &query).await,
            evaluate_oracle(&rows, &oracle),
            "{query}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sorts_and_windows_finish_in_a_small_pool() {
    let rows = generate_rows(&mut StdRng::seed_from_u64(2), 60_000);
    let sorted = rows
        .iter()
        .sorted_by_key(|row| (row.value, row.id))
        .collect_vec();
    for partition_count in [1, 2, 8, 32] {
        let config = SessionConfig::new()
            .with_batch_size(512)
            .with_target_partitions(partition_count);
        let ctx = create_context(&rows, config, 2 << 20);
        let ids = query_column(
            &ctx,
            "SELECT id + 0 FROM t WHERE id % 7 < 9 ORDER BY v NULLS FIRST, id",
        )
        .await;
        assert_eq!(ids, sorted.iter().map(|row| Some(row.id)).collect_vec());
        // One window partition exceeds the budget.
        let query = "SELECT CAST(sum(n * id) AS BIGINT) FROM (SELECT id, CAST(row_number() OVER (ORDER BY v NULLS FIRST, id) AS BIGINT) AS n FROM t)";
        let expected = (1..)
            .zip(&sorted)
            .map(|(number, row)| number * row.id)
            .sum();
        assert_eq!(query_column(&ctx, query).await, [Some(expected)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn windows_on_the_bucket_column_are_not_shuffled() {
    let rows = generate_rows(&mut StdRng::seed_from_u64(4), 300);
    let ctx = create_context(
        &rows,
        SessionConfig::new().with_target_partitions(3),
        1 << 30,
    );
    let script =
        "CREATE TABLE bucketed USING parquet CLUSTERED BY (p) INTO 4 BUCKETS AS SELECT * FROM t";
    ctx.hiveql(script).await.unwrap();
    for (call, oracle) in list_cases().into_iter().step_by(3) {
        let query = format!("SELECT CAST({call} AS BIGINT) FROM bucketed ORDER BY id");
        assert_eq!(
            query_column(&ctx, &query).await,
            evaluate_oracle(&rows, &oracle),
            "{query}"
        );
    }
    let query = "SELECT a.p, sum(n) FROM (SELECT p, rank() OVER (PARTITION BY p ORDER BY k) AS n FROM {t}) a JOIN {t} b ON a.p = b.p GROUP BY a.p";
    let plan = explain_plan(&ctx, &query.replace("{t}", "bucketed")).await;
    assert!(
        plan.contains("BucketWindowExec") && !plan.contains("Hash("),
        "{plan}"
    );
    assert_eq!(
        query_sorted_rows(&ctx, &query.replace("{t}", "bucketed")).await,
        query_sorted_rows(&ctx, &query.replace("{t}", "t")).await
    );
    let plan = explain_plan(
        &ctx,
        "SELECT rank() OVER (PARTITION BY k ORDER BY p) FROM bucketed",
    )
    .await;
    assert!(!plan.contains("BucketWindowExec"), "{plan}");
}
