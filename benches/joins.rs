//! Compares each join operator with DataFusion's built-in join on the same in-memory batches.
//!
//! The workloads cover each key encoding and each kind of join table.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::SortOptions;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::MemTable;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    HashJoinExecBuilder, JoinOn, PartitionMode, SortMergeJoinExec,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, execute_stream};
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use datafusion_mapjoin::{BucketMapJoinExec, JoinSpec, MapJoinExec, SortMergeBucketJoinExec};
use futures::TryStreamExt;
use itertools::Itertools;
use rand::prelude::*;
use tokio::runtime::Runtime;

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Plan = Arc<dyn ExecutionPlan>;

/// Generates key columns from integers, preserving their order.
type KeyGenerator = fn(&[i64]) -> Vec<ArrayRef>;

const PROBE_ROWS: usize = 2_000_000;
const BATCH_ROWS: usize = 8192;

fn build_int_array(numbers: &[i64], f: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(numbers.iter().map(|&n| f(n))))
}

fn build_string_array(numbers: &[i64], f: impl Fn(i64) -> String) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(
        numbers.iter().map(|&n| f(n)),
    ))
}

fn to_sparse_key(n: i64) -> i64 {
    n << 40 | n.wrapping_mul(0x9e37_79b9) & 0xff_ffff_ffff
}

#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    /// Number of distinct keys on the build side.
    distinct_key_count: i64,
    rows_per_key: usize,
    distinct_payload_count: i64,
    /// Percentage of probe rows that have a match.
    hit_percent: i64,
    join_type: JoinType,
    generate_keys: KeyGenerator,
}

fn list_workloads() -> Vec<Workload> {
    let new_workload = |name, distinct_key_count, generate_keys| Workload {
        name,
        distinct_key_count,
        rows_per_key: 1,
        distinct_payload_count: i64::MAX,
        hit_percent: 90,
        join_type: JoinType::Inner,
        generate_keys,
    };
    let sparse_keys: KeyGenerator = |n| vec![build_int_array(n, to_sparse_key)];
    vec![
        new_workload(
            "array",
            100_000,
            (|n| vec![build_int_array(n, |n| n)]) as KeyGenerator,
        ),
        new_workload("bitmap", 100_000, |n| vec![build_int_array(n, |n| n * 37)]),
        new_workload("flat_small", 1_000, sparse_keys),
        new_workload("flat", 300_000, sparse_keys),
        Workload {
            distinct_payload_count: 1000,
            ..new_workload("flat_shared_rows", 300_000, sparse_keys)
        },
        Workload {
            hit_percent: 2,
            ..new_workload("flat_bloom", 300_000, sparse_keys)
        },
        new_workload("flat_large", 1_000_000, sparse_keys),
        new_workload("packed_columns", 100_000, |n| {
            vec![
                build_int_array(n, |n| n / 100 * 37),
                build_int_array(n, |n| n % 100 * 11),
            ]
        }),
        new_workload("packed_views", 100_000, |n| {
            vec![build_string_array(n, |n| format!("id{n:07}"))]
        }),
        new_workload("packed_text", 100_000, |n| {
            vec![build_string_array(n, |n| format!("account{n:013}"))]
        }),
        new_workload("hashed_words", 10_000, |n| {
            vec![
                build_int_array(n, to_sparse_key),
                build_int_array(n, to_sparse_key),
            ]
        }),
        new_workload("hashed_text", 100_000, |n| {
            vec![build_string_array(n, |n| {
                format!("{:016x}", to_sparse_key(n)).repeat(4)
            })]
        }),
        Workload {
            rows_per_key: 4,
            ..new_workload("duplicates", 50_000, sparse_keys)
        },
        Workload {
            rows_per_key: 4,
            join_type: JoinType::RightSemi,
            ..new_workload("semi", 50_000, sparse_keys)
        },
        Workload {
            join_type: JoinType::Full,
            ..new_workload("full", 100_000, sparse_keys)
        },
    ]
}

/// Creates an in-memory scan of `partitions` with key columns `k0`, `k1`, ... and a payload column.
fn create_table_scan(partitions: &[Vec<i64>], workload: Workload) -> Plan {
    let build_batch = |numbers: &[i64]| {
        let payload = build_int_array(numbers, |n| n % workload.distinct_payload_count);
        let keys = (workload.generate_keys)(numbers)
            .into_iter()
            .enumerate()
            .map(|(i, key)| (format!("k{i}"), key));
        RecordBatch::try_from_iter(keys.chain([("payload".to_owned(), payload)])).unwrap()
    };
    let batches = partitions
        .iter()
        .map(|numbers| numbers.chunks(BATCH_ROWS).map(build_batch).collect_vec())
        .collect_vec();
    MemorySourceConfig::try_new_exec(&batches, build_batch(&[]).schema(), None).unwrap()
}

struct JoinInputs {
    build: Plan,
    probe: Plan,
    on: JoinOn,
    join_type: JoinType,
}

impl JoinInputs {
    fn new(
        sides: &[Vec<i64>; 2],
        workload: Workload,
        partition_rows: impl Fn(&[i64]) -> Vec<Vec<i64>>,
    ) -> Self {
        let [build, probe] = sides
            .each_ref()
            .map(|numbers| create_table_scan(&partition_rows(numbers), workload));
        let create_key_pair = |i| {
            [&build, &probe]
                .map(|side| col(&format!("k{i}"), &side.schema()).unwrap())
                .into()
        };
        let on = (0..(workload.generate_keys)(&[]).len())
            .map(create_key_pair)
            .collect();
        Self {
            build,
            probe,
            on,
            join_type: workload.join_type,
        }
    }

    fn clone_sides(&self) -> (Plan, Plan) {
        (Arc::clone(&self.build), Arc::clone(&self.probe))
    }

    fn plan_extension_join(&self, operator: impl Fn(Plan, Plan, JoinSpec) -> Plan) -> Plan {
        let (build, probe) = self.clone_sides();
        let spec = JoinSpec::try_new(
            &build.schema(),
            &probe.schema(),
            self.on.clone(),
            self.join_type,
        );
        operator(build, probe, spec.unwrap())
    }

    fn plan_hash_join(&self, (build, probe): (Plan, Plan), mode: PartitionMode) -> Plan {
        let join = HashJoinExecBuilder::new(build, probe, self.on.clone(), self.join_type);
        join.with_partition_mode(mode).build_exec().unwrap()
    }

    fn plan_collect_left_join(&self) -> Plan {
        let (build, probe) = self.clone_sides();
        self.plan_hash_join(
            (Arc::new(CoalescePartitionsExec::new(build)), probe),
            PartitionMode::CollectLeft,
        )
    }

    fn plan_repartitioned_join(&self) -> Plan {
        let shuffle = |side: &Plan, keys| {
            let hash_partitioning =
                Partitioning::Hash(keys, side.properties().partitioning.partition_count());
            Arc::new(RepartitionExec::try_new(Arc::clone(side), hash_partitioning).unwrap()) as Plan
        };
        let (build_keys, probe_keys) = self.on.iter().cloned().unzip();
        self.plan_hash_join(
            (
                shuffle(&self.build, build_keys),
                shuffle(&self.probe, probe_keys),
            ),
            PartitionMode::Partitioned,
        )
    }

    fn plan_sort_merge_join(&self) -> Plan {
        let ((build, probe), order) = (
            self.clone_sides(),
            vec![SortOptions::default(); self.on.len()],
        );
        let nulls = NullEquality::NullEqualsNothing;
        Arc::new(
            SortMergeJoinExec::try_new(
                build,
                probe,
                self.on.clone(),
                None,
                self.join_type,
                order,
                nulls,
            )
            .unwrap(),
        )
    }
}

fn bench_operators(criterion: &mut Criterion) {
    let (runtime, ctx) = (Runtime::new().unwrap(), SessionContext::new());
    let partition_count = ctx.copied_config().target_partitions();
    let count_rows = |plan: Plan| {
        runtime.block_on(async {
            let batches = execute_stream(plan, ctx.task_ctx()).unwrap();
            batches
                .try_fold(0, async |row_count, batch| Ok(row_count + batch.num_rows()))
                .await
                .unwrap()
        })
    };
    for workload in list_workloads() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut build =
            Vec::from_iter(0..workload.distinct_key_count).repeat(workload.rows_per_key);
        build.shuffle(&mut rng);
        let sides = [
            build,
            (0..PROBE_ROWS)
                .map(|_| {
                    rng.random_range(0..workload.distinct_key_count * 100 / workload.hit_percent)
                })
                .collect(),
        ];
        let unbucketed = JoinInputs::new(&sides, workload, |numbers| {
            numbers
                .chunks(numbers.len().div_ceil(partition_count))
                .map(<[_]>::to_vec)
                .collect()
        });
        let bucket = |numbers: &[i64], bucket| {
            numbers
                .iter()
                .copied()
                .filter(|&n| n as usize % partition_count == bucket)
                .collect_vec()
        };
        let bucketed = JoinInputs::new(&sides, workload, |numbers| {
            (0..partition_count).map(|b| bucket(numbers, b)).collect()
        });
        let sorted = JoinInputs::new(&sides, workload, |numbers| {
            (0..partition_count)
                .map(|b| bucket(numbers, b).into_iter().sorted().collect())
                .collect()
        });

        let merge = |build, probe, spec| {
            Arc::new(
                SortMergeBucketJoinExec::new(build, probe, spec, SortOptions::default()).unwrap(),
            ) as Plan
        };
        let variants: [(&str, &dyn Fn() -> Plan); 7] = [
            ("plain/MapJoinExec", &|| {
                unbucketed.plan_extension_join(|build, probe, spec| {
                    Arc::new(MapJoinExec::new(build, probe, spec))
                })
            }),
            ("plain/HashJoinExec_collect_left", &|| {
                unbucketed.plan_collect_left_join()
            }),
            ("plain/HashJoinExec_partitioned", &|| {
                unbucketed.plan_repartitioned_join()
            }),
            ("bucketed/BucketMapJoinExec", &|| {
                bucketed.plan_extension_join(|build, probe, spec| {
                    Arc::new(BucketMapJoinExec::new(build, probe, spec))
                })
            }),
            ("bucketed/HashJoinExec_partitioned", &|| {
                bucketed.plan_hash_join(bucketed.clone_sides(), PartitionMode::Partitioned)
            }),
            ("sorted/SortMergeBucketJoinExec", &|| {
                sorted.plan_extension_join(merge)
            }),
            ("sorted/SortMergeJoinExec", &|| {
                sorted.plan_sort_merge_join()
            }),
        ];
        let expected = count_rows(unbucketed.plan_collect_left_join());
        let mut group = criterion.benchmark_group(workload.name);
        group.throughput(Throughput::Elements(PROBE_ROWS as u64));
        for (variant_name, plan) in variants {
            group.bench_function(variant_name, |bencher| {
                bencher.iter(|| assert_eq!(count_rows(plan()), expected))
            });
        }
    }
}

/// Joins three dimensions, with the most selective one last in the query text.
fn bench_star_join(criterion: &mut Criterion) {
    let (runtime, ctx) = (
        Runtime::new().unwrap(),
        SessionContext::new().with_mapjoin(),
    );
    let run_script = |script: &str| {
        runtime
            .block_on(async { ctx.hiveql(script).await?.collect().await })
            .unwrap()
    };
    let (mut rng, partition_count) = (
        StdRng::seed_from_u64(1),
        ctx.copied_config().target_partitions(),
    );
    let mut generate_batch = || {
        let mut generate_column = || {
            build_int_array(
                &(0..BATCH_ROWS)
                    .map(|_| rng.random_range(0..10_000))
                    .collect_vec(),
                |n| n,
            )
        };
        RecordBatch::try_from_iter(
            ["a", "b", "c", "x", "y", "z"].map(|name| (name, generate_column())),
        )
        .unwrap()
    };
    let fact_partitions = (0..partition_count)
        .map(|_| {
            (0..4 * PROBE_ROWS / BATCH_ROWS / partition_count)
                .map(|_| generate_batch())
                .collect_vec()
        })
        .collect_vec();
    ctx.register_table(
        "facts",
        Arc::new(MemTable::try_new(fact_partitions[0][0].schema(), fact_partitions).unwrap()),
    )
    .unwrap();
    run_script(
        "CREATE TABLE dimension AS SELECT value AS k, value * 7919 % 100 AS share FROM range(10000)",
    );
    let query = "SELECT sum(x + y + z + p.share + q.share + r.share) FROM facts
        JOIN dimension p ON a = p.k JOIN dimension q ON b = q.k JOIN dimension r ON c = r.k
        WHERE p.share < 70 AND q.share < 50 AND r.share < 5";
    for (name, fused) in [("star/fused", true), ("star/unfused", false)] {
        run_script(&format!(
            "SET hive.auto.convert.join.noconditionaltask={fused}"
        ));
        criterion.bench_function(name, |bencher| bencher.iter(|| run_script(query)));
    }
}

fn create_criterion_config() -> Criterion {
    let one_second = std::time::Duration::from_secs(1);
    Criterion::default()
        .sample_size(10)
        .warm_up_time(one_second / 4)
        .measurement_time(one_second)
}

criterion_group!(name = benches; config = create_criterion_config(); targets = bench_operators, bench_star_join);
criterion_main!(benches);
