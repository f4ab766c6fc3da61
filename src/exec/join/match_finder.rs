//! Finds the candidate build rows of each probe row, regardless of the join type.

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{JoinSide, Result};
use datafusion::physical_plan::joins::utils::JoinFilter;

use super::filter_index::TermIndex;
use super::metrics::JoinMetrics;
use super::spec::JoinSpec;
use crate::kernel::index::{DictionaryCache, KeyIndex};
use crate::kernel::range::Matches;
use crate::kernel::simd::ColumnPrefetcher;

/// The candidate build rows that one index has for each row of a probe batch.
pub struct Candidates<'a> {
    pub matches: Matches<'a>,
    /// The build row at each position that `matches` refers to. `None` if positions are rows.
    pub row_map: Option<&'a [u32]>,
    /// The condition that a pair must still satisfy.
    pub residual: Option<&'a JoinFilter>,
}

/// Looks up probe rows in the indexes of one build side. Each probe stream has its own instance.
///
/// The [`Prober`](super::Prober) applies the residual condition, the join type and the projection to
/// the candidates.
pub trait MatchFinder<'a>: Send {
    /// Returns the candidates of each index, or none if every build row is a candidate. `keys` is
    /// the evaluated probe keys.
    fn find_candidates(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        metrics: &JoinMetrics,
    ) -> Result<Vec<Candidates<'a>>>;
}

/// Finds the build rows whose keys equal the probe row's.
pub struct EqualityMatchFinder<'a> {
    spec: &'a JoinSpec,
    index: &'a KeyIndex,
    cache: DictionaryCache,
}

impl<'a> EqualityMatchFinder<'a> {
    pub fn new(spec: &'a JoinSpec, index: &'a KeyIndex) -> Self {
        Self {
            spec,
            index,
            cache: DictionaryCache::default(),
        }
    }
}

impl<'a> MatchFinder<'a> for EqualityMatchFinder<'a> {
    fn find_candidates(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        _: &JoinMetrics,
    ) -> Result<Vec<Candidates<'a>>> {
        // A merge reads its keys sequentially, so it has no cache misses to hide the prefetches in.
        let payload = batch.columns().iter().enumerate().filter(|&(index, _)| {
            !self.index.is_sorted() && self.spec.reads_column(JoinSide::Right, index)
        });
        let prefetcher = ColumnPrefetcher::new(payload.map(|(_, column)| column));
        let entries = (self.index).find_entries_cached(keys, &prefetcher, &mut self.cache)?;
        Ok(vec![Candidates {
            matches: Matches::Entries {
                entries,
                row_offsets: self.index.row_offsets(),
            },
            row_map: None,
            residual: self.spec.filter.as_ref(),
        }])
    }
}

/// Finds the build rows that satisfy the indexed conjuncts of each term of the join filter.
pub struct FilterMatchFinder<'a> {
    /// `Some` if the join has keys.
    pub key_finder: Option<EqualityMatchFinder<'a>>,
    pub indexes: &'a [TermIndex],
}

impl<'a> MatchFinder<'a> for FilterMatchFinder<'a> {
    fn find_candidates(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        metrics: &JoinMetrics,
    ) -> Result<Vec<Candidates<'a>>> {
        let key_candidates = match &mut self.key_finder {
            Some(finder) => finder.find_candidates(batch, keys, metrics)?,
            None => Vec::new(),
        };
        let key_matches = key_candidates.first().map(|candidates| &candidates.matches);
        let search_index = |index: &'a TermIndex| {
            Ok(Candidates {
                matches: index.find_matches(batch, key_matches)?,
                row_map: index.row_map.as_deref(),
                residual: index.get_residual(),
            })
        };
        let candidates: Result<_> = self.indexes.iter().map(search_index).collect();
        Ok(candidates.unwrap_or_else(|_| {
            metrics.increment_counter("index_fallbacks");
            key_candidates
        }))
    }
}
