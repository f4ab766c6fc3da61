//! Finds the build rows that satisfy one or two inequalities with a probe row.
//!
//! Each operand is encoded as a word, so that every inequality becomes `build <= probe`. Rows are
//! sorted on the first inequality's words, within each group of equal join keys, so one search finds
//! the prefix that satisfies it. The second inequality selects from that prefix:
//!
//! ```text
//! start   1  3  4  8 12          point 5:  start <= 5 is the first three rows,
//! end     2  9  6 10 13                    and end >= 5 keeps the last two of those
//! ```
//!
//! If the second bounds are then sorted too, as for disjoint intervals, bands and points, a second
//! search gives one contiguous range. Otherwise [`scan`] reads the prefix backwards and skips the
//! runs of rows that fail.

mod bound;
mod coverage;
mod index;
mod matches;
mod ranks;
mod scan;
mod sorted_words;

pub use bound::{Comparison, supports_bound_type};
pub use coverage::MatchCoverage;
pub use index::RangeIndex;
pub use matches::Matches;
