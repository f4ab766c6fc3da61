//! Builds a [`RangeIndex`] and searches it.

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use itertools::{Itertools, izip};
use rayon::slice::ParallelSliceMut;

use super::bound::{BoundCodec, Comparison, UNMATCHABLE};
use super::matches::Matches;
use super::scan::{LimitScan, UnsortedLimits};
use super::sorted_words::SortedWords;
use crate::kernel::parallelism::{CHUNK_ROWS, Parallelism};
use crate::kernel::simd;
use crate::kernel::table::MISS;

/// An index for one or two inequalities.
///
/// The complement of the second inequality's build word is a row's *limit*, and that of its probe
/// word is a *threshold*. For a point in an interval, they have the order of the interval's end and
/// of the point.
#[derive(Debug)]
pub struct RangeIndex {
    codecs: Vec<BoundCodec>,
    first_words: SortedWords,
    limits: Limits,
}

#[derive(Debug)]
enum Limits {
    /// There is no second inequality.
    None,
    Sorted(SortedWords),
    Unsorted(UnsortedLimits),
}

#[derive(Clone, Copy)]
struct SortEntry {
    first_word: u64,
    limit: u64,
    row: u32,
}

impl RangeIndex {
    /// Indexes the build operands of one or two inequalities. Group `i` is the rows
    /// `row_offsets[i]..row_offsets[i + 1]`, and rows after the last group are not indexed.
    ///
    /// Also returns the permutation that the caller must apply to the rows. It keeps each row in its
    /// group.
    pub fn new(
        bounds: &[(ArrayRef, Comparison)],
        row_offsets: &[u32],
        parallelism: Parallelism,
    ) -> Result<(Self, Vec<u32>), ArrowError> {
        simd::validate_level_cap()?;
        let encoded = parallelism.map(bounds, |(values, comparison)| {
            BoundCodec::from_build_values(values, *comparison)
        });
        let (codecs, words): (Vec<_>, Vec<_>) = encoded.into_iter().collect::<Result<_, _>>()?;
        let create_entry = |(row, &first, &last): (u32, &u64, &u64)| {
            // Such a row sorts last, where its limit keeps sorted limits sorted.
            let is_unmatchable = first == UNMATCHABLE || last == UNMATCHABLE;
            SortEntry {
                first_word: if is_unmatchable { UNMATCHABLE } else { first },
                limit: if is_unmatchable { u64::MAX } else { !last },
                row,
            }
        };
        let rows = izip!(0.., &words[0], &words[words.len() - 1]);
        let mut entries = Vec::from_iter(rows.map(create_entry));
        drop(words);
        sort_groups(&mut entries, row_offsets, parallelism);

        let permutation = simd::map(&entries, |entry| entry.row);
        let first_words = simd::map(&entries, |entry| entry.first_word);
        let limits = (codecs.len() > 1).then(|| simd::map(&entries, |entry| entry.limit));
        drop(entries);
        let is_sorted = |limits: &[u64]| {
            let mut groups = row_offsets.iter().tuple_windows();
            groups.all(|(&start, &end)| limits[start as usize..end as usize].is_sorted())
        };
        let index = Self {
            codecs,
            first_words: SortedWords::new(first_words, row_offsets),
            limits: match limits {
                None => Limits::None,
                Some(limits) if is_sorted(&limits) => {
                    Limits::Sorted(SortedWords::new(limits, row_offsets))
                }
                Some(limits) => Limits::Unsorted(UnsortedLimits::new(&limits, row_offsets)),
            },
        };
        Ok((index, permutation))
    }

    /// Finds the rows that satisfy the inequalities with `operands`, the probe operands of all of
    /// them or of the first.
    ///
    /// `groups` has each probe row's group or `MISS`, and the row offsets that the index was built
    /// with. It may be `None` if there is one group.
    pub fn find_matches(
        &self,
        operands: &[ArrayRef],
        groups: Option<(&[u32], &[u32])>,
    ) -> Result<Matches<'_>, ArrowError> {
        let words = self.codecs[0].encode_probe_values(&operands[0])?;
        let starts = match groups {
            Some((groups, row_offsets)) => simd::gather(row_offsets, groups),
            None => vec![0; words.len()],
        };
        let groups = groups.map(|(groups, _)| groups);
        let ends = self.first_words.find_ends(&words, groups);
        let compute_thresholds = |operand| {
            let words = self.codecs[1].encode_probe_values(operand);
            words.map(|words| simd::map(&words, |word| !word))
        };
        Ok(match (&self.limits, operands.get(1)) {
            (Limits::None, _) | (_, None) => Matches::Ranges { starts, ends },
            (Limits::Sorted(limits), Some(operand)) => {
                let thresholds = compute_thresholds(operand)?;
                match find_unique_matches(limits.get_words(), &starts, &ends, &thresholds) {
                    Some(entries) => Matches::Entries {
                        entries,
                        row_offsets: None,
                    },
                    None => {
                        let predecessors = simd::map(&thresholds, |threshold| threshold - 1);
                        let starts = limits.find_ends(&predecessors, groups);
                        Matches::Ranges { starts, ends }
                    }
                }
            }
            (Limits::Unsorted(limits), Some(operand)) => {
                let thresholds = compute_thresholds(operand)?;
                Matches::Scan(LimitScan::new(limits, starts, ends, thresholds))
            }
        })
    }

    /// The name under which the metrics count this index.
    pub fn get_kind_name(&self) -> &'static str {
        match self.limits {
            Limits::None | Limits::Sorted(_) => "range",
            Limits::Unsorted(_) => "interval",
        }
    }

    pub fn memory_size(&self) -> usize {
        let limit_bytes = match &self.limits {
            Limits::None => 0,
            Limits::Sorted(limits) => limits.memory_size(),
            Limits::Unsorted(limits) => limits.memory_size(),
        };
        let codec_bytes: usize = self.codecs.iter().map(BoundCodec::memory_size).sum();
        codec_bytes + self.first_words.memory_size() + limit_bytes
    }
}

fn sort_groups(mut entries: &mut [SortEntry], row_offsets: &[u32], parallelism: Parallelism) {
    let get_key = |entry: &SortEntry| u128::from(entry.first_word) << 64 | u128::from(entry.limit);
    let groups = (row_offsets.iter().tuple_windows())
        .filter_map(|(start, end)| entries.split_off_mut(..(end - start) as usize))
        .filter(|group| group.len() > 1);
    parallelism.map(groups, |group| {
        match parallelism == Parallelism::Parallel && group.len() > CHUNK_ROWS {
            true => group.par_sort_unstable_by_key(get_key),
            false => group.sort_unstable_by_key(get_key),
        }
    });
}

/// Returns the matching row of each probe row or `MISS`, given sorted `limits`. Returns `None` if a
/// probe row has several matches, which never holds for a point and disjoint intervals.
fn find_unique_matches(
    limits: &[u64],
    starts: &[u32],
    ends: &[u32],
    thresholds: &[u64],
) -> Option<Vec<u32>> {
    let mut entries = vec![MISS; ends.len()];
    for (entry, &start, &end, &threshold) in izip!(&mut entries, starts, ends, thresholds) {
        let is_match = |distance: u32| {
            (end - start >= distance) & (limits[end.saturating_sub(distance) as usize] >= threshold)
        };
        if is_match(2) {
            return None;
        }
        *entry = std::hint::select_unpredictable(is_match(1), end.wrapping_sub(1), MISS);
    }
    Some(entries)
}
