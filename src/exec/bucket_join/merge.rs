//! Merge join of one group of sorted buckets.
//!
//! The build side is read one *window* at a time: one batch, plus the following rows that have its
//! last key. No other build row can match the probe rows up to that key, so they are merged with
//! the window, which is then dropped.
//!
//! ```text
//! build    | 1 2 2 4 | 4 5 7 8 | 9 ...       a window is 1 2 2 4 4, the next 5 7 8
//! probe    | 1 1 3 | 4 4 6 | 8 9 ...         the first takes 1 1 3, then 4 4
//! ```
//!
//! A side may consist of several sorted *runs*, one per file. The build runs are merged into one.
//! The probe runs are each joined with the window in turn, which is cheaper, unless the output must
//! be sorted.
//!
//! Memory use is one batch per run, plus the window. A key whose build rows do not fit in memory is
//! spilled.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use datafusion::common::{JoinSide, Result, ScalarValue};

use super::cursor::{Cursor, KeyBound, SortedBatch};
use super::exec::{BucketGroup, BucketJoinExec, Strategy};
use crate::common::memory::{BufferedBatches, MemoryBudget};
use crate::common::plan::Plan;
use crate::common::runtime_filter::RuntimeFilter;
use crate::common::spill::SpillPartition;
use crate::exec::grace;
use crate::exec::grace::{HashPartitioner, SpillPartitionPair};
use crate::exec::join::{BuildSide, JoinEmitter, JoinSpec, Prober, emit_final_probe_rows};
use crate::kernel::min_max::compute_min_max;

/// With more probe runs than this, each has too few rows per window, so they are merged first.
const MAX_UNMERGED_RUNS: usize = 8;

/// Hive's sort-merge-bucket join: sorted buckets are merged as they are read.
///
/// Partition `i` of the build side is joined with partition `i` of the probe side, in memory that
/// does not grow with their size.
pub type SortMergeBucketJoinExec = BucketJoinExec<MergeEach>;

/// The strategy of [`SortMergeBucketJoinExec`].
#[derive(Clone, Debug)]
pub struct MergeEach {
    /// The sort options of each key, on both sides.
    pub(crate) order: Vec<SortOptions>,
    /// The number of runs per group, as `[build, probe]`.
    pub(crate) run_counts: [usize; 2],
    /// Whether the parent operator relies on the order of the probe rows.
    pub(crate) preserves_order: bool,
}

impl SortMergeBucketJoinExec {
    /// Joins inputs in which equal keys have the same partition index. Each partition must be
    /// sorted on all keys according to `order`.
    pub fn new(build: Plan, probe: Plan, spec: JoinSpec, order: SortOptions) -> Result<Self> {
        let strategy = MergeEach {
            order: vec![order; spec.on.len()],
            run_counts: [1, 1],
            preserves_order: false,
        };
        let keys: Vec<usize> = (0..spec.on.len()).collect();
        let spec = MergeEach::restrict_merge_keys(&spec, &keys, &build, &probe)?;
        Ok(Self::from_copartitioned(build, probe, spec, strategy))
    }
}

impl MergeEach {
    /// Returns `spec` with only `keys` as merge keys, and its other equalities in the join filter.
    pub(crate) fn restrict_merge_keys(
        spec: &JoinSpec,
        keys: &[usize],
        build: &Plan,
        probe: &Plan,
    ) -> Result<JoinSpec> {
        let (build, probe) = (build.schema(), probe.schema());
        let mut residual_keys = Vec::new();
        for (index, (key, _)) in spec.on.iter().enumerate() {
            // Sorted files treat all NaNs as equal, but DataFusion's `=` distinguishes their
            // payloads.
            if !keys.contains(&index) || key.data_type(&build)?.is_floating() {
                residual_keys.push(index);
            }
        }
        spec.with_keys(keys, &residual_keys, [&build, &probe])
    }
}

impl Strategy for MergeEach {
    const NAME: &'static str = "SortMergeBucketJoinExec";

    fn run_counts(&self) -> [usize; 2] {
        self.run_counts
    }

    fn required_order(&self) -> &[SortOptions] {
        &self.order
    }

    async fn join_group(group: &BucketGroup<Self>, output: &mut JoinEmitter) -> Result<usize> {
        let mut merge = MergeState::open(group, output)?;
        let drains_inputs = group.operator.bucket_mapping.drains_inputs;
        let spec = merge.spec;
        while drains_inputs
            || spec.emits_unmatched(JoinSide::Left)
            || !merge.probes.iter().all(Cursor::is_exhausted)
        {
            let Some(first_batch) = output.await_untimed(merge.build.next_batch()).await? else {
                break;
            };
            if merge.lower_bound_filter.is_none() {
                merge.publish_lower_bound(&first_batch)?;
            }
            merge.join_window(first_batch, output).await?;
        }
        if drains_inputs || spec.emits_unmatched(JoinSide::Right) {
            for probe in &mut merge.probes {
                while let Some(rows) = output.await_untimed(probe.next_batch()).await? {
                    emit_final_probe_rows(
                        spec,
                        &rows.batch,
                        &BooleanBuffer::new_unset(rows.len()),
                        output,
                    )
                    .await?;
                }
            }
        }
        Ok(merge.build.rows_read
            + merge
                .probes
                .iter()
                .map(|probe| probe.rows_read)
                .sum::<usize>())
    }
}

struct MergeState<'a> {
    group: &'a BucketGroup<MergeEach>,
    spec: &'a Arc<JoinSpec>,
    order: &'a [SortOptions],
    budget: &'a MemoryBudget,
    build: Cursor,
    probes: Vec<Cursor>,
    /// Keeps the published filter alive: the probe scan holds only a weak reference.
    lower_bound_filter: Option<Arc<dyn RuntimeFilter>>,
}

/// A lower bound on the first key column, stored as the array `[bound, maximum of the type]`.
#[derive(Debug)]
struct LowerBoundFilter(Option<ArrayRef>);

impl RuntimeFilter for LowerBoundFilter {
    fn may_contain(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        Ok(BooleanBuffer::new_set(keys[0].len()))
    }

    fn get_key_bounds(&self, key: usize) -> Option<ArrayRef> {
        self.0.clone().filter(|_| key == 0)
    }

    fn get_key_values(&self, _: usize) -> Option<ArrayRef> {
        None
    }
}

impl<'a> MergeState<'a> {
    fn open(group: &'a BucketGroup<MergeEach>, output: &JoinEmitter) -> Result<Self> {
        let SortMergeBucketJoinExec {
            join,
            probe,
            strategy,
            ..
        } = &group.operator;
        let (spec, order) = (&join.spec, &strategy.order[..]);
        let execute_runs = |side: &Plan, run_count: usize| {
            let partitions = group.index * run_count..(group.index + 1) * run_count;
            partitions
                .map(|run| side.execute(run, Arc::clone(&output.context)))
                .collect::<Result<Vec<_>>>()
        };
        let build = execute_runs(&join.build, strategy.run_counts[0])?;
        let build = Cursor::from_runs(
            build,
            &spec.key_exprs(JoinSide::Left),
            order,
            output.batch_size,
        );
        let (probes, keys) = (
            execute_runs(probe, strategy.run_counts[1])?,
            spec.key_exprs(JoinSide::Right),
        );
        let probes = match strategy.preserves_order || probes.len() > MAX_UNMERGED_RUNS {
            true => vec![Cursor::from_runs(probes, &keys, order, output.batch_size)],
            false => probes
                .into_iter()
                .map(|run| Cursor::new(run, &keys, order))
                .collect(),
        };
        Ok(Self {
            group,
            spec,
            order,
            budget: &group.budget,
            build,
            probes,
            lower_bound_filter: None,
        })
    }

    /// Publishes the minimum key of `first_batch` before the probe scan starts, so that it prunes
    /// the pages below. Pages past the last build key are never requested.
    fn publish_lower_bound(&mut self, first_batch: &SortedBatch) -> Result<()> {
        let Some(filter_handle) = &self.group.operator.join.runtime_filter else {
            return Ok(());
        };
        let min = compute_min_max(&first_batch.keys[0])
            .filter(|_| !self.order[0].descending && !self.spec.nulls_match());
        let range = min
            .zip(ScalarValue::max(first_batch.keys[0].data_type()))
            .map(|(min, max)| {
                ScalarValue::iter_to_array([ScalarValue::try_from_array(&min, 0)?, max])
            });
        let filter = self
            .lower_bound_filter
            .insert(Arc::new(LowerBoundFilter(range.transpose()?)));
        let run_count = self.group.operator.strategy.run_counts[1];
        for run in 0..run_count {
            filter_handle.publish(Some(self.group.index * run_count + run), filter)?;
        }
        Ok(())
    }

    /// Joins the window that starts with `first_batch`.
    async fn join_window(
        &mut self,
        first_batch: SortedBatch,
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let last_row = first_batch.last_row();
        // NULL keys that match nothing need not share a window, regardless of their number.
        let can_match = self.spec.nulls_match()
            || last_row
                .keys
                .iter()
                .all(|key| key.logical_null_count() == 0);
        let (mut window, mut overflow) = (
            vec![first_batch],
            BufferedBatches::new(self.budget.new_empty()),
        );
        while can_match
            && let Some(next_batch) = output
                .await_untimed(self.build.next_batch_within(KeyBound::inclusive(&last_row)))
                .await?
        {
            // A window may always extend into a second batch, regardless of the budget.
            let fits = window.len() < 2 || overflow.push(next_batch.batch.clone());
            window.push(next_batch);
            if !fits {
                return self.join_hot_key(window, &last_row, output).await;
            }
        }
        let window = SortedBatch::concat(&window)?;
        drop(overflow);
        self.probe_up_to(&window, KeyBound::inclusive(&last_row), output)
            .await
    }

    /// Joins the probe rows up to `bound` with `window`, which holds every build row that they can
    /// match.
    async fn probe_up_to(
        &mut self,
        window: &SortedBatch,
        bound: KeyBound<'_>,
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let metrics = Arc::clone(&output.metrics);
        let build_index = || {
            BuildSide::from_sorted(
                self.spec,
                &window.batch,
                &window.keys,
                self.order,
                self.budget.new_empty(),
                &metrics,
            )
        };
        // Index lazily, to skip a window that has no probe rows.
        let mut build = self
            .spec
            .emits_unmatched(JoinSide::Left)
            .then(build_index)
            .transpose()?;
        for probe in &mut self.probes {
            while let Some(rows) = output.await_untimed(probe.next_batch_within(bound)).await? {
                let build = match &mut build {
                    Some(build) => build,
                    none => none.insert(build_index()?),
                };
                Prober::new(build)
                    .probe_batch(&rows.batch, &rows.keys, output)
                    .await?;
            }
        }
        match build {
            Some(build) => build.emit_final_build_rows(output).await,
            None => Ok(()),
        }
    }

    /// Joins a `window` whose last key, that of `hot_row`, has more rows than fit in memory.
    async fn join_hot_key(
        &mut self,
        mut window: Vec<SortedBatch>,
        hot_row: &SortedBatch,
        output: &mut JoinEmitter,
    ) -> Result<()> {
        let preceding_row_count =
            window[0].count_rows_within(KeyBound::exclusive(hot_row), self.order)?;
        self.probe_up_to(
            &window[0].slice(0, preceding_row_count),
            KeyBound::exclusive(hot_row),
            output,
        )
        .await?;
        window[0] = window[0].slice(preceding_row_count, window[0].len() - preceding_row_count);

        let make_partitioner = |side| {
            HashPartitioner::new(
                self.spec,
                side,
                1,
                0,
                self.budget.new_empty(),
                &output.metrics,
                &output.context,
            )
        };
        let empty_probe_batch = RecordBatch::new_empty(self.group.operator.probe.schema());
        let build_rows = window.into_iter().map(|rows| rows.batch);
        let build = spill_hot_key(
            make_partitioner(JoinSide::Left),
            build_rows,
            std::slice::from_mut(&mut self.build),
            hot_row,
        )
        .await?;
        let probe = spill_hot_key(
            make_partitioner(JoinSide::Right),
            [empty_probe_batch],
            &mut self.probes,
            hot_row,
        )
        .await?;
        grace::join_partition_pair(
            self.spec,
            SpillPartitionPair {
                build,
                probe,
                depth: None,
            },
            self.budget,
            output,
        )
        .await
    }
}

/// Spills `buffered_batches`, and the rows of `cursors` through the key of `hot_row`, as one
/// partition.
async fn spill_hot_key(
    mut partitioner: HashPartitioner,
    buffered_batches: impl IntoIterator<Item = RecordBatch>,
    cursors: &mut [Cursor],
    hot_row: &SortedBatch,
) -> Result<SpillPartition> {
    buffered_batches
        .into_iter()
        .try_for_each(|batch| partitioner.push_batch(&batch))?;
    for cursor in cursors {
        while let Some(rows) = cursor
            .next_batch_within(KeyBound::inclusive(hot_row))
            .await?
        {
            partitioner.push_batch(&rows.batch)?;
        }
    }
    Ok(partitioner.finish()?.remove(0))
}
