//! The cardinality of joins.

use arrow::datatypes::DataType;
use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};

use super::column::ColumnEstimate;
use super::filter::{estimate_filter, forms_interval};
use super::relation::CardinalityEstimate;
use crate::common::expr::get_column_index;

/// An anti join is assumed to keep at least this fraction of its rows, as it would otherwise not be
/// in the query.
const MIN_ANTI_SELECTIVITY: f64 = 0.2;

/// A point is assumed to be near this many intervals, of which its two inequalities keep a quarter.
const NEARBY_INTERVAL_COUNT: f64 = 8.0;

/// How the keys of two relations overlap.
pub struct KeyMatch {
    row_counts: [f64; 2],
    unfiltered_row_counts: [f64; 2],
    /// The number of rows of each side whose keys are not NULL, and within the other side's range.
    candidate_counts: [f64; 2],
    /// The number of distinct keys that the source tables have in the common range.
    domain_size: f64,
}

impl KeyMatch {
    /// Matches the `keys` of two relations with the given row counts, and narrows each pair of
    /// keys to the values that both have.
    pub fn new(
        row_counts: [f64; 2],
        unfiltered_row_counts: [f64; 2],
        keys: &mut [[ColumnEstimate; 2]],
    ) -> Self {
        let mut candidate_counts = row_counts;
        let (mut domain_product, mut max_domain_size) = (1.0, 1.0f64);
        let has_unique_key = keys.iter().flatten().any(|key| key.is_key);
        for pair in keys {
            let ranges = pair.map(|key| key.range);
            for (side, key) in pair.iter_mut().enumerate() {
                let fraction =
                    ranges[1 - side].and_then(|other| key.restrict_range(other.min, other.max));
                let fraction =
                    fraction.unwrap_or(1.0) * (1.0 - std::mem::take(&mut key.null_fraction));
                candidate_counts[side] = match key.is_key && !key.is_range_tight {
                    // A filter on a dimension usually selects rows that the other side refers to.
                    true => candidate_counts[side].min(unfiltered_row_counts[side] * fraction),
                    false => candidate_counts[side] * fraction,
                };
            }
            let [a, b] = *pair;
            let domain_size = match (a.is_key, b.is_key) {
                (true, true) => a.domain_size.max(b.domain_size),
                (true, false) => a.domain_size,
                (false, true) => b.domain_size,
                // Both sizes are upper bounds on the same domain.
                (false, false) => a.domain_size.min(b.domain_size),
            };
            for key in pair {
                key.domain_size = domain_size;
                key.is_key = a.is_key && b.is_key;
                key.min_row_count = a.min_row_count.min(b.min_row_count);
            }
            domain_product *= domain_size;
            max_domain_size = max_domain_size.max(domain_size);
        }
        // Beside a unique key, further equalities are independent filters. Otherwise the keys are
        // assumed to be one composite foreign key to the smaller table.
        let max_key_count = match has_unique_key {
            true => f64::INFINITY,
            false => unfiltered_row_counts[0].min(unfiltered_row_counts[1]),
        };
        Self {
            row_counts,
            unfiltered_row_counts,
            candidate_counts,
            domain_size: domain_product.min(max_key_count).max(max_domain_size),
        }
    }

    /// The number of pairs of rows with equal keys.
    fn count_pairs(&self) -> f64 {
        self.candidate_counts[0] * self.candidate_counts[1] / self.domain_size
    }

    /// The factor by which an interval condition is more selective than two independent
    /// inequalities. The smaller table is assumed to hold the intervals.
    pub fn estimate_interval_factor(&self) -> f64 {
        let interval_count = self.unfiltered_row_counts[0].min(self.unfiltered_row_counts[1]);
        (NEARBY_INTERVAL_COUNT * self.domain_size / interval_count).min(1.0)
    }

    /// The filtered and unfiltered row counts of a join whose filter passes `selectivity` of the
    /// pairs.
    pub fn count_output_rows(&self, join_type: JoinType, selectivity: f64) -> (f64, f64) {
        let (row_counts, unfiltered) = (self.row_counts, self.unfiltered_row_counts);
        let (pair_count, max_unfiltered) = (
            self.count_pairs() * selectivity,
            unfiltered[0].max(unfiltered[1]),
        );
        let count_matched = |side| self.count_matched_rows(side, selectivity);
        let count_unmatched = |side: usize| row_counts[side] - count_matched(side);
        let count_anti =
            |side: usize| count_unmatched(side).max(row_counts[side] * MIN_ANTI_SELECTIVITY);
        match join_type {
            JoinType::Inner => (pair_count, max_unfiltered),
            JoinType::Left => (pair_count + count_unmatched(0), max_unfiltered),
            JoinType::Right => (pair_count + count_unmatched(1), max_unfiltered),
            JoinType::Full => (
                pair_count + count_unmatched(0) + count_unmatched(1),
                max_unfiltered,
            ),
            JoinType::LeftSemi => (count_matched(0), unfiltered[0]),
            JoinType::RightSemi => (count_matched(1), unfiltered[1]),
            JoinType::LeftAnti => (count_anti(0), unfiltered[0]),
            JoinType::RightAnti => (count_anti(1), unfiltered[1]),
            JoinType::LeftMark => (row_counts[0], unfiltered[0]),
            JoinType::RightMark => (row_counts[1], unfiltered[1]),
        }
    }

    /// The number of rows of `side` (0 or 1) with a match, if `selectivity` of the pairs count.
    fn count_matched_rows(&self, side: usize, selectivity: f64) -> f64 {
        let matches_per_row = self.candidate_counts[1 - side] * selectivity / self.domain_size;
        self.candidate_counts[side] * matches_per_row.min(1.0)
    }
}

/// Estimates a join of `inputs` whose output columns are `output`.
pub fn estimate_join(
    inputs: [&CardinalityEstimate; 2],
    join_type: JoinType,
    on: &[(PhysicalExprRef, PhysicalExprRef)],
    filter: Option<&JoinFilter>,
    output: &[ColumnIndex],
) -> CardinalityEstimate {
    let estimate_key = |side: usize, key| inputs[side].estimate_expr(key, &DataType::Null);
    let mut keys = Vec::from_iter(
        on.iter()
            .map(|(left, right)| [estimate_key(0, left), estimate_key(1, right)]),
    );
    let row_counts = inputs.map(|input| input.row_count);
    let unfiltered_row_counts = inputs.map(|input| input.unfiltered_row_count);
    let key_match = KeyMatch::new(row_counts, unfiltered_row_counts, &mut keys);

    let mut columns = inputs.map(|input| input.columns.clone());
    if matches!(
        join_type,
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi
    ) {
        for ((left, right), pair) in on.iter().zip(keys) {
            for (side, key) in [left, right].into_iter().enumerate() {
                if let Some(index) = get_column_index(key) {
                    let is_key = pair[side].is_key
                        || join_type != JoinType::Inner && columns[side][index].is_key;
                    columns[side][index] = ColumnEstimate {
                        is_key,
                        ..pair[side]
                    };
                }
            }
        }
    }
    let select_columns = |sources: &[ColumnIndex], row_count: f64, unfiltered_row_count: f64| {
        let get_column = |source: &ColumnIndex| match source.side {
            JoinSide::Left => columns[0][source.index],
            JoinSide::Right => columns[1][source.index],
            JoinSide::None => ColumnEstimate::new_unknown(&DataType::Boolean, row_count),
        };
        let columns = sources.iter().map(get_column).collect();
        CardinalityEstimate {
            row_count: 1.0,
            unfiltered_row_count,
            columns,
        }
        .with_row_count(row_count)
    };
    let max_unfiltered_row_count = unfiltered_row_counts[0].max(unfiltered_row_counts[1]);
    let selectivity = filter.map_or(1.0, |filter| {
        let pairs = select_columns(
            filter.column_indices(),
            key_match.count_pairs(),
            max_unfiltered_row_count,
        );
        let pair_count = pairs.row_count;
        let selectivity = estimate_filter(pairs, [filter.expression()]).row_count / pair_count;
        let conjuncts = split_conjunction(filter.expression());
        match (conjuncts.iter()).any(|a| conjuncts.iter().any(|b| forms_interval(a, b))) {
            true => selectivity * key_match.estimate_interval_factor(),
            false => selectivity,
        }
    });

    let (row_count, unfiltered_row_count) = key_match.count_output_rows(join_type, selectivity);
    select_columns(output, row_count, unfiltered_row_count)
}
