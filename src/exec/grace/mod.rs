//! Grace hash join, for inputs that do not fit in memory.
//!
//! Both sides are hash-partitioned on their keys into [`SpillPartition`]s, and joined pair by pair.
//! A pair that is still too large is partitioned again. A pair that does not shrink, because of a
//! hot key, is joined in multiple passes: one chunk of the build side at a time, each against the
//! whole probe side. A join without keys has one pair, and is joined in the same way.

mod partitioner;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use datafusion::common::{JoinSide, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
pub use partitioner::HashPartitioner;

use super::join::{BuildOptions, BuildSide, JoinEmitter, JoinSpec, Prober, emit_final_probe_rows};
use crate::common::expr::evaluate_exprs;
use crate::common::memory::{BufferedBatches, MemoryBudget};
use crate::common::spill::SpillPartition;

/// Up to this many passes over the probe side cost less than repartitioning both sides.
const MAX_PASSES_BEFORE_REPARTITION: usize = 2;

/// The build and probe rows of one hash partition.
#[derive(Debug)]
pub struct SpillPartitionPair {
    pub build: SpillPartition,
    pub probe: SpillPartition,
    /// The number of partitioning rounds so far. `None` if another round would not shrink it.
    pub depth: Option<u32>,
}

impl SpillPartitionPair {
    /// Pairs `builds` and `probes` by index. Both must have been partitioned at `depth`.
    pub fn zip_partitions(
        builds: Vec<SpillPartition>,
        probes: Vec<SpillPartition>,
        depth: u32,
    ) -> Vec<Self> {
        let total_row_count: usize = builds.iter().map(SpillPartition::row_count).sum();
        let make_pair = |(build, probe): (SpillPartition, SpillPartition)| {
            let is_smaller = build.row_count() < total_row_count - total_row_count / 4;
            Self {
                build,
                probe,
                depth: is_smaller.then_some(depth + 1),
            }
        };
        builds.into_iter().zip(probes).map(make_pair).collect()
    }
}

/// Reads `input` into `buffer` until it ends or exceeds the budget. Returns whether all of it fit.
pub async fn buffer_input(
    input: &mut SendableRecordBatchStream,
    buffer: &mut BufferedBatches,
    output: &mut JoinEmitter,
) -> Result<bool> {
    if buffer.batches.is_empty() {
        buffer.push(RecordBatch::new_empty(input.schema()));
    }
    while let Some(batch) = output.next_input_batch(input).await? {
        if !buffer.push(batch) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Yields the batches of `buffer`, then `remaining`. The reservation is released after the buffered
/// batches are read.
pub fn resume_stream(
    buffer: BufferedBatches,
    remaining: SendableRecordBatchStream,
) -> SendableRecordBatchStream {
    let BufferedBatches {
        batches, budget, ..
    } = buffer;
    let buffered = stream::iter(batches).map(move |batch| {
        let _reservation = &budget;
        Ok(batch)
    });
    Box::pin(RecordBatchStreamAdapter::new(
        remaining.schema(),
        buffered.chain(remaining),
    ))
}

/// Joins `inputs` by spilling both. Returns their total row count.
pub async fn join_streams(
    spec: &Arc<JoinSpec>,
    inputs: [SendableRecordBatchStream; 2],
    budget: &MemoryBudget,
    output: &mut JoinEmitter,
) -> Result<usize> {
    let pairs = partition_both_sides(
        spec,
        inputs,
        HashPartitioner::max_partition_count(budget),
        0,
        budget,
        output,
    )
    .await?;
    let row_count = pairs
        .iter()
        .map(|pair| pair.build.row_count() + pair.probe.row_count())
        .sum();
    for pair in pairs {
        join_partition_pair(spec, pair, budget, output).await?;
    }
    Ok(row_count)
}

/// Joins a `pair` of any size within `budget`.
pub async fn join_partition_pair(
    spec: &Arc<JoinSpec>,
    pair: SpillPartitionPair,
    budget: &MemoryBudget,
    output: &mut JoinEmitter,
) -> Result<()> {
    let mut pending = vec![(Arc::clone(spec), pair)];
    while let Some((
        mut spec,
        SpillPartitionPair {
            mut build,
            mut probe,
            depth,
        },
    )) = pending.pop()
    {
        // Both sizes are now known, so build on the smaller side regardless of the estimate.
        if probe.estimate_build_bytes() < build.estimate_build_bytes() {
            (spec, build, probe) = (Arc::new(spec.swap()), probe, build);
        }
        let pass_count = build
            .estimate_build_bytes()
            .div_ceil(budget.available_bytes().max(1));
        match depth {
            Some(depth)
                if pass_count > MAX_PASSES_BEFORE_REPARTITION
                    && build.row_count() > output.batch_size =>
            {
                let partition_count =
                    (pass_count + pass_count / 2).min(HashPartitioner::max_partition_count(budget));
                let pairs = partition_both_sides(
                    &spec,
                    [build.read_stream(), probe.read_stream()],
                    partition_count,
                    depth,
                    budget,
                    output,
                )
                .await?;
                pending.extend(pairs.into_iter().map(|pair| (Arc::clone(&spec), pair)));
            }
            _ => join_multi_pass(&spec, &build, &probe, budget, output).await?,
        }
    }
    Ok(())
}

async fn partition_both_sides(
    spec: &JoinSpec,
    [build, probe]: [SendableRecordBatchStream; 2],
    partition_count: usize,
    depth: u32,
    budget: &MemoryBudget,
    output: &mut JoinEmitter,
) -> Result<Vec<SpillPartitionPair>> {
    let make_partitioner = |side| {
        HashPartitioner::new(
            spec,
            side,
            partition_count,
            depth,
            budget.new_empty(),
            &output.metrics,
            &output.context,
        )
    };
    let builds = make_partitioner(JoinSide::Left)
        .partition_stream(build)
        .await?;
    let probes = make_partitioner(JoinSide::Right)
        .partition_stream(probe)
        .await?;
    Ok(SpillPartitionPair::zip_partitions(builds, probes, depth))
}

async fn join_multi_pass(
    spec: &Arc<JoinSpec>,
    build: &SpillPartition,
    probe: &SpillPartition,
    budget: &MemoryBudget,
    output: &mut JoinEmitter,
) -> Result<()> {
    let (mut input, mut remaining_row_count) = (build.read_stream(), build.row_count());
    let keys = spec.key_exprs(JoinSide::Right);
    // For each probe batch, the rows that earlier passes matched.
    let mut matched: Vec<BooleanBuffer> = Vec::new();
    let match_flags_budget = budget.new_empty();
    loop {
        let mut buffer = BufferedBatches::new(budget.new_empty());
        buffer_input(&mut input, &mut buffer, output).await?;
        remaining_row_count -= buffer.row_count;
        let build_chunk =
            BuildSide::from_unsorted(spec, buffer, BuildOptions::default(), &output.metrics)?;
        let mut batches = probe.read_stream();
        if build_chunk.row_count == build.row_count() {
            if !build_chunk.ignores_probe() {
                Prober::new(&build_chunk)
                    .probe_stream(batches, output)
                    .await?;
            }
            return build_chunk.emit_final_build_rows(output).await;
        }
        match_flags_budget.resize(probe.row_count() / 8);
        let mut prober = Prober::new(&build_chunk);
        for batch_index in 0.. {
            let Some(batch) = output.next_input_batch(&mut batches).await? else {
                break;
            };
            let pass_matches = prober
                .match_rows(&batch, &evaluate_exprs(&keys, &batch)?, false, output)
                .await?;
            match matched.get_mut(batch_index) {
                Some(earlier_matches) => *earlier_matches = &*earlier_matches | &pass_matches,
                None => matched.push(pass_matches),
            }
            if remaining_row_count == 0 {
                emit_final_probe_rows(spec, &batch, &matched[batch_index], output).await?;
            }
        }
        drop(prober);
        build_chunk.emit_final_build_rows(output).await?;
        if remaining_row_count == 0 {
            return Ok(());
        }
    }
}
