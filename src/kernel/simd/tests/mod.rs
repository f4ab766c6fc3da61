//! Runs the Parquet decoding tests, which are in the unit test binary, at each lower SIMD level.

mod child_process;

use super::SimdLevel;

#[test]
fn print_simd_level() {
    println!("SIMD level: {}", SimdLevel::detect().name());
}

#[test]
fn parquet_decoding_passes_at_lower_simd_levels() {
    child_process::run_tests_at_lower_levels(&[
        "::random_files_match_parquet_crate_reader",
        "::corrupt_files_return_valid_arrays_or_errors_with_path",
        "::replaced_scans_match_builtin_scan_results",
    ]);
}
