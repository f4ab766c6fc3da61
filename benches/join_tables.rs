//! Compares the slot group tables with hashbrown's `HashTable` on one thread.
//!
//! The slot group table is `InlineKeyTable` for one-word keys and `IndirectKeyTable` for the others.

#[allow(unused, reason = "the benchmark uses only the join tables")]
#[path = "../src/kernel/mod.rs"]
mod kernel;

use std::hint::black_box;
use std::time::Duration;

use arrow::array::BinaryViewArray;
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use rand::prelude::*;

use kernel::key::{Keys, Wide};
use kernel::parallelism::Parallelism;
use kernel::simd::ColumnPrefetcher;
use kernel::table::hashbrown_table::HashbrownTable;
use kernel::table::indirect_key::IndirectKeyTable;
use kernel::table::inline_key::InlineKeyTable;

#[cfg(feature = "cli")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const KEY_COUNTS: [usize; 4] = [1_000, 4_000, 100_000, 4_000_000];
const HIT_PERCENTAGES: [u32; 3] = [100, 50, 10];
const BATCH_ROWS: usize = 8192;
const PROBE_BATCH_COUNT: usize = 128;

/// Returns the entries of a probe batch.
type Prober<'a> = Box<dyn Fn(&Keys) -> Vec<u32> + 'a>;

type TableBuilder = fn(&Keys) -> Prober<'_>;

const TABLE_BUILDERS: [(&str, TableBuilder); 2] = [
    ("slot_groups", build_slot_group_table),
    ("hashbrown", build_hashbrown_table),
];

fn build_slot_group_table(keys: &Keys) -> Prober<'_> {
    let prefetcher = ColumnPrefetcher::default();
    if let Keys::Words(words) = keys {
        let table = InlineKeyTable::new(words, Parallelism::Serial);
        return Box::new(move |batch| match batch {
            Keys::Words(words) => table.find_entries(words, &prefetcher),
            _ => panic!("expected one-word keys"),
        });
    }
    let table = IndirectKeyTable::new(keys.clone(), Parallelism::Serial);
    Box::new(move |batch| table.find_entries(batch, 0..batch.len(), &prefetcher))
}

/// A slot holds a byte key's pointer and length, so a comparison reads no view.
fn build_hashbrown_table(keys: &Keys) -> Prober<'_> {
    match keys {
        Keys::Words(words) => {
            let table = HashbrownTable::new(words);
            Box::new(move |batch| match batch {
                Keys::Words(words) => table.find_entries(words),
                _ => panic!("expected one-word keys"),
            })
        }
        Keys::Wide(words) => {
            let table = HashbrownTable::new(words);
            Box::new(move |batch| match batch {
                Keys::Wide(words) => table.find_entries(words),
                _ => panic!("expected two-word keys"),
            })
        }
        Keys::Bytes(bytes) => {
            let table = HashbrownTable::new(&Vec::from_iter(bytes.bytes_iter()));
            Box::new(move |batch| match batch {
                Keys::Bytes(bytes) => table.find_entries(&Vec::from_iter(bytes.bytes_iter())),
                _ => panic!("expected byte keys"),
            })
        }
    }
}

/// Distinct build keys, and probe batches for each of [`HIT_PERCENTAGES`].
struct Workload {
    build_keys: Keys,
    probe_batches: [Vec<Keys>; HIT_PERCENTAGES.len()],
}

impl Workload {
    /// `encode_keys` must map distinct numbers to distinct keys.
    fn generate(key_count: usize, encode_keys: fn(Vec<u64>) -> Keys) -> Self {
        let mut rng = StdRng::seed_from_u64(1);
        let numbers = Vec::from_iter((0..key_count).map(|_| rng.random()));
        let probe_batches = HIT_PERCENTAGES.map(|hit_percentage| {
            let mut generate_number = |_| match rng.random_ratio(hit_percentage, 100) {
                true => numbers[rng.random_range(0..key_count)],
                false => rng.random(),
            };
            (0..PROBE_BATCH_COUNT)
                .map(|_| encode_keys((0..BATCH_ROWS).map(&mut generate_number).collect()))
                .collect()
        });
        Self {
            build_keys: encode_keys(numbers),
            probe_batches,
        }
    }
}

fn encode_one_word(numbers: Vec<u64>) -> Keys {
    Keys::Words(numbers.into())
}

fn encode_two_words(numbers: Vec<u64>) -> Keys {
    let split_number = |number: u64| Wide {
        low: number << 24,
        high: number >> 16,
    };
    Keys::Wide(numbers.into_iter().map(split_number).collect())
}

/// Produces keys of 25 to 40 bytes.
fn encode_bytes(numbers: Vec<u64>) -> Keys {
    let format_key = |number: u64| {
        let suffix = &"/orders/details"[..number as usize % 16];
        format!("customer/{number:016x}{suffix}")
    };
    Keys::Bytes(BinaryViewArray::from_iter_values(
        numbers.into_iter().map(format_key),
    ))
}

fn bench_workload(criterion: &mut Criterion, key_name: &str, workload: &Workload) {
    let keys = &workload.build_keys;
    let mut group = criterion.benchmark_group(format!("{key_name}/{}", keys.len()));
    group.sampling_mode(SamplingMode::Flat);

    group.throughput(Throughput::Elements(keys.len() as u64));
    for (table_name, build_table) in TABLE_BUILDERS {
        group.bench_function(format!("build/{table_name}"), |bencher| {
            bencher.iter(|| build_table(keys))
        });
    }

    let probers = TABLE_BUILDERS.map(|(table_name, build_table)| (table_name, build_table(keys)));
    group.throughput(Throughput::Elements(
        (PROBE_BATCH_COUNT * BATCH_ROWS) as u64,
    ));
    for (hit_percentage, batches) in HIT_PERCENTAGES.iter().zip(&workload.probe_batches) {
        let [expected, actual] = probers.each_ref().map(|(_, probe)| probe(&batches[0]));
        assert_eq!(actual, expected);
        for (table_name, probe) in &probers {
            group.bench_function(format!("probe_{hit_percentage}/{table_name}"), |bencher| {
                bencher.iter(|| {
                    for batch in batches {
                        black_box(probe(batch));
                    }
                })
            });
        }
    }
}

fn bench_join_tables(criterion: &mut Criterion) {
    for key_count in KEY_COUNTS {
        let generate = |encode_keys| Workload::generate(key_count, encode_keys);
        bench_workload(criterion, "one_word", &generate(encode_one_word));
        bench_workload(criterion, "two_words", &generate(encode_two_words));
        bench_workload(criterion, "bytes", &generate(encode_bytes));
    }
}

fn create_criterion_config() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(300))
}

criterion_group!(name = benches; config = create_criterion_config(); targets = bench_join_tables);
criterion_main!(benches);
