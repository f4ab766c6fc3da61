//! The build rows that an index finds for a probe batch, and their expansion into pairs.

use arrow::buffer::BooleanBuffer;

use super::scan::{LimitScan, ScanPairs};
use crate::kernel::select::pairs::{MatchRanges, RowPairs};
use crate::kernel::simd;
use crate::kernel::table::MISS;

/// The matching build rows of each row of a probe batch.
#[derive(Debug)]
pub enum Matches<'a> {
    Entries {
        /// The entry of each probe row, or `MISS` if it has no match.
        entries: Vec<u32>,
        /// Entry `i` is the build rows `row_offsets[i]..row_offsets[i + 1]`. If `None`, it is the
        /// one build row `i`.
        row_offsets: Option<&'a [u32]>,
    },
    /// Probe row `i` matches `starts[i]..ends[i]`, which may be inverted if it is empty.
    Ranges {
        starts: Vec<u32>,
        ends: Vec<u32>,
    },
    Scan(LimitScan<'a>),
}

impl<'a> Matches<'a> {
    /// Returns the mask of the probe rows that have a match.
    pub fn find_hits(&self) -> BooleanBuffer {
        match self {
            Self::Entries { entries, .. } => simd::build_mask(entries, |entry| entry != MISS),
            Self::Ranges { starts, ends } => {
                let mut lengths = ends.clone();
                simd::zip_in_place(&mut lengths, starts, u32::saturating_sub);
                simd::build_mask(&lengths, |length| length > 0)
            }
            Self::Scan(scan) => scan.hits.clone(),
        }
    }

    /// Returns the pairs in probe row order. `hits` is the result of [`Matches::find_hits`].
    ///
    /// With `null_extend`, which only `Entries` supports, an unmatched probe row is paired with
    /// NULL. With `stops_early`, the pairs come in rounds instead: the first few of each probe row,
    /// then twice as many of each row that is still unresolved, and so on.
    pub fn into_pairs(
        self,
        hits: &BooleanBuffer,
        null_extend: bool,
        stops_early: bool,
    ) -> PairStream<'a> {
        let mut ranges = match self {
            Self::Entries {
                entries,
                row_offsets: None,
            } => {
                let pairs = RowPairs::from_unique_matches(entries, hits, null_extend);
                return PairStream::Unique(Some(pairs));
            }
            Self::Entries {
                entries,
                row_offsets: Some(row_offsets),
            } => MatchRanges::new(entries, hits, row_offsets, null_extend),
            Self::Ranges { starts, ends } => MatchRanges::from_bounds(&starts, &ends, hits),
            Self::Scan(scan) => return PairStream::Scan(ScanPairs::new(&scan, stops_early)),
        };
        PairStream::Ranges {
            round: match stops_early {
                true => ranges.split_off_front(1),
                false => std::mem::take(&mut ranges),
            },
            deferred: ranges,
            round_len: 1,
        }
    }
}

#[derive(Debug)]
pub enum PairStream<'a> {
    Unique(Option<RowPairs>),
    Ranges {
        round: MatchRanges,
        deferred: MatchRanges,
        /// The number of build rows that `round` took from each range, if any are deferred.
        round_len: u32,
    },
    Scan(ScanPairs<'a>),
}

impl PairStream<'_> {
    /// Returns further pairs: at most `max_pair_count`, or one for each probe row. `is_resolved` has
    /// a flag for each probe row if the stream stops early, and is otherwise not read.
    pub fn next_pairs(&mut self, max_pair_count: usize, is_resolved: &[bool]) -> Option<RowPairs> {
        match self {
            Self::Unique(pairs) => pairs.take(),
            Self::Ranges {
                round,
                deferred,
                round_len,
            } => {
                if round.is_empty() && !deferred.is_empty() {
                    deferred.retain_pending(is_resolved);
                    *round_len = round_len.saturating_mul(2);
                    *round = deferred.split_off_front(*round_len);
                }
                round.next_pairs(max_pair_count)
            }
            Self::Scan(pairs) => pairs.next_pairs(max_pair_count, is_resolved),
        }
    }

    /// Returns the number of pairs, if that is faster than producing them. The stream must be new,
    /// and must not stop early.
    pub fn try_count_pairs(&self) -> Option<usize> {
        match self {
            Self::Ranges { round, .. } => Some(round.count_remaining_pairs()),
            Self::Unique(_) | Self::Scan(_) => None,
        }
    }
}
