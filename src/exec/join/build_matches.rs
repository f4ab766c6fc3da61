//! The build rows that one probe stream has matched.

use arrow::buffer::BooleanBuffer;

use super::match_finder::Candidates;
use crate::kernel::range::{MatchCoverage, Matches};
use crate::kernel::select::match_bitmap::MatchBitmap;
use crate::kernel::simd;

pub struct BuildMatches<'a> {
    row_count: usize,
    pub bitmap: MatchBitmap,
    /// One element for each index.
    coverages: Vec<Option<IndexCoverage<'a>>>,
}

/// The matches that are not in the bitmap yet, and the row map of their index.
type IndexCoverage<'a> = (MatchCoverage<'a>, Option<&'a [u32]>);

impl<'a> BuildMatches<'a> {
    pub fn new(row_count: usize) -> Self {
        Self {
            row_count,
            bitmap: MatchBitmap::new(row_count),
            coverages: Vec::new(),
        }
    }

    /// Marks all `candidates` of the index at `term_index`, in constant time for each probe row. With
    /// `flags_entries`, the flags refer to the entries of the key index instead of to rows.
    pub fn mark_candidates(
        &mut self,
        term_index: usize,
        candidates: &Candidates<'a>,
        flags_entries: bool,
    ) {
        if let Matches::Entries {
            entries,
            row_offsets,
        } = &candidates.matches
            && (flags_entries || row_offsets.is_none() && candidates.row_map.is_none())
        {
            return self.bitmap.mark_rows(entries);
        }
        if self.coverages.len() <= term_index {
            self.coverages.resize_with(term_index + 1, || None);
        }
        let (coverage, _) = self.coverages[term_index]
            .get_or_insert_with(|| (MatchCoverage::new(self.row_count), candidates.row_map));
        coverage.add_matches(&candidates.matches);
    }

    pub fn into_mask(mut self) -> BooleanBuffer {
        for (coverage, row_map) in self.coverages.into_iter().flatten() {
            let positions = coverage.list_matched_rows();
            self.bitmap.mark_rows(&match row_map {
                Some(row_map) => simd::gather(row_map, &positions),
                None => positions,
            });
        }
        self.bitmap.to_mask()
    }
}
