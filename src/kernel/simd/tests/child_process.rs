//! Runs tests of the current test binary in child processes with `MAPJOIN_SIMD` set. The unit test
//! binary and the integration test binary both include this file.

use std::process::Command;

/// In ascending order. A CPU that supports a level supports all lower ones.
const LEVEL_NAMES: [&str; 3] = ["scalar", "avx2", "avx512"];

/// Runs the test harness with `arguments`. Returns whether it succeeded, and its output.
pub fn run_harness(level_cap: &str, arguments: &[&str]) -> (bool, String) {
    let output = Command::new(std::env::current_exe().unwrap())
        .env("MAPJOIN_SIMD", level_cap)
        // A quarter of the random query test's default seeds, to bound the run time.
        .env("MAPJOIN_SEEDS", "0..4")
        .args(["--color=never", "--format=pretty"])
        .args(arguments)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.success(), text)
}

/// Runs the tests that match `filters` at each supported level below the highest one.
///
/// The binary must have a test named `print_simd_level` that prints `SIMD level: <name>`.
pub fn run_tests_at_lower_levels(filters: &[&str]) {
    let highest_level = query_level("");
    let lower_level_count = LEVEL_NAMES.iter().position(|&name| name == highest_level);
    for &level in &LEVEL_NAMES[..lower_level_count.unwrap()] {
        assert_eq!(query_level(level), level, "MAPJOIN_SIMD had no effect");
        let (succeeded, output) = run_harness(level, filters);
        assert!(succeeded, "tests failed at level {level}:\n{output}");
        for filter in filters {
            let is_passed_test = |line: &str| line.contains(filter) && line.ends_with(" ... ok");
            assert!(
                output.lines().any(is_passed_test),
                "no test matched {filter:?} at level {level}:\n{output}"
            );
        }
    }
}

/// Returns the level that a child process selects under `level_cap`.
fn query_level(level_cap: &str) -> String {
    let (succeeded, output) = run_harness(level_cap, &["::print_simd_level", "--show-output"]);
    let level = output
        .lines()
        .find_map(|line| line.strip_prefix("SIMD level: "));
    match level {
        Some(level) if succeeded => level.to_owned(),
        _ => panic!("print_simd_level failed or printed no level:\n{output}"),
    }
}
