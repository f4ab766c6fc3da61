//! Approximate percentiles by Greenwald and Khanna's algorithm, with Spark's thresholds.

use std::mem::take;

use datafusion::common::Result;
use itertools::Itertools;

use super::algorithm::{Algorithm, Row, compare_doubles};

/// The number of values that are buffered before they become samples.
const BUFFER_CAPACITY: usize = 50_000;
/// The number of samples from which they are compressed.
const COMPRESSION_THRESHOLD: usize = 10_000;

#[derive(Debug, Clone)]
pub struct ApproximatePercentile {
    pub percentages: Vec<f64>,
    /// The largest error of a rank, as a fraction of the row count.
    pub relative_error: f64,
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    value: f64,
    /// The minimum rank of this sample, minus that of the previous one.
    gap: f64,
    /// The maximum rank of this sample, minus its minimum rank.
    uncertainty: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Sketch {
    /// In ascending order.
    samples: Vec<Sample>,
    /// The number of values that `samples` represent.
    count: f64,
    buffer: Vec<f64>,
    needs_compression: bool,
}

impl ApproximatePercentile {
    fn get_error_bound(&self, count: f64) -> f64 {
        2.0 * self.relative_error * count
    }

    fn insert_buffer(&self, sketch: &mut Sketch) {
        let mut values = take(&mut sketch.buffer);
        values.sort_unstable_by(compare_doubles);
        let mut old_samples = take(&mut sketch.samples).into_iter().peekable();
        for (index, &value) in values.iter().enumerate() {
            (sketch.samples).extend(old_samples.peeking_take_while(|sample| sample.value <= value));
            sketch.count += 1.0;
            let is_extreme =
                sketch.samples.is_empty() || old_samples.len() == 0 && index + 1 == values.len();
            let uncertainty = if is_extreme {
                0.0
            } else {
                self.get_error_bound(sketch.count).floor()
            };
            sketch.samples.push(Sample {
                value,
                gap: 1.0,
                uncertainty,
            });
        }
        sketch.samples.extend(old_samples);
    }

    /// Merges adjacent samples while the error bound allows it. The minimum is always kept.
    fn compress_samples(&self, sketch: &mut Sketch) {
        if !take(&mut sketch.needs_compression) {
            return;
        }
        self.insert_buffer(sketch);
        let bound = self.get_error_bound(sketch.count);
        let Some((&minimum, rest)) = sketch.samples.split_first() else {
            return;
        };
        let merged = rest.iter().copied().rev().coalesce(|mut upper, lower| {
            if lower.gap + upper.gap + upper.uncertainty >= bound {
                return Err((upper, lower));
            }
            upper.gap += lower.gap;
            Ok(upper)
        });
        sketch.samples = merged.chain([minimum]).collect();
        sketch.samples.reverse();
    }
}

impl Algorithm for ApproximatePercentile {
    type State = Sketch;

    fn add_row(&self, sketch: &mut Sketch, [value, _]: Row) {
        sketch.buffer.push(value);
        sketch.needs_compression = true;
        if sketch.buffer.len() >= BUFFER_CAPACITY {
            self.insert_buffer(sketch);
            if sketch.samples.len() >= COMPRESSION_THRESHOLD {
                self.compress_samples(sketch);
            }
        }
    }

    fn encode_state(&self, sketch: &mut Sketch, output: &mut Vec<f64>) {
        self.compress_samples(sketch);
        output.extend(
            sketch
                .samples
                .iter()
                .flat_map(|sample| [sample.value, sample.gap, sample.uncertainty]),
        );
    }

    fn merge_state(&self, sketch: &mut Sketch, encoded: &[f64]) {
        // A single value, as from a partial aggregation that stopped grouping, is inserted in
        // constant time.
        if let &[value, 1.0, _] = encoded {
            return self.add_row(sketch, [value, 0.0]);
        }
        self.compress_samples(sketch);
        let decode = |&[value, gap, uncertainty]: &[f64; 3]| Sample {
            value,
            gap,
            uncertainty,
        };
        let inputs: [Vec<Sample>; 2] = [
            take(&mut sketch.samples),
            encoded.as_chunks().0.iter().map(decode).collect(),
        ];
        let counts = [
            sketch.count,
            inputs[1].iter().map(|sample| sample.gap).sum(),
        ];
        let mut indices = [0, 0];
        while let (Some(left), Some(right)) = (inputs[0].get(indices[0]), inputs[1].get(indices[1]))
        {
            let (side, other) = if left.value < right.value {
                (0, 1)
            } else {
                (1, 0)
            };
            let mut sample = inputs[side][indices[side]];
            // Between two samples of the other sketch, its error adds to the sample's.
            if indices[other] > 0 {
                sample.uncertainty += self.get_error_bound(counts[other]).floor();
            }
            sketch.samples.push(sample);
            indices[side] += 1;
        }
        sketch.samples.extend(
            inputs[0][indices[0]..]
                .iter()
                .chain(&inputs[1][indices[1]..]),
        );
        sketch.count += counts[1];
        sketch.needs_compression = counts[0] > 0.0;
        self.compress_samples(sketch);
    }

    fn evaluate(&self, sketch: &mut Sketch, output: &mut Vec<f64>) -> Result<()> {
        self.compress_samples(sketch);
        let (Some(minimum), Some(maximum)) = (sketch.samples.first(), sketch.samples.last()) else {
            return Ok(());
        };
        let widths = sketch
            .samples
            .iter()
            .map(|sample| sample.gap + sample.uncertainty);
        let tolerance = (widths.fold(0.0, f64::max) / 2.0).floor();
        let find_sample = |percentage: f64| {
            let (rank, mut minimum_rank) = ((percentage * sketch.count).ceil(), 0.0);
            sketch.samples.iter().find(|sample| {
                minimum_rank += sample.gap;
                (minimum_rank + sample.uncertainty - tolerance..=minimum_rank + tolerance)
                    .contains(&rank)
            })
        };
        output.extend(self.percentages.iter().map(|&percentage| match percentage {
            _ if percentage <= self.relative_error => minimum.value,
            _ if percentage >= 1.0 - self.relative_error => maximum.value,
            _ => find_sample(percentage).unwrap_or(maximum).value,
        }));
        Ok(())
    }

    fn get_heap_size(sketch: &Sketch) -> usize {
        sketch.samples.capacity() * size_of::<Sample>()
            + sketch.buffer.capacity() * size_of::<f64>()
    }
}
