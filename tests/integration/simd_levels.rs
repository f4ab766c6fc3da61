//! Runs the operator and query tests at each SIMD level below the host's highest.
//!
//! `src/kernel/simd/tests` does the same for the Parquet decoding tests.

#[path = "../../src/kernel/simd/tests/child_process.rs"]
mod child_process;

use datafusion::prelude::SessionContext;
use datafusion_mapjoin::prelude::*;
use log::{LevelFilter, Log, Metadata, Record};

/// Prints the log records of the SIMD module.
struct SimdLogger;

impl Log for SimdLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata
            .target()
            .starts_with("datafusion_mapjoin::kernel::simd")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            println!("{}", record.args());
        }
    }

    fn flush(&self) {}
}

/// Runs a join, which makes the library select and log its SIMD level.
#[tokio::test]
async fn print_simd_level() {
    // The logger is process-wide, so only child processes install it.
    if std::env::var_os("MAPJOIN_SIMD").is_some() && log::set_logger(&SimdLogger).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
    let ctx = SessionContext::new().with_mapjoin();
    let query = "SELECT * FROM (VALUES (1), (2)) a(k) JOIN (VALUES (2), (3)) b(k) ON a.k = b.k";
    let batches = ctx.sql(query).await.unwrap().collect().await.unwrap();
    let row_count: usize = batches.iter().map(|batch| batch.num_rows()).sum();
    assert_eq!(row_count, 1);
}

#[test]
fn operators_and_queries_pass_at_lower_simd_levels() {
    child_process::run_tests_at_lower_levels(&[
        "operators::",
        "::duplicate_build_payload_rows_are_deduplicated",
        "::few_sorted_buckets_are_split_into_key_ranges",
        "::probe_and_grouping_use_dictionary_keys",
        "::runtime_filter_uses_subset_of_join_keys",
        "::random_queries_match_nested_loop_evaluation",
    ]);
}

#[test]
fn unknown_simd_level_fails_a_join() {
    let (succeeded, output) = child_process::run_harness("sse9", &["::print_simd_level"]);
    let expected = "for MAPJOIN_SIMD: expected one of scalar, avx2, avx512";
    assert!(!succeeded && output.contains(expected), "{output}");
}
