//! Expands each probe row's range of build rows into matching row pairs, in bounded batches.

use arrow::array::UInt32Array;
use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::gather::Selection;
use crate::kernel::simd;
use crate::kernel::table::MISS;

/// Ranges up to this length, the common case, are written with one fixed-size copy.
const SHORT_RANGE_LEN: usize = 8;

/// Probe and build row indexes. Elements at the same position form a pair.
#[derive(Clone, Debug)]
pub struct RowPairs {
    pub probe: Selection,
    /// NULL for an unmatched probe row that an outer join preserves.
    pub build: Selection,
}

impl RowPairs {
    /// Builds the pairs when each probe row has at most one match. With `null_extend`, unmatched
    /// probe rows are paired with NULL.
    pub fn from_unique_matches(entries: Vec<u32>, hits: &BooleanBuffer, null_extend: bool) -> Self {
        let probe = if null_extend {
            Selection::all(entries.len())
        } else {
            Selection::from_mask(hits)
        };
        let build = match probe.len() == entries.len() {
            true => UInt32Array::new(entries.into(), to_null_buffer(hits)),
            false => simd::compress(&entries, hits).into(),
        };
        Self {
            probe,
            build: Selection::Rows(build),
        }
    }

    pub fn len(&self) -> usize {
        self.probe.len()
    }

    /// Returns the pairs whose bit in `mask` is set.
    pub fn filter(&self, mask: &BooleanBuffer) -> Self {
        let selection = Selection::from_mask(mask);
        Self {
            probe: self.probe.compose(&selection),
            build: self.build.compose(&selection),
        }
    }
}

/// For each of `probe_rows`, the range of matching build rows that has not been emitted yet.
#[derive(Debug, Default)]
pub struct MatchRanges {
    probe_rows: Vec<u32>,
    starts: Vec<u32>,
    ends: Vec<u32>,
    /// Index of the first range that is not fully emitted.
    next_range: usize,
    null_extend: bool,
}

impl MatchRanges {
    /// With `null_extend`, an unmatched probe row is paired with NULL, in probe row order.
    pub fn new(entries: Vec<u32>, hits: &BooleanBuffer, starts: &[u32], null_extend: bool) -> Self {
        let (probe_rows, entries): (Vec<u32>, _) = match null_extend {
            true => ((0..entries.len() as u32).collect(), entries),
            false => (simd::find_set_bits(hits), simd::compress(&entries, hits)),
        };
        let mut ends = simd::gather(&starts[1..], &entries);
        let mut starts = simd::gather(starts, &entries);
        if null_extend {
            // Range arithmetic wraps, so `MISS..0` contains exactly one element, `MISS`.
            simd::zip_in_place(&mut starts, &entries, |start, entry| {
                if entry == MISS { MISS } else { start }
            });
            simd::zip_in_place(
                &mut ends,
                &entries,
                |end, entry| if entry == MISS { 0 } else { end },
            );
        }
        Self {
            probe_rows,
            starts,
            ends,
            next_range: 0,
            null_extend,
        }
    }

    /// Probe row `i` matches the build rows `starts[i]..ends[i]` if its bit in `hits` is set.
    pub fn from_bounds(starts: &[u32], ends: &[u32], hits: &BooleanBuffer) -> Self {
        let probe_rows = simd::find_set_bits(hits);
        Self {
            starts: simd::gather(starts, &probe_rows),
            ends: simd::gather(ends, &probe_rows),
            probe_rows,
            next_range: 0,
            null_extend: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.next_range == self.probe_rows.len()
    }

    pub fn count_remaining_pairs(&self) -> usize {
        let ranges = self.starts.iter().zip(&self.ends).skip(self.next_range);
        ranges
            .map(|(start, end)| end.wrapping_sub(*start) as usize)
            .sum()
    }

    /// Removes up to `max_row_count` build rows from the front of each range and returns them.
    pub fn split_off_front(&mut self, max_row_count: u32) -> Self {
        let starts = self.starts.clone();
        simd::zip_in_place(&mut self.starts, &self.ends, move |start, end| {
            end.min(start.saturating_add(max_row_count))
        });
        Self {
            probe_rows: self.probe_rows.clone(),
            starts,
            ends: self.starts.clone(),
            next_range: 0,
            null_extend: false,
        }
    }

    /// Drops the ranges that are empty or whose probe row is set in `is_resolved`.
    pub fn retain_pending(&mut self, is_resolved: &[bool]) {
        let is_pending = BooleanBuffer::collect_bool(self.probe_rows.len(), |i| {
            (self.starts[i] != self.ends[i]) & !is_resolved[self.probe_rows[i] as usize]
        });
        for list in [&mut self.probe_rows, &mut self.starts, &mut self.ends] {
            *list = simd::compress(list, &is_pending);
        }
    }

    /// Returns up to `max_pair_count` further pairs, in probe row order.
    pub fn next_pairs(&mut self, max_pair_count: usize) -> Option<RowPairs> {
        if self.is_empty() {
            return None;
        }
        let (mut probe, mut build) = (
            vec![0; max_pair_count + SHORT_RANGE_LEN],
            vec![0; max_pair_count + SHORT_RANGE_LEN],
        );
        let len = simd::run_vectorized(
            #[inline(always)]
            || self.write_pairs(max_pair_count, &mut probe, &mut build),
        );
        probe.truncate(len);
        build.truncate(len);
        let nulls = self
            .null_extend
            .then(|| to_null_buffer(&simd::build_mask(&build, |row| row != MISS)))
            .flatten();
        Some(RowPairs {
            probe: probe.into(),
            build: Selection::Rows(UInt32Array::new(build.into(), nulls)),
        })
    }

    #[inline(always)]
    fn write_pairs(
        &mut self,
        max_pair_count: usize,
        probe: &mut [u32],
        build: &mut [u32],
    ) -> usize {
        let (mut len, mut next_range) = (0, self.next_range);
        let ranges = self.starts[next_range..]
            .iter_mut()
            .zip(&self.ends[next_range..]);
        for (&row, (start, end)) in self.probe_rows[next_range..].iter().zip(ranges) {
            let range_len = end.wrapping_sub(*start) as usize;
            let pair_count = range_len.min(max_pair_count - len);
            let first_build_row = *start;
            let short_range: [u32; SHORT_RANGE_LEN] =
                std::array::from_fn(|i| first_build_row.wrapping_add(i as u32));
            build[len..][..SHORT_RANGE_LEN].copy_from_slice(&short_range);
            probe[len..][..SHORT_RANGE_LEN].fill(row);
            if pair_count > SHORT_RANGE_LEN {
                write_long_range(
                    row,
                    first_build_row,
                    &mut probe[len..][..pair_count],
                    &mut build[len..],
                );
            }
            len += pair_count;
            if pair_count < range_len {
                *start += pair_count as u32;
                break;
            }
            next_range += 1;
        }
        self.next_range = next_range;
        len
    }
}

/// Not inlined, because short ranges would then also pay for the setup of its vector loops.
#[inline(never)]
fn write_long_range(row: u32, first_build_row: u32, probe: &mut [u32], build: &mut [u32]) {
    for (i, (probe, build)) in (0..).zip(probe.iter_mut().zip(build)) {
        (*probe, *build) = (row, first_build_row + i);
    }
}

fn to_null_buffer(valid: &BooleanBuffer) -> Option<NullBuffer> {
    Some(NullBuffer::new(valid.clone())).filter(|nulls| nulls.null_count() > 0)
}
