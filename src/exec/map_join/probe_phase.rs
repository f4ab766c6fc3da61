//! The probe phase of a map join, run by each partition after the build phase.

use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

use datafusion::common::{JoinSide, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::EmptyRecordBatchStream;

use super::build_phase::{BuildState, SharedBuild};
use super::chain::{JoinChain, RepartitionPolicy};
use super::prefilter;
use crate::exec::grace::{HashPartitioner, SpillPartitionPair, join_partition_pair};
use crate::exec::join::{JoinEmitter, Prober};

pub fn create_output_stream(
    chain: &Arc<JoinChain>,
    shared_build: Arc<SharedBuild>,
    partition: usize,
    context: &Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let mut stream = create_probe_stream(chain, &shared_build, partition, context)?;
    for (index, (join, metrics)) in chain.joins.iter().zip(chain.get_join_metrics()).enumerate() {
        let (chain, shared_build) = (Arc::clone(chain), Arc::clone(&shared_build));
        stream = JoinEmitter::create_stream(
            join.spec.schema(),
            metrics,
            context,
            move |mut emitter| async move {
                run_join(&chain, index, &shared_build, stream, &mut emitter).await?;
                Ok(emitter)
            },
        );
    }
    Ok(stream)
}

/// Returns the probe rows that `partition` still has to join.
fn create_probe_stream(
    chain: &JoinChain,
    shared_build: &SharedBuild,
    partition: usize,
    context: &Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let empty_stream = || Ok(Box::pin(EmptyRecordBatchStream::new(chain.probe.schema())) as _);
    let SharedBuild::Shared {
        build_states,
        probe_streams,
        inputs,
        ..
    } = shared_build
    else {
        return empty_stream();
    };
    let probe_streams = probe_streams.lock().pop();
    let builds: Vec<_> = build_states.iter().map(BuildState::as_built).collect();
    match probe_streams {
        _ if builds.iter().flatten().any(|build| build.ignores_probe()) => empty_stream(),
        Some(stream) => Ok(stream),
        None => {
            let mut stream = chain.probe.execute(partition, Arc::clone(context))?;
            if chain.repartition_policy == RepartitionPolicy::Always {
                stream = inputs.with_work_stealing(stream);
            }
            Ok(prefilter::prefilter_probe(&chain.joins, &builds, stream))
        }
    }
}

/// Runs `chain.joins[index]` over one partition's `input`.
async fn run_join(
    chain: &JoinChain,
    index: usize,
    shared_build: &SharedBuild,
    input: SendableRecordBatchStream,
    output: &mut JoinEmitter,
) -> Result<()> {
    let (spec, context) = (&chain.joins[index].spec, Arc::clone(&output.context));
    match shared_build {
        SharedBuild::Shared {
            build_states,
            active_partition_count,
            ..
        } => match &build_states[index] {
            BuildState::Built(build) => {
                Prober::new(build).probe_stream(input, output).await?;
                if build.spec.needs_match_flags(JoinSide::Left)
                    && active_partition_count.fetch_sub(1, AcqRel) == 1
                {
                    build.emit_final_build_rows(output).await?;
                }
            }
            BuildState::Spilled(build_partitions) => {
                let budget = chain.new_stream_budget(&context);
                let partitioner = HashPartitioner::new(
                    spec,
                    JoinSide::Right,
                    build_partitions.len(),
                    0,
                    budget.new_empty(),
                    &output.metrics,
                    &context,
                );
                for pair in SpillPartitionPair::zip_partitions(
                    build_partitions.clone(),
                    partitioner.partition_stream(input).await?,
                    0,
                ) {
                    join_partition_pair(spec, pair, &budget, output).await?;
                }
            }
        },
        SharedBuild::Spilled(pairs) => {
            let (budget, pop_pair) = (chain.new_stream_budget(&context), || pairs.lock().pop());
            while let Some(pair) = pop_pair() {
                join_partition_pair(spec, pair, &budget, output).await?;
            }
        }
    }
    Ok(())
}
