//! Compares each join operator with a nested loop join on seeded random inputs.

mod cases;
mod nested_loop;

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::{JoinType, NullEquality};
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use datafusion_mapjoin::{BucketMapJoinExec, MapJoinExec, SortMergeBucketJoinExec};
use itertools::Itertools;
use rand::prelude::*;

use crate::support::format_rows;
use cases::{Case, Distribution, KeyKind};

const JOIN_TYPES: [JoinType; 10] = [
    JoinType::Inner,
    JoinType::Left,
    JoinType::Right,
    JoinType::Full,
    JoinType::LeftSemi,
    JoinType::RightSemi,
    JoinType::LeftAnti,
    JoinType::RightAnti,
    JoinType::LeftMark,
    JoinType::RightMark,
];

#[derive(Clone, Copy, Debug)]
enum Operator {
    Map,
    BucketMap,
    Merge,
}

/// Asserts that `operator` returns the expected rows for `case`. Returns the names of its nonzero
/// metrics.
async fn check_case(
    operator: Operator,
    case: &Case,
    batch_size: usize,
    memory_limit: Option<usize>,
    rng: &mut StdRng,
) -> Vec<String> {
    let sort_options = SortOptions::new(rng.random(), rng.random());
    let distribution = match operator {
        Operator::Map => Distribution::Random,
        Operator::BucketMap => Distribution::ByKey,
        Operator::Merge => Distribution::Sorted(sort_options),
    };
    let [build, probe] = case.build_inputs(distribution, batch_size, rng);
    let spec = case.build_spec(&build.schema(), &probe.schema());
    let plan: Arc<dyn ExecutionPlan> = match operator {
        Operator::Map => Arc::new(MapJoinExec::new(build, probe, spec)),
        Operator::BucketMap => Arc::new(BucketMapJoinExec::new(build, probe, spec)),
        Operator::Merge => {
            Arc::new(SortMergeBucketJoinExec::new(build, probe, spec, sort_options).unwrap())
        }
    };
    let runtime = memory_limit
        .into_iter()
        .fold(RuntimeEnvBuilder::new(), |runtime, memory_limit| {
            runtime.with_memory_limit(memory_limit, 1.0)
        });
    let config = SessionConfig::new()
        .with_batch_size(batch_size)
        .with_target_partitions(2);
    let context = TaskContext::default()
        .with_session_config(config)
        .with_runtime(runtime.build_arc().unwrap());
    let context = Arc::new(context);

    let description = format!(
        "{operator:?}, {sort_options}, batch_size={batch_size}, memory_limit={memory_limit:?}, {}",
        case.describe()
    );
    let batches = collect(Arc::clone(&plan), Arc::clone(&context))
        .await
        .expect(&description);
    let (actual, expected) = (
        format_rows(&batches).into_iter().sorted().collect_vec(),
        nested_loop::compute_join(case),
    );
    let difference = actual
        .iter()
        .zip_longest(&expected)
        .find(|pair| (*pair).both().is_none_or(|(a, b)| a != b));
    assert_eq!(
        difference,
        None,
        "got {} rows, expected {}: {description}",
        actual.len(),
        expected.len()
    );
    assert!(
        batches.iter().all(|batch| batch.num_rows() <= batch_size),
        "an output batch exceeds batch_size: {description}"
    );
    assert_eq!(
        context.memory_pool().reserved(),
        0,
        "memory is still reserved after the query: {description}"
    );

    let metrics = plan.metrics().unwrap();
    let nonzero_metrics = metrics
        .iter()
        .map(|metric| metric.value())
        .filter(|value| value.as_usize() > 0);
    nonzero_metrics
        .map(|value| value.name().to_owned())
        .collect()
}

/// Checks every key kind with every join type. All other parameters are random.
async fn check_small_cases(operator: Operator, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    for (kind, join_type) in KeyKind::all().into_iter().cartesian_product(JOIN_TYPES) {
        let mut kinds = vec![kind];
        while rng.random_bool(0.3) {
            kinds.push(KeyKind::all().choose(&mut rng).unwrap().clone());
        }
        let row_counts = [(); 2].map(|()| *[0, 1, 7, 40, 40, 90].choose(&mut rng).unwrap());
        let key_range = *[2, 6, 30, 500].choose(&mut rng).unwrap();
        let case = Case::random(kinds, join_type, row_counts, key_range, &mut rng);
        let batch_size = *[1, 2, 5, 16, 8192].choose(&mut rng).unwrap();
        let memory_limit = rng.random_bool(0.2).then(|| rng.random_range(1..20_000));
        check_case(operator, &case, batch_size, memory_limit, &mut rng).await;
    }
}

#[tokio::test]
async fn map_join_matches_nested_loop_join() {
    check_small_cases(Operator::Map, 1).await;
}

#[tokio::test]
async fn bucket_map_join_matches_nested_loop_join() {
    check_small_cases(Operator::BucketMap, 2).await;
}

#[tokio::test]
async fn merge_join_matches_nested_loop_join() {
    check_small_cases(Operator::Merge, 3).await;
}

#[tokio::test]
async fn every_operator_spills_on_skewed_keys() {
    let mut rng = StdRng::seed_from_u64(4);
    for operator in [Operator::Map, Operator::BucketMap, Operator::Merge] {
        for join_type in JOIN_TYPES {
            let case = Case::random(vec![KeyKind::sparse()], join_type, [300, 200], 2, &mut rng);
            let metrics = check_case(operator, &case, 16, Some(8_000), &mut rng).await;
            assert!(
                metrics.contains(&"spilled_rows".to_owned()),
                "{operator:?} {join_type}"
            );
        }
    }
}

#[tokio::test]
async fn parallel_build_is_correct_for_every_join_table_kind() {
    let mut rng = StdRng::seed_from_u64(5);
    let table_cases = [
        (vec![KeyKind::with_step(1)], 40_000, 30_000, "array_tables"),
        (
            vec![KeyKind::with_step(25)],
            40_000,
            100_000,
            "bitmap_tables",
        ),
        (vec![KeyKind::sparse()], 70_000, 100_000, "flat_tables"),
        (
            vec![KeyKind::sparse(), KeyKind::with_step(1)],
            2_000,
            30,
            "hashed_tables",
        ),
        (
            vec![KeyKind::sparse(), KeyKind::with_step(1)],
            50_000,
            1_000,
            "hashed_tables",
        ),
        (vec![KeyKind::long_text()], 40_000, 100_000, "hashed_tables"),
    ];
    for (kinds, build_row_count, key_range, table_metric) in table_cases {
        let mut case = Case::random(
            kinds,
            JoinType::Full,
            [build_row_count, 60],
            key_range,
            &mut rng,
        );
        case.null_equality = NullEquality::NullEqualsNothing;
        let metrics = check_case(Operator::Map, &case, 8192, None, &mut rng).await;
        assert!(
            metrics.contains(&table_metric.to_owned()),
            "metric {table_metric} is missing from {metrics:?}"
        );
    }
}
