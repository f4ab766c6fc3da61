//! Ben-Haim and Tom-Tov's streaming histogram, which merges the two closest bins when it has too
//! many.

use datafusion::common::Result;

use super::algorithm::{Algorithm, Row, compare_doubles};
use crate::dialect::functions::values::math::random::JavaRandom;

#[derive(Debug, Clone)]
pub struct Histogram {
    pub bin_count: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Bins {
    /// Each bin's center and height, in ascending order.
    bins: Vec<[f64; 2]>,
    generator: TieBreaker,
}

impl Bins {
    fn add_height(&mut self, value: f64, height: f64) {
        match self
            .bins
            .binary_search_by(|[center, _]| compare_doubles(center, &value))
        {
            Ok(index) => self.bins[index][1] += height,
            Err(index) => self.bins.insert(index, [value, height]),
        }
    }
}

/// `java.util.Random` with the seed that Hive and Spark use to choose among equally close bins.
#[derive(Debug, Clone)]
struct TieBreaker(u64);

impl TieBreaker {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
}

impl Default for TieBreaker {
    fn default() -> Self {
        Self(31183 ^ Self::MULTIPLIER)
    }
}

impl JavaRandom for TieBreaker {
    fn generate_bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }
}

impl Histogram {
    fn merge_closest_bins(&self, Bins { bins, generator }: &mut Bins) {
        while bins.len() > self.bin_count {
            let get_distance = |index: usize| bins[index + 1][0] - bins[index][0];
            let (mut closest, mut tie_count) = (0, 1.0);
            for index in 1..bins.len() - 1 {
                if get_distance(index) < get_distance(closest) {
                    (closest, tie_count) = (index, 1.0);
                } else if get_distance(index) == get_distance(closest) {
                    tie_count += 1.0;
                    if generator.generate_double() <= 1.0 / tie_count {
                        closest = index;
                    }
                }
            }
            let ([center, height], [next_center, next_height]) =
                (bins[closest], bins.remove(closest + 1));
            let total = height + next_height;
            bins[closest] = [
                center * (height / total) + next_center / total * next_height,
                total,
            ];
        }
    }
}

impl Algorithm for Histogram {
    type State = Bins;

    fn add_row(&self, state: &mut Bins, [value, _]: Row) {
        state.add_height(value, 1.0);
        self.merge_closest_bins(state);
    }

    fn encode_state(&self, state: &mut Bins, output: &mut Vec<f64>) {
        output.extend_from_slice(state.bins.as_flattened());
    }

    fn merge_state(&self, state: &mut Bins, encoded: &[f64]) {
        for &[center, height] in encoded.as_chunks().0 {
            state.add_height(center, height);
        }
        self.merge_closest_bins(state);
    }

    fn evaluate(&self, state: &mut Bins, output: &mut Vec<f64>) -> Result<()> {
        self.encode_state(state, output);
        Ok(())
    }

    fn get_heap_size(state: &Bins) -> usize {
        state.bins.capacity() * size_of::<[f64; 2]>()
    }
}
