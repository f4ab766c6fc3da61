//! Exact percentiles.

use datafusion::common::{Result, exec_err};

use super::algorithm::{Algorithm, Row, compare_doubles};

#[derive(Debug, Clone)]
pub struct ExactPercentile {
    pub percentages: Vec<f64>,
    /// Whether each value is followed by its frequency, in rows and in the state.
    pub has_frequencies: bool,
    /// Whether to return an input value instead of interpolating between two.
    pub is_discrete: bool,
    pub is_descending: bool,
}

impl ExactPercentile {
    /// `select` returns the value at a zero-based rank in ascending order.
    fn append_percentiles(
        &self,
        count: f64,
        mut select: impl FnMut(f64) -> f64,
        output: &mut Vec<f64>,
    ) {
        if count == 0.0 {
            return;
        }
        let mut select = |rank| {
            select(if self.is_descending {
                count - 1.0 - rank
            } else {
                rank
            })
        };
        output.extend(self.percentages.iter().map(|percentage| {
            if self.is_discrete {
                return select(((count * percentage).ceil() - 1.0).max(0.0));
            }
            let position = (count - 1.0) * percentage;
            let (lower, upper) = (select(position.floor()), select(position.ceil()));
            match lower == upper {
                true => lower,
                false => lower + position.fract() * (upper - lower),
            }
        }));
    }
}

impl Algorithm for ExactPercentile {
    type State = Vec<f64>;

    fn add_row(&self, state: &mut Vec<f64>, [value, frequency]: Row) {
        state.push(value);
        if self.has_frequencies {
            state.push(frequency);
        }
    }

    fn encode_state(&self, state: &mut Vec<f64>, output: &mut Vec<f64>) {
        output.extend_from_slice(state);
    }

    fn merge_state(&self, state: &mut Vec<f64>, encoded: &[f64]) {
        state.extend_from_slice(encoded);
    }

    fn evaluate(&self, state: &mut Vec<f64>, output: &mut Vec<f64>) -> Result<()> {
        if !self.has_frequencies {
            let count = state.len() as f64;
            let select = |rank| {
                *state
                    .select_nth_unstable_by(rank as usize, compare_doubles)
                    .1
            };
            self.append_percentiles(count, select, output);
            return Ok(());
        }
        let rows: &mut [Row] = state.as_chunks_mut().0;
        rows.sort_unstable_by(|left, right| compare_doubles(&left[0], &right[0]));
        let (mut count, mut end_ranks) = (0.0, Vec::with_capacity(rows.len()));
        for &[_, frequency] in &*rows {
            if frequency < 0.0 {
                return exec_err!("percentile has the negative frequency {frequency}");
            }
            count += frequency;
            end_ranks.push(count);
        }
        let select = |rank| {
            rows[end_ranks
                .partition_point(|&end| end <= rank)
                .min(rows.len() - 1)][0]
        };
        self.append_percentiles(count, select, output);
        Ok(())
    }

    fn get_heap_size(state: &Vec<f64>) -> usize {
        state.capacity() * size_of::<f64>()
    }
}
