//! The build phase of a map join, run once for all partitions: reads each build side, then indexes
//! or spills it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::array::RecordBatch;
use datafusion::common::{JoinSide, Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlanProperties, execute_stream, execute_stream_partitioned,
};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;

use super::chain::{JoinChain, RepartitionPolicy};
use super::work_stealing::InputRegistry;
use crate::common::memory::{BufferedBatches, MemoryBudget};
use crate::common::plan::{Plan, statistics_row_count};
use crate::common::spill::SpillPartition;
use crate::common::tasks::{get_thread_pool, spawn_blocking, try_join_tasks};
use crate::exec::grace::{HashPartitioner, SpillPartitionPair, resume_stream};
use crate::exec::join::{BuildOptions, BuildSide, Join, JoinMetrics, JoinSpec};
use crate::kernel::parallelism::{CHUNK_ROWS, Parallelism};

/// The sides are swapped if the probe side ends with fewer than 1 / `SWAP_RATIO` of the build rows
/// buffered so far.
const SWAP_RATIO: usize = 2;

/// The result of the build phase, shared by all partitions.
pub enum SharedBuild {
    /// Each partition probes `build_states` with its own rows.
    Shared {
        build_states: Vec<BuildState>,
        /// One probe stream per partition, if the build phase already started the probe side.
        probe_streams: Mutex<Vec<SendableRecordBatchStream>>,
        /// The inputs of the started partitions, for work stealing.
        inputs: InputRegistry,
        /// The number of unfinished partitions. The last one emits the final build rows.
        active_partition_count: AtomicUsize,
    },
    /// Both sides are spilled. Output partitions pop spill partition pairs until none remain.
    Spilled(Mutex<Vec<SpillPartitionPair>>),
}

pub enum BuildState {
    Built(Arc<BuildSide>),
    /// For a join that must preserve partitioning, or has no keys: each partition spills its own
    /// probe rows and joins them with these spill partitions.
    Spilled(Vec<SpillPartition>),
}

impl BuildState {
    pub fn as_built(&self) -> Option<&Arc<BuildSide>> {
        match self {
            Self::Built(build) => Some(build),
            Self::Spilled(_) => None,
        }
    }
}

pub async fn prepare_builds(
    chain: Arc<JoinChain>,
    context: Arc<TaskContext>,
) -> Result<SharedBuild> {
    let metrics = chain.get_join_metrics();
    for filter_handle in chain.joins.iter().flat_map(|join| &join.runtime_filter) {
        filter_handle.reset()?;
    }
    let create_preparer = |index: usize| BuildPreparer {
        chain: &chain,
        join: &chain.joins[index],
        metrics: &metrics[index],
        context: &context,
    };
    if chain.joins.len() == 1 && chain.repartition_policy != RepartitionPolicy::Preserve {
        return create_preparer(0).build_adaptive().await;
    }
    // Build sides are read concurrently, except that one whose scans apply the runtime filter of
    // another join waits until that join is built.
    let mut build_states: Vec<Option<BuildState>> = chain.joins.iter().map(|_| None).collect();
    loop {
        let pending = build_states.iter().positions(Option::is_none).collect_vec();
        let is_ready = |&index: &usize| {
            !pending
                .iter()
                .any(|&other| chain.joins[index].awaits_filter_of(&chain.joins[other]))
        };
        let ready = pending.iter().copied().filter(is_ready).collect_vec();
        if pending.is_empty() {
            let build_states = build_states.into_iter().flatten().collect();
            return Ok(new_shared_build(&chain, build_states, Vec::new()));
        } else if ready.is_empty() {
            return internal_err!("the runtime filters of MapJoinExec depend on each other");
        }
        let builds = ready
            .iter()
            .map(|&index| create_preparer(index).build_preserving_partitions())
            .collect_vec();
        for (index, state) in ready.into_iter().zip(try_join_all(builds).await?) {
            build_states[index] = Some(state);
        }
    }
}

fn new_shared_build(
    chain: &JoinChain,
    build_states: Vec<BuildState>,
    probe_streams: Vec<SendableRecordBatchStream>,
) -> SharedBuild {
    let active_partition_count =
        AtomicUsize::new(chain.probe.output_partitioning().partition_count());
    SharedBuild::Shared {
        build_states,
        probe_streams: Mutex::new(probe_streams),
        inputs: InputRegistry::default(),
        active_partition_count,
    }
}

/// Runs the build phase of one join.
struct BuildPreparer<'a> {
    chain: &'a JoinChain,
    join: &'a Join,
    metrics: &'a Arc<JoinMetrics>,
    context: &'a Arc<TaskContext>,
}

/// An input that is partly buffered in memory.
struct BufferingInput {
    buffer: BufferedBatches,
    remaining: SendableRecordBatchStream,
}

/// The result of buffering one more batch.
#[derive(PartialEq)]
enum ReadStatus {
    Buffered,
    Ended,
    Overflowed,
}

impl BufferingInput {
    async fn buffer_next_batch(&mut self) -> Result<ReadStatus> {
        Ok(
            match self
                .remaining
                .try_next()
                .await?
                .map(|batch| self.buffer.push(batch))
            {
                Some(true) => ReadStatus::Buffered,
                Some(false) => ReadStatus::Overflowed,
                None => ReadStatus::Ended,
            },
        )
    }

    fn into_stream(self) -> SendableRecordBatchStream {
        resume_stream(self.buffer, self.remaining)
    }
}

impl BuildPreparer<'_> {
    /// Builds a join whose probe rows must stay in their input partition.
    async fn build_preserving_partitions(self) -> Result<BuildState> {
        let mut build = self.start_buffering(&self.join.build)?;
        loop {
            match build.buffer_next_batch().await? {
                ReadStatus::Buffered => {}
                ReadStatus::Ended => return self.build_and_publish(build.buffer).await,
                ReadStatus::Overflowed => {
                    return Ok(BuildState::Spilled(
                        self.spill_side(JoinSide::Left, self.fan_out_stream(build.into_stream()))
                            .await?,
                    ));
                }
            }
        }
    }

    /// Builds a join that may move rows between partitions, so it can spill on all cores or swap
    /// sides.
    async fn build_adaptive(self) -> Result<SharedBuild> {
        let mut build = self.start_buffering(&self.join.build)?;
        let mut probe: Option<BufferingInput> = None;
        let mut swap_threshold_rows = self.join.swap_threshold_rows.unwrap_or(usize::MAX);
        let final_status = loop {
            let status = build.buffer_next_batch().await?;
            if status != ReadStatus::Buffered {
                break status;
            }
            // The build side exceeds the probe side's estimate, so buffer both and build on
            // whichever ends first.
            while build.buffer.row_count > swap_threshold_rows
                && probe.as_ref().map_or(0, |probe| probe.buffer.row_count) * SWAP_RATIO
                    < build.buffer.row_count
            {
                let mut probe_buffer = probe
                    .take()
                    .map_or_else(|| self.start_buffering(&self.chain.probe), Ok)?;
                match probe_buffer.buffer_next_batch().await? {
                    ReadStatus::Buffered => {}
                    ReadStatus::Overflowed => swap_threshold_rows = usize::MAX,
                    ReadStatus::Ended => {
                        self.metrics.increment_counter("sides_swapped");
                        let swapped = self
                            .build_table(Arc::new(self.join.spec.swap()), probe_buffer.buffer)
                            .await?;
                        return Ok(new_shared_build(
                            self.chain,
                            vec![BuildState::Built(swapped)],
                            self.fan_out_stream(build.into_stream()),
                        ));
                    }
                }
                probe = Some(probe_buffer);
            }
        };
        let probe_streams = probe.map(|probe| self.fan_out_stream(probe.into_stream()));
        if final_status == ReadStatus::Ended {
            let build_state = self.build_and_publish(build.buffer).await?;
            return Ok(new_shared_build(
                self.chain,
                vec![build_state],
                probe_streams.unwrap_or_default(),
            ));
        }
        let build_partitions = self
            .spill_side(JoinSide::Left, self.fan_out_stream(build.into_stream()))
            .await?;
        let spec = &self.join.spec;
        if spec.on.is_empty() && !spec.needs_match_flags(JoinSide::Left) {
            return Ok(new_shared_build(
                self.chain,
                vec![BuildState::Spilled(build_partitions)],
                probe_streams.unwrap_or_default(),
            ));
        }
        let execute_probe =
            || execute_stream_partitioned(Arc::clone(&self.chain.probe), Arc::clone(self.context));
        let probe_partitions = self
            .spill_side(
                JoinSide::Right,
                probe_streams.map_or_else(execute_probe, Ok)?,
            )
            .await?;
        Ok(SharedBuild::Spilled(Mutex::new(
            SpillPartitionPair::zip_partitions(build_partitions, probe_partitions, 0),
        )))
    }

    /// Executes all partitions of `input` as one stream.
    fn start_buffering(&self, input: &Plan) -> Result<BufferingInput> {
        let mut buffer = BufferedBatches::new(MemoryBudget::new("MapJoinExec", 1, self.context));
        buffer.push(RecordBatch::new_empty(input.schema()));
        Ok(BufferingInput {
            buffer,
            remaining: execute_stream(Arc::clone(input), Arc::clone(self.context))?,
        })
    }

    async fn build_and_publish(&self, buffer: BufferedBatches) -> Result<BuildState> {
        let build = self
            .build_table(Arc::clone(&self.join.spec), buffer)
            .await?;
        self.join.publish_runtime_filter(None, &build)?;
        Ok(BuildState::Built(build))
    }

    async fn build_table(
        &self,
        spec: Arc<JoinSpec>,
        buffer: BufferedBatches,
    ) -> Result<Arc<BuildSide>> {
        let mut options = BuildOptions {
            has_runtime_filter: self.join.runtime_filter.is_some(),
            ..BuildOptions::default()
        };
        if buffer.row_count <= CHUNK_ROWS {
            return Ok(Arc::new(BuildSide::from_unsorted(
                &spec,
                buffer,
                options,
                self.metrics,
            )?));
        }
        options.estimated_probe_rows = statistics_row_count(&self.chain.probe).unwrap_or(0);
        let thread_pool = get_thread_pool(self.context.session_config().target_partitions())?;
        if thread_pool.current_num_threads() > 1 {
            options.parallelism = Parallelism::Parallel;
        }
        let metrics = Arc::clone(self.metrics);
        let build = move || BuildSide::from_unsorted(&spec, buffer, options, &metrics);
        Ok(Arc::new(
            spawn_blocking(move || thread_pool.install(build)).await?,
        ))
    }

    /// Distributes the batches of `input` over one stream per concurrent partition.
    fn fan_out_stream(&self, input: SendableRecordBatchStream) -> Vec<SendableRecordBatchStream> {
        let schema = input.schema();
        let input = Arc::new(tokio::sync::Mutex::new(input.fuse()));
        let make_consumer = |_| {
            let batches = stream::unfold(Arc::clone(&input), |input| async {
                let batch = input.lock().await.next().await?;
                Some((batch, input))
            });
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&schema), batches)) as _
        };
        (0..self.chain.get_concurrency(self.context))
            .map(make_consumer)
            .collect()
    }

    /// Spills the `inputs` of one `side` in parallel, and merges their spill partitions by index.
    async fn spill_side(
        &self,
        side: JoinSide,
        inputs: Vec<SendableRecordBatchStream>,
    ) -> Result<Vec<SpillPartition>> {
        let budget = self.chain.new_stream_budget(self.context);
        let partition_count = match self.join.spec.on.is_empty() {
            true => 1,
            false => HashPartitioner::max_partition_count(&budget),
        };
        let tasks = inputs.into_iter().map(|input| {
            let partitioner = HashPartitioner::new(
                &self.join.spec,
                side,
                partition_count,
                0,
                budget.new_empty(),
                self.metrics,
                self.context,
            );
            partitioner.partition_stream(input)
        });
        let mut partition_lists = try_join_tasks(tasks).await?;
        let mut partitions = partition_lists.pop().unwrap_or_default();
        for partition_list in partition_lists {
            partitions
                .iter_mut()
                .zip(partition_list)
                .for_each(|(partition, other)| partition.append(other));
        }
        Ok(partitions)
    }
}
