//! Finds the build rows that any probe row matches, without producing the pairs.

use itertools::izip;

use super::matches::Matches;
use crate::kernel::table::MISS;

/// The union of the matches of one probe stream in one index.
///
/// Recording a probe row takes constant time, however many rows it matches.
#[derive(Debug)]
pub struct MatchCoverage<'a> {
    /// For each row, the smallest start and the smallest threshold of the ranges that end with it.
    ranges: Vec<(u32, u64)>,
    /// `Some` if a row of a range matches only if its limit reaches the threshold.
    limits: Option<&'a [u64]>,
}

const NO_RANGE: (u32, u64) = (u32::MAX, u64::MAX);

impl<'a> MatchCoverage<'a> {
    pub const BYTES_PER_ROW: usize = size_of_val(&NO_RANGE);

    pub fn new(row_count: usize) -> Self {
        Self {
            ranges: vec![NO_RANGE; row_count],
            limits: None,
        }
    }

    pub fn add_matches(&mut self, matches: &Matches<'a>) {
        match matches {
            Matches::Entries {
                entries,
                row_offsets,
            } => {
                for &entry in entries.iter().filter(|&&entry| entry != MISS) {
                    let [start, end] = [entry, entry + 1]
                        .map(|index| row_offsets.map_or(index, |offsets| offsets[index as usize]));
                    self.add_range(start, end, 0);
                }
            }
            Matches::Ranges { starts, ends } => {
                for (&start, &end) in izip!(starts, ends).filter(|(start, end)| start < end) {
                    self.add_range(start, end, 0);
                }
            }
            Matches::Scan(scan) => {
                self.limits = Some(scan.limits.get_limits());
                for row in scan.hits.set_indices() {
                    self.add_range(scan.starts[row], scan.ends[row], scan.thresholds[row]);
                }
            }
        }
    }

    fn add_range(&mut self, start: u32, end: u32, threshold: u64) {
        let range = &mut self.ranges[end as usize - 1];
        *range = (range.0.min(start), range.1.min(threshold));
    }

    /// Returns the rows that match at least one recorded probe row.
    ///
    /// Overlapping scans all start at the start of their group, so their union is one range with
    /// the smallest threshold.
    pub fn list_matched_rows(&self) -> Vec<u32> {
        let (mut rows, mut open_range) = (Vec::new(), NO_RANGE);
        for (row, &(start, threshold)) in self.ranges.iter().enumerate().rev() {
            if open_range.0 as usize > row {
                open_range = NO_RANGE;
            }
            open_range = (open_range.0.min(start), open_range.1.min(threshold));
            if open_range.0 as usize <= row
                && self.limits.is_none_or(|limits| limits[row] >= open_range.1)
            {
                rows.push(row as u32);
            }
        }
        rows
    }
}
