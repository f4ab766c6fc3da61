//! Compares `MapJoinExec` with `NestedLoopJoinExec` on conditions other than a plain equality.
//!
//! Each shape also runs with ten times the rows on either side. The intervals shrink as their number
//! grows, so that a probe row keeps about the same number of matches.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use itertools::Itertools;
use rand::prelude::*;
use tokio::runtime::Runtime;

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BUILD_ROWS: usize = 1_000;
const PROBE_ROWS: usize = 200_000;
const BATCH_ROWS: usize = 8192;
const MAX_VALUE: i64 = 1 << 32;

/// The name and condition of each shape. `lo..next_lo` is disjoint intervals and `lo..hi` is
/// overlapping ones. `outlier` is `next_lo`, except in one interval that covers all others.
const SHAPES: [(&str, &str); 9] = [
    ("disjoint", "t >= lo AND t < next_lo"),
    ("one_long_interval", "t >= lo AND t < outlier"),
    ("overlapping", "t >= lo AND t < hi"),
    ("overlap", "t < hi AND t + length > lo"),
    ("band", "t BETWEEN lo - mean_gap AND lo + mean_gap"),
    (
        "key_and_range",
        "probe_key = build_key AND t >= lo AND t < hi",
    ),
    ("either_key", "phone = id OR card = id"),
    ("unindexed", "t * id = 1"),
    ("cross", "true"),
];

fn register_table(ctx: &SessionContext, name: &str, columns: Vec<(&str, Vec<i64>)>) {
    let to_array = |(name, values)| (name, Arc::new(Int64Array::from(values)) as ArrayRef);
    let batch = RecordBatch::try_from_iter(columns.into_iter().map(to_array)).unwrap();
    let mut partitions = vec![Vec::new(); ctx.copied_config().target_partitions()];
    for (index, offset) in (0..batch.num_rows()).step_by(BATCH_ROWS).enumerate() {
        let partition = index % partitions.len();
        partitions[partition].push(batch.slice(offset, BATCH_ROWS.min(batch.num_rows() - offset)));
    }
    let table = MemTable::try_new(batch.schema(), partitions).unwrap();
    ctx.register_table(name, Arc::new(table)).unwrap();
}

fn register_tables(ctx: &SessionContext, build_row_count: usize, probe_row_count: usize) {
    let mut rng = StdRng::seed_from_u64(1);
    let mut generate = |row_count: usize, max: i64| -> Vec<i64> {
        (0..row_count).map(|_| rng.random_range(0..max)).collect()
    };
    let (id_count, mean_gap) = (build_row_count as i64, MAX_VALUE / build_row_count as i64);
    let lo = generate(build_row_count, MAX_VALUE)
        .into_iter()
        .sorted()
        .collect_vec();
    let next_lo = [&lo[1..], &[MAX_VALUE]].concat();
    let lengths = generate(build_row_count, 6 * mean_gap);
    let build_columns = vec![
        ("id", (0..id_count).collect()),
        ("build_key", generate(build_row_count, 4)),
        (
            "hi",
            lo.iter()
                .zip(lengths)
                .map(|(lo, length)| lo + length)
                .collect(),
        ),
        ("outlier", [&[MAX_VALUE], &next_lo[1..]].concat()),
        ("mean_gap", vec![mean_gap; build_row_count]),
        ("lo", lo),
        ("next_lo", next_lo),
    ];
    register_table(ctx, "intervals", build_columns);
    let probe_columns = [
        ("t", MAX_VALUE),
        ("length", mean_gap),
        ("probe_key", 4),
        ("phone", 2 * id_count),
        ("card", 2 * id_count),
    ];
    let probe_columns = probe_columns.map(|(name, max)| (name, generate(probe_row_count, max)));
    register_table(ctx, "points", probe_columns.into());
}

fn bench_shapes(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let create_session = |has_extension: bool, build_scale: usize, probe_scale: usize| {
        let ctx = match has_extension {
            true => SessionContext::new().with_mapjoin(),
            false => SessionContext::new(),
        };
        register_tables(&ctx, BUILD_ROWS * build_scale, PROBE_ROWS * probe_scale);
        (ctx, PROBE_ROWS * probe_scale)
    };
    let variants = [
        ("builtin", create_session(false, 1, 1)),
        ("MapJoinExec", create_session(true, 1, 1)),
        ("MapJoinExec_10x_build", create_session(true, 10, 1)),
        ("MapJoinExec_10x_probe", create_session(true, 1, 10)),
    ];
    for (shape, condition) in SHAPES {
        let query =
            format!("SELECT count(*), sum(length + id) FROM intervals JOIN points ON {condition}");
        let run_query = |ctx: &SessionContext| {
            let batches = runtime.block_on(async { ctx.sql(&query).await?.collect().await });
            batches.unwrap()
        };
        assert_eq!(run_query(&variants[0].1.0), run_query(&variants[1].1.0));
        let mut group = criterion.benchmark_group(shape);
        group.sampling_mode(SamplingMode::Flat);
        for (name, (ctx, probe_row_count)) in &variants {
            let name = match (*name, shape) {
                ("builtin", "key_and_range") => "HashJoinExec",
                ("builtin", "cross") => "CrossJoinExec",
                ("builtin", _) => "NestedLoopJoinExec",
                (name, _) => name,
            };
            group.throughput(Throughput::Elements(*probe_row_count as u64));
            group.bench_function(name, |bencher| bencher.iter(|| run_query(ctx)));
        }
    }
}

fn create_criterion_config() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(250))
        .measurement_time(Duration::from_secs(1))
}

criterion_group!(name = benches; config = create_criterion_config(); targets = bench_shapes);
criterion_main!(benches);
