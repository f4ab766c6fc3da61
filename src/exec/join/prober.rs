//! Turns key matches into output rows, according to the join type, filter and projection.
//!
//! Every join type emits some combination of matching *pairs*, *final probe rows* once their
//! matches are known, and *final build rows* once all probing has ended. Final rows are the
//! unmatched, semi and mark rows of one side.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;

use super::build_matches::BuildMatches;
use super::final_rows::emit_final_probe_rows;
use super::match_finder::{Candidates, MatchFinder};
use super::nested_loop::NestedLoop;
use super::pair_filter::{evaluate_filter, gather_columns};
use super::{BuildSide, JoinEmitter};
use crate::common::expr::evaluate_exprs;
use crate::kernel::range::Matches;
use crate::kernel::select::gather::{Selection, split_batch};
use crate::kernel::select::pairs::RowPairs;
use crate::kernel::simd;

/// Testing this many pairs takes about as long as indexing or looking up one row.
const PAIRS_PER_INDEXED_ROW: usize = 4;

/// Probes one build side from one stream. Dropping it merges its match flags into the build side.
pub struct Prober<'a> {
    build: &'a BuildSide,
    match_finder: Box<dyn MatchFinder<'a> + 'a>,
    /// `Some` if the join needs match flags for the build rows.
    build_matches: Option<BuildMatches<'a>>,
}

impl Drop for Prober<'_> {
    fn drop(&mut self) {
        if let Some(build_matches) = self.build_matches.take() {
            self.build.add_matches(build_matches.into_mask());
        }
    }
}

impl<'a> Prober<'a> {
    pub fn new(build: &'a BuildSide) -> Self {
        let needs_build_flags = build.spec.needs_match_flags(JoinSide::Left);
        Self {
            build,
            match_finder: build.create_match_finder(),
            build_matches: needs_build_flags.then(|| BuildMatches::new(build.row_count)),
        }
    }

    /// Probes with every row of `input`, and returns the row count.
    pub async fn probe_stream(
        &mut self,
        mut input: SendableRecordBatchStream,
        output: &mut JoinEmitter,
    ) -> Result<usize> {
        let (keys, mut row_count) = (self.build.spec.key_exprs(JoinSide::Right), 0);
        while let Some(batch) = output.next_input_batch(&mut input).await? {
            row_count += batch.num_rows();
            for chunk in split_batch(batch, output.batch_size) {
                self.probe_batch(&chunk, &evaluate_exprs(&keys, &chunk)?, output)
                    .await?;
            }
        }
        Ok(row_count)
    }

    /// Emits the pairs and final probe rows of `batch`. Without a join filter, the probe order is
    /// preserved.
    pub async fn probe_batch(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let spec = &self.build.spec;
        let matched = self.match_rows(batch, keys, true, output).await?;
        emit_final_probe_rows(spec, batch, &matched, output).await
    }

    /// Emits the pairs of `batch`, and returns its match flags, which are valid if the join needs
    /// them. With `may_null_extend`, an outer join may emit unmatched rows among the pairs, and then
    /// flags them as matched.
    pub async fn match_rows(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        may_null_extend: bool,
        output: &mut JoinEmitter,
    ) -> Result<BooleanBuffer> {
        match self
            .try_match_rows(batch, keys, may_null_extend, output)
            .await?
        {
            Some(matched) => Ok(matched),
            None => {
                self.match_reversed(batch, output).await?;
                Ok(BooleanBuffer::new_unset(batch.num_rows()))
            }
        }
    }

    /// Returns `None` if `batch` has so many candidates that [`Prober::match_reversed`] is faster.
    async fn try_match_rows(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        may_null_extend: bool,
        output: &mut JoinEmitter,
    ) -> Result<Option<BooleanBuffer>> {
        let terms = (self.match_finder).find_candidates(batch, keys, &output.metrics)?;
        if terms.is_empty() {
            return self.match_all_pairs(batch, output).await.map(Some);
        }
        let may_null_extend = may_null_extend && terms.len() == 1;
        let mut matched = BooleanBuffer::new_unset(batch.num_rows());
        for (term_index, candidates) in terms.into_iter().enumerate() {
            let flags =
                self.match_candidates(batch, term_index, candidates, may_null_extend, output);
            match flags.await? {
                Some(flags) => matched = &matched | &flags,
                None => return Ok(None),
            }
        }
        Ok(Some(matched))
    }

    /// Flags the build rows that match a row of `batch`, by indexing `batch` and probing it with the
    /// unflagged build rows. Each of them then stops at its first match.
    async fn match_reversed(
        &mut self,
        batch: &RecordBatch,
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let rows = self.list_pending_build_rows().to_indexes();
        if rows.is_empty() {
            return Ok(());
        }
        let reversed = self.build.index_probe_batch(batch, &output.metrics)?;
        let mut prober = Prober::new(&reversed);
        for rows in rows.values().chunks(output.batch_size) {
            let chunk = self.build.take_rows(&rows.to_vec().into())?;
            let flags = prober.try_match_rows(&chunk, &[], false, output).await?;
            if let Some((flags, build_matches)) = flags.zip(self.build_matches.as_mut()) {
                (build_matches.bitmap).mark_rows(&simd::compress(rows, &flags));
            }
        }
        Ok(())
    }

    /// Returns the build rows for which a further match can change the result.
    fn list_pending_build_rows(&self) -> Selection {
        match &self.build_matches {
            Some(matches) if !self.build.spec.emits_pairs() => {
                Selection::from_mask(&!&matches.bitmap.to_mask())
            }
            _ => Selection::all(self.build.row_count),
        }
    }

    async fn match_candidates(
        &mut self,
        batch: &RecordBatch,
        term_index: usize,
        candidates: Candidates<'a>,
        may_null_extend: bool,
        output: &mut JoinEmitter,
    ) -> Result<Option<BooleanBuffer>> {
        let (spec, row_count) = (&self.build.spec, batch.num_rows());
        let (hits, residual) = (candidates.matches.find_hits(), candidates.residual);
        output.metrics.hit_rate.add_part(hits.count_set_bits());
        output.metrics.hit_rate.add_total(hits.len());
        let null_extend = may_null_extend
            && spec.emits_pairs()
            && spec.emits_unmatched(JoinSide::Right)
            && residual.is_none()
            && matches!(candidates.matches, Matches::Entries { .. });
        let flags = match null_extend {
            true => BooleanBuffer::new_set(row_count),
            false => hits.clone(),
        };
        if residual.is_none() {
            if let Some(build_matches) = &mut self.build_matches {
                build_matches.mark_candidates(term_index, &candidates, spec.filter.is_none());
            }
            if !spec.emits_pairs() {
                return Ok(Some(flags));
            }
        }

        let tracks_probe_matches = residual.is_some() && spec.needs_match_flags(JoinSide::Right);
        let mut matched = vec![false; usize::from(tracks_probe_matches) * row_count];
        let stops_early = tracks_probe_matches && !spec.emits_pairs();
        let mut stream = (candidates.matches).into_pairs(&hits, null_extend, stops_early);
        if residual.is_none()
            && spec.output.is_empty()
            && let Some(pair_count) = stream.try_count_pairs()
        {
            output.push_row_count(&spec.schema, pair_count).await?;
            return Ok(Some(flags));
        }
        // A build side does not keep its key columns, so only a join without keys can be reversed.
        let is_reversible = spec.on.is_empty() && !spec.emits_pairs() && !stops_early;
        let mut pair_count = 0;
        while let Some(mut pairs) = stream.next_pairs(output.batch_size, &matched) {
            if is_reversible
                && pair_count > PAIRS_PER_INDEXED_ROW * (self.build.row_count + row_count)
            {
                return Ok(None);
            }
            pair_count += pairs.len();
            if let Some(row_map) = candidates.row_map {
                pairs.build = simd::gather(row_map, pairs.build.to_indexes().values()).into();
            }
            if let Some(filter) = residual.filter(|_| pairs.len() > 0) {
                let columns = [&self.build.columns[..], batch.columns()];
                pairs = pairs.filter(&evaluate_filter(filter, columns, &pairs)?);
                self.mark_pairs(&pairs, &mut matched);
            }
            self.emit_pairs(batch, &pairs, output).await?;
        }
        Ok(Some(match tracks_probe_matches {
            true => simd::build_mask(&matched, |flag| flag),
            false => flags,
        }))
    }

    /// Joins `batch` in a nested loop.
    async fn match_all_pairs(
        &mut self,
        batch: &RecordBatch,
        output: &mut JoinEmitter,
    ) -> Result<BooleanBuffer> {
        let (build, row_count) = (self.build, batch.num_rows());
        let (spec, build_rows) = (&build.spec, self.list_pending_build_rows());
        if spec.filter.is_none() && (spec.output.is_empty() || !spec.emits_pairs()) {
            if let Some(build_matches) = self.build_matches.as_mut().filter(|_| row_count > 0) {
                (build_matches.bitmap).mark_rows(build_rows.to_indexes().values());
            }
            let pair_count = build_rows.len() * row_count;
            if spec.emits_pairs() {
                output.push_row_count(&spec.schema, pair_count).await?;
            }
            return Ok(BooleanBuffer::collect_bool(row_count, |_| pair_count > 0));
        }
        let tracks_probe_matches = spec.needs_match_flags(JoinSide::Right);
        let mut matched = vec![false; usize::from(tracks_probe_matches) * row_count];
        let columns = [&build.columns[..], batch.columns()];
        let row_counts = [build.row_count, row_count];
        let mut nested_loop =
            NestedLoop::new(spec, columns, row_counts, build_rows, output.batch_size);
        while let Some(pairs) = nested_loop.next_pairs()? {
            self.mark_pairs(&pairs, &mut matched);
            self.emit_pairs(batch, &pairs, output).await?;
        }
        matched.resize(row_count, false);
        Ok(simd::build_mask(&matched, |flag| flag))
    }

    /// Sets the match flags of `pairs`. `matched` has those of the probe rows, or is empty.
    fn mark_pairs(&mut self, pairs: &RowPairs, matched: &mut [bool]) {
        if let Some(build_matches) = &mut self.build_matches {
            (build_matches.bitmap).mark_rows(pairs.build.to_indexes().values());
        }
        if !matched.is_empty() {
            for &row in pairs.probe.to_indexes().values() {
                matched[row as usize] = true;
            }
        }
    }

    async fn emit_pairs(
        &mut self,
        batch: &RecordBatch,
        pairs: &RowPairs,
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let BuildSide { spec, columns, .. } = self.build;
        if spec.emits_pairs() && pairs.len() > 0 {
            let columns = [&columns[..], batch.columns()];
            let rows = gather_columns(&spec.schema, &spec.output, columns, pairs)?;
            output.push_batch(rows).await?;
        }
        // The pairs of one probe batch can take minutes, so yield to the runtime.
        tokio::task::consume_budget().await;
        Ok(())
    }
}
