//! The interface between an aggregate's arithmetic and its accumulators.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt::Debug;

use datafusion::common::Result;
use foldhash::fast::RandomState;

/// The values of one input row. The second is 0 if the aggregate reads one column.
pub type Row = [f64; 2];

/// Summarizes rows without NULLs. It holds the constant arguments of a call.
pub trait Algorithm: Debug + Clone + Send + Sync + 'static {
    /// The summary of one group.
    type State: Debug + Clone + Default + Send + Sync;

    /// Whether a state's size is independent of the number of rows.
    const HAS_FIXED_SIZE: bool = false;

    fn add_row(&self, state: &mut Self::State, row: Row);

    /// Appends `state` to `output`, for [`merge_state`](Self::merge_state).
    fn encode_state(&self, state: &mut Self::State, output: &mut Vec<f64>);

    fn merge_state(&self, state: &mut Self::State, encoded: &[f64]);

    /// Appends the result to `output`, or nothing if it is NULL.
    fn evaluate(&self, state: &mut Self::State, output: &mut Vec<f64>) -> Result<()>;

    /// The bytes that `state` has allocated.
    fn get_heap_size(state: &Self::State) -> usize;
}

/// Applies an algorithm to the distinct rows, in ascending order.
#[derive(Debug, Clone)]
pub struct Distinct<A>(pub A);

impl<A: Algorithm> Algorithm for Distinct<A> {
    type State = HashSet<[u64; 2], RandomState>;

    fn add_row(&self, state: &mut Self::State, row: Row) {
        // The addition turns -0.0 into 0.0.
        state.insert(row.map(|value| {
            if value.is_nan() {
                f64::NAN
            } else {
                value + 0.0
            }
            .to_bits()
        }));
    }

    fn encode_state(&self, state: &mut Self::State, output: &mut Vec<f64>) {
        output.extend(state.iter().flatten().copied().map(f64::from_bits));
    }

    fn merge_state(&self, state: &mut Self::State, encoded: &[f64]) {
        state.extend(
            encoded
                .as_chunks()
                .0
                .iter()
                .map(|row: &Row| row.map(f64::to_bits)),
        );
    }

    fn evaluate(&self, state: &mut Self::State, output: &mut Vec<f64>) -> Result<()> {
        let mut rows: Vec<Row> = state.iter().map(|row| row.map(f64::from_bits)).collect();
        rows.sort_unstable_by(|left, right| {
            left[0]
                .total_cmp(&right[0])
                .then(left[1].total_cmp(&right[1]))
        });
        self.0.evaluate(&mut summarize_rows(&self.0, &rows), output)
    }

    fn get_heap_size(state: &Self::State) -> usize {
        state.capacity() * size_of::<Row>()
    }
}

pub fn summarize_rows<'a, A: Algorithm>(
    algorithm: &A,
    rows: impl IntoIterator<Item = &'a Row>,
) -> A::State {
    let mut state = A::State::default();
    for &row in rows {
        algorithm.add_row(&mut state, row);
    }
    state
}

/// Orders NaN, whatever its sign, above every number.
pub fn compare_doubles(left: &f64, right: &f64) -> Ordering {
    left.partial_cmp(right)
        .unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}
