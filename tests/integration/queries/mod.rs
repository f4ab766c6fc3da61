//! Compares random queries over randomly bucketed tables with a nested loop evaluation.
//!
//! `MAPJOIN_SEEDS=100..2000` overrides the default seed range `0..16`.

mod conditions;
mod large;
mod relations;
mod tables;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use itertools::Itertools;
use rand::prelude::*;

use crate::memory_pool::{PeakTrackingPool, clone_session_with_runtime, run_query};
use crate::support::{explain_plan, format_rows, open_warehouse_session};
use relations::{Generator, Query};
use tables::Row;

const QUERIES_PER_SEED: usize = 25;

/// Code paths that the queries must cover in total, as substrings of a plan with metrics.
const CODE_PATHS: [&str; 5] = [
    " MapJoinExec",
    "BucketMapJoinExec",
    "SortMergeBucketJoinExec",
    "LocalAggregateExec",
    "Mark",
];

fn get_seed_range() -> Range<u64> {
    std::env::var("MAPJOIN_SEEDS").map_or(0..16, |seeds| {
        let (first, end) = seeds.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn generate_settings(generator: &mut Generator) -> String {
    let mut settings = vec![
        format!(
            "datafusion.execution.target_partitions={}",
            generator.pick_random(&[1, 2, 7, 32])
        ),
        format!(
            "datafusion.execution.batch_size={}",
            generator.pick_random(&[1, 3, 16, 8192])
        ),
    ];
    for (setting, inverse_probability) in [
        ("hive.optimize.bucketmapjoin.sortedmerge=false", 4),
        ("hive.optimize.bucketmapjoin=false", 6),
        ("hive.auto.convert.join=false", 10),
        ("hive.auto.convert.sortmerge.join=false", 12),
        ("hive.auto.convert.join.noconditionaltask=false", 8),
        ("hive.mapjoin.smalltable.filesize=3000", 12),
        ("hive.ignore.mapjoin.hint=true", 12),
        ("datafusion.optimizer.prefer_hash_join=false", 12),
    ] {
        if generator.rng.random_ratio(1, inverse_probability) {
            settings.push(setting.to_owned());
        }
    }
    settings
        .iter()
        .map(|setting| format!("SET {setting}; "))
        .join("")
}

/// How the actual result is compared with the expected rows.
enum ComparisonMode {
    Unordered,
    Ordered,
    Subset(usize),
}

fn find_mismatch(
    query: &Query,
    comparison_mode: &ComparisonMode,
    actual: &[String],
) -> Option<String> {
    let format_row = |row: &Row| {
        let values = query.columns.iter().zip(row);
        values
            .map(|(column, &value)| column.kind.format_value(value))
            .join("|")
    };
    let expected = query.rows.iter().map(format_row).collect_vec();
    let multiset_difference = |left: &[String], right: &[String]| {
        let (left, right) = (left.iter().counts(), right.iter().counts());
        let extra_rows = left
            .into_iter()
            .filter(|(row, count)| right.get(row) < Some(count));
        extra_rows.map(|(row, _)| row.clone()).take(5).collect_vec()
    };
    let (unexpected, missing) = (
        multiset_difference(actual, &expected),
        multiset_difference(&expected, actual),
    );
    let is_match = match *comparison_mode {
        ComparisonMode::Unordered => unexpected.is_empty() && missing.is_empty(),
        ComparisonMode::Ordered => actual == expected,
        ComparisonMode::Subset(limit) => {
            unexpected.is_empty() && actual.len() == limit.min(expected.len())
        }
    };
    let (actual_count, expected_count) = (actual.len(), expected.len());
    (!is_match).then(|| {
        format!(
            "got {actual_count} rows, expected {expected_count}; unexpected {unexpected:?}, missing {missing:?}"
        )
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_match_nested_loop_evaluation() {
    let (mut coverage, mut failed_seeds) = (BTreeMap::<_, usize>::new(), Vec::new());
    for seed in get_seed_range() {
        let mut rng = StdRng::seed_from_u64(seed);
        let directory = tempfile::tempdir().unwrap();
        let base_ctx = open_warehouse_session(&directory.path().join("warehouse")).await;
        let tables = tables::create_random_tables(&base_ctx, directory.path(), &mut rng).await;
        for _ in 0..QUERIES_PER_SEED {
            let mut generator = Generator::new(&tables, StdRng::from_rng(&mut rng));
            let (mut query, limit) = (
                generator.generate_query(0),
                generator.pick_random(&[1, 7, 100]),
            );
            let mut comparison_mode = ComparisonMode::Unordered;
            match generator.rng.random_range(0..8) {
                0 => (query, comparison_mode) = (query.with_top_k(limit), ComparisonMode::Ordered),
                1 => {
                    query.sql = format!("{} LIMIT {limit}", query.sql);
                    comparison_mode = ComparisonMode::Subset(limit);
                }
                _ => {}
            }
            let (settings, memory_limit) = (
                generate_settings(&mut generator),
                generator.pick_random(&[1 << 10, 1 << 15, 1 << 30]),
            );
            let ctx = clone_session_with_runtime(
                &base_ctx,
                PeakTrackingPool::new_advisory(memory_limit).to_runtime_builder(&base_ctx),
            );
            let script = format!("{settings}\n{}", query.sql);
            let failure = match AssertUnwindSafe(run_query(&ctx, &script))
                .catch_unwind()
                .await
            {
                Err(_) => Some("the query panicked".to_owned()),
                Ok(Err(error)) => Some(format!("{:.600}", error.to_string())),
                Ok(Ok(result)) => {
                    let plan_text = format!(" {}", result.plan);
                    let paths = CODE_PATHS
                        .into_iter()
                        .filter(|path| plan_text.contains(path));
                    let spilled = (result.join_spill_count > 0).then_some("spilled");
                    let has_rows = (!query.rows.is_empty()).then_some("has rows");
                    for path in paths.chain(spilled).chain(has_rows) {
                        *coverage.entry(path).or_default() += 1;
                    }
                    match find_mismatch(&query, &comparison_mode, &format_rows(&result.batches)) {
                        Some(failure) => Some(format!(
                            "{failure}\n{}",
                            explain_plan(&ctx, &query.sql).await
                        )),
                        None => None,
                    }
                }
            };
            if let Some(failure) = failure {
                let declarations = tables
                    .iter()
                    .map(|table| format!("{} {}", table.name, table.declaration));
                let declarations = { declarations }.join("\n");
                println!(
                    "--- seed {seed}, memory limit {memory_limit} bytes\n{declarations}\n{script}\n=> {failure}"
                );
                failed_seeds.push(seed);
            }
        }
    }
    println!(
        "code path coverage of {} queries: {coverage:?}",
        get_seed_range().count() * QUERIES_PER_SEED
    );
    assert!(
        failed_seeds.is_empty(),
        "queries failed for seeds {failed_seeds:?}"
    );
    assert_eq!(coverage.len(), CODE_PATHS.len() + 2, "{coverage:?}");
}
