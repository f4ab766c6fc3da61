//! Reports the rows of a range whose unsorted limit is at least a threshold.
//!
//! A scan reads its range backwards, eight rows at a time. At a run of failing rows it follows links
//! to ever greater limits, so a long interval that starts far back costs one link and not a read of
//! the rows in between. A probe row with `k` matches among `m` rows takes `O((k + 1) log m)` steps.

use arrow::array::UInt32Array;
use arrow::buffer::BooleanBuffer;
use itertools::{Itertools, izip};

use crate::kernel::select::gather::Selection;
use crate::kernel::select::pairs::RowPairs;
use crate::kernel::simd::{self, SimdLevel};

/// The number of rows that one step tests.
const WINDOW_ROWS: usize = 8;

/// How many cursors ahead the next link and limit are prefetched.
const PREFETCH_DISTANCE: usize = 16;

/// A limit for each build row. In `max_limits` and `links`, index `i + 1` is row `i`, so that the end
/// of a range is the index of its last row.
#[derive(Debug)]
pub struct UnsortedLimits {
    /// Preceded by `WINDOW_ROWS` words of padding.
    padded_limits: Vec<u64>,
    /// The maximum limit from the start of the row's group through the row.
    max_limits: Vec<u64>,
    links: Vec<Link>,
}

/// A node of a tree in which limits grow towards the root, index 0.
#[derive(Clone, Copy, Debug, Default)]
struct Link {
    /// The nearest earlier row with a greater limit.
    parent: u32,
    /// An ancestor, chosen as in a skew-binary list so that any is reached in logarithmic time.
    jump: u32,
}

impl UnsortedLimits {
    /// Group `i` is `limits[offsets[i]..offsets[i + 1]]`.
    pub fn new(limits: &[u64], offsets: &[u32]) -> Self {
        let padded_limits = [&[u64::MAX; WINDOW_ROWS], limits].concat();
        let node_limits = &padded_limits[WINDOW_ROWS - 1..];
        let mut max_limits = vec![0; node_limits.len()];
        let mut links = vec![Link::default(); node_limits.len()];
        let mut depths = vec![0u32; node_limits.len()];
        for (&start, &end) in offsets.iter().tuple_windows() {
            let mut max_limit = 0;
            for node in start as usize + 1..=end as usize {
                let limit = node_limits[node];
                let mut parent = if limit < max_limit { node - 1 } else { 0 };
                while parent != 0 && node_limits[parent] <= limit {
                    parent = links[parent].parent as usize;
                }
                let near = links[parent].jump as usize;
                let far = links[near].jump as usize;
                let has_equal_jumps = depths[parent] - depths[near] == depths[near] - depths[far];
                links[node] = Link {
                    parent: parent as u32,
                    jump: if has_equal_jumps { far } else { parent } as u32,
                };
                depths[node] = depths[parent] + 1;
                max_limit = max_limit.max(limit);
                max_limits[node] = max_limit;
            }
        }
        Self {
            padded_limits,
            max_limits,
            links,
        }
    }

    pub fn get_limits(&self) -> &[u64] {
        &self.padded_limits[WINDOW_ROWS..]
    }

    /// Returns the largest end, up to `end`, whose last row reaches `threshold`. There must be one
    /// in the same group.
    #[inline(always)]
    fn skip_failing_rows(&self, mut end: u32, threshold: u64) -> u32 {
        let fails = |node: u32| self.padded_limits[node as usize + WINDOW_ROWS - 1] < threshold;
        while fails(end) {
            let Link { parent, jump } = self.links[end as usize];
            end = std::hint::select_unpredictable(fails(jump), jump, parent);
        }
        end
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(&self.padded_limits[..])
            + size_of_val(&self.max_limits[..])
            + size_of_val(&self.links[..])
    }
}

/// The scan of one probe row, which has tested a window and has yet to test `start..end`.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    threshold: u64,
    probe_row: u32,
    start: u32,
    end: u32,
    /// The first row of the window. It wraps around if the window starts in the padding.
    first_row: u32,
    /// The rows of the window that match.
    mask: u8,
    /// Whether no row in `start..end` matches.
    is_done: bool,
}

impl Cursor {
    /// Tests the window that ends at `end`, which must be greater than `start`.
    #[inline(always)]
    fn advance(&mut self, level: SimdLevel, padded_limits: &[u64], max_limits: &[u64]) {
        let window = &padded_limits[self.end as usize..][..WINDOW_ROWS];
        let mask = simd::build_threshold_mask(level, &window.as_chunks().0[0], self.threshold);
        let row_count = (self.end - self.start).min(WINDOW_ROWS as u32);
        self.mask = mask & (0xff00u32 >> row_count) as u8;
        self.first_row = self.end.wrapping_sub(WINDOW_ROWS as u32);
        self.end -= row_count;
        self.is_done = (self.end == self.start) | (max_limits[self.end as usize] < self.threshold);
    }
}

/// The scans of one probe batch.
#[derive(Debug)]
pub struct LimitScan<'a> {
    pub(super) limits: &'a UnsortedLimits,
    pub(super) hits: BooleanBuffer,
    pub(super) starts: Vec<u32>,
    pub(super) ends: Vec<u32>,
    pub(super) thresholds: Vec<u64>,
}

impl<'a> LimitScan<'a> {
    /// Probe row `i` scans `starts[i]..ends[i]`, which must be a prefix of a group.
    pub fn new(
        limits: &'a UnsortedLimits,
        starts: Vec<u32>,
        ends: Vec<u32>,
        thresholds: Vec<u64>,
    ) -> Self {
        let is_hit = izip!(&starts, &ends, &thresholds).map(|(&start, &end, &threshold)| {
            (start < end) & (limits.max_limits[end as usize] >= threshold)
        });
        let hits = simd::build_mask(&Vec::from_iter(is_hit), |flag| flag);
        Self {
            limits,
            hits,
            starts,
            ends,
            thresholds,
        }
    }

    /// Returns a cursor for each probe row that has a match. Testing the first windows in a loop of
    /// their own lets their loads overlap.
    fn create_cursors(&self) -> Vec<Cursor> {
        let probe_rows = simd::find_set_bits(&self.hits);
        let (starts, ends, thresholds) = (&self.starts[..], &self.ends[..], &self.thresholds[..]);
        let (limits, max_limits) = (&self.limits.padded_limits[..], &self.limits.max_limits[..]);
        SimdLevel::detect().run_specialized(
            #[inline(always)]
            move |level| {
                let mut cursors = Vec::with_capacity(probe_rows.len());
                for probe_row in probe_rows {
                    let mut cursor = Cursor {
                        threshold: thresholds[probe_row as usize],
                        probe_row,
                        start: starts[probe_row as usize],
                        end: ends[probe_row as usize],
                        ..Cursor::default()
                    };
                    cursor.advance(level, limits, max_limits);
                    cursors.push(cursor);
                }
                cursors
            },
        )
    }
}

/// Produces the pairs of a [`LimitScan`] in rounds. In each round, a cursor advances by at most
/// `max_step_count` windows.
#[derive(Debug)]
pub struct ScanPairs<'a> {
    limits: &'a UnsortedLimits,
    cursors: Vec<Cursor>,
    next_cursor: usize,
    /// The cursors that continue in the next round.
    deferred: Vec<Cursor>,
    max_step_count: u32,
    /// Pairs that were found but exceeded the previous call's limit, as `[probe, build]`.
    surplus: [Vec<u32>; 2],
}

impl<'a> ScanPairs<'a> {
    /// Without `stops_early` there is one round, so the pairs are in probe row order.
    pub fn new(scan: &LimitScan<'a>, stops_early: bool) -> Self {
        Self {
            limits: scan.limits,
            cursors: scan.create_cursors(),
            next_cursor: 0,
            deferred: Vec::new(),
            max_step_count: if stops_early { 1 } else { u32::MAX },
            surplus: Default::default(),
        }
    }

    /// Returns up to `max_pair_count` further pairs. A new round omits the probe rows that are set
    /// in `is_resolved`.
    pub fn next_pairs(&mut self, max_pair_count: usize, is_resolved: &[bool]) -> Option<RowPairs> {
        if self.next_cursor == self.cursors.len() && self.surplus[0].is_empty() {
            self.cursors = std::mem::take(&mut self.deferred);
            (self.cursors).retain(|cursor| !is_resolved[cursor.probe_row as usize]);
            self.next_cursor = 0;
            self.max_step_count = self.max_step_count.saturating_mul(2);
            self.cursors.first()?;
        }
        let surplus_len = self.surplus[0].len();
        let [mut probe, mut build] = std::mem::take(&mut self.surplus).map(|mut rows| {
            rows.resize(max_pair_count + WINDOW_ROWS, 0);
            rows
        });
        let len = SimdLevel::detect().run_specialized(
            #[inline(always)]
            |level| self.write_pairs(level, surplus_len, max_pair_count, &mut probe, &mut build),
        );
        self.surplus = [&mut probe, &mut build].map(|rows| {
            rows.truncate(len);
            rows.split_off(len.min(max_pair_count))
        });
        Some(RowPairs {
            probe: probe.into(),
            build: Selection::Rows(UInt32Array::from(build)),
        })
    }

    /// Writes pairs from index `len` until there are at least `min_len`, or the round ends.
    #[inline(always)]
    fn write_pairs(
        &mut self,
        level: SimdLevel,
        mut len: usize,
        min_len: usize,
        probe: &mut [u32],
        build: &mut [u32],
    ) -> usize {
        let (limits, max_step_count) = (self.limits, self.max_step_count);
        let (padded_limits, max_limits) = (&limits.padded_limits[..], &limits.max_limits[..]);
        let cursors = &mut self.cursors[self.next_cursor..];
        for index in 0..cursors.len() {
            if let Some(later) = cursors.get(index + PREFETCH_DISTANCE) {
                simd::prefetch(&limits.links[later.end as usize]);
                simd::prefetch(&padded_limits[later.end as usize + WINDOW_ROWS - 1]);
            }
            let (mut cursor, mut step_count) = (cursors[index], 0);
            loop {
                if len >= min_len {
                    cursors[index] = cursor;
                    self.next_cursor += index;
                    return len;
                }
                let lanes = &simd::SET_BIT_INDEXES[usize::from(cursor.mask)];
                let rows: [u32; WINDOW_ROWS] =
                    std::array::from_fn(|i| cursor.first_row.wrapping_add(lanes[i].into()));
                build[len..len + WINDOW_ROWS].copy_from_slice(&rows);
                probe[len..len + WINDOW_ROWS].fill(cursor.probe_row);
                len += cursor.mask.count_ones() as usize;
                if cursor.is_done {
                    break;
                }
                if cursor.mask.trailing_zeros() >= WINDOW_ROWS as u32 / 2 {
                    cursor.end = limits.skip_failing_rows(cursor.end, cursor.threshold);
                }
                cursor.advance(level, padded_limits, max_limits);
                step_count += 1;
                if step_count == max_step_count {
                    self.deferred.push(cursor);
                    break;
                }
            }
        }
        self.next_cursor = self.cursors.len();
        len
    }
}
