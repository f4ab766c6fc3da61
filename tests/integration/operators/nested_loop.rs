//! The reference join. It compares the integers that the keys were generated from, so it does not
//! depend on the key types.

use datafusion::common::{JoinType, NullEquality};
use itertools::Itertools;

use super::cases::{Case, Row};

/// Returns the expected result of `case` as sorted, formatted rows.
pub fn compute_join(case: &Case) -> Vec<String> {
    let [build, probe] = &case.rows;
    let nulls_match = case.null_equality == NullEquality::NullEqualsNull;
    let is_match = |a: &Row, b: &Row| {
        a.key == b.key
            && (nulls_match || a.key.iter().all(Option::is_some))
            && (!case.has_filter || a.value.zip(b.value).is_some_and(|(a, b)| a < b))
    };
    let format_row = |row: Option<&Row>| {
        let fields = [row.map(|row| row.id), row.and_then(|row| row.value)];
        let numbers =
            fields.map(|field| field.map_or("NULL".to_owned(), |number| number.to_string()));
        format!(
            "{}|{}",
            numbers.join("|"),
            row.map_or("NULL".to_owned(), Row::label)
        )
    };
    let format_pair = |a, b| format!("{}|{}", format_row(a), format_row(b));
    let matched_pairs = || {
        build
            .iter()
            .cartesian_product(probe)
            .filter(|(a, b)| is_match(a, b))
            .map(|(a, b)| format_pair(Some(a), Some(b)))
    };
    let flagged_build_rows = || {
        build
            .iter()
            .map(|a| (Some(a), probe.iter().any(|b| is_match(a, b))))
    };
    let flagged_probe_rows = || {
        probe
            .iter()
            .map(|b| (Some(b), build.iter().any(|a| is_match(a, b))))
    };
    let unmatched_build_rows = || {
        flagged_build_rows()
            .filter(|row| !row.1)
            .map(|row| format_pair(row.0, None))
    };
    let unmatched_probe_rows = || {
        flagged_probe_rows()
            .filter(|row| !row.1)
            .map(|row| format_pair(None, row.0))
    };
    let format_marked_row = |(row, matched)| format!("{}|{matched}", format_row(row));
    let lines: Vec<String> = match case.join_type {
        JoinType::Inner => matched_pairs().collect(),
        JoinType::Left => matched_pairs().chain(unmatched_build_rows()).collect(),
        JoinType::Right => matched_pairs().chain(unmatched_probe_rows()).collect(),
        JoinType::Full => matched_pairs()
            .chain(unmatched_build_rows())
            .chain(unmatched_probe_rows())
            .collect(),
        JoinType::LeftSemi => flagged_build_rows()
            .filter(|row| row.1)
            .map(|row| format_row(row.0))
            .collect(),
        JoinType::RightSemi => flagged_probe_rows()
            .filter(|row| row.1)
            .map(|row| format_row(row.0))
            .collect(),
        JoinType::LeftAnti => flagged_build_rows()
            .filter(|row| !row.1)
            .map(|row| format_row(row.0))
            .collect(),
        JoinType::RightAnti => flagged_probe_rows()
            .filter(|row| !row.1)
            .map(|row| format_row(row.0))
            .collect(),
        JoinType::LeftMark => flagged_build_rows().map(format_marked_row).collect(),
        JoinType::RightMark => flagged_probe_rows().map(format_marked_row).collect(),
    };
    lines.into_iter().sorted().collect()
}
