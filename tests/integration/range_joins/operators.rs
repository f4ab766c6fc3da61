//! Compares every condition, bound type and join type with a nested loop on seeded random inputs.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, JoinSide, JoinType};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_mapjoin::{BucketMapJoinExec, JoinSpec, MapJoinExec, SortMergeBucketJoinExec};
use itertools::Itertools;
use rand::prelude::*;

use super::bound_types::{BoundType, MAX_VALUE};
use super::conditions::{Condition, Row, compute_join, list_conditions};
use crate::support::format_rows;

const JOIN_TYPES: [JoinType; 10] = {
    use JoinType::*;
    [
        Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark,
    ]
};

const COLUMN_NAMES: [[&str; 4]; 2] = [["a", "b", "k", "build_id"], ["x", "y", "j", "probe_id"]];

const PARTITION_COUNT: usize = 2;

/// All but `Keyless` also join on `k = j`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Keyless,
    Map,
    BucketMap,
    Merge,
}

#[derive(Debug)]
struct Case {
    operator: Operator,
    join_type: JoinType,
    bound_type: BoundType,
    row_counts: [usize; 2],
    batch_size: usize,
    memory_limit: Option<usize>,
}

/// Generates intervals that are disjoint, of equal length, nested, mostly short, or arbitrary.
fn generate_rows(row_count: usize, rng: &mut StdRng) -> Vec<Row> {
    let (shape, null_fraction) = (rng.random_range(0..5), [0.0, 0.1][rng.random_range(0..2)]);
    let generate_row = |index: usize| {
        let start = rng.random_range(-MAX_VALUE - 4..=MAX_VALUE + 4);
        let (start, end) = match shape {
            0 => (
                index as i64 * 3 - MAX_VALUE,
                index as i64 * 3 - MAX_VALUE + 2,
            ),
            1 => (start, start + 5),
            2 => (-start.abs(), start.abs()),
            3 if rng.random_bool(0.03) => (start, MAX_VALUE),
            3 => (start, start + rng.random_range(-1..6)),
            _ => (start, rng.random_range(-MAX_VALUE..=MAX_VALUE)),
        };
        [start, end, rng.random_range(0..4)].map(|value| {
            (!rng.random_bool(null_fraction)).then_some(value.clamp(-MAX_VALUE, MAX_VALUE))
        })
    };
    (0..row_count).map(generate_row).collect()
}

impl Case {
    /// Partitions `rows` by their key, and sorts each partition on it.
    fn build_input(&self, side: usize, rows: &[Row], rng: &mut StdRng) -> Arc<dyn ExecutionPlan> {
        let build_batch = |partition: usize| {
            let mut ids = (0..rows.len())
                .filter(|&id| rows[id][2].unwrap_or(0) as usize % PARTITION_COUNT == partition)
                .collect_vec();
            ids.shuffle(rng);
            if self.operator == Operator::Merge {
                ids.sort_by_key(|&id| rows[id][2]);
            }
            let [start, end, key] =
                [0, 1, 2].map(|i| ids.iter().map(|&id| rows[id][i]).collect_vec());
            let columns: [ArrayRef; 4] = [
                self.bound_type.build_array(&start, rng),
                self.bound_type.build_array(&end, rng),
                Arc::new(Int64Array::from(key)),
                Arc::new(Int64Array::from_iter_values(
                    ids.iter().map(|&id| id as i64),
                )),
            ];
            let columns = COLUMN_NAMES[side].into_iter().zip(columns);
            RecordBatch::try_from_iter_with_nullable(
                columns.map(|(name, array)| (name, array, true)),
            )
        };
        let batches: Vec<_> = (0..PARTITION_COUNT).map(build_batch).try_collect().unwrap();
        let split_batch = |batch: &RecordBatch| {
            let offsets = (0..batch.num_rows()).step_by(self.batch_size);
            offsets
                .map(|offset| batch.slice(offset, self.batch_size.min(batch.num_rows() - offset)))
                .collect()
        };
        let partitions = batches.iter().map(split_batch).collect_vec();
        MemorySourceConfig::try_new_exec(&partitions, batches[0].schema(), None).unwrap()
    }

    fn build_spec(&self, sql: &str, inputs: [&Schema; 2], ctx: &SessionContext) -> JoinSpec {
        let keys = (col("k", inputs[0]).unwrap(), col("j", inputs[1]).unwrap());
        let on = Vec::from_iter((self.operator != Operator::Keyless).then_some(keys));
        let filter = (!sql.is_empty()).then(|| {
            let schema = Arc::new(Schema::try_merge(inputs.map(Schema::clone)).unwrap());
            let logical_schema = DFSchema::try_from(Arc::clone(&schema)).unwrap();
            let expr = ctx.parse_sql_expr(sql, &logical_schema).unwrap();
            let expr = ctx.create_physical_expr(expr, &logical_schema).unwrap();
            let sources = [JoinSide::Left, JoinSide::Right]
                .into_iter()
                .cartesian_product(0..4);
            let sources = sources.map(|(side, index)| ColumnIndex { index, side });
            JoinFilter::new(expr, sources.collect(), schema)
        });
        let spec = JoinSpec::try_new(inputs[0], inputs[1], on, self.join_type).unwrap();
        let output = (spec.schema().fields().iter())
            .positions(|field| field.name().ends_with("_id") || field.name() == "mark");
        spec.project(&output.collect_vec())
            .unwrap()
            .with_filter(filter)
    }

    /// Asserts that the join returns the expected rows, and returns the names of its nonzero metrics.
    async fn check_rows(
        &self,
        condition: &Condition,
        ctx: &SessionContext,
        rng: &mut StdRng,
    ) -> Vec<String> {
        let rows = self.row_counts.map(|count| generate_rows(count, rng));
        let [build, probe] = [0, 1].map(|side| self.build_input(side, &rows[side], rng));
        let spec = self.build_spec(condition.sql, [&build.schema(), &probe.schema()], ctx);
        let plan: Arc<dyn ExecutionPlan> = match self.operator {
            Operator::Keyless | Operator::Map => Arc::new(MapJoinExec::new(build, probe, spec)),
            Operator::BucketMap => Arc::new(BucketMapJoinExec::new(build, probe, spec)),
            Operator::Merge => Arc::new(
                SortMergeBucketJoinExec::new(build, probe, spec, SortOptions::default()).unwrap(),
            ),
        };
        let description = format!("{self:?} on {}", condition.sql);
        if let (Operator::Keyless, BoundType::Plain) = (self.operator, self.bound_type) {
            let line = displayable(plan.as_ref()).one_line().to_string();
            let expected = format!("index={}", condition.index);
            assert!(
                line.trim_end().ends_with(&expected),
                "{line}: {description}"
            );
        }
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(memory_limit) = self.memory_limit {
            runtime = runtime.with_memory_limit(memory_limit, 1.0);
        }
        let config = SessionConfig::new().with_batch_size(self.batch_size);
        let context = TaskContext::default()
            .with_session_config(config.with_target_partitions(PARTITION_COUNT))
            .with_runtime(runtime.build_arc().unwrap());
        let context = Arc::new(context);
        let batches = collect(Arc::clone(&plan), Arc::clone(&context)).await;
        let batches = batches.expect(&description);

        let expected = compute_join(&rows, self.join_type, |build, probe| {
            let has_equal_keys = build[2].is_some() && build[2] == probe[2];
            (self.operator == Operator::Keyless || has_equal_keys)
                && (condition.evaluate)(build, probe)
        });
        let actual = format_rows(&batches).into_iter().sorted().collect_vec();
        let mut lines = actual.iter().zip_longest(&expected);
        let difference = lines.find(|pair| (*pair).both().is_none_or(|(a, b)| a != b));
        assert_eq!(difference, None, "{description}");
        let is_bounded = |batch: &RecordBatch| batch.num_rows() <= self.batch_size;
        assert!(batches.iter().all(is_bounded), "{description}");
        assert_eq!(context.memory_pool().reserved(), 0, "{description}");

        let metrics = plan.metrics().unwrap();
        let values = metrics.iter().map(|metric| metric.value());
        let nonzero_values = values.filter(|value| value.as_usize() > 0);
        nonzero_values
            .map(|value| value.name().to_owned())
            .collect()
    }
}

/// Checks every condition with every join type. All other parameters are random.
async fn check_random_cases(operator: Operator, seed: u64) {
    let (ctx, mut rng) = (SessionContext::new(), StdRng::seed_from_u64(seed));
    let mut metrics = BTreeSet::new();
    for (condition, join_type) in list_conditions().iter().cartesian_product(JOIN_TYPES) {
        let is_plain = condition.is_arithmetic || join_type == JOIN_TYPES[seed as usize % 10];
        let case = Case {
            operator,
            join_type,
            bound_type: match is_plain {
                true => BoundType::Plain,
                false => *BoundType::ALL.choose(&mut rng).unwrap(),
            },
            row_counts: [(); 2]
                .map(|()| *[0, 1, 9, 60, 60, 60, 110, 110].choose(&mut rng).unwrap()),
            batch_size: *[3, 16, 50, 8192].choose(&mut rng).unwrap(),
            memory_limit: rng.random_bool(0.25).then(|| rng.random_range(1..30_000)),
        };
        metrics.extend(case.check_rows(condition, &ctx, &mut rng).await);
    }
    for metric in [
        "range_indexes",
        "interval_indexes",
        "index_fallbacks",
        "spilled_rows",
    ] {
        assert!(metrics.contains(metric), "{metric} is not in {metrics:?}");
    }
}

#[tokio::test]
async fn keyless_map_join_matches_nested_loop_join() {
    for seed in 1..4 {
        check_random_cases(Operator::Keyless, seed).await;
    }
}

#[tokio::test]
async fn keyed_map_join_matches_nested_loop_join() {
    check_random_cases(Operator::Map, 4).await;
}

#[tokio::test]
async fn bucket_map_join_matches_nested_loop_join() {
    check_random_cases(Operator::BucketMap, 5).await;
}

#[tokio::test]
async fn merge_join_matches_nested_loop_join() {
    check_random_cases(Operator::Merge, 6).await;
}

#[tokio::test]
async fn every_bound_type_is_indexed_with_a_large_side() {
    let (ctx, mut rng) = (SessionContext::new(), StdRng::seed_from_u64(7));
    let conditions = list_conditions();
    for (bound_type, row_counts) in
        (BoundType::ALL.into_iter()).cartesian_product([[1500, 12], [12, 1500], [100, 100]])
    {
        let case = Case {
            operator: Operator::Keyless,
            join_type: *JOIN_TYPES.choose(&mut rng).unwrap(),
            bound_type,
            row_counts,
            batch_size: 1024,
            memory_limit: None,
        };
        let condition = conditions[..10].choose(&mut rng).unwrap();
        let metrics = case.check_rows(condition, &ctx, &mut rng).await;
        let is_indexed = metrics.iter().any(|name| name.ends_with("_indexes"));
        let has_fallback = metrics.iter().any(|name| name == "index_fallbacks");
        assert!(is_indexed && !has_fallback, "{case:?}: {metrics:?}");
    }
}
