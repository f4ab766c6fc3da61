//! Aggregates over doubles, with Spark's formulas and therefore its rounding errors.

mod accumulators;
mod algorithm;
mod functions;
mod histogram;
mod moments;
mod percentile;
mod quantile_sketch;

pub use functions::{
    APPROXIMATE_PERCENTILE, EXACT_PERCENTILE, HISTOGRAM, SLIDING_AVERAGE, SLIDING_SUM,
    create_summary_functions,
};
