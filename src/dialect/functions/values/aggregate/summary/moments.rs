//! Statistics that are computed from running sums, means and central moments.

use datafusion::common::Result;

use super::algorithm::{Algorithm, Row};

/// The row count, and five values that depend on the [`Recurrence`].
pub type Moments = [f64; 6];

/// The order of every operation is Spark's.
#[derive(Debug)]
pub struct Recurrence {
    add_row: fn(Moments, Row) -> Moments,
    /// Neither operand is empty.
    merge: fn(Moments, Moments) -> Moments,
}

/// `[count, sum, ..]`
pub const SUM: Recurrence = Recurrence {
    add_row: |[count, sum, ..], [value, _]| [count + 1.0, sum + value, 0.0, 0.0, 0.0, 0.0],
    merge: |left, right| std::array::from_fn(|index| left[index] + right[index]),
};

/// `[count, mean, m2, m3, m4, _]`, where `mK` is the sum of the deviations to the power `K`.
pub const CENTRAL: Recurrence = Recurrence {
    add_row: |[count, mean, m2, m3, m4, _], [value, _]| {
        let (count, delta) = (count + 1.0, value - mean);
        let step = delta / count;
        let (delta2, step2) = (delta * delta, step * step);
        let m2 = m2 + delta * (delta - step);
        let m3 = m3 - 3.0 * step * m2 + delta * (delta2 - step2);
        let m4 = m4 - 4.0 * step * m3 - 6.0 * step2 * m2 + delta * (delta * delta2 - step * step2);
        [count, mean + step, m2, m3, m4, 0.0]
    },
    merge: |[n1, mean1, a2, a3, a4, _], [n2, mean2, b2, b3, b4, _]| {
        let delta = mean2 - mean1;
        let step = delta / (n1 + n2);
        let m2 = a2 + b2 + delta * step * n1 * n2;
        let m3 =
            a3 + b3 + step * step * delta * n1 * n2 * (n1 - n2) + 3.0 * step * (n1 * b2 - n2 * a2);
        let m4 = a4
            + b4
            + step * step * step * delta * n1 * n2 * (n1 * n1 - n1 * n2 + n2 * n2)
            + 6.0 * step * step * (n1 * n1 * b2 + n2 * n2 * a2)
            + 4.0 * step * (n1 * b3 - n2 * a3);
        [n1 + n2, mean1 + step * n2, m2, m3, m4, 0.0]
    },
};

/// `[count, mean_x, mean_y, xy, xx, yy]` of rows `[x, y]`, where the last three are the sums of
/// the products of the deviations.
pub const CORRELATION: Recurrence = Recurrence {
    add_row: add_correlated_row,
    merge: merge_correlations,
};

/// As [`CORRELATION`], but of rows `[y, x]`, and with `xx` and `yy` rounded as in [`CENTRAL`].
pub const REGRESSION: Recurrence = Recurrence {
    add_row: |moments @ [_, mean_x, mean_y, _, xx, yy], [y, x]| {
        let [count, new_mean_x, new_mean_y, xy, ..] = add_correlated_row(moments, [x, y]);
        let square = |delta: f64| delta * (delta - delta / count);
        [
            count,
            new_mean_x,
            new_mean_y,
            xy,
            xx + square(x - mean_x),
            yy + square(y - mean_y),
        ]
    },
    merge: merge_correlations,
};

fn add_correlated_row([count, mean_x, mean_y, xy, xx, yy]: Moments, [x, y]: Row) -> Moments {
    let (count, delta_x, delta_y) = (count + 1.0, x - mean_x, y - mean_y);
    let (mean_x, mean_y) = (mean_x + delta_x / count, mean_y + delta_y / count);
    let xy = xy + delta_x * (y - mean_y);
    [
        count,
        mean_x,
        mean_y,
        xy,
        xx + delta_x * (x - mean_x),
        yy + delta_y * (y - mean_y),
    ]
}

fn merge_correlations(left: Moments, right: Moments) -> Moments {
    let (n1, n2) = (left[0], right[0]);
    let (delta_x, delta_y) = (right[1] - left[1], right[2] - left[2]);
    let (step_x, step_y) = (delta_x / (n1 + n2), delta_y / (n1 + n2));
    let combine =
        |index: usize, delta: f64, step: f64| left[index] + right[index] + delta * step * n1 * n2;
    [
        n1 + n2,
        left[1] + step_x * n2,
        left[2] + step_y * n2,
        combine(3, delta_x, step_y),
        combine(4, delta_x, step_x),
        combine(5, delta_y, step_y),
    ]
}

#[derive(Debug, Clone, Copy)]
pub struct Statistic {
    pub recurrence: &'static Recurrence,
    /// Computes the result from the moments of at least one row.
    pub finish: fn(Moments) -> Option<f64>,
}

impl Algorithm for Statistic {
    type State = Moments;

    const HAS_FIXED_SIZE: bool = true;

    fn add_row(&self, state: &mut Moments, row: Row) {
        *state = (self.recurrence.add_row)(*state, row);
    }

    fn encode_state(&self, state: &mut Moments, output: &mut Vec<f64>) {
        if state[0] > 0.0 {
            output.extend(*state);
        }
    }

    fn merge_state(&self, state: &mut Moments, encoded: &[f64]) {
        match encoded.first_chunk() {
            None => {}
            Some(&other) if state[0] == 0.0 => *state = other,
            Some(&other) => *state = (self.recurrence.merge)(*state, other),
        }
    }

    fn evaluate(&self, state: &mut Moments, output: &mut Vec<f64>) -> Result<()> {
        if state[0] > 0.0 {
            output.extend((self.finish)(*state));
        }
        Ok(())
    }

    fn get_heap_size(_: &Moments) -> usize {
        0
    }
}
